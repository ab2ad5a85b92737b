"""The regimes of the exponent, and each estimator's columns (paper section 2.6)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gliomorph.core.arrays import Array
from gliomorph.settings.model import LyapunovSettings

REGIMES = ("stable", "metastable", "unstable")
DOMINANT_FRACTION = 0.9  # Above this fraction in one regime, regimes are uninformative.


class EstimatorColumns(NamedTuple):
    """The subject table's columns for DF and λ under one estimator."""

    df: str
    exponent: str


# The tests of the paper's method apply to these two.
ODE_ESTIMATORS = {
    "averaged": EstimatorColumns("df", "lambda"),
    "paper": EstimatorColumns("df_paper", "lambda_paper"),
}
ESTIMATORS = ODE_ESTIMATORS | {"direct": EstimatorColumns("df", "lambda_direct")}


def classify_regimes(exponents: ArrayLike, band: float) -> Array:
    """Return each exponent's regime ("" if missing). Metastable is |exponent| ≤ `band`."""
    values = np.asarray(exponents, float)
    return np.select([values < -band, np.abs(values) <= band, values > band], REGIMES, "")


def add_regime_columns(
    scores: pd.DataFrame, settings: LyapunovSettings, estimator: str
) -> pd.DataFrame:
    """Add the regimes, and the direct exponent's 95% interval over twins, to `scores`.

    The ODE's exponent gets no interval and no probability: the variance between its fits omits
    the larger variance between autoencoders.
    """
    from scipy.special import stdtr, stdtrit

    band, degrees_of_freedom = settings.band, settings.twins - 1
    direct, error = scores["lambda_direct"].astype(float), scores["lambda_direct_se"].astype(float)
    regime = classify_regimes(scores[ESTIMATORS[estimator].exponent], band)
    cdf_lower, cdf_upper = (
        stdtr(degrees_of_freedom, (edge - direct) / error) for edge in (-band, band)
    )
    probability = np.select(
        [regime == name for name in REGIMES],
        [cdf_lower, cdf_upper - cdf_lower, 1 - cdf_upper],
        np.nan,
    )
    half_width = stdtrit(degrees_of_freedom, 0.975) * error
    return scores.assign(
        lambda_direct_lower=direct - half_width,
        lambda_direct_upper=direct + half_width,
        regime=regime,
        regime_probability=probability if estimator == "direct" else np.nan,
        regime_paper=classify_regimes(scores["lambda_paper"], band),
        regime_direct=classify_regimes(direct, band),
    )
