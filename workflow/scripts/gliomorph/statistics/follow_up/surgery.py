"""Classification of the intervals between visits by whether they cross surgery."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array, Mask
from gliomorph.core.errors import InputError
from gliomorph.settings.follow_up import TOLERANCE_ML, FollowUpSettings

SURGERY_HINT = "set `follow_up.surgery` or add a `surgery` column"


def _find_surgery_intervals(days: Array, surgery_days: tuple[float, ...]) -> Mask:
    """Return, for each of `days`, whether the interval ending there contains a surgery day.

    A scan on the day of surgery may be before or after it, so both adjacent intervals are marked,
    unless there are two scans on that day.
    """
    previous_days, has_surgery = np.r_[np.nan, days[:-1]], np.zeros(len(days), bool)
    for day in surgery_days:
        same_day = (previous_days == day) & (days == day)
        has_surgery |= same_day if same_day.any() else (previous_days <= day) & (day <= days)
    return has_surgery


def is_measurable(volume: pd.Series, settings: FollowUpSettings) -> pd.Series:
    """Return True where `volume` in ml is positive and at least `measurable_ml`."""
    return volume >= settings.min_measurable_ml


def is_large_fall(volume: pd.Series, reference: pd.Series, settings: FollowUpSettings) -> pd.Series:
    """Return True where `volume` is at least `response_percent` below a measurable `reference`."""
    has_fallen = volume - TOLERANCE_ML <= settings.response_fraction * reference
    return has_fallen & is_measurable(reference, settings)


def validate_patient_ids(setting: str, patient_ids: Iterable[str], visits: pd.DataFrame) -> None:
    """Raise `InputError` if `follow_up.<setting>` has `patient_ids` that are not in `visits`."""
    if unknown := sorted(set(patient_ids) - set(visits["patient"].unique())):
        raise InputError(
            f"`follow_up.{setting}` names {', '.join(unknown[:8])}, but the patients have IDs such "
            f"as {visits['patient'].iloc[0]!r}. Put an ID such as '001' in quotes."
        )


def _classify_intervals(visits: pd.DataFrame, settings: FollowUpSettings) -> pd.DataFrame:
    """Return `surgery` and `note` for `visits`, which has one row per visit, of one region."""
    days, volume = visits["day"].to_numpy(float), visits["volume_ml"]
    is_first = ~visits["patient"].duplicated().to_numpy()
    has_surgery = visits["operated"].eq(True).to_numpy(copy=True)
    is_recorded = visits["operated"].notna().to_numpy() | (settings.surgery == "never")
    if isinstance(settings.surgery, dict):
        patient_indices = visits.groupby("patient").indices
        for patient, surgery_days in settings.surgery.items():
            indices = patient_indices[patient]
            has_surgery[indices] |= _find_surgery_intervals(days[indices], surgery_days)
            is_dated = np.isfinite(np.diff(days[indices], prepend=np.nan))
            is_recorded[indices] |= is_dated | (not surgery_days)
    # A fall is measured from the last known volume, so it can span several intervals.
    course = np.cumsum(is_first | has_surgery)
    unrecorded_count = pd.Series(np.cumsum(~is_recorded), visits.index)
    measured = pd.DataFrame({"volume": volume, "count": unrecorded_count.where(volume.notna())})
    previous = measured.groupby(course).ffill().groupby(course).shift()
    is_ambiguous = is_large_fall(volume, previous["volume"], settings) & (
        unrecorded_count > previous["count"]
    )
    cases = [is_first, has_surgery, is_ambiguous.to_numpy()]
    notes = [
        "first visit",
        "across surgery",
        f"the volume fell by {settings.response_percent:g}% or more, by response or by surgery: "
        + SURGERY_HINT,
    ]
    case_index = np.select(cases, [0, 1, 2], 3)
    return visits[["patient", "visit"]].assign(
        surgery=np.array(["", "yes", "possible", "no"], object)[case_index],
        note=np.array([*notes, ""], object)[case_index],
    )


def mark_surgery(visits: pd.DataFrame, settings: FollowUpSettings) -> pd.DataFrame:
    """Return `visits` with `surgery` since the previous visit (yes, no, possible) and `note`.

    `visits` is sorted, and has one row per visit and region. Its `operated` column comes from the
    input table. Only a large fall in the volume of `settings.region` is `possible` surgery.
    """
    if settings.surgery == "never" and visits["operated"].eq(True).any():
        raise InputError(
            "`follow_up.surgery` is `never`, but the table marks visits after surgery."
        )
    if isinstance(settings.surgery, dict):
        validate_patient_ids("surgery", settings.surgery, visits)
    marks = _classify_intervals(visits[visits["region"] == settings.region], settings)
    return visits.merge(marks, on=["patient", "visit"], how="left")


def assign_course_ids(visits: pd.DataFrame) -> pd.Series:
    """Return an ID for each sequence of a patient's `visits` that no surgery interrupts."""
    return (visits["surgery"] != "no").groupby(visits["region"]).cumsum()
