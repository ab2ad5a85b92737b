"""The report's section on the prediction models, and a new patient's predictions."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from gliomorph.core.text_format import (
    format_count,
    format_estimate,
    format_interval,
    format_list,
    format_p_clause,
    format_text,
    replace_minus_signs,
    split_terms,
)
from gliomorph.report.blocks import Block, ReportTable, Section, build_table
from gliomorph.report.prediction_methods import build_checklist, describe_methods
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.estimates import REASON_COLUMN
from gliomorph.statistics.prediction.labels import (
    EvaluationName,
    ModelName,
    get_main_metric,
    get_predictor_label,
)
from gliomorph.statistics.survival.design_matrix import format_levels

EVALUATION_TITLES = {
    EvaluationName.APPARENT: "Apparent",
    EvaluationName.CROSS_VALIDATION: "Cross-validated",
    EvaluationName.BY_SITE: "Leave one site out",
    EvaluationName.EXTERNAL: "External",
}
METRIC_LABELS = {
    "auc": "AUC",
    "concordance": "concordance",
    "auc_within_site": "AUC within sites",
    "concordance_within_site": "concordance within sites",
    "calibration_slope": "calibration slope",
    "brier": "Brier score",
    "observed_minus_predicted": "observed minus predicted risk",
    "net_benefit": "net benefit at a threshold of 50%",
}
GROUP_LABELS = {"table": "your features"}
MAX_LISTED_TERMS = 8


def _list_targets(study: StudyResults) -> list[Any]:
    """Return the rows of `prediction_targets.tsv`, with levels such as 1 restored to text."""
    table = study.tables["prediction_targets"]
    levels = {name: format_levels(table[name]) for name in ("column", "positive", "negative")}
    return table.assign(**levels).to_dict("records")


def _get_main_rows(study: StudyResults, target: Any, evaluation: EvaluationName) -> dict[str, Any]:
    """Return the rows of `target`'s AUC or concordance in `evaluation`, by model."""
    table, metric = study.tables["prediction"], get_main_metric(target["kind"] == "binary")
    rows = table[(table["target"] == target["target"]) & (table["evaluation"] == evaluation)]
    return {row["model"]: row for row in rows[rows["metric"] == metric].to_dict("records")}


def _has_value(rows: dict[str, Any]) -> bool:
    return ModelName.GAIN in rows and bool(pd.notna(rows[ModelName.GAIN]["value"]))


def _format_target(target: Any) -> str:
    """Return what `target` predicts and in whom, such as "IDH Mutant, in grade 4"."""
    name = f"{target['column']} {format_text(target['positive'])}".strip()
    return name + (f", in {target['subgroup']}" if format_text(target["subgroup"]) else "")


def _format_terms(cell: Any) -> str:
    labels = list(map(get_predictor_label, split_terms(cell)))
    if (omitted_count := len(labels) - MAX_LISTED_TERMS) > 1:
        labels[MAX_LISTED_TERMS:] = [f"{omitted_count} more"]
    return format_list(labels)


def _format_gain(row: Any) -> str:
    value = replace_minus_signs(f"{row['value']:+z.3f}")
    return f"{value} (95% CI {format_interval(row['lower'], row['upper'], '.3f')})"


def _judge_gain(row: Any) -> str:
    if row["lower"] > 0:
        return "better than the baseline"
    return "worse than the baseline" if row["upper"] < 0 else "no detectable gain"


def _get_lead_evaluation(study: StudyResults) -> EvaluationName:
    return EvaluationName.EXTERNAL if study.saved_model else EvaluationName.CROSS_VALIDATION


