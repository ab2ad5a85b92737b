"""The growth model's cohort tables: what it fits, what it adds to volumes, and what it predicts."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.statistics.estimates import (
    Estimate,
    ResultTable,
    estimate_pearson_r,
    estimate_r_squared,
    select_complete_cases,
)
from gliomorph.statistics.follow_up.surgery import mark_surgery
from gliomorph.statistics.reliability.repeatability import build_repeatability_table

LENGTH_COLUMN = "infiltration_length_mm"
MODEL_COLUMNS = (
    *("subject", LENGTH_COLUMN, "dice_core", "dice_whole", "seeds", "anatomy", "spacing_mm"),
    *("core_ml", "whole_ml", "cavity_ml", "status", "note"),
)
MIXED_ANATOMY_NOTE = (
    "most scans were fitted in another anatomy, so this length would not be comparable: register "
    "all scans to the atlas, or set `growth.anatomy: uniform`"
)
BASELINES = {
    "dice_core": ("last_mask", "dilation"),
    "dice_whole": ("last_mask", "dilation"),
    "core_coverage": ("margin",),
}
MIN_FORECAST_PATIENTS = 5


def build_model_table(records: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Return `growth_model.tsv`. Only the commonest anatomy (if tied, the atlas) has lengths."""
    table = pd.DataFrame(list(records), columns=MODEL_COLUMNS).astype({"seeds": "Int64"})
    is_fitted = table["status"] == "fitted"
    is_other = is_fitted & ~table["anatomy"].isin(table["anatomy"][is_fitted].mode()[:1])
    table.loc[is_other, [LENGTH_COLUMN, "status", "note"]] = (
        np.nan,
        "other_anatomy",
        MIXED_ANATOMY_NOTE,
    )
    return table


def summarise_models(models: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """Return statistics of each patient's earliest fitted scan, in the order of `visits`."""
    scans = models.merge(visits[["subject", "patient", "visit"]]).dropna(subset="dice_core")
    scans, results = scans.sort_values("visit").drop_duplicates("patient"), ResultTable()
    for name in ("dice_core", "dice_whole", LENGTH_COLUMN):
        results.add_summaries(name, scans[name], "mean", "sd")
    logarithms = np.log(scans[[LENGTH_COLUMN, "core_ml", "whole_ml"]].to_numpy(float))
    results.add_row("log_length_explained_by_volumes", estimate_r_squared, *logarithms.T)
    return results.build_frame().drop(columns=["estimator", "group"])


def assess_length_repeatability(
    models: pd.DataFrame, repeat_rows: list[dict[str, Any]]
) -> pd.DataFrame:
    """Return the ICCs of the infiltration length. `repeat_rows` covers one scan per patient."""
    repeats = pd.DataFrame(repeat_rows, columns=["subject", "test", "draw", LENGTH_COLUMN, "note"])
    table = build_repeatability_table(models, repeats, {name: name for name in models["subject"]})
    return table[table["test"].isin(repeats["test"])]


def list_intervals(
    visits: pd.DataFrame, alignments: pd.DataFrame, settings: FollowUpSettings
) -> list[dict[Any, Any]]:
    """Return the pairs in `alignments` with their `interval_days` and `surgery`.

    `visits` has a row per scan and region. A pair that skips a visit includes its surgery.
    """
    visits = visits.astype({"day": float, "volume_ml": float})
    visits = mark_surgery(visits.sort_values(["patient", "visit"], kind="stable"), settings)
    visits = visits.drop_duplicates("subject").set_index("subject")
    intervals = alignments.dropna(subset="previous_subject").to_dict("records")
    for interval in intervals:
        span = visits.loc[interval["previous_subject"] : interval["subject"]]
        interval["interval_days"] = span["day"].iloc[-1] - span["day"].iloc[0]
        marks = set(span["surgery"].iloc[1:])
        interval["surgery"] = next((mark for mark in ("yes", "possible") if mark in marks), "no")
    return intervals


def estimate_mean_gain(gains: ArrayLike) -> Estimate:
    """Return the mean of the patients' `gains`, with Student's 95% interval."""
    [values] = select_complete_cases(gains, min_count=MIN_FORECAST_PATIENTS)
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    mean = values.mean()
    return {"value": mean, "lower": mean - margin, "upper": mean + margin, "n": len(values)}


def summarise_outlines(intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the model's gain over each baseline, with a patient's intervals averaged first.

    `preferred` is `model` only if the interval of its gain over every baseline is above zero.
    """
    tables = []
    for metric, baselines in BASELINES.items():
        columns = {f"{metric}_{method}": method for method in ("model", *baselines)}
        scores = intervals.set_index("patient")[list(columns)].rename(columns=columns)
        scores, results = scores.astype(float).dropna().groupby(level=0).mean(), ResultTable()
        for baseline in baselines:
            results.add_row(baseline, estimate_mean_gain, scores["model"] - scores[baseline])
        table, means = results.build_frame(), scores.mean()
        best = max(baselines, key=lambda name: means[name]) if len(scores) else ""
        table = table.rename(columns={"statistic": "baseline", "value": "gain"}).assign(
            metric=metric,
            model_mean=means["model"],
            baseline_mean=means[list(baselines)].to_numpy(),
            n=len(scores),
            preferred="model" if (table["lower"] > 0).all() else best,
        )
        tables.append(table)
    columns_in_order = [
        "metric",
        "baseline",
        "model_mean",
        "baseline_mean",
        "gain",
        "lower",
        "upper",
    ]
    return pd.concat(tables)[[*columns_in_order, "n", "preferred", "note"]]


def estimate_partial_r(x: ArrayLike, y: ArrayLike, covariate: ArrayLike) -> Estimate:
    """Return Pearson's r of the residuals of `x` and `y` on `covariate`."""
    *targets, column = select_complete_cases(x, y, covariate, min_count=5)
    design = np.column_stack([np.ones_like(column), column])
    residuals = [target - design @ np.linalg.lstsq(design, target)[0] for target in targets]
    return {key: estimate_pearson_r(*residuals)[key] for key in ("value", "n")}


def summarise_generator(scans: pd.DataFrame) -> pd.DataFrame:
    """Return the held-out errors of the ODE of `growth` frames, and λ's r with the PDE's twins."""
    results, scans = ResultTable(), scans.drop_duplicates("patient")
    for name in ("mse", "mse_stay", "mse_drift"):
        results.add_summaries(name, scans[name], "mean")
    pair, log_volume = (scans["lambda"], scans["twin_divergence"]), np.log(scans["volume_ml"])
    results.add_row("r_lambda_twins", estimate_pearson_r, *pair)
    results.add_row("r_lambda_twins_given_volume", estimate_partial_r, *pair, log_volume)
    results.add_row("r_twins_log_volume", estimate_pearson_r, pair[1], log_volume)
    return results.build_frame().drop(columns=["estimator", "group"])
