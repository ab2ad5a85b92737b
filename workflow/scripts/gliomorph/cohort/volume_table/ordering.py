"""The chronological order of each patient's rows in a visit table."""

import re

from gliomorph.cohort.volume_table.columns import NumbersByLine
from gliomorph.cohort.volume_table.messages import format_lines
from gliomorph.cohort.volume_table.surgery import read_surgery_marks
from gliomorph.cohort.volume_table.times import WEEK_PATTERN
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import is_missing, normalise_header
from gliomorph.readers.tables.input_table import InputTable

_OPERATION = re.compile("preop|postop")


def drop_untimed_rows(
    sheet: InputTable,
    lines_by_patient: dict[str, list[int]],
    days: NumbersByLine,
    names: dict[str, str],
) -> InputTable:
    """Drop the rows that neither a time nor a visit number can order.

    These are visits whose time is marked as missing, and one-row IDs with a blank time, such as
    a footnote. A blank time among a patient's other visits is kept for `sort_visit_lines`, as
    is a row that may mark surgery.
    """
    if "time" not in names or all(day is None for day in days.values()):
        return sheet
    blank = dict.fromkeys(sheet.rows, "")
    times, visits, ratings = (
        sheet.read_column(names[role]) if role in names else blank
        for role in ("time", "visit", "rating")
    )
    marks = read_surgery_marks(sheet, names["surgery"]) if "surgery" in names else {}
    untimed_lines = {
        line
        for lines in lines_by_patient.values()
        for line in lines
        if days[line] is None and is_missing(visits[line])
        if len(lines) == 1
        or (
            times[line]
            and not marks.get(line)
            and not _OPERATION.search(normalise_header(ratings[line]))
        )
    }
    return sheet.drop_rows(untimed_lines, f"without a value in {names['time']!r}")


def sort_visit_lines(
    sheet: InputTable, lines: list[int], days: NumbersByLine, names: dict[str, str]
) -> list[int]:
    """Return one patient's `lines` by time. Visit numbers decide if `days` are missing or equal.

    `names` maps roles to headers. Raise InputError if the order is ambiguous or contradictory.
    """
    if len(lines) == 1 or len({days[line] for line in lines} - {None}) == len(lines):
        return sorted(lines, key=lambda line: days[line] or 0)
    ranks: dict[int, tuple[float | None, ...]] = {}
    if "visit" in names:
        cells = {line: sheet.rows[line][sheet.headers.index(names["visit"])] for line in lines}
        ranks = {line: (n,) for line, n in sheet.read_numbers(names["visit"], cells).items()}
    elif "time" in names:
        for line in lines:
            week = WEEK_PATTERN.fullmatch(sheet.rows[line][sheet.headers.index(names["time"])])
            ranks[line] = (days[line], int(week[2] or 0) if week else 0)
    location = format_lines(sheet, lines)
    if len({rank for rank in ranks.values() if None not in rank}) < len(lines):
        raise InputError(
            f"{location}: one patient's visits have missing or equal days. Remove a repeated row, "
            "or number the visits in a `visit` column."
        )
    lines = sorted(lines, key=ranks.__getitem__)
    present_days = [day for line in lines if (day := days[line]) is not None]
    if present_days != sorted(present_days):
        raise InputError(f"{location}: the visit numbers and the days are in different orders.")
    return lines
