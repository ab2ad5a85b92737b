"""Prediction error of a Neural ODE on another generator's trajectories (paper section 2.5)."""

import pandas as pd

from gliomorph.statistics.estimates import ResultTable, run_signed_rank_test

SUMMARIES = ("median", "q1", "q3", "mean")
FAMILIES = ("morph", "sdf")


def summarise_cross_generator(errors: pd.DataFrame) -> pd.DataFrame:
    """Return summaries and paired tests of `errors`.

    Its columns are `subject`, `trained_on`, `evaluated_on`, `mse`, `mse_stay` and `mse_drift`.
    """
    results = ResultTable()
    for model, other in (FAMILIES, FAMILIES[::-1]):
        rows = errors[errors["trained_on"] == model]
        by_generator = {
            name: table.set_index("subject") for name, table in rows.groupby("evaluated_on")
        }
        for name in (*FAMILIES, "shuffle"):
            table, prefix = by_generator.get(name, rows), f"{model}_on_{name}"
            for error in ("mse", "mse_stay", "mse_drift"):
                results.add_summaries(f"{prefix}_{error}", table[error], *SUMMARIES)
            for baseline in ("stay", "drift"):
                gain = table[f"mse_{baseline}"] - table["mse"]
                results.add_row(f"{prefix}_gain_over_{baseline}", run_signed_rank_test, gain)
        for name, control in ((other, "shuffle"), *((f, f"{f}_reordered") for f in FAMILIES)):
            gain = by_generator.get(control, rows)["mse"] - by_generator.get(name, rows)["mse"]
            results.add_row(f"{model}_on_{name}_gain_over_{control}", run_signed_rank_test, gain)
    return results.build_frame()
