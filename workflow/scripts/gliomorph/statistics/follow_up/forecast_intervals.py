"""The inputs and targets of the forecast, per interval between visits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array, Mask, create_rng
from gliomorph.statistics.follow_up.surgery import assign_course_ids

FOLD_COUNT = 5


@dataclass(frozen=True)
class ForecastIntervals:
    """Intervals from a visit to the next, or from a patient's last visit to the horizon.

    `start` and `end` are in log(1 + ml).
    """

    visits: pd.DataFrame  # The `patient`, `visit` and `day` of each start.
    regions: list[str]
    start: Array  # (intervals, regions)
    context: Array  # (intervals, columns), from this visit and earlier ones alone.
    days: Array
    end: Array  # (intervals, regions); NaN at the horizon.
    is_future: Mask
    fold: Array  # The same for all intervals of a patient.

    def get_observed_mask(self, region: int) -> Mask:
        """Return a mask of the intervals that have both volumes of the region at index `region`."""
        return np.isfinite(self.end[:, region] - self.start[:, region])

    def count_patients(self, rows: Mask) -> int:
        """Return the number of distinct patients among the intervals in the mask `rows`."""
        return int(self.visits["patient"][rows].nunique())


def _assign_folds(patients: pd.Series, is_future: Mask, seed: int) -> Array:
    """Return the fold index of each interval, the same for all intervals of a patient.

    Patients with an observed interval are assigned first, which balances them across the folds.
    """
    observed_patients = set(patients[~is_future])
    order = sorted(
        set(patients),
        key=lambda p: (p not in observed_patients, create_rng(seed, "forecast", p).random()),
    )
    return patients.map(
        {patient: index % FOLD_COUNT for index, patient in enumerate(order)}
    ).to_numpy(int)


def build_forecast_intervals(
    follow_up: pd.DataFrame, horizon_days: float, seed: int
) -> ForecastIntervals:
    """Return the intervals of `follow_up` that have a positive duration and cross no surgery."""
    measured_visits = follow_up.assign(course=assign_course_ids(follow_up)).dropna(
        subset="volume_ml"
    )
    regions = list(measured_visits["region"].unique())
    visits = measured_visits.drop_duplicates(["patient", "visit"]).reset_index(drop=True)
    volumes = measured_visits.pivot(
        index=["patient", "visit"], columns="region", values="volume_ml"
    )
    log_volumes = volumes.reset_index()[regions].map(np.log1p)
    course, course_days = log_volumes.groupby(visits["course"]), visits.groupby("course")["day"]
    elapsed_days = visits["day"] - course_days.transform("first")
    mean = course.cumsum() / log_volumes.notna().groupby(visits["course"]).cumsum()
    context = [
        course.shift() - log_volumes,
        mean - log_volumes,
        np.log1p(elapsed_days / 90),
        elapsed_days == 0,
    ]
    # A patient's only scan may be pre-operative, unlike the start of any training interval.
    is_last_visit = ~visits.duplicated("patient", keep="last") & (visits["visit"] > 1)
    days = (course_days.shift(-1) - visits["day"]).mask(
        is_last_visit & visits["day"].notna(), horizon_days
    )
    has_duration = (days > 0).to_numpy()
    visits, is_future = (
        visits[has_duration].reset_index(drop=True),
        is_last_visit.to_numpy()[has_duration],
    )
    return ForecastIntervals(
        visits[["patient", "visit", "day"]],
        regions,
        log_volumes.to_numpy(float)[has_duration],
        np.nan_to_num(np.column_stack(context).astype(float))[has_duration],
        days.to_numpy(float)[has_duration],
        course.shift(-1).to_numpy(float)[has_duration],
        is_future,
        _assign_folds(visits["patient"], is_future, seed),
    )
