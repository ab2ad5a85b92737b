from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import write_table
from gliomorph.shape.batch import measure_grid_variants

with run_job(snakemake) as job:
    write_table(job.output[0], measure_grid_variants(job.params.scans, job.settings))
