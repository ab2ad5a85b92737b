"""The user's own table of numeric features, such as the output of PyRadiomics or MIRP."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from gliomorph.cohort.clinical.patient_matching import reject_respelled_ids
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.readers.tables.cell_normalisation import (
    clean_text,
    is_missing,
    normalise_header,
    tokenise_name,
)
from gliomorph.readers.tables.identifiers import drop_summary_rows, read_identifiers
from gliomorph.readers.tables.input_table import InputTable, read_input_table
from gliomorph.readers.tables.missing_codes import MissingCodes

ROLE = "feature table"
PREFIX = "feature_"  # Prevents collisions with the measures and the clinical columns.
ID_HEADERS = (
    *("subject", "subject_id", "id", "sample_name", "patient", "patient_id", "case", "case_id"),
)
REGION_HEADERS = ("image_mask_name", "region", "roi", "label")
# The provenance columns of PyRadiomics and MIRP, and an unnamed row index.
_METADATA_HEADER = re.compile(r"(diagnostics|general|image)_.*|image|mask|(unnamed: \d+)?", re.I)
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.I)
# A number in any locale, but no dotted date.
_NUMERIC = re.compile(r"(?!\d\d?\.\d\d?\.)[-+−(]?[\d.,'’ ]*\d[-.)]?(e[+-]?\d+)?", re.I)
# The mark cannot be a thousands separator: it follows 0, or precedes other than three digits.
_DECIMAL = re.compile(r"-?(0|\d+(?![.,]\d{3}$))(?P<mark>[.,])\d+")
# Shorter codes, such as -1 or 99, are often real features.
_MISSING_CODE = re.compile(r"-99+|999+")
_OUTCOME_TOKENS = {"os", "pfs", "survival", "death", "dead", "died", "event", "censored"}
_IDENTIFIER_TOKENS = {"mrn", "accession", "dob", "birth", "date", "uid"}

FeatureRow = dict[str, float | None]


def _find_decimal_examples(table: InputTable) -> list[str]:
    """Return a cell that shows the decimal mark of `table`, or [] if it has none or both."""
    matches = (_DECIMAL.fullmatch(cell) for row in table.rows.values() for cell in row)
    examples = {match["mark"]: match[0] for match in matches if match}
    return list(examples.values()) if len(examples) == 1 else []


def _read_numeric_column(
    table: InputTable, header: str, decimal_examples: list[str]
) -> dict[int, float | None] | None:
    """Return the column `header` by line, or None if most of its values are text.

    Raise InputError for text among numbers, so that one typing error cannot drop a feature, and
    for a code such as -999.
    """
    texts = {n: "" if _INFINITY.fullmatch(t) else t for n, t in table.read_column(header).items()}
    is_numeric = [bool(_NUMERIC.fullmatch(t)) for t in texts.values() if not is_missing(t)]
    if 2 * sum(is_numeric) <= len(is_numeric):
        return None
    values = table.read_numbers(header, texts, decimal_examples=decimal_examples)
    for suspect in MissingCodes((), ROLE).find_numeric_codes(header, values):
        if _MISSING_CODE.fullmatch(suspect.text):
            raise InputError(
                f"{table.format_location(suspect.line, header)}: {suspect.text} looks like a code "
                f"for a missing value. Clear the cell or, if it is real, write {suspect.text}.0001."
            )
    return values


def _get_skip_reason(header: str, outcome_keys: set[str]) -> str | None:
    """Return why the column `header` must not be a predictor, whatever it holds, or None."""
    tokens = set(tokenise_name(header))
    if normalise_header(header) in outcome_keys or tokens & _OUTCOME_TOKENS:
        return "it is an outcome"
    # `scan_id` is an identifier, but PyRadiomics' `original_glcm_Id` is a feature.
    is_identifier = tokens & _IDENTIFIER_TOKENS or ("id" in tokens and "glcm" not in tokens)
    return "it identifies the patient or scan" if is_identifier else None


def read_feature_table(
    path: Path, outcome_headers: Collection[str], skipped_inputs: list[SkippedInput]
) -> dict[str, FeatureRow]:
    """Return the features in `path` by ID, and append what was not used to `skipped_inputs`.

    An ID may have a row per region, whose name then prefixes its features. Columns named in
    `outcome_headers` are skipped, because a model would read the outcome from them.
    """
    id_keys = set(map(normalise_header, ID_HEADERS))
    help_text = f"`features` needs an ID column named one of: {', '.join(ID_HEADERS)}."
    table = read_input_table(path, lambda keys: bool(keys & id_keys), help_text, ROLE)
    id_header = str(table.find_column(*ID_HEADERS))
    table = drop_summary_rows(table, id_header)
    identifiers = read_identifiers(table, id_header)
    has_repeated_ids = len(set(identifiers.values())) < len(identifiers)
    region_header = table.find_column(*REGION_HEADERS) if has_repeated_ids else None
    regions = table.read_column(region_header) if region_header else dict.fromkeys(identifiers, "")
    first_lines: dict[tuple[str, str], int] = {}
    for line, identifier in identifiers.items():
        if (first_line := first_lines.setdefault((identifier, regions[line]), line)) != line:
            raise InputError(
                f"{path}, line {line} repeats the ID {identifier!r} of line {first_line}. Keep one "
                "row per scan, or tell the rows apart in a column `region`."
            )
    label_keys = id_keys | set(map(normalise_header, REGION_HEADERS))
    outcome_keys = set(map(normalise_header, outcome_headers))
    decimal_examples = _find_decimal_examples(table)
    rows: dict[str, FeatureRow] = defaultdict(dict)
    for header in table.headers:
        key = normalise_header(header)
        if key in label_keys or _METADATA_HEADER.fullmatch(header):
            continue
        reason = _get_skip_reason(header, outcome_keys)
        values = None if reason else _read_numeric_column(table, header, decimal_examples)
        if values is None:
            table.used_indices.add(table.get_column_index(header))
            reason = reason or "it has no numbers"
            table.skipped.append(SkippedInput("column", header, f"in the {ROLE}, and {reason}"))
            continue
        for line, value in values.items():
            name = "_".join(filter(None, [regions[line], header]))
            rows[identifiers[line]][PREFIX + name] = value
    skipped_inputs += table.list_skipped_inputs("it describes the scan and is no feature")
    if not rows:
        raise InputError(f"{path} has no column of numbers besides {id_header!r}.")
    return rows


def join_feature_rows(
    scans: Sequence[Scan], rows: dict[str, FeatureRow], skipped_inputs: list[SkippedInput]
) -> list[dict[str, Any]]:
    """Return a row per scan, and append the unmatched IDs of both sides to `skipped_inputs`.

    A row under a patient's ID belongs to that patient's first scan.
    """
    joined, unmatched_scans, matched_ids, seen_patients = [], [], set(), set()
    for scan in sorted(scans, key=lambda scan: (scan.visit, scan.subject)):
        names = [scan.subject] if scan.patient in seen_patients else [scan.subject, scan.patient]
        seen_patients.add(scan.patient)
        match = next((name for name in map(clean_text, names) if name in rows), None)
        joined.append({"subject": scan.subject} | (rows[match] if match else {}))
        if match:
            matched_ids.add(match)
        else:
            unmatched_scans.append(scan)
    unmatched_ids = [name for name in rows if name not in matched_ids]
    reject_respelled_ids(unmatched_scans, unmatched_ids, ROLE)
    if not matched_ids:
        raise InputError(
            f"No ID of the {ROLE} matches a scan. The table has {list(rows)[:3]}, and the scans "
            f"have {[scan.subject for scan in scans[:3]]}."
        )
    skipped_inputs += [SkippedInput("ID", name, "no scan has this ID") for name in unmatched_ids]
    skipped_inputs += [
        SkippedInput("scan", scan.subject, f"not in the {ROLE}") for scan in unmatched_scans
    ]
    return sorted(joined, key=lambda row: str(row["subject"]))
