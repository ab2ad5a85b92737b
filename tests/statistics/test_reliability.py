"""The reliability table and the verdicts, on exponents whose agreement is planted."""

import numpy as np
import pandas as pd
import pytest

from cohort_factories import create_cohort, index_result_rows
from gliomorph.statistics.reliability.exponent_controls import (
    add_repeats_and_controls,
    build_exponent_table,
    summarise_reliability,
)
from gliomorph.statistics.reliability.model_verdicts import judge_autoencoder, judge_neural_ode

PATIENT_COUNT = 4000


def test_summarise_reliability_planted_correlations_are_recovered_per_estimator():
    rng = np.random.default_rng(0)
    size, averaged, paper, twins = rng.standard_normal((4, PATIENT_COUNT))

    def draw_correlated(values, r):
        return r * values + (1 - r**2) ** 0.5 * rng.standard_normal(PATIENT_COUNT)

    def build_controls(column, **values):
        return pd.concat(
            table[["subject"]].assign(**{column: v}, control=k) for k, v in values.items()
        )

    averaged, direct = draw_correlated(size, 0.5), draw_correlated(size, 0.9)
    exponents = {"lambda": averaged, "lambda_paper": paper, "lambda_direct": direct}
    table = create_cohort(PATIENT_COUNT, **exponents, volume_ml=np.exp(size), lambda_direct_se=0.3)
    position = {
        "position_x": draw_correlated(paper, 0.6),
        "position_y": draw_correlated(averaged, 0),
        "position_z": draw_correlated(averaged, 0),
    }
    twins = draw_correlated(direct, 0.8)
    points = add_repeats_and_controls(
        build_exponent_table(table),
        table.assign(
            lambda_half_a=averaged, lambda_half_b=draw_correlated(averaged, 0.6), **position
        )[::-1],
        table.assign(lambda_paper_refitted=draw_correlated(paper, 0.2))[::-1],
        build_controls(
            "lambda",
            displaced_1=draw_correlated(averaged, 0.95),
            untrained=draw_correlated(averaged, 0.1),
            shuffle_trained=draw_correlated(averaged, 0.4),
            twins_measured=twins,
            twins_predicted=draw_correlated(twins, -0.3),
        ),
        build_controls(
            "lambda_paper",
            displaced_1=draw_correlated(paper, 0.3),
            untrained=draw_correlated(paper, 0.7),
            shuffle_trained=draw_correlated(paper, -0.5),
        ),
    )
    holdout = pd.DataFrame({"mse": [1.0] * 8, "mse_stay": 3.0, "mse_drift": 0.5})
    actual = summarise_reliability(points, holdout)
    expected = {
        "averaged": {
            "halves_r": 0.6,
            "repeat_r": 0.75,
            "pose_icc": 0.95,
            "untrained_r": 0.1,
            "shuffle_trained_r": 0.4,
            "explained_by_volume": 0.25,
            "direct_r": 0.45,
            "twins_r": 0.36,
            "twins_predicted_r": -0.3,
            "holdout_gain_over_drift": -0.5,
        },
        "paper": {
            "repeat_r": 0.2,
            "pose_icc": 0.3,
            "untrained_r": 0.7,
            "shuffle_trained_r": -0.5,
            "explained_by_volume": 0,
            "explained_by_position": 0.36,
        },
        "direct": {"repeat_r": 0.91, "explained_by_volume": 0.81, "twins_r": 0.8},
    }
    for estimator, values in expected.items():
        assert index_result_rows(actual, "statistic", estimator=estimator)["value"][
            list(values)
        ].to_dict() == pytest.approx(values, abs=0.04)
    without_ode = summarise_reliability(build_exponent_table(table), None)
    assert index_result_rows(without_ode, "statistic", estimator="direct")["value"][
        "explained_by_volume"
    ] == pytest.approx(0.81, abs=0.04)


@pytest.mark.parametrize(
    ("error", "verdict", "message"),
    [
        (0.15, "learned", "better than"),
        (0.18, "not learned", "average scan"),
        (0.201, "not learned", "as well as a blank"),
    ],
)
def test_judge_autoencoder_error_above_mean_scan_is_not_learned(error, verdict, message):
    actual = judge_autoencoder(
        pd.DataFrame({"mse": [error], "mse_zero": 0.204, "mse_cohort_mean": 0.176})
    )
    assert (actual["verdict"], message in actual["text"]) == (verdict, True)


@pytest.mark.parametrize(
    ("count", "stay", "drift", "verdict"),
    [
        (8, 3, 2, "learned"),
        (3, 3, 2, "uncertain"),
        (8, 3, 0.5, "not learned"),
        (8, 0.5, 2, "not learned"),
        (0, 3, 2, "not assessed"),
    ],
)
def test_judge_neural_ode_error_above_either_baseline_is_not_learned(count, stay, drift, verdict):
    holdout = pd.DataFrame(
        {"mse": 1 + np.arange(count) / 100, "mse_stay": stay, "mse_drift": drift}
    )
    assert judge_neural_ode(holdout)["verdict"] == verdict
