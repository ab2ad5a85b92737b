"""A saved model's predictors on new patients, with nothing refitted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gliomorph.settings.prediction import PredictionSettings, TargetSettings
from gliomorph.statistics.estimates import REASON_COLUMN
from gliomorph.statistics.prediction.evaluation import Evaluation, build_not_estimable_rows
from gliomorph.statistics.prediction.labels import EvaluationName, ModelName
from gliomorph.statistics.prediction.results import (
    TargetResults,
    build_tables,
    describe_patients,
    describe_target,
)
from gliomorph.statistics.prediction.saved_predictors import SavedTarget, read_saved_targets
from gliomorph.statistics.prediction.targets import extract_target_values, label_patients
from gliomorph.statistics.prediction.training import Predictions
from gliomorph.statistics.survival.external_validation import (
    TRAINING_PATIENT_REASON,
    find_training_patients,
)


def _apply_target(
    saved: SavedTarget,
    target: TargetSettings,
    patients: pd.DataFrame,
    is_scored: pd.Series,
    months: Sequence[int],
    results: TargetResults,
) -> None:
    """Predict the `is_scored` rows of the labelled `patients`, and validate on those included."""
    scored = patients[is_scored]
    is_included = scored["left_out"].isna().to_numpy()
    outputs = {
        model: predictor.predict_patients(scored, saved.settings.covariates)
        for model, predictor in saved.models.items()
    }
    evaluation = Evaluation(
        EvaluationName.EXTERNAL,
        extract_target_values(target, scored[is_included]),
        {
            model: [Predictions(*(values[is_included] for values in predictions))]
            for model, (predictions, _) in outputs.items()
        },
        [np.zeros(is_included.sum())],
        months,
    )
    results.add_evaluation(evaluation)
    for model, (predictions, imputed_terms) in outputs.items():
        results.add_predictions(scored, evaluation, model, [predictions], imputed_terms)
    results.add_patients(patients[~is_scored])
    imputed_lists = [
        [*baseline, *full]
        for baseline, full in zip(
            outputs[ModelName.BASELINE][1], outputs[ModelName.FULL][1], strict=True
        )
    ]
    absent_terms = set.intersection(*map(set, imputed_lists)) if imputed_lists else set()
    results.summary.update(
        external_n=is_included.sum(),
        external_events=evaluation.target.event.sum(),
        absent_terms=" + ".join(sorted(absent_terms)),
    )


def apply_saved_predictors(
    patients: pd.DataFrame, prediction_file: Mapping[str, Any] | None, settings: PredictionSettings
) -> dict[str, pd.DataFrame]:
    """Return the prediction tables, with the saved performance beside the external one.

    `patients` is that of `build_predictor_table`. A target of the same name in `settings` says
    where this cohort has the outcome; otherwise the saved target's column and levels apply.
    """
    prediction_file = prediction_file or {"months": (), "targets": {}}
    saved_targets, overrides = read_saved_targets(prediction_file), settings.resolved_targets
    is_scored, is_training_patient = patients["left_out"].isna(), find_training_patients(patients)
    reasons = patients["left_out"].mask(is_scored & is_training_patient, TRAINING_PATIENT_REASON)
    patients, results_by_target = patients.assign(left_out=reasons), {}
    for name in dict.fromkeys([*saved_targets, *overrides]):
        saved = saved_targets.get(name)
        target = overrides.get(name) or saved_targets[name].settings
        results = results_by_target[name] = TargetResults(describe_target(target))
        if saved is None or bool(saved.settings.positive) != bool(target.positive):
            reason = f"the saved model has no {results.summary['kind']} target named {name}"
            results.summary[REASON_COLUMN] = reason
            results.performance.extend(
                build_not_estimable_rows(EvaluationName.EXTERNAL, bool(target.positive), reason)
            )
            continue
        results.summary.update(saved.summary)
        results.performance.extend(saved.performance)
        if saved.models:
            labelled = label_patients(name, target, patients)
            results.summary.update(describe_patients(labelled))
            results.summary["positive"] = results.summary["positive"] or " or ".join(
                target.positive
            )
            _apply_target(saved, target, labelled, is_scored, prediction_file["months"], results)
    return build_tables(results_by_target)
