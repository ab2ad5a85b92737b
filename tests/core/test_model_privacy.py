"""Attempts to recover IDs and single patients from a saved model."""

import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from safetensors.numpy import load_file
from scipy.stats import percentileofscore

from cohort_factories import create_cohort, create_statistics_settings
from gliomorph import api
from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.files import read_json, write_json
from gliomorph.core.flags import FlagKind
from gliomorph.core.measures import RANKED_MEASURES
from gliomorph.core.saved_model import MANIFEST, STORED_SECTIONS, write_manifest
from gliomorph.core.tables import read_table
from gliomorph.core.training_cohort import RECORD_PATH, write_training_cohort
from gliomorph.statistics.distribution_summary import compute_group_means, interpolate_percentile
from gliomorph.statistics.prediction.dataset import PredictionDataset, TargetValues
from gliomorph.statistics.prediction.development import develop_predictors
from gliomorph.statistics.prediction.predictors import build_predictor_table
from gliomorph.statistics.prediction.preprocessing import Standardiser
from gliomorph.statistics.prediction.saved_predictors import read_saved_targets
from gliomorph.statistics.reference_cohort import (
    add_reference_columns,
    build_reference_table,
    compare_with_reference,
    count_scans_by_grade,
    save_reference,
)
from gliomorph.statistics.survival.risk_models import build_survival_file, read_risk_models
from helpers import AFFINE, BRATS_LABELS, ROOT, run_snakemake, write_subject
from prediction_factories import IDH_TARGET, create_inputs, create_prediction_settings

FORMAT_2_DIRECTORY = ROOT / "tests/data/model-format-2"
SETTINGS = create_statistics_settings(
    measures="roughness", models={"mine": ["age", "histology", "KPS"]}
)
PATIENT_COUNT = 41


def iterate_leaves(node):
    """Yield every key and scalar of a JSON document."""
    if isinstance(node, dict | list):
        for child in [*node, *node.values()] if isinstance(node, dict) else node:
            yield from iterate_leaves(child)
    else:
        yield node


def read_json_leaves(model_directory, leaf_type):
    leaves = iterate_leaves([read_json(path) for path in model_directory.glob("*.json")])
    return {leaf for leaf in leaves if isinstance(leaf, leaf_type)}


def recover_identifiers(model_directory, candidates):
    """Return the candidates stored as text, or hashed with any stored string as the salt."""
    strings = read_json_leaves(model_directory, str)
    content = b" ".join(path.read_bytes() for path in model_directory.iterdir())
    prefixes = {string[:12] for string in strings}
    return {
        candidate
        for candidate in candidates
        if candidate.encode() in content
        or any(
            hashlib.sha256(f"{salt}{text}".encode()).hexdigest()[:12] in prefixes
            for salt in ["", *strings, *(f"{string} " for string in strings)]
            for text in (candidate, candidate.casefold())
        )
    }


def recover_values(model_directory, true_values):
    """Return the patients' `true_values` that occur in a JSON file or the reference file."""
    arrays = load_file(model_directory / "reference.safetensors").values()
    stored = np.r_[list(read_json_leaves(model_directory, float)), *map(np.ravel, arrays)]
    return [value for value in true_values if np.isclose(stored, value, rtol=2e-7, atol=0).any()]


def create_checks(patients):
    rng = np.random.default_rng(0)
    return [
        ScanCheckResult(
            subject,
            has_images=True,
            fingerprint=rng.bytes(8).hex(),
            brain_spread_mm=rng.normal(35, 1, 3).tolist(),
            brain_tilt=rng.normal(0, 0.05, 3).tolist(),
        )
        for subject in patients["subject"]
    ]


