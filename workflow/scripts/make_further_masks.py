from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.synthetic.phantoms import write_extra_masks

with run_job(snakemake) as job:
    for number, paths in job.params.paths.items():
        write_extra_masks(number, paths, job.settings.synthetic.spacing_mm, job.settings.seed)
