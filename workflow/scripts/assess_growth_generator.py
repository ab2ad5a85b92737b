from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.core.trajectory_stacks import stack_trajectories
from gliomorph.dynamics.growth_generator import cross_validate_generator
from gliomorph.statistics.growth import summarise_generator

with run_job(snakemake) as job:
    job.get_torch_device()
    stack = stack_trajectories([read_arrays(path) for path in job.input.latents])
    scans = cross_validate_generator(stack, job.params.patients, job.settings)
    write_table(job.output.scans, scans)
    write_table(job.output.summary, summarise_generator(scans))
