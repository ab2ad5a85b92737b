"""Parsing of a clinical table into one row per ID."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gliomorph.cohort.clinical.outcomes import MISSING_HELP, get_missing_codes, read_outcome
from gliomorph.cohort.clinical.public_tables import (
    BRATS_ID,
    SCAN_DAY_HEADER,
    find_table_converter,
    is_status_header,
)
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.readers.tables.cell_normalisation import (
    is_missing,
    normalise_header,
    normalise_value,
    tokenise_name,
)
from gliomorph.readers.tables.identifiers import drop_summary_rows, read_identifiers
from gliomorph.readers.tables.input_table import InputTable, read_input_table
from gliomorph.readers.tables.missing_codes import MissingCodes
from gliomorph.settings.inputs import ClinicalColumnSettings

ROLE = "clinical table"
MAX_AGE = 125
# Anonymised tables give all ages from 90 as one.
_CAPPED_AGE = re.compile(
    r"(90|89) ?(\+|(or|and) (older|over|above))|> ?89|(>=?|≥) ?90", re.IGNORECASE
)
_NUMERIC = re.compile(r"[+−-]?[\d., '’]*\d(e[+-]?\d+)?", re.IGNORECASE)
# Header tokens that suggest one of the standard models' covariates.
_ROLE_KEYWORDS = {"age": {"age"}, "grade": {"grade"}, "resection": {"resection", "eor"}}
Column = dict[int, Any]


def _read_ages(sheet: InputTable, name: str, codes: MissingCodes) -> Column:
    """Return the column `name` as ages in years by line. Capped ages such as `90+` become 90."""
    texts = codes.read_column(sheet, name)
    for line, text in texts.items():
        if _CAPPED_AGE.fullmatch(text):
            texts[line] = "90"
            sheet.add_warning(line, name, f"{text!r} is read as 90")
    ages = sheet.read_numbers(name, texts, MAX_AGE)
    for line, age in ages.items():
        if not 0 <= (age or 0) <= MAX_AGE:
            raise InputError(
                f"{sheet.path}, line {line} has the age {age:g}; ages must be in years. "
                f"If it is a code, {MISSING_HELP}."
            )
    return ages


def _read_covariate(sheet: InputTable, name: str, codes: MissingCodes) -> Column:
    """Return the column `name` by line: as numbers if most cells are numeric, else as levels."""
    texts = codes.read_column(sheet, name)
    is_numeric = [bool(_NUMERIC.fullmatch(text)) for text in texts.values() if not is_missing(text)]
    if sum(is_numeric) <= len(is_numeric) / 2:
        return codes.read_levels(sheet, name)
    for line, text in texts.items():
        if normalise_value(text) == "none":
            raise InputError(
                f"{sheet.format_location(line, name)}: among numbers, {text!r} may mean 0 or not "
                "known. "
                f"Write 0, or {MISSING_HELP}."
            )
    numbers = sheet.read_numbers(name, texts)
    codes.reject_suspects(sheet, codes.find_numeric_codes(name, numbers, is_categorical=True))
    return numbers


def _reject_similar_headers(
    sheet: InputTable, names: dict[str, str | None], ignore: tuple[str, ...]
) -> None:
    """Raise InputError if a role has no column in `names`, but an unread header resembles it."""
    for role, keywords in _ROLE_KEYWORDS.items():
        similar_headers = [
            h
            for h in sheet.list_unread_columns()
            if keywords & set(tokenise_name(h))
            and normalise_header(h) not in map(normalise_header, ignore)
        ]
        if similar_headers and not names[role]:
            raise InputError(
                f"{sheet.path} has no column `{role}`, but has "
                f"{', '.join(map(repr, similar_headers))}. In "
                f"`clinical_columns`, set `{role}` to the one to use, or list them under `ignore`."
            )


def _reject_undeclared_status(sheet: InputTable, columns: ClinicalColumnSettings) -> None:
    """Raise InputError if events are inferred from times although a status column exists.

    The inference would censor a patient who died on an unknown date.
    """
    if columns.event or not (columns.censored_time or columns.censored_end):
        return
    for header in sheet.list_unread_columns():
        if is_status_header(header) and normalise_header(header) not in map(
            normalise_header, columns.ignore
        ):
            raise InputError(
                f"{sheet.path} has the column {header!r}, which may say who died. In "
                "`clinical_columns`, set `event` and `event_values`, or list it under `ignore`."
            )


def _load_clinical_table(
    path: Path, declared: ClinicalColumnSettings | None
) -> tuple[InputTable, ClinicalColumnSettings]:
    """Return the table at `path` and its columns: `declared`, or else a public data set's."""
    if declared is None:
        expected = "They are not those of a known data set, so declare `clinical_columns`."
        sheet = read_input_table(
            path, lambda keys: bool(find_table_converter(keys)), expected, ROLE
        )
        convert = find_table_converter(set(map(normalise_header, sheet.headers)))
        assert convert is not None
        return convert(sheet)
    names = [name for name in (declared.id, declared.time or declared.end) if name]
    expected = f"`clinical_columns` names {' and '.join(map(repr, names))}."
    return read_input_table(
        path, set(map(normalise_header, names)).issubset, expected, ROLE
    ), declared


