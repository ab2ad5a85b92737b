from gliomorph.pipeline.runtime.job_context import log, run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.exports.images import export_scan, write_placeholders
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    [check], settings, files = read_checks(job.input.check), job.settings, job.output
    state, reason = get_scan_status(check, settings.tumour)
    if reason:
        log.warning("Some exports of %s are empty: %s.", check.subject, reason)
    if state == "invalid":
        write_placeholders(files, "an invalid scan: see cohort.tsv")
    else:
        scan, volume = job.params.scan, Volume.from_file(job.input.volume)
        export_scan(scan, volume, settings, files.channels, files.tissues, files.frames, reason)
