"""Comparison of each number in the paper's section 3 with this run's value."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.core.tables import read_table
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import (
    Estimate,
    ResultTable,
    describe_not_estimable,
    estimate_pearson_r,
)
from gliomorph.statistics.paper.phase import summarise_phase
from gliomorph.statistics.regimes import ODE_ESTIMATORS
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.cox_table import COLUMNS as COX_COLUMNS
from gliomorph.statistics.survival.cox_table import build_cox_rows
from gliomorph.statistics.survival.design_matrix import CoxDesign
from gliomorph.statistics.survival.kaplan_meier import compare_groups

NOT_COMPARED = "not compared"
RECOMPUTED_TABLES = ("phase", "clinical", "cox")
PAPER_VALUES_PATH = Path(__file__).with_name("paper_values.tsv")


def _correlate_with_survival(values: pd.Series, table: pd.DataFrame) -> Estimate:
    """Return Pearson's r of `values` with survival time, ignoring censoring as the paper does."""
    events = table["event"][values.notna()]
    if not (events == 1).any():
        raise NotEstimable("there are no deaths")
    censored = (events == 0).sum()
    note = f"{censored} censored times count as deaths, as in the paper" if censored else ""
    return estimate_pearson_r(values, table["survival_days"]) | {"note": note}


def run_paper_analysis(subjects: pd.DataFrame, band: float) -> dict[str, pd.DataFrame]:
    """Return the `phase`, `clinical` and `cox` tables, computed by the paper's method.

    Exponents come from the paper's trajectories, grades are pooled, and r ignores censoring.
    """
    subjects = subjects.assign(**{"lambda": subjects["lambda_native"]}, grade=None)
    results, rows, default_settings = ResultTable(), [], StatisticsSettings()
    patients = select_first_scans(subjects).assign(time=lambda table: table["survival_days"])
    for name, (df, lam) in ODE_ESTIMATORS.items():
        estimator_results, table = (
            results.create_view(name),
            patients.assign(**{"df": patients[df], "lambda": patients[lam]}),
        )
        for measure in ("df", "lambda"):
            estimator_results.add_row(
                f"r_{measure}_age", estimate_pearson_r, table[measure], table["age"]
            )
            estimator_results.add_row(
                f"r_{measure}_survival", _correlate_with_survival, table[measure], table
            )
        compare_groups(estimator_results, table, "df", "quartiles", default_settings, "")
        for terms in (["df"], ["lambda"], ["df", "lambda", "age", "resection"]):
            labels = {
                "group": "all",
                "estimator": name,
                "is_adjustment": False,
                "model": "multivariable" if terms[1:] else "univariable",
            }
            rows += [
                labels | row
                for row in build_cox_rows(CoxDesign.from_table(table, terms, default_settings))
            ]
    cox = pd.DataFrame(rows, columns=COX_COLUMNS)
    return {"phase": summarise_phase(subjects, band), "clinical": results.build_frame(), "cox": cox}


def _compare_value(item: Any, actual: Any) -> dict[str, str]:
    """Return the verdict on `actual` against `item`, a row of `paper_values.tsv`.

    `item.tolerance` is an absolute difference or, with %, a percentage of the paper's value.
    """
    if pd.isna(actual) or (item.statistic == "lambda_count" and not actual):
        return {"verdict": NOT_COMPARED, "criterion": ""}
    if item.column == "p":
        is_close, criterion = (actual < 0.05) == (item.value < 0.05), "on the same side of 0.05"
    else:
        limit = float(item.tolerance.rstrip("%"))
        limit *= abs(item.value) / 100 if item.tolerance.endswith("%") else 1
        is_close = abs(actual - item.value) <= limit
        criterion = f"within {item.tolerance}" if limit else "equal"
    return {"verdict": "close" if is_close else "differs", "criterion": criterion}


def compare_with_paper(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return `paper_comparison.tsv` from this run's `tables`, keyed by table name."""
    rows_by_key: dict[tuple[str, str, str], Any] = {}
    for name, table in tables.items():
        if name == "cox":
            table = table.assign(
                statistic=table["model"] + "_" + table["term"], value=table["hazard_ratio"]
            )
        for row in table[table["group"] == "all"].to_dict("records"):
            for estimator in ODE_ESTIMATORS if row["estimator"] == "both" else [row["estimator"]]:
                rows_by_key[name, row["statistic"], estimator] = row
    rows = []
    item: Any
    for item in read_table(PAPER_VALUES_PATH).itertuples():
        missing_row = describe_not_estimable("this run has no such analysis")
        actual = {
            e: rows_by_key.get((item.table, item.statistic, e), missing_row) for e in ODE_ESTIMATORS
        }
        notes = [row["note"] for row in actual.values() if isinstance(row["note"], str)]
        verdict = _compare_value(item, actual["paper"].get(item.column))
        rows.append(
            {
                "section": item.section,
                "statistic": item.statistic + ("" if item.column == "value" else f"_{item.column}"),
                "paper": item.value,
                "ours_paper_estimator": actual["paper"].get(item.column),
                "ours_averaged": actual["averaged"].get(item.column),
                "paper_n": item.n,
                "our_n": actual["averaged"].get("n"),
                "reason_for_difference": item.reason if verdict["verdict"] == "differs" else "",
                "source": "subjects.tsv"
                if item.table in RECOMPUTED_TABLES
                else f"{item.table}.tsv",
                "note": "; ".join(dict.fromkeys(notes)),
                "label": item.label,
                **verdict,
                "chance_paper_estimator": actual["paper"].get("chance"),
                "chance_averaged": actual["averaged"].get("chance"),
            }
        )
    return pd.DataFrame(rows)
