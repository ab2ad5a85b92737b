"""The columns of a visit table: their accepted headers, roles and units."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import get_args

from gliomorph.cohort.discovery.sample_sheet import find_structure_columns
from gliomorph.cohort.scan import ROLES
from gliomorph.core.errors import InputError
from gliomorph.core.regions import Region
from gliomorph.readers.tables.cell_normalisation import normalise_header
from gliomorph.readers.tables.input_table import InputTable, read_input_table
from gliomorph.settings.follow_up import FollowUpSettings

REGIONS: tuple[str, ...] = get_args(Region)
ML_PER_UNIT = {"ml": 1.0, "cc": 1.0, "cm3": 1.0, "cm³": 1.0, "mm3": 0.001, "mm³": 0.001}
ROLE = "visit table"
SECTION = "follow_up"
HEADERS = {
    "patient": ("patient", "patient_id"),
    "visit": ("visit",),
    "time": ("day", "days", "week", "weeks", "month", "months", "date"),
    "interval": ("days_between_visits", "days_since_last_visit"),
    "surgery": ("surgery",),
    "rating": ("rating", "enhancing_change"),
} | {
    region: tuple(
        f"{name}_{unit}"
        for unit in (*ML_PER_UNIT, "")
        for name in (region, region.replace("oe", "e"))
    )
    for region in REGIONS
}
COLUMNS_HELP = (
    "A visit table needs `patient`, `day` and a volume such as `enhancing_ml`. "
    "Declare other headers in `follow_up.columns`."
)
NumbersByLine = dict[int, float | None]


def has_volume_column(keys: set[str], settings: FollowUpSettings) -> bool:
    """Return True if `keys`, a row's normalised cells, include the header of a volume column."""
    headers = _get_headers_by_role(settings)
    return any(normalise_header(name) in keys for region in REGIONS for name in headers[region])


def _get_headers_by_role(settings: FollowUpSettings) -> dict[str, tuple[str, ...]]:
    """Return the accepted headers of each role, with `settings.columns` overriding HEADERS."""
    return HEADERS | {role: (name,) for role, name in settings.columns.items()}


def is_volume_table(path: Path, settings: FollowUpSettings) -> bool:
    """Return True if `path` is a visit table. A table with file columns is a sample sheet."""

    def has_file_columns(keys: set[str]) -> bool:
        return "subject" in keys and not keys.isdisjoint(map(normalise_header, ROLES))

    try:
        sheet = read_input_table(
            path,
            lambda keys: has_file_columns(keys) or has_volume_column(keys, settings),
            "",
            header_only=True,
        )
    except InputError:  # The reader that is then selected reports the error.
        return path.is_file() and bool(settings.columns)
    keys = {normalise_header(header) for header in sheet.headers}
    if has_file_columns(keys) or "subject" not in keys:
        return not has_file_columns(keys)
    with suppress(InputError):  # `enhancing` may hold volumes, or the paths of binary masks.
        return not find_structure_columns(read_input_table(path, (keys - {""}).issubset, ""))
    return True


def resolve_unit(
    sheet: InputTable,
    name: str,
    header_units: list[str],
    configured_unit: str | None,
    sizes: Mapping[str, float],
) -> float:
    """Return the size in `sizes` of the unit of the column `name`.

    Raise InputError unless `header_units` and `configured_unit` together name exactly one size.
    """
    unit_sizes = {sizes[unit] for unit in (*header_units, configured_unit) if unit}
    if len(unit_sizes) != 1:
        setting = f"`follow_up.{'volume' if sizes is ML_PER_UNIT else 'time'}_unit`"
        problem = (
            f"disagrees with {setting}"
            if unit_sizes and configured_unit
            else f"is unclear. Set {setting}"
        )
        raise InputError(f"{sheet.path}: the unit of column {name!r} {problem}.")
    return unit_sizes.pop()


def find_columns(sheet: InputTable, settings: FollowUpSettings) -> dict[str, str]:
    """Return the header of each role that `sheet` has. Raise InputError if one is required."""
    headers_by_key, names = {normalise_header(header): header for header in sheet.headers}, {}
    declared = {normalise_header(name) for name in settings.columns.values()}
    for name in settings.columns.values():
        sheet.read_column(name)  # Refuses one that the table lacks.
    for role, options in _get_headers_by_role(settings).items():
        candidates = [
            n for n in options if role in settings.columns or normalise_header(n) not in declared
        ]
        matches = list(
            dict.fromkeys(
                headers_by_key[normalise_header(n)]
                for n in candidates
                if normalise_header(n) in headers_by_key
            )
        )
        if len(matches) > 1 and role in REGIONS:
            raise InputError(
                f"{sheet.path} has {' and '.join(matches)}. Choose one in `follow_up.columns`."
            )
        if matches:
            names[role] = matches[0]
    if "patient" not in names or names.keys().isdisjoint(("time", "interval", "visit")):
        raise InputError(
            f"{sheet.path} has the columns: {', '.join(sheet.headers)}. {COLUMNS_HELP}"
        )
    if settings.region not in names:
        raise InputError(
            f"{sheet.path} has no {settings.region} volume. Declare it in `follow_up.columns`, "
            f"or set `follow_up.region` to {' or '.join(r for r in REGIONS if r in names)}."
        )
    if {"time", "interval"} <= names.keys():
        del names["time" if "interval" in settings.columns else "interval"]
    return names
