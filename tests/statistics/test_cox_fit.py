"""The Cox fit against lifelines, R's `cox.zph`, and a likelihood written as plain loops."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.datasets import load_rossi
from scipy import optimize, stats

from cohort_factories import (
    create_cohort,
    create_statistics_settings,
    index_result_rows,
    plant_survival_effect,
)
from gliomorph.core.errors import InputError
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.survival import cox_fit
from gliomorph.statistics.survival.cox_table import build_cox_rows, build_cox_table
from gliomorph.statistics.survival.design_matrix import Coding, CoxDesign, validate_model_terms
from gliomorph.statistics.survival.patient_characteristics import build_baseline_table


def build_design(table, *terms, **statistics):
    return CoxDesign.from_table(
        table.assign(time=table["survival_days"]), terms, StatisticsSettings(**statistics)
    )


def fit_rows(table, *terms, **statistics):
    design = build_design(table, *terms, **statistics)
    return pd.DataFrame(build_cox_rows(design, include_global=True)).set_index("term")


def create_tied_cohort(count, seed):
    table = create_cohort(count, seed, site=np.random.default_rng(seed).choice(list("ABC"), count))
    table = plant_survival_effect(table, table["df"], 0.7)
    return table.assign(survival_days=table["survival_days"] // 90 + 1)


def create_separated_cohort(count):
    table = create_cohort(count, clinical_IDH=np.where(np.arange(count) < 6, "mutant", "wildtype"))
    return table.assign(event=table["event"].where(table["clinical_IDH"] == "wildtype", 0))


def evaluate_likelihood(design, coefficients, get_covariates=None):
    """Efron's log likelihood, score and information. `get_covariates(time)` is x at that time."""
    value, score, information, blocks = 0, 0, 0, design.stratum_codes
    for block, time in set(zip(blocks[design.event], design.time[design.event], strict=True)):
        x = get_covariates(time) if get_covariates else design.x.to_numpy()
        at_risk = (blocks == block) & (design.time >= time)
        died = at_risk & design.event & (design.time == time)
        for rank, index in enumerate(np.flatnonzero(died)):
            weights = np.exp(x @ coefficients) * (at_risk - died * rank / died.sum())
            mean = weights @ x / weights.sum()
            value += x[index] @ coefficients - np.log(weights.sum())
            score += x[index] - mean
            information += (x - mean).T * weights @ (x - mean) / weights.sum()
    return value, score, information


@pytest.mark.parametrize("seed", range(3))
def test_fit_with_ties_and_strata_equals_lifelines(seed):
    design = build_design(create_tied_cohort(70, seed), "df", "age", "resection", strata="site")
    table = design.x.assign(time=design.time, event=design.event, stratum=design.stratum_codes)
    expected = CoxPHFitter().fit(table, "time", "event", strata="stratum")
    actual = cox_fit.fit_cox_model(design)
    assert not actual.separated
    np.testing.assert_allclose(actual.coefficients, expected.params_, atol=1e-4)
    np.testing.assert_allclose(actual.standard_errors, expected.standard_errors_, rtol=1e-4)
    assert actual.likelihood.value == pytest.approx(expected.log_likelihood_)


def test_likelihood_ratio_equals_difference_of_two_fits():
    design = build_design(create_tied_cohort(60, 0), "df", "age")
    full, reduced = (
        evaluate_likelihood(model, cox_fit.fit_log_hazard_ratios(model))[0]
        for model in (design, design.drop_term("df"))
    )
    assert cox_fit.fit_cox_model(design).compute_likelihood_ratio("df") == pytest.approx(
        2 * (full - reduced)
    )


def test_proportional_hazards_on_rossi_equals_r_cox_zph():
    """survival 3.8: cox.zph(coxph(Surv(week, arrest) ~ age + record + wexp + strata(fin)))."""
    table = load_rossi().rename(columns={"week": "survival_days", "arrest": "event", "fin": "site"})
    table = table.assign(grade=None, record=table["prio"].clip(upper=2).astype(str))
    actual = fit_rows(table, "age", "record", "wexp", strata="site")["p_proportional_hazards"]
    expected = [0.0179267277, 0.4481105005, 0.4481105005, 0.0394734268, 0.0016291175]
    assert actual.tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_proportional_hazards_equals_score_test_of_time_dependent_covariates(seed):
    design = build_design(create_tied_cohort(50, seed), "df", "age", strata="site")
    model, x = cox_fit.fit_cox_model(design), design.x.to_numpy()

    def transform_time(time):
        earlier = np.unique(design.time[design.event & (design.time < time)])
        return 1 - np.prod(
            [1 - design.event[design.time == t].sum() / (design.time >= t).sum() for t in earlier]
        )

    for indices in ([0], [1], [0, 1]):
        _, score, information = evaluate_likelihood(
            design,
            np.r_[model.coefficients, np.zeros(len(indices))],
            lambda time, indices=indices: np.c_[x, x[:, indices] * transform_time(time)],
        )
        expected = stats.chi2.sf(score @ np.linalg.solve(information, score), len(indices))
        actual = model.test_proportional_hazards(design.x.columns[indices])
        assert actual == pytest.approx(expected, rel=1e-5)


