"""Correlations with age, and survival by groups of a measure (paper sections 2.9 and 3.6)."""

from itertools import combinations

import numpy as np
import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import ResultTable, compute_table_or_reason, estimate_pearson_r
from gliomorph.statistics.regimes import ESTIMATORS
from gliomorph.statistics.subjects import iterate_grade_groups
from gliomorph.statistics.survival.design_matrix import iterate_outcomes
from gliomorph.statistics.survival.kaplan_meier import (
    GroupSplit,
    compare_groups,
    estimate_median_survival,
    select_stratified_patients,
)


def _get_measure_column(measure: str, estimator: str) -> str:
    """Return the column of the subject table that holds `measure` under `estimator`."""
    df, lam = ESTIMATORS[estimator]
    return {"df": df, "lambda": lam if estimator == "paper" else "lambda"}.get(measure, measure)


def summarise_clinical(
    patients: pd.DataFrame, settings: StatisticsSettings, note: str = ""
) -> pd.DataFrame:
    """Return `clinical.tsv`. Rows without a measure prefix are the paper's: DF, split at quartiles.

    `note` is appended to the note of every row that has a value.
    """
    tables = []
    for outcome, outcome_table in iterate_outcomes(patients):
        results = ResultTable()
        for group, table in iterate_grade_groups(outcome_table):
            for category in ("short", "middle", "long") if outcome == "survival" else ():
                members = table["df"][table["survival_category"] == category]
                results.create_view("both", group).add_summaries(category, members, "count")
            for name, (df, lam) in ESTIMATORS.items():
                estimator_results = results.create_view(name, group)
                columns = {"df": table[df], "lambda": table[lam], "age": table["age"]}
                for a, b in combinations(columns, 2) if outcome == "survival" else ():
                    estimator_results.add_row(
                        f"r_{a}_{b}", estimate_pearson_r, columns[a], columns[b]
                    )
                compare_groups(estimator_results, table, df, "quartiles", settings, "")
            for measure in settings.tested_measures:
                for name in ESTIMATORS if measure in ("df", "lambda") else ("both",):
                    column = measure if name == "both" else _get_measure_column(measure, name)
                    compare_groups(
                        results.create_view(name, group),
                        table,
                        column,
                        settings.split,
                        settings,
                        f"{measure}_",
                    )
        tables.append(results.build_frame().assign(outcome=outcome))
    clinical = pd.concat(tables, ignore_index=True)
    if note:
        notes = ["; ".join(filter(None, [text, note])) for text in clinical["note"].fillna("")]
        clinical["note"] = clinical["note"].where(clinical["value"].isna(), notes)
    return clinical


def _compute_split_curves(
    table: pd.DataFrame, column: str, settings: StatisticsSettings
) -> pd.DataFrame:
    """Return the Kaplan-Meier curves of the low and the high group of `column`."""
    return GroupSplit.from_measure(table, column, settings.split, settings).compute_curves()


def build_survival_curves(
    patients: pd.DataFrame, settings: StatisticsSettings, estimator: str
) -> pd.DataFrame:
    """Return two curves per outcome and tested measure, or a row with the reason for none."""
    return pd.concat(
        compute_table_or_reason(
            _compute_split_curves, table, _get_measure_column(measure, estimator), settings
        ).assign(measure=measure, outcome=outcome)
        for outcome, table in iterate_outcomes(patients)
        for measure in settings.tested_measures
    )


def build_survival_trend(
    patients: pd.DataFrame, df_column: str, settings: StatisticsSettings
) -> pd.DataFrame:
    """Return the Kaplan-Meier median and its 95% interval in each quartile group of `df_column`.

    As in `GroupSplit`, each stratum is cut at its own quartiles.
    """
    outcome_table = patients.assign(time=patients["survival_days"])
    table, strata = select_stratified_patients(outcome_table, df_column, settings)
    values = table[df_column].astype(float)
    q1, q2, q3 = (
        values.groupby(table["stratum"]).transform("quantile", fraction)
        for fraction in (0.25, 0.5, 0.75)
    )
    quartile_indices = pd.Series(
        np.select([values <= q1, values >= q3, values <= q2], [0, 3, 1], 2), table.index
    )
    rows = []
    for _, group in table.groupby(quartile_indices[(q1 < q3) | (not strata)]):
        try:
            estimate = estimate_median_survival(group)
        except NotEstimable:
            estimate = {"n": len(group)}
        rows.append(
            {"df": group[df_column].median(), "days": estimate.pop("value", None)} | estimate
        )
    return pd.DataFrame(rows, columns=["df", "days", "lower", "upper", "n"]).assign(
        strata=" + ".join(strata)
    )
