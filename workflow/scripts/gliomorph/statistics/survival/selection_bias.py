"""Comparison of the patients excluded from a measure's analysis with those included."""

from collections.abc import Iterator

import pandas as pd
from scipy import stats

from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import STANDARD_CLINICAL_COLUMNS, get_column_name
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import Estimate
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.cox_table import add_fdr_column, list_adjusted_terms
from gliomorph.statistics.survival.design_matrix import CoxDesign, format_levels
from gliomorph.statistics.survival.kaplan_meier import compute_logrank_test

COLUMNS = (
    *("measure", "left_out", "kept", "variable", "level", "statistic"),
    *("left_out_value", "left_out_n", "kept_value", "kept_n", "p", "p_fdr"),
)


def _summarise_groups(values: pd.Series, is_included: pd.Series, statistic: str) -> Estimate:
    """Return the median (or, for another `statistic`, the sum) and size of both groups."""
    row: Estimate = {"statistic": statistic}
    for name, group in (("left_out", values[~is_included]), ("kept", values[is_included])):
        value = group.median() if statistic == "median" else group.sum()
        row |= {f"{name}_value": value, f"{name}_n": len(group)}
    return row


def _compare_variable(values: pd.Series, is_included: pd.Series) -> Iterator[Estimate]:
    """Yield a Mann-Whitney test of numeric `values`, or a Fisher's exact test per level."""
    is_included, values = is_included[values.notna()], values.dropna()
    if is_included.nunique() < 2 or values.nunique() < 2:
        return
    if pd.api.types.is_numeric_dtype(values):
        p = stats.mannwhitneyu(values[is_included], values[~is_included]).pvalue
        yield _summarise_groups(values, is_included, "median") | {"p": p}
        return
    levels = sorted(values.unique())
    for level in levels[:1] if len(levels) == 2 else levels:
        has_level = values == level
        p = stats.fisher_exact(stats.contingency.crosstab(has_level, is_included).count).pvalue
        yield _summarise_groups(has_level, is_included, "count") | {"level": level, "p": p}


def _compare_survival(patients: pd.DataFrame, is_included: pd.Series) -> Iterator[Estimate]:
    """Yield the unstratified log-rank test between the two groups, if it is estimable."""
    table = patients.assign(grade=None, side=is_included.astype(str)).dropna(
        subset=["time", "event"]
    )
    try:
        p = compute_logrank_test(CoxDesign.from_table(table, ["side"], StatisticsSettings()))["p"]
    except NotEstimable:
        return
    yield _summarise_groups(table["event"], is_included[table.index], "deaths") | {"p": p}


def compare_excluded_patients(subjects: pd.DataFrame, settings: StatisticsSettings) -> pd.DataFrame:
    """Return `selection.tsv`: rows for each tested measure that excludes a subgroup patient.

    The included patients are those of the measure's adjusted survival model or, in a study
    without survival times, those who have the measure.
    """
    measured, scans = select_first_scans(subjects), subjects[subjects["in_subgroup"]]
    unmeasured = scans[~scans["patient"].isin(measured["patient"])].sort_values("visit")
    indices = [*measured.index, *unmeasured.drop_duplicates("patient").index]
    patients = scans.loc[indices].assign(time=scans["survival_days"][indices])
    measured = measured.assign(time=measured["survival_days"])
    variables = {
        name: format_levels(patients[name])
        if name in settings.categorical_columns
        else patients[name].infer_objects()
        for name in (*STANDARD_CLINICAL_COLUMNS, *map(get_column_name, settings.clinical_terms))
    }
    rows = []
    for measure in settings.tested_measures:
        included = measured.dropna(subset=measure)
        if len(included) and included["time"].notna().any():
            included = CoxDesign.from_table(
                included, list_adjusted_terms(measure, settings), settings
            ).x
        is_included = patients.index.to_series().isin(included.index)
        if is_included.nunique() < 2:
            continue
        labels = {"measure": measure, "left_out": (~is_included).sum(), "kept": is_included.sum()}
        comparisons = {
            name: _compare_variable(values, is_included) for name, values in variables.items()
        }
        comparisons["survival"] = _compare_survival(patients, is_included)
        for variable, results in comparisons.items():
            rows += [labels | {"variable": variable} | row for row in results]
    table = pd.DataFrame(rows, columns=COLUMNS)
    return add_fdr_column(table, ["measure"], table["p"].notna())
