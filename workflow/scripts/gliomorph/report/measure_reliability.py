"""The reliability verdict of each measure in this study, and the recommended exponent."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gliomorph.core.measures import MEASURES, RANKED_MEASURES
from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import (
    capitalise_first,
    format_count,
    format_estimate,
    format_fixed,
    format_list,
)
from gliomorph.report.blocks import Verdict
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.estimates import Z_95
from gliomorph.statistics.regimes import ESTIMATORS
from gliomorph.statistics.reliability.repeatability import (
    MIN_TEST_PAIRS,
    VERDICT_THRESHOLDS,
    classify_agreement,
    format_verdict,
)

TEST_DESCRIPTIONS = {
    "contour": "simulated re-segmentation",
    "shift": "a turn and shift",
    "thick_slices": "5 mm slices",
    "mask_2": "a second segmentation",
}
# The paper's regime names would read as the clinical state of a patient.
REGIME_LABELS = {"stable": "fades", "metastable": "stays", "unstable": "grows"}
ESTIMATOR_BY_COLUMN = {estimator.exponent: name for name, estimator in ESTIMATORS.items()}
MIN_TWIN_CORRELATION = (
    0.7  # The correlation from which the ODE counts as predicting the measured twins.
)
MAX_VOLUME_FRACTION = 0.5
VERDICT_LABELS = {
    "good": "Repeats well",
    "moderate to good": "Repeats moderately to well",
    "moderate": "Repeats moderately",
    "fragile to good": "Fragile to good",
    "fragile to moderate": "Fragile to moderate",
    "fragile": "Fragile",
}


def list_displayed_measures(study: StudyResults) -> list[str]:
    """Return the columns with values: the tested measures first, then the other ranked ones."""
    names = [
        *map(study.resolve_column, study.settings.statistics.tested_measures),
        *RANKED_MEASURES,
    ]
    other_df = "df" if study.model_estimator == "paper" else "df_paper"
    return [name for name in dict.fromkeys(names) if study.has_values(name) and name != other_df]


def _build_verdict(lower: float, upper: float, detail: str) -> Verdict:
    """Return the verdict for an agreement coefficient with 95% limits `lower` and `upper`."""
    return Verdict(classify_agreement(lower), VERDICT_LABELS[format_verdict(lower, upper)], detail)


def _compute_fisher_interval(correlation: float, sample_size: float) -> tuple[float, float]:
    """Return the 95% limits of `correlation` by Fisher's z, which approximates those of an ICC."""
    z, margin = np.arctanh(np.clip(correlation, -0.9999, 0.9999)), Z_95 / np.sqrt(sample_size - 3)
    return float(np.tanh(z - margin)), float(np.tanh(z + margin))


def _build_small_sample_verdict(patient_count: float, detail: str) -> Verdict:
    """Return the verdict for a `patient_count` that is too small to classify."""
    return Verdict(
        "unknown", "Too few to say", f"{detail} From {format_count(patient_count, 'patient')}."
    )


def _assess_mask_measure(study: StudyResults, name: str) -> Verdict:
    """Return the verdict of measure `name` from the ICC of its worst perturbation test."""
    name = "volume_ml" if name == "log_volume" else name
    if name not in study.repeatability.index:
        reason = "It needs three patients with values." if name in MEASURES else ""
        return Verdict(
            "unknown", "Not assessed", reason or f"Only the {study.region_label} is redrawn."
        )
    row = study.repeatability.loc[name].to_dict()
    is_borderline = any(
        round(row[side], 2) in VERDICT_THRESHOLDS.values() for side in ("lower", "upper")
    )
    format_spec = ".3f" if is_borderline else ".2f"  # 0.497 must not round to the limit 0.50.
    detail = (
        f"ICC {format_estimate(row, 'icc', format_spec)} under {TEST_DESCRIPTIONS[row['test']]}."
    )
    if row["n"] < MIN_TEST_PAIRS:
        return _build_small_sample_verdict(row["n"], detail)
    return _build_verdict(row["lower"], row["upper"], detail)


def get_training_failure(study: StudyResults, name: str) -> str:
    """Return why the networks behind `name` did not learn, or an empty string if they did.

    The `flow` verdict concerns the fit behind `lambda`, so it does not apply to `lambda_paper`.
    """
    table = study.tables["verdicts"]
    parts = set(table["part"][table["verdict"] == "not learned"])
    if "autoencoder" in parts:
        return "the autoencoder did not learn"
    if "flow" in parts and name != "lambda_paper":
        return "the Neural ODE did no better than a trivial guess"
    return ""


def _assess_model_measure(study: StudyResults, name: str) -> Verdict:
    """Return the verdict of the exponent `name` from its refit, pose and twin controls."""
    if reason := get_training_failure(study, name):
        return Verdict("fragile", "Not usable", f"{capitalise_first(reason)}.")
    rows = {
        template: study.get_result("reliability", statistic, ESTIMATOR_BY_COLUMN.get(name, ""))
        for statistic, template in (
            ("repeat_r", "r {} when fitted again"),
            ("pose_icc", "ICC {} when the tumour is moved"),
            ("twins_r", "r {} with how real twins part"),
        )
    }
    evidence = [
        template.format(format_fixed(row["value"]))
        for template, row in rows.items()
        if row["n"] > 0
    ]
    repeat, pose, twins = rows.values()
    if pd.isna(repeat["value"]) or pd.isna(pose["value"]):
        reason = "See the report of the study that made the model." if study.saved_model else ""
        return Verdict("unknown", "Not assessed", reason)
    detail = "; ".join(evidence) + "."
    if (sample_size := min(repeat["n"], pose["n"])) < MIN_TEST_PAIRS:
        return _build_small_sample_verdict(sample_size, detail)
    intervals = [_compute_fisher_interval(row["value"], row["n"]) for row in (repeat, pose)]
    lower, upper = np.min(intervals, axis=0)
    verdict = _build_verdict(lower, upper, detail)
    if verdict.kind != "fragile" and not twins["value"] >= MIN_TWIN_CORRELATION:
        return Verdict("moderate", "Describes the model only", detail)
    return verdict


