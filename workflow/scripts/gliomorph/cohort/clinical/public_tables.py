"""Conversion of public data sets' clinical tables to a clean table and its column settings."""

import re
from collections.abc import Callable
from dataclasses import replace

from gliomorph.readers.tables.cell_normalisation import normalise_header
from gliomorph.readers.tables.input_table import InputTable
from gliomorph.settings.inputs import ClinicalColumnSettings

BRATS_ID = re.compile(r"brats\d*(subject)?id")
SCAN_DAY_HEADER = "Time_since_baseline_preop"  # UPenn's day of a scan, which marks its follow-ups.
_STATUS = re.compile(r"(os|vital|survival)?(status|event)|censor.*|dead|death|died|deceased|alive")
TableWithColumns = tuple[InputTable, ClinicalColumnSettings]


def _map_column(sheet: InputTable, name: str, transform: Callable[[str], str]) -> InputTable:
    """Return `sheet` with `transform` applied to each cell of the column `name`."""
    index = sheet.get_column_index(name)
    rows = {
        n: [*row[:index], transform(row[index]), *row[index + 1 :]] for n, row in sheet.rows.items()
    }
    return replace(sheet, rows=rows)


def _convert_brats_table(sheet: InputTable) -> TableWithColumns:
    """Convert a BraTS table, where a number is a death and `ALIVE (n days later)` is censored."""
    time, status = (
        sheet.find_column("Survival_days", "Survival") or "Survival_days",
        "status of survival",
    )
    alive = re.compile(r"alive\s*\((\d+)\s+days\s+later\)", re.IGNORECASE)
    rows = {
        line: [
            *sheet.rows[line],
            "alive" if alive.fullmatch(text) else "dead" if re.search(r"\d", text) else "NA",
        ]
        for line, text in sheet.read_column(time).items()
    }
    sheet = replace(sheet, headers=[*sheet.headers, status], rows=rows)
    sheet = _map_column(sheet, time, lambda t: match[1] if (match := alive.fullmatch(t)) else t)
    if resection := sheet.find_column("Extent_of_Resection", "ResectionStatus"):
        sheet = _map_column(sheet, resection, str.upper)
    return sheet, ClinicalColumnSettings(
        id=next(header for header in sheet.headers if BRATS_ID.fullmatch(normalise_header(header))),
        time=time,
        unit="days",
        event=status,
        event_values=("dead",),
        resection=resection,
    )


def _convert_upenn_table(sheet: InputTable) -> TableWithColumns:
    """Convert a UPenn table. Patients without a death date are censored at `Survival_Censor`."""
    resection_header = "GTR_over90percent"
    sheet = _map_column(
        sheet, resection_header, lambda text: {"Y": "GTR", "N": "STR"}.get(text.upper(), "NA")
    )
    return sheet, ClinicalColumnSettings(
        id="ID",
        time=next(
            h for h in sheet.headers if normalise_header(h).startswith("survivalfromsurgery")
        ),
        censored_time="Survival_Censor",
        unit="days",
        event="Survival_Status",
        event_values=("Deceased",),
        censored_values=("Deceased - uncertain date of death",),
        age="Age_at_scan_years",
        resection=resection_header,
    )


def _convert_ucsf_table(sheet: InputTable) -> TableWithColumns:
    """Convert a UCSF-PDGM table, padding its three-digit IDs to the directories' four digits."""
    sheet = _map_column(sheet, "ID", lambda text: re.sub(r"(?<=PDGM-)(?=\d{3}(?!\d))", "0", text))
    return sheet, ClinicalColumnSettings(
        id="ID",
        time="OS",
        unit="days",
        event="1-dead 0-alive",
        event_values=("1",),
        age="Age at MRI",
        resection="EOR",
        grade="WHO CNS Grade",
        missing_values={"1-dead 0-alive": ("",)},
    )


def _convert_lumiere_table(sheet: InputTable) -> TableWithColumns:
    """Convert a LUMIERE table, in which every survival time is a death."""
    time, age = "Survival time (weeks)", "Age at surgery (years)"
    return sheet, ClinicalColumnSettings(
        id="Patient", time=time, unit="weeks", all_died=True, age=age
    )


def is_status_header(header: str) -> bool:
    """Return True if `header` looks like the name of a vital status column."""
    return bool(_STATUS.fullmatch(normalise_header(header)))


def find_table_converter(keys: set[str]) -> Callable[[InputTable], TableWithColumns] | None:
    """Return the converter of the public table whose normalised headers are `keys`, or None.

    A BraTS or LUMIERE table with an added status column was edited, so it is not recognised.
    """
    has_status_column = any(map(is_status_header, keys))
    if any(map(BRATS_ID.fullmatch, keys)) and "age" in keys and not has_status_column:
        return _convert_brats_table
    if "survivalcensor" in keys and any(k.startswith("survivalfromsurgery") for k in keys):
        return _convert_upenn_table
    if {"1dead0alive", "os"} <= keys:
        return _convert_ucsf_table
    return (
        _convert_lumiere_table
        if {"survivaltimeweeks", "patient"} <= keys and not has_status_column
        else None
    )
