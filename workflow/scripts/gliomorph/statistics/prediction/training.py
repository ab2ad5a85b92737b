"""Fitting of one model: preprocessing, choice of the penalty by inner folds, and the final fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.prediction.dataset import PredictionDataset
from gliomorph.statistics.prediction.labels import ModelName
from gliomorph.statistics.prediction.preprocessing import Standardiser
from gliomorph.statistics.prediction.solvers import iterate_penalty_path, iterate_validation_losses
from gliomorph.statistics.survival.risk_models import estimate_baseline_hazard

INNER_FOLD_COUNT = 5
# The path stops once the validation loss per patient exceeds its minimum by this much. The
# remaining fits are the densest and slowest, and overfit more.
MAX_EXCESS_LOSS = 0.15


class PenaltyGrid(NamedTuple):
    """The candidate penalties of a model, in decreasing order."""

    penalties: tuple[float, ...]
    l1_ratio: float
    baseline_scale: float  # Multiplies the baseline's columns, and so divides their L1 penalty.


# The full model penalises the baseline's columns less. Otherwise uninformative predictors would
# shrink age and volume too, and the gain would measure that loss instead of their information.
PENALTY_GRIDS = {
    ModelName.BASELINE: PenaltyGrid(tuple(0.25 ** np.arange(5)), 0.0, 1.0),
    ModelName.FULL: PenaltyGrid(tuple(0.5 ** np.arange(8)), 0.5, 10.0),
}


class Predictions(NamedTuple):
    """A model's output for each patient."""

    risk: Array  # (patients,): the log odds or the log hazard.
    probability: Array  # (patients, time points): of the positive class, or of the event by then.


@dataclass(frozen=True)
class FittedModel:
    """A linear model of standardised columns."""

    standardiser: Standardiser
    coefficients: Array  # Per SD.
    intercept: float
    cumulative_hazards: Array | None  # At the time points, NaN beyond follow-up; None if binary.
    penalty: float

    def predict_rows(self, dataset: PredictionDataset) -> Predictions:
        """Return the predictions for `dataset`, without reading its target."""
        risk = self.standardiser.transform_rows(dataset) @ self.coefficients + self.intercept
        if self.cumulative_hazards is None:
            return Predictions(risk, special.expit(risk)[:, None])
        hazards = np.outer(np.exp(np.minimum(risk, 500)), self.cumulative_hazards)
        return Predictions(risk, -np.expm1(-hazards))


def assign_folds(event: Array, fold_count: int, rng: np.random.Generator) -> Array:
    """Return a random fold index per patient, with `event` balanced over the folds."""
    return np.lexsort((rng.random(len(event)), event)).argsort() % fold_count


def _get_column_scales(dataset: PredictionDataset, grid: PenaltyGrid) -> Array:
    return np.where(dataset.is_baseline, grid.baseline_scale, 1.0)


def select_penalty(dataset: PredictionDataset, grid: PenaltyGrid, folds: Array) -> float:
    """Return the penalty of `grid` with the least validation loss over `folds` (patients,).

    Preprocessing is fitted once per fold, and each fit starts from the previous penalty's.
    """

    def iterate_losses(train_mask: Array) -> Iterator[float]:
        standardiser = Standardiser.from_dataset(dataset.select_rows(train_mask))
        x = standardiser.transform_rows(dataset) * _get_column_scales(dataset, grid)
        return iterate_validation_losses(
            x, dataset.target, train_mask, grid.penalties, grid.l1_ratio
        )

    losses: list[float] = []
    paths = [iterate_losses(folds != fold) for fold in np.unique(folds)]
    for fold_losses in zip(*paths, strict=True):
        losses.append(sum(fold_losses) / len(folds))
        if losses[-1] > min(losses) + MAX_EXCESS_LOSS:
            break
    return grid.penalties[np.argmin(losses)]


def tune_and_fit_model(
    dataset: PredictionDataset, model: ModelName, days: Sequence[float], rng: np.random.Generator
) -> FittedModel:
    """Return `fit_model` at the penalty that inner folds of `dataset`, drawn by `rng`, select."""
    target = dataset.target
    if target.effective_count < INNER_FOLD_COUNT:
        noun = "patients in one class" if target.time is None else "events"
        raise NotEstimable(f"a training set has fewer than {INNER_FOLD_COUNT} {noun}")
    folds = assign_folds(target.event, INNER_FOLD_COUNT, rng)
    return fit_model(dataset, model, select_penalty(dataset, PENALTY_GRIDS[model], folds), days)


def fit_model(
    dataset: PredictionDataset, model: ModelName, penalty: float, days: Sequence[float]
) -> FittedModel:
    """Preprocess all rows and columns of `dataset`, and fit `model` at `penalty`.

    `days` are the time points of a survival target's probabilities.
    """
    target, grid = dataset.target, PENALTY_GRIDS[model]
    standardiser, scales = Standardiser.from_dataset(dataset), _get_column_scales(dataset, grid)
    x = standardiser.transform_rows(dataset) * scales
    [(coefficients, intercept)] = iterate_penalty_path(x, target, [penalty], grid.l1_ratio)
    hazards = None
    if target.time is not None:
        risk = x @ coefficients
        hazards = np.array(estimate_baseline_hazard(target.time, target.event, risk, days), float)
    return FittedModel(standardiser, coefficients * scales, intercept, hazards, float(penalty))
