from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import concatenate_tables, write_table
from gliomorph.dynamics.attractors import describe_attractors, sample_flow
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.dynamics.scoring import project_trajectories

with run_job(snakemake) as job:
    job.get_torch_device()
    settings, stack = job.settings, read_arrays(job.input.stack)
    tables_by_penalty = {}
    for penalty, path in zip(job.params.penalties, job.input.ensembles, strict=True):
        ensemble, horizon = Ensemble.from_file(path), settings.attractors.horizon
        tables_by_penalty[penalty] = (
            *describe_attractors(
                ensemble, stack["latents"], stack["subject"], horizon, settings.seed
            ),
            sample_flow(ensemble, stack["latents"]),
            project_trajectories(ensemble, stack, settings.ode.time_span).query(
                "kind == 'simulated'"
            ),
        )
    for index, path in enumerate(job.output):
        write_table(
            path,
            concatenate_tables(
                tables[index].assign(penalty=name) for name, tables in tables_by_penalty.items()
            ),
        )
