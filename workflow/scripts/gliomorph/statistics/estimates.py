"""Basic estimators, which raise NotEstimable on insufficient data, and a table of results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.regimes import REGIMES, classify_regimes

Estimate = dict[str, Any]
COLUMNS = ("statistic", "estimator", "group", "value", "lower", "upper", "n", "p", "chance", "note")
REASON_COLUMN = "not_estimable_reason"  # The last column of a table; empty for an estimated row.
Z_95 = 1.959964  # Standard errors on each side of a 95% interval.


def format_not_estimable(reason: object) -> str:
    """Return the note of a row that has no value because of `reason`."""
    return f"not estimable: {reason}"


def describe_not_estimable(reason: object) -> Estimate:
    """Return the cells of a row without a value: `note` for readers, `REASON_COLUMN` for code."""
    return {"note": format_not_estimable(reason), REASON_COLUMN: str(reason)}


@dataclass(frozen=True)
class ResultTable:
    """Accumulates rows of `COLUMNS`, labelled with `estimator` and `group`."""

    rows: list[Estimate] = field(default_factory=list)
    estimator: str = "both"
    group: str = "all"

    def create_view(self, estimator: str, group: str = "all") -> "ResultTable":
        """Return a table that shares `rows`, and labels new rows with `estimator` and `group`."""
        return replace(self, estimator=estimator, group=group)

    def add_row(self, statistic: str, compute: Callable[..., Estimate], *arguments: Any) -> None:
        """Append the row `compute(*arguments)`, or the reason if it raises NotEstimable."""
        try:
            estimate = compute(*arguments)
        except NotEstimable as reason:
            estimate = describe_not_estimable(reason)
        labels = {"statistic": statistic, "estimator": self.estimator, "group": self.group}
        self.rows.append(labels | estimate)

    def add_summaries(self, name: str, values: ArrayLike, *summaries: str) -> None:
        """Append a row `<name>_<summary>` for each of `summaries`, such as "mean", of `values`."""
        for summary in summaries:
            self.add_row(f"{name}_{summary}", summarise_values, values, summary)

    def build_frame(self, *extra_columns: str) -> pd.DataFrame:
        """Return the rows with `COLUMNS`, then `extra_columns`, then `REASON_COLUMN`."""
        table = pd.DataFrame(self.rows, columns=[*COLUMNS, *extra_columns, REASON_COLUMN])
        return table.astype({"note": object, REASON_COLUMN: object})


def select_complete_cases(*columns: ArrayLike, min_count: int) -> Array:
    """Stack `columns` as (columns, cases), without the cases that have a non-finite value.

    Raise NotEstimable if fewer than `min_count` cases remain.
    """
    values = np.array([np.asarray(column, float) for column in columns])
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < min_count:
        raise NotEstimable(f"needs {min_count} subjects with values, has {values.shape[1]}")
    return values


def has_variation(values: Array) -> bool:
    """Return True if the range of `values` exceeds 1e-7 of their largest magnitude."""
    return bool(np.ptp(values) > 1e-7 * np.abs(values).max())


def require_variation(*columns: Array) -> None:
    """Raise NotEstimable if any of `columns` is constant."""
    if not all(map(has_variation, columns)):
        raise NotEstimable("the values do not vary")


_SUMMARIES: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean,
    "sd": lambda values: np.std(values, ddof=1),
    "min": np.min,
    "max": np.max,
    "median": np.median,
    "q1": lambda values: np.quantile(values, 0.25),
    "q3": lambda values: np.quantile(values, 0.75),
    "count": len,
}


def summarise_values(values: ArrayLike, summary: str) -> Estimate:
    """Return the `summary` (a key of `_SUMMARIES`) of the finite `values`."""
    [finite_values] = select_complete_cases(values, min_count={"sd": 2, "count": 0}.get(summary, 1))
    return {"value": _SUMMARIES[summary](finite_values), "n": len(finite_values)}


def estimate_pearson_r(x: ArrayLike, y: ArrayLike) -> Estimate:
    """Return Pearson's r of the complete pairs of `x` and `y`, with its two-sided p."""
    values = select_complete_cases(x, y, min_count=3)
    require_variation(*values)
    r, n = np.corrcoef(values)[0, 1], values.shape[1]
    return {"value": r, "n": n, "p": special.betainc(n / 2 - 1, 0.5, 1 - r**2)}


def estimate_regime_fraction(exponents: ArrayLike, regime: str, band: float) -> Estimate:
    """Return the fraction of `exponents` that are in `regime`."""
    [values] = select_complete_cases(exponents, min_count=1)
    return {"value": np.mean(classify_regimes(values, band) == regime), "n": len(values)}


def estimate_regime_agreement(exponents: list[ArrayLike], band: float | list[float]) -> Estimate:
    """Return the fraction of subjects with the same regime in every array of `exponents`.

    `band` is one value or one per array. `chance` is the fraction for independent labels.
    """
    values = select_complete_cases(*exponents, min_count=1)
    bands = np.broadcast_to(band, len(values))
    labels = np.array(
        [classify_regimes(row, edge) for row, edge in zip(values, bands, strict=True)]
    )
    chance = sum((labels == regime).mean(axis=1).prod() for regime in REGIMES)
    return {
        "value": (labels == labels[0]).all(axis=0).mean(),
        "n": labels.shape[1],
        "chance": chance,
    }


def run_signed_rank_test(differences: ArrayLike) -> Estimate:
    """Return the median of `differences`, and Wilcoxon's one-sided p that it exceeds zero."""
    from scipy.stats import wilcoxon

    [values] = select_complete_cases(
        differences, min_count=5
    )  # With fewer, p cannot fall under 0.05.
    if not values.any():
        raise NotEstimable("all differences are zero")
    p = wilcoxon(values, alternative="greater").pvalue
    return {"value": np.median(values), "n": len(values), "p": p}


def estimate_one_way_icc(*ratings: ArrayLike) -> Estimate:
    """Return ICC(1,1), the between-subject fraction of variance, from one array per rater."""
    values = select_complete_cases(*ratings, min_count=3)
    require_variation(values)
    rater_count, n = values.shape
    between, within = (
        rater_count * values.mean(axis=0).var(ddof=1),
        values.var(axis=0, ddof=1).mean(),
    )
    return {"value": (between - within) / (between + (rater_count - 1) * within), "n": n}


def estimate_r_squared(y: ArrayLike, *predictors: ArrayLike) -> Estimate:
    """Return R² of the linear fit of `y`, and as `chance` its mean for unrelated `predictors`."""
    target, *columns = select_complete_cases(y, *predictors, min_count=len(predictors) + 3)
    require_variation(target)
    design = np.column_stack([np.ones_like(target), *columns])
    residual = target - design @ np.linalg.lstsq(design, target)[0]
    n = len(target)
    return {"value": 1 - residual.var() / target.var(), "n": n, "chance": len(columns) / (n - 1)}


def compute_table_or_reason(compute: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
    """Return `compute(*arguments)`, or one row with the reason if it raises NotEstimable."""
    try:
        return compute(*arguments)
    except NotEstimable as reason:
        return pd.DataFrame([describe_not_estimable(reason)])
