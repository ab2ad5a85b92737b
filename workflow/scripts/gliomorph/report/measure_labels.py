"""The title, definition and number format of each measure, which all pages share."""

from typing import Any

from gliomorph.core.measures import MEASURES
from gliomorph.core.model_terms import LOG_VOLUME, REGIONAL_TERMS, get_term_label
from gliomorph.core.text_format import capitalise_first, format_fixed, format_number


def get_measure_description(name: str) -> str:
    """Return the one-sentence definition of the measure or model term `name`."""
    if name in REGIONAL_TERMS:
        return (
            f"{get_measure_description(REGIONAL_TERMS[name][1])} Here of the "
            f"{REGIONAL_TERMS[name][0]} region."
        )
    return MEASURES.get(name, LOG_VOLUME).description


def get_measure_title(name: str) -> str:
    """Return the display name of the measure or model term `name`."""
    return MEASURES[name].title if name in MEASURES else capitalise_first(get_term_label(name))


def format_measure(name: str, value: Any) -> str:
    """Return `value` of measure `name`: three decimals for an exponent, else three digits."""
    return format_fixed(value, ".3f") if name.startswith("lambda") else format_number(value)
