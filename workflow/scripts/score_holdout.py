from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.dynamics.prediction_error import compute_holdout_errors

with run_job(snakemake) as job:
    job.get_torch_device()
    fit, stack = Ensemble.from_file(job.input.ensemble), read_arrays(job.input.stack)
    write_table(
        job.output[0], compute_holdout_errors(fit, stack, job.params.patients, job.settings)
    )
