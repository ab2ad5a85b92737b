"""Survival times and events from declared columns. An ambiguous value is an error."""

import re
from dataclasses import dataclass

from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import (
    DECLARED_MISSING,
    is_missing,
    is_placeholder,
    normalise_value,
    tokenise_name,
)
from gliomorph.readers.tables.dates import is_date, read_dates
from gliomorph.readers.tables.input_table import InputTable
from gliomorph.readers.tables.missing_codes import MissingCodes
from gliomorph.readers.tables.units import DAYS_PER_UNIT, MAX_DAYS
from gliomorph.settings.inputs import ClinicalColumnSettings, OutcomeSettings

SECTION = "clinical_columns"
MISSING_HELP = "list it in `clinical_columns.missing_values`"
_ALIVE = re.compile(r"(0: ?)?(alive|living|censored|lost( to follow.?up)?)")
_UNKNOWN = re.compile(r"unk(nown)?|not known|\?+", re.IGNORECASE)
_YES, _NO = {"1", "yes", "y", "true", "+"}, {"0", "no", "n", "false"}
Times = dict[int, float | None]
Events = dict[int, bool | None]


@dataclass(frozen=True)
class TimeToEvent:
    """One patient's time in days and event indicator, or the `reason` why they are missing."""

    days: float | None = None
    event: int | None = None
    reason: str = ""


def get_missing_codes(columns: ClinicalColumnSettings) -> MissingCodes:
    """Return the missing-value codes that `columns` declares."""
    return MissingCodes(columns.missing_values, SECTION)


def _get_opposite_values(event_values: set[str]) -> set[str]:
    """Return the cell values that can only mean "no event", given `event_values`."""
    if event_values & _YES:
        return _NO | ({"-"} if "+" in event_values else set())
    return _YES if event_values & _NO else {"1"} if event_values == {"2"} else set()


def _read_events(
    sheet: InputTable, name: str, outcome: OutcomeSettings, codes: MissingCodes
) -> Events:
    """Return the status column `name` by line: True (event), False (censored) or None (missing).

    Raise InputError for a value whose meaning is neither declared in `outcome` nor unambiguous.
    """
    values = {line: normalise_value(text) for line, text in sheet.read_column(name).items()}
    events, censored = (
        {*map(normalise_value, v)} for v in (outcome.event_values, outcome.censored_values)
    )
    undeclared = {line: text for line, text in values.items() if text not in events | censored}
    values |= codes.mask_null_flavours(sheet, name, undeclared)
    other_values = {
        value for value in set(values.values()) - events - censored if not is_placeholder(value)
    }
    # Among several codes, such as 0, 1 and 2, none is the unambiguous opposite of another.
    opposite = (
        _get_opposite_values(events) if len(other_values) == 1 or "2" not in events else set()
    )
    if unknown := {value for value in other_values - opposite if not _ALIVE.fullmatch(value)}:
        unknown_text = ", ".join(
            sorted(other_values if len(unknown) == len(other_values) else unknown)[:8]
        )
        if events.isdisjoint(values.values()):
            raise InputError(
                f"{sheet.path}: column {name!r} holds {unknown_text}, and none of them is among "
                f"`event_values` ({', '.join(outcome.event_values)}) or `censored_values`."
            )
        raise InputError(
            f"{sheet.path}: column {name!r} also holds {unknown_text}. "
            "List each under `event_values`, `censored_values` or `missing_values`."
        )
    recognised = events | censored | other_values
    return {
        line: value in events if value in recognised else None for line, value in values.items()
    }


