from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.core.trajectory_stacks import stack_trajectories
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.dynamics.scoring import score_trajectories

with run_job(snakemake) as job:
    job.get_torch_device()
    for source, fit, paper, path in zip(
        job.input.stacks, job.input.ensembles, job.params.paper, job.output, strict=True
    ):
        stack = read_arrays(source)
        if job.wildcards.get("subject"):
            stack = stack_trajectories([stack])
        write_table(path, score_trajectories(Ensemble.from_file(fit), stack, job.settings, paper))
