from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import collect_scan_flags, get_scan_status
from gliomorph.core.flags import serialise_flags
from gliomorph.core.tables import write_table

with run_job(snakemake) as job:
    rows, checks = [], read_checks(job.input.checks)
    flagged = collect_scan_flags(checks, set(job.params.cavity_subjects))
    for check in checks:
        state, reason = get_scan_status(check, job.settings.tumour)
        row = {"subject": check.subject, "patient": job.params.patients[check.subject]}
        row |= {"status": state, "reason": reason} | serialise_flags(flagged[check.subject])
        rows.append(row | {"volume_ml": check.volumes_ml.get(job.settings.tumour.region)})
    write_table(job.output[0], rows)
