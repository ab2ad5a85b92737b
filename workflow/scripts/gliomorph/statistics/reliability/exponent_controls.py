"""The reliability of λ: repeats, negative controls, and sensitivity to settings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gliomorph.statistics.estimates import (
    Estimate,
    ResultTable,
    estimate_one_way_icc,
    estimate_pearson_r,
    estimate_r_squared,
    estimate_regime_agreement,
    estimate_regime_fraction,
    require_variation,
    run_signed_rank_test,
    select_complete_cases,
)
from gliomorph.statistics.regimes import ESTIMATORS, ODE_ESTIMATORS, REGIMES
from gliomorph.statistics.subjects import select_analysed_scans

POSITION_COLUMNS = ("position_x", "position_y", "position_z")


def _align_to_analysed(table: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """Return `table` indexed by the analysed subjects, in their order."""
    return table.set_index("subject").reindex(select_analysed_scans(subjects)["subject"])


def _estimate_ensemble_reliability(first: pd.Series, second: pd.Series) -> Estimate:
    """Return the Spearman-Brown reliability of a full ensemble from its two halves' exponents."""
    halves = estimate_pearson_r(first, second)
    r = max(halves["value"], 0)
    return {"value": 2 * r / (1 + r), "n": halves["n"]}


def _estimate_twin_reliability(values: pd.Series, errors: pd.Series) -> Estimate:
    """Return the fraction of the variance of `values` not due to their standard `errors`."""
    finite_values, finite_errors = select_complete_cases(values, errors, min_count=3)
    require_variation(finite_values)
    return {
        "value": max(1 - np.mean(finite_errors**2) / finite_values.var(ddof=1), 0),
        "n": len(finite_values),
    }


def _estimate_pose_icc(points: pd.DataFrame, column: str) -> Estimate:
    """Return the ICC between `column` and its `<column>_displaced*` repeats."""
    return estimate_one_way_icc(
        points[column], *points.filter(regex=f"^{column}_displaced").to_numpy().T
    )


def _add_control_columns(points: pd.DataFrame, controls: pd.DataFrame, column: str) -> pd.DataFrame:
    """Add a column `<column>_<control>` to `points` for each control in `controls`."""
    return points.join(
        controls.pivot(index="subject", columns="control", values=column).add_prefix(f"{column}_")
    )


def build_exponent_table(subjects: pd.DataFrame) -> pd.DataFrame:
    """Return each analysed subject's three exponents, `lambda_direct_se` and log volume."""
    table = _align_to_analysed(subjects, subjects)
    points = table[[*(lam for _, lam in ESTIMATORS.values()), "lambda_direct_se"]]
    return points.assign(log_volume=np.log(table["volume_ml"].astype(float)))


def add_repeats_and_controls(
    points: pd.DataFrame,
    steady: pd.DataFrame,
    paper: pd.DataFrame,
    steady_controls: pd.DataFrame,
    paper_controls: pd.DataFrame,
) -> pd.DataFrame:
    """Add every repeat and control to `points`, each from its exponent's own trajectories."""
    points = points.join(
        steady.set_index("subject")[["lambda_half_a", "lambda_half_b", *POSITION_COLUMNS]]
    )
    points = points.join(paper.set_index("subject")["lambda_paper_refitted"])
    return _add_control_columns(
        _add_control_columns(points, steady_controls, "lambda"), paper_controls, "lambda_paper"
    )


