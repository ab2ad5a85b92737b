"""The points of the ROC, calibration and decision curves of an evaluation."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats
from sklearn.metrics import roc_curve

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import Estimate
from gliomorph.statistics.prediction import metrics
from gliomorph.statistics.prediction.evaluation import Evaluation
from gliomorph.statistics.prediction.labels import TREAT_ALL, CurveName
from gliomorph.statistics.prediction.metrics import BinaryStatus

CURVE_COLUMNS = ("target", "model", "evaluation", "curve", "months", "x", "y", "lower", "upper")
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
THRESHOLDS = np.arange(5, 100, 5) / 100
CALIBRATION_GROUP_SIZE = 20
CALIBRATION_GROUP_LIMITS = (3, 10)


def _iterate_roc_points(
    status: BinaryStatus, risks: Sequence[Array], blocks: Sequence[Array]
) -> Iterator[Estimate]:
    """Average the blocks' curves vertically, by pair count, so that the area is the AUC."""
    curves, pair_counts = [], []
    for risk, block_indices in zip(risks, blocks, strict=True):
        for block in np.unique(block_indices):
            rows = (block_indices == block) & (status.weights > 0)
            is_case, weights = status.is_case[rows], status.weights[rows]
            if pair_count := weights[is_case].sum() * weights[~is_case].sum():
                rates = roc_curve(is_case, risk[rows], sample_weight=weights)[:2]
                curves.append(np.interp(FALSE_POSITIVE_RATES, *rates))
                pair_counts.append(pair_count)
    if curves:
        yield {"x": 0.0, "y": 0.0}
        mean_curve = np.average(curves, axis=0, weights=pair_counts)
        yield from ({"x": x, "y": y} for x, y in zip(FALSE_POSITIVE_RATES, mean_curve, strict=True))


def _iterate_calibration_points(status: BinaryStatus, probability: Array) -> Iterator[Estimate]:
    """Yield a point per quantile group of `probability`, with a Jeffreys 95% interval."""
    group_count = np.clip(len(probability) // CALIBRATION_GROUP_SIZE, *CALIBRATION_GROUP_LIMITS)
    groups = (stats.rankdata(probability) - 1) * group_count // len(probability)
    for group in np.unique(groups[status.weights > 0]):
        weights = status.weights * (groups == group)
        observed = weights @ status.is_case / weights.sum()
        size = weights.sum() ** 2 / (weights @ weights)  # The effective sample size.
        limits = stats.beta.ppf([0.025, 0.975], size * observed + 0.5, size * (1 - observed) + 0.5)
        yield {
            "x": probability[groups == group].mean(),
            "y": observed,
            "lower": min(limits[0], observed),
            "upper": max(limits[1], observed),
        }


def _iterate_decision_points(
    status: BinaryStatus, probabilities: Sequence[Array]
) -> Iterator[Estimate]:
    for threshold in THRESHOLDS:
        repeats = [metrics.compute_net_benefit(status, each, threshold) for each in probabilities]
        estimate = metrics.combine_repeats(repeats)
        yield {"x": threshold, "y": estimate.pop("value")} | estimate


def build_curve_rows(evaluation: Evaluation) -> list[Estimate]:
    """Return the points of every curve, without the `target` cell.

    A curve is omitted if its metrics are not estimable; `prediction.tsv` has the reason.
    """
    rows = []
    for index, month in enumerate(evaluation.time_points):
        try:
            metrics.require_events(evaluation.target)
            status = evaluation.get_status(month)
        except NotEstimable:
            continue
        everyone = [np.ones(len(status.weights))]
        curves = {(TREAT_ALL, CurveName.DECISION): _iterate_decision_points(status, everyone)}
        for model, repeats in evaluation.predictions.items():
            risks = [repeat.risk for repeat in repeats]
            curves[model, CurveName.ROC] = _iterate_roc_points(status, risks, evaluation.blocks)
            probabilities = [repeat.probability[:, index] for repeat in repeats]
            if np.isfinite(probabilities).all():
                mean = np.mean(probabilities, axis=0)
                curves[model, CurveName.CALIBRATION] = _iterate_calibration_points(status, mean)
                curves[model, CurveName.DECISION] = _iterate_decision_points(status, probabilities)
        for (name, curve), points in curves.items():
            labels = {"model": name, "evaluation": evaluation.name, "curve": curve, "months": month}
            rows += [labels | point for point in points]
    return rows
