"""Saved Cox models on other patients, and the effects of sites."""

import json

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from scipy import stats

from cohort_factories import (
    create_cohort,
    create_statistics_settings,
    index_result_rows,
    plant_survival_effect,
)
from gliomorph.core.flags import Flag, FlagKind, serialise_flags
from gliomorph.report.validation import assess_calibration
from gliomorph.statistics.reliability.site_effects import build_site_table, harmonise_sites
from gliomorph.statistics.survival.added_value import build_added_value_table
from gliomorph.statistics.survival.external_validation import validate_saved_models
from gliomorph.statistics.survival.risk_models import build_survival_file

SETTINGS = create_statistics_settings(
    measures="roughness", models={"mine": ["roughness", "resection"]}
)
TERMS = ["roughness", "age", "log_volume"]
TRAINING_FLAG = serialise_flags([Flag(FlagKind.IN_TRAINING_COHORT, "in training")], "model_flags")


def create_patients(patient_count, seed, effect=0.7, **columns):
    table = create_cohort(patient_count, seed, **columns)
    return plant_survival_effect(table, table["roughness"], effect)


def serialise_models(table):
    return json.loads(json.dumps(build_survival_file(table, SETTINGS)))


def validate_model(table, saved, model="adjusted_roughness"):
    summary, patient_rows = validate_saved_models(table, saved)
    return summary[summary["model"] == model].set_index("statistic"), patient_rows[
        patient_rows["model"] == model
    ]


@pytest.fixture(scope="module")
def training_study():
    table = create_patients(250, 0)
    return table, serialise_models(table)


