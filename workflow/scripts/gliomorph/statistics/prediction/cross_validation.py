"""The outer folds of the nested cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.prediction.dataset import PredictionDataset
from gliomorph.statistics.prediction.labels import ModelName
from gliomorph.statistics.prediction.training import (
    FittedModel,
    Predictions,
    assign_folds,
    tune_and_fit_model,
)

TRAINING_ONLY = -1  # The fold of a patient who is never held out.


class HeldOutRun(NamedTuple):
    """One pass over the folds: each patient's prediction by the model that did not see them."""

    predictions: Predictions  # NaN for `TRAINING_ONLY` patients.
    fits: list[FittedModel]


def draw_repeated_folds(event: Array, fold_count: int, repeat_count: int, seed: int) -> list[Array]:
    """Return `repeat_count` independent assignments of the patients to folds."""
    return [
        assign_folds(event, fold_count, create_rng(seed, "outer folds", repeat))
        for repeat in range(repeat_count)
    ]


def assign_site_folds(sites: Array) -> Array:
    """Return one fold per site. Patients without a site are `TRAINING_ONLY`."""
    folds, site_names = pd.factorize(sites)
    if len(site_names) < 2:
        raise NotEstimable(f"needs two sites, has {len(site_names)}")
    return folds


def predict_held_out(
    dataset: PredictionDataset,
    model: ModelName,
    folds: Array,
    days: Sequence[float],
    seed_key: tuple[object, ...],
) -> HeldOutRun:
    """Fit `model` without each of `folds` (patients,) in turn, and predict that fold."""
    time_point_count = 1 if dataset.target.time is None else len(days)
    risk = np.full(len(folds), np.nan)
    probability, fits = np.full((len(folds), time_point_count), np.nan), []
    for fold in np.unique(folds[folds != TRAINING_ONLY]).tolist():
        test_mask, rng = folds == fold, create_rng(*seed_key, "inner folds", fold)
        fits.append(tune_and_fit_model(dataset.select_rows(~test_mask), model, days, rng))
        risk[test_mask], probability[test_mask] = fits[-1].predict_rows(
            dataset.select_rows(test_mask)
        )
    return HeldOutRun(Predictions(risk, probability), fits)
