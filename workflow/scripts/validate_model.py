from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.saved_model import open_model
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.external_validation import validate_saved_models

with run_job(snakemake) as job:
    patients, model = (
        select_first_scans(read_table(job.input.subjects)),
        open_model(Path(job.input.model[0]).parent),
    )
    summary, patient_risks = validate_saved_models(patients, model.survival)
    write_table(job.output.summary, summary)
    write_table(job.output.patients, patient_risks)
