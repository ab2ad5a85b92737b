from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_json
from gliomorph.core.tables import write_table
from gliomorph.statistics.growth import build_model_table

with run_job(snakemake) as job:
    write_table(job.output[0], build_model_table(map(read_json, job.input.fits)))
