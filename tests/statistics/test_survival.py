import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index
from scipy import stats

from cohort_factories import (
    create_cohort,
    create_statistics_settings,
    index_result_rows,
    plant_survival_effect,
)
from gliomorph.cohort.synthetic.phantoms import (
    PhantomLesion,
    compute_lesion_labels,
    create_grid_points,
)
from gliomorph.core.errors import InputError
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.shape.box_counting import compute_fractal_dimensions
from gliomorph.statistics.estimates import REASON_COLUMN
from gliomorph.statistics.paper.phase import summarise_phase
from gliomorph.statistics.subjects import categorise_survival
from gliomorph.statistics.survival import cox_fit, kaplan_meier
from gliomorph.statistics.survival.added_value import (
    build_added_value_table,
    build_model_concordance_table,
    cross_validate_design,
)
from gliomorph.statistics.survival.clinical_associations import (
    build_survival_curves,
    build_survival_trend,
    summarise_clinical,
)
from gliomorph.statistics.survival.concordance import compute_concordance
from gliomorph.statistics.survival.cox_table import build_cox_rows, build_cox_table, is_global_row
from gliomorph.statistics.survival.design_matrix import CoxDesign, validate_model_terms

DF_SETTINGS = create_statistics_settings(measures="df")


def build_design(table, *terms, **statistics):
    return CoxDesign.from_table(
        table.assign(time=table["survival_days"]), terms, StatisticsSettings(**statistics)
    )


def fit_rows(table, *terms, **statistics):
    return pd.DataFrame(build_cox_rows(build_design(table, *terms, **statistics))).set_index("term")


def test_survival_tables_planted_effect_is_significant_only_for_its_estimator():
    table = create_cohort(300)
    table = plant_survival_effect(
        plant_survival_effect(table, table["df"], np.log(1.8)), table["age"], 0.3
    )
    table = plant_survival_effect(table, table["lambda_paper"], 0.4)
    settings = create_statistics_settings(measures=["df", "lambda"])
    models, added = build_cox_table(table, settings), build_added_value_table(table, settings)
    for estimator, planted, absent in (("averaged", "df", "lambda"), ("paper", "lambda", "df")):
        actual, value = (
            index_result_rows(models, "model", "term", estimator=estimator),
            index_result_rows(added, "statistic", estimator=estimator),
        )
        for model in ("univariable", "with_volume", "adjusted", "multivariable"):
            assert actual["p"][model, planted] < actual["p_fdr"][model, planted] < 1e-4
            assert actual["p"][model, absent] > 0.01
        assert (
            value["p_fdr"][f"{planted}_likelihood_ratio"]
            < 1e-4
            < 0.01
            < value["p"][f"{absent}_likelihood_ratio"]
        )
        assert (
            value["lower"][f"{planted}_concordance_gain"]
            > 0
            > value["lower"][f"{absent}_concordance_gain"]
        )
        assert (
            value["value"][f"{planted}_concordance_with"]
            > value["value"][f"{planted}_concordance_without"]
        )
    whole = fit_rows(table, "df", "lambda_paper", "age").loc["df"]
    assert whole["lower"] < 1.8 < whole["upper"]
    assert (whole["n"], whole["events"]) == (300, table["event"].sum())
    clinical = index_result_rows(summarise_clinical(table, settings.statistics), "statistic")
    assert clinical["p"]["logrank"] == clinical["p"]["df_logrank"] < 1e-6
    assert clinical["value"]["median_survival_Q1"] > 2 * clinical["value"]["median_survival_Q4"]
    assert clinical["lower"]["df_hazard_ratio"] > 1.5
    assert not clinical.index.str.fullmatch("r_.*_survival").any()
    assert (
        build_survival_trend(table, "df", StatisticsSettings())["days"].iloc[[0, -1]].diff().iloc[1]
        < -200
    )


