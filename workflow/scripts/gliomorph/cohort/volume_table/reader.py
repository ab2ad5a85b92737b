"""Conversion of a visit table to one row per visit and region."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from gliomorph.cohort.volume_table.columns import (
    COLUMNS_HELP,
    REGIONS,
    ROLE,
    SECTION,
    NumbersByLine,
    find_columns,
    has_volume_column,
)
from gliomorph.cohort.volume_table.messages import format_warnings
from gliomorph.cohort.volume_table.ordering import drop_untimed_rows, sort_visit_lines
from gliomorph.cohort.volume_table.surgery import infer_surgery_from_ratings, read_surgery_marks
from gliomorph.cohort.volume_table.times import (
    accumulate_intervals,
    is_date_column,
    read_date_ordinals,
    read_durations,
    subtract_first_dates,
)
from gliomorph.cohort.volume_table.volumes import check_unlabelled_summary, read_volumes
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import is_missing
from gliomorph.readers.tables.identifiers import drop_summary_rows, read_identifiers
from gliomorph.readers.tables.input_table import InputTable, read_input_table
from gliomorph.readers.tables.missing_codes import MissingCodes, SuspectedCode
from gliomorph.settings.follow_up import FollowUpSettings


def _group_lines(identifiers: dict[int, str]) -> dict[str, list[int]]:
    """Return the lines of each patient, given `identifiers` by line."""
    lines_by_patient = defaultdict(list)
    for line, patient in identifiers.items():
        lines_by_patient[patient].append(line)
    return lines_by_patient


def _read_patient_ids(sheet: InputTable, name: str) -> dict[int, str]:
    """Return the IDs of the column `name` by line. Reject one that a spreadsheet would evaluate."""
    identifiers = read_identifiers(sheet, name, "patient")
    for line, identifier in identifiers.items():
        if identifier[0] in "=+-@":
            raise InputError(
                f"{sheet.format_location(line, name)}: {identifier!r} starts like a formula."
            )
    return identifiers


def read_volume_table(
    path: Path, settings: FollowUpSettings, warnings: list[str] | None = None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a row per visit and region, and the headers that were not used.

    Skipped rows and doubtful cells are appended to `warnings`, as sentences without `path`.
    """
    # A title that is only a region's name, such as Enhancing, is not the header.
    sheet = read_input_table(
        path,
        lambda keys: len(keys - {""}) > 1 and has_volume_column(keys, settings),
        COLUMNS_HELP,
        ROLE,
    )
    names = find_columns(sheet, settings)
    codes = MissingCodes(settings.missing_values, SECTION)
    sheet = codes.mask_cells(drop_summary_rows(sheet, names["patient"]), names["patient"])
    if not sheet.rows:
        raise InputError(f"{path} lists no visits.")
    lines_by_patient = _group_lines(_read_patient_ids(sheet, names["patient"]))

    time_name = names.get("time") or names.get("interval")
    has_dates = "time" in names and is_date_column(sheet, names["time"], settings)
    times: NumbersByLine = dict.fromkeys(sheet.rows)
    suspects: list[SuspectedCode] = []
    if has_dates:
        times = read_date_ordinals(sheet, names["time"], settings)
    elif time_name:
        first_lines = {lines[0] for lines in lines_by_patient.values()}
        times, suspects = read_durations(sheet, time_name, settings, codes, first_lines)
    sheet = drop_untimed_rows(sheet, lines_by_patient, times, names)
    ids = sheet.read_column(names["patient"])
    volumes = {}
    for region in filter(names.__contains__, REGIONS):
        volumes[region], region_suspects = read_volumes(sheet, names[region], settings, codes)
        suspects += region_suspects
    codes.reject_suspects(sheet, suspects)
    check_unlabelled_summary(sheet, ids, volumes[settings.region], names[settings.region])

    days = times if "time" in names else dict.fromkeys(ids)
    patients = [
        sort_visit_lines(sheet, lines, days, names)
        for _, lines in sorted(_group_lines(ids).items())
    ]
    if has_dates:
        days = subtract_first_dates(sheet, patients, times, names["time"])
    elif "interval" in names:
        days = accumulate_intervals(sheet, patients, times, names["interval"])
    ratings = sheet.read_column(names["rating"]) if "rating" in names else dict.fromkeys(ids, "")
    marks = infer_surgery_from_ratings(ratings, patients)
    if "surgery" in names:
        marks = {
            n: marks.get(n) or m for n, m in read_surgery_marks(sheet, names["surgery"]).items()
        }
    if warnings is not None:
        warnings += format_warnings(sheet)
    rows = [
        {
            "patient": ids[line],
            "visit": visit,
            "day": days[line],
            "region": region,
            "volume_ml": column[line],
            "operated": marks.get(line),
            "rating": None if is_missing(ratings[line]) else ratings[line],
        }
        for lines in patients
        for visit, line in enumerate(lines, start=1)
        for region, column in volumes.items()
    ]
    return rows, [header for header in sheet.headers if header and header not in names.values()]
