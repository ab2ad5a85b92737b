from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.dynamics.scoring import project_trajectories

with run_job(snakemake) as job:
    job.get_torch_device()
    ensemble, stack = Ensemble.from_file(job.input.ensemble), read_arrays(job.input.stack)
    write_table(
        job.output.trajectories, project_trajectories(ensemble, stack, job.settings.ode.time_span)
    )
    variance_fractions = enumerate(ensemble.explained, start=1)
    write_table(
        job.output.variance,
        ({"component": i, "explained": fraction} for i, fraction in variance_fractions),
    )
