"""The table of Cox models (paper section 3.6)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import get_column_name, get_volume_term, is_measure
from gliomorph.settings import Settings
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import REASON_COLUMN, Estimate, describe_not_estimable
from gliomorph.statistics.regimes import ODE_ESTIMATORS
from gliomorph.statistics.subjects import iterate_grade_groups
from gliomorph.statistics.survival import cox_fit
from gliomorph.statistics.survival.design_matrix import NO_VALUES, CoxDesign, iterate_outcomes

COLUMNS = (
    *("group", "estimator", "model", "term", "hazard_ratio", "lower", "upper", "p", "p_fdr"),
    *("n", "events", "p_proportional_hazards", "variance_inflation", "note"),
    *("outcome", "terms", "strata", "penalty", "measure", "is_global", "is_adjustment"),
    *("has_values", "has_few_events", REASON_COLUMN),
)
GLOBAL = "GLOBAL"  # The `term` of the row that tests proportional hazards for a whole model.
FIRTH = "firth"  # The `penalty` of a model with perfect separation.


def iterate_analyses(patients: pd.DataFrame) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """Yield (labels, patients) for each outcome, group and estimator.

    The columns `df` and `lambda` hold that estimator's values.
    """
    for outcome, table in iterate_outcomes(patients.set_index("subject")):
        for group, members in iterate_grade_groups(table):
            for name, (df, lam) in ODE_ESTIMATORS.items():
                labels = {"outcome": outcome, "group": group, "estimator": name}
                yield labels, members.assign(**{"df": members[df], "lambda": members[lam]})


def list_adjusted_terms(measure: str, settings: StatisticsSettings) -> list[str]:
    """Return `measure`, age, the log volume of its region, and `settings.covariates`."""
    covariates = map(get_column_name, settings.covariates)
    return list(dict.fromkeys([measure, "age", get_volume_term(measure), *covariates]))


def get_joint_models(settings: Settings) -> dict[str, list[str]]:
    """Return the terms of each multivariable model, by name.

    `multivariable` is the paper's model, unless `statistics.measures` names other measures.
    """
    statistics = settings.statistics
    measures = statistics.measures or (
        "df",
        "lambda_direct" if settings.estimator == "direct" else "lambda",
    )
    terms = [*measures, "age", "resection", *map(get_column_name, statistics.covariates)]
    user_models = {
        name: list(map(get_column_name, user_terms))
        for name, user_terms in statistics.models.items()
    }
    with_volume = list(dict.fromkeys([*terms, *map(get_volume_term, measures)]))
    return {"multivariable": terms, "multivariable_with_volume": with_volume} | user_models


def iterate_planned_models(settings: Settings) -> Iterator[tuple[str, list[str], bool]]:
    """Yield (name, terms, is_adjusted); if `is_adjusted`, only the first term is of interest."""
    statistics = settings.statistics
    terms = [
        *statistics.tested_measures,
        "age",
        "resection",
        *map(get_column_name, statistics.covariates),
    ]
    for term in dict.fromkeys([*terms, *map(get_volume_term, terms)]):
        yield "univariable", [term], False
    for term in dict.fromkeys(term for term in terms if term != get_volume_term(term)):
        yield "with_volume", [term, get_volume_term(term)], True
    for measure in statistics.tested_measures:
        yield "adjusted", list_adjusted_terms(measure, statistics), True
    for name, included in get_joint_models(settings).items():
        yield name, included, False


def is_global_row(cox: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows that test proportional hazards for a whole model."""
    return cox["is_global"].astype(bool)


def estimate_hazard_ratio(design: CoxDesign, model: cox_fit.CoxFit, column: str) -> Estimate:
    """Return `column`'s hazard ratio as `value`, with its 95% interval, p and `note`."""
    if column in model.collinear:
        raise NotEstimable("it is collinear with other terms or with the strata")
    weight, (lower, upper, p) = model.coefficients[column], model.compute_inference(column)
    if not model.standard_errors[column] < 10:
        raise NotEstimable("it separates the outcomes or is collinear")
    separated = design.format_terms(model.separated)
    has_few_events = design.sample_size["events"] < 10 * len(model.columns)
    notes = {
        "fewer than 10 deaths per term": has_few_events,
        f"Firth's penalised fit, because of perfect separation by {separated}": model.separated,
        "it almost orders the outcomes, so the size of its ratio means little": abs(weight)
        > np.log(cox_fit.MAX_HAZARD_RATIO),
    }
    return {
        "value": np.exp(weight),
        "lower": np.exp(lower),
        "upper": np.exp(upper),
        "p": p,
        "has_few_events": has_few_events,
        "note": "; ".join(note for note, applies in notes.items() if applies),
    }


