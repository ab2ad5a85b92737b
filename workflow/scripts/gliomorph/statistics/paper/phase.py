"""The cohort's distribution in the DF-λ plane (paper sections 3.3 and 3.4)."""

import numpy as np
import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import (
    Estimate,
    ResultTable,
    estimate_pearson_r,
    estimate_regime_fraction,
    require_variation,
    select_complete_cases,
)
from gliomorph.statistics.regimes import ESTIMATORS, REGIMES, EstimatorColumns
from gliomorph.statistics.subjects import iterate_grade_groups, select_analysed_scans

KDE_GRID_SIZE = 80


def estimate_density(table: pd.DataFrame, estimator: EstimatorColumns) -> pd.DataFrame:
    """Return the Gaussian KDE of DF and λ, with Scott's bandwidth, as rows of a square grid."""
    from scipy.stats import gaussian_kde

    values = select_complete_cases(table[estimator.df], table[estimator.exponent], min_count=5)
    require_variation(*values)
    if abs(np.corrcoef(values)[0, 1]) > 1 - 1e-9:
        raise NotEstimable("the points lie on a line")
    kde = gaussian_kde(values)
    margins = 2.5 * np.sqrt(np.diag(kde.covariance))
    axes = np.linspace(values.min(axis=1) - margins, values.max(axis=1) + margins, KDE_GRID_SIZE).T
    grid = np.stack(np.meshgrid(*axes)).reshape(2, -1)
    return pd.DataFrame({"df": grid[0], "lambda": grid[1], "density": kde(grid)})


def _find_density_peak(table: pd.DataFrame, estimator: EstimatorColumns, axis: str) -> Estimate:
    """Return the coordinate of the KDE's maximum on `axis`, "df" or "lambda"."""
    grid = estimate_density(table, estimator)
    return {
        "value": grid[axis].iloc[grid["density"].argmax()],
        "n": table[estimator.exponent].count(),
    }


def summarise_phase(subjects: pd.DataFrame, band: float) -> pd.DataFrame:
    """Return `phase.tsv`: summaries, correlations and regime fractions per group and estimator."""
    results = ResultTable()
    for group, table in iterate_grade_groups(select_analysed_scans(subjects)):
        volume = np.log(table["volume_ml"].astype(float))
        results.create_view("both", group).add_row(
            "r_roughness_log_volume", estimate_pearson_r, table["roughness"], volume
        )
        for name, estimator in ESTIMATORS.items():
            estimator_results, df, lam = (
                results.create_view(name, group),
                table[estimator.df],
                table[estimator.exponent],
            )
            estimator_results.add_summaries("df", df, "count", "mean", "sd", "min", "max")
            estimator_results.add_summaries("lambda", lam, "count", "mean", "sd", "min", "max")
            estimator_results.add_row("r_df_lambda", estimate_pearson_r, df, lam)
            estimator_results.add_row("r_df_log_volume", estimate_pearson_r, df, volume)
            estimator_results.add_row("r_lambda_log_volume", estimate_pearson_r, lam, volume)
            for regime in REGIMES:
                estimator_results.add_row(
                    f"share_{regime}", estimate_regime_fraction, lam, regime, band
                )
            for axis in ("df", "lambda"):
                estimator_results.add_row(
                    f"kde_peak_{axis}", _find_density_peak, table, estimator, axis
                )
    return results.build_frame()
