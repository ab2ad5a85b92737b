"""The penalised solvers and the performance metrics, against other implementations."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from scipy import special
from sklearn.metrics import brier_score_loss, roc_auc_score

from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.prediction import metrics
from gliomorph.statistics.prediction.curves import build_curve_rows
from gliomorph.statistics.prediction.dataset import TargetValues
from gliomorph.statistics.prediction.diagnostics import compute_required_sample_size
from gliomorph.statistics.prediction.evaluation import Evaluation, build_performance_rows
from gliomorph.statistics.prediction.labels import EvaluationName, ModelName
from gliomorph.statistics.prediction.solvers import iterate_penalty_path
from gliomorph.statistics.prediction.training import Predictions


def draw_survival(risk, rng):
    """Return the uncensored times, and the target after independent censoring."""
    death = rng.exponential(400, len(risk)) / np.exp(risk)
    censoring = rng.exponential(600, len(risk))
    return death, TargetValues(death <= censoring, np.minimum(death, censoring))


def draw_classes(risk, rng):
    return TargetValues(risk + rng.logistic(size=len(risk)) > 0)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_cox_path_tied_times_equals_lifelines(l1_ratio):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 6)) + rng.normal(size=(90, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    _, target = draw_survival(x[:, 0] - x[:, 1], rng)
    target = TargetValues(target.event, target.time // 30 + 1)
    *_, actual = iterate_penalty_path(x, target, [0.4, 0.1], l1_ratio)
    table = pd.DataFrame(x).add_prefix("x").assign(time=target.time, event=target.event)
    expected = CoxPHFitter(penalizer=0.1, l1_ratio=l1_ratio).fit(table, "time", "event").params_
    np.testing.assert_allclose(actual.coefficients, expected, atol=0.01)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_logistic_path_each_penalty_meets_optimality_conditions(l1_ratio):
    rng, penalties = np.random.default_rng(0), [0.3, 0.1, 0.03]
    x = rng.normal(size=(80, 30))
    target = draw_classes(2 * x[:, 0], rng)
    path = iterate_penalty_path(x, target, penalties, l1_ratio)
    for penalty, (weights, intercept) in zip(penalties, path, strict=True):
        score = x.T @ (target.event - special.expit(x @ weights + intercept)) / 80
        score -= penalty * (1 - l1_ratio) * weights
        expected = penalty * l1_ratio * np.sign(weights)
        np.testing.assert_allclose(score[weights != 0], expected[weights != 0], atol=2e-3)
        assert (np.abs(score[weights == 0]) < penalty * l1_ratio + 2e-3).all()


def test_binary_metrics_tied_risks_equal_scikit_learn_and_manual_counts():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=120).round(1)
    target, probability, blocks = draw_classes(risk, rng), special.expit(risk), np.zeros(120)
    status = metrics.get_binary_status(target, None)
    auc = metrics.compute_discrimination(target, risk, blocks)
    assert auc.value == pytest.approx(roc_auc_score(target.event, risk))
    jackknife = [roc_auc_score(np.delete(target.event, i), np.delete(risk, i)) for i in range(120)]
    assert np.linalg.norm(auc.errors) == pytest.approx(np.std(jackknife) * 119**0.5, rel=0.03)
    brier = metrics.compute_brier_score(status, probability)
    assert brier.value == pytest.approx(brier_score_loss(target.event, probability))
    flagged = target.event[probability >= 0.2]
    benefit = metrics.compute_net_benefit(status, probability, 0.2)
    assert benefit.value == pytest.approx((flagged.sum() - (~flagged).sum() / 4) / 120)


def test_censored_metrics_independent_censoring_recover_uncensored_values():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=4000)
    death, target = draw_survival(risk, rng)
    status, is_case = metrics.get_binary_status(target, 365), death <= 365
    probability = -np.expm1(-365 / 400 * np.exp(risk))
    auc = metrics.compute_auc(status, risk, np.arange(4000) % 8)
    assert auc.value == pytest.approx(roc_auc_score(is_case, risk), abs=0.012)
    brier = metrics.compute_brier_score(status, probability)
    assert brier.value == pytest.approx(brier_score_loss(is_case, probability), abs=0.007)


def test_binary_status_tied_times_weights_reproduce_kaplan_meier():
    _, target = draw_survival(np.zeros(150), np.random.default_rng(0))
    target = TargetValues(target.event, target.time // 60)
    status = metrics.get_binary_status(target, 5)
    expected = 1 - KaplanMeierFitter().fit(target.time, target.event).predict(5)
    assert np.mean(status.weights * status.is_case) == pytest.approx(expected)
    with pytest.raises(NotEstimable, match="still at risk"):
        metrics.get_binary_status(target, 1000)


@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_calibration_slope_doubled_risk_covers_one_half(kind):
    rng = np.random.default_rng(0)
    risk = rng.normal(size=1500)
    target = draw_classes(risk, rng) if kind == "binary" else draw_survival(risk, rng)[1]
    slope = metrics.compute_calibration_slope(target, 2 * risk, np.zeros(1500))
    actual = metrics.combine_repeats([slope])
    assert 0.38 < actual["lower"] < 0.5 < actual["upper"] < 0.62


def test_evaluation_fold_offsets_change_neither_auc_nor_roc_area():
    rng, folds = np.random.default_rng(0), np.arange(200) % 4
    risk = rng.normal(size=200)
    target = draw_classes(2 * risk, rng)
    predictions = {
        model: [Predictions(values, special.expit(values)[:, None])]
        for model, values in ((ModelName.BASELINE, risk), (ModelName.FULL, risk + 5 * folds))
    }
    evaluation = Evaluation(EvaluationName.CROSS_VALIDATION, target, predictions, [folds], ())
    rows = pd.DataFrame(build_performance_rows(evaluation)).set_index(["metric", "model"])
    assert rows["value"]["auc", "gain"] == 0
    assert rows["lower"]["brier", "gain"] > 0
    roc = pd.DataFrame(build_curve_rows(evaluation)).query("curve == 'roc' and model == 'full'")
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(rows["value"]["auc", "full"], abs=0.01)


def test_required_sample_size_even_classes_matches_manual_value():
    """The maximum Cox-Snell R² is 0.75, so 10 / (-0.1 * log(1 - 0.1125 / 0.9)) = 748.9."""
    assert compute_required_sample_size(TargetValues(np.arange(50) % 2 == 0), 10) == 749
