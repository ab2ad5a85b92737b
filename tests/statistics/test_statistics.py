import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy import stats

from cohort_factories import create_cohort, create_statistics_settings, index_result_rows
from gliomorph.core.errors import InputError
from gliomorph.core.measures import RANKED_MEASURES
from gliomorph.settings import Settings
from gliomorph.settings.model import LyapunovSettings
from gliomorph.statistics import estimates
from gliomorph.statistics.paper.cross_generator import summarise_cross_generator
from gliomorph.statistics.paper.paper_comparison import compare_with_paper, run_paper_analysis
from gliomorph.statistics.paper.phase import summarise_phase
from gliomorph.statistics.paper.robustness import (
    build_generator_table,
    estimate_ratio_correlation,
    summarise_robustness,
)
from gliomorph.statistics.regimes import add_regime_columns, classify_regimes
from gliomorph.statistics.subjects import (
    add_regional_columns,
    join_exponents,
    join_subjects,
    select_first_scans,
)


def test_summarise_phase_several_grades_gives_row_per_grade():
    table = create_cohort(20, grade=["HGG"] * 12 + ["LGG"] * 8)
    actual = summarise_phase(table, 0.01).query("statistic == 'df_mean' and estimator == 'paper'")
    assert actual["group"].tolist() == ["all", "grade HGG", "grade LGG"]
    assert actual["value"].iloc[2] == pytest.approx(table["df_paper"][12:].mean())


def test_join_subjects_repeat_visits_selects_one_scan_per_subgroup_patient():
    ids = {"subject": list("abcd")}
    measured = [name for name in RANKED_MEASURES if name not in ("lambda", "lambda_paper")]
    shape = pd.DataFrame(
        ids | dict.fromkeys(["status", "region", "lambda_direct_se", *measured], 1.0)
    )
    clinical = pd.DataFrame(
        ids
        | {"patient": list("ppqr"), "visit": [2, 1, 1, 1], "site": list("AAAB")}
        | {"survival_days": [None, 5, 6, 7], "event": [None, 1, 1, 0]}
        | dict.fromkeys(["age", "resection", "grade"], np.nan)
    )
    scores = join_exponents(pd.DataFrame(ids), pd.DataFrame(ids))

    def select_subjects(**statistics):
        table = join_subjects(shape, scores, clinical, create_statistics_settings(**statistics))
        assert (
            select_first_scans(table)["subject"].tolist()
            == table["subject"][table["in_survival"]].tolist()
        )
        return tuple(
            "".join(table["subject"][table[name]]) for name in ("in_statistics", "in_survival")
        )

    assert select_subjects() == ("bcd", "bcd")
    assert select_subjects(visit="latest") == ("acd", "bcd")
    assert select_subjects(subgroup={"site": "a"}) == ("bc", "bc")
    with pytest.raises(InputError, match="the scans have: A, B"):
        select_subjects(subgroup={"site": "C"})


def test_join_exponents_two_fits_takes_each_exponent_from_its_fit():
    steady = pd.DataFrame({"subject": ["a"], "lambda": 1.0, "lambda_paper": 2.0, "lambda_max": 3.0})
    paper = pd.DataFrame({"subject": ["a"], "lambda": 4.0, "lambda_paper": 5.0, "lambda_max": 6.0})
    actual = join_exponents(steady, paper).iloc[0]
    assert actual[["lambda", "lambda_max", "lambda_native", "lambda_paper"]].tolist() == [
        1,
        3,
        4,
        5,
    ]


def test_add_regional_columns_any_region_gives_its_measure():
    regions = pd.DataFrame(
        {
            "subject": list("baab"),
            "region": ["core"] * 2 + ["whole"] * 2,
            "volume_ml": [0, 1, np.e, 1],
            "sphericity": [None, 0.2, 0.3, 0.4],
        }
    )
    terms = ["core_sphericity", "whole_log_volume", "core_log_volume", "age"]
    actual = add_regional_columns(pd.DataFrame({"subject": list("ab")}), regions, terms)
    np.testing.assert_allclose(actual[terms[:3]], [[0.2, 1, 0], [np.nan, 0, np.nan]])


def test_add_regime_columns_each_estimator_sets_regime_and_direct_interval():
    assert classify_regimes([-0.02, -0.01, 0.01, 0.02, np.nan], 0.01).tolist() == [
        "stable",
        "metastable",
        "metastable",
        "unstable",
        "",
    ]
    scores = pd.DataFrame(
        {"lambda": 1, "lambda_paper": -1, "lambda_direct": [0.02, 0], "lambda_direct_se": 0.01}
    )
    actual = {
        name: add_regime_columns(scores, LyapunovSettings(twins=12), name)
        for name in ("averaged", "paper", "direct")
    }
    assert [table["regime"][1] for table in actual.values()] == ["unstable", "stable", "metastable"]
    assert actual["direct"]["regime_probability"].tolist() == pytest.approx(
        [stats.t.cdf(1, 11), 2 * stats.t.cdf(1, 11) - 1]
    )
    assert actual["averaged"]["regime_probability"].isna().all()
    assert actual["averaged"]["lambda_direct_upper"][1] == pytest.approx(
        stats.t.ppf(0.975, 11) / 100
    )


