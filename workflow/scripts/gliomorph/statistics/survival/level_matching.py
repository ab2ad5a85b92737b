"""Matching a new cohort's category levels to those of a saved model."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches

import pandas as pd

from gliomorph.core.errors import InputError
from gliomorph.core.model_terms import get_term_label
from gliomorph.readers.tables.levels import normalise_level
from gliomorph.statistics.survival.design_matrix import format_levels
from gliomorph.statistics.survival.risk_models import RiskModel

MAX_LISTED_LEVELS = 12


def quote_levels(levels: Collection[str]) -> str:
    """Return up to `MAX_LISTED_LEVELS` of `levels`, sorted and quoted, for an error message."""
    listed = ", ".join(map(repr, sorted(levels)[:MAX_LISTED_LEVELS]))
    return listed + (", ..." if len(levels) > MAX_LISTED_LEVELS else "")


def _is_distinct_level(
    term: str, level: str, model_levels: Collection[str], absent_levels: Collection[str]
) -> bool:
    """Return True if the unmatched `level` cannot be a spelling of one of `model_levels`.

    `absent_levels` are the model's levels that no patient of the new cohort has.
    """
    key, model_keys = normalise_level(level), [normalise_level(name) for name in model_levels]
    if key in model_keys:  # It matches several of them.
        return False
    if term == "site" or not model_levels:
        return True
    if all(isinstance(each, float) for each in (key, *model_keys)):
        return term == "grade" or not absent_levels
    text, model_texts = str(key), list(map(str, model_keys))
    is_similar = get_close_matches(text, model_texts, cutoff=0.7) or any(
        text.startswith(other) or other.startswith(text) for other in model_texts
    )
    return not (absent_levels or is_similar)


def match_categories(term: str, values: pd.Series, model_levels: Collection[str]) -> pd.Series:
    """Return `values` in the spelling of `model_levels`. Raise InputError if one is ambiguous."""
    texts, matches = format_levels(values.dropna()), {}
    for level in texts.unique():
        candidates = [
            name for name in model_levels if normalise_level(name) == normalise_level(level)
        ]
        if level in model_levels or len(candidates) == 1:
            matches[level] = level if level in model_levels else candidates[0]
    absent_levels = set(model_levels) - set(matches.values())
    if ambiguous_levels := [
        level
        for level in set(texts) - set(matches)
        if not _is_distinct_level(term, level, model_levels, absent_levels)
    ]:
        raise InputError(
            f"Column {get_term_label(term)} has {quote_levels(ambiguous_levels)}, but the saved "
            f"model's levels are {quote_levels(model_levels)}. Use the model's spelling in the "
            "clinical table. If the model has no such level, leave those cells empty."
        )
    return texts.map(lambda level: matches.get(level, level)).astype(object).reindex(values.index)


def match_numbers(term: str, values: pd.Series) -> pd.Series:
    """Return `values` as numbers, so `IV` gives 4. Raise InputError for other text."""
    if pd.api.types.infer_dtype(values, skipna=True) != "string":
        return values
    keys = values.map(normalise_level, na_action="ignore")
    if texts := set(values[keys.map(lambda key: isinstance(key, str)).astype(bool)]):
        raise InputError(
            f"Column {get_term_label(term)} has {quote_levels(texts)}, but the saved model "
            "was fitted to numbers. Use the first cohort's numeric codes in the clinical table."
        )
    return keys.astype(float)


def match_levels(patients: pd.DataFrame, models: Sequence[RiskModel]) -> pd.DataFrame:
    """Return `patients` with the spelling of `models` in every term and stratum column.

    Raise InputError for a level that does not match but could be a spelling of a model's level.
    """
    levels_by_term: dict[str, set[str]] = defaultdict(set)
    numeric_terms = set()
    for model in models:
        for coding in model.codings:
            if coding.levels:
                levels_by_term[coding.term].update(coding.levels)
            else:
                numeric_terms.add(coding.term)
        for term, levels in model.stratum_levels.items():
            levels_by_term[term].update(levels)
    columns = {
        term: match_categories(term, patients[term], levels_by_term[term])
        if term in levels_by_term
        else match_numbers(term, patients[term])
        for term in patients
        if isinstance(term, str) and (term in levels_by_term or term in numeric_terms)
    }
    return patients.assign(**columns)
