"""Parsing and validation of the volume columns of a visit table."""

import math
import re

from gliomorph.cohort.volume_table.columns import ML_PER_UNIT, REGIONS, NumbersByLine, resolve_unit
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import normalise_header
from gliomorph.readers.tables.input_table import InputTable
from gliomorph.readers.tables.missing_codes import MissingCodes, SuspectedCode
from gliomorph.settings.follow_up import FollowUpSettings

MAX_ML = 2000  # Exceeds a brain's volume.
MAX_TUMOUR_ML = 600  # The limit for a mask. Above it, 999 or 888 is a code whatever else is listed.


def _get_volume_unit(sheet: InputTable, name: str, settings: FollowUpSettings) -> float:
    """Return the unit of the column `name` in ml."""
    units = [u for u in ML_PER_UNIT if re.search(rf"(?<![^\W_]){u}\W*$", name.casefold())]
    units = units or [
        u for u in ML_PER_UNIT for region in REGIONS if normalise_header(name) == region + u
    ]
    return resolve_unit(sheet, name, units, settings.volume_unit, ML_PER_UNIT)


def read_volumes(
    sheet: InputTable, name: str, settings: FollowUpSettings, codes: MissingCodes
) -> tuple[NumbersByLine, list[SuspectedCode]]:
    """Return the volumes in ml, and the cells that look like codes for a missing value."""
    unit_ml = _get_volume_unit(sheet, name, settings)
    texts = codes.read_column(sheet, name)
    values = sheet.read_numbers(name, texts, MAX_ML / unit_ml)
    suspects = codes.find_numeric_codes(
        name, values, plausible_below=99 / unit_ml, implausible_from=MAX_TUMOUR_ML / unit_ml
    )
    suspected_values = {float(suspect.text) for suspect in suspects}
    volumes = {line: value and value * unit_ml for line, value in values.items()}
    for line, text in texts.items():
        if not text and settings.blank_volume is None:
            raise InputError(
                f"{sheet.format_location(line, name)} is blank, which may mean no tumour or no "
                "measurement. "
                "Set `follow_up.blank_volume` to `zero` or `missing`."
            )
        if not text and settings.blank_volume == "zero":
            volumes[line] = 0.0
        if not 0 <= (volume := volumes[line] or 0) <= MAX_ML and (
            values[line] not in suspected_values
        ):
            raise InputError(
                f"{sheet.format_location(line, name)}: {volume:g} ml is no tumour's volume. "
                "Is it in mm³? "
                "If it is a code, list it in `follow_up.missing_values`."
            )
    return volumes, suspects


def check_unlabelled_summary(
    sheet: InputTable, identifiers: dict[int, str], volumes: NumbersByLine, name: str
) -> None:
    """Check a first or last row whose ID has no digit and no other row.

    Raise InputError if its volume is the sum of the others. Warn if all other IDs have a digit.
    """
    values = [volume for volume in volumes.values() if volume]
    word_ids = [text for text in identifiers.values() if not any(map(str.isdigit, text))]
    for line in (min(identifiers), max(identifiers)) if len(values) > 2 else ():
        identifier = identifiers[line]
        if identifier not in word_ids or word_ids.count(identifier) > 1:
            continue
        if math.isclose(2 * (volumes[line] or 0), sum(values), rel_tol=1e-3):
            raise InputError(
                f"{sheet.format_location(line, name)} is the sum of the other rows. "
                "If the row is a total, "
                f"remove it. If {identifier!r} is a patient, add a digit to the ID."
            )
        if len(word_ids) == 1:
            message = (
                "the only ID without a digit is read as a patient; remove it if it is a summary"
            )
            sheet.add_warning(line, name, message)
