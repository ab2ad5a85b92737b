"""Columns of dates, read in the one order of day and month that fits them all."""

import re
from collections.abc import Mapping
from datetime import date, timedelta

from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import is_missing
from gliomorph.readers.tables.input_table import InputTable

ORDERS = ("dmy", "mdy", "ymd")
_MAX_LENGTH = 60
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES, start=1)
    for length in range(3, len(name) + 1)
}
# A time of day, a weekday, an ordinal suffix, or whatever follows the day in a compact date.
_IGNORED = re.compile(
    r"([ t,]+|(?<=\d{4}):)\d\d?:\d\d.*|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b"
    r"|(?<=^\d{8})([ t]?\d{6}(\.\d+)?z?|\.0)$"
)
_PARTS = re.compile(r"\d+|[^\W\d_]+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_LOCAL_NUMERIC_DATE = re.compile(r"\d\d?\W\d\d?\W\d\d.*")
_EXCEL_SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # 1954 to 2091.
_EXCEL_EPOCH = date(1899, 12, 30)
_MIN_YEAR = 1905  # Excel shows an empty date as 1899, 1900 or 1904.
_UNIX_EPOCH = date(1970, 1, 1)  # Databases store an empty date as this.
Cell = tuple[str, int]  # Column name and line.


def parse_date(text: str, order: str) -> date | None:
    """Parse `text`, or return None. A leading four-digit year or a month name overrides `order`."""
    if len(text) > _MAX_LENGTH:
        return None
    parts = _PARTS.findall(_IGNORED.sub("", text.casefold()))
    if len(parts) == 1 and len(digits := parts[0]) == 8:
        # In DDMMYYYY and MMDDYYYY the fifth and sixth digits are 19 or 20, which is no month.
        first, second = (2, 4) if digits[4:6] in ("19", "20") else (4, 6)
        parts = [digits[:first], digits[first:second], digits[second:]]
    if len(parts) != 3:
        return None
    if parts[0].isalpha():
        order = "mdy"
    elif len(parts[0]) == 4:
        order = "ymd"
    elif parts[1].isalpha():
        order = "dmy"
    day, month, year = (parts[order.index(letter)] for letter in "dmy")
    if len(year) not in (2, 4) or len(day) > 2 or (month not in _MONTHS and len(month) > 2):
        return None
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # The POSIX rule.
        return date(century + int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None


def is_date(text: str) -> bool:
    """Return True if `text` is a date in any order, and not a number with separators."""
    return len(text) >= 6 and any(parse_date(text, order) for order in ORDERS)


def _parse_cells(
    sheet: InputTable, cells: Mapping[Cell, str], order: str | None, section: str
) -> dict[Cell, date]:
    """Parse all `cells` in one day-month order: `order`, or else the one that fits them all.

    Raise InputError for an unparsable or ambiguous cell. `section` names the config section.
    """
    texts = set(cells.values())
    if all(map(_EXCEL_SERIAL.fullmatch, texts)):
        return {cell: _EXCEL_EPOCH + timedelta(int(text[:5])) for cell, text in cells.items()}
    candidates = [
        {text: parsed for text in texts if (parsed := parse_date(text, candidate_order))}
        for candidate_order in ([order] if order else ORDERS)
    ]
    best = max(candidates, key=len)
    complete = [dates for dates in candidates if len(dates) == len(texts)]
    for (name, line), text in cells.items():
        if text not in best:
            expected = f"a date in the order {order}" if order else "a date like the others"
            raise InputError(
                f"{sheet.format_location(line, name)}: {text!r} is not {expected}. "
                "Write it as YYYY-MM-DD, "
                f"or list it in `{section}.missing_values`."
            )
        if any(dates[text] != best[text] for dates in complete):
            raise InputError(
                f"{sheet.format_location(line, name)}: {text!r} can be read as more than one date. "
                "Set "
                f"`{section}.date_order` to {' or '.join(ORDERS)}, or write dates as YYYY-MM-DD."
            )
    return {cell: best[text] for cell, text in cells.items()}


def _check_partial_conversion(
    sheet: InputTable, cells: Mapping[Cell, str], dates: Mapping[Cell, date], names: list[str]
) -> None:
    """Detect dates of the columns `names` that a spreadsheet in another locale has converted.

    It converts the dates with a day up to 12, swapping day and month, and leaves the rest as text.
    """
    selected = {cell: text for cell, text in cells.items() if cell[0] in names}
    converted = [cell for cell, text in selected.items() if _ISO_DATE.fullmatch(text)]
    unconverted = [cell for cell, text in selected.items() if _LOCAL_NUMERIC_DATE.fullmatch(text)]
    swappable = [cell for cell in converted if 12 >= dates[cell].day != dates[cell].month]
    if not (swappable and unconverted):
        return
    (name, line), (text_name, text_line) = swappable[0], unconverted[0]
    if all(dates[c].day <= 12 for c in converted) and all(dates[c].day > 12 for c in unconverted):
        raise InputError(
            f"{sheet.format_location(line, name)} is the date cell {dates[name, line]}, but line "
            f"{text_line}, column {text_name!r} is the text {cells[text_name, text_line]!r}. This "
            "mix of date cells and text arises when a spreadsheet swaps day and month wherever "
            "both are 12 or less. Check the date cells against their source, and write all dates "
            "as YYYY-MM-DD."
        )
    if len(names) == 1:
        message = "the column mixes date cells and text; check that day and month are not swapped"
        sheet.add_warning(line, name, message)


def _check_date_range(sheet: InputTable, dates: Mapping[Cell, date], section: str) -> None:
    """Raise InputError for a placeholder date, or a future date unless all are in the future."""
    tomorrow = date.today() + timedelta(1)  # Allows for time zones.
    future = [cell for cell, value in dates.items() if value > tomorrow]
    # De-identification may shift all dates into the future, which preserves the intervals.
    is_shifted = len(future) == len(dates)
    min_year = min((value.year for value in dates.values() if value != _UNIX_EPOCH), default=0)
    for (name, line), value in dates.items():
        if value == _UNIX_EPOCH and min_year >= 1990:
            raise InputError(
                f"{sheet.format_location(line, name)}: the date {value} looks like a code for a "
                f"missing value. Correct it, or list it in `{section}.missing_values`."
            )
        is_placeholder_year = not _MIN_YEAR <= value.year < 2999
        if is_placeholder_year or (value > tomorrow and not is_shifted):
            problem = "is in the future" if value > tomorrow else f"is before {_MIN_YEAR}"
            raise InputError(
                f"{sheet.format_location(line, name)}: the date {value} {problem}. "
                f"Correct it, or list it in `{section}.missing_values`."
            )
    for name, line in future[:1]:
        sheet.add_warning(line, name, "all dates are in the future; only their intervals are used")


def read_dates(
    sheet: InputTable, names: list[str], order: str | None, section: str
) -> list[dict[int, date | None]]:
    """Return a column of dates for each name. `section` names the config section in errors."""
    cells = {
        (name, line): text
        for name in names
        for line, text in sheet.read_column(name).items()
        if not is_missing(text)
    }
    dates = _parse_cells(sheet, cells, order, section)
    for group in dict.fromkeys([*((name,) for name in names), tuple(names)]):
        _check_partial_conversion(sheet, cells, dates, list(group))
    _check_date_range(sheet, dates, section)
    return [{line: dates.get((name, line)) for line in sheet.rows} for name in names]
