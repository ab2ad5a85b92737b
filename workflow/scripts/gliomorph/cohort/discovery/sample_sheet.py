"""Scans listed in a sample sheet."""

import os
import re
from dataclasses import replace
from pathlib import Path

from gliomorph.cohort.scan import IMAGE_SUFFIX_PATTERN, ROLES, STRUCTURES, Scan
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.readers.tables.cell_normalisation import is_missing, normalise_header
from gliomorph.readers.tables.input_table import InputTable, read_input_table
from gliomorph.readers.tables.units import MAX_DAYS
from gliomorph.settings.inputs import LabelSettings

FILE_COLUMNS = (*ROLES, "mask_2")
QUESTIONS_COLUMN = "confirm_before_use"  # A draft's open questions, which make a row invalid.
STRUCTURE_HEADERS = {tissue: tissue for tissue in STRUCTURES} | {"edema": "oedema"}
_MASK_PATH = re.compile(rf"{IMAGE_SUFFIX_PATTERN}|(?i:\.dcm)$|[/\\].*[/\\].*[^\W\d]")
BASELINE_DAYS = 30  # A scan later than this after diagnosis is a follow-up.
_FILE_SUFFIX = "(path|file|filename|image)?"
# Alternative headers for each column. Ignoring one would split patients or drop their files.
_SIMILAR_HEADER_PATTERNS = {
    "t1": rf"t1(w|n|pre)?{_FILE_SUFFIX}",
    "t1ce": rf"(t1w?(ce?|gd|gad|post|contrast)|ct1){_FILE_SUFFIX}",
    "t2": rf"t2w?{_FILE_SUFFIX}",
    "flair": rf"((t2)?flair|t2f){_FILE_SUFFIX}",
    "mask": rf"(tumou?r)?(masks?|seg|segmentation|labels?)1?{_FILE_SUFFIX}",
    "mask_2": rf"((mask|seg|segmentation)[2b]|second(mask|seg|segmentation)){_FILE_SUFFIX}",
    "enhancing": r"(et|enhancing|enhancingtumou?r)(mask|seg|path|file)",
    "necrosis": r"(ncr|necrosis|necrotic|necroticcore)(mask|seg|path|file)",
    "oedema": r"o?edema(mask|seg|path|file)",
    "brain_mask": rf"brainmask{_FILE_SUFFIX}",
    "patient": r"(patient|pat|participant|person)s?(id|no|nr|number|code|name)?",
    "day": r"(scan|visit|study)?days?((since|from|after|post).*)?",
    "site": r"(site|centre|center|institution|hospital)(id|name|code)?",
}


def find_structure_columns(sheet: InputTable) -> dict[str, str]:
    """Return by tissue the headers such as `enhancing` whose cells are paths, and not volumes."""
    return {
        STRUCTURE_HEADERS[normalise_header(header)]: header
        for index, header in enumerate(sheet.headers)
        if normalise_header(header) in STRUCTURE_HEADERS
        and any(_MASK_PATH.search(row[index].strip('"')) for row in sheet.rows.values())
    }


def _reject_similar_headers(sheet: InputTable, has_structures: bool) -> None:
    """Raise InputError if a column is absent and an unread header looks like a synonym."""
    unread_headers = [header for header in sheet.list_unread_columns() if header != "unplaced"]
    for name, pattern in _SIMILAR_HEADER_PATTERNS.items():
        similar_headers = [
            header for header in unread_headers if re.fullmatch(pattern, normalise_header(header))
        ]
        if name in STRUCTURES and not has_structures:
            continue
        may_hide_mask = name == "mask" and unread_headers and not has_structures
        if not sheet.find_column(name) and (similar_headers or may_hide_mask):
            raise InputError(
                f"{sheet.path} has no `{name}` column. Is it one of: "
                f"{', '.join(similar_headers or unread_headers)}? "
                f"Rename that column, or add an empty `{name}` column if there is none."
            )


def _resolve_path(sheet: InputTable, text: str) -> str:
    """Return the cell `text` as an absolute path, relative to the directory of `sheet`."""
    expanded = os.path.expanduser(text.strip('"').replace("\\", "/"))
    return os.path.abspath(sheet.path.parent / expanded)


def read_sample_sheet(
    path: Path, labels: LabelSettings | None, scheme: str, skipped_inputs: list[SkippedInput]
) -> list[Scan]:
    """Return a scan for each row of the sheet at `path`; unused columns go to `skipped_inputs`.

    Every scan gets `labels`, and `scheme`, which names their source in messages.
    """
    sheet = read_input_table(
        path,
        lambda keys: (
            "subject" in keys
            and not keys.isdisjoint(map(normalise_header, (*ROLES, *STRUCTURE_HEADERS)))
        ),
        "A sample sheet needs `subject`, and `t1`, `t1ce`, `t2` and `flair`, or `mask`, or both. "
        "A visit table of volumes needs `patient`, `day` and a volume such as `enhancing_ml`.",
        role="sample sheet",
    ).merge_duplicate_rows("subject")
    paths = {role: sheet.read_raw_column(role) for role in FILE_COLUMNS if sheet.find_column(role)}
    structure_headers = find_structure_columns(sheet)
    paths |= {tissue: sheet.read_raw_column(header) for tissue, header in structure_headers.items()}
    questions = sheet.read_column(QUESTIONS_COLUMN) if sheet.find_column(QUESTIONS_COLUMN) else {}
    patients = sheet.read_column("patient") if sheet.find_column("patient") else {}
    days = sheet.read_numbers("day", limit=MAX_DAYS) if sheet.find_column("day") else {}
    sites = sheet.read_levels("site") if sheet.find_column("site") else {}
    if sheet.find_column("surgery"):
        sheet.read_column("surgery")  # Mark it used: the follow-up analysis reads it.
    scans = []
    for line, subject in sheet.read_column("subject").items():
        if not subject:
            raise InputError(f"{path}, line {line} has no subject.")
        if abs((day := days.get(line)) or 0) > MAX_DAYS:
            raise InputError(
                f"{sheet.format_location(line, 'day')}: {day:g} is no count of days from diagnosis."
            )
        files = {
            r: _resolve_path(sheet, c[line]) for r, c in paths.items() if not is_missing(c[line])
        }
        if "mask" in files and not files.keys().isdisjoint(STRUCTURES):
            raise InputError(
                f"{path}, line {line} has both a `mask` and a file per structure. Clear one."
            )
        second_mask_path = files.pop("mask_2", "")
        patient = subject if is_missing(patients.get(line, "")) else patients[line]
        scan = Scan(
            str(subject), str(patient), files, labels, scheme, day=day, mask_2=second_mask_path
        )
        if questions.get(line):
            problem = f"answer the question in `{QUESTIONS_COLUMN}`, then clear that cell"
            scan = replace(scan, problems=(problem,))
        is_follow_up = (day or 0) > BASELINE_DAYS
        scans.append(
            replace(scan, visit=day or 0, follow_up=is_follow_up, site=sites.get(line, ""))
        )
    _reject_similar_headers(sheet, bool(structure_headers))
    skipped_inputs += sheet.list_skipped_inputs("sample sheets have no such column")
    return scans
