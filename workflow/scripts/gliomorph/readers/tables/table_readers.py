"""Row iterators over text tables and workbooks, with bounded memory use."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from gliomorph.core.errors import InputError

MAX_BYTES = 50_000_000
MAX_LINES = 2**20  # As in Excel, blank ones included.
MAX_CELLS = 5_000_000
DELIMITERS = "\t;,|"
_PADDING = " \t\r\n\xa0\u200b\ufeff"


class NumericCell(str):
    """The text of a cell that a workbook stores as a number, so its point is a decimal mark."""


@dataclass(frozen=True)
class TableCandidate:
    """One interpretation of a file: a worksheet, or the text split at one delimiter."""

    worksheet: str
    delimiter: str
    rows: Iterator[tuple[int, list[str]]]  # Line numbers and cells, without blank rows.


def _trim_empty_cells(cells: list[str]) -> list[str]:
    """Remove trailing empty strings from `cells` in place, and return it."""
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _format_cell(cell: Any) -> str:
    """Return an openpyxl `cell` as text, keeping the leading zeros of its number format."""
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else str(cell.value).strip(_PADDING)
    if cell.value % 1 == 0 and re.fullmatch("0+", cell.number_format):  # An ID shown as 001.
        return NumericCell(str(int(cell.value)).zfill(len(cell.number_format)))
    return NumericCell(cell.value)


def _iterate_worksheet_rows(worksheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each non-blank row of an openpyxl `worksheet`."""
    worksheet.reset_dimensions()  # The stored ones may omit rows, or span millions of empty cells.
    for line, row in zip(range(1, MAX_LINES + 1), worksheet.iter_rows(), strict=False):
        if cells := _trim_empty_cells([_format_cell(cell) for cell in row]):
            yield line, cells


def _iterate_worksheets(path: Path) -> Iterator[TableCandidate]:
    """Yield a candidate for each worksheet of the workbook at `path`."""
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
            raise InputError(f"{path} unpacks to over {2 * MAX_BYTES // 10**6} MB, the limit.")
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        for worksheet in workbook:
            yield TableCandidate(worksheet.title, "", _iterate_worksheet_rows(worksheet))


def _has_stray_quote(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Return True if the multi-line record `lines` results from a stray quote, not wrapped text."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    wrapped = [line for cell in cells for line in cell.splitlines()[1:]]
    return any(line.count(delimiter) == len(cells) - 1 > 0 for line in wrapped)


def _iterate_text_rows(
    path: Path, lines: list[str], delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each non-blank record. Raise for an unclosed quote."""
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    unclosed = "{}, line {} opens a quote that is not closed there, which would hide later rows."
    try:
        for row in reader:
            record = lines[start : reader.line_num]
            if len(record) > 1 and _has_stray_quote(record, row, delimiter):
                raise InputError(unclosed.format(path, start + 1))
            if cells := _trim_empty_cells([cell.strip(_PADDING) for cell in row]):
                yield start + 1, cells
            start = reader.line_num
    except csv.Error:
        raise InputError(unclosed.format(path, start + 1)) from None


def _iterate_delimiters(path: Path) -> Iterator[TableCandidate]:
    """Yield a candidate for each of DELIMITERS, from the text file at `path`."""
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").rstrip(_PADDING + DELIMITERS)
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV or .xlsx.")
    if max(map(text.count, "\r\n")) > MAX_LINES or sum(map(text.count, DELIMITERS)) > MAX_CELLS:
        raise InputError(f"{path} is over the limit of {MAX_LINES} lines or {MAX_CELLS} cells.")
    lines = io.StringIO(text, newline="").readlines()
    for delimiter in DELIMITERS:
        yield TableCandidate("", delimiter, _iterate_text_rows(path, lines, delimiter))


def iterate_table_candidates(path: Path) -> Iterator[TableCandidate]:
    """Iterate over the candidate tables of the file at `path`, after checking its size."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {MAX_BYTES // 10**6} MB.")
    return (
        _iterate_worksheets(path)
        if path.suffix.lower() in (".xlsx", ".xlsm")
        else _iterate_delimiters(path)
    )
