"""The forecast finds planted growth and no absent growth, and held-out patients stay unseen."""

import numpy as np
import pandas as pd
import pytest
import torch

from gliomorph.dynamics.forecast import (
    MAX_FULL_BATCH,
    RK4_STEPS,
    TIME_SCALE_DAYS,
    integrate_volumes,
)
from gliomorph.settings import Settings
from gliomorph.statistics.follow_up.analysis import tabulate_visits
from gliomorph.statistics.follow_up.conformal import compute_conformal_margins
from gliomorph.statistics.follow_up.forecast import compute_gain_p_value

SETTINGS = Settings().apply_overrides({"follow_up": {"surgery": "never"}})


def solve_gompertz(size, days):
    """Exact growth of log(1 + ml) toward 4.5."""
    return 4.5 + (size - 4.5) * np.exp(-days / 400)


def simulate_cohort(patients, seed, noise=0.1):
    """The enhancing tumour grows by Gompertz's law. The oedema is a random walk."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        day, sizes = 0, rng.uniform((0.5, 2.5), (3, 4))
        for visit in range(1, 5):
            for region, size in zip(("enhancing", "oedema"), sizes, strict=True):
                rows.append((f"P{patient:02}", visit, day, region, np.expm1(size)))
            day += (days := rng.integers(40, 200))
            sizes = [solve_gompertz(sizes[0], days), sizes[1]] + rng.normal(0, noise, 2)
    table = pd.DataFrame(rows, columns=["patient", "visit", "day", "region", "volume_ml"])
    return table.assign(operated=None, rating=None)


@pytest.fixture(scope="module")
def planted_tables():
    return tabulate_visits(simulate_cohort(50, 0), SETTINGS)


def test_forecast_selects_ode_for_planted_growth_only(planted_tables):
    growth_rows, random_walk_rows = (rows for _, rows in planted_tables.forecast.groupby("region"))
    assert set(growth_rows["method"]) == {"neural ODE"}
    truth = solve_gompertz(np.log1p(growth_rows["last_ml"]), 90)
    assert abs(np.log1p(growth_rows["forecast_ml"]) - truth).mean() < 0.05
    assert (growth_rows["error_forecast"] < 0.3 * growth_rows["error_last_value"]).all()
    assert set(random_walk_rows["method"]) == {"last value"}
    assert list(random_walk_rows["forecast_ml"]) == pytest.approx(list(random_walk_rows["last_ml"]))
    assert planted_tables.forecast["coverage"].between(0.85, 0.95).all()


def test_forecast_over_full_batch_limit_recovers_planted_growth():
    assert MAX_FULL_BATCH < 3 * 200
    forecast = tabulate_visits(simulate_cohort(200, 2), SETTINGS).forecast.query(
        "region == 'enhancing'"
    )
    expected = solve_gompertz(np.log1p(forecast["last_ml"]), 90)
    assert abs(np.log1p(forecast["forecast_ml"]) - expected).mean() < 0.05


def test_forecast_reported_errors_match_held_out_rows(planted_tables):
    rows = planted_tables.forecast_held_out.query("region == 'enhancing'")
    sizes = np.log1p(simulate_cohort(50, 0).query("region == 'enhancing'")["volume_ml"].to_numpy())
    sizes = sizes.reshape(50, 4)
    actual = planted_tables.forecast.iloc[0]
    assert actual["error_last_value"] == pytest.approx(abs(np.diff(sizes)).mean())
    error = abs(np.log1p(rows["forecast_ml"]) - sizes[:, 1:].ravel()).mean()
    assert actual["error_forecast"] == pytest.approx(error)
    assert (rows.groupby("patient")["fold"].nunique() == 1).all()


def test_forecast_changed_outcome_does_not_affect_own_fold(planted_tables):
    before, visits = planted_tables.forecast_held_out, simulate_cohort(50, 0)
    fold = before["fold"] == 1
    last = visits["patient"].isin(before["patient"][fold]) & (visits["visit"] == 4)
    visits.loc[last, "volume_ml"] /= 20
    after = tabulate_visits(visits, SETTINGS).forecast_held_out
    forecast_columns = ["neural_ode_ml", "linear_ml", "method", "forecast_ml", "low_ml", "high_ml"]
    pd.testing.assert_frame_equal(
        after[fold][forecast_columns], before[fold][forecast_columns], check_exact=True
    )
    assert (after["neural_ode_ml"] != before["neural_ode_ml"])[~fold].all()


def test_tabulate_visits_reordered_rows_give_identical_tables(planted_tables):
    repeated = tabulate_visits(simulate_cohort(50, 0).sort_values("day", kind="stable"), SETTINGS)
    assert [table.to_csv() for table in repeated] == [table.to_csv() for table in planted_tables]


def test_forecast_too_few_patients_uses_last_value_with_interval():
    forecast = tabulate_visits(simulate_cohort(19, 1), SETTINGS).forecast
    assert set(forecast["method"]) == {"last value"}
    assert forecast["note"].str.contains("needs 20 patients followed over time, and has 19").all()
    assert (forecast["low_ml"] < forecast["last_ml"]).all()
    assert (forecast["last_ml"] < forecast["high_ml"]).all()


def test_forecast_solver_exponential_decay_matches_exact_solution():
    def compute_decay(inputs):  # dz/dt = -z / 1000 days, once the clock's pace is undone.
        return -2 * (inputs[..., :1] + 1) * TIME_SCALE_DAYS * inputs[..., -1:].exp() / 1000

    compute_decay.members = 1
    days = torch.tensor([7.0, 90, 365, 1000])
    ends = integrate_volumes(
        compute_decay, torch.full((4, 1), 3.0), torch.zeros(4, 0), days, RK4_STEPS
    )
    assert ends.ravel().tolist() == pytest.approx((3 * torch.exp(-days / 1000)).tolist(), rel=0.01)


@pytest.mark.parametrize(("count", "repeats"), [(4, 400), (19, 400), (300, 20)])
def test_conformal_margins_random_errors_cover_90_percent(count, repeats):
    rng, coverage_masks = np.random.default_rng(count), []
    for _ in range(repeats):
        rows = rng.uniform((4, 0), (6, 4), (count + 200, 2))
        rows[0, 0] = 6
        errors = rng.normal(size=len(rows))
        if count > 9:  # Skewed, and wider for larger tumours.
            errors = (np.exp(errors / 2) - 1) * (0.2 + rows[:, 1])
        below, above = compute_conformal_margins(errors[:count], rows[:count], rows[count:])
        coverage_masks.append(
            [(-below <= errors[count:]) & (errors[count:] <= above), rows[count:, 1] > 3]
        )
    is_covered, is_large = np.array(coverage_masks).transpose(1, 0, 2)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.02)
    assert count < 100 or is_covered[is_large].mean() == pytest.approx(0.9, abs=0.04)


def test_compute_gain_p_value_repeated_intervals_count_patient_once():
    from scipy.stats import ttest_1samp

    gains = np.random.default_rng(0).normal(0.2, 1, 25)
    p = compute_gain_p_value(gains.repeat(8), pd.Series(np.arange(25).repeat(8)))
    assert p == pytest.approx(ttest_1samp(gains, 0, alternative="greater").pvalue)


def test_conformal_margins_beyond_longest_interval_scale_with_days():
    features = np.column_stack([np.log(np.linspace(30, 100, 20)), np.ones(20)])
    targets = np.column_stack([np.log([50, 100, 300]), np.ones(3)])
    margins = compute_conformal_margins(np.arange(1.0, 21), features, targets)
    np.testing.assert_allclose(margins, [[19, 19, 57]] * 2)
