from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import write_json
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.prediction.development import develop_predictors
from gliomorph.statistics.prediction.predictors import build_predictor_table

with run_job(snakemake) as job:
    features = dict(zip(job.params.groups, map(read_table, job.input.features), strict=True))
    subjects, regions = read_table(job.input.subjects), read_table(job.input.regions)
    predictors = build_predictor_table(subjects, regions, features)
    tables, prediction_file = develop_predictors(predictors, job.settings)
    for name, table in tables.items():
        write_table(job.output[name], table)
    write_json(job.output.models, prediction_file)
