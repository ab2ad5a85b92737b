"""Verdicts on the autoencoder and the Neural ODE, against baselines without parameters."""

import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import run_signed_rank_test

COLUMNS = ("part", "verdict", "text")


def _build_row(*values: str) -> dict[str, str]:
    return dict(zip(COLUMNS, values, strict=True))


def build_verdict_table(rows: list[dict[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=COLUMNS)


def judge_autoencoder(fidelity: pd.DataFrame) -> dict[str, str]:
    """Return the verdict "learned" if the mean `mse` is below that of the cohort's mean scan."""
    model_mse, zero_mse, mean_scan_mse = fidelity[["mse", "mse_zero", "mse_cohort_mean"]].mean()
    details = (
        f"Its error on the {len(fidelity)} training scans is {model_mse:.3f}, against "
        f"{mean_scan_mse:.3f} for their average and {zero_mse:.3f} for a blank image."
    )
    if model_mse < mean_scan_mse:
        claim = "The autoencoder has learned: it reproduces scans better than their average does."
        return _build_row("autoencoder", "learned", f"{claim} {details}")
    baseline_name = "the cohort's average scan" if model_mse < 0.97 * zero_mse else "a blank image"
    claim = f"The autoencoder has not learned: it does about as well as {baseline_name}, or worse."
    remedy = "λ (ODE) then rests on a nearly untrained encoder; raise `autoencoder.min_steps`."
    return _build_row("autoencoder", "not learned", f"{claim} {details} {remedy}")


def judge_neural_ode(holdout: pd.DataFrame) -> dict[str, str]:
    """Return the verdict "learned" if `holdout`'s `mse` is significantly below both baselines'."""
    if holdout.empty:
        return _build_row(
            "flow", "not assessed", "The Neural ODE was not tested: no patient could be held out."
        )
    model_mse, constant_mse, drift_mse = holdout[["mse", "mse_stay", "mse_drift"]].mean()
    details = (
        f"Its error on {len(holdout)} held-out scans is {model_mse:.3g}, against {drift_mse:.3g} "
        f"for giving every tumour the average path and {constant_mse:.3g} for no change at all."
    )
    if model_mse >= min(constant_mse, drift_mse):
        claim = "The Neural ODE predicts new tumours no better than a trivial guess."
        return _build_row("flow", "not learned", f"{claim} {details}")
    try:
        p = run_signed_rank_test(
            holdout["mse_drift" if drift_mse < constant_mse else "mse_stay"] - holdout["mse"]
        )["p"]
    except NotEstimable:
        p = 1
    if p < 0.05:
        claim = "The Neural ODE predicts new tumours better than the trivial guesses."
        return _build_row("flow", "learned", f"{claim} {details}")
    claim = "The Neural ODE is ahead of the trivial guesses, but chance could explain it."
    return _build_row("flow", "uncertain", f"{claim} {details}")
