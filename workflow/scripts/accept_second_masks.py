from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import reject_invalid_scans
from gliomorph.core.files import write_json

with run_job(snakemake) as job:
    checks = read_checks(job.input[0])
    if job.settings.on_invalid == "stop":
        reject_invalid_scans(checks, "second masks")
    write_json(job.output[0], [check.subject for check in checks if not check.problem])
