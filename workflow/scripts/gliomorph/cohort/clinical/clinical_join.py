"""The clinical rows of a job's scans, for the two rules that read them."""

from typing import Any, Protocol

from gliomorph.cohort.clinical.clinical_table import ROLE
from gliomorph.cohort.clinical.patient_matching import Row, read_patients
from gliomorph.core.errors import InputError
from gliomorph.core.model_terms import get_column_name
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.settings import Settings


class ClinicalJob(Protocol):
    """A job with the inputs `table` and `grades`, and parameters `scans`, `terms`, `optional`."""

    input: Any
    params: Any

    @property
    def settings(self) -> Settings: ...


def read_clinical_rows(
    job: ClinicalJob, skipped_inputs: list[SkippedInput]
) -> tuple[list[Row], list[Row]]:
    """Return `read_patients` for the inputs of `job`: a row per scan, and the unmatched IDs."""
    required, optional = (
        {term: get_column_name(term) for term in terms}
        for terms in (job.params.terms, job.params.optional)
    )
    tables, columns = job.input.table, job.settings.clinical_columns
    return read_patients(
        job.params.scans, tables, job.input.grades, columns, required, optional, skipped_inputs
    )


def read_summary_rows(job: ClinicalJob, skipped_inputs: list[SkippedInput]) -> list[Row]:
    """Return the clinical row of each scan for the cohort summary.

    An invalid table is appended to `skipped_inputs`, because another rule stops the run for it.
    Return no rows then, or if the table has no survival times, so that the summary omits survival.
    """
    if not job.input.table:
        return []
    try:
        rows, unmatched = read_clinical_rows(job, skipped_inputs)
    except InputError as error:
        # File names may identify patients, so results/ names each table by its role.
        message = str(error).replace(job.input.table[0], f"the {ROLE}")
        for path in job.input.grades:
            message = message.replace(path, "the table of grades")
        skipped_inputs.append(SkippedInput(ROLE, "clinical", message))
        return []
    unmatched_ids = (row["subject"] for row in unmatched if row["missing_from"] == "scans")
    skipped_inputs += [
        SkippedInput("ID", name, "no scan or patient has this ID") for name in unmatched_ids
    ]
    columns = job.settings.clinical_columns
    return rows if columns is None or columns.has_times else []