def _describe_target(study: StudyResults, target: Any) -> str:
    """Return a paragraph that leads with the gain of `target`'s full model over its baseline."""
    name = _format_target(target)
    if reason := format_text(target[REASON_COLUMN]):
        return f"There is no model of {name}: {reason}."
    rows = _get_main_rows(study, target, _get_lead_evaluation(study))
    gain, baseline, full = (
        rows[key] for key in (ModelName.GAIN, ModelName.BASELINE, ModelName.FULL)
    )
    metric, exclusions = METRIC_LABELS[gain["metric"]], format_text(target["reasons"])
    exclusions = f" Left out: {exclusions}." if exclusions else ""
    if not _has_value(rows):
        return f"The model of {name} was not validated ({gain[REASON_COLUMN]}).{exclusions}"
    groups = format_list(GROUP_LABELS.get(group, group) for group in split_terms(target["groups"]))
    covariates = format_list(["age", "the regions' volumes", *split_terms(target["covariates"])])
    cases = format_count(gain["events"], "event")
    if target["kind"] == "binary":
        cases = f"{gain['events']:.0f} {target['positive']}, the others {target['negative']}"
    return (
        f"For {name}, adding {groups or 'the chosen measures'} to {covariates} changes the "
        f"{EVALUATION_TITLES[gain['evaluation']].lower()} {metric} by {_format_gain(gain)}: "
        f"{_judge_gain(gain)}. The baseline has {format_estimate(baseline)} and the full model "
        f"{format_estimate(full)}, in {gain['n']:.0f} patients ({cases}).{exclusions}"
    )


def _build_headline(study: StudyResults) -> str:
    clauses = []
    for target in _list_targets(study):
        if _has_value(rows := _get_main_rows(study, target, _get_lead_evaluation(study))):
            gain = rows[ModelName.GAIN]
            notes = [_judge_gain(gain), *["confounded with site"] * _is_confounded(study, target)]
            metric = METRIC_LABELS[gain["metric"]]
            clauses.append(
                f"{_format_target(target)}, {metric} {_format_gain(gain)}, {' and '.join(notes)}"
            )
    source = "on the new patients" if study.saved_model else "in cross-validation"
    prefix = f"Gain of the prediction models over age and volumes, {source}"
    return f"{prefix}: {'; '.join(clauses)}." if clauses else ""


def _is_confounded(study: StudyResults, target: Any) -> bool:
    """Return True if site explains `target` in this study's own patients."""
    is_confounded = target["is_site_confounded"]
    return not study.saved_model and bool(pd.notna(is_confounded) and is_confounded)


def _iterate_cautions(study: StudyResults) -> Iterator[str]:
    confounded, small_cohorts = [], []
    names_by_absent_terms: dict[str, list[str]] = {}
    for target in _list_targets(study):
        name = _format_target(target)
        if _is_confounded(study, target):
            rows = _get_main_rows(study, target, EvaluationName.BY_SITE)
            by_site = format_estimate(rows[ModelName.FULL]) or "not estimable"
            confounded.append(
                f"{name} ({target['site_fraction']:.0%} of its variance, "
                f"{format_p_clause(target['site_p'])}; with one site left out at a time, "
                f"{METRIC_LABELS[rows[ModelName.FULL]['metric']]} {by_site})"
            )
        if target["n"] < target["full_required_n"]:
            small_cohorts.append(
                f"{name} has {target['n']:.0f} patients and needs about "
                f"{target['full_required_n']:.0f} ({target['baseline_required_n']:.0f} for the "
                "baseline)"
            )
        if absent := _format_terms(target["absent_terms"]):
            names_by_absent_terms.setdefault(absent, []).append(name)
    for absent, names in names_by_absent_terms.items():
        yield (
            f"No new patient has a value for {absent}. The models of {format_list(names)} used the "
            "first cohort's means instead, so they were not applied as they were developed."
        )
    if confounded:
        yield (
            f"Site is confounded with {format_list(confounded)}. A model may then recognise the "
            "site instead of the tumour."
        )
    if small_cohorts:
        yield (
            "The development cohort is too small for its models by Riley's criterion, so their "
            f"coefficients and probabilities are unstable: {'; '.join(small_cohorts)}."
        )


def _build_performance_table(study: StudyResults, target: Any) -> ReportTable:
    """Return every metric of `target`, with a column per evaluation."""
    table = study.tables["prediction"]
    table = table[table["target"] == target["target"]]
    titles = {k: v for k, v in EVALUATION_TITLES.items() if k in set(table["evaluation"])}
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for row in table.to_dict("records"):
        metric, suffix = row["metric"], ""
        if pd.notna(row["months"]):
            suffix = f" at {row['months']:.0f} months"
            metric = metric.removesuffix(f"_{row['months']:.0f}_months")
        cells = {"Metric": METRIC_LABELS[metric] + suffix, "Model": row["model"]}
        cells = rows.setdefault(
            (row["metric"], row["model"]), cells | dict.fromkeys(titles.values(), "")
        )
        cells[titles[row["evaluation"]]] = format_estimate(row, format_spec=".3f") or row["note"]
    note = "With 95% intervals. Apparent results come from the training patients, and are too good."
    title = f"Prediction of {_format_target(target)}"
    return build_table(
        f"prediction-{target['target']}", title, rows.values(), note, is_collapsed=True
    )


