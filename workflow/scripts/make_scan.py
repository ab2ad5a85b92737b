from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.synthetic.phantoms import write_phantom

with run_job(snakemake) as job:
    settings = job.settings
    write_phantom(
        int(job.wildcards.number), job.output, settings.synthetic.spacing_mm, settings.seed
    )