def test_logrank_null_effect_gives_uniform_p_values():
    splits = (
        kaplan_meier.GroupSplit.from_measure(
            t.assign(time=t["survival_days"]), "df", "median", StatisticsSettings()
        )
        for t in map(create_cohort, [60] * 40, range(40))
    )
    p = [kaplan_meier.compute_logrank_test(split.build_design())["p"] for split in splits]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_cox_rows_df_confounded_by_volume_loses_effect_when_adjusted():
    rng, points = np.random.default_rng(2), create_grid_points([36] * 3, 2)
    masks = [
        compute_lesion_labels(points, PhantomLesion.from_rng(rng), rng) == 4 for _ in range(120)
    ]
    volumes = np.sum(masks, axis=(1, 2, 3)) * 0.008
    table = create_cohort(
        120,
        df=[compute_fractal_dimensions(mask, (1, 2, 4, 8))["df"] for mask in masks],
        volume_ml=volumes,
    )
    table = plant_survival_effect(table, np.log(volumes), 0.8)
    adjusted = fit_rows(table, "df", "log_volume").loc["df"]
    assert fit_rows(table, "df")["p"]["df"] < 0.01 < 0.05 < adjusted["p"]
    assert adjusted["variance_inflation"] == pytest.approx(
        1 / (1 - table["df"].corr(table["log_volume"]) ** 2)
    )


@pytest.mark.parametrize("role", ["covariates", "strata", "grade"])
def test_cox_table_confounder_as_covariate_stratum_or_grade_removes_effect(role):
    table, column = create_cohort(200), "grade" if role == "grade" else "site"
    table[column] = np.where(table["df"] + create_cohort(200, 1)["df"] > 3.8, "A", "B")
    table = plant_survival_effect(table, 1.0 * (table[column] == "A"), 1)
    assert fit_rows(table.assign(grade=None), "df")["p"]["df"] < 1e-4
    settings = create_statistics_settings(
        measures="df", **({} if role == "grade" else {role: "site"})
    )
    actual = index_result_rows(build_cox_table(table, settings), "model", "term").loc[
        "adjusted", "df"
    ]
    assert actual["p"] > 0.05
    assert column in actual["terms" if role == "covariates" else "strata"]
    if role != "covariates":
        assert (
            index_result_rows(summarise_clinical(table, settings.statistics), "statistic")["p"][
                "logrank"
            ]
            > 0.05
        )


def test_cox_rows_missing_grade_keeps_patient_in_separate_stratum():
    assert fit_rows(create_cohort(60, grade=["G2", "G4", None] * 20), "df")["n"]["df"] == 60


def test_cox_table_user_model_and_second_outcome_finds_planted_effect():
    table = create_cohort(
        150, progression_days=create_cohort(150, 1)["survival_days"].to_numpy(), progression_event=1
    )
    table["progression_days"] /= np.exp(0.7 * stats.zscore(table["roughness"]))
    actual = build_cox_table(
        table,
        create_statistics_settings(
            measures="sphericity", models={"mine": ["roughness", "Age", "log_volume"]}
        ),
    )
    assert not actual["term"].isin(["df", "lambda"]).any()
    user_rows = index_result_rows(actual[actual["model"] == "mine"], "outcome", "term")
    assert set(user_rows["terms"]) == {"roughness + age + log_volume"}
    assert (
        user_rows["p"]["progression", "roughness"]
        < 1e-6
        < 0.01
        < user_rows["p"]["survival", "roughness"]
    )
    for invalid in ({"measures": "age"}, {"models": {"adjusted": "age"}}, {"models": {"mine": []}}):
        with pytest.raises(InputError, match="statistics"):
            create_statistics_settings(**invalid)


def test_cross_validate_design_each_fold_is_scored_by_a_fit_without_it(monkeypatch):
    full_design, fit_weights = (
        build_design(create_cohort(60), "df", "age"),
        cox_fit.fit_log_hazard_ratios,
    )
    train_masks, train_subjects = [], []

    def record_mask(fold_design, train_mask):
        train_masks.append(train_mask)
        return fold_design

    def record_fit(train_design):
        train_subjects.append(train_design.x.index.tolist())
        return fit_weights(train_design)

    monkeypatch.setattr(cox_fit, "fit_log_hazard_ratios", record_fit)
    cross_validate_design(full_design, 0, record_mask, ["df"])
    expected = [full_design.x.index[mask].tolist() for mask in train_masks]
    assert train_subjects[::2] == train_subjects[1::2] == expected
    assert (np.reshape(train_masks, (3, 5, 60)).sum(axis=1) == 4).all()