def build_cox_rows(design: CoxDesign, include_global: bool = False) -> list[Estimate]:
    """Fit `design` and return a row per column and dropped term.

    `include_global` adds the GLOBAL row to a model of several terms.
    """
    model_cells: Estimate = design.sample_size | {
        "terms": " + ".join(design.terms),
        "strata": " + ".join(design.strata),
    }
    model_cells |= {"has_values": True, "has_few_events": False, "is_global": False}
    rows: list[Estimate] = [
        {"term": term}
        | describe_not_estimable(reason)
        | model_cells
        | {"has_values": reason != NO_VALUES}
        for term, reason in design.dropped.items()
    ]
    try:
        model = cox_fit.fit_cox_model(design)
    except NotEstimable as reason:
        return rows + [
            {"term": name} | describe_not_estimable(reason) | model_cells for name in design.x
        ]
    inflation = design.compute_variance_inflation()
    for coding in design.codings:
        p_proportional = model.test_proportional_hazards(coding.column_names)
        for column in coding.column_names:
            try:
                estimate = estimate_hazard_ratio(design, model, column)
            except NotEstimable as reason:
                estimate = describe_not_estimable(reason)
            else:
                estimate["hazard_ratio"] = estimate.pop("value")
                estimate["p_proportional_hazards"] = p_proportional
                estimate["variance_inflation"] = inflation[column]
                estimate["penalty"] = FIRTH if model.separated else None
            rows.append({"term": column} | model_cells | estimate)
    if include_global and len(design.terms) > 1:
        p = model.test_proportional_hazards(design.x.columns.tolist())
        if not np.isnan(p):
            rows.append(
                {"term": GLOBAL, "p_proportional_hazards": p} | model_cells | {"is_global": True}
            )
    return rows


def add_fdr_column(
    table: pd.DataFrame, family_columns: list[str], is_tested: pd.Series
) -> pd.DataFrame:
    """Add `p_fdr`: Benjamini-Hochberg over the `is_tested` rows, grouped by `family_columns`."""
    rows = table[is_tested & table["p"].notna()].astype({"p": float})
    return table.assign(
        p_fdr=rows.groupby(family_columns)["p"].transform(stats.false_discovery_control)
    )


def build_cox_table(patients: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return `cox.tsv`. A measure that is missing for every patient gets no rows."""
    rows = []
    absent_measures = {
        labels["estimator"]: {
            name for name in table if is_measure(str(name)) and table[name].isna().all()
        }
        for labels, table in iterate_analyses(patients)
        if labels["group"] == "all"
    }
    for labels, table in iterate_analyses(patients):
        for model, planned_terms, is_adjusted_model in iterate_planned_models(settings):
            terms = [
                term for term in planned_terms if term not in absent_measures[labels["estimator"]]
            ]
            if not terms or (is_adjusted_model and terms[0] != planned_terms[0]):
                continue
            design = CoxDesign.from_table(table, terms, settings.statistics)
            for row in build_cox_rows(design, include_global=True):
                is_adjustment = is_adjusted_model and not f"{row['term']}:".startswith(
                    f"{terms[0]}:"
                )
                if is_adjustment:
                    row["term"] += f" beside {terms[0]}"
                row |= {
                    "measure": terms[0] if is_adjusted_model else None,
                    "is_adjustment": is_adjustment,
                }
                rows.append(labels | {"model": model} | row)
    cox = pd.DataFrame(rows, columns=COLUMNS)
    family = ["outcome", "group", "estimator", "model"]
    return add_fdr_column(cox, family, cox["term"].isin(settings.statistics.tested_measures))
