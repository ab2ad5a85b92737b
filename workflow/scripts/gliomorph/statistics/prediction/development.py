"""Development of the prediction models on one cohort, with their internal validation."""

from collections.abc import Mapping, Sequence
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import get_column_name
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.settings import Settings
from gliomorph.settings.prediction import TargetSettings
from gliomorph.statistics.estimates import REASON_COLUMN
from gliomorph.statistics.prediction import diagnostics
from gliomorph.statistics.prediction.cross_validation import (
    TRAINING_ONLY,
    HeldOutRun,
    assign_site_folds,
    draw_repeated_folds,
    predict_held_out,
)
from gliomorph.statistics.prediction.dataset import PredictionDataset, list_selected_terms
from gliomorph.statistics.prediction.evaluation import Evaluation, build_not_estimable_rows
from gliomorph.statistics.prediction.labels import EvaluationName, ModelName
from gliomorph.statistics.prediction.predictors import (
    PredictorTable,
    encode_columns,
    list_baseline_terms,
    list_candidate_terms,
    list_encoded_columns,
)
from gliomorph.statistics.prediction.results import (
    TargetResults,
    build_tables,
    describe_patients,
    describe_target,
)
from gliomorph.statistics.prediction.saved_predictors import convert_to_json, serialise_model
from gliomorph.statistics.prediction.targets import (
    extract_target_values,
    label_patients,
    validate_target,
)
from gliomorph.statistics.prediction.training import PENALTY_GRIDS, Predictions, fit_model

MIN_PATIENTS = 20
MIN_EFFECTIVE_COUNT = 10  # Events, or patients in the smaller class.
RunsByModel = Mapping[ModelName, Sequence[HeldOutRun]]


def build_dataset(
    patients: pd.DataFrame, target: TargetSettings, candidates: Sequence[str], settings: Settings
) -> PredictionDataset:
    """Return the dataset of the included, labelled `patients`, with the terms `candidates`."""
    baseline, statistics = list_baseline_terms(target), settings.statistics
    terms = list(dict.fromkeys([*baseline, *candidates]))
    columns = list_encoded_columns(patients, terms, statistics.categorical_columns)
    clinical_terms = {"age", *map(get_column_name, target.covariates)}
    is_imaging = np.array([level is None and term not in clinical_terms for term, level in columns])
    return PredictionDataset(
        encode_columns(patients, columns),
        columns,
        is_baseline=np.array([column.term in baseline for column in columns]),
        is_harmonised=is_imaging & statistics.combat,
        sites=patients["site"].to_numpy(object),
        target=extract_target_values(target, patients),
    )


def _get_days(settings: Settings) -> list[float]:
    return [month * DAYS_PER_MONTH for month in settings.prediction.months]


def _run_folds(
    dataset: PredictionDataset, name: EvaluationName, repeats: Sequence[Array], settings: Settings
) -> RunsByModel:
    """Return both models' held-out predictions for each fold assignment in `repeats`."""
    return {
        model: [
            predict_held_out(
                dataset.select_model_columns(model),
                model,
                folds,
                _get_days(settings),
                (settings.seed, str(name), repeat),
            )
            for repeat, folds in enumerate(repeats)
        ]
        for model in PENALTY_GRIDS
    }


def cross_validate_models(
    dataset: PredictionDataset, settings: Settings
) -> tuple[Evaluation, RunsByModel]:
    """Run the repeated nested cross-validation, with the same folds for both models."""
    name, prediction = EvaluationName.CROSS_VALIDATION, settings.prediction
    event = dataset.target.event
    folds = draw_repeated_folds(event, prediction.folds, prediction.repeats, settings.seed)
    runs = _run_folds(dataset, name, folds, settings)
    predictions = {model: [run.predictions for run in runs[model]] for model in runs}
    return Evaluation(name, dataset.target, predictions, folds, prediction.months), runs


def validate_by_site(dataset: PredictionDataset, settings: Settings) -> Evaluation:
    """Predict each site from the others. Sites are pooled, since many have only one class."""
    name, folds = EvaluationName.BY_SITE, assign_site_folds(dataset.sites)
    rows = folds != TRAINING_ONLY
    predictions = {
        model: [Predictions(*(values[rows] for values in run.predictions))]
        for model, [run] in _run_folds(dataset, name, [folds], settings).items()
    }
    target, blocks = dataset.target.select_rows(rows), [np.zeros(rows.sum())]
    return Evaluation(name, target, predictions, blocks, settings.prediction.months, folds[rows])


