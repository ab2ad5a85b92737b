from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays, write_arrays
from gliomorph.core.trajectory_stacks import stack_trajectories

with run_job(snakemake) as job:
    stack = stack_trajectories([read_arrays(path) for path in job.input.latents])
    write_arrays(job.output[0], stack)
