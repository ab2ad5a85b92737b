"""User tables in CSV, TSV or Excel format, with title rows, blank rows and padded headers."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.readers.tables.cell_normalisation import (
    clean_text,
    is_missing,
    is_placeholder,
    normalise_header,
    normalise_value,
)
from gliomorph.readers.tables.levels import normalise_level
from gliomorph.readers.tables.table_readers import (
    MAX_CELLS,
    NumericCell,
    TableCandidate,
    iterate_table_candidates,
)

MAX_ROWS = 200_000
MAX_HEADER_ROW = 30
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_BOTH_MARKS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE](\+?0?\d{1,2}|-\d{1,3}))?")


def _remove_thousands_separators(text: str) -> str:
    """Return the number `text` without those thousands separators that are unambiguous."""
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text).replace("−", "-")
    return text.replace(match[1], "") if (match := _BOTH_MARKS.fullmatch(text)) else text


@dataclass(frozen=True)
class InputTable:
    """The cells of a table as text, with a record of which rows and columns were used."""

    path: Path
    delimiter: str
    headers: list[str]
    rows: dict[int, list[str]]  # By line number.
    conflicts: dict[int, str] = field(
        default_factory=dict
    )  # By column; see `merge_duplicate_rows`.
    skipped: list[SkippedInput] = field(default_factory=list)
    used_indices: set[int] = field(default_factory=set)  # Columns read so far.
    role: str = "table"  # Replaces the path in `skipped`, which is written to results/.

    def find_column(self, *names: str) -> str | None:
        """Return the first of `names` that matches a header after normalisation, or None."""
        header_keys = {normalise_header(header) for header in self.headers}
        return next((name for name in names if normalise_header(name) in header_keys), None)

    def get_column_index(self, name: str) -> int:
        """Return the index of the column `name`. Raise InputError unless exactly one matches."""
        indices = [
            i
            for i, header in enumerate(self.headers)
            if normalise_header(header) == normalise_header(name)
        ]
        if len(indices) != 1:
            raise InputError(
                f"{self.path} has {len(indices) or 'no'} columns named {name!r}. "
                f"Its columns are: {', '.join(self.headers)}."
            )
        return indices[0]

    def format_location(self, line: int, name: str) -> str:
        """Return the path, `line` and column `name` of a cell, for an error message."""
        return f"{self.path}, line {line}, column {name!r}"

    def read_raw_column(self, name: str) -> dict[int, str]:
        """Return the column `name` by line unmodified, as paths need, and mark it used."""
        if (index := self.get_column_index(name)) in self.conflicts:
            raise InputError(self.conflicts[index])
        self.used_indices.add(index)
        return {line: row[index] for line, row in self.rows.items()}

    def read_column(self, name: str) -> dict[int, str]:
        """Return the column `name` by line as cleaned text, and mark it used."""
        return {
            n: t if isinstance(t, NumericCell) else clean_text(t)
            for n, t in self.read_raw_column(name).items()
        }

    def read_levels(self, name: str, texts: dict[int, str] | None = None) -> dict[int, str]:
        """Return the column `name` as categories by line, with "" for a missing value.

        Cells that are equal under `normalise_level` get their most common spelling. `texts`, if
        given, replaces the column's cells.
        """
        texts = self.read_column(name) if texts is None else texts
        counts = Counter(text for text in texts.values() if not is_placeholder(text))
        keys = {text: normalise_level(text) for text, _ in counts.most_common()[::-1]}
        spellings = {key: str(text) for text, key in keys.items()}
        return {line: spellings[keys[t]] if t in keys else "" for line, t in texts.items()}

    def read_numbers(
        self,
        name: str,
        texts: dict[int, str] | None = None,
        limit: float = math.inf,
        decimal_examples: Collection[str] = (),
    ) -> dict[int, float | None]:
        """Return the column `name` as numbers by line, with None for a missing value.

        `texts`, if given, replaces the column's cells. `limit` is the largest possible value, which
        shows that an age of `60.463` is not 60463. `decimal_examples` are numbers from other
        columns that show the decimal mark. Raise InputError for an ambiguous cell.
        """
        texts = self.read_column(name) if texts is None else texts
        cells = {
            line: _remove_thousands_separators(text)
            for line, text in texts.items()
            if not is_missing(text)
        }
        for line, text in cells.items():
            if not _NUMBER.fullmatch(text):
                raise InputError(f"{self.format_location(line, name)}: {text!r} is not a number.")
        text_cells = {
            line: text for line, text in cells.items() if not isinstance(texts[line], NumericCell)
        }
        decimal_marks = self._find_decimal_marks({*text_cells.values(), *decimal_examples}, limit)
        for line, text in text_cells.items():
            if (ambiguous := _GROUPED.fullmatch(text)) and ambiguous[1] not in decimal_marks:
                raise InputError(
                    f"{self.format_location(line, name)}: {text!r} may have a decimal mark or a "
                    "thousands "
                    f"separator. Write {text.replace(ambiguous[1], '')}, or {text}0."
                )
        return {n: float(cells[n].replace(",", ".")) if n in cells else None for n in texts}

    def _find_decimal_marks(self, cells: set[str], limit: float) -> set[str]:
        """Return the marks that `cells` and `limit` prove to be decimal, to interpret `1,234`."""
        grouped = {cell for cell in cells if _GROUPED.fullmatch(cell)}
        unambiguous = {mark for cell in cells - grouped for mark in ".," if mark in cell}
        too_large = {cell[-4] for cell in grouped if int(cell[:-4] + cell[-3:]) > limit}
        if len(marks := unambiguous | too_large) > 1:  # Both marks occur, so neither is evidence.
            return too_large
        return marks or ({"."} if self.delimiter == "," and grouped == cells else set())

    def merge_duplicate_rows(self, name: str) -> "InputTable":
        """Return a table with one row per ID in the column `name`.

        Conflicting cells are recorded in `conflicts`, and raise only if their column is read.
        """
        rows, first_lines, conflicts = dict[int, list[str]](), dict[str, int](), dict[int, str]()
        for line, identifier in self.read_column(name).items():
            first_line = first_lines.setdefault(identifier, line) if identifier else line
            merged_row = rows.setdefault(first_line, list(self.rows[line]))
            for index, cell in enumerate(self.rows[line] if first_line != line else []):
                if not merged_row[index] or (is_placeholder(merged_row[index]) and cell):
                    merged_row[index] = cell
                elif not is_placeholder(cell) and normalise_value(cell) != normalise_value(
                    merged_row[index]
                ):
                    conflicts[index] = (
                        f"{self.path}, line {line} repeats the ID {identifier!r} of line "
                        f"{first_line} "
                        f"with another {self.headers[index]!r}: {cell!r}, not "
                        f"{merged_row[index]!r}."
                    )
        return replace(self, rows=rows, conflicts=conflicts)

    def drop_rows(self, lines: Collection[int], reason: str) -> "InputTable":
        """Return a sheet without `lines`, and list each of them in `skipped` with `reason`."""
        reason = f"in the {self.role}, {reason}"
        self.skipped.extend(SkippedInput("row", f"line {line}", reason) for line in sorted(lines))
        return replace(self, rows={n: row for n, row in self.rows.items() if n not in lines})

    def add_warning(self, line: int, name: str, message: str) -> None:
        """List a cell of the column `name` in `skipped`."""
        reason = f"in the {self.role}, {message}"
        self.skipped.append(SkippedInput("cell", f"{name}, line {line}", reason))

    def list_unread_columns(self) -> list[str]:
        """Return the headers of the non-empty columns that have not been read."""
        return [
            header or f"column {index + 1}"
            for index, header in enumerate(self.headers)
            if index not in self.used_indices and any(row[index] for row in self.rows.values())
        ]

    def list_skipped_inputs(self, column_reason: str = "no setting names it") -> list[SkippedInput]:
        """Return `skipped`, and an entry with `column_reason` for each unread column."""
        reason = f"in the {self.role}, and {column_reason}"
        return [
            *dict.fromkeys(self.skipped),
            *(SkippedInput("column", n, reason) for n in self.list_unread_columns()),
        ]


def read_input_table(
    path: Path,
    is_header: Callable[[set[str]], bool],
    help_text: str,
    role: str = "table",
    header_only: bool = False,
) -> InputTable:
    """Read the table under the first row whose normalised cells satisfy `is_header`.

    If there is no such row, raise InputError that ends with `help_text`. `role` names the table in
    `InputTable.skipped`. With `header_only`, the result has no rows.
    """
    sheet, skipped_worksheets, widest_row, header_error = None, [], list[str](), None
    try:
        for candidate in iterate_table_candidates(path):
            if sheet is None:
                try:
                    rows_above, headers = _find_header(candidate, is_header)
                except InputError as error:  # Under the wrong delimiter, quotes can look stray.
                    header_error = error
                    continue
                widest_row = max(
                    widest_row, *rows_above.values(), [], key=lambda row: sum(map(bool, row))
                )
                if headers and header_only:
                    return InputTable(
                        path, candidate.delimiter, list(map(clean_text, headers)), {}, role=role
                    )
                if headers:
                    sheet = replace(_read_body(path, candidate, headers), role=role)
                    reason = f"in the {role}, above the header"
                    sheet.skipped.extend(
                        SkippedInput("row", f"line {n}", reason) for n in rows_above
                    )
                    continue
            skipped_worksheets += [candidate.worksheet] if candidate.worksheet else []
    except (OSError, BadZipFile, zlib.error, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as CSV or .xlsx.") from None
    if sheet is None:
        header_text = ", ".join(widest_row)[:1000] or "none"
        raise header_error or InputError(f"{path} has the columns: {header_text}. {help_text}")
    reason = f"in the {role}; only the first worksheet with the needed columns is read"
    sheet.skipped.extend(
        SkippedInput("worksheet", worksheet, reason) for worksheet in skipped_worksheets
    )
    return sheet


def _find_header(
    candidate: TableCandidate, is_header: Callable[[set[str]], bool]
) -> tuple[dict[int, list[str]], list[str]]:
    """Consume `candidate.rows` up to the header. Return the rows above it, and it or []."""
    rows_above = dict[int, list[str]]()
    for line, row in islice(candidate.rows, MAX_HEADER_ROW):
        if is_header({normalise_header(cell) for cell in row}):
            return rows_above, row
        rows_above[line] = row
    return rows_above, []


def _read_body(path: Path, candidate: TableCandidate, headers: list[str]) -> InputTable:
    """Return the remaining rows of `candidate` as a table, without repeated header rows."""
    rows = dict[int, list[str]]()
    for line, row in candidate.rows:
        if len(row) > len(headers):
            raise InputError(f"{path}, line {line} has more cells than the header has columns.")
        if row != headers:
            rows[line] = row + [""] * (len(headers) - len(row))
        if len(rows) > (limit := min(MAX_ROWS, MAX_CELLS // len(headers))):
            raise InputError(f"{path} has more rows than the limit, {limit}.")
    return InputTable(path, candidate.delimiter, [clean_text(header) for header in headers], rows)
