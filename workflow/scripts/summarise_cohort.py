from gliomorph.pipeline.runtime.job_context import log, run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.clinical.clinical_join import read_summary_rows
from gliomorph.cohort.redaction import redact_skipped_inputs
from gliomorph.cohort.summary import summarise_cohort
from gliomorph.core.files import write_text
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.core.tables import write_table

with run_job(snakemake) as job:
    checks, second_mask_checks = read_checks(job.input.checks), read_checks(job.input.second)
    skipped_inputs = [
        SkippedInput("second mask", check.subject, check.problem)
        for check in second_mask_checks
        if check.problem
    ]
    skipped_inputs += [SkippedInput(*fields) for fields in job.params.skipped_inputs]
    rows = read_summary_rows(job, skipped_inputs)
    for check in (*checks, *second_mask_checks):
        if check.problem:
            log.info("%s: %s", check.subject, check.problem_with_paths)
    descriptions = dict.fromkeys(job.input.grades, "the grade table")
    descriptions |= dict.fromkeys(job.input.table, "the clinical table")
    skipped_inputs = redact_skipped_inputs(skipped_inputs, job.params.scans, descriptions)
    summary, skipped_inputs = summarise_cohort(
        job.params.scans, checks, rows, job.settings.tumour, skipped_inputs
    )
    write_text(job.output.summary, summary)
    write_table(
        job.output.unused,
        [skipped_input._asdict() for skipped_input in skipped_inputs],
        columns=[*SkippedInput._fields],
    )
