"""Elastic-net logistic and Cox regression, warm-started from one penalty to the next.

Both minimise -log likelihood / patients + penalty * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|² / 2).
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sklearn
from scipy import special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, enet_path

from gliomorph.core.arrays import Array
from gliomorph.statistics.prediction.dataset import TargetValues
from gliomorph.statistics.survival.partial_likelihood import PartialLikelihood, RiskSets

LOGISTIC_TOLERANCE = 1e-3  # Of the gradient.
COX_TOLERANCE = 1e-5  # Of the decrease in the objective.
MAX_ITERATIONS = 200


class PathPoint(NamedTuple):
    """The solution at one penalty. A Cox model's `intercept` is 0."""

    coefficients: Array
    intercept: float


def _iterate_logistic_path(
    x: Array, event: Array, penalties: Sequence[float], l1_ratio: float
) -> Iterator[PathPoint]:
    model = LogisticRegression(
        solver="newton-cd" if l1_ratio else "newton-cholesky",
        l1_ratio=l1_ratio,
        warm_start=True,
        tol=LOGISTIC_TOLERANCE,
        max_iter=MAX_ITERATIONS,
    )
    x = np.asfortranarray(x)
    for penalty in penalties:
        model.alpha = penalty * len(x)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(x, event)
        yield PathPoint(model.coef_[0].copy(), float(model.intercept_[0]))


def _solve_cox_quadratic(likelihood: PartialLikelihood, penalty: float, l1_ratio: float) -> Array:
    """Return the minimiser of the penalised quadratic approximation at `likelihood`.

    As in glmnet, the Hessian in the log hazards is replaced by a diagonal, which makes the step a
    weighted elastic net. Centring by the weights accounts for the free baseline hazard.
    """
    sets, weights = likelihood.risk_sets, np.maximum(likelihood.expected_events, 1e-9)
    roots = np.sqrt(weights)
    x = np.asfortranarray(roots[:, None] * (sets.x - weights @ sets.x / weights.sum()))
    response = x @ likelihood.coefficients + (sets.event - weights) / roots
    if not l1_ratio:
        ridge = penalty * len(x) * np.eye(x.shape[1])
        return np.linalg.solve(x.T @ x + ridge, x.T @ response)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # An inexact step is harmless: the caller iterates until the objective converges.
        _, coefficients, _ = enet_path(
            x,
            response,
            alphas=[penalty],
            l1_ratio=l1_ratio,
            coef_init=likelihood.coefficients.copy(),
            precompute=False,
            check_input=False,
            tol=1e-5,
        )
    return np.array(coefficients[:, 0])


def _compute_cox_objective(likelihood: PartialLikelihood, penalty: float, l1_ratio: float) -> float:
    weights = likelihood.coefficients
    norm = l1_ratio * np.abs(weights).sum() + (1 - l1_ratio) * (weights @ weights) / 2
    return float(penalty * norm - likelihood.value / len(likelihood.risk_sets.time))


def _build_risk_sets(x: Array, time: Array, event: Array) -> RiskSets:
    return RiskSets(time, event, np.zeros(len(x), int), x)


def _iterate_cox_path(
    sets: RiskSets, penalties: Sequence[float], l1_ratio: float
) -> Iterator[PathPoint]:
    likelihood = PartialLikelihood(sets, np.zeros(sets.x.shape[1]))
    for penalty in penalties:
        objective = _compute_cox_objective(likelihood, penalty, l1_ratio)
        for _ in range(MAX_ITERATIONS):
            step = _solve_cox_quadratic(likelihood, penalty, l1_ratio) - likelihood.coefficients
            previous_objective = objective
            for scale in 0.5 ** np.arange(8):
                trial = PartialLikelihood(sets, likelihood.coefficients + scale * step)
                trial_objective = _compute_cox_objective(trial, penalty, l1_ratio)
                if trial_objective <= objective + 1e-12:
                    likelihood, objective = trial, trial_objective
                    break
            if previous_objective - objective < COX_TOLERANCE:
                break
        yield PathPoint(likelihood.coefficients, 0.0)


def iterate_penalty_path(
    x: Array, target: TargetValues, penalties: Sequence[float], l1_ratio: float
) -> Iterator[PathPoint]:
    """Yield the fit of `target` on `x` (patients, columns) at each of decreasing `penalties`."""
    if target.time is None:
        return _iterate_logistic_path(x, target.event, penalties, l1_ratio)
    return _iterate_cox_path(_build_risk_sets(x, target.time, target.event), penalties, l1_ratio)


def iterate_validation_losses(
    x: Array, target: TargetValues, train_mask: Array, penalties: Sequence[float], l1_ratio: float
) -> Iterator[float]:
    """Fit the `train_mask` rows at each penalty, and yield the other rows' negative log likelihood.

    For a Cox model that is the partial likelihood of all rows minus that of the training rows
    (Verweij and van Houwelingen 1993), since a small fold's own risk sets are unstable.
    """
    if target.time is None:
        signs = np.where(target.event[~train_mask], 1, -1)
        for point in _iterate_logistic_path(
            x[train_mask], target.event[train_mask], penalties, l1_ratio
        ):
            logits = x[~train_mask] @ point.coefficients + point.intercept
            yield float(-special.log_expit(signs * logits).sum())
        return
    all_sets = _build_risk_sets(x, target.time, target.event)
    train_sets = _build_risk_sets(x[train_mask], target.time[train_mask], target.event[train_mask])
    for coefficients, _ in _iterate_cox_path(train_sets, penalties, l1_ratio):
        train_value = PartialLikelihood(train_sets, coefficients).value
        yield train_value - PartialLikelihood(all_sets, coefficients).value
