"""Lookup of single rows in tables of statistics, for figures and pages."""

from typing import Any

import pandas as pd


def get_result_row(
    table: pd.DataFrame,
    statistic: str,
    estimator: str = "both",
    group: str = "all",
    outcome: str = "survival",
) -> Any:
    """Return the row of `statistic` for `estimator` (or for "both"), `group` and `outcome`."""
    rows = table[(table["statistic"] == statistic) & (table["group"] == group)]
    if "outcome" in rows:
        rows = rows[rows["outcome"] == outcome]
    return rows[rows["estimator"].isin([estimator, "both"])].iloc[0]


def format_result(row: Any, template: str) -> str:
    """Fill `template`, such as `r = {value:.2f}`, from `row`, or return its note if no value."""
    return str(row["note"]) if pd.isna(row["value"]) else template.format(**row)
