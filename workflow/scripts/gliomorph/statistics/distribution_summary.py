"""Summaries of a cohort's values in which every number rests on `MIN_GROUP_SIZE` patients."""

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from gliomorph.core.arrays import Array
from gliomorph.core.training_cohort import MIN_GROUP_SIZE

MAX_GROUP_COUNT = 50
RANGE_SD_COUNT = 3


def compute_group_means(values: pd.Series, patient_ids: pd.Series) -> Array | None:
    """Return rows of (mean, scan count) for consecutive groups of the sorted `values`.

    Unlike a quantile or an extreme, a group's mean is not one patient's value. Return None if
    the values do not fill two groups with different means, the minimum for a percentile.
    """
    values = values.dropna().astype(float).sort_values(kind="stable")
    patient_count = patient_ids[values.index].nunique()
    min_patient_count = max(MIN_GROUP_SIZE, patient_count // MAX_GROUP_COUNT)
    boundaries, group_patients = [], set()
    for end, patient_id in enumerate(patient_ids[values.index], start=1):
        group_patients.add(patient_id)
        if len(group_patients) == min_patient_count:
            boundaries.append(end)
            group_patients.clear()
    # Omitting the last boundary merges the remainder into the last complete group.
    groups = np.split(values.to_numpy(), boundaries[:-1])
    if len(groups) < 2:
        return None
    means, group_indices = np.unique(
        np.array([group.mean() for group in groups], np.float32), return_inverse=True
    )
    counts = np.bincount(group_indices, [len(group) for group in groups])
    return np.column_stack([means, counts]) if len(means) > 1 else None


def interpolate_percentile(group_means: Array, value: float) -> float:
    """Interpolate linearly between the groups' mid-ranks, and extrapolate up to 0 and 100."""
    means, counts = group_means.T
    mid_ranks = 100 * (counts.cumsum() - counts / 2) / counts.sum()
    return float(np.clip(make_interp_spline(means, mid_ranks, k=1)(value), 0, 100))


def compute_normal_range(values: pd.DataFrame, patient_ids: pd.Series) -> Array | None:
    """Return each column's mean minus (row 0) and plus (row 1) `RANGE_SD_COUNT` SDs.

    The SD is that of the patients' own means. Return None under `MIN_GROUP_SIZE` patients.
    """
    patient_means = values.dropna().astype(float).groupby(patient_ids, sort=False).mean()
    if len(patient_means) < MIN_GROUP_SIZE:
        return None
    half_width = RANGE_SD_COUNT * patient_means.std()
    return np.array([patient_means.mean() - half_width, patient_means.mean() + half_width])
