"""Which patients each comparison uses: regions, Kaplan-Meier groups, and those left out."""

import numpy as np
import pandas as pd
import pytest

from cohort_factories import create_cohort, index_result_rows
from gliomorph.core.errors import NotEstimable
from gliomorph.report.findings import build_summary
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.clinical_associations import (
    build_survival_curves,
    build_survival_trend,
    summarise_clinical,
)
from gliomorph.statistics.survival.kaplan_meier import GroupSplit
from gliomorph.statistics.survival.selection_bias import compare_excluded_patients
from report_factories import create_scan_table, create_study


def create_confounded_cohort(count):
    """Grade decides both DF and survival. Within a grade they are independent."""
    is_high_grade = np.arange(count) % 2 == 1
    table = create_cohort(count, grade=np.where(is_high_grade, "G4", "G2"), event=1)
    days = table["survival_days"] / np.where(is_high_grade, 6, 1)
    return table.assign(df=table["df"] + is_high_grade, survival_days=days, time=days)


@pytest.mark.parametrize("split", ["quartiles", "median"])
def test_kaplan_meier_with_confounding_grade_shows_no_gap_and_tests_the_same_patients(split):
    table, settings = create_confounded_cohort(2000), StatisticsSettings(measures="df", split=split)
    low, high = GroupSplit.from_measure(table, "df", split, settings).groups.values()
    assert low["grade"].value_counts().to_dict() == high["grade"].value_counts().to_dict()
    curves = build_survival_curves(table, settings, "averaged")
    assert set(curves["strata"]) == {"grade"}
    medians = curves[curves["survival"] <= 0.5 + 1e-9].groupby("quartile")["day"].min()
    assert medians.max() < 1.5 * medians.min()  # Cut over all grades, the ratio is about 6.
    clinical = index_result_rows(summarise_clinical(table, settings), "statistic")
    for group, median in medians.items():
        assert clinical["value"][f"df_median_survival_{group}"] == median
    patient_count = curves.groupby("quartile")["at_risk"].max().sum()
    assert clinical["n"]["df_logrank"] == clinical["n"]["df_hazard_ratio"] == patient_count


def test_survival_trend_with_confounding_grade_is_flat():
    days = build_survival_trend(create_confounded_cohort(400), "df", StatisticsSettings())["days"]
    assert len(days) == 4
    assert days.max() < 2 * days.min()


def test_split_with_ties_that_unbalance_strata_is_not_estimable():
    table = create_confounded_cohort(80)
    table["df"] = table["df"].mask((table["grade"] == "G2") & (table.index < 70), 0)
    with pytest.raises(NotEstimable, match="different mixes of grade"):
        GroupSplit.from_measure(table, "df", "median", StatisticsSettings())


def test_split_with_single_patient_stratum_reports_it():
    table = create_confounded_cohort(41).assign(grade=["G2"] * 40 + ["G3"])
    estimate = GroupSplit.from_measure(table, "df", "median", StatisticsSettings()).test_logrank()
    assert estimate["n"] == 40
    assert estimate["note"].endswith("cannot be split: 1")


def test_first_scans_prefers_main_region_and_falls_back_to_another():
    table = pd.DataFrame(
        {
            "patient": list("aabbc"),
            "visit": [1, 2, 2, 1, 1],
            "df": [None, 2, None, None, None],
            "volume_ml": [0.01, 5, 0.01, 0.01, 0],
            "core_sphericity": [0.1, 0.2, 0.3, 0.4, None],
            "in_subgroup": True,
        }
    )
    actual = select_first_scans(table)
    assert actual["core_sphericity"].tolist() == [0.2, 0.4]
    assert actual["log_volume"].notna().tolist() == [True, False]


def test_study_of_another_region_uses_everyone_with_it_and_reports_who_is_left_out():
    rng, has_main_region = np.random.default_rng(0), np.arange(60) >= 15
    table = create_scan_table(
        60, core_sphericity=rng.random(60), core_log_volume=rng.normal(size=60)
    )
    table.loc[~has_main_region, ["df", "volume_ml", "status"]] = np.nan, 0, "empty_region"
    table["resection"] = np.where(np.arange(60) < 18, "biopsy", "total")
    run = create_study(table, statistics={"measures": ["df", "core_sphericity"]})
    adjusted = index_result_rows(run.tables["cox"], "model", "term").loc["adjusted"]
    assert adjusted["n"][["df", "core_sphericity"]].tolist() == [45, 60]
    assert adjusted["terms"]["core_sphericity"] == "core_sphericity + age + core_log_volume"
    flow = run.tables["flow"].set_index("step")
    assert (flow["n"][flow["after"][1:]].to_numpy() == (flow["n"] + flow["left_out"])[1:]).all()
    assert flow.query("model == 'adjusted'")["n"].tolist() == [45, 60]
    text = " ".join(build_summary(run))
    assert "other regions in 15 more" in text
    assert (
        "DF (15 patients) differ from the 45 kept: resection biopsy in 15 of 15 against 3" in text
    )
    assert text.count("Those left out of the analysis") == 1


def test_compare_left_out_finds_planted_difference_only():
    table = create_cohort(120)
    table.loc[:29, "roughness"] = np.nan
    settings = StatisticsSettings(measures=["roughness", "df"])
    assert (compare_excluded_patients(table, settings)["p_fdr"] > 0.05).all()
    table.loc[:29, "age"] -= 15
    actual = compare_excluded_patients(table, settings).query("p_fdr < 0.05")
    assert actual[["measure", "variable", "left_out", "kept"]].to_numpy().tolist() == [
        ["roughness", "age", 30, 90]
    ]
    assert actual["left_out_value"].iloc[0] == table["age"][:30].median()
