from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import write_table
from gliomorph.dynamics.controls import score_controls
from gliomorph.dynamics.ensemble import Ensemble

with run_job(snakemake) as job:
    job.get_torch_device()
    stack, displaced = read_arrays(job.input.stack), read_arrays(job.input.displaced)
    ensemble = Ensemble.from_file(job.input.ensemble)
    shuffled = Ensemble.from_file(job.input.shuffled) if job.input.shuffled else None
    table = score_controls(ensemble, shuffled, stack, displaced, job.settings, job.params.paper)
    write_table(job.output[0], table)
