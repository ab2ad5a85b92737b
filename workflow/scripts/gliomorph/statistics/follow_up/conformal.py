"""Conformal 90% prediction intervals, from a forecast's errors on other patients."""

import math

import numpy as np
from scipy import special

from gliomorph.core.arrays import Array

COVERAGE_LEVEL = 0.9
MIN_CONFORMAL_COUNT = (
    9  # With fewer errors, even the largest is exceeded more than one time in ten.
)
MIN_REGRESSION_COUNT = 100  # Five errors in each tail.
BLOCK_COUNT = 5
SLOPE_TOLERANCE = 1e-5


def fit_quantile_regression(x: Array, y: Array, quantile: float, ridge: float) -> Array:
    """Return the coefficients of the `quantile` regression of `y` (n,) on `x` (n, k).

    Uses iteratively reweighted least squares with the L2 penalty `ridge`.
    """
    columns = np.ascontiguousarray(x.T)
    offset, penalty = (2 * quantile - 1) * columns.sum(axis=1), ridge * np.eye(len(columns))
    slopes = np.zeros(len(columns))
    for _ in range(100):
        weighted = columns * (1 / np.maximum(abs(y - slopes @ columns), 0.02))
        previous = slopes
        slopes = np.linalg.solve(weighted @ columns.T + penalty, weighted @ y + offset)
        if abs(slopes - previous).max() < SLOPE_TOLERANCE:
            break
    return slopes


def _fit_tail_quantiles(x: Array, signed_errors: Array) -> Array:
    """Return the 95% quantile regression coefficients on `x` of each row of `signed_errors`."""
    return np.array(
        [fit_quantile_regression(x, y, (1 + COVERAGE_LEVEL) / 2, 0.1) for y in signed_errors]
    )


def compute_conformal_margins(
    errors: Array, calibration_features: Array, target_features: Array
) -> Array:
    """Return the margins (2, targets) of the interval below and above each target forecast.

    `errors` are observed minus forecast, one per row of `calibration_features`. Both feature arrays
    have the columns log days and initial log(1 + ml). With at least `MIN_REGRESSION_COUNT` errors,
    their 5% and 95% quantiles are regressed on both columns. A conformal offset then adjusts the
    bounds to cover 90% of the errors. Beyond the longest calibration interval, the margins are
    proportional to the days.
    """
    count = len(errors)
    if count < 2:
        return np.full((2, len(target_features)), np.nan)
    extrapolation_factor = np.exp(
        np.maximum(target_features[:, 0] - calibration_features[:, 0].max(), 0)
    )
    if count < MIN_CONFORMAL_COUNT:
        width = special.stdtrit(count, (1 + COVERAGE_LEVEL) / 2) * np.sqrt(np.mean(errors**2))
        return np.tile(extrapolation_factor * width, (2, 1))
    clipped_features = target_features.clip(
        calibration_features.min(axis=0), calibration_features.max(axis=0)
    )
    calibration_design, target_design = (
        np.insert(rows - calibration_features.mean(axis=0), 0, 1, axis=1)
        for rows in (calibration_features, clipped_features)
    )
    signed_errors, slopes = np.array([-errors, errors]), np.zeros((2, 3))
    scores = abs(errors)
    if count >= MIN_REGRESSION_COUNT:
        slopes = _fit_tail_quantiles(calibration_design, signed_errors)
        # In-sample bounds overfit, so each block is scored with bounds fitted on the others.
        for block in np.array_split(np.arange(count), BLOCK_COUNT):
            fitted = _fit_tail_quantiles(
                np.delete(calibration_design, block, axis=0),
                np.delete(signed_errors, block, axis=1),
            )
            scores[block] = (signed_errors[:, block] - fitted @ calibration_design[block].T).max(
                axis=0
            )
    rank = math.ceil(round(COVERAGE_LEVEL * (count + 1), 6))
    return extrapolation_factor * np.maximum(
        slopes @ target_design.T + np.sort(scores)[rank - 1], 0
    )
