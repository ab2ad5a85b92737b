"""Findings on a saved model: its external validation and its limits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from gliomorph.core.flags import deserialise_flags
from gliomorph.core.measures import TESTED_MEASURES
from gliomorph.core.text_format import (
    format_count,
    format_estimate,
    format_list,
    format_term_labels,
    split_terms,
)
from gliomorph.core.training_cohort import MIN_GROUP_SIZE
from gliomorph.report.blocks import (
    FlowStep,
)
from gliomorph.report.cox_tables import format_model_name
from gliomorph.report.flags import FLAG_DESCRIPTIONS
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.estimates import REASON_COLUMN
from gliomorph.statistics.survival.risk_models import REFERENCE_MODEL


def iterate_validated_models(study: StudyResults) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each saved Cox model's outcome, name and `validation.tsv` rows by statistic."""
    if "validation" in study.tables:
        for (outcome, model), rows in study.tables["validation"].groupby(
            ["outcome", "model"], sort=False
        ):
            yield str(outcome), str(model), {r["statistic"]: r for r in rows.to_dict("records")}


def format_saved_terms(row: Any) -> str:
    """Return the terms and strata of the saved model in `row`, as text."""
    strata = format_term_labels(row.get("strata"))
    return format_term_labels(row["terms"]) + (f" (stratified by {strata})" if strata else "")


def assess_concordance(row: Any) -> str:
    """Return how the concordance interval of `row` compares with 0.5, as text."""
    if row["upper"] < 0.5:
        return "worse than chance"
    return "better than chance" if row["lower"] > 0.5 else "not detectably better than chance"


def _get_pooled_note(rows: Mapping[str, Any]) -> str:
    """Return the note on patients who got a pooled baseline hazard, or "" if none did."""
    row = rows.get("pooled_baseline")
    return str(row["note"]) if row and row["value"] > 0 else ""


def assess_calibration(rows: Mapping[str, Any]) -> str:
    """Return the detected miscalibration of one model, from its `rows` by statistic.

    The slope tests differences between patients; observed survival tests the overall level.
    """
    slope = rows["calibration_slope"]
    pairs = [
        (rows[name.replace("observed", "predicted")]["value"], observed)
        for name, observed in rows.items()
        if name.startswith("observed_")
    ]
    faults = {
        "exaggerates differences in risk": slope["upper"] < 1,
        "understates differences in risk": slope["lower"] > 1,
        "predicts better outcomes than were seen": any(
            predicted > observed_row["upper"] for predicted, observed_row in pairs
        ),
        "predicts worse outcomes than were seen": any(
            predicted < observed_row["lower"] < 1 for predicted, observed_row in pairs
        ),
    }
    detected = [fault for fault, present in faults.items() if present]
    verdict = "; ".join(detected) or "not detectably miscalibrated"
    return f"{verdict} ({note})" if (note := _get_pooled_note(rows)) else verdict


def _advise_strata(rows: Mapping[str, Any]) -> str:
    """Return the remedy for a pooled baseline in one model's `rows`, or "" if it has none."""
    strata = format_term_labels(rows["concordance"].get("strata"))
    advice = f"Give each patient's {strata} in the clinical table to judge calibration fairly."
    return advice if _get_pooled_note(rows) else ""


def describe_overlap(study: StudyResults) -> str:
    """Return whether patients of the training cohort were excluded from validation."""
    if study.overlap_checked:
        return "Patients whom the model was trained on are left out."
    return (
        "Overlap with the saved model's patients was not checked, because the study that made it "
        "was not found beside the model. Any patient in both cohorts flatters the results."
    )


def describe_calibration_remedy(study: StudyResults) -> str:
    """Return the distinct remedies for the saved models' pooled baselines, or "" for none."""
    advice = (_advise_strata(rows) for _, _, rows in iterate_validated_models(study))
    return " ".join(dict.fromkeys(filter(None, advice)))


