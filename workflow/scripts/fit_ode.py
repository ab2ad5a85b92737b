from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.dynamics.fitting import build_loss_table, fit_ensemble, select_training_set

with run_job(snakemake) as job:
    job.get_torch_device()
    settings, params = job.settings, job.params
    stack, reference = read_arrays(job.input.stack), read_arrays(job.input.reference)
    latents = select_training_set(stack, reference, settings, params.shuffled, params.patients)
    ensemble, errors = fit_ensemble(*latents, settings.ode, settings.seed, params.generator)
    ensemble.save_to_file(job.output.ensemble)
    write_table(job.output.losses, build_loss_table(errors))