@pytest.fixture(scope="module")
def patients():
    """Patient 0 alone has a rare histology. Patient 1 alone has grade 2 and lacks KPS."""
    rng, ids = np.random.default_rng(1), [f"MRN{4200 + i}" for i in range(PATIENT_COUNT)]
    return create_cohort(
        PATIENT_COUNT,
        subject=ids,
        patient=ids,
        grade=["G3", "G2", "G4", *["G3", "G4"] * 19],
        clinical_histology=["angiocentric", *["astro", "astro", "oligo", "oligo"] * 10],
        clinical_KPS=[70, np.nan, *rng.normal(80, 10, PATIENT_COUNT - 2)],
        age=[50.3, 81.4, *rng.normal(60, 10, PATIENT_COUNT - 2)],
        latent_distance=rng.gamma(9, 1, PATIENT_COUNT),
    ).assign(event=1)


def create_predictor_table(patients):
    """Patient 2 alone has a rare site and a non-zero `marker`. Patient 1 lacks IDH."""
    _, regions = create_inputs(PATIENT_COUNT)
    idh = np.where(patients["age"] < 60, "mutant", "wildtype").astype(object)
    idh[1], is_rare = None, np.arange(PATIENT_COUNT) == 2
    subjects = patients.assign(clinical_IDH=idh, site=np.where(is_rare, "St Elsewhere", "A"))
    regions["subject"] = np.repeat(patients["subject"].to_numpy(), 5)
    features = patients[["subject"]].assign(marker=7.25 * is_rare)
    return build_predictor_table(subjects, regions, {"table": features})


def build_prediction_file(patients):
    covariates = {"covariates": ["histology", "grade", "site"]}
    settings = create_prediction_settings(idh=IDH_TARGET | covariates, survival=covariates)
    return develop_predictors(create_predictor_table(patients), settings)[1]


@pytest.fixture(scope="module")
def model_directory(patients, tmp_path_factory):
    directory, checks = tmp_path_factory.mktemp("results") / "model", create_checks(patients)
    save_reference(directory / "reference.safetensors", patients, checks)
    write_json(directory / "survival.json", build_survival_file(patients, SETTINGS))
    write_json(directory / "prediction.json", build_prediction_file(patients))
    write_manifest(
        directory,
        ["reference", "survival", "prediction"],
        settings=SETTINGS.model_dump(mode="json", include=set(STORED_SECTIONS)),
        synthetic=False,
        verdicts=[],
        reference_scan_count=PATIENT_COUNT,
    )
    write_training_cohort(
        directory.parent / RECORD_PATH,
        directory / MANIFEST,
        patients["patient"],
        [check.fingerprint for check in checks],
        patients[list(RANKED_MEASURES)].to_dict("list"),
    )
    return directory


def test_recovery_format_2_finds_ids_masks_and_values():
    candidates = [f"Synthetic_{number:03}" for number in range(40)]
    assert len(recover_identifiers(FORMAT_2_DIRECTORY, candidates)) == 18
    mask = generate_phantom(3, 3.0, 0)["seg"]
    row = api.score_mask(FORMAT_2_DIRECTORY, mask, BRATS_LABELS, AFFINE * [0.75, 0.75, 0.75, 1])
    assert row["model_flag_kinds"] == FlagKind.IN_TRAINING_COHORT
    true_values = [row["volume_ml"], row["df"], row["roughness"]]
    assert recover_values(FORMAT_2_DIRECTORY, true_values) == true_values


def test_recovery_current_format_finds_no_identifier_or_value(patients, model_directory):
    checks = create_checks(patients)
    candidates = [*patients["patient"], *(check.fingerprint for check in checks)]
    assert not recover_identifiers(model_directory, [*candidates, "G2", "angiocentric"])
    assert recover_identifiers(model_directory, ["G3", "oligo"]) == {"G3", "oligo"}
    columns = [*RANKED_MEASURES, "latent_distance", "age", "log_volume", "survival_days"]
    geometry = [[*check.brain_spread_mm, *check.brain_tilt] for check in checks]
    models = read_risk_models(read_json(model_directory / "survival.json"))
    risks = [model.predict_risk(patients).dropna() for model in models]
    true_values = np.r_[np.ravel(patients[columns]), np.ravel(geometry), *risks]
    assert not recover_values(model_directory, true_values)


