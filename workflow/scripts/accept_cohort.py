from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import validate_cohort
from gliomorph.core.files import write_json

with run_job(snakemake) as job:
    checks = read_checks(job.input.checks)
    validate_cohort(checks, job.settings.on_invalid)
    write_json(job.output[0], [c.subject for c in checks if c.is_trainable])
