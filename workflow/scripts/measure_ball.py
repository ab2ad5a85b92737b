from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import write_table
from gliomorph.shape.measures import compute_ball_curve

with run_job(snakemake) as job:
    write_table(job.output[0], compute_ball_curve(job.settings))
