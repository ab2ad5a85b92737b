"""The table of baseline patient characteristics."""

from collections.abc import Iterator

import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import STANDARD_CLINICAL_COLUMNS, get_column_name
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import REASON_COLUMN, Estimate, describe_not_estimable
from gliomorph.statistics.subjects import iterate_grade_groups
from gliomorph.statistics.survival.design_matrix import format_levels, iterate_outcomes
from gliomorph.statistics.survival.kaplan_meier import estimate_median_survival

COLUMNS = (
    *("group", "variable", "level", "n", "percent", "median", "q1", "q3"),
    *("lower", "upper", "missing", "note", REASON_COLUMN),
)


def _summarise_variable(values: pd.Series) -> Iterator[Estimate]:
    """Yield one row of quartiles for numeric `values`, or one row of counts per level."""
    missing = {"missing": int(values.isna().sum())}
    if pd.api.types.is_numeric_dtype(values):
        q1, middle, q3 = values.astype(float).quantile([0.25, 0.5, 0.75])
        yield {"n": values.count(), "median": middle, "q1": q1, "q3": q3} | missing
        return
    for level, count in sorted(values.value_counts().items(), key=str):
        yield {"level": level, "n": count, "percent": 100 * count / values.count()} | missing


def _summarise_event_time(rows: pd.DataFrame) -> Estimate:
    """Return the Kaplan-Meier median of `rows` as `median`, or the reason for none."""
    try:
        estimate = estimate_median_survival(rows)
    except NotEstimable as reason:
        return {"n": rows["time"].count()} | describe_not_estimable(reason)
    return {"median": estimate.pop("value")} | estimate


def build_baseline_table(patients: pd.DataFrame, settings: StatisticsSettings) -> pd.DataFrame:
    """Return `baseline.tsv`: quartiles of numbers, counts of levels, Kaplan-Meier median times.

    It describes the patients with a survival time, or all `patients` if none has one.
    """
    if patients["survival_days"].notna().any():
        patients = patients.dropna(subset="survival_days")
    variables = [
        *STANDARD_CLINICAL_COLUMNS,
        *map(get_column_name, settings.clinical_terms),
        "volume_ml",
        *settings.tested_measures,
    ]
    rows = []
    for group, table in iterate_grade_groups(patients):
        group_rows: list[Estimate] = [{"variable": "patients", "n": len(table)}]
        for name in dict.fromkeys(name for name in variables if table[name].notna().any()):
            is_categorical = name in settings.categorical_columns
            values = format_levels(table[name]) if is_categorical else table[name]
            group_rows += [{"variable": name} | row for row in _summarise_variable(values)]
        for outcome, outcome_table in iterate_outcomes(table):
            if count := outcome_table["time"].count():
                events, missing = outcome_table["event"].sum(), {"missing": len(table) - count}
                group_rows.append(
                    {"variable": f"{outcome}_events", "n": events, "percent": 100 * events / count}
                    | missing
                )
                group_rows.append(
                    {"variable": f"{outcome}_days"} | _summarise_event_time(outcome_table) | missing
                )
                if outcome == "survival":  # The reverse Kaplan-Meier estimate.
                    group_rows.append(
                        {"variable": "follow_up_days"}
                        | _summarise_event_time(
                            outcome_table.assign(event=1 - outcome_table["event"])
                        )
                    )
        rows += [{"group": group} | row for row in group_rows]
    return pd.DataFrame(rows, columns=COLUMNS)
