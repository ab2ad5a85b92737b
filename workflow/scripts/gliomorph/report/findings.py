"""The summary sentences and the table of measures."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from gliomorph.core.text_format import (
    format_list,
    format_ratio_estimate,
)
from gliomorph.report import measure_reliability, survival
from gliomorph.report.analyses import build_sections
from gliomorph.report.blocks import (
    Section,
    Verdict,
)
from gliomorph.report.measure_labels import (
    get_measure_description,
    get_measure_title,
)
from gliomorph.report.study_results import StudyResults

MAX_HEADLINES = 5


class MeasureRow(NamedTuple):
    """One row of the findings table."""

    name: str
    title: str
    meaning: str
    reliability: Verdict
    survival: Verdict | None = None
    hazard_ratio: str = ""
    sample_size: str = ""


def split_findings(sections: Sequence[Section]) -> tuple[list[str], list[str]]:
    """Return the first `MAX_HEADLINES` headlines of `sections`, and all their other findings."""
    headlines = [section.headline for section in sections if section.headline]
    cautions = [text for section in sections for text in section.cautions]
    return headlines[:MAX_HEADLINES], list(dict.fromkeys(headlines[MAX_HEADLINES:] + cautions))


def build_summary(study: StudyResults) -> list[str]:
    """Return the lines of `findings.txt`, which the terminal prints: headlines, then caveats."""
    headlines, cautions = split_findings(build_sections(study))
    return headlines + cautions


def build_measure_rows(study: StudyResults) -> list[MeasureRow]:
    """Return each displayed measure's reliability verdict and survival result."""
    survival_results, rows = {}, []
    if study.outcomes:
        tests = survival.collect_measure_tests(study, "survival")
        survival_results = {
            name: (survival.assess_survival_test(test), test.cox) for name, test in tests.items()
        }
        if volume := survival.assess_volume(study):
            survival_results.setdefault("volume_ml", volume)
    for name in measure_reliability.list_displayed_measures(study):
        verdict, cox = survival_results.get(name, (None, None))
        row = MeasureRow(
            name,
            get_measure_title(name),
            get_measure_description(name),
            measure_reliability.assess_reliability(study, name),
            verdict,
        )
        if cox is not None and pd.notna(cox["hazard_ratio"]):
            ratio = format_ratio_estimate(cox)
            row = row._replace(hazard_ratio=ratio, sample_size=survival.format_sample_size(cox))
        rows.append(row)
    return rows


def describe_hazard_ratio_models(study: StudyResults) -> str:
    """Return the sentence that names the models behind the findings table's hazard ratios."""
    models: dict[str, list[str]] = {}
    for test in (
        survival.collect_measure_tests(study, "survival").values() if study.outcomes else ()
    ):
        if test.is_estimable:
            adjustment = f"adjusted for {test.covariates}" if test.covariates else "unadjusted"
            models.setdefault(adjustment + test.conditions, []).append(test.name)
    if not models:
        return ""
    parts = [f"for {format_list(names)}, {model}" for model, names in models.items()]
    fitted = " and refitted on this cohort" if study.saved_model else ""
    return f"Hazard ratios are per standard deviation (SD){fitted}: {'; '.join(parts)}."
