from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.reliability.repeatability import (
    build_repeatability_table,
    build_uncertainty_table,
)

with run_job(snakemake) as job:
    shape, repeats = read_table(job.input.shape), read_table(job.input.repeats)
    write_table(
        job.output.repeatability, build_repeatability_table(shape, repeats, job.params.patients)
    )
    write_table(job.output.uncertainty, build_uncertainty_table(shape, repeats))
