from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.reliability.exponent_controls import (
    add_repeats_and_controls,
    build_exponent_table,
    summarise_reliability,
)

with run_job(snakemake) as job:
    points, holdout = build_exponent_table(read_table(job.input.subjects)), None
    if job.input.get("holdout"):
        names = ("steady", "paper", "steady_controls", "paper_controls")
        points = add_repeats_and_controls(points, *(read_table(job.input[name]) for name in names))
        holdout = read_table(job.input.holdout)
    write_table(job.output.points, points.reset_index())
    write_table(job.output.summary, summarise_reliability(points, holdout))
