from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.added_value import (
    build_added_value_table,
    build_model_concordance_table,
)

with run_job(snakemake) as job:
    patients = select_first_scans(read_table(job.input.subjects))
    write_table(job.output.added_value, build_added_value_table(patients, job.settings))
    write_table(job.output.model_concordance, build_model_concordance_table(patients, job.settings))
