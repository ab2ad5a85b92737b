"""Category levels across cohorts, and the findings on what a saved model could not score."""

import pandas as pd
import pytest

from cohort_factories import create_cohort, create_statistics_settings, plant_survival_effect
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.levels import normalise_level
from gliomorph.report.study_results import StudyResults
from gliomorph.report.validation import (
    assess_calibration,
    iterate_validated_models,
    summarise_validation,
)
from gliomorph.statistics.survival.external_validation import validate_saved_models
from gliomorph.statistics.survival.risk_models import build_survival_file

SETTINGS = create_statistics_settings(measures="roughness", models={"mine": ["MGMT", "KPS"]})
LEVELS = {
    "grade": ["III", "IV"],
    "clinical_MGMT": ["methylated", "methylated", "unmethylated", "unmethylated"],
    "clinical_KPS": [60, 80, 90],
}


def create_patients(seed, **levels):
    columns = {name: (values * 60)[:60] for name, values in (LEVELS | levels).items()}
    return plant_survival_effect(create_cohort(60, seed, **columns), range(60), 0.3)


@pytest.fixture(scope="module")
def survival_file():
    """Only the stratified model `mine`, at one time, to keep `validate` quick."""
    content = build_survival_file(create_patients(0), SETTINGS)
    models = [model for model in content["models"] if model["name"] == "mine"]
    return content | {"models": models, "months": content["months"][:1]}


def create_run(patients, survival_file, **fields):
    tables = {"validation": validate_saved_models(patients, survival_file)[0], "subjects": patients}
    return StudyResults(tables, SETTINGS, saved_model=True, **fields)


@pytest.mark.parametrize(
    "spellings",
    [
        ["IV", "iv", "4", 4, 4.0, "4,0", "04", "G4", "g 4", "WHO grade IV", "CNS WHO 4", "\u2163"],
        ["wild-type", "Wildtype", "WILD TYPE", "wild_type", " wild\u2013type "],
        ["IDH-", "idh \u2212"],
    ],
)
def test_normalise_level_equivalent_spellings_share_key(spellings):
    assert len(set(map(normalise_level, spellings))) == 1


def test_normalise_level_distinct_levels_have_distinct_keys():
    levels = ["+", "-", "IDH+", "IDH-", "IDH", "<70", ">70", "70", "1", "-1", "1.5", "15", "1-5"]
    levels += ["<1.5", "<15", "GTR", "TR", "II", "III", "methylated", "unmethylated"]
    assert len(set(map(normalise_level, levels))) == len(levels)


@pytest.mark.parametrize("grades", [["3", "4"], [3.0, 4.0], ["G3", "who iv"]])
def test_validate_respelt_levels_give_identical_results(survival_file, grades):
    mgmt = ["Methylated", "METHYLATED", "un-methylated", "Unmethylated"]
    respelt = create_patients(1, grade=grades, clinical_MGMT=mgmt, clinical_KPS=["60", "80", "90"])
    expected = validate_saved_models(create_patients(1), survival_file)[0]
    pd.testing.assert_frame_equal(validate_saved_models(respelt, survival_file)[0], expected)
    assert not expected.query("statistic in ['left_out', 'pooled_baseline']")["value"].any()


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"clinical_MGMT": ["yes", "no"]}, "MGMT has 'no', 'yes'.*'methylated', 'unmethylated'"),
        ({"clinical_MGMT": [0, 1]}, "MGMT has '0', '1'"),
        ({"clinical_MGMT": ["methylated", "unmethylated", "unmethylatd"]}, "has 'unmethylatd'"),
        ({"clinical_MGMT": ["methylated", "unmethylated", "M"]}, "has 'M'"),
        ({"grade": ["III", "GBM"]}, "grade has 'GBM'.*'III', 'IV'"),
        ({"clinical_KPS": ["good", "poor"]}, "KPS has 'good', 'poor'.*numbers"),
    ],
)
def test_validate_ambiguous_level_raises_and_names_it(survival_file, levels, message):
    with pytest.raises(InputError, match=message):
        validate_saved_models(create_patients(1, **levels), survival_file)


@pytest.mark.parametrize(
    ("grades", "expected"),
    [
        ([None], "60 of 60 patients have no grade and get the pooled baseline"),
        (
            ["2", "4"],
            "30 of 60 patients have a grade for which the saved model has no baseline (2)",
        ),
    ],
)
def test_findings_pooled_baseline_is_named_beside_verdict(survival_file, grades, expected):
    run = create_run(create_patients(1, grade=grades), survival_file)
    verdict = next(summarise_validation(run))
    assert "concordance" in verdict
    assert expected in verdict
    assert expected in assess_calibration(next(iterate_validated_models(run))[2])


def test_findings_missing_column_and_unchecked_overlap_are_named(survival_file):
    patients = create_patients(1).drop(columns="clinical_KPS")
    findings = " ".join(summarise_validation(create_run(patients, survival_file)))
    assert (
        f"model mine could not be validated: none of the 60 patients ({patients['event'].sum()} "
        "deaths) can be scored: the KPS column is missing or empty"
    ) in findings
    assert "not checked" not in findings
    run = create_run(patients, survival_file, overlap_checked=False)
    assert "was not checked" in " ".join(summarise_validation(run))


def test_findings_unsaved_model_is_named_in_both_studies():
    patients = create_patients(0, clinical_MGMT=["methylated"] * 2 + ["unmethylated"] * 58)
    survival_file = build_survival_file(patients, SETTINGS)
    tables = {"unsaved_models": pd.DataFrame(survival_file["unfitted"]), "subjects": patients}
    for run in (StudyResults(tables, SETTINGS), create_run(create_patients(1), survival_file)):
        assert "model mine (the hazard ratio for MGMT would" in " ".join(summarise_validation(run))