def _read_durations(
    sheet: InputTable, name: str, unit: str | None, columns: ClinicalColumnSettings
) -> Times:
    """Return the column `name`, whose values are in `unit`, as days by line."""
    if unit is None:
        raise InputError(
            f"`clinical_columns` needs a `unit` for {name!r}: {', '.join(DAYS_PER_UNIT)}."
        )
    if (header_units := set(tokenise_name(name)) & set(DAYS_PER_UNIT)) and unit not in header_units:
        raise InputError(
            f"{sheet.path}: column {name!r} seems to be in {header_units.pop()}, and `unit` is "
            f"{unit}. "
            "Correct the unit, or rename the column."
        )
    codes = get_missing_codes(columns)
    texts = codes.read_column(sheet, name)
    for line, text in texts.items():
        if is_date(text):
            raise InputError(
                f"{sheet.format_location(line, name)}: {text!r} is a date. "
                "Name the columns of dates as `start` and `end`, in place of `time` and `unit`."
            )
    times = sheet.read_numbers(name, texts, MAX_DAYS / DAYS_PER_UNIT[unit])
    days = {line: None if t is None else t * DAYS_PER_UNIT[unit] for line, t in times.items()}
    validate_durations(sheet, name, days)
    # 99 months and 999 days are ordinary survival times.
    plausible_below = 7777 if unit == "days" else 777
    codes.reject_suspects(
        sheet, codes.find_numeric_codes(name, times, plausible_below=plausible_below)
    )
    return days


def validate_durations(sheet: InputTable, name: str, days: Times) -> None:
    """Raise InputError if a value of `days`, from the column `name`, is outside 0 to MAX_DAYS."""
    for line, value in days.items():
        if value is not None and not 0 <= value <= MAX_DAYS:
            description = (
                "a negative time" if value < 0 else f"{value / DAYS_PER_UNIT['years']:.0f} years"
            )
            raise InputError(
                f"{sheet.path}, line {line} has {description} in column {name!r} "
                f"({sheet.read_column(name)[line]}). Correct it or its unit, or {MISSING_HELP}."
            )


def _read_times(
    sheet: InputTable, names: list[str], outcome: OutcomeSettings, columns: ClinicalColumnSettings
) -> list[Times]:
    """Return days by line for each column in `names`: durations, or dates minus `outcome.start`."""
    if outcome.time:
        return [
            _read_durations(sheet, name, outcome.unit or columns.unit, columns) for name in names
        ]
    assert outcome.start
    start, *ends = read_dates(sheet, [outcome.start, *names], columns.date_order, SECTION)
    times: list[Times] = [
        {
            n: (last - first).days if (last := end[n]) and first else None
            for n, first in start.items()
        }
        for end in ends
    ]
    for name, days in zip(names, times, strict=True):
        validate_durations(sheet, name, days)
    return times


def create_time_to_event(days: float | None, event: bool | None) -> TimeToEvent:
    """Return the outcome for `days` and `event`, with a reason if either is None."""
    if days is None or event is None:
        missing = [word for word, value in (("time", days), ("status", event)) if value is None]
        return TimeToEvent(reason=f"no {' or '.join(missing)} in the clinical table")
    return TimeToEvent(days, int(event))


def _reject_one_sided_missing_times(
    sheet: InputTable, days: Times, events: Events, name: str, censoring_setting: str
) -> None:
    """Raise InputError if most times are missing for one event status but not for the other.

    Dropping those patients would bias every survival estimate. The message names the time column
    `name` and suggests `censoring_setting`.
    """
    cells = sheet.read_column(name)
    is_missing_by_status = {
        has_event: [
            days[n] is None and cells[n] != DECLARED_MISSING
            for n in events
            if events[n] is has_event
        ]
        for has_event in (True, False)
    }
    is_mostly_missing = {
        has_event: sum(is_missing_values) > len(is_missing_values) / 2
        for has_event, is_missing_values in is_missing_by_status.items()
    }
    for has_event, group in ((False, "without the event"), (True, "with the event")):
        if (
            is_mostly_missing[has_event]
            and is_missing_by_status[not has_event]
            and not is_mostly_missing[not has_event]
        ):
            raise InputError(
                f"{sheet.path}: {sum(is_missing_by_status[has_event])} of the "
                f"{len(is_missing_by_status[has_event])} patients {group} "
                f"have no time in {name!r}, and leaving them out would bias survival. If the "
                "living and the dead have a column each, name the living's as "
                f"`{censoring_setting}`. If "
                f"these times are not known, set `missing_values` to {{{name}: ['']}}."
            )


