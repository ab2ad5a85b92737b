from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.imaging.preparation_files import write_prepared_scan

with run_job(snakemake) as job:
    outputs, spacing_mm = dict(job.output.items()), job.settings.preprocess.spacing_mm
    write_prepared_scan(job.params.scan, outputs, job.params.labels, spacing_mm)
