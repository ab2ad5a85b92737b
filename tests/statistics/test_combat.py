"""ComBat against neuroCombat's output, planted site effects and confounded designs."""

import numpy as np
import pandas as pd
import pytest

from cohort_factories import create_cohort
from gliomorph.report.sites import describe_skipped_combat
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.reliability.combat import apply_combat, fit_combat
from gliomorph.statistics.reliability.site_effects import (
    build_site_table,
    describe_confounding,
    harmonise_sites,
    list_harmonised_measures,
)

SETTINGS = StatisticsSettings(combat=True)
pytestmark = pytest.mark.filterwarnings("error")


def test_combat_unequal_sites_with_covariates_matches_neurocombat():
    index = np.arange(12.0)
    sites = pd.Series(list("AAABBBBCCCCC"))
    design = pd.DataFrame({"age": 40 + (index * 7) % 31, "grade": [0.0, 1.0] * 6})
    features = pd.DataFrame(
        {k: np.sin((k + 1) * index + k) * (1 + index / 6) + k * index / 4 for k in range(3)}
    ).add(design["age"] / 20 + design["grade"], axis=0)
    inputs = features, sites, {name: design[[name]] for name in design}
    # Rows 0, 4 and 11 from neuroCombat 0.2.12, with grade categorical and age continuous.
    expected = [[0.819, 4.49474, 5.29113], [2.59252, 5.37973, 7.36267], [1.57232, 3.54141, 5.98011]]
    actual = apply_combat(fit_combat(*inputs), *inputs)
    np.testing.assert_allclose(actual.loc[[0, 4, 11]], expected, atol=1e-4)


@pytest.mark.parametrize("feature_count", [1, 4])
def test_apply_combat_held_out_rows_recovers_values_without_site_effects(feature_count):
    rng = np.random.default_rng(0)
    sites = pd.Series(["A", "B"] * 1000)
    sign = np.where(sites == "A", -1, 1)[:, None]
    age = pd.DataFrame({"age": rng.normal(5 * sign[:, 0], 10)})
    noise = rng.normal(size=(2000, feature_count))
    features = pd.DataFrame(age.to_numpy() / 10 + 2 * sign + noise * np.sqrt(1 + 0.6 * sign))
    features.iloc[::7, 0] = np.nan
    model = fit_combat(features[:1500], sites[:1500], {"age": age[:1500]})
    sites[1999] = "unseen"
    actual = apply_combat(model, features[1500:], sites[1500:], {"age": age[1500:]})
    assert actual.loc[1999].isna().all()
    assert actual[:-1].isna().equals(features[1500:-1].isna())
    assert np.nanmean(abs(actual - (age.to_numpy() / 10 + noise)[1500:])) < 0.08


@pytest.mark.parametrize(
    ("columns", "variable"),
    [
        ({"grade": ["2"] * 20 + ["4"] * 20}, "grade"),
        ({"grade": ["2", "3"] * 10 + ["4"] * 20}, "grade"),
        ({"grade": ["2"] * 19 + ["4"] * 21}, "grade"),  # Full rank, through one patient.
        ({"grade": [None] * 20 + ["2", "4"] * 10}, "grade"),
        ({"age": np.r_[np.linspace(5, 15, 20), np.linspace(50, 70, 20)]}, "age"),
    ],
)
def test_harmonise_confounded_design_keeps_values_and_names_covariate(columns, variable):
    patients = create_cohort(40, site=list("AB") * 10 + list("CD") * 10).assign(**columns)
    actual = harmonise_sites(patients, SETTINGS)
    pd.testing.assert_frame_equal(actual, patients)
    assert list_harmonised_measures(patients, SETTINGS) == []
    sites = build_site_table(patients, actual, SETTINGS)
    assert sites["share_after_combat"].isna().all()
    [finding] = describe_skipped_combat(sites)
    for text in (finding, describe_confounding(patients, SETTINGS), *sites["note"]):
        assert f"site is confounded with {variable}" in text


def test_harmonise_measure_confounded_by_missing_values_skips_only_that_measure():
    patients = create_cohort(40, site=["A"] * 20 + ["B"] * 20).assign(grade=["2", "4"] * 20)
    patients["df"] = patients["df"].where((patients["site"] == "A") == (patients["grade"] == "2"))
    actual = harmonise_sites(patients, SETTINGS)
    assert actual["df"].equals(patients["df"])
    assert (actual["roughness"] != patients["roughness"]).all()
    [finding] = describe_skipped_combat(build_site_table(patients, actual, SETTINGS))
    assert "not applied to DF," in finding


@pytest.mark.parametrize(("site", "combat"), [("A", True), (None, True), ("A", False)])
def test_harmonise_without_two_sites_keeps_values_and_reports_no_confounding(site, combat):
    patients, settings = create_cohort(12, site=site), StatisticsSettings(combat=combat)
    pd.testing.assert_frame_equal(harmonise_sites(patients, settings), patients)
    assert describe_skipped_combat(build_site_table(patients, patients, settings)) == []
