from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import concatenate_tables, read_table, write_table
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.dynamics.prediction_error import compute_cross_generator_errors

with run_job(snakemake) as job:
    job.get_torch_device()
    stacks = {name: read_arrays(job.input[name]) for name in ("morph", "sdf", "shuffle")}
    fits = {name: Ensemble.from_file(job.input[f"{name}_fit"]) for name in ("morph", "sdf")}
    errors = compute_cross_generator_errors(fits, stacks, job.settings)
    write_table(job.output[0], concatenate_tables([errors, read_table(job.input.holdout)]))
