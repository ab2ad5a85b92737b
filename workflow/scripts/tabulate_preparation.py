from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.core.files import read_json
from gliomorph.core.tables import write_table
from gliomorph.imaging.preparation_table import tabulate_preparation

with run_job(snakemake) as job:
    rows, checks = map(read_json, job.input.metrics), read_checks(job.input.checks)
    write_table(job.output[0], tabulate_preparation(rows, checks))
