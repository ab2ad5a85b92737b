"""The arrays that a prediction model is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from gliomorph.core.arrays import Array, Mask
from gliomorph.statistics.prediction.labels import ModelName


class EncodedColumn(NamedTuple):
    """A numeric column of the predictor table, or the indicator of one of its levels."""

    term: str
    level: str | None = None


def list_selected_terms(columns: Sequence[EncodedColumn], is_selected: Mask) -> list[str]:
    """Return the distinct terms of the `columns` for which `is_selected` is True."""
    return list(dict.fromkeys(column.term for column in compress(columns, is_selected)))


@dataclass(frozen=True)
class TargetValues:
    """Per patient, the class or event indicator, and for a survival target the time in days."""

    event: Mask
    time: Array | None = None

    def select_rows(self, rows: Array) -> Self:
        time = None if self.time is None else self.time[rows]
        return replace(self, event=self.event[rows], time=time)

    @property
    def effective_count(self) -> int:
        """The number of events, or for a binary target the size of the smaller class."""
        event_count = int(self.event.sum())
        is_binary = self.time is None
        return min(event_count, len(self.event) - event_count) if is_binary else event_count


@dataclass(frozen=True)
class PredictionDataset:
    """One row per patient. `x` (patients, columns) is raw: unscaled, and NaN where missing."""

    x: Array
    columns: Sequence[EncodedColumn]
    is_baseline: Mask  # (columns,)
    is_harmonised: Mask  # (columns,): the columns that ComBat adjusts.
    sites: Array  # (patients,) of str or None.
    target: TargetValues

    def select_rows(self, rows: Array) -> Self:
        return replace(
            self, x=self.x[rows], sites=self.sites[rows], target=self.target.select_rows(rows)
        )

    def select_model_columns(self, model: ModelName) -> Self:
        """Return the dataset with only the columns that `model` may use."""
        indices = np.flatnonzero(self.is_baseline | (model == ModelName.FULL)).tolist()
        return replace(
            self,
            x=self.x[:, indices],
            columns=[self.columns[index] for index in indices],
            is_baseline=self.is_baseline[indices],
            is_harmonised=self.is_harmonised[indices],
        )
