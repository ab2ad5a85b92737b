from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks, write_checks
from gliomorph.imaging.segmentation import segment_scan

with run_job(snakemake) as job:
    upstream = [check for path in job.input.upstream for check in read_checks(path)]
    check = segment_scan(job.params.scan, upstream, job.settings.segmentation, job.output.mask)
    write_checks(job.output.check, [check])
