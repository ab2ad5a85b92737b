"""Repeatability of the mask measures: ICCs over the cohort, and SDs per subject."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtri

from gliomorph.core.errors import NotEstimable
from gliomorph.core.measures import MEASURES
from gliomorph.statistics.estimates import (
    REASON_COLUMN,
    Estimate,
    format_not_estimable,
    has_variation,
    select_complete_cases,
)

PERTURBATIONS = ("contour", "shift", "thick_slices")
TESTS = (*PERTURBATIONS, "mask_2")
COLUMNS = (
    *("measure", "test", "icc", "lower", "upper", "n", "within_sd", "scale", "note"),
    REASON_COLUMN,
)
LOG_SCALE_MEASURES = ("volume_ml", "mesh_volume_ml")
# The limits of Koo and Li (J Chiropr Med 2016;15:155), who call the lowest class poor.
VERDICT_THRESHOLDS = {"good": 0.75, "moderate": 0.5, "fragile": -np.inf}
MIN_TEST_PAIRS, MIN_SECOND_MASK_PAIRS = 10, 30


def estimate_absolute_icc(*ratings: ArrayLike) -> Estimate:
    """Return ICC(2,1) and its 95% interval from one array per rater. An offset counts as error.

    The interval is the F approximation, with Satterthwaite's degrees of freedom.
    """
    values = select_complete_cases(*ratings, min_count=3)
    if not has_variation(values[0]):
        raise NotEstimable("the values do not vary")
    rater_count, n = values.shape
    deviations = values - values.mean(axis=0)
    subject_mean_square, rater_mean_square = (
        rater_count * values.mean(axis=0).var(ddof=1),
        n * deviations.mean(axis=1).var(ddof=1),
    )
    error_mean_square = deviations.var(axis=1, ddof=1).sum() / (rater_count - 1)
    within_sd = np.sqrt(values.var(axis=0, ddof=1).mean())
    noise = (
        rater_count * rater_mean_square + (rater_count * n - rater_count - n) * error_mean_square
    )

    def compute_icc(between: float) -> float:
        return float(n * (between - error_mean_square) / (n * between + noise))

    if (value := compute_icc(subject_mean_square)) > 1 - 1e-12:
        return {"icc": 1.0, "lower": 1.0, "upper": 1.0, "n": n, "within_sd": within_sd}
    a, b = (
        rater_count * value * rater_mean_square,
        (n * (1 + (rater_count - 1) * value) - rater_count * value) * error_mean_square,
    )
    degrees_of_freedom = (a + b) ** 2 / (
        a**2 / (rater_count - 1) + b**2 / ((n - 1) * (rater_count - 1))
    )
    lower, upper = (
        compute_icc(subject_mean_square / fdtri(n - 1, degrees_of_freedom, tail))
        for tail in (0.975, 0.025)
    )
    return {"icc": value, "lower": lower, "upper": upper, "n": n, "within_sd": within_sd}


def _select_mask_measures(table: pd.DataFrame) -> pd.DataFrame:
    """Return the mask measures of `table` by subject, with volumes as logarithms."""
    names = [name for name in table if name in MEASURES and MEASURES[name].requirement != "model"]
    values = table.set_index("subject")[names].astype(float)
    return values.assign(
        **{name: np.log(values[name]) for name in LOG_SCALE_MEASURES if name in names}
    )


def build_repeatability_table(
    shape: pd.DataFrame, repeats: pd.DataFrame, patients: Mapping[str, str]
) -> pd.DataFrame:
    """Return a row per measure and test. `patients` maps subject to patient, earliest first."""
    original, rows = _select_mask_measures(shape), []
    for test in TESTS:
        test_rows = repeats[(repeats["test"] == test) & (repeats["draw"] == 0)]
        order = pd.Series(patients, dtype=object)
        first_subjects = order[order.index.isin(test_rows["subject"])].drop_duplicates().index
        test_rows = test_rows[test_rows["subject"].isin(first_subjects)]
        reasons = test_rows["note"].fillna("").value_counts().drop("", errors="ignore")
        notes = [f"{count} left out: {reason}" for reason, count in reasons.items()]
        repeated = _select_mask_measures(test_rows)
        for name in repeated:
            pair, missing_notes = (original[name].reindex(repeated.index), repeated[name]), []
            if missing_count := int((pair[0].isna() | pair[1].isna()).sum() - reasons.sum()):
                missing_notes = [f"{missing_count} left out: no value"]
            row = {
                "measure": name,
                "test": test,
                "scale": "log" if name in LOG_SCALE_MEASURES else "linear",
            }
            try:
                if test == "mask_2" and test_rows.empty:
                    raise NotEstimable("no measured subject has a `mask_2`")
                row |= estimate_absolute_icc(*pair) | {"note": "; ".join(notes + missing_notes)}
            except NotEstimable as reason:
                note = "; ".join([format_not_estimable(reason), *notes, *missing_notes])
                row |= {"n": int((pair[0].notna() & pair[1].notna()).sum()), "note": note}
                row[REASON_COLUMN] = str(reason)
            rows.append(row)
    position = {name: index for index, name in enumerate(MEASURES)}
    return pd.DataFrame(
        sorted(rows, key=lambda row: position[str(row["measure"])]), columns=COLUMNS
    )


def build_uncertainty_table(shape: pd.DataFrame, repeats: pd.DataFrame) -> pd.DataFrame:
    """Return each subject's SD of each measure, in its unit, from that subject's `repeats`.

    Half a squared difference estimates one mask's variance, and the perturbations' variances add.
    """
    original, variances = _select_mask_measures(shape), []
    for test in PERTURBATIONS:
        repeated = _select_mask_measures(repeats[repeats["test"] == test])
        half_squares = (repeated - original.loc[repeated.index, repeated.columns]) ** 2 / 2
        variances.append(half_squares.groupby("subject").mean().reindex(original.index))
    contour, *others = variances  # The sum is missing without the contour term, the largest.
    sds = (contour + sum(variance.fillna(0) for variance in others)) ** 0.5
    sds = sds.assign(
        **{name: sds[name] * np.exp(original[name]) for name in LOG_SCALE_MEASURES if name in sds}
    )
    return sds.add_suffix("_sd").reset_index()


def classify_agreement(agreement: float) -> str:
    """Return the key of `VERDICT_THRESHOLDS` for an ICC or a limit. NaN is the lowest class."""
    return next(
        (name for name, limit in VERDICT_THRESHOLDS.items() if agreement >= limit), "fragile"
    )


def format_verdict(lower: float, upper: float) -> str:
    """Return the classes that a 95% interval spans, such as "good" or "moderate to good"."""
    return " to ".join(dict.fromkeys(map(classify_agreement, (lower, upper))))


def build_repeatability_verdicts(repeatability: pd.DataFrame) -> pd.DataFrame:
    """Return, per measure with an ICC, the row of its worst test and a `verdict`.

    The verdict names the classes that the 95% interval spans. `MIN_SECOND_MASK_PAIRS` real second
    masks replace the simulated contours, and a test with under `MIN_TEST_PAIRS` patients counts
    only if no other test has more.
    """
    table = repeatability.dropna(subset="icc")
    max_count = table.groupby("measure")["n"].transform("max")
    with_second_masks = table["measure"][
        (table["test"] == "mask_2") & (table["n"] >= MIN_SECOND_MASK_PAIRS)
    ]
    is_replaced = (table["test"] == "contour") & table["measure"].isin(with_second_masks)
    table = table[(table["n"] >= max_count.clip(upper=MIN_TEST_PAIRS)) & ~is_replaced]
    lower_ranks, upper_ranks = (
        [VERDICT_THRESHOLDS[classify_agreement(limit)] for limit in table[side]]
        for side in ("lower", "upper")
    )
    order = np.lexsort((table["lower"].tolist(), upper_ranks, lower_ranks))
    worst = table.iloc[order].drop_duplicates("measure").sort_index().reset_index(drop=True)
    return worst.assign(verdict=list(map(format_verdict, worst["lower"], worst["upper"])))
