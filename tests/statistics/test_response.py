"""Response classes against brute force over all readings of ambiguous falls."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from gliomorph.core.errors import InputError
from gliomorph.report.follow_up import describe_follow_up
from gliomorph.settings import Settings
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.statistics.follow_up.analysis import tabulate_visits
from gliomorph.statistics.follow_up.visit_changes import analyse_visits

PD, SD, PR, CR = "progression", "stable", "partial response", "complete response"
RESULT_COLUMNS = ["response", "baseline_ml", "nadir_ml", "nadir_day"]


def build_visits(volumes, days=None, patient="A", operated=None, region="enhancing"):
    visits = np.arange(1, len(volumes) + 1)
    return pd.DataFrame(
        {"patient": patient, "visit": visits, "day": days or 90 * visits, "region": region}
        | {"volume_ml": volumes, "operated": operated, "rating": None}
    )


def get_values(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def classify_reading(volumes, surgeries, baseline_visit):
    """Yield `RESULT_COLUMNS` per visit by the documented rules, with all surgery known."""
    history = []
    for visit, (volume, has_surgery) in enumerate(zip(volumes, surgeries, strict=True), 1):
        if has_surgery:
            history = []
        if np.isnan(volume) or visit < baseline_visit:
            yield [None] * 4
            continue
        response = None
        if history:
            baseline, nadir = history[0][0], min(history)[0]
            if volume >= 0.5 and volume >= 1.4 * nadir:
                response = PD
            elif baseline >= 0.5 and volume == 0:
                response = CR
            elif baseline >= 0.5 and volume <= 0.35 * baseline and nadir > 0:
                response = PR
            else:
                response = SD
        history.append((volume, 90 * visit))
        yield [response, history[0][0], *min(history)]


def enumerate_readings(volumes, marks):
    """Yield every assignment of surgery to intervals that the marks and the volumes allow."""
    options, previous, is_unrecorded = [], np.nan, False
    for volume, mark in zip(volumes, marks, strict=True):
        previous = np.nan if mark else previous
        is_unrecorded |= mark is None
        is_ambiguous = is_unrecorded and previous >= 0.5 and volume <= 0.35 * previous
        options.append((False, True) if is_ambiguous else (bool(mark),))
        if not np.isnan(volume):
            previous, is_unrecorded = volume, False
    yield from product(*options)


@pytest.mark.parametrize("baseline_visit", [1, 3])
def test_follow_visits_random_courses_match_brute_force_over_readings(baseline_visit):
    rng, patient_count, visit_count = np.random.default_rng(baseline_visit), 600, 8
    shape = patient_count, visit_count
    volumes = rng.choice([np.nan, 0, 0.1, 0.3, 0.6, 0.8, 1.9, 2.3, 4.1, 7, 9, 31], shape)
    marks = rng.choice([None, False, True], shape, p=[0.8, 0.14, 0.06])
    expected = []
    for course, course_marks in zip(volumes, marks, strict=True):
        readings = [
            classify_reading(course, surgeries, baseline_visit)
            for surgeries in enumerate_readings(course, course_marks)
        ]
        for visit in zip(*readings, strict=True):
            expected.append([x[0] if len(set(x)) == 1 else None for x in zip(*visit, strict=True)])
    patient, visit = np.indices(shape).reshape(2, -1)
    visits = build_visits(volumes.ravel(), operated=marks.ravel()).assign(
        patient=[f"P{index:04}" for index in patient], visit=visit + 1, day=90 * (visit + 1)
    )
    actual = analyse_visits(visits, FollowUpSettings(baseline_visit=baseline_visit))
    assert get_values(actual[RESULT_COLUMNS]) == expected
    assert set(actual["response"].dropna()) == {PD, SD, PR, CR}
    assert (actual["note"][actual["response"].isna()] != "").all()


@pytest.mark.parametrize(
    ("volumes", "days", "settings", "expected"),
    [
        ([2, 2.1, 9, 9.5], [100, 190, 220, 310], {}, [SD, PD, PD]),
        ([10, 9, 6, 3], [0, 42, 84, 126], {}, [SD, SD, PR]),
        ([10, 3, 2.9, 6], None, {}, [None, None, PD]),
        ([10, 3, 2.9, 6], None, {"surgery": "never"}, [PR, PR, PD]),
        ([10, 0, 0.45, 0.3, 0], None, {"surgery": "never"}, [CR, SD, SD, CR]),
        ([2, 10, 9, 5], None, {"baseline_visit": 2}, [None, SD, SD]),
        ([2, 10, 9, 5], None, {"baseline_visit": {"A": 3}}, [None, None, SD]),
    ],
)
def test_follow_visits_worked_courses_give_expected_classes(volumes, days, settings, expected):
    table = analyse_visits(build_visits(volumes, days), FollowUpSettings(**settings))
    assert get_values(table["response"]) == [None, *expected]


def test_follow_visits_reappearance_and_ambiguity_are_explained_in_notes():
    visits = build_visits([10, 0, 0, 0.45])
    assert "reappeared" in analyse_visits(visits, FollowUpSettings(surgery="never"))["note"][3]
    assert "`follow_up.surgery`" in analyse_visits(visits, FollowUpSettings())["note"][2]


@pytest.mark.parametrize(("start", "has_ratio"), [(0.03, False), (0.49, False), (0.5, True)])
def test_follow_visits_unmeasurable_start_gives_only_absolute_change(start, has_ratio):
    row = analyse_visits(build_visits([start, 28]), FollowUpSettings()).iloc[1]
    relative = row[["change_percent", "growth_rate_per_day", "doubling_days"]]
    assert list(relative.notna()) == [has_ratio] * 3
    assert row["growth_ml_per_day"] == pytest.approx((28 - start) / 90)
    assert row["response"] == PD


@pytest.mark.parametrize(("baselines", "message"), [({"B": 1}, "names B"), ({"A": 3}, "has 2")])
def test_follow_visits_invalid_baseline_visit_raises_input_error(baselines, message):
    with pytest.raises(InputError, match=message):
        analyse_visits(build_visits([1, 2]), FollowUpSettings(baseline_visit=baselines))


@pytest.mark.parametrize("has_subjects", [False, True])
def test_tabulate_visits_lumiere_after_surgery_flags_cavity_regions(has_subjects):
    visits = pd.concat(
        build_visits([9, 8], [0, 21], patient, region=region)
        for patient in ("Patient-002", "P1")
        for region in ("enhancing", "core")
    )
    if has_subjects:
        weeks = visits["day"].map({0: "-week-000", 21: "-week-003"})
        visits["subject"] = visits["patient"].to_numpy() + weeks.to_numpy()
    table, forecast, _, summary = tabulate_visits(visits, Settings())
    for rows in (table, forecast):
        flagged = rows[rows["note"].str.contains("cavity")]
        assert get_values(flagged[["patient", "region"]]) == [["Patient-002", "core"]]
    assert list(table["visit"][table["includes_cavity"]]) == [2]
    assert any("cavity" in finding for finding in describe_follow_up(summary))
