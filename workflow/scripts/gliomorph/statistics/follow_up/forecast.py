"""Selection of a forecast method, evaluated by nested cross-validation over patients.

Patients are split into five folds, and one model is fitted without each pair of folds. A patient's
forecast is the mean of the four models that exclude their fold. Each of those also excludes one
other fold, so together they give a held-out error for every other patient. Those errors select the
method and calibrate the interval, without using the patient's own fold.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from gliomorph.cohort.volume_table import MAX_ML
from gliomorph.core.arrays import Array, Mask
from gliomorph.statistics.follow_up.conformal import (
    MIN_CONFORMAL_COUNT,
    compute_conformal_margins,
    fit_quantile_regression,
)
from gliomorph.statistics.follow_up.forecast_intervals import FOLD_COUNT, ForecastIntervals
from gliomorph.statistics.follow_up.visit_changes import CAVITY_NOTE, append_note

ODE_METHOD, LAST_VALUE_METHOD = "neural ODE", "last value"
MIN_PATIENTS = 20
FOLD_PAIRS = np.array(list(combinations(range(FOLD_COUNT), 2)))
PredictFunction = Callable[
    [Array, Array, Array, Array, Mask, int], Array
]  # As in `dynamics.forecast`.
HELD_OUT_COLUMNS = (
    *("patient", "visit", "day", "region", "fold", "interval_days", "last_ml", "observed_ml"),
    *("neural_ode_ml", "linear_ml", "method", "forecast_ml", "low_ml", "high_ml"),
)
FORECAST_COLUMNS = ("day", "forecast_ml", "low_ml", "high_ml", "method")


def compute_gain_p_value(gains: Array, patients: pd.Series) -> float:
    """Return the one-sided p-value for mean(`gains`) > 0, clustered by `patients`."""
    totals = pd.Series(gains - gains.mean()).groupby(patients.to_numpy()).sum().to_numpy()
    patient_count = len(totals)
    standard_error = np.sqrt((totals**2).sum() * patient_count / (patient_count - 1))
    return float(special.stdtr(patient_count - 1, -gains.sum() / max(standard_error, 1e-9)))


def _select_method(
    intervals: ForecastIntervals, region: int, ode_forecasts: Array, calibration_mask: Mask
) -> tuple[str, str]:
    """Return the forecast method for the region at index `region`, and the reason for it.

    `ode_forecasts` are held-out values of log(1 + ml), which are tested on `calibration_mask`.
    """
    if np.isnan(ode_forecasts).all():
        patient_count = intervals.count_patients(calibration_mask)
        return (
            LAST_VALUE_METHOD,
            f"the volume forecaster needs {MIN_PATIENTS} patients followed over time, "
            f"and has {patient_count}",
        )
    start, end = intervals.start[calibration_mask, region], intervals.end[calibration_mask, region]
    p = compute_gain_p_value(
        abs(start - end) - abs(ode_forecasts[calibration_mask] - end),
        intervals.visits["patient"][calibration_mask],
    )
    method, verb = (ODE_METHOD, "beat") if p < 0.05 else (LAST_VALUE_METHOD, "did not beat")
    return method, (
        f"the volume forecaster {verb} the last value on held-out patients (p = {p:.2g})"
    )


def _build_forecast_table(
    intervals: ForecastIntervals,
    region: int,
    calibration_forecasts: Array,
    calibration_mask: Mask,
    ode_forecasts: Array,
    target_mask: Mask,
) -> pd.DataFrame:
    """Return one row per interval in `target_mask`, with its forecast and 90% bounds in ml.

    The method and the margins are determined from the ODE's `calibration_forecasts` on
    `calibration_mask`. `ode_forecasts` are its forecasts of the targets. Both are in log(1 + ml).
    """
    start = intervals.start[:, region]
    method, reason = _select_method(intervals, region, calibration_forecasts, calibration_mask)
    calibration_forecasts, centre = (
        (calibration_forecasts, ode_forecasts[target_mask])
        if method == ODE_METHOD
        else (start, start[target_mask])
    )
    features = np.column_stack([np.log(intervals.days), start])
    lower_margin, upper_margin = compute_conformal_margins(
        (intervals.end[:, region] - calibration_forecasts)[calibration_mask],
        features[calibration_mask],
        features[target_mask],
    )
    if calibration_mask.sum() < MIN_CONFORMAL_COUNT:
        caveat = "assumes normal errors" if calibration_mask.sum() > 1 else "is not estimable"
        reason += (
            f"; with so few past changes ({calibration_mask.sum()}), the 90% interval {caveat}"
        )
    elif (intervals.days[target_mask] > intervals.days[calibration_mask].max()).all():
        reason += "; the horizon is longer than any past interval, so its coverage is untested"
    return intervals.visits[target_mask].assign(
        day=intervals.visits["day"][target_mask] + intervals.days[target_mask],
        region=intervals.regions[region],
        fold=intervals.fold[target_mask] + 1,
        interval_days=intervals.days[target_mask],
        last_ml=np.expm1(start[target_mask]),
        observed_ml=np.expm1(intervals.end[target_mask, region]),
        neural_ode_ml=np.expm1(ode_forecasts[target_mask]),
        method=method,
        forecast_ml=np.expm1(centre),
        low_ml=np.expm1(np.maximum(centre - lower_margin, 0)),
        high_ml=np.expm1(np.minimum(centre + upper_margin, np.log1p(MAX_ML))),
        note=reason,
    )


def _predict_linear_baseline(
    intervals: ForecastIntervals, region: int, train_mask: Mask, target_mask: Mask
) -> Array:
    """Return the linear baseline's forecasts in ml for the intervals in `target_mask`.

    It is a median regression of the change on the ODE's inputs, fitted on `train_mask`.
    """
    features = np.column_stack(
        [np.ones_like(intervals.days), np.nan_to_num(intervals.start), intervals.context]
    )
    design = np.column_stack([features, features * np.log1p(intervals.days / 90)[:, None]])
    slopes = fit_quantile_regression(
        design[train_mask], (intervals.end - intervals.start)[train_mask, region], 0.5, 20
    )
    return np.expm1(
        np.maximum(intervals.start[target_mask, region] + design[target_mask] @ slopes, 0)
    )


def forecast_volumes(
    intervals: ForecastIntervals, predict: PredictFunction, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the forecasts at the horizon, and the held-out forecasts of observed visits."""
    train_masks = (FOLD_PAIRS[:, :, None] != intervals.fold).all(axis=1)
    is_eligible = [
        intervals.count_patients(intervals.get_observed_mask(r)) >= MIN_PATIENTS
        for r in range(len(intervals.regions))
    ]
    member_predictions = np.full((len(FOLD_PAIRS), *intervals.start.shape), np.nan)
    if any(is_eligible):
        end = np.where(np.isnan(intervals.start), np.nan, intervals.end)
        fitted = predict(intervals.start, intervals.context, intervals.days, end, train_masks, seed)
        member_predictions[..., is_eligible] = fitted[..., is_eligible]
    future_forecasts, held_out = [], []
    for region in range(len(intervals.regions)):
        held_out_predictions, observed = (
            member_predictions[..., region] * ~train_masks,
            intervals.get_observed_mask(region),
        )
        ode_forecasts = held_out_predictions.sum(axis=0) / (FOLD_COUNT - 1)
        target_mask = intervals.is_future & np.isfinite(intervals.start[:, region])
        future_forecasts.append(
            _build_forecast_table(
                intervals, region, ode_forecasts, observed, ode_forecasts, target_mask
            )
        )
        for fold in np.unique(intervals.fold[observed]):
            inner_forecasts = held_out_predictions[(fold == FOLD_PAIRS).any(axis=1)].sum(axis=0)
            calibration_mask, target_mask = (
                observed & (intervals.fold != fold),
                observed & (intervals.fold == fold),
            )
            linear = (
                _predict_linear_baseline(intervals, region, calibration_mask, target_mask)
                if is_eligible[region]
                else np.nan
            )
            table = _build_forecast_table(
                intervals, region, inner_forecasts, calibration_mask, ode_forecasts, target_mask
            )
            held_out.append(table.assign(linear_ml=linear))
    return _concatenate_forecasts(future_forecasts), _concatenate_forecasts(held_out)[
        list(HELD_OUT_COLUMNS)
    ].rename(columns={"visit": "from_visit"})


