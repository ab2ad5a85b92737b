from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_json
from gliomorph.core.tables import write_table

with run_job(snakemake) as job:
    unsaved_models = read_json(job.input.survival)["unfitted"]
    write_table(job.output.table, unsaved_models, ["outcome", "model", "reason"])
