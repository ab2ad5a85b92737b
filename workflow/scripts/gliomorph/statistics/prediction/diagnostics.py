"""Whether a cohort supports its model: sample size, confounding by site, coefficient stability."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import Estimate
from gliomorph.statistics.prediction.dataset import PredictionDataset, TargetValues
from gliomorph.statistics.prediction.training import FittedModel
from gliomorph.statistics.reliability.site_effects import estimate_site_fraction
from gliomorph.statistics.survival.risk_models import estimate_baseline_hazard

COEFFICIENT_COLUMNS = (
    *("target", "model", "term", "level", "is_baseline", "coefficient", "per_unit"),
    *("lower", "upper", "selected_fraction", "same_sign_fraction", "missing_count", "is_removed"),
)
TARGET_SHRINKAGE = 0.9
ASSUMED_NAGELKERKE_R_SQUARED = 0.15
SITE_ALPHA = 0.05


def compute_required_sample_size(target: TargetValues, parameter_count: int) -> int:
    """Return the patient count at which `parameter_count` coefficients overfit by at most 10%.

    This is the shrinkage criterion of Riley et al. (2019), for a model that explains 15% of the
    maximum Cox-Snell R². That is assumed, because the fitted model's own R² is optimistic.
    """
    rate = target.event.mean()
    null_log_likelihood = rate * np.log(rate)  # Per patient.
    null_log_likelihood += (1 - rate) * np.log1p(-rate) if target.time is None else -rate
    r_squared = ASSUMED_NAGELKERKE_R_SQUARED * -np.expm1(2 * null_log_likelihood)
    per_parameter = 1 / ((TARGET_SHRINKAGE - 1) * np.log1p(-r_squared / TARGET_SHRINKAGE))
    return math.ceil(parameter_count * per_parameter)


def assess_site_confounding(dataset: PredictionDataset) -> Estimate:
    """Return the fraction of the target's variance that site explains, its p, and the verdict.

    A survival target is represented by its martingale residuals.
    """
    time, event = dataset.target.time, dataset.target.event
    values = event.astype(float)
    if time is not None:
        values -= np.array(estimate_baseline_hazard(time, event, np.zeros(len(time)), time), float)
    try:
        table = pd.DataFrame({"site": dataset.sites, "target": values})
        estimate = estimate_site_fraction(table, "target", [])
    except NotEstimable:
        return {"is_site_confounded": False}
    return {
        "site_fraction": estimate["share"],
        "site_p": estimate["p"],
        "is_site_confounded": bool(estimate["p"] < SITE_ALPHA),
    }


def build_coefficient_rows(
    dataset: PredictionDataset, final_fit: FittedModel, fold_fits: Sequence[FittedModel]
) -> list[Estimate]:
    """Return a row per column: its final coefficient per SD, and its variation over `fold_fits`.

    `lower` and `upper` are percentiles over the folds, which overlap: they show stability, and
    are narrower than a confidence interval.
    """
    coefficients, inverse_scales = final_fit.coefficients, final_fit.standardiser.inverse_scales
    fold_coefficients = np.array([fit.coefficients for fit in fold_fits])
    lower, upper = np.quantile(fold_coefficients, [0.025, 0.975], axis=0)
    table = pd.DataFrame(dataset.columns).assign(
        is_baseline=dataset.is_baseline,
        coefficient=coefficients,
        per_unit=coefficients * inverse_scales,
        lower=lower,
        upper=upper,
        selected_fraction=(fold_coefficients != 0).mean(axis=0),
        same_sign_fraction=np.where(
            coefficients, (fold_coefficients * coefficients > 0).mean(axis=0), np.nan
        ),
        missing_count=np.isnan(dataset.x).sum(axis=0),
        is_removed=inverse_scales == 0,
    )
    return [{str(name): cell for name, cell in row.items()} for row in table.to_dict("records")]