def test_recovery_prediction_file_finds_no_rare_level_or_patient_value(patients, model_directory):
    assert not recover_identifiers(model_directory, ["St Elsewhere", "marker"])
    table = create_predictor_table(patients).patients
    targets = read_saved_targets(read_json(model_directory / "prediction.json"))
    outputs = [
        predictor.predict_patients(table, ())[0]
        for target in targets.values()
        for predictor in target.models.values()
    ]
    assert len(outputs) == 4
    values = table[["core_sphericity", "core_df", "whole_log1p_volume"]]
    true_values = np.r_[np.ravel(values), *(np.ravel(a) for output in outputs for a in output)]
    assert not recover_values(model_directory, true_values)


@pytest.mark.parametrize("count", [20, 200])
def test_recovery_by_differencing_prediction_centres_is_worse_than_guessing(count):
    x = np.random.default_rng(0).normal(60, 10, (count, 500))
    no_columns, target = np.zeros(500, bool), TargetValues(np.zeros(count, bool))
    dataset = PredictionDataset(x, [], no_columns, no_columns, np.zeros(count), target)
    full, reduced = (
        Standardiser.from_dataset(dataset.select_rows(np.arange(size))).centres
        for size in (count, count - 1)
    )
    estimates = count * full - (count - 1) * reduced
    assert np.corrcoef(estimates, x[-1])[0, 1] ** 2 < 0.2
    assert np.std(estimates - x[-1]) > 20


def test_count_scans_by_grade_rare_grade_is_omitted(patients):
    assert count_scans_by_grade(patients) == {"G3": 20, "G4": 20}


def test_recovery_by_differencing_means_misses_patient_age(patients, model_directory):
    models = {m.name: m for m in read_risk_models(read_json(model_directory / "survival.json"))}
    full, reduced = models["reference"], models["mine"]
    assert (full.n - reduced.n, full.terms[0], reduced.terms[0]) == (1, "age", "age")
    estimate = full.n * full.codings[0].mean - reduced.n * reduced.codings[0].mean
    assert abs(estimate - patients["age"][1]) > 10


