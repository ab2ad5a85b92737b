from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.reliability.exponent_controls import summarise_sensitivity

with run_job(snakemake) as job:
    fits, controls = (
        dict(zip(job.params.fits, map(read_table, paths), strict=True))
        for paths in (job.input.exponents, job.input.controls)
    )
    subjects, grids = read_table(job.input.subjects), read_table(job.input.grids)
    write_table(
        job.output[0],
        summarise_sensitivity(subjects, fits, controls, grids, job.settings.lyapunov.band),
    )
