"""The visits that follow an operation, from a `surgery` column or from ratings."""

import re
from itertools import pairwise
from pathlib import Path

from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import is_missing, normalise_header
from gliomorph.readers.tables.input_table import InputTable, read_input_table

_BOOLEAN_VALUES = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0", ""), False
)


def read_surgery_marks(sheet: InputTable, name: str) -> dict[int, bool | None]:
    """Return by line whether the column `name` reports surgery since the previous visit."""
    marks = {}
    for line, text in sheet.read_column(name).items():
        marks[line] = _BOOLEAN_VALUES.get(re.sub(r"[.,]0+$", "", text.casefold()))
        if marks[line] is None and not is_missing(text):
            raise InputError(
                f"{sheet.path}, line {line}, column {name!r}: {text!r} is neither yes nor no. "
                "Write yes at the first visit after each operation."
            )
    return marks


def read_surgery_by_subject(path: Path) -> dict[str, bool | None]:
    """Return the `surgery` column of the sample sheet at `path` by subject; None if unknown."""
    sheet = read_input_table(path, lambda keys: "subject" in keys, "It needs a `subject` column.")
    sheet = sheet.merge_duplicate_rows("subject")
    marks = read_surgery_marks(sheet, "surgery") if sheet.find_column("surgery") else {}
    return {subject: marks.get(line) for line, subject in sheet.read_column("subject").items()}


def infer_surgery_from_ratings(
    ratings: dict[int, str], patients: list[list[int]]
) -> dict[int, bool | None]:
    """Return by line whether LUMIERE-style `Pre-Op` or `Post-Op` ratings imply surgery before it.

    `patients` lists each patient's lines in time order. Return {} if no rating implies surgery.
    """
    marks: dict[int, bool | None] = {
        line: "postop" in normalise_header(ratings[line])
        or "preop" in normalise_header(ratings[previous_line])
        for lines in patients
        for previous_line, line in pairwise(lines)
    }
    return marks if any(marks.values()) else {}
