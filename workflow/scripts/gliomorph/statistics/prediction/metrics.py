"""Discrimination, calibration and net benefit of one set of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

from gliomorph.core.arrays import Array, Mask
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import Z_95, Estimate
from gliomorph.statistics.prediction.dataset import TargetValues
from gliomorph.statistics.survival.concordance import compute_concordance
from gliomorph.statistics.survival.cox_fit import fit_cox_model
from gliomorph.statistics.survival.design_matrix import Coding, CoxDesign

MIN_EVENTS = 5


@dataclass(frozen=True)
class MetricValue:
    """A value, and error terms whose squares sum to its variance.

    With one term per patient (the influence values), differences between models are paired.
    """

    value: float
    errors: Array

    def __sub__(self, other: "MetricValue") -> "MetricValue":
        return MetricValue(self.value - other.value, self.errors - other.errors)


class BinaryStatus(NamedTuple):
    """Who is a case, and each patient's weight, which is 0 if censoring hides their status."""

    is_case: Mask
    weights: Array


def require_events(target: TargetValues) -> None:
    """Raise NotEstimable if `target` has under `MIN_EVENTS` events, or patients in a class."""
    if target.effective_count < MIN_EVENTS:
        noun = "patients in each class" if target.time is None else "events"
        raise NotEstimable(f"needs {MIN_EVENTS} {noun}")


def get_binary_status(target: TargetValues, day: float | None) -> BinaryStatus:
    """Return the classes of a binary `target`, or who had the event by `day`.

    Censoring is handled by inverse probability weights, from its Kaplan-Meier estimate.
    """
    if target.time is None or day is None:
        return BinaryStatus(target.event, np.ones(len(target.event)))
    is_case, is_control = target.event & (target.time <= day), target.time > day
    if min(is_case.sum(), is_control.sum()) < MIN_EVENTS:
        raise NotEstimable(f"needs {MIN_EVENTS} events by then, and as many patients still at risk")
    # An event precedes a censoring at the same time, so it is not at risk of that censoring.
    times = np.where(target.event, np.nextafter(target.time, -np.inf), target.time)
    uncensored = stats.ecdf(stats.CensoredData.right_censored(times, target.event)).sf
    return BinaryStatus(
        is_case, (is_case | is_control) / uncensored.evaluate(np.minimum(times, day))
    )


def compute_auc(status: BinaryStatus, risk: Array, blocks: Array) -> MetricValue:
    """Return the weighted fraction of (case, control) pairs in one block that `risk` orders."""
    time = np.select([status.is_case, status.weights > 0], [0, 1], -1)
    auc = compute_concordance(time, status.is_case, [(risk, blocks)], status.weights)
    return MetricValue(auc.value, auc.influence)


def compute_discrimination(target: TargetValues, risk: Array, blocks: Array) -> MetricValue:
    """Return the AUC of a binary `target`, or Harrell's C, over pairs within `blocks`."""
    if target.time is None:
        return compute_auc(get_binary_status(target, None), risk, blocks)
    concordance = compute_concordance(target.time, target.event, [(risk, blocks)])
    return MetricValue(concordance.value, concordance.influence)


def _compute_mean(values: Array) -> MetricValue:
    if np.isnan(values).any():
        raise NotEstimable("the training patients were not followed so long")
    return MetricValue(float(values.mean()), (values - values.mean()) / len(values))


def compute_brier_score(status: BinaryStatus, probability: Array) -> MetricValue:
    """Return the weighted mean squared difference between `probability` and the outcome."""
    return _compute_mean(status.weights * (status.is_case - probability) ** 2)


def compute_calibration_error(status: BinaryStatus, probability: Array) -> MetricValue:
    """Return the observed fraction of cases minus the mean predicted `probability`."""
    return _compute_mean(status.weights * status.is_case - probability)


def compute_net_benefit(status: BinaryStatus, probability: Array, threshold: float) -> MetricValue:
    """Return true positives minus false positives times the odds of `threshold`, per patient."""
    benefits = status.weights * np.where(status.is_case, 1, -threshold / (1 - threshold))
    return _compute_mean(benefits * np.heaviside(probability - threshold, 1))


def _fit_logistic_slope(event: Mask, risk: Array) -> tuple[float, float]:
    """Return the logistic coefficient of `risk` and its standard error."""
    if risk[event].min() >= risk[~event].max() or risk[event].max() <= risk[~event].min():
        raise NotEstimable("the predictions separate the classes perfectly")
    model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-8).fit(
        risk[:, None], event
    )
    variances = model.predict_proba(risk[:, None]).prod(axis=1)
    information = variances @ (risk - np.average(risk, weights=variances)) ** 2
    return float(model.coef_[0, 0]), float(information**-0.5)


def compute_calibration_slope(target: TargetValues, risk: Array, blocks: Array) -> MetricValue:
    """Return the coefficient of `risk` as the only predictor: under 1 if it is too extreme.

    The Cox model is stratified by `blocks`, whose log hazards have different baselines.
    """
    if (sd := risk.std()) < 1e-9:
        raise NotEstimable("the model predicts the same for every patient")
    standardised = (risk - risk.mean()) / sd
    if target.time is None:
        slope, error = _fit_logistic_slope(target.event, standardised)
    else:
        x, strata = pd.DataFrame({"risk": standardised}), pd.Series(blocks)
        fit = fit_cox_model(
            CoxDesign(target.time, target.event, strata, x, [Coding("risk")], [], {})
        )
        slope, error = fit.coefficients["risk"], fit.standard_errors["risk"]
    return MetricValue(slope / sd, np.array([error / sd]))


def combine_repeats(repeats: Sequence[MetricValue], is_proportion: bool = False) -> Estimate:
    """Return the mean of `repeats` with a 95% interval, on the logit scale if `is_proportion`.

    The variance is that of a single repeat, plus the Monte Carlo variance of the mean. Repeats
    reuse the same patients, so they do not reduce the first part.
    """
    values = np.array([repeat.value for repeat in repeats])
    variance = np.mean([repeat.errors @ repeat.errors for repeat in repeats])
    variance += values.var() / max(len(values) - 1, 1)
    value, offsets = values.mean(), np.array([-Z_95, Z_95]) * np.sqrt(variance)
    if is_proportion and 0 < value < 1:
        lower, upper = special.expit(special.logit(value) + offsets / (value * (1 - value)))
    else:
        lower, upper = value + offsets
    return {"value": float(value), "lower": float(lower), "upper": float(upper)}
