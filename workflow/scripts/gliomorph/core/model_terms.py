"""The terms of statistical models: measures of any region, and clinical columns."""

from typing import get_args

from gliomorph.core.measures import MEASURES, Measure
from gliomorph.core.regions import Region

LOG_VOLUME = Measure(
    "log_volume", "log volume", "The natural logarithm of the region's volume in ml."
)
STANDARD_CLINICAL_COLUMNS = (
    "site",
    "grade",
    "age",
    "resection",
)  # Clinical columns that are always read.
_MASK_MEASURES = {name: m for name, m in MEASURES.items() if m.requirement == "mask"} | {
    "log_volume": LOG_VOLUME
}
# Terms such as `core_sphericity`. A measure name, such as `enhancing_fraction`, takes precedence.
REGIONAL_TERMS = {
    f"{region}_{name}": (region, name)
    for region in get_args(Region)
    for name in _MASK_MEASURES
    if f"{region}_{name}" not in MEASURES
}


def is_measure(term: str) -> bool:
    return term in MEASURES or term in _MASK_MEASURES or term in REGIONAL_TERMS


def is_model_measure(term: str) -> bool:
    """Return True if `term` is a measure that requires images and a fitted model."""
    return term in MEASURES and MEASURES[term].requirement == "model"


def get_volume_term(term: str) -> str:
    """Return the log-volume term of the region that `term` names, or of the main region."""
    return f"{REGIONAL_TERMS[term][0]}_log_volume" if term in REGIONAL_TERMS else "log_volume"


def get_column_name(term: str) -> str:
    """Return the name of the column of `subjects.tsv` that holds `term`."""
    if is_measure(term):
        return term
    normalised_term = term.strip().casefold()
    return normalised_term if normalised_term in STANDARD_CLINICAL_COLUMNS else f"clinical_{term}"


def get_term_label(column: str) -> str:
    """Return the display label of `column`, a column of `subjects.tsv` or a term of `cox.tsv`."""
    if column in REGIONAL_TERMS:
        region, name = REGIONAL_TERMS[column]
        return f"{get_term_label(name)} ({region})"
    if measure := MEASURES.get(column) or _MASK_MEASURES.get(column):
        return measure.label
    return column.removeprefix("clinical_")