def _group_models_by_reason(study: StudyResults, rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield a phrase that names the models, and their shared `reason`."""
    for (outcome, reason), names in rows.groupby(["outcome", "reason"], sort=False)["model"]:
        noun = "Cox model" if len(names) == 1 else "Cox models"
        suffix = f" for {outcome}" if len(study.outcomes) > 1 else ""
        yield f"{noun} {format_list(map(format_model_name, names))}{suffix}", str(reason)


def _describe_unsaved_models(study: StudyResults) -> Iterator[str]:
    if "validation" in study.tables:
        table = study.tables["validation"]
        rows = table[table["statistic"] == "not_saved"].rename(columns={"note": "reason"})
    else:
        rows = study.tables.get("unsaved_models", pd.DataFrame())
    if len(rows):  # A default measure that no scan has, such as λ (ODE) for masks, is no loss.
        absent = [
            f"adjusted_{name}"
            for name in TESTED_MEASURES
            if not study.has_values(name) and name not in study.settings.statistics.measures
        ]
        rows = rows[~rows["model"].isin(absent)]
    if len(rows):
        groups = [f"{names} ({reason})" for names, reason in _group_models_by_reason(study, rows)]
        yield f"Not saved for validation: {'; '.join(groups)}."


def _describe_unvalidated_models(study: StudyResults) -> Iterator[str]:
    """Yield a sentence for each saved model that has no concordance."""
    table = study.tables["validation"]
    if table["statistic"].isna().all():
        yield f"The saved model could not be validated: {table[REASON_COLUMN].iloc[0]}."
        return
    rows = table[(table["statistic"] == "concordance") & table["value"].isna()]
    rows = rows.dropna(subset="terms").rename(columns={REASON_COLUMN: "reason"})
    for names, reason in _group_models_by_reason(study, rows):
        yield f"The saved {names} could not be validated: {reason}."


def describe_model_limits(study: StudyResults) -> Iterator[str]:
    """Yield the findings on models that were not saved or validated, or are unsafe to publish."""
    if "validation" in study.tables:
        yield from _describe_unvalidated_models(study)
    yield from _describe_unsaved_models(study)
    if not study.saved_model and study.has_values("lambda"):
        patient_count = study.subjects.dropna(subset="lambda")["patient"].nunique()
        if patient_count < MIN_GROUP_SIZE:
            yield (
                f"The saved model's networks were fitted to fewer than {MIN_GROUP_SIZE} patients "
                "and can reproduce their scans. Do not publish them."
            )


def _select_reference_rows(models: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
    """Return the rows of `REFERENCE_MODEL` in `models`, or of the first model without it."""
    return models.get(REFERENCE_MODEL, next(iter(models.values())))


def _describe_caveats(models: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield one outcome's calibration and exclusions, from its rows by model and statistic."""
    reference = _select_reference_rows(models)
    if pd.notna(reference["calibration_slope"]["value"]):
        yield f"Calibration: {assess_calibration(reference)}."
    elif note := _get_pooled_note(reference):
        yield f"{note}."
    yield from filter(None, [_advise_strata(reference)])
    names_by_note: dict[str, list[str]] = {}
    for name, rows in models.items():
        if (row := rows["left_out"])["value"]:
            names_by_note.setdefault(row["note"], []).append(name)
    for note, names in names_by_note.items():
        scope = (
            "" if len(names) == len(models) else f" of {format_list(map(format_model_name, names))}"
        )
        yield f"Left out{scope}: {note}."


def summarise_validation(study: StudyResults) -> Iterator[str]:
    """Yield the summary sentences on the saved model's validation and limits."""
    yield from _summarise_validated_models(study)
    if not study.overlap_checked:
        yield describe_overlap(study)
    yield from describe_model_limits(study)


def _summarise_validated_models(study: StudyResults) -> Iterator[str]:
    """Yield, per outcome, the reference model's concordance and any model that exceeds it."""
    models = [
        item
        for item in iterate_validated_models(study)
        if pd.notna(item[2]["concordance"]["value"])
    ]
    for outcome in dict.fromkeys(outcome for outcome, _, _ in models):
        outcome_models = {
            name: rows for model_outcome, name, rows in models if model_outcome == outcome
        }
        reference = _select_reference_rows(outcome_models)["concordance"]
        verdict = (
            f"With nothing refitted, the saved model of {format_saved_terms(reference)} ranked the "
            f"{outcome} of {format_count(reference['n'], 'new patient')} "
            f"{assess_concordance(reference)}: "
            f"concordance {format_estimate(reference)}, where chance is 0.5."
        )
        yield " ".join([verdict, *_describe_caveats(outcome_models)])
        gains = [
            rows["concordance_gain"]
            for rows in outcome_models.values()
            if "concordance_gain" in rows
        ]
        # Models with different names can have the same terms.
        gains_by_terms = {frozenset(split_terms(gain["terms"])): gain for gain in reversed(gains)}
        gains_by_terms.pop(frozenset(split_terms(reference["terms"])), None)
        gains = list(gains_by_terms.values())[::-1]
        baseline = f"that of {format_term_labels(reference['terms'])}"
        for gain in (better := [gain for gain in gains if gain["lower"] > 0]):
            yield (
                f"The saved model of {format_saved_terms(gain)} ranked {outcome} better than "
                f"{baseline}, by {format_estimate(gain)}."
            )
        if gains and not better:
            yield f"No other saved model ranked {outcome} detectably better than {baseline}."


def describe_percentiles(study: StudyResults) -> Iterator[str]:
    """Yield the size of the saved model's reference cohort, or why it has no percentiles."""
    if study.subjects.filter(like="_percentile").empty:
        yield f"There are no percentiles: they need {2 * MIN_GROUP_SIZE} reference patients."
    else:
        yield f"The saved model ranks each scan among its {study.reference_count} reference scans."


def describe_model_flags(study: StudyResults) -> Iterator[str]:
    """Yield the number of scans with each flag of the saved model, if there are any."""
    rows = study.subjects.to_dict("records")
    counts = Counter(flag.kind for row in rows for flag in deserialise_flags(row, "model_flags"))
    if parts := [
        f"{format_count(count, 'scan')} as “{FLAG_DESCRIPTIONS[kind].name.lower()}”"
        for kind, count in counts.items()
    ]:
        yield f"The saved model flagged {format_list(parts)}: see Quality control."


def build_flow_steps(study: StudyResults) -> Iterator[FlowStep]:
    """Yield, per outcome, how many patients with that outcome validated the reference model."""
    models_by_outcome: dict[str, dict[str, Any]] = {}
    for outcome, name, rows in iterate_validated_models(study):
        if pd.notna(rows["concordance"]["value"]):
            models_by_outcome.setdefault(outcome, {})[name] = rows
    for outcome, models in models_by_outcome.items():
        reference = _select_reference_rows(models)
        excluded = reference["left_out"]
        yield FlowStep(
            format_count(reference["concordance"]["n"], "patient"),
            f"in the validation of {outcome}",
            f"Left out of {excluded['n']:.0f}: {excluded['note']}" if excluded["value"] else "",
        )
