"""The Validation section, with the tables of a saved model's Cox models on new patients."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from gliomorph.core.text_format import (
    capitalise_first,
    format_count,
    format_estimate,
    format_fixed,
    format_text,
)
from gliomorph.report import validation
from gliomorph.report.blocks import (
    ReportTable,
    Section,
    build_table,
)
from gliomorph.report.cox_tables import format_model_name
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.estimates import REASON_COLUMN

MISSING_ROW = dict.fromkeys(("value", "lower", "upper"))


def _build_discrimination_row(rows: Mapping[str, Any]) -> dict[str, str]:
    """Return the ranking verdict and statistics of one model, from its `rows` by statistic."""
    concordance = rows["concordance"]
    verdict = format_text(concordance[REASON_COLUMN])
    if pd.notna(concordance["value"]):
        verdict = f"ranks {validation.assess_concordance(concordance)}"
    size = f"{concordance['n']:.0f} ({concordance['events']:.0f})" if concordance["n"] > 0 else ""
    return {
        "Verdict": capitalise_first(verdict),
        "Patients (events)": size,
        "Concordance": format_estimate(concordance),
        "Gain over the first model": format_estimate(rows.get("concordance_gain", MISSING_ROW)),
        "Hazard ratio, high against low risk": format_estimate(
            rows.get("high_risk_hazard_ratio", MISSING_ROW)
        ),
    }


def _build_calibration_rows(rows: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    """Yield one model's predicted and observed survival at each time, with the verdict."""
    for months in dict.fromkeys(row["months"] for row in rows.values() if row["months"] > 0):
        predicted, observed = (rows[f"{k}_{months:.0f}_months"] for k in ("predicted", "observed"))
        if pd.isna(predicted["value"]) or pd.isna(observed["value"]):
            continue
        verdict = "too hopeful" if predicted["value"] > observed["value"] else "too gloomy"
        if observed["lower"] <= predicted["value"] <= observed["upper"]:
            verdict = "within the interval"
        note = format_text(predicted["note"])
        yield {
            "Time": format_count(months, "month"),
            "Predicted": format_fixed(predicted["value"], ".0%"),
            "Observed": format_estimate(observed, format_spec=".0%"),
            "Verdict": f"{verdict} ({note})" if note else verdict,
        }


def build_validation_tables(study: StudyResults) -> list[ReportTable]:
    """Return the tables of discrimination and of calibration of the saved Cox models."""
    models, slopes, calibration = [], [], []
    for outcome, model, rows in validation.iterate_validated_models(study):
        terms = validation.format_saved_terms(rows["concordance"])
        measure = model.removeprefix("adjusted_")
        if not terms and measure != model and not study.has_values(measure):
            continue
        labels = {
            "Saved model": capitalise_first(terms or format_model_name(model)),
            "Outcome": outcome if len(study.outcomes) > 1 else "",
        }
        models.append(labels | _build_discrimination_row(rows))
        if pd.notna((slope := rows.get("calibration_slope", MISSING_ROW))["value"]):
            verdict = capitalise_first(validation.assess_calibration(rows))
            slopes.append(labels | {"Verdict": verdict, "Slope": format_estimate(slope)})
        calibration += [labels | row for row in _build_calibration_rows(rows)]
    # Models with different names can have the same terms, so duplicate rows are dropped.
    return [
        build_table(
            "validation",
            "Validation, with nothing refitted",
            models,
            f"With 95% intervals. {validation.describe_overlap(study)}",
            drop_duplicates=True,
        ),
        build_table(
            "calibration-slopes",
            "Calibration",
            slopes,
            f"A slope of 1 is ideal. {validation.describe_calibration_remedy(study)}".strip(),
            drop_duplicates=True,
        ),
        build_table(
            "calibration",
            "Predicted and observed share without the event",
            calibration,
            "With 95% intervals.",
            is_collapsed=True,
            context_column="Time",
            drop_duplicates=True,
        ),
    ]


def build_section(study: StudyResults) -> Section:
    """Return the saved model's results. A study that makes a model has only its cautions."""
    findings = list(validation.summarise_validation(study))
    if not study.saved_model:
        return Section("validation", "Validation", cautions=findings)
    has_headline = any(validation.build_flow_steps(study))
    return Section(
        "validation",
        "Validation",
        findings.pop(0) if has_headline else "",
        cautions=[*findings, *validation.describe_model_flags(study)],
        paragraphs=list(validation.describe_percentiles(study)),
        tables=build_validation_tables(study),
        figures=["validation"],
    )
