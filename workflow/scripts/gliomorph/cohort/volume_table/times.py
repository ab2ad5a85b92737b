"""Parsing of the time column of a visit table into days since the first visit."""

import math
import re
from itertools import accumulate

from gliomorph.cohort.volume_table.columns import SECTION, NumbersByLine, resolve_unit
from gliomorph.cohort.volume_table.messages import format_lines
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import is_missing, normalise_header, tokenise_name
from gliomorph.readers.tables.dates import is_date, read_dates
from gliomorph.readers.tables.input_table import InputTable
from gliomorph.readers.tables.missing_codes import MissingCodes, SuspectedCode
from gliomorph.readers.tables.units import DAYS_PER_UNIT, MAX_DAYS, MAX_YEARS
from gliomorph.settings.follow_up import FollowUpSettings

WEEK_PATTERN = re.compile(r"week-(\d+)(?:-(\d+))?", re.IGNORECASE)  # LUMIERE's names of visits.
_DATE_SHAPE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
_SHORT_NUMBER = re.compile(r"-?\d{1,4}([.,]\d\d?)?")


def _find_time_units(header: str) -> list[str]:
    """Return the time units that `header` mentions."""
    return [unit for unit in DAYS_PER_UNIT if unit[:-1] in normalise_header(header)]


def is_date_column(sheet: InputTable, name: str, settings: FollowUpSettings) -> bool:
    """Return True if the time column `name` holds dates, and False if it holds durations."""
    texts = {text for text in sheet.read_column(name).values() if not is_missing(text)}
    if "date" in tokenise_name(name) and not _find_time_units(name):
        # De-identified tables keep the header and replace each date by a short offset.
        return not (settings.time_unit and all(map(_SHORT_NUMBER.fullmatch, texts)))
    return any(_DATE_SHAPE.match(text) or is_date(text) for text in texts)


def read_durations(
    sheet: InputTable,
    name: str,
    settings: FollowUpSettings,
    codes: MissingCodes,
    first_lines: set[int],
) -> tuple[NumbersByLine, list[SuspectedCode]]:
    """Return the durations in days, and the cells that look like codes for a missing value.

    `first_lines` has each patient's first line, where -1 is a scan on the day before surgery.
    """
    unit_days = resolve_unit(sheet, name, _find_time_units(name), settings.time_unit, DAYS_PER_UNIT)
    texts = {
        line: week[1] if (week := WEEK_PATTERN.fullmatch(text)) else text
        for line, text in codes.read_column(sheet, name).items()
    }
    values = sheet.read_numbers(name, texts, MAX_DAYS / unit_days)
    candidates = {
        line: value
        for line, value in values.items()
        if not (line in first_lines and -10 < (value or 0) < 0)
    }
    plausible_below = 999 if unit_days == DAYS_PER_UNIT["days"] else 99
    suspects = codes.find_numeric_codes(name, candidates, plausible_below=plausible_below)
    days = {line: value and value * unit_days for line, value in values.items()}
    for line, day in days.items() if not suspects else ():
        if abs(day or 0) > MAX_DAYS:
            raise InputError(
                f"{sheet.format_location(line, name)}: {texts[line]} is over {MAX_YEARS} years. "
                "Correct it "
                "or `follow_up.time_unit`. If it is a date, write it as YYYY-MM-DD; if it is a "
                "code, list it in `follow_up.missing_values`."
            )
    return days, suspects


def read_date_ordinals(sheet: InputTable, name: str, settings: FollowUpSettings) -> NumbersByLine:
    """Return the dates of the column `name` as day ordinals by line."""
    (dates,) = read_dates(sheet, [name], settings.date_order, SECTION)
    return {line: value.toordinal() if value else None for line, value in dates.items()}


def subtract_first_dates(
    sheet: InputTable, patients: list[list[int]], ordinals: NumbersByLine, name: str
) -> NumbersByLine:
    """Convert date ordinals to days since each patient's first dated visit."""
    days: NumbersByLine = dict.fromkeys(ordinals)
    for lines in patients:
        dated = {line: ordinal for line in lines if (ordinal := ordinals[line])}
        first_ordinal = min(dated.values(), default=0)
        if max(dated.values(), default=0) - first_ordinal > MAX_DAYS:
            raise InputError(
                f"{format_lines(sheet, lines)}: one patient's dates in {name!r} span over "
                f"{MAX_YEARS} years. Correct them, or list a code in `follow_up.missing_values`."
            )
        days |= {line: ordinal - first_ordinal for line, ordinal in dated.items()}
    return days


def accumulate_intervals(
    sheet: InputTable, patients: list[list[int]], intervals: NumbersByLine, name: str
) -> NumbersByLine:
    """Convert days since the previous visit to days since each patient's first visit."""
    days: NumbersByLine = {}
    for lines in patients:
        steps = [math.nan if (step := intervals[line]) is None else step for line in lines[1:]]
        # A first visit with an interval of its own counts to the next visit, not from the last.
        is_forward = steps and intervals[lines[0]] not in (None, 0, steps[0])
        if is_forward or any(step < 0 for step in steps):
            raise InputError(
                f"{format_lines(sheet, lines)}: {name!r} "
                "must be the time since the previous visit, and blank at the first."
            )
        days.update(zip(lines, accumulate(steps, initial=0.0), strict=True))
    return days