def summarise_reliability(points: pd.DataFrame, holdout: pd.DataFrame | None) -> pd.DataFrame:
    """Return `reliability.tsv`. Without an ODE, `holdout` is None and `points` has no controls."""
    results, direct = ResultTable(), points["lambda_direct"]
    results.create_view("direct").add_row(
        "repeat_r", _estimate_twin_reliability, direct, points["lambda_direct_se"]
    )
    for name, (_, lam) in ESTIMATORS.items():
        results.create_view(name).add_row(
            "explained_by_volume", estimate_r_squared, points[lam], points["log_volume"]
        )
        if name != "direct":
            results.create_view(name).add_row("direct_r", estimate_pearson_r, points[lam], direct)
    if holdout is None:
        return results.build_frame()

    halves, measured = (
        (points["lambda_half_a"], points["lambda_half_b"]),
        points["lambda_twins_measured"],
    )
    results.create_view("averaged").add_row("halves_r", estimate_pearson_r, *halves)
    results.create_view("averaged").add_row("repeat_r", _estimate_ensemble_reliability, *halves)
    results.create_view("paper").add_row(
        "repeat_r", estimate_pearson_r, points["lambda_paper"], points["lambda_paper_refitted"]
    )
    results.add_row(
        "twins_predicted_r", estimate_pearson_r, measured, points["lambda_twins_predicted"]
    )
    for kind in ("measured", "predicted"):
        results.add_summaries(f"twins_{kind}", points[f"lambda_twins_{kind}"], "mean", "sd")
    position = [points[name] for name in POSITION_COLUMNS]
    for name, (_, lam) in ESTIMATORS.items():
        estimator_results = results.create_view(name)
        estimator_results.add_row("twins_r", estimate_pearson_r, measured, points[lam])
        estimator_results.add_row(
            "explained_by_position", estimate_r_squared, points[lam], *position
        )
        estimator_results.add_row(
            "explained_by_both", estimate_r_squared, points[lam], points["log_volume"], *position
        )
    for name, (_, lam) in ODE_ESTIMATORS.items():
        estimator_results = results.create_view(name)
        estimator_results.add_row("pose_icc", _estimate_pose_icc, points, lam)
        for control in ("untrained", "shuffle_trained"):
            estimator_results.add_row(
                f"{control}_r", estimate_pearson_r, points[lam], points[f"{lam}_{control}"]
            )
            estimator_results.add_summaries(
                f"{control}_lambda", points[f"{lam}_{control}"], "mean", "sd"
            )
    for error in ("mse", "mse_stay", "mse_drift"):
        results.add_summaries(f"holdout_{error}", holdout[error], "mean", "median")
    for baseline in ("stay", "drift"):
        gain = holdout[f"mse_{baseline}"] - holdout["mse"]
        results.add_row(f"holdout_gain_over_{baseline}", run_signed_rank_test, gain)
    return results.build_frame()


def summarise_sensitivity(
    subjects: pd.DataFrame,
    fits: Mapping[str, pd.DataFrame],
    controls: Mapping[str, pd.DataFrame],
    grids: pd.DataFrame,
    band: float,
) -> pd.DataFrame:
    """Compare `lambda` and both DFs under each variant (named in `group`) with the default."""
    results, default = ResultTable(), _align_to_analysed(subjects, subjects)
    for variant, table in fits.items():
        estimator_results = results.create_view(
            "averaged", "default" if variant == "steady" else variant
        )
        points = _add_control_columns(
            _align_to_analysed(table, subjects), controls[variant], "lambda"
        )
        estimator_results.add_summaries("lambda", points["lambda"], "mean", "sd")
        for regime in REGIMES:
            estimator_results.add_row(
                f"share_{regime}", estimate_regime_fraction, points["lambda"], regime, band
            )
        estimator_results.add_row(
            "lambda_r", estimate_pearson_r, default["lambda"], points["lambda"]
        )
        estimator_results.add_row(
            "regime_kept", estimate_regime_agreement, [default["lambda"], points["lambda"]], band
        )
        estimator_results.add_row("pose_icc", _estimate_pose_icc, points, "lambda")
    for name, (df, _) in ODE_ESTIMATORS.items():
        for grid, table in grids.groupby("variant"):
            estimator_results, values = (
                results.create_view(name, str(grid)),
                _align_to_analysed(table, subjects)[df],
            )
            estimator_results.add_summaries("df", values, "mean", "sd")
            estimator_results.add_summaries("df_abs_change", (values - default[df]).abs(), "mean")
            estimator_results.add_row("df_r", estimate_pearson_r, default[df], values)
    return results.build_frame()