def test_model_concordance_user_models_rank_planted_term_above_noise():
    table = create_cohort(100)
    table = plant_survival_effect(table, table["roughness"], 1.0)
    models = {"planted": ["roughness", "resection"], "noise": ["df"], "empty": ["grade"]}
    actual = build_model_concordance_table(table, create_statistics_settings(models=models))
    actual = index_result_rows(actual, "model")
    assert actual["lower"]["planted"] > 0.6 > 0.5 > actual["lower"]["noise"]
    assert actual[REASON_COLUMN]["empty"] == "no term varies"


def test_added_value_missing_age_omits_it_from_adjusted_for():
    actual = index_result_rows(
        build_added_value_table(create_cohort(30, age=np.nan), DF_SETTINGS), "statistic"
    )
    assert set(actual["adjusted_for"]) == {"log_volume"}


def test_detectable_ratio_80_percent_power_matches_fitted_standard_error():
    table = create_cohort(150)
    table["df"] += 0.2 * table["log_volume"]  # Doubles the variance of its estimate.
    fitted = fit_rows(table, "df", "age", "log_volume").loc["df"]
    error = np.log(fitted["upper"] / fitted["hazard_ratio"]) / 1.96
    ratio = index_result_rows(build_added_value_table(table, DF_SETTINGS), "statistic")["value"][
        "df_detectable_hazard_ratio"
    ]
    assert np.log(ratio) == pytest.approx((1.96 + 0.84) * error, rel=0.1)


def test_concordance_tied_data_matches_lifelines_and_jackknife(monkeypatch):
    monkeypatch.setattr("gliomorph.statistics.survival.concordance.EVENT_CHUNK_SIZE", 16)
    rng = np.random.default_rng(0)
    risk, event = rng.integers(8, size=90), rng.random(90) < 0.7
    time = np.round(rng.exponential(20 / (1 + risk)))
    actual = compute_concordance(time, event, [(risk, np.zeros(90))])
    assert actual.value == pytest.approx(concordance_index(time, -risk, event))
    leave_one_out = [
        concordance_index(*(np.delete(v, i) for v in (time, -risk, event))) for i in range(90)
    ]
    assert np.linalg.norm(actual.influence) == pytest.approx(
        np.std(leave_one_out) * 89**0.5, rel=0.05
    )
    halves = np.arange(90) % 2
    assert compute_concordance(
        time + 1000 * halves, event, [(risk, halves)]
    ).value == pytest.approx(compute_concordance(time, event, [(risk, halves)]).value)


def test_proportional_hazards_varying_ratio_is_detected_under_any_stratum_names():
    table, rng = create_cohort(200), np.random.default_rng(1)
    sites = rng.integers(4, size=200)

    def compute_p_value(table, site):
        return fit_rows(table.assign(site=site), "age", "df", strata="site")[
            "p_proportional_hazards"
        ]["df"]

    renamed_p_values = [
        compute_p_value(table, np.array(list(names))[sites]) for names in ("ABCD", "DACB")
    ]
    assert renamed_p_values == pytest.approx(
        [compute_p_value(table[::-1], sites[::-1])] * 2, rel=1e-5
    )
    assert np.median([compute_p_value(create_cohort(200, seed), sites) for seed in range(7)]) > 0.1
    table["survival_days"] = rng.weibull(np.where(table["df"] > 1.9, 0.6, 3))
    assert (
        max(compute_p_value(table, sites), fit_rows(table, "df")["p_proportional_hazards"]["df"])
        < 0.001
    )


@pytest.mark.parametrize("counts", [(30, 10, 5), (5, 10, 30), (10, 30, 5)])
def test_coding_any_level_counts_give_same_reference_level(counts):
    table = create_cohort(45, resection=np.repeat(["Indeterminate", "STR", "total"], counts))
    assert list(fit_rows(table, "resection").index) == [
        "resection: total vs STR",
        "resection: Indeterminate vs STR",
    ]
    with_reference = fit_rows(table, "resection", reference_levels={"Resection": "Total"})
    assert with_reference.index.str.endswith("vs total").all()
    with pytest.raises(InputError, match="STR, total"):
        validate_model_terms(table, StatisticsSettings(reference_levels={"resection": "GTR"}))


