"""Lesion tracking and change in space, for the report and the patient pages."""

import pandas as pd

from gliomorph.core.text_format import format_count, format_number
from gliomorph.growth.lesion_tracking import LINK_GAP_MM, LesionStatus
from gliomorph.report.blocks import Block, Method, Section, build_table
from gliomorph.report.study_results import StudyResults

ALIGNMENT_METHOD = (
    "Consecutive visits with images were registered rigidly by mutual information. Masks without "
    "images were compared only if they shared a grid and passed a check of their overlap."
)
ASSUMED_METHOD = "Consecutive visits were assumed to be aligned by their headers."
TRACKING_METHOD = (
    "Lesions were the 26-connected components of the region with the tissue that it surrounds, and "
    f"were linked between visits by overlap, with a tolerance of {LINK_GAP_MM:g} mm. A measurable "
    "lesion that appeared after the baseline counted as progression."
)


def _select_intervals(study: StudyResults) -> pd.DataFrame | None:
    """Return the rows of `follow_up.region` that have an alignment verdict, or None if none has."""
    table = study.tables.get("follow_up")
    if table is None or "alignment" not in table:
        return None
    rows = table[table["region"] == study.settings.follow_up.region].dropna(subset="alignment")
    return rows if len(rows) else None


def build_section(study: StudyResults) -> Section | None:
    """Return the cohort's counts of aligned intervals and new lesions, with a row per interval."""
    if (intervals := _select_intervals(study)) is None:
        return None
    aligned, cautions = intervals.dropna(subset="gained_ml"), []
    if unaligned_count := len(intervals) - len(aligned):
        cautions.append(
            f"No spatial result is given for {format_count(unaligned_count, 'interval')} whose "
            "visits could not be aligned, so a new lesion there is missed: "
            "see `visit_alignment.tsv`."
        )
    if shifted_count := aligned["suspected_shift_mm"].count():
        cautions.append(
            f"In {format_count(shifted_count, 'interval')} a shift would improve the masks' "
            "overlap, so part of the volume gained and lost may be misalignment. With images, the "
            "visits would be registered."
        )
    new_count = (aligned["new_measurable_ml"] > 0).sum()
    headline = (
        f"A new measurable lesion appeared in {new_count} of "
        f"{format_count(len(aligned), 'interval')} between aligned visits."
    )
    columns = {
        "gained_ml": "Gained (ml)",
        "lost_ml": "Lost (ml)",
        "new_lesion_ml": "New lesions (ml)",
        "boundary_mm_per_month": "Boundary (mm per month)",
        "gained_max_distance_mm": "Furthest gain (mm)",
        "outside_first_ml": "Outside the first visit's (ml)",
    }
    ordered = aligned.sort_values(["new_lesion_ml", "gained_ml"], ascending=False)
    rows = [
        {"Scan": row["subject"]} | {h: format_number(row[name]) for name, h in columns.items()}
        for row in ordered.to_dict("records")
    ]
    title = f"Change in the {study.settings.follow_up.region} region since the previous visit"
    is_assumed = (intervals["alignment"] == "assumed").any()
    return Section(
        "lesions",
        "Change in space",
        headline if len(aligned) else "",
        cautions,
        tables=[build_table("spatial_change", title, rows, is_collapsed=len(rows) > 10)],
        methods=[Method(f"{ASSUMED_METHOD if is_assumed else ALIGNMENT_METHOD} {TRACKING_METHOD}")],
    )


def build_patient_block(study: StudyResults, patient: str) -> Block | None:
    """Return a sentence on the latest interval of `patient`, and each lesion's volume by visit."""
    intervals = _select_intervals(study)
    if intervals is None or (intervals := intervals[intervals["patient"] == patient]).empty:
        return None
    last = intervals.iloc[-1]
    if pd.isna(last["gained_ml"]):
        text = f"Visit {last['visit']} could not be aligned with the previous one."
    else:
        text = (
            f"At visit {last['visit']}, {format_number(last['gained_ml'])} ml of the "
            f"{last['region']} region was gained and {format_number(last['lost_ml'])} ml was lost."
        )
        if pd.notna(last["gained_max_distance_mm"]):
            text += (
                f" The gain reaches {last['gained_max_distance_mm']:.0f} mm from the old tumour."
            )
        if len(intervals) > 1 and pd.notna(outside_ml := last["outside_first_ml"]):
            text += f" {format_number(outside_ml)} ml lies outside the region at the first visit."
        if pd.notna(last["suspected_shift_mm"]):
            text += f" The visits may be misaligned by {last['suspected_shift_mm']:.0f} mm."
    lesions = study.tables["lesions"].dropna(subset="lesion")
    lesions = lesions[lesions["patient"] == patient]
    if lesions["lesion"].nunique() < 2 and LesionStatus.NEW not in set(lesions["status"]):
        return Block("Change in space", [text])
    rows = [
        {"Lesion": f"{number:.0f}"}
        | {f"Visit {visit}": "" for visit in sorted(set(lesions["visit"]))}
        | {
            f"Visit {r.visit}": f"{format_number(r.volume_ml, 2)} ml, {r.status}"
            for r in track.itertuples()
        }
        for number, track in lesions.groupby("lesion")
    ]
    return Block("Change in space", [text], build_table("lesions", "Lesions", rows))