def test_validate_new_cohort_equals_lifelines(training_study):
    table, saved = training_study
    new_patients = create_patients(200, 1).assign(roughness=lambda t: t["roughness"] + 0.1)
    training_rows = table[:20].assign(**TRAINING_FLAG)
    actual, patient_rows = validate_model(
        pd.concat([training_rows, new_patients], ignore_index=True), saved
    )
    reference_fit = CoxPHFitter().fit(
        table[[*TERMS, "survival_days", "event"]], "survival_days", "event"
    )
    risk, outcome = (
        reference_fit.predict_log_partial_hazard(new_patients),
        new_patients[["survival_days", "event"]],
    )
    saved_risk = patient_rows["risk"][20:]
    np.testing.assert_allclose(saved_risk - saved_risk.mean(), risk - risk.mean(), atol=1e-5)
    slope = CoxPHFitter().fit(outcome.assign(risk=risk), "survival_days", "event").params_["risk"]
    expected = {
        "left_out": 20,
        "concordance": concordance_index(
            new_patients["survival_days"], -risk, new_patients["event"]
        ),
        "calibration_slope": slope,
        "observed_12_months": KaplanMeierFitter().fit(*outcome.to_numpy().T).predict(365.25),
        "predicted_12_months": reference_fit.predict_survival_function(new_patients)
        .loc[:365.25]
        .iloc[-1]
        .mean(),
    }
    assert actual["value"][list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    is_high_risk = risk > reference_fit.predict_log_partial_hazard(table).median()
    assert actual["n"]["concordance"] == 200
    assert actual["n"]["high_risk_median_days"] == pytest.approx(
        is_high_risk.sum(), abs=1
    )  # Rounded cut.
    assert actual["lower"]["calibration_slope"] < 1 < actual["upper"]["calibration_slope"]
    assert (
        min(actual["lower"]["concordance_gain"], actual["lower"]["high_risk_hazard_ratio"] - 1) > 0
    )


def test_validate_reversed_effect_gives_concordance_below_chance(training_study):
    actual, _ = validate_model(create_patients(150, 2, effect=-0.7), training_study[1])
    assert actual["upper"]["concordance"] < 0.5
    assert actual["upper"]["calibration_slope"] < 0


def test_validate_excluded_patients_each_have_a_reason(training_study):
    table, saved = training_study
    new = create_patients(30, 3).assign(model_flag_kinds=None)
    new.loc[0, list(TRAINING_FLAG)] = list(TRAINING_FLAG.values())
    new.loc[1, "survival_days"] = None
    new.loc[[2, 3], "resection"] = ["biopsy", None]
    assert validate_model(new, saved, "mine")[1]["left_out"].dropna().tolist() == [
        "the model was trained on this patient",
        "no survival time or status",
        "the saved model has no level 'biopsy' of resection",
        "no resection value",
    ]
    note = validate_model(table.assign(**TRAINING_FLAG), saved)[0]["note"]["concordance"]
    assert note.startswith("not estimable: none of the 250 patients")
    assert "no Cox models" in validate_saved_models(new, None)[0]["note"][0]


def test_validate_stratified_model_uses_baseline_of_each_grade():
    def create_graded_cohort(seed):
        table = create_patients(300, seed, grade=["G2", "G4"] * 150)
        return table.assign(
            survival_days=table["survival_days"] * np.where(table["grade"] == "G2", 4, 1)
        )

    saved, new = (
        serialise_models(create_graded_cohort(0)),
        create_graded_cohort(1).query("grade == 'G4'"),
    )
    with_grade, without_grade = (validate_model(t, saved)[0] for t in (new, new.assign(grade=None)))
    hazard = 0.85 / 400 * np.exp(0.7 * stats.zscore(new["roughness"]))
    predicted = [actual["value"]["predicted_12_months"] for actual in (with_grade, without_grade)]
    assert predicted[0] == pytest.approx(np.exp(-365.25 * hazard).mean(), abs=0.08)
    assert predicted[1] > predicted[0] + 0.1
    assert "no grade" in without_grade["note"]["predicted_12_months"]


@pytest.fixture(scope="module")
def multisite_cohort():
    table = create_cohort(240, site=["A", "B", "C"] * 80)
    table = plant_survival_effect(table, table["roughness"], 0.7)
    shift = table["site"].map({"A": -1, "B": 0, "C": 1})
    return table.assign(
        roughness=table["roughness"] + shift / 2,
        age=table["age"] + 12 * shift,
        sphericity=table["sphericity"] + (table["age"] + 12 * shift) / 100,
    )


def test_site_table_planted_effect_is_the_only_significant_one(multisite_cohort):
    actual = build_site_table(multisite_cohort, multisite_cohort, SETTINGS.statistics).set_index(
        ["measure", "adjusted_for"]
    )
    assert actual["share"]["roughness", ""] == pytest.approx(2 / 3, abs=0.07)
    assert actual["p"]["df", ""] == pytest.approx(
        stats.f_oneway(
            *(site_rows["df"] for _, site_rows in multisite_cohort.groupby("site"))
        ).pvalue
    )
    assert actual["share"]["df", ""] < 0.03
    assert actual["p"]["sphericity", ""] < 1e-6 < 0.05 < actual["p"]["sphericity", "age"]
    single_site = multisite_cohort.assign(site="A")
    assert (
        build_site_table(single_site, single_site, SETTINGS.statistics)["note"]
        .str.contains("two sites")
        .all()
    )


def test_harmonise_sites_train_mask_removes_effect_and_ignores_other_rows(multisite_cohort):
    settings = create_statistics_settings(measures="roughness", combat=True)
    table = multisite_cohort.copy()
    table.loc[0, "site"], table.loc[1, "roughness"] = "tiny", np.nan
    after = harmonise_sites(table, settings.statistics)
    actual = build_site_table(table, after, settings.statistics).set_index(
        ["measure", "adjusted_for"]
    )
    assert actual["share_after_combat"]["roughness", "age"] < 0.05
    assert after["roughness"][0] == table["roughness"][0]
    assert np.isnan(after["roughness"][1])
    assert after["sphericity"].corr(after["age"]) > 0.9
    train_mask = np.arange(240) < 200
    perturbed = table.assign(roughness=table["roughness"].where(train_mask, 50))
    a, b = (
        harmonise_sites(t, settings.statistics, train_mask)["roughness"][train_mask]
        for t in (table, perturbed)
    )
    pd.testing.assert_series_equal(a, b)
    raw, harmonised = (
        index_result_rows(build_added_value_table(multisite_cohort, s), "statistic")["value"]
        for s in (SETTINGS, settings)
    )
    assert harmonised["roughness_concordance_with"] > raw["roughness_concordance_with"] + 0.02


@pytest.mark.parametrize(
    ("factor", "effect", "verdict"),
    [
        (1, 0.7, "not detectably miscalibrated"),
        (0.4, 0.7, "predicts better outcomes than were seen"),
        (2.5, 0.7, "predicts worse outcomes than were seen"),
        (1, 0.1, "exaggerates differences in risk"),
    ],
)
def test_calibration_verdict_planted_miscalibration_names_slope_or_level(
    training_study, factor, effect, verdict
):
    table = training_study[0].assign(patient="new")
    days = factor * plant_survival_effect(table, table["roughness"], effect - 0.7)["survival_days"]
    actual, _ = validate_model(table.assign(survival_days=days), training_study[1])
    assert assess_calibration(actual.to_dict("index")).startswith(verdict)
