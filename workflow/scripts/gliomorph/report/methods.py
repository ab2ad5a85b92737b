"""Inputs of the methods text beyond the settings: the fitted models and the references."""

from collections.abc import Iterator
from typing import Any

from gliomorph.core.text_format import format_list
from gliomorph.report import survival
from gliomorph.report.cox_tables import MODEL_NAMES, select_cox_rows
from gliomorph.report.measure_reliability import TEST_DESCRIPTIONS
from gliomorph.report.references import REFERENCES
from gliomorph.report.study_results import StudyResults

_PER_TERM_MODELS = ("univariable", "with_volume", "adjusted")  # Kinds with a model for each term.


def describe_fitted_models(study: StudyResults) -> Iterator[str]:
    """Yield one sentence per kind of Cox model that produced a hazard ratio."""
    if not study.outcomes:
        return
    rows = select_cox_rows(study).dropna(subset="hazard_ratio")
    for outcome in study.outcomes:
        adjusted: dict[str, list[str]] = {}
        for test in survival.collect_measure_tests(study, outcome).values():
            if test.is_estimable:
                adjustment = f"beside {test.covariates}" if test.covariates else "by itself"
                adjusted.setdefault(adjustment + test.conditions, []).append(test.name)
        for adjustment, names in adjusted.items():
            verb = "each entered" if names[1:] else "entered"
            yield f"For {outcome}, {format_list(names)} {verb} a model {adjustment}."
        joint = rows[(rows["outcome"] == outcome) & ~rows["model"].isin(_PER_TERM_MODELS)]
        for row in joint.drop_duplicates("model").to_dict("records"):
            yield (
                f"The model “{MODEL_NAMES.get(row['model'], row['model'])}” of {outcome} held "
                f"{study.format_terms(row['terms'])}"
                f"{study.format_conditions(row['strata'])}."
            )


def build_methods_context(study: StudyResults) -> dict[str, Any]:
    """Return the variables of `methods.html`, with only the tests that produced an estimate."""
    tests = study.tables["repeatability"].dropna(subset="icc")["test"].unique()
    gains = [
        test.concordance_gain
        for name in study.outcomes
        for test in survival.collect_measure_tests(study, name).values()
    ]
    return {
        "tests": [TEST_DESCRIPTIONS[test] for test in tests],
        "models": list(describe_fitted_models(study)),
        "cross_validated": any(gain["n"] > 0 for gain in gains),
        "references": REFERENCES,
    }
