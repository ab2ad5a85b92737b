"""Tumour location on the patient pages and in the report."""

import pandas as pd

from gliomorph.core.text_format import capitalise_first, format_count
from gliomorph.report.blocks import Block, Method, Section, build_table
from gliomorph.report.study_results import StudyResults

ATLAS_REFERENCE = (
    "Rohlfing T, Zahr NM, Sullivan EV, Pfefferbaum A. The SRI24 multichannel atlas of normal "
    "adult human brain structure. Hum Brain Mapp. 2010;31(5):798-819. doi:10.1002/hbm.20906"
)
CAVEAT = "The atlas is a healthy brain, so displacement by the tumour is not allowed for."
_LOBES = ("frontal", "parietal", "temporal", "occipital")


def _format_lobe(lobe: str) -> str:
    return f"{lobe} lobe" if lobe in _LOBES else lobe.replace("_", " ")


def build_scan_block(study: StudyResults, subject: str) -> Block | None:
    """Return where the tumour of the scan `subject` lies, or why that is unknown."""
    table = study.tables.get("location")
    if table is None or (rows := table[table["subject"] == subject]).empty:
        return None
    row = rows.iloc[0]
    if pd.isna(row["side"]):
        return Block("Location", [f"Not known: {row['note']}."])
    region = "core" if pd.isna(row["note"]) else "whole tumour"
    distance = row["ventricle_distance_mm"]
    text = (
        f"{capitalise_first(row['side'])} {_format_lobe(row['lobe'])} ({row['lobe_fraction']:.0%} "
        f"of the {region}){', crossing the midline' if row['crosses_midline'] == 'yes' else ''}, "
        f"{f'{distance:.0f} mm from' if distance else 'reaching'} the lateral ventricles."
    )
    return Block("Location", [f"{text} {CAVEAT}"])


def build_section(study: StudyResults) -> Section | None:
    """Return the counts of tumours by lobe and side, if any scan is in the atlas's space."""
    table = study.tables.get("location")
    if table is None or table["side"].isna().all():
        return None
    first_scans = study.subjects.sort_values("visit").drop_duplicates("patient")["subject"]
    table = table[table["subject"].isin(first_scans)]
    located = table.dropna(subset="side")
    rows = [
        {
            "Lobe": capitalise_first(_format_lobe(str(lobe))),
            "Left": str((group["side"] == "left").sum()),
            "Right": str((group["side"] == "right").sum()),
            "Crossing the midline": str((group["crosses_midline"] == "yes").sum()),
            "Reaching the ventricles": str((group["ventricle_distance_mm"] == 0).sum()),
        }
        for lobe, group in sorted(located.groupby("lobe"), key=lambda item: -len(item[1]))
    ]
    note = f"The first scan of {format_count(len(located), 'patient')}. {CAVEAT}"
    if unlocated_count := len(table) - len(located):
        note += f" `location.tsv` says why {unlocated_count} could not be located."
    method = Method(
        "The tumour core, or the whole tumour where there was none, was assigned to the side and "
        "lobe of the SRI24 atlas that held most of it.",
        [ATLAS_REFERENCE],
    )
    tables = [build_table("tumour-location", "Tumours by lobe and side", rows, note)]
    return Section("location", "Location", tables=tables, methods=[method])
