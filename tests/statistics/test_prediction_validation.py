"""The nested cross-validation: no leakage, planted and absent effects, and external validation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

from benchmarks import prediction as benchmark
from gliomorph.core.flags import Flag, FlagKind, serialise_flags
from gliomorph.statistics.prediction import training
from gliomorph.statistics.prediction.cross_validation import predict_held_out
from gliomorph.statistics.prediction.dataset import TargetValues
from gliomorph.statistics.prediction.development import (
    build_dataset,
    cross_validate_models,
    develop_predictors,
)
from gliomorph.statistics.prediction.evaluation import build_performance_rows
from gliomorph.statistics.prediction.external import apply_saved_predictors
from gliomorph.statistics.prediction.labels import ModelName
from gliomorph.statistics.prediction.predictors import SHAPE_TERMS, build_predictor_table
from gliomorph.statistics.prediction.preprocessing import Standardiser
from gliomorph.statistics.prediction.targets import label_patients
from prediction_factories import IDH_TARGET, create_inputs, create_prediction_settings, create_table

SETTINGS = create_prediction_settings(idh=IDH_TARGET, survival={})
KEY = ["target", "evaluation", "metric", "model"]


def create_dataset(name, combat=False, **columns):
    settings = create_prediction_settings(combat, idh=IDH_TARGET, survival={})
    target = settings.prediction.resolved_targets[name]
    patients = label_patients(name, target, create_table(60, **columns).patients)
    return build_dataset(patients, target, SHAPE_TERMS, settings)


@pytest.fixture(scope="module")
def study():
    tables, prediction_file = develop_predictors(create_table(150, site=["A", "B"] * 75), SETTINGS)
    return tables, json.loads(json.dumps(prediction_file, allow_nan=False))


@pytest.mark.parametrize(("name", "combat"), [("idh", True), ("survival", False)])
def test_predict_held_out_changing_held_out_patients_leaves_their_model_unchanged(name, combat):
    """Any step that saw the fold (ComBat, imputation, scaling, selection, tuning) would change."""
    dataset = create_dataset(name, combat, site=["A", "B"] * 30)
    dataset.x[::7, 1] = np.nan
    folds = np.where(np.arange(60) < 20, 0, -1)
    is_changed, target = (folds == 0) & (np.arange(60) > 0), dataset.target
    changed = replace(
        dataset,
        x=np.where(is_changed[:, None], 3 * np.nan_to_num(dataset.x) + 50, dataset.x),
        sites=np.where(is_changed, "A", dataset.sites),
        target=TargetValues(
            target.event ^ (folds == 0),
            None if target.time is None else np.where(folds == 0, 1.0, target.time),
        ),
    )
    expected, actual = (
        predict_held_out(each, ModelName.FULL, folds, [365], (0,)) for each in (dataset, changed)
    )
    assert expected.fits[0].coefficients.any()
    np.testing.assert_array_equal(actual.fits[0].coefficients, expected.fits[0].coefficients)
    assert actual.predictions.probability[0] == expected.predictions.probability[0]
    assert (actual.predictions.risk[1:20] != expected.predictions.risk[1:20]).all()


def test_select_penalty_inner_folds_preprocess_only_their_training_rows(monkeypatch):
    dataset, folds, fit_standardiser = (
        create_dataset("idh"),
        np.arange(60) % 3,
        Standardiser.from_dataset,
    )
    seen_ages = []

    def record_fit(rows):
        seen_ages.append(rows.x[:, 0].tolist())
        return fit_standardiser(rows)

    monkeypatch.setattr(Standardiser, "from_dataset", record_fit)
    training.select_penalty(dataset, training.PENALTY_GRIDS[ModelName.BASELINE], folds)
    assert seen_ages == [dataset.x[folds != fold, 0].tolist() for fold in range(3)]


def test_standardiser_with_combat_removes_site_shift_from_held_out_rows():
    dataset = create_dataset("idh", True, site=["A", "B"] * 30)
    dataset.x[::2, dataset.is_harmonised] += 10
    standardiser = Standardiser.from_dataset(dataset.select_rows(np.arange(40)))
    x = standardiser.transform_rows(dataset)[40:]
    assert np.abs(x[::2].mean(axis=0) - x[1::2].mean(axis=0)).max() < 2


@pytest.mark.parametrize(("name", "metric"), [("idh", "auc"), ("survival", "concordance")])
def test_develop_predictors_planted_shape_effect_is_found_and_stable(study, name, metric):
    results = study[0]["prediction"].set_index(KEY).sort_index()
    for evaluation in ("cross_validation", "by_site"):
        assert results["lower"][name, evaluation, metric, "gain"] > 0.05
    assert results["value"].notna().all()
    coefficients = study[0]["prediction_coefficients"].query("target == @name and model == 'full'")
    strongest = coefficients.loc[coefficients["coefficient"].abs().idxmax()]
    assert (strongest["term"], strongest["same_sign_fraction"]) == ("core_sphericity", 1)
    assert (strongest["coefficient"] > 0) == (name == "idh")
    assert not study[0]["prediction_targets"]["is_site_confounded"].any()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_cross_validation_500_noise_features_give_chance_unless_an_effect_is_planted(kind):
    def evaluate_models(effect, seed):
        settings = benchmark.create_settings(kind, 1, seed)
        table = benchmark.create_table(200 if effect else 100, 500, effect, seed)
        evaluation, _ = cross_validate_models(benchmark.create_dataset(table, settings), settings)
        return build_performance_rows(evaluation)[:3]

    null_values = [evaluate_models(0, seed)[1]["value"] for seed in range(6)]
    assert np.mean(null_values) == pytest.approx(0.5, abs=0.06)
    assert evaluate_models(1, 0)[2]["lower"] > 0


def test_cross_validation_same_folds_equals_scikit_learn_grid_search():
    settings = benchmark.create_settings("binary", 1).apply_overrides({"prediction": {"folds": 2}})
    dataset = benchmark.create_dataset(benchmark.create_table(200, 12, 0.8, 0), settings)
    evaluation, _ = cross_validate_models(dataset, settings)
    expected = benchmark.predict_by_grid_search(dataset, ModelName.FULL, evaluation.blocks[0])
    np.testing.assert_allclose(evaluation.predictions[ModelName.FULL][0].risk, expected, atol=0.1)


def test_develop_predictors_site_equal_to_target_is_flagged_without_site_validation():
    subjects, regions = create_inputs(50)
    table = build_predictor_table(subjects.assign(site=subjects["clinical_IDH"]), regions, {})
    tables, _ = develop_predictors(table, create_prediction_settings(idh=IDH_TARGET))
    assert tables["prediction_targets"]["is_site_confounded"].all()
    by_site = tables["prediction"].query("evaluation == 'by_site'")
    assert set(by_site["not_estimable_reason"]) == {
        "a training set has fewer than 5 patients in one class"
    }


def test_develop_predictors_small_cohort_gives_reason_and_saves_no_model():
    tables, prediction_file = develop_predictors(create_table(15), SETTINGS)
    assert tables["prediction"]["not_estimable_reason"].str.startswith("needs 20 patients").all()
    assert len(tables["prediction_subjects"]) == 30
    assert not any(target["models"] for target in prediction_file["targets"].values())
    external = apply_saved_predictors(
        create_table(30).patients, prediction_file, SETTINGS.prediction
    )
    assert external["prediction"]["value"].isna().all()


def test_saved_predictors_on_training_patients_reproduce_apparent_results(study):
    patients = create_table(150).patients
    results = apply_saved_predictors(patients, study[1], SETTINGS.prediction)["prediction"]
    apparent, external = (
        results[results["evaluation"] == name]["value"] for name in ("apparent", "external")
    )
    np.testing.assert_allclose(external, apparent, atol=1e-9)


def test_saved_predictors_new_cohort_equals_manual_calculation_without_training_patients(study):
    flag = serialise_flags([Flag(FlagKind.IN_TRAINING_COHORT, "in training")], "model_flags")
    patients = create_table(90, 1).patients.assign(model_flag_kinds=None)
    patients.loc[:9, list(flag)] = list(flag.values())
    tables = apply_saved_predictors(patients, study[1], create_prediction_settings().prediction)
    new, results = patients[10:], tables["prediction"].set_index(KEY).sort_index()
    risks = {
        name: sum(c["weight"] * new[c["term"]] for c in target["models"]["full"]["columns"])
        for name, target in study[1]["targets"].items()
    }
    auc = roc_auc_score(new["clinical_IDH"] == "Mutant", risks["idh"])
    concordance = concordance_index(new["survival_days"], -risks["survival"], new["event"])
    assert results["value"]["idh", "external", "auc", "full"] == pytest.approx(auc)
    row = results.loc["survival", "external", "concordance", "full"]
    assert (row["value"], row["n"]) == (pytest.approx(concordance), 80)
    error = results.loc["survival", "external", "observed_minus_predicted_12_months", "full"]
    assert abs(error["value"]) < 0.12
    assert tables["prediction_subjects"]["probability"].notna().sum() == 90 * 4


def test_saved_predictors_absent_region_and_outcome_are_reported(study):
    subjects, regions = create_inputs(40, 2)
    regions.loc[regions["region"] == "oedema", ["volume_ml", "df"]] = np.nan
    patients = build_predictor_table(subjects.drop(columns="clinical_IDH"), regions, {}).patients
    settings = create_prediction_settings(mgmt={"positive": "yes"}).prediction
    tables = apply_saved_predictors(patients, study[1], settings)
    targets = tables["prediction_targets"].set_index("target")
    assert targets["absent_terms"]["survival"] == "oedema_log1p_volume"
    assert targets["reasons"]["idh"] == "no IDH value (40)"
    assert "no binary target named mgmt" in targets["not_estimable_reason"]["mgmt"]
    idh = tables["prediction_subjects"].query("target == 'idh'")
    assert pd.notna(idh["probability"]).all()
