"""The columns and notes of `follow_up.tsv` that compare aligned masks."""

import pandas as pd

from gliomorph.readers.tables.units import DAYS_PER_UNIT

SPATIAL_COLUMNS = (
    *("alignment", "suspected_shift_mm", "gained_ml", "lost_ml", "new_lesion_ml"),
    *("new_measurable_ml", "boundary_shift_mm", "boundary_mm_per_month", "gained_distance_mm"),
    *("gained_max_distance_mm", "outside_first_ml"),
)


def join_spatial_changes(
    visits: pd.DataFrame, alignments: pd.DataFrame, changes: pd.DataFrame
) -> pd.DataFrame:
    """Return `visits` with the `alignments` (per scan) and `changes` (per scan and region).

    Rows without a volume get neither. `onset_subject` is converted to its number, `onset_visit`.
    """
    keys = ["subject", "region"]
    alignments = alignments[["subject", "alignment", "is_aligned", "suspected_shift_mm", "note"]]
    spatial = (
        visits.dropna(subset="volume_ml")[keys]
        .merge(alignments.rename(columns={"note": "alignment_note"}), on="subject")
        .merge(changes, on=keys, how="left")
    )
    visit_numbers = dict(zip(visits["subject"], visits["visit"], strict=True))
    spatial["onset_visit"] = spatial.pop("onset_subject").map(visit_numbers).astype(float)
    return visits.merge(spatial, on=keys, how="left")


def complete_spatial_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with `boundary_mm_per_month`, which like `interval_days` excludes surgery."""
    months = table["interval_days"].where(table["interval_days"] > 0) / DAYS_PER_UNIT["months"]
    return table.assign(boundary_mm_per_month=table["boundary_shift_mm"].astype(float) / months)


def list_spatial_notes(table: pd.DataFrame) -> list[pd.Series]:
    """Return one series of texts per kind of note, each indexed by the rows that it applies to."""
    notes, is_aligned = (
        table["alignment_note"].dropna().astype(object),
        table["is_aligned"].eq(True),
    )
    new_ml = table["new_measurable_ml"].astype(float)
    is_earlier_onset = table["has_new_lesion"].eq(True) & ~(new_ml > 0)
    return [
        new_ml[new_ml > 0].map("new measurable lesion: {:.4g} ml".format).astype(object),
        table["onset_visit"][is_earlier_onset]
        .map("a measurable lesion was new at visit {:.0f}, after the baseline".format)
        .astype(object),
        notes.where(is_aligned, "no spatial result, because " + notes),
    ]