def test_basic_estimators_planted_values_are_recovered():
    rng = np.random.default_rng(0)
    truth, a, b = rng.standard_normal((3, 5000))
    assert estimates.estimate_pearson_r(a[:30], b[:30])["p"] == pytest.approx(
        stats.pearsonr(a[:30], b[:30]).pvalue
    )
    assert estimates.estimate_one_way_icc(truth + a, truth + b)["value"] == pytest.approx(
        0.5, abs=0.03
    )
    assert estimates.estimate_r_squared(truth + a, truth)["value"] == pytest.approx(0.5, abs=0.03)
    unrelated = estimates.estimate_regime_agreement([a + 1.5, b + 1.5], 0.01)
    assert 0.85 < unrelated["value"] == pytest.approx(unrelated["chance"], abs=0.01)


def test_ratio_correlation_shared_denominator_equals_chance():
    rng = np.random.default_rng(0)
    d = rng.lognormal(0, 1, 300)
    a, b = (pd.DataFrame({"lambda": rng.normal(0.1, 0.01, 300), "d": d}) for _ in range(2))
    actual = estimate_ratio_correlation(a, b, "lambda", "d", 0)
    assert 0.9 < actual["value"] == pytest.approx(actual["chance"], abs=0.02)


def test_summarise_robustness_planted_fits_give_exact_values():
    table = create_cohort(
        100, lambda_se=0, deformation=1, arc_length=1, empty_frames=0, clipped_frames=0
    )
    table["lambda_paper_redrawn"] = table["lambda"]
    fits = {
        "morph": table,
        "radius2": table.assign(**{"lambda": 2 * table["lambda"]}),
        "reverse": table.assign(**{"lambda": -table["lambda"]}),
        "noise1": table.assign(**{"lambda": table["lambda"] + 0.004}),
    }
    grid = build_generator_table(
        fits, table, table.assign(generator="noise1", df=1.05 * table["df"]), 0.01
    )
    settings = Settings().apply_overrides({"generators": {"radii": [1, 2], "noise_percent": [1]}})
    actual = summarise_robustness(
        grid, table, table.assign(control="shuffled_start"), table, settings
    )
    expected = {
        "radius_r_1_2": 1,
        "reverse_r_negated": 1,
        "reverse_regime_kept_sign_aware": 1,
        "reverse_regime_kept": (table["lambda"].abs() <= 0.01).mean(),
        "noise1_abs_change_mean": 0.004,
        "noise1_df_change_percent_mean": 5,
        "band_sweep_regime_kept": 1 - table["lambda"].abs().between(0.005, 0.02).mean(),
    }
    assert index_result_rows(actual, "statistic")["value"][
        list(expected)
    ].to_dict() == pytest.approx(expected)


def test_summarise_cross_generator_paired_errors_give_one_sided_p():
    base_errors, rng = np.arange(40.0), np.random.default_rng(0)
    offsets = {"morph": 2, "sdf": 0, "shuffle": 1, "morph_reordered": 2, "sdf_reordered": 0}
    errors = pd.concat(
        pd.DataFrame(
            {
                "subject": base_errors,
                "trained_on": model,
                "evaluated_on": name,
                "mse_stay": 1,
                "mse_drift": 1,
            }
        ).assign(mse=base_errors + offset + rng.normal(0, 0.1, 40))
        for model in ("morph", "sdf")
        for name, offset in offsets.items()
    )
    p = index_result_rows(summarise_cross_generator(errors), "statistic")["p"]
    assert p["morph_on_sdf_gain_over_shuffle"] < 1e-6
    assert p["sdf_on_morph_gain_over_shuffle"] > 0.99
    assert p["morph_on_morph_gain_over_morph_reordered"] > 0.05


def test_compare_with_paper_graded_cohort_uses_paper_trajectories_and_pools_grades():
    table = create_cohort(40, grade=["G4", "G2"] * 20)
    actual = compare_with_paper(run_paper_analysis(table, 0.01)).set_index("statistic")
    run_values = actual[["ours_paper_estimator", "ours_averaged"]]
    assert actual.loc["df_mean", ["paper", "paper_n", "our_n"]].tolist() == [1.88, 369, 40]
    assert run_values.loc["df_mean"].tolist() == pytest.approx(
        table[["df_paper", "df"]].mean().tolist()
    )
    assert run_values.loc["lambda_mean"].tolist() == pytest.approx(
        table[["lambda_paper", "lambda_native"]].mean().tolist()
    )
    assert run_values["ours_averaged"]["r_df_survival"] == pytest.approx(
        table["df"].corr(table["survival_days"])
    )
    pooled = CoxPHFitter().fit(table[["df", "survival_days", "event"]], "survival_days", "event")
    assert run_values["ours_averaged"]["univariable_df"] == pytest.approx(
        np.exp(pooled.params_["df"] * table["df"].std())
    )