def _infer_events(sheet: InputTable, event_column: str, censored_column: str) -> Events:
    """Return True where `event_column` has a value, and False where only `censored_column` has."""
    event_cells, censored_cells = (
        sheet.read_column(event_column),
        sheet.read_column(censored_column),
    )
    for line, text in event_cells.items():
        if _UNKNOWN.fullmatch(text) and not is_missing(censored_cells[line]):
            message = f"{text!r} may be an event at an unknown time; the patient is censored"
            sheet.add_warning(line, event_column, message)
    return {
        line: True if not is_missing(text) else None if is_missing(censored_cells[line]) else False
        for line, text in event_cells.items()
    }


def _check_time_pairs(
    sheet: InputTable,
    events: Events,
    times: tuple[Times, Times],
    names: tuple[str, str],
    is_death: bool,
) -> None:
    """Check the rows that have both an event time and a censoring time, in that order."""
    for line, event in events.items():
        event_days, censored_days = (column[line] for column in times)
        if event_days is None or censored_days is None or event_days == censored_days:
            continue
        if event is False:
            raise InputError(
                f"{sheet.format_location(line, names[0])} gives a time of the event, but the row's "
                "status "
                f"says that there was none. Correct the status, or clear the cell to censor the "
                f"patient at {names[1]!r}."
            )
        if event and is_death and censored_days > event_days:
            sheet.add_warning(line, names[1], f"it is later than the death in {names[0]!r}")


def read_outcome(
    sheet: InputTable, outcome: OutcomeSettings, columns: ClinicalColumnSettings
) -> dict[int, TimeToEvent]:
    """Return the time and event of `outcome` for each line of `sheet`.

    `columns` supplies the default unit, the date order and the missing-value codes.
    """
    event_column, censored_column = (
        outcome.time or outcome.end,
        outcome.censored_time or outcome.censored_end,
    )
    if not event_column:
        return dict.fromkeys(sheet.rows, TimeToEvent(reason=f"`{SECTION}` names no survival time"))
    codes = get_missing_codes(columns)
    if outcome.event:
        events = _read_events(sheet, outcome.event, outcome, codes)
    elif outcome.all_died:
        events = dict.fromkeys(sheet.rows, True)
    elif censored_column:
        events = _infer_events(sheet, event_column, censored_column)
    else:
        raise InputError(
            "`clinical_columns` does not say who died. Give `event` and `event_values`; or "
            "`censored_time` or `censored_end`, if only the dead have a value in "
            f"{event_column!r}; or `all_died: true` if nobody is censored. "
            f"{sheet.path} has: {', '.join(sheet.headers)}."
        )
    days, *censored = _read_times(
        sheet,
        [event_column, censored_column] if censored_column else [event_column],
        outcome,
        columns,
    )
    if censored_column:
        _check_time_pairs(
            sheet, events, (days, censored[0]), (event_column, censored_column), outcome is columns
        )
    timed_lines = {
        n for times in (days, *censored) for n, time in times.items() if time is not None
    }
    for times in censored:
        days |= {n: time for n, time in times.items() if events[n] is False and time is not None}
    for line, text in sheet.read_column(outcome.event).items() if outcome.event else ():
        if not text and events[line] is None and line in timed_lines:
            raise InputError(
                f"{sheet.format_location(line, outcome.event or '')} is blank, though the row has "
                "a time. "
                "Add '' to `censored_values` if a blank means alive, or to `missing_values` if it "
                "means not known."
            )
    if "" not in (codes.get_declared(event_column) or ()):
        _reject_one_sided_missing_times(
            sheet, days, events, event_column, "censored_time" if outcome.time else "censored_end"
        )
    return {line: create_time_to_event(days[line], events[line]) for line in sheet.rows}
