from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.saved_model import open_model
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.prediction.external import apply_saved_predictors
from gliomorph.statistics.prediction.predictors import build_predictor_table

with run_job(snakemake) as job:
    features = dict(zip(job.params.groups, map(read_table, job.input.features), strict=True))
    subjects, regions = read_table(job.input.subjects), read_table(job.input.regions)
    patients = build_predictor_table(subjects, regions, features).patients
    model = open_model(Path(job.input.model).parent)
    tables = apply_saved_predictors(patients, model.prediction, job.settings.prediction)
    for name, table in tables.items():
        write_table(job.output[name], table)
