from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.saved_model import open_model
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.reliability.model_verdicts import (
    build_verdict_table,
    judge_autoencoder,
    judge_neural_ode,
)

with run_job(snakemake) as job:
    rows = [judge_autoencoder(read_table(path)) for path in job.input.fidelity]
    rows += [judge_neural_ode(read_table(path)) for path in job.input.holdout]
    rows += [
        dict(row) for path in job.input.model for row in open_model(Path(path).parent).verdicts
    ]
    write_table(job.output[0], build_verdict_table(rows))