def get_volume_fraction(study: StudyResults, name: str) -> float:
    """Return the fraction of the variance of `name` that log volume explains, or NaN."""
    if name in ESTIMATOR_BY_COLUMN:
        row, power = (
            study.get_result("reliability", "explained_by_volume", ESTIMATOR_BY_COLUMN[name]),
            1,
        )
    else:
        statistic = "r_df_log_volume" if name == "df_paper" else f"r_{name}_log_volume"
        row, power = (
            study.get_result("phase", statistic, "paper" if name == "df_paper" else "averaged"),
            2,
        )
    return float(row["value"] ** power if row["n"] >= MIN_TEST_PAIRS else "nan")


def assess_reliability(study: StudyResults, name: str) -> Verdict:
    """Return the repeatability verdict of measure `name`, qualified by its dependence on volume."""
    needs_model = name in MEASURES and MEASURES[name].requirement == "model"
    verdict = (
        _assess_model_measure(study, name) if needs_model else _assess_mask_measure(study, name)
    )
    if pd.isna(fraction := get_volume_fraction(study, name)):
        return verdict
    verdict_label = verdict.label + (
        ", but mostly size" if fraction > MAX_VOLUME_FRACTION and verdict.kind == "good" else ""
    )
    detail = f"{verdict.detail} Volume explains {fraction:.0%} of it."
    return verdict._replace(label=verdict_label, detail=detail.strip())


def _may_be_fragile(verdict: Verdict) -> bool:
    """Return True if the interval spans the fragile class and a higher one."""
    return verdict.label in (
        VERDICT_LABELS["fragile to moderate"],
        VERDICT_LABELS["fragile to good"],
    )


def group_fragile_measures(study: StudyResults, names: list[str]) -> dict[str, list[str]]:
    """Return the labels of the fragile measures among `names`, by their worst test."""
    labels_by_test: dict[str, list[str]] = {}
    for name in names:
        if (
            name in study.repeatability.index
            and _assess_mask_measure(study, name).label == VERDICT_LABELS["fragile"]
        ):
            labels_by_test.setdefault(str(study.repeatability["test"][name]), []).append(
                get_term_label(name)
            )
    return labels_by_test


def summarise_reliability(study: StudyResults) -> Iterator[str]:
    """Yield sentences on the measures that are fragile or mostly explained by volume."""
    names = list_displayed_measures(study)
    for test, fragile in group_fragile_measures(study, names).items():
        caveat = ", a test that errs on the harsh side" if test == "contour" else ""
        yield (
            f"{capitalise_first(format_list(fragile))} {'are' if fragile[1:] else 'is'} fragile "
            "here: the same tumour gives quite another value under "
            f"{TEST_DESCRIPTIONS[test]}{caveat}."
        )
    if uncertain := [
        get_term_label(name) for name in names if _may_be_fragile(_assess_mask_measure(study, name))
    ]:
        yield (
            f"{capitalise_first(format_list(uncertain))} may be fragile: the 95% interval of the "
            "ICC "
            f"reaches below {VERDICT_THRESHOLDS['moderate']}."
        )
    fractions = {name: get_volume_fraction(study, name) for name in names if name != "lambda_paper"}
    if volume_dependent := {
        name: fraction for name, fraction in fractions.items() if fraction > MAX_VOLUME_FRACTION
    }:
        parts = format_list(
            f"{fraction:.0%} of {get_term_label(name)}"
            for name, fraction in volume_dependent.items()
        )
        yield f"Size alone explains {parts}."


def recommend_exponent(study: StudyResults) -> Iterator[str]:
    """Yield which exponent to use. Yield nothing if the study has no λ (ODE)."""
    if not study.has_values("lambda"):
        return
    ode, direct = (
        _assess_model_measure(study, "lambda"),
        _assess_mask_measure(study, "lambda_direct"),
    )
    reasons = {
        "Not usable": f"is not usable, as {get_training_failure(study, 'lambda')}",
        "Fragile": "changes too much when it is fitted again or the tumour is moved",
        "Describes the model only": "repeats, but describes the fitted model and not the tumours",
        "Too few to say": "cannot be judged on so few patients",
        "Not assessed": "was not checked in this run",
    }
    reason = reasons.get(ode.label, "repeats, and follows what is measured on the tumours")
    if _may_be_fragile(ode):
        reason = "may change too much when it is fitted again or the tumour is moved"
    if not study.has_values("lambda_direct"):
        yield f"No tumour has a λ (direct), and λ (ODE) {reason}."
    elif direct.kind == "fragile":
        verb = "may be" if _may_be_fragile(direct) else "is"
        yield f"λ (direct) is measured on the tumours but {verb} fragile here; λ (ODE) {reason}."
    else:
        yield f"Of the exponents, use λ (direct), which needs no model; λ (ODE) {reason}."
