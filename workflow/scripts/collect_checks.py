from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks, write_checks
from gliomorph.cohort.checks.scan_loading import check_scan

with run_job(snakemake) as job:
    checks = [check for path in job.input.checks for check in read_checks(path)]
    checks += [check_scan(scan, job.settings.preprocess.spacing_mm) for scan in job.params.scans]
    write_checks(job.output[0], sorted(checks, key=lambda check: check.subject))
