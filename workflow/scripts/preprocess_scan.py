from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.core.files import write_arrays, write_json
from gliomorph.core.flags import Flag
from gliomorph.imaging.preprocess import preprocess_scan

with run_job(snakemake) as job:
    [check] = read_checks(job.input.check)
    flags: list[Flag] = []
    if check.problem:
        write_arrays(job.output.volume, {})
    else:
        volume, flags = preprocess_scan(read_scan(job.params.scan), job.settings.preprocess)
        volume.save_to_file(job.output.volume)
    write_json(job.output.flags, {check.subject: flags})
