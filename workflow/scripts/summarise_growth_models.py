from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_json
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.growth import assess_length_repeatability, summarise_models

with run_job(snakemake) as job:
    models, visits = read_table(job.input.models), read_table(job.input.visits)
    repeats = [row for path in job.input.repeats for row in read_json(path)]
    write_table(job.output.summary, summarise_models(models, visits))
    write_table(job.output.repeatability, assess_length_repeatability(models, repeats))