def _build_cox_concordance_table(study: StudyResults) -> ReportTable:
    """Return the cross-validated concordance of the Cox models in `statistics.models`."""
    rows = [
        {
            "Model": row["model"],
            "Outcome": row["outcome"],
            "Terms": _format_terms(row["terms"]),
            "Concordance": format_estimate(row) or row["note"],
            "Events/patients": f"{row['events']:.0f}/{row['n']:.0f}",
        }
        for row in (
            study.select_model_rows("model_concordance").to_dict("records")
            if "model_concordance" in study.tables
            else []
        )
    ]
    note = "With 95% intervals, from 3 repeats of 5 folds. Patients are compared within strata."
    return build_table("model-concordance", "Your Cox models, cross-validated", rows, note)


def build_section(study: StudyResults) -> Section | None:
    """Return the report's section, or None if the study has no cross-validated model."""
    cox_table = _build_cox_concordance_table(study)
    if "prediction" not in study.tables:
        return Section("prediction", "Prediction", tables=[cox_table]) if cox_table.rows else None
    targets = _list_targets(study)
    fitted = [target for target in targets if pd.isna(target[REASON_COLUMN])]
    return Section(
        "prediction",
        "Prediction",
        headline=_build_headline(study),
        cautions=list(_iterate_cautions(study)),
        paragraphs=[_describe_target(study, target) for target in targets],
        tables=[
            *(_build_performance_table(study, each) for each in fitted),
            cox_table,
            build_checklist(),
        ],
        figures=["prediction", "prediction_coefficients"],
        methods=describe_methods(study, fitted),
    )


def _format_prediction(rows: pd.DataFrame) -> str:
    """Return one patient's probability of a binary target, or survival at each time point."""
    if rows["months"].isna().all():
        return f"{rows['probability'].iloc[0]:.0%}"
    rows = rows.dropna(subset="probability")
    pairs = zip(rows["probability"], rows["months"], strict=True)
    return ", ".join(f"{1 - risk:.0%} at {month:.0f} months" for risk, month in pairs)


def build_patient_block(study: StudyResults, patient: str) -> Block | None:
    """Return `patient`'s predictions beside each model's validated performance, or None."""
    if "prediction_subjects" not in study.tables:
        return None
    patient_rows = study.group_rows("prediction_subjects", "patient").get(patient, [])
    table = pd.DataFrame(patient_rows, columns=study.tables["prediction_subjects"].columns)
    table = table.dropna(subset="risk")
    rows, imputed, is_too_small = [], [], False
    for target in _list_targets(study):
        predictions = table[table["target"] == target["target"]]
        if predictions.empty:
            continue
        validated = _get_main_rows(study, target, EvaluationName.CROSS_VALIDATION)
        row = {"Probability of": _format_target(target)}
        if target["kind"] == "survival":
            state = "alive" if target["column"] == "survival" else f"free of {target['column']}"
            row = {"Probability of": _format_target(target | {"column": f"being {state}"})}
        is_too_small |= target["n"] < target["full_required_n"]
        for model, title in ((ModelName.BASELINE, "Baseline"), (ModelName.FULL, "Full model")):
            prediction = _format_prediction(predictions[predictions["model"] == model])
            metric = METRIC_LABELS[validated[model]["metric"]]
            row[title] = f"{prediction}; {metric} {format_estimate(validated[model])}"
        rows.append(row)
        imputed += [term for cell in predictions["imputed"] for term in split_terms(cell)]
    if not rows:
        return None
    source = "the saved model" if study.saved_model else "models fitted without this patient"
    note = f"By {source}, each with its cross-validated performance. For research only."
    if is_too_small:
        note += " The models come from too few patients, so the probabilities are unstable."
    if imputed:
        note += (
            f" Missing, and set to the mean: {_format_terms(' + '.join(dict.fromkeys(imputed)))}."
        )
    return Block("Predictions", [note], build_table("predictions", "", rows))
