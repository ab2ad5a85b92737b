"""Change between a patient's visits: growth, nadir and a volumetric response class."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gliomorph.cohort.discovery.layouts import LAYOUTS
from gliomorph.cohort.volume_table import REGIONS
from gliomorph.core.measures import RANKED_MEASURES
from gliomorph.settings import Settings
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.statistics.follow_up.response import (
    assess_response,
    get_baseline_visits,
    list_response_notes,
)
from gliomorph.statistics.follow_up.spatial_columns import (
    SPATIAL_COLUMNS,
    complete_spatial_columns,
    list_spatial_notes,
)
from gliomorph.statistics.follow_up.surgery import assign_course_ids, is_measurable, mark_surgery

FOLLOW_UP_COLUMNS = (
    *("patient", "visit", "day", "subject", "region", "volume_ml", "surgery", "interval_days"),
    *("change_ml", "change_percent", "growth_ml_per_day", "growth_rate_per_day", "doubling_days"),
    *("baseline_ml", "nadir_ml", "nadir_day", "response", "rating", "includes_cavity"),
)
CAVITY_REGIONS = ("necrosis", "core", "whole")
CAVITY_NOTE = "includes the resection cavity, which LUMIERE labels as necrosis"


def build_visit_table(
    regions: pd.DataFrame,
    subjects: pd.DataFrame,
    operated: Mapping[str, bool | None],
    settings: Settings,
) -> pd.DataFrame:
    """Return one row per scan and region, with its visit, measures and `operated` value.

    A measure that is in `subjects` but not in `regions` is assigned to `tumour.region`.
    """
    visits = subjects[["subject", "patient", "visit", "day"]].merge(
        pd.DataFrame({"region": REGIONS}), how="cross"
    )
    regional_names = [name for name in RANKED_MEASURES if name in regions]
    subject_level_names = [
        name for name in RANKED_MEASURES if name not in regions and name in subjects
    ]
    main_region_rows = subjects[["subject", *subject_level_names]].assign(
        region=settings.tumour.region
    )
    for measures in (regions[["subject", "region", *regional_names]], main_region_rows):
        visits = visits.merge(measures, on=["subject", "region"], how="left")
    return visits.assign(operated=visits["subject"].map(operated), rating=None)


def _find_cavity_rows(visits: pd.DataFrame) -> pd.Series:
    """Return True for the rows that are LUMIERE's `CAVITY_REGIONS` after the first operation."""
    if "subject" in visits:
        layout, subjects = LAYOUTS["lumiere"], visits["subject"]
        is_postoperative = subjects.str.fullmatch(layout.ids) & subjects.str.contains(
            layout.follow_up
        )
    else:
        is_later = (visits["visit"] > 1) | (visits["day"] > 0)
        is_postoperative = visits["patient"].str.fullmatch(r"Patient-\d{3}") & is_later
    return is_postoperative & visits["region"].isin(CAVITY_REGIONS) & visits["volume_ml"].notna()


def _compute_changes(
    measured_visits: pd.DataFrame, measures: list[str], settings: FollowUpSettings
) -> pd.DataFrame:
    """Return the changes and rates of `measured_visits` since the previous one in each course."""
    grouped, volume = measured_visits.groupby(["region", "course"]), measured_visits["volume_ml"]
    previous_volume = grouped["volume_ml"].shift()
    days = grouped["day"].diff()
    elapsed = days.where(days > 0)
    ratio = volume / previous_volume.where(is_measurable(previous_volume, settings))
    rate = np.log(ratio.where(ratio > 0)) / elapsed
    cases = {
        "no earlier volume to compare with": previous_volume.isna(),
        "no percentage, relative rate or doubling time: the earlier volume is below "
        f"the measurable {settings.measurable_ml:g} ml": ratio.isna(),
        "no rate: the days are not known": days.isna(),
        "no rate: the visits are on one day": days == 0,
        "no relative rate: a volume is zero": volume == 0,
        "a volume is too small for a reliable rate": ~is_measurable(volume, settings),
    }
    case_index = np.select(list(cases.values()), range(len(cases)), len(cases))
    return pd.DataFrame(
        {
            "interval_days": days,
            "change_ml": volume - previous_volume,
            "change_percent": 100 * (ratio - 1),
            "growth_ml_per_day": (volume - previous_volume) / elapsed,
            "growth_rate_per_day": rate,
            "doubling_days": np.log(2) / pd.Series(rate).where(rate > 0),
            "reason": np.array([*cases, ""], object)[case_index],
            **{f"{name}_change": grouped[name].diff() for name in measures},
        }
    )


def append_note(notes: pd.Series, rows: pd.Series, text: str | pd.Series) -> pd.Series:
    """Return `notes` with `text`, one string or one per row of `rows`, appended in `rows`."""
    return notes.mask(rows, (notes[rows] + "; " + text).str.removeprefix("; "))


def analyse_visits(visits: pd.DataFrame, settings: FollowUpSettings) -> pd.DataFrame:
    """Return `follow_up.tsv` from `visits`, which has one row per visit and region."""
    visits = visits.astype({"day": float, "volume_ml": float})
    visits = mark_surgery(visits.sort_values(["patient", "visit"], kind="stable"), settings)
    visits["baseline_visit"] = get_baseline_visits(visits, settings)
    measures = [
        n for n in RANKED_MEASURES if n != "volume_ml" and n in visits and visits[n].notna().any()
    ]
    measured_visits = visits.assign(course=assign_course_ids(visits)).dropna(subset="volume_ml")
    responses = pd.concat(assess_response(rows, settings) for _, rows in visits.groupby("region"))
    table = visits.join(_compute_changes(measured_visits, measures, settings)).join(responses)
    for name in ("response", "is_ambiguous", "has_new_lesion"):
        table[name] = table[name].where(table["region"] == settings.region)
    notes = table["note"].mask(table["note"] == "", table["reason"])
    notes = notes.mask(table["volume_ml"].isna(), "no volume at this visit")
    includes_cavity = _find_cavity_rows(table)
    for text, rows in (list_response_notes(table) | {CAVITY_NOTE: includes_cavity}).items():
        notes = append_note(notes, rows, text)
    if "alignment" in table:
        table = complete_spatial_columns(table)
        for texts in list_spatial_notes(table):
            notes = append_note(notes, pd.Series(notes.index.isin(texts.index), notes.index), texts)
    if includes_cavity.any():
        table["includes_cavity"] = includes_cavity
    columns = [*FOLLOW_UP_COLUMNS, *SPATIAL_COLUMNS, *(f"{name}_change" for name in measures)]
    return table[[name for name in columns if name in table]].assign(note=notes)
