from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.synthetic.phantoms import write_survival_table

with run_job(snakemake) as job:
    cohort = job.settings.synthetic
    write_survival_table(job.output[0], cohort.subjects + cohort.mask_only, job.settings.seed)
