from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks, write_checks
from gliomorph.cohort.checks.preparation_checks import check_scan_with_upstream

with run_job(snakemake) as job:
    upstream = [check for path in job.input.upstream for check in read_checks(path)]
    check = check_scan_with_upstream(job.params.scan, upstream, job.settings.preprocess.spacing_mm)
    write_checks(job.output[0], [check])