def read_clinical_table(
    path: Path,
    declared: ClinicalColumnSettings | None = None,
    required: Mapping[str, str] | None = None,
    skipped_inputs: list[SkippedInput] | None = None,
    optional: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """Return rows of `id`, `survival_days`, `event`, `note`, `age`, `resection`, `grade`, `site`.

    `declared` names the columns, and may be None for a public data set's table. `required` maps
    further headers to output keys, and so does `optional`, whose columns may be absent. Unused rows
    and columns are appended to `skipped_inputs`.
    """
    skipped_inputs = [] if skipped_inputs is None else skipped_inputs
    sheet, columns = _load_clinical_table(path, declared)
    codes = get_missing_codes(columns)
    sheet = drop_summary_rows(sheet, columns.id)
    sheet = codes.mask_cells(sheet, columns.id).merge_duplicate_rows(columns.id)
    identifiers = read_identifiers(sheet, columns.id)
    survival = read_outcome(sheet, columns, columns)
    names = {
        role: getattr(columns, role)
        or (None if role in map(normalise_header, columns.ignore) else sheet.find_column(role))
        for role in ("age", "resection", "grade", "site")
    }
    blank = dict.fromkeys(sheet.rows, "")
    age, resection, grade, site = names.values()
    table: dict[str, Column] = {
        "id": identifiers,
        "survival_days": {line: outcome.days for line, outcome in survival.items()},
        "event": {line: outcome.event for line, outcome in survival.items()},
        "note": {line: outcome.reason for line, outcome in survival.items()},
        "age": _read_ages(sheet, age, codes) if age else dict.fromkeys(sheet.rows),
        "resection": {n: v or "NA" for n, v in codes.read_levels(sheet, resection).items()}
        if resection
        else blank,
        "grade": codes.read_levels(sheet, grade) if grade else blank,
        "site": sheet.read_levels(site) if site else blank,
    }
    for name, outcome in columns.outcomes.items():
        results = read_outcome(sheet, outcome, columns)
        table[f"{name}_days"] = {line: result.days for line, result in results.items()}
        table[f"{name}_event"] = {line: result.event for line, result in results.items()}
    covariates = {c: name for c, name in (optional or {}).items() if sheet.find_column(c)} | dict(
        required or {}
    )
    table |= {name: _read_covariate(sheet, column, codes) for column, name in covariates.items()}
    if sheet.find_column(SCAN_DAY_HEADER):
        table["day"] = sheet.read_numbers(SCAN_DAY_HEADER)
    if declared:
        _reject_similar_headers(sheet, names, columns.ignore)
        _reject_undeclared_status(sheet, columns)
    skipped_inputs += sheet.list_skipped_inputs()
    return [{name: column[line] for name, column in table.items()} for line in sheet.rows]


def read_grades(path: Path) -> dict[str, str]:
    """Return the grade by subject ID from BraTS's `name_mapping.csv`, for every edition's IDs."""
    sheet = read_input_table(path, lambda keys: "grade" in keys, "It needs a `Grade` column.")
    grades = sheet.read_levels("Grade")
    return {
        subject: grades[line]
        for header in sheet.headers
        if BRATS_ID.fullmatch(normalise_header(header))
        for line, subject in sheet.read_column(header).items()
    }
