"""Joining scans to clinical rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gliomorph.cohort.clinical.clinical_table import read_clinical_table, read_grades
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.readers.tables.cell_normalisation import clean_text, tokenise_name
from gliomorph.settings.inputs import ClinicalColumnSettings

Row = dict[str, Any]
_EMPTY_ROW = dict.fromkeys(("survival_days", "event", "age", "resection", "grade", "site", "note"))


def reject_respelled_ids(scans: Sequence[Scan], ids: Sequence[str], role: str) -> None:
    """Raise InputError if unmatched `scans` and `ids` differ only in zeros, case or punctuation.

    Excel drops an ID's leading zeros, which would silently remove that patient's outcome.
    `role` names the table in the message.
    """
    ids_by_tokens = {tuple(tokenise_name(name.casefold())): name for name in ids}
    pairs = {
        f"{name!r} and {ids_by_tokens[tokens]!r}": None
        for scan in scans
        for name in (scan.subject, scan.patient)
        if (tokens := tuple(tokenise_name(name.casefold()))) in ids_by_tokens
    }
    if pairs:
        raise InputError(
            f"{len(pairs)} IDs of the scans and of the {role} differ only in leading "
            f"zeros, case or punctuation, such as {'; '.join(list(pairs)[:3])}. Write them alike."
        )


def join_clinical_rows(
    scans: Sequence[Scan], rows: Sequence[Row] | None, grades: Mapping[str, str]
) -> tuple[list[Row], list[Row]]:
    """Return one clinical row per scan, and the IDs that only `scans` or only `rows` contain.

    Survival counts from diagnosis or first surgery, so only a patient's first scan gets it. `rows`
    is None without a clinical table. `grades` supplies missing grades by subject.
    """
    by_id = {row["id"]: row for row in rows or []}
    empty_row = _EMPTY_ROW | dict.fromkeys(rows[0] if rows else ())
    visits = defaultdict(list)
    for scan in sorted(scans, key=lambda scan: (scan.visit, scan.subject)):
        visits[scan.patient].append(scan.subject)
    joined, matched_ids, unmatched_scans = [], set(), []
    for scan in scans:
        match = by_id.get(clean_text(scan.subject)) or by_id.get(clean_text(scan.patient))
        if match:
            matched_ids.add(match["id"])
        elif rows is not None:
            unmatched_scans.append(scan)
        clinical = empty_row | (match or {})
        if not match:
            clinical["note"] = "no clinical table" if rows is None else "not in the clinical table"
        clinical.pop("id", None)
        stated_day = clinical.pop("day", None)
        day = stated_day if scan.day is None else scan.day
        visit = visits[scan.patient].index(scan.subject) + 1
        if visit > 1 or scan.follow_up or stated_day:
            outcomes = [n for n in clinical if n == "event" or n.endswith(("_days", "_event"))]
            clinical |= {n: None for n in outcomes if not n.startswith("clinical_")}
            clinical["note"] = "a later scan is not paired with survival"
        clinical["grade"] = clinical["grade"] or grades.get(scan.subject) or scan.grade
        identity = {"subject": scan.subject, "patient": scan.patient, "visit": visit, "day": day}
        joined.append(identity | clinical | {"site": scan.site or clinical["site"]})
    unmatched_ids = [name for name in by_id if name not in matched_ids]
    reject_respelled_ids(unmatched_scans, unmatched_ids, "clinical table")
    if rows is not None and not matched_ids:
        raise InputError(
            f"No ID of the clinical table matches a scan. The table has {list(by_id)[:3]}, "
            f"and the scans have {[scan.subject for scan in scans[:3]]}."
        )
    unmatched = [{"subject": s.subject, "missing_from": "clinical table"} for s in unmatched_scans]
    return joined, unmatched + [
        {"subject": name, "missing_from": "scans"} for name in unmatched_ids
    ]


def read_patients(
    scans: Sequence[Scan],
    tables: Sequence[str],
    grades: Sequence[str],
    columns: ClinicalColumnSettings | None,
    required: Mapping[str, str],
    optional: Mapping[str, str],
    skipped_inputs: list[SkippedInput],
) -> tuple[list[Row], list[Row]]:
    """Return `join_clinical_rows` for the paths `tables` (at most one) and `grades` (BraTS's).

    `required` maps the columns that the statistics use to their names in `subjects.tsv`, and
    `optional` those that a saved model would read.
    """
    covariates, optional = (
        {column: name for column, name in terms.items() if name.startswith("clinical_")}
        for terms in (required, optional)
    )
    if covariates and not tables:
        raise InputError(
            f"`statistics` names {', '.join(covariates)}, but there is no `clinical` table."
        )
    rows = (
        read_clinical_table(Path(tables[0]), columns, covariates, skipped_inputs, optional)
        if tables
        else None
    )
    by_subject = {s: grade for path in grades for s, grade in read_grades(Path(path)).items()}
    return join_clinical_rows(scans, rows, by_subject)
