from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.paper.cross_generator import summarise_cross_generator
from gliomorph.statistics.paper.robustness import build_generator_table, summarise_robustness
from gliomorph.statistics.subjects import select_analysed_scans

with run_job(snakemake) as job:
    fits = dict(zip(job.params.fits, map(read_table, job.input.exponents), strict=True))
    subjects, controls = read_table(job.input.subjects), read_table(job.input.controls)
    grid = build_generator_table(
        fits, subjects, read_table(job.input.noisy), job.settings.lyapunov.band
    )
    write_table(job.output.grid, grid)
    write_table(
        job.output.summary,
        summarise_robustness(grid, fits["morph"], controls, subjects, job.settings),
    )
    errors = read_table(job.input.errors).merge(select_analysed_scans(subjects)[["subject"]])
    write_table(job.output.cross_generator, summarise_cross_generator(errors))
