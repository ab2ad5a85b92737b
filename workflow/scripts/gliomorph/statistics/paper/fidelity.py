"""Reconstruction error and the preservation of DF (paper section 3.1)."""

import pandas as pd

from gliomorph.statistics.estimates import ResultTable, estimate_pearson_r
from gliomorph.statistics.regimes import ODE_ESTIMATORS


def summarise_fidelity(per_subject: pd.DataFrame) -> pd.DataFrame:
    """Return the cohort's reconstruction errors, and DF's correlation before and after decoding."""

    def get_column(name: str) -> pd.Series:
        return per_subject.reindex(columns=[name])[name]

    results = ResultTable()
    for name in ("mse", "mse_zero", "mse_cohort_mean", "dice"):
        results.add_summaries(name, get_column(name), "mean", "sd")
    for name, (df, _) in ODE_ESTIMATORS.items():
        estimator_results, true_df = results.create_view(name), get_column(f"{df}_true")
        estimator_results.add_row(
            "r_df_reconstructed", estimate_pearson_r, true_df, get_column(f"{df}_reconstructed")
        )
        estimator_results.add_row(
            "r_df_control", estimate_pearson_r, true_df, get_column(f"{df}_control")
        )
        change = (get_column(f"{df}_reconstructed") - true_df).abs()
        estimator_results.add_summaries("df_abs_change", change, "mean")
        estimator_results.add_row(
            "r_mse_df_change", estimate_pearson_r, get_column("mse_tumour"), change
        )
    return results.build_frame()


def build_table_one(
    subjects: pd.DataFrame, fidelity: pd.DataFrame, latent_size: int, epochs: int, device: str
) -> pd.DataFrame:
    """Return the paper's Table 1 for this run: cohort summaries and training parameters."""
    results, patients = ResultTable(), subjects[subjects["in_statistics"]]
    parameters = {
        "subjects": len(fidelity),
        "latent_size": latent_size,
        "autoencoder_epochs": epochs,
    }
    for name, value in parameters.items():
        results.add_row(name, dict, {"value": value, "n": len(fidelity)})
    results.add_summaries("age", patients["age"], "mean", "sd")
    results.add_summaries("survival_days", patients["survival_days"], "mean", "sd")
    results.add_summaries("reconstruction_mse", fidelity["mse"], "mean", "sd")
    results.add_row("device", dict, {"note": device})
    return results.build_frame()
