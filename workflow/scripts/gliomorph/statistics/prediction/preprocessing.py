"""Preprocessing: ComBat, removal of near-constant columns, mean imputation and scaling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.training_cohort import MIN_GROUP_SIZE
from gliomorph.statistics.prediction.dataset import EncodedColumn, PredictionDataset
from gliomorph.statistics.reliability.combat import CombatModel, apply_combat, fit_combat

SUM_RESOLUTION = 10  # In SDs: the precision to which a centre reveals the sum of its column.
CombatInputs = tuple[pd.DataFrame, pd.Series, dict[str, pd.DataFrame]]


@dataclass(frozen=True)
class SiteAdjustment:
    """A ComBat fit that preserves age.

    It does not preserve grade or the target: applying it would then need a held-out patient's
    outcome, or a proxy for it.
    """

    model: CombatModel
    default_age: float

    @staticmethod
    def _get_ages(dataset: PredictionDataset) -> Array:
        return dataset.x[:, dataset.columns.index(EncodedColumn("age"))]

    @classmethod
    def _build_inputs(cls, dataset: PredictionDataset, default_age: float) -> CombatInputs:
        ages = pd.DataFrame({"age": np.nan_to_num(cls._get_ages(dataset), nan=default_age)})
        features = pd.DataFrame(dataset.x[:, dataset.is_harmonised])
        return features, pd.Series(dataset.sites), {"age": ages}

    @classmethod
    def from_dataset(cls, dataset: PredictionDataset) -> "SiteAdjustment":
        ages = cls._get_ages(dataset)
        default_age = float(np.nanmean(ages)) if np.isfinite(ages).any() else 0.0
        return cls(fit_combat(*cls._build_inputs(dataset, default_age)), default_age)

    def harmonise_values(self, dataset: PredictionDataset) -> Array:
        """Return `dataset.x` without site effects. Rows of an unseen site are unchanged."""
        x = dataset.x.copy()
        inputs = self._build_inputs(dataset, self.default_age)
        adjusted = apply_combat(self.model, *inputs).to_numpy(float)
        raw = x[:, dataset.is_harmonised]
        x[:, dataset.is_harmonised] = np.where(np.isnan(adjusted), raw, adjusted)
        return x


def _find_varying_columns(x: Array) -> Array:
    """Return a mask of the columns in which `MIN_GROUP_SIZE` values differ from the median.

    The coefficient of any other column would describe individual patients.
    """
    value_counts = np.isfinite(x).sum(axis=0)
    medians = np.sort(x, axis=0)[value_counts // 2, np.arange(x.shape[1])]  # NaN sorts last.
    return (np.abs(x - medians) > 1e-7 * np.abs(medians)).sum(axis=0) >= MIN_GROUP_SIZE


@dataclass(frozen=True)
class Standardiser:
    """Maps raw columns to (value - centre) * inverse scale, and a missing value to 0."""

    centres: Array
    inverse_scales: Array  # 0 for a removed column.
    site_adjustment: SiteAdjustment | None = None

    @classmethod
    def from_dataset(cls, dataset: PredictionDataset) -> "Standardiser":
        """Fit every preprocessing step to `dataset`, which must hold training rows only.

        The centres are means, rounded to `SUM_RESOLUTION` / patients. They are saved with the
        model, and the exact means of two cohorts that differ by one patient would reveal that
        patient's value.
        """
        adjustment = SiteAdjustment.from_dataset(dataset) if dataset.is_harmonised.any() else None
        is_varying = _find_varying_columns(dataset.x)
        x = (adjustment.harmonise_values(dataset) if adjustment else dataset.x)[:, is_varying]
        sds = np.nanstd(x, axis=0)
        steps = SUM_RESOLUTION * sds / np.isfinite(x).sum(axis=0)
        magnitudes = 10 ** np.floor(np.log10(steps))
        steps = np.round(steps / magnitudes) * magnitudes  # One digit, which hides the exact SD.
        centres, inverse_scales = np.zeros((2, len(is_varying)))
        centres[is_varying] = np.round(np.nanmean(x, axis=0) / steps) * steps
        inverse_scales[is_varying] = 1 / sds
        return cls(centres, inverse_scales, adjustment)

    def transform_rows(self, dataset: PredictionDataset) -> Array:
        """Return the standardised `dataset.x`, (patients, columns), without missing values."""
        adjustment = self.site_adjustment
        x = adjustment.harmonise_values(dataset) if adjustment else dataset.x
        return np.where(np.isnan(x), 0, (x - self.centres) * self.inverse_scales)
