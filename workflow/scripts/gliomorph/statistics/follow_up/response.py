"""Baseline, nadir and response class, where they hold under every reading of ambiguous falls.

A reading says of each `possible` surgery whether it happened. It affects a visit only through the
visit's baseline: the last certain one, or any later ambiguous fall. Each criterion is monotonic in
the baseline volume, the nadir or the baseline visit, so their extremes decide it for all readings
in linear time.
"""

import numpy as np
import pandas as pd

from gliomorph.core.errors import InputError
from gliomorph.settings.follow_up import TOLERANCE_ML, FollowUpSettings
from gliomorph.statistics.follow_up.surgery import (
    SURGERY_HINT,
    is_large_fall,
    is_measurable,
    validate_patient_ids,
)

RESPONSE_CLASSES = ("progression", "stable", "partial response", "complete response")


def get_baseline_visits(visits: pd.DataFrame, settings: FollowUpSettings) -> pd.Series:
    """Return the number of the patient's baseline visit for each row of `visits`."""
    if not isinstance(settings.baseline_visit, dict):
        return pd.Series(settings.baseline_visit, visits.index)
    validate_patient_ids("baseline_visit", settings.baseline_visit, visits)
    visit_counts = visits.groupby("patient")["visit"].max()
    for patient, visit in settings.baseline_visit.items():
        if visit > visit_counts[patient]:
            raise InputError(
                f"`follow_up.baseline_visit` is {visit} for {patient}, who has "
                f"{visit_counts[patient]} visits. Visits are counted from 1, in order of time."
            )
    return visits["patient"].map(settings.baseline_visit).fillna(1)


def _is_progression(volume: pd.Series, nadir: pd.Series, settings: FollowUpSettings) -> pd.Series:
    has_grown = volume + TOLERANCE_ML >= (1 + settings.progression_percent / 100) * nadir
    return has_grown & is_measurable(volume, settings)


def _track_nadir(volume: pd.Series, day: pd.Series, course: pd.Series) -> pd.DataFrame:
    """Return the minimum of `volume` so far in each `course`, with its first day and position."""
    nadir = volume.groupby(course).cummin()
    previous = nadir.groupby(course).shift()
    positions = np.maximum.accumulate(np.where(nadir != previous, np.arange(len(nadir)), 0))
    return pd.DataFrame(
        {"ml": nadir, "previous_ml": previous, "day": day.to_numpy()[positions], "row": positions}
    )


def assess_response(visits: pd.DataFrame, settings: FollowUpSettings) -> pd.DataFrame:
    """Return the baseline, nadir and class of the rows of `visits` that have them.

    `visits` holds one region, is sorted by patient and visit, and has `surgery` and
    `baseline_visit` columns. Its optional `onset_visit` is the latest visit at which a currently
    measurable lesion was new. A value on which the readings differ is missing.
    """
    is_baseline = visits["visit"] == visits["baseline_visit"]
    # `course` restarts only where it must, and `subcourse` also at every ambiguous fall.
    course = (is_baseline | visits["surgery"].isin(["", "yes"])).cumsum()
    subcourse = (is_baseline | (visits["surgery"] != "no")).cumsum()
    rows = visits["volume_ml"].notna() & (visits["visit"] >= visits["baseline_visit"])
    volume, day = visits["volume_ml"][rows], visits["day"][rows]
    course, subcourse = course[rows], subcourse[rows]

    low, high = _track_nadir(volume, day, course), _track_nadir(volume, day, subcourse)
    baseline = volume.groupby(subcourse).transform("first")
    min_baseline, max_baseline = (
        baseline.groupby(course).cummin(),
        baseline.groupby(course).cummax(),
    )
    # A partial response needs a baseline after the last zero volume.
    is_zero = volume == 0
    eligible_baseline = baseline.where(high["ml"] > 0, 0)
    max_eligible_baseline = eligible_baseline.groupby([course, is_zero.cumsum()]).cummax()

    # A measurable lesion that appeared after the baseline is progression, whatever the volume.
    onset = visits.get("onset_visit", pd.Series(0, visits.index))[rows]
    may_have_new_lesion, has_new_lesion = (
        onset > visits["visit"][rows].groupby(ids).transform("first") for ids in (course, subcourse)
    )
    may_progress = _is_progression(volume, low["previous_ml"], settings) | may_have_new_lesion
    must_respond = is_large_fall(volume, min_baseline, settings) & (is_zero | (low["ml"] > 0))
    may_respond = is_large_fall(volume, max_eligible_baseline.mask(is_zero, max_baseline), settings)
    is_follow_up = high["previous_ml"].notna()
    cases = [
        ~is_follow_up,
        _is_progression(volume, high["previous_ml"], settings) | has_new_lesion,
        may_progress,
        ~may_respond,
        must_respond & ~is_zero,
        must_respond,
    ]
    outcomes = np.array([None, RESPONSE_CLASSES[0], None, *RESPONSE_CLASSES[1:], None], object)
    response = pd.Series(outcomes[np.select(cases, range(len(cases)), len(cases))], volume.index)
    return pd.DataFrame(
        {
            "baseline_ml": min_baseline.where(min_baseline == max_baseline),
            "nadir_ml": low["ml"].where(low["ml"] == high["ml"]),
            "nadir_day": low["day"].where(low["row"] == high["row"]),
            "response": response,
            "is_baseline": low["previous_ml"].isna(),
            "is_ambiguous": is_follow_up & response.isna(),
            "has_new_lesion": has_new_lesion,
            "has_reappeared": ~is_zero & (high["ml"] == 0),
        }
    )


def list_response_notes(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each note with its row mask, for visits joined to the result of `assess_response`."""
    has_volume, is_ambiguous = table["volume_ml"].notna(), table["is_ambiguous"].eq(True)
    is_before_baseline = table["visit"] < table["baseline_visit"]
    has_blank = table[["baseline_ml", "nadir_ml"]].isna().any(axis=1) & (table["surgery"] == "no")
    return {
        "before the baseline visit": is_before_baseline,
        "baseline visit": table["is_baseline"].eq(True) & (table["surgery"] == "no"),
        "the volume has reappeared from zero": table["has_reappeared"].eq(True),
        f"the class depends on whether an earlier fall was surgery: {SURGERY_HINT}": is_ambiguous,
        "the baseline depends on whether an earlier fall was surgery": (
            has_blank & has_volume & ~is_before_baseline & ~is_ambiguous
        ),
    }
