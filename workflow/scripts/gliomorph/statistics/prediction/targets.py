"""The outcome of each patient for one target, or the reason why there is none."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from gliomorph.core.errors import InputError
from gliomorph.core.model_terms import get_column_name
from gliomorph.readers.tables.levels import normalise_level
from gliomorph.settings.prediction import TargetSettings
from gliomorph.statistics.prediction.dataset import TargetValues
from gliomorph.statistics.survival.design_matrix import format_levels, iterate_outcomes
from gliomorph.statistics.survival.level_matching import quote_levels

# Results of a test that are neither positive nor negative.
_INCONCLUSIVE = re.compile(
    r"n/?a|nos|unk(nown)?|indeterminate|equivocal|inconclusive|pending|failed|insufficient",
    re.IGNORECASE,
)


def _get_levels(patients: pd.DataFrame, term: str) -> pd.Series:
    """Return the clinical column `term` as level names, all missing if it is absent."""
    return format_levels(patients.reindex(columns=[get_column_name(term)]).iloc[:, 0])


def _is_one_of(levels: pd.Series, names: Collection[str]) -> pd.Series:
    return levels.map(normalise_level, na_action="ignore").isin(set(map(normalise_level, names)))


def _find_negatives(name: str, target: TargetSettings, levels: pd.Series) -> pd.Series:
    """Return a mask of the negative class: `target.negative`, or else every other level.

    Several other levels are accepted only if all levels are numbers, as grades are. Otherwise one
    could be another spelling of the positive class.
    """
    is_other = levels.notna() & ~_is_one_of(levels, target.positive)
    if target.negative:
        return is_other & _is_one_of(levels, target.negative)
    is_other &= ~levels.isin([level for level in levels.dropna() if _INCONCLUSIVE.fullmatch(level)])
    keys = set(map(normalise_level, levels[is_other]))
    all_keys = [*keys, *map(normalise_level, target.positive)]
    if len(keys) > 1 and not all(isinstance(key, float) for key in all_keys):
        raise InputError(
            f"`prediction.targets.{name}`: besides `positive` ({quote_levels(target.positive)}), "
            f"column {target.column} has {quote_levels(set(levels[is_other]))}. List the levels of "
            "both classes in `positive` and `negative`; patients with any other are excluded."
        )
    return is_other


def validate_target(name: str, target: TargetSettings, patients: pd.DataFrame) -> None:
    """Raise InputError if `target` names an outcome or a level that `patients` does not have."""
    prefix = f"`prediction.targets.{name}`"
    outcomes = [outcome for outcome, table in iterate_outcomes(patients) if table["time"].count()]
    if not target.positive and target.column not in outcomes:
        raise InputError(
            f"{prefix} has no `positive`, so its `column` ({target.column}) must be a "
            f"time-to-event outcome. This study has: {', '.join(outcomes) or 'none'}."
        )
    requested = [(str(target.column), target.positive), (str(target.column), target.negative)]
    for term, names in [*requested, *target.subgroup.items()]:
        levels = _get_levels(patients, term)
        if names and not _is_one_of(levels, names).any():
            raise InputError(
                f"{prefix} asks for {term} = {quote_levels(names)}, but the patients have "
                f"{quote_levels(set(levels.dropna())) or 'no value in that column'}."
            )


def label_patients(name: str, target: TargetSettings, patients: pd.DataFrame) -> pd.DataFrame:
    """Return `patients` with the target's `event`, `time` and `level`, and `left_out` extended."""
    reasons, column = patients["left_out"].astype(object), str(target.column)

    def exclude_patients(is_excluded: pd.Series, reason: str | pd.Series) -> None:
        reasons.mask(reasons.isna() & is_excluded, reason, inplace=True)

    for term, names in target.subgroup.items():
        levels = _get_levels(patients, term)
        exclude_patients(levels.isna(), f"no {term} value")
        exclude_patients(~_is_one_of(levels, names), f"{term} is outside the target's `subgroup`")
    if not target.positive:
        table = dict(iterate_outcomes(patients)).get(column, patients.assign(time=np.nan))
        exclude_patients(table[["time", "event"]].isna().any(axis=1), f"no {column} time or status")
        return table.assign(level=None, left_out=reasons)
    levels = _get_levels(patients, column)
    is_positive = _is_one_of(levels, target.positive)
    has_class = is_positive | _find_negatives(name, target, levels.where(reasons.isna()))
    exclude_patients(levels.isna(), f"no {column} value")
    exclude_patients(
        ~has_class, f"{column} is " + levels.astype(str) + ", which is in neither class"
    )
    event = is_positive.astype(float).where(has_class)
    return patients.assign(event=event, time=np.nan, level=levels, left_out=reasons)


def extract_target_values(target: TargetSettings, patients: pd.DataFrame) -> TargetValues:
    """Return the arrays of the rows of `label_patients` that are not excluded."""
    time = None if target.positive else patients["time"].to_numpy(float)
    return TargetValues(patients["event"].to_numpy(bool), time)