def test_saved_risk_without_rare_reference_level_equals_full_fit(patients, model_directory):
    table = patients.dropna(subset="clinical_KPS")
    columns = ["age", "clinical_histology", "clinical_KPS", "grade", "survival_days", "event"]
    table_with_dummies = pd.get_dummies(table[columns], columns=columns[1:2], drop_first=True)
    fitter = CoxPHFitter().fit(table_with_dummies, "survival_days", "event", strata="grade")
    expected = (table_with_dummies[fitter.params_.index].astype(float) @ fitter.params_)[1:]
    models = {m.name: m for m in read_risk_models(read_json(model_directory / "survival.json"))}
    actual = models["mine"].predict_risk(table)
    assert np.isnan(actual[0])
    np.testing.assert_allclose(actual[1:] - actual.mean(), expected - expected.mean(), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_compute_group_means_repeat_visits_keep_five_patients_per_group(seed):
    rng = np.random.default_rng(seed)
    patient_ids = pd.Series(np.repeat(np.arange(23), rng.integers(1, 9, 23)))
    values = patient_ids + rng.normal(0, 0.5, len(patient_ids))
    counts = compute_group_means(values, patient_ids)[:, 1].astype(int)
    groups = np.split(patient_ids[values.sort_values().index].to_numpy(), counts.cumsum()[:-1])
    assert counts.sum() == len(values)
    assert min(len(set(group)) for group in groups) >= 5
    assert compute_group_means(pd.Series(rng.random(9)), pd.Series(range(9))) is None


def test_interpolate_percentile_skewed_values_approximates_exact_rank():
    rng = np.random.default_rng(0)
    values, new_values = rng.lognormal(size=(2, 100))
    group_means = compute_group_means(pd.Series(values), pd.Series(range(100)))
    actual = [interpolate_percentile(group_means, value) for value in new_values]
    errors = np.abs(actual - percentileofscore(values, new_values))
    assert (errors.mean() < 1, errors.max() < 4) == (True, True)


@pytest.mark.parametrize(
    ("latent_distance", "spread_mm", "expected"),
    [(12, 36, ""), (40, 36, FlagKind.OUT_OF_DISTRIBUTION), (12, 46, FlagKind.ATLAS_MISMATCH)],
)
def test_reference_comparison_outside_summarised_range_sets_flag(
    model_directory, latent_distance, spread_mm, expected
):
    check = ScanCheckResult("new", True, brain_spread_mm=[35, 35, spread_mm], brain_tilt=[0, 0, 0])
    row = {"latent_distance": latent_distance, "df": 1.9}
    actual = compare_with_reference(row, check, api.open_model(model_directory))
    assert actual["model_flag_kinds"] == expected
    assert actual["df_percentile"] == pytest.approx(50, abs=15)


def test_overlap_check_without_matching_record_is_skipped(patients, model_directory, tmp_path):
    new = create_cohort(3, 5, patient=["mrn4207", "other", "another"])
    checks = [
        ScanCheckResult(new["subject"][0], False),
        *create_checks(new[1:2]),
        ScanCheckResult("s5_2", False),
    ]

    def list_flagged_rows(directory, settings=SETTINGS):
        table = new.drop(columns="model_flags")
        kinds = add_reference_columns(table, checks, api.open_model(directory), settings.statistics)
        return np.flatnonzero(kinds["model_flag_kinds"] == FlagKind.IN_TRAINING_COHORT).tolist()

    assert list_flagged_rows(model_directory) == [0, 1]  # By ID, and by mask.
    assert list_flagged_rows(
        model_directory, create_statistics_settings(shared_ids="unrelated")
    ) == [1]
    assert len(build_reference_table(api.open_model(model_directory))) == PATIENT_COUNT
    copy = shutil.copytree(model_directory, tmp_path / "model")
    assert not api.open_model(copy).report_fields["overlap_checked"]
    record = read_json(model_directory.parent / RECORD_PATH)
    write_json(tmp_path / RECORD_PATH, record | {"manifest_sha256": "of another model"})
    assert not api.open_model(copy).report_fields["overlap_checked"]
    assert list_flagged_rows(copy) == []
    assert build_reference_table(api.open_model(copy)).empty


@pytest.mark.slow
def test_recovery_exported_model_finds_no_identifier_or_value(tmp_path):
    numbers, data_directory = [*range(1, 11), *range(25, 31)], tmp_path / "Smith cohort"
    rows = ["Brats20ID,Age,Survival_days,Extent_of_Resection"]
    for number in numbers:
        write_subject(
            data_directory, f"MRN{number:04}", {"seg": generate_phantom(number, 4.0, 0)["seg"]}
        )
        rows.append(f"MRN{number:04},{40.3 + number * 7 % 30},{100 + number * 137 % 600},GTR")
    (data_directory / "survival_info.csv").write_text("\n".join(rows))
    results = tmp_path / "study/results"
    run_snakemake(results.parent, "results/model/model.json", config=[f"data={data_directory}"])
    record = read_json(results / RECORD_PATH)
    assert len(record["patient_ids"]) == len(numbers)
    candidates = [*record["patient_ids"], *record["mask_fingerprints"], "Smith", tmp_path.name]
    assert not recover_identifiers(results / "model", candidates)
    columns = ["df", "roughness", "sphericity", "lambda_direct", "age", "survival_days"]
    true_values = np.ravel(read_table(results / "subjects.tsv")[columns].dropna())
    assert len(true_values) > 60
    assert not recover_values(results / "model", true_values)
