"""The methods text of the prediction models, and the TRIPOD+AI checklist."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gliomorph.core.text_format import format_count
from gliomorph.report.blocks import Method, ReportTable, build_table
from gliomorph.report.study_results import StudyResults

REFERENCES = (
    "Zou H, Hastie T. Regularization and variable selection via the elastic net. "
    "J R Stat Soc B 2005;67:301–320.",
    "Riley RD, et al. Minimum sample size for developing a multivariable prediction model: "
    "part II. Stat Med 2019;38:1276–1296.",
    "Vickers AJ, Elkin EB. Decision curve analysis. Med Decis Making 2006;26:565–574.",
    "Collins GS, et al. TRIPOD+AI statement. BMJ 2024;385:e078378.",
)
FOR_AUTHORS = "For the authors to write."
# (Items of the statement, their topic, where the results have it).
CHECKLIST = (
    ("1–4", "Title, abstract, background and objectives", FOR_AUTHORS),
    ("5", "Source and dates of the data", FOR_AUTHORS),
    (
        "6",
        "Setting, eligibility and treatments",
        "Eligibility: the methods text. The rest is yours.",
    ),
    ("7", "Data preparation and quality checks", "cohort.tsv and the methods text"),
    ("8", "Outcome", "prediction_targets.tsv. Add how it was assessed, and any blinding."),
    ("9", "Predictors", "prediction_coefficients.tsv. Add who segmented, and any blinding."),
    ("10", "Sample size", "prediction_targets.tsv: n, events and the required sizes"),
    ("11", "Missing data", "prediction_coefficients.tsv: missing_count; prediction_subjects.tsv"),
    ("12", "Analysis, validation and performance measures", "The methods text"),
    ("13", "Class imbalance", "Not corrected, so that probabilities stay calibrated"),
    ("14", "Fairness", "Not assessed. prediction_subjects.tsv allows it by group."),
    ("15", "Model output", "A probability; no threshold is chosen"),
    ("16", "Training against evaluation data", "baseline.tsv of each run; absent_terms"),
    (
        "17–19",
        "Ethics, open science and patient involvement",
        "run.json has settings and versions.",
    ),
    ("20", "Participants", "prediction_subjects.tsv: left_out; baseline.tsv"),
    ("21", "Patients and events in each analysis", "prediction.tsv: n and events"),
    ("22", "The full model", "model/prediction.json"),
    ("23", "Performance, also across sites", "prediction.tsv and prediction_curves.tsv"),
    ("24", "Model updating", "None: a saved model is never refitted"),
    ("25–27", "Interpretation, limitations and usability", FOR_AUTHORS),
)


def build_checklist() -> ReportTable:
    """Return where the results cover each item of TRIPOD+AI."""
    rows = [dict(zip(("Item", "Topic", "Where"), row, strict=True)) for row in CHECKLIST]
    return build_table("tripod", "TRIPOD+AI checklist", rows, is_collapsed=True)


def describe_methods(study: StudyResults, targets: Sequence[Any]) -> list[Method]:
    """Return the methods text for `targets`, the fitted rows of `prediction_targets.tsv`."""
    if not targets:
        return []
    first, kinds = targets[0], {target["kind"] for target in targets}
    regressions = [name for k, name in (("binary", "logistic"), ("survival", "Cox")) if k in kinds]
    sizes = "; ".join(
        "{target}, {baseline_parameters:.0f} and {full_parameters:.0f}".format(**target)
        for target in targets
    )
    performance = study.tables["prediction"]
    has_sites = pd.notna(performance["value"][performance["evaluation"] == "by_site"]).any()
    repeats = format_count(first["repeats"], "repeat")
    sentences = [
        "Prediction models used each patient's earliest scan with a measurable tumour region.",
        f"They were penalised {' and '.join(regressions)} regressions: a ridge baseline of age, "
        "log(1 + volume) of five regions and any covariates, and a full elastic net (L1 ratio 0.5) "
        "that added the other predictors and penalised the baseline's terms less "
        f"(candidate parameters: {sizes}).",
        "Predictors that varied in fewer than five patients were removed, and the others "
        + ("harmonised by ComBat preserving age, " if first["uses_combat"] else "")
        + "standardised and mean-imputed.",
        "The penalty minimised the deviance in a 5-fold inner cross-validation.",
        f"All of these steps were repeated within each training set of {repeats} "
        f"of a stratified {first['folds']:.0f}-fold cross-validation over patients"
        + (", and of a leave-one-site-out validation." if has_sites else "."),
        "The final models were fitted to all patients, at the median of the selected penalties.",
        "Cross-validated discrimination was computed within folds, and 95% intervals from each "
        "patient's influence on the estimate.",
        "Time-dependent AUC, Brier score and net benefit were weighted by the inverse probability "
        "of censoring." * ("survival" in kinds),
        "Required sample sizes followed Riley's shrinkage criterion, for a Nagelkerke R² of 0.15.",
        "The saved models were applied to the new patients with nothing refitted."
        * study.saved_model,
    ]
    return [Method(" ".join(filter(None, sentences)), references=list(REFERENCES))]
