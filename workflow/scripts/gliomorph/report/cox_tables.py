"""The tables of the Cox models, and the display names and caveats of their rows."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import (
    capitalise_first,
    format_p_value,
    format_ratio,
    format_ratio_interval,
    format_term_labels,
    format_text,
)
from gliomorph.report.blocks import (
    ReportTable,
    build_table,
)
from gliomorph.report.study_results import StudyResults
from gliomorph.settings.statistics import BUILT_IN_MODELS

ALPHA = 0.05
MAX_VARIANCE_INFLATION = 5  # A term above this is reported as collinear.
MODEL_NAMES = {
    "univariable": "univariable",
    "multivariable": "multivariable",
    "multivariable_with_volume": "multivariable with volume",
}


def format_model_name(model: str) -> str:
    """Return the display name of a saved Cox `model`. A user-defined name is unchanged."""
    term = model.removeprefix("adjusted_")
    return MODEL_NAMES.get(model, model) if term == model else f"{get_term_label(term)} (adjusted)"


def list_cautions(row: Any) -> list[str]:
    """Return the note, collinearity and proportional hazards caveats of a `row` of `cox.tsv`."""
    effect = "a hazard ratio" if row["is_global"] else "its effect"
    conditions = {
        "hard to tell from the model's other terms": row["variance_inflation"]
        > MAX_VARIANCE_INFLATION,
        f"{effect} may change over time": row["p_proportional_hazards"] < ALPHA,
    }
    return [*filter(None, [format_text(row["note"])]), *(k for k, v in conditions.items() if v)]


def _format_term(study: StudyResults, term: str) -> str:
    """Return the label of the Cox `term`, with its levels if it is categorical."""
    name, colon, levels = term.partition(":")
    return capitalise_first(study.get_term_label(name)) + colon + levels


def select_cox_rows(study: StudyResults) -> pd.DataFrame:
    """Return the displayed Cox rows, without terms for which the study has no values."""
    rows = study.select_model_rows("cox")
    terms = [
        row["term"].removesuffix(f" beside {row['measure']}") for row in rows.to_dict("records")
    ]
    rows = rows.assign(term=terms)
    columns = rows["measure"].astype(object).fillna(rows["term"].str.partition(":")[0])
    return rows[columns.map(study.resolve_column).map(study.has_values) | rows["is_global"]]


def _build_cox_table(
    study: StudyResults, table_id: str, name: str, rows: pd.DataFrame, is_collapsed: bool
) -> ReportTable:
    """Return the Cox `rows` as a table with ID `table_id` and title `name`."""
    table_rows = []
    for row in rows.to_dict("records"):
        model = row["model"]
        if pd.notna(row["measure"]):
            model = f"{study.get_term_label(row['measure'])}, {model.replace('_', ' ')}"
        model = MODEL_NAMES.get(model, model)
        table_rows.append(
            {
                "Term": "Whole model" if row["is_global"] else _format_term(study, row["term"]),
                "Outcome": row["outcome"] if len(study.outcomes) > 1 else "",
                "Model": capitalise_first(model) if row["model"] in BUILT_IN_MODELS else model,
                "Hazard ratio": format_ratio(row["hazard_ratio"]),
                "95% interval": format_ratio_interval(row),
                "p": format_p_value(row["p"]),
                "Adjusted p": format_p_value(row["p_fdr"]),
                "Proportional hazards p": format_p_value(row["p_proportional_hazards"]),
                "Patients": f"{row['n']:.0f}",
                "Events": f"{row['events']:.0f}",
                "Strata": format_term_labels(row["strata"]),
                "Caution": "; ".join(list_cautions(row)),
            }
        )
    note = "Numbers enter per standard deviation. p is the Wald test's"
    note += ", or the penalised likelihood ratio's for a term that separates the outcomes."
    note += " Sites are harmonised by ComBat." if study.is_harmonised else ""
    refitted = ", refitted on this cohort" if study.saved_model else ""
    return build_table(
        table_id, name + refitted, table_rows, note, is_collapsed, context_column="Model"
    )


def build_cox_tables(study: StudyResults) -> Iterator[ReportTable]:
    """Yield the adjusted and user-defined models, then the other models as a collapsed table."""
    if study.outcomes and (rows := select_cox_rows(study))["hazard_ratio"].notna().any():
        is_main = (rows["model"] == "adjusted") | ~rows["model"].isin(BUILT_IN_MODELS)
        yield _build_cox_table(study, "cox", "Cox models", rows[is_main], is_collapsed=False)
        yield _build_cox_table(
            study, "cox-further", "Further Cox models", rows[~is_main], is_collapsed=True
        )