def _concatenate_forecasts(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate forecast `tables`, sorted by patient and visit."""
    table = pd.concat(tables) if tables else pd.DataFrame(columns=[*HELD_OUT_COLUMNS, "note"])
    return table.sort_values(["patient", "visit"], kind="stable", ignore_index=True)


def list_forecasts(
    follow_up: pd.DataFrame, future_forecasts: pd.DataFrame, summary: pd.DataFrame
) -> pd.DataFrame:
    """Return `forecast.tsv`: per patient and region, a forecast or the reason for none."""
    counted_visits = follow_up.assign(visits=follow_up.groupby("patient")["visit"].transform("max"))
    last = counted_visits[counted_visits["visit"] == counted_visits["visits"]]
    includes_cavity = last.get("includes_cavity", pd.Series(False, last.index))
    last = last[["patient", "region", "visit", "day", "volume_ml"]].rename(
        columns={"day": "last_day", "volume_ml": "last_ml"}
    )
    keys = ["patient", "region", "visit"]
    table = last.merge(future_forecasts[[*keys, *FORECAST_COLUMNS, "note"]], on=keys, how="left")
    cases = {
        "no volume at the last visit": table["last_ml"].isna(),
        "only one visit, which may be pre-operative": table["visit"] == 1,
        "the last visit has no day": table["last_day"].isna(),
    }
    reasons = np.select(list(cases.values()), [f"no forecast: {case}" for case in cases], "")
    notes = table.pop("note").astype(object)
    for name in ("error_forecast", "error_neural_ode", "error_last_value", "coverage"):
        values = summary[summary["statistic"] == name].set_index("group")["value"]
        table[name] = table["region"].map(values)
    notes = notes.where(notes.notna(), reasons)
    notes = append_note(notes, includes_cavity.set_axis(notes.index), CAVITY_NOTE)
    return table.drop(columns="visit").assign(note=notes)