@pytest.mark.parametrize("sign", [1, -1])
def test_cox_rows_covariate_ordering_survival_is_not_estimable(sign):
    table = create_cohort(40)
    table["age"] = sign * table["survival_days"].rank()
    for terms in (["age"], ["age", "df"]):
        actual = fit_rows(table, *terms)
        assert "hazard_ratio" not in actual or np.isnan(actual["hazard_ratio"]["age"])
        assert actual["note"]["age"].startswith("not estimable")


def test_hazard_ratio_and_logrank_tied_times_match_lifelines():
    table = create_cohort(80, site=["A", "B"] * 40).assign(
        survival_days=lambda t: t["survival_days"] // 30 + 1
    )
    columns = table[["survival_days", "event", "site"]].assign(df=stats.zscore(table["df"], ddof=1))
    expected = CoxPHFitter().fit(columns, "survival_days", "event", strata="site").summary.iloc[0]
    assert fit_rows(table, "df", strata="site").iloc[0][
        ["hazard_ratio", "lower", "p"]
    ].tolist() == pytest.approx(
        expected[["exp(coef)", "exp(coef) lower 95%", "p"]].tolist(), rel=1e-5
    )
    a, b = table[::2], table[1::2]
    expected_logrank = logrank_test(a["survival_days"], b["survival_days"], a["event"], b["event"])
    assert kaplan_meier.compute_logrank_test(build_design(table, "site"))["p"] == pytest.approx(
        expected_logrank.p_value
    )


def test_survival_curves_small_cohort_match_manual_values():
    table = create_cohort(
        12, df=np.arange(12.0), survival_days=[10.0, 20, 30] * 4, event=[1, 0, 1] * 4
    )
    curve = build_survival_curves(table, DF_SETTINGS.statistics, "averaged").query(
        "quartile == 'Q1'"
    )
    assert curve["survival"].tolist() == pytest.approx([1, 2 / 3, 2 / 3, 0])
    assert (curve["at_risk"].tolist(), set(curve["cut"])) == ([3, 3, 2, 1], {2.75})
    halves = build_survival_curves(
        table, StatisticsSettings(measures="df", split="median"), "averaged"
    )
    assert halves.groupby("quartile")["at_risk"].max().to_dict() == {"low": 6, "high": 6}


@pytest.mark.parametrize("count", range(2, 42, 2))
def test_median_survival_exactly_one_half_is_independent_of_rounding(count):
    times = pd.DataFrame({"time": np.arange(count) + 1.0, "event": 1})
    assert kaplan_meier.estimate_median_survival(times)["value"] == count / 2


def test_categorise_survival_early_censoring_gives_no_category():
    days, event = (
        pd.Series([100, 100, 400, 400, 600, 600, None]),
        pd.Series([1, 0, 1, 0, 1, 0, None]),
    )
    assert categorise_survival(days, event, StatisticsSettings()).tolist() == [
        "short",
        "",
        "middle",
        "",
        "long",
        "long",
        "",
    ]


@pytest.mark.parametrize(
    ("size", "columns", "reason"),
    [
        (1, {}, "needs"),
        (4, {}, "needs"),
        (16, {"df": 1.9, "volume_ml": 5.0}, "vary"),
        (16, {"event": 0}, "no deaths"),
        (16, {"age": 60.0, "resection": "GTR"}, "vary"),
        (16, {"lambda": np.nan}, "no values"),
        (30, {"survival_days": 0.0}, "all times are equal"),
    ],
)
def test_survival_tables_degenerate_cohort_gives_reason(size, columns, reason):
    table, settings = (
        create_cohort(size, **columns),
        create_statistics_settings(measures=["df", "lambda"]),
    )
    cox_results = build_cox_table(table, settings)
    actual = pd.concat(
        [
            cox_results[~is_global_row(cox_results)].rename(columns={"hazard_ratio": "value"}),
            build_added_value_table(table, settings),
            summarise_clinical(table, settings.statistics),
            summarise_phase(table, 0.01),
        ]
    )
    notes = actual["note"][actual["value"].isna()]
    assert notes.str.startswith("not estimable: ").all()
    assert notes.tolist() == ("not estimable: " + actual[REASON_COLUMN].dropna()).tolist()
    assert notes.str.contains(reason).any()
    assert np.isfinite(actual["value"].dropna().astype(float)).all()
