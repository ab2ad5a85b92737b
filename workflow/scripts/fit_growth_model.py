from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import write_json
from gliomorph.growth.scans import fit_scan

with run_job(snakemake) as job:
    scan, has_cavity_in_necrosis = job.params.source
    record = fit_scan(scan, has_cavity_in_necrosis, job.settings)
    write_json(job.output[0], {"subject": scan.subject} | record)
