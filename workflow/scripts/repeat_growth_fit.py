from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_json, write_json
from gliomorph.growth.repeats import fit_repeats
from gliomorph.growth.scans import parse_model

with run_job(snakemake) as job:
    scan, has_cavity_in_necrosis = job.params.source
    is_fitted = parse_model(read_json(job.input.fit)) is not None
    rows = fit_repeats(scan, has_cavity_in_necrosis, job.settings) if is_fitted else []
    write_json(job.output[0], [{"subject": scan.subject} | row for row in rows])
