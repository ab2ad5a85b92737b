from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.dynamics.fitting import select_training_set
from gliomorph.dynamics.prediction_error import compute_trajectory_errors

with run_job(snakemake) as job:
    job.get_torch_device()
    fit, stack = Ensemble.from_file(job.input.ensemble), read_arrays(job.input.stack)
    latents, _ = select_training_set(stack, stack, job.settings, shuffled=False, patients=None)
    subjects = stack["subject"].repeat(len(latents) // len(stack["subject"]))  # Mirror images.
    span = job.settings.ode.time_span
    write_table(
        job.output[0], compute_trajectory_errors(fit, latents, {"steady": latents}, subjects, span)
    )