def test_fit_under_separation_maximises_firths_penalised_likelihood():
    design = build_design(create_separated_cohort(24), "clinical_IDH", "age")

    def compute_deviance(coefficients):
        value, _, information = evaluate_likelihood(design, np.array(coefficients))
        return -2 * value - np.linalg.slogdet(information)[1]

    def compute_profile(value):
        return optimize.minimize_scalar(lambda age: compute_deviance([value, age]), (0, 0.1)).fun

    expected, actual = optimize.minimize(compute_deviance, [0, 0]), cox_fit.fit_cox_model(design)
    assert actual.separated == ["clinical_IDH: wildtype vs mutant"]
    np.testing.assert_allclose(actual.coefficients, expected.x, atol=1e-4)
    lower, upper, p = actual.compute_inference(actual.separated[0])
    assert lower < expected.x[0] < upper
    for limit in (lower, upper):
        assert compute_profile(limit) - expected.fun == pytest.approx(1.96**2, abs=1e-3)
    assert p == pytest.approx(stats.chi2.sf(compute_profile(0) - expected.fun, 1), rel=1e-4)


def test_cox_rows_under_separation_name_the_term_in_every_note():
    actual = fit_rows(create_separated_cohort(40), "df", "clinical_IDH").drop("GLOBAL")
    assert np.isfinite(actual[["hazard_ratio", "lower", "upper"]]).all(axis=None)
    assert set(actual["penalty"]) == {"firth"}
    assert actual["note"].str.contains("Firth's .* separation by IDH").all()


@pytest.mark.parametrize("seed", range(20))
def test_fit_on_small_cohorts_is_firths_exactly_when_likelihood_is_monotone(seed):
    table = create_cohort(8, seed, event=1, resection=["GTR"] * 2 + ["STR"] * 6)
    table["survival_days"] *= np.where(table["resection"] == "GTR", 6, 1)
    ranks = set(table["survival_days"].rank()[:2])
    model = cox_fit.fit_cox_model(build_design(table, "resection"))
    assert bool(model.separated) == (ranks in ({1, 2}, {7, 8}))
    lower, upper, _ = model.compute_inference(model.columns[0])
    assert -20 < lower < model.coefficients.iloc[0] < upper < 20


@pytest.mark.parametrize("count", [40, 1000])
def test_cox_rows_outcomes_ordered_by_number_gives_reason(count):
    table = create_cohort(count)
    actual = fit_rows(table.assign(age=table["survival_days"]), "age")
    assert "perfectly ordered by age" in actual["note"]["age"]


def test_cox_rows_with_covariate_nested_in_strata_keep_the_measures_ratio():
    table = create_cohort(60, grade=["G2", "G4"] * 30, site=["A", "B"] * 30)
    actual, expected = fit_rows(table, "df", "site"), fit_rows(table, "df")
    assert actual["hazard_ratio"]["df"] == pytest.approx(expected["hazard_ratio"]["df"])
    assert "collinear" in actual["note"]["site: B vs A"]
    duplicated = fit_rows(table.assign(roughness=2 * table["df"]), "df", "roughness", "age")
    assert duplicated["hazard_ratio"].dropna().index.tolist() == ["age"]


def test_fit_is_invariant_to_patient_order():
    design = build_design(create_tied_cohort(60, 1), "df", "age", strata="site")
    order = np.random.default_rng(0).permutation(60)
    shuffled = replace(
        design,
        time=design.time[order],
        event=design.event[order],
        stratum=design.stratum.iloc[order],
        x=design.x.iloc[order],
    )
    np.testing.assert_allclose(
        cox_fit.fit_log_hazard_ratios(shuffled), cox_fit.fit_log_hazard_ratios(design)
    )


def test_cox_table_has_global_rows_and_no_rows_for_absent_measures():
    table = create_cohort(40, **{"lambda": np.nan, "lambda_paper": np.nan})
    actual = build_cox_table(table, create_statistics_settings(measures=["df", "lambda"]))
    assert not actual["term"].str.contains("lambda").any()
    p = index_result_rows(actual, "model", "term")["p_proportional_hazards"]
    expected = fit_rows(table, "df", "age", "log_volume")["p_proportional_hazards"]["GLOBAL"]
    assert p["adjusted", "GLOBAL beside df"] == expected


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ({"categorical": "Lobe"}, ["2 vs 1", "10 vs 1"]),
        ({"reference_levels": {"Lobe": 2}}, ["1 vs 2", "10 vs 2"]),
        ({"reference_levels": {"Lobe": 10.0}}, ["1 vs 10", "2 vs 10"]),
    ],
)
def test_design_with_declared_codes_has_a_column_per_level(declaration, expected):
    table = create_cohort(48, clinical_Lobe=[1, 2, 10, np.nan] * 12)
    settings = StatisticsSettings(covariates="Lobe", **declaration)
    validate_model_terms(table, settings)
    design = build_design(table, "clinical_Lobe", **declaration)
    assert design.x.sum().to_dict() == {f"clinical_Lobe: {name}": 12 for name in expected}
    baseline = build_baseline_table(table, settings).query("variable == 'clinical_Lobe'")
    assert baseline.set_index("level")["n"].to_dict() == {"1": 12, "2": 12, "10": 12}


def test_coding_columns_match_codes_in_integer_and_float_columns():
    coding = Coding("lobe", levels=["1", "2"])
    for values in ([1, 2], [1.0, 2.0], ["1", "2"]):
        assert coding.encode_values(pd.Series(values)).iloc[:, 0].tolist() == [0, 1]


def test_categorical_naming_a_measure_or_no_term_raises():
    with pytest.raises(InputError, match="measure roughness"):
        create_statistics_settings(categorical="roughness")
    with pytest.raises(InputError, match="names lobe"):
        validate_model_terms(
            create_cohort(9, clinical_Lobe=1),
            StatisticsSettings(covariates="Lobe", categorical="lobe"),
        )
