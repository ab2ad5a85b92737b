"""The rows of `prediction.tsv` for one evaluation of a target's two models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.statistics.estimates import REASON_COLUMN, Estimate, describe_not_estimable
from gliomorph.statistics.prediction import metrics
from gliomorph.statistics.prediction.dataset import TargetValues
from gliomorph.statistics.prediction.labels import (
    EvaluationName,
    ModelName,
    format_metric_name,
    get_main_metric,
)
from gliomorph.statistics.prediction.metrics import BinaryStatus, MetricValue
from gliomorph.statistics.prediction.training import Predictions

PERFORMANCE_COLUMNS = (
    *("target", "model", "evaluation", "metric", "value", "lower", "upper", "n", "events"),
    *("months", "note", REASON_COLUMN),
)
NET_BENEFIT_THRESHOLD = 0.5  # Of the table; the decision curve has the others.


@dataclass(frozen=True)
class Evaluation:
    """Both models' predictions for the same patients, once per repeat."""

    name: EvaluationName
    target: TargetValues
    predictions: Mapping[ModelName, Sequence[Predictions]]
    # Per repeat. Only patients of one block are compared: pooling the folds of a cross-validation
    # biases discrimination downwards, since their models have different intercepts.
    blocks: Sequence[Array]
    months: Sequence[int]
    sites: Array | None = None  # If set, discrimination is also reported within sites.

    @property
    def time_points(self) -> Sequence[int | None]:
        """The months of the columns of `Predictions.probability`: [None] for a binary target."""
        return [None] if self.target.time is None else self.months

    def get_status(self, month: int | None) -> BinaryStatus:
        return metrics.get_binary_status(self.target, month and month * DAYS_PER_MONTH)


class MetricDefinition(NamedTuple):
    name: str
    compute: Callable[[Predictions, Array], MetricValue]  # From predictions and blocks.
    is_proportion: bool = False
    has_gain: bool = True
    month: int | None = None


def _iterate_probability_metrics(evaluation: Evaluation, index: int) -> Iterator[MetricDefinition]:
    """Yield the metrics of column `index` of the predicted probabilities."""
    month = evaluation.time_points[index]
    get_status = cache(partial(evaluation.get_status, month))

    def define_metric(
        name: str, compute: Callable[[BinaryStatus, Array], MetricValue]
    ) -> MetricDefinition:
        return MetricDefinition(
            format_metric_name(name, month),
            lambda predictions, _: compute(get_status(), predictions.probability[:, index]),
            month=month,
        )

    if month:
        yield MetricDefinition(
            format_metric_name("auc", month),
            lambda predictions, blocks: metrics.compute_auc(get_status(), predictions.risk, blocks),
            is_proportion=True,
            month=month,
        )
    yield define_metric("brier", metrics.compute_brier_score)._replace(is_proportion=True)
    error = define_metric("observed_minus_predicted", metrics.compute_calibration_error)
    yield error._replace(has_gain=False)
    yield define_metric(
        "net_benefit", partial(metrics.compute_net_benefit, threshold=NET_BENEFIT_THRESHOLD)
    )


def _iterate_metrics(evaluation: Evaluation) -> Iterator[MetricDefinition]:
    target, sites = evaluation.target, evaluation.sites
    main_metric = get_main_metric(target.time is None)
    yield MetricDefinition(
        main_metric,
        lambda predictions, blocks: metrics.compute_discrimination(
            target, predictions.risk, blocks
        ),
        is_proportion=True,
    )
    if sites is not None:
        yield MetricDefinition(
            f"{main_metric}_within_site",
            lambda predictions, _: metrics.compute_discrimination(target, predictions.risk, sites),
            is_proportion=True,
        )
    yield MetricDefinition(
        "calibration_slope",
        lambda predictions, blocks: metrics.compute_calibration_slope(
            target, predictions.risk, blocks
        ),
        has_gain=False,
    )
    for index in range(len(evaluation.time_points)):
        yield from _iterate_probability_metrics(evaluation, index)


def _estimate_metric(evaluation: Evaluation, metric: MetricDefinition) -> dict[ModelName, Estimate]:
    """Return the cells of `metric` for each model and, if it has one, for the gain."""
    estimates, repeats = {}, {}
    for model, predictions in evaluation.predictions.items():
        try:
            metrics.require_events(evaluation.target)
            repeats[model] = list(map(metric.compute, predictions, evaluation.blocks))
            estimates[model] = metrics.combine_repeats(repeats[model], metric.is_proportion)
        except NotEstimable as reason:
            estimates[model] = estimates[ModelName.GAIN] = describe_not_estimable(reason)
    if not metric.has_gain:
        estimates.pop(ModelName.GAIN, None)
    elif ModelName.GAIN not in estimates:
        pairs = zip(repeats[ModelName.FULL], repeats[ModelName.BASELINE], strict=True)
        gains = [full - baseline for full, baseline in pairs]
        estimates[ModelName.GAIN] = metrics.combine_repeats(gains)
    return {model: estimates[model] for model in ModelName if model in estimates}


def build_performance_rows(evaluation: Evaluation) -> list[Estimate]:
    """Return a row per metric and model of `evaluation`, without the `target` cell."""
    event = evaluation.target.event
    labels = {"evaluation": evaluation.name, "n": len(event), "events": int(np.sum(event))}
    return [
        labels | {"model": model, "metric": metric.name, "months": metric.month} | estimate
        for metric in _iterate_metrics(evaluation)
        for model, estimate in _estimate_metric(evaluation, metric).items()
    ]


def build_not_estimable_rows(
    evaluation: EvaluationName, is_binary: bool, reason: object
) -> list[Estimate]:
    """Return the main metric's rows for an `evaluation` that could not be run."""
    labels = {"evaluation": evaluation, "metric": get_main_metric(is_binary)}
    return [labels | {"model": model} | describe_not_estimable(reason) for model in ModelName]