def _require_sample_size(dataset: PredictionDataset) -> None:
    """Raise NotEstimable for too few patients. The reason is published, so it has no count."""
    if len(dataset.x) < MIN_PATIENTS or dataset.target.effective_count < MIN_EFFECTIVE_COUNT:
        detail = "in each class" if dataset.target.time is None else "with an event"
        raise NotEstimable(f"needs {MIN_PATIENTS} patients, {MIN_EFFECTIVE_COUNT} of them {detail}")


def _develop_models(
    dataset: PredictionDataset, patients: pd.DataFrame, settings: Settings, results: TargetResults
) -> dict[str, Any]:
    """Fit and validate both models, add their rows to `results`, and return them serialised."""
    _require_sample_size(dataset)
    cross_validation, runs = cross_validate_models(dataset, settings)
    saved_models, apparent = {}, {}
    for model in PENALTY_GRIDS:
        subset = dataset.select_model_columns(model)
        fold_fits = [fold_fit for run in runs[model] for fold_fit in run.fits]
        # One more tuning run could by chance select a penalty unlike those that were validated.
        penalty = median_high(fold_fit.penalty for fold_fit in fold_fits)
        fit = fit_model(subset, model, penalty, _get_days(settings))
        saved_models[str(model)] = serialise_model(subset.columns, fit)
        apparent[model] = [fit.predict_rows(subset)]
        rows = diagnostics.build_coefficient_rows(subset, fit, fold_fits)
        results.coefficients.extend(row | {"model": model} for row in rows)
        is_imputed = np.isnan(subset.x) & np.any([each.coefficients for each in fold_fits], axis=0)
        imputed_terms = [list_selected_terms(subset.columns, row) for row in is_imputed]
        repeats = cross_validation.predictions[model]
        results.add_predictions(patients, cross_validation, model, repeats, imputed_terms)
        parameter_count = int(np.count_nonzero(fit.standardiser.inverse_scales))
        required_count = diagnostics.compute_required_sample_size(dataset.target, parameter_count)
        results.summary[f"{model}_parameters"] = parameter_count
        results.summary[f"{model}_required_n"] = required_count
        results.summary[f"{model}_penalty"] = fit.penalty
        if model == ModelName.FULL:
            results.summary["selected_parameters"] = np.count_nonzero(fit.coefficients)
    results.summary.update(diagnostics.assess_site_confounding(dataset))
    results.summary.update(n=len(patients), events=dataset.target.event.sum())

    blocks, months = [np.zeros(len(patients))], settings.prediction.months
    results.add_evaluation(
        Evaluation(EvaluationName.APPARENT, dataset.target, apparent, blocks, months)
    )
    results.add_evaluation(cross_validation)
    try:
        results.add_evaluation(validate_by_site(dataset, settings))
    except NotEstimable as reason:
        is_binary = dataset.target.time is None
        results.performance.extend(
            build_not_estimable_rows(EvaluationName.BY_SITE, is_binary, reason)
        )
    return saved_models


def develop_predictors(
    table: PredictorTable, settings: Settings
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Return the prediction tables by name, and the content of `prediction.json`."""
    prediction, inputs = settings.prediction, {}
    for name, target in prediction.resolved_targets.items():  # Any error precedes the first fit.
        validate_target(name, target, table.patients)
        candidates = list_candidate_terms(target, table)
        inputs[name] = target, candidates, label_patients(name, target, table.patients)

    results_by_target, saved_targets = {}, {}
    for name, (target, candidates, patients) in inputs.items():
        groups = [g for g, terms in table.terms_by_group.items() if set(terms) & set(candidates)]
        results = results_by_target[name] = TargetResults(describe_target(target))
        results.summary.update(folds=prediction.folds, repeats=prediction.repeats)
        results.summary.update(groups=" + ".join(groups), uses_combat=settings.statistics.combat)
        included, models = patients[patients["left_out"].isna()], {}
        try:
            dataset = build_dataset(included, target, candidates, settings)
            models = _develop_models(dataset, included, settings, results)
        except NotEstimable as reason:
            results.summary[REASON_COLUMN] = str(reason)
            results.add_patients(included)
            results.performance.extend(
                build_not_estimable_rows(
                    EvaluationName.CROSS_VALIDATION, bool(target.positive), reason
                )
            )
        results.add_patients(patients[patients["left_out"].notna()])
        saved_targets[name] = {
            "settings": target.model_dump(mode="json"),
            "models": models,
            "summary": convert_to_json(results.summary),
            "performance": list(map(convert_to_json, results.performance)),
        }
        results.summary.update(describe_patients(patients))
        results.summary.update(n=len(included), events=included["event"].sum())
    return build_tables(results_by_target), {"months": prediction.months, "targets": saved_targets}
