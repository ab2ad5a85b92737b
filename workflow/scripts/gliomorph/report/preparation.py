"""The quality control of prepared scans: a table, each scan's overlays, and the methods text."""

import io

import pandas as pd
from PIL import Image

from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.flags import FlagKind, deserialise_flags
from gliomorph.core.text_format import format_count, format_fixed, format_text
from gliomorph.imaging.preparation_limits import LIMITS, MAX_VOLUME_CHANGE
from gliomorph.report.blocks import Block, Method, Picture, Row, Section, build_table
from gliomorph.report.scan_images import encode_data_uri
from gliomorph.report.study_results import StudyResults

OVERLAY_WIDTH = 1200  # Pixels. The report embeds one picture per scan.
ATLAS_REFERENCE = (
    "Rohlfing T, Zahr NM, Sullivan EV, Pfefferbaum A. The SRI24 multichannel atlas of normal adult "
    "human brain structure. Hum Brain Mapp. 2010;31(5):798-819."
)
DEEPBET_REFERENCE = (
    "Fisch L, Zumdick S, Barkhau C, et al. deepbet: fast brain extraction of T1-weighted MRI using "
    "convolutional neural networks. Comput Biol Med. 2024;179:108845."
)
# Headings, by the suffix of their metrics. A cell shows the lowest of a scan's sequences.
HEADINGS = {
    "atlas_dice": "Atlas Dice",
    "edge_agreement": "Edge agreement",
    "coverage": "Coverage",
    "mask_in_brain": "Mask in brain",
    "mask_contrast": "Mask contrast",
}
BRAIN_METHODS = {"deepbet": "deepbet", "already_stripped": "Not needed", "brain_mask": "Own mask"}


def _list_values(row: Row, suffix: str) -> list[float]:
    return [value for key, value in row.items() if key.endswith(suffix) and pd.notna(value)]


def _format_metrics(row: Row) -> dict[str, str]:
    """Return the worst value of each metric by heading, with "" for one that `row` lacks."""
    cells = {}
    for suffix, heading in HEADINGS.items():
        cells[heading] = format_fixed(min(values)) if (values := _list_values(row, suffix)) else ""
    for suffix, heading in (("motion_mm", "Motion (mm)"), ("slice_mm", "Slices (mm)")):
        values = _list_values(row, suffix)
        cells[heading] = format_fixed(max(values), ".1f") if values else ""
    return cells


def _list_findings(row: Row) -> list[str]:
    """Return the cause that stopped the scan of `row`, or else its preparation flags."""
    if row["status"] != "prepared":
        return [f"Stopped: {format_text(row['reason'])}"]
    return [flag.text for flag in deserialise_flags(row) if flag.kind == FlagKind.PREPARATION]


def _describe_limits() -> str:
    descriptions = []
    for suffix, heading in HEADINGS.items():
        limit = next(limit for limit in LIMITS if limit.metric.endswith(suffix))
        stop = f" and stops a scan below {limit.stop_below:g}" if limit.stop_below else ""
        descriptions.append(f"{heading} is flagged below {limit.flag_below:g}{stop}.")
    return (
        "Atlas Dice is the brain's overlap with the atlas. Edge agreement, between two sequences, "
        "is 0 for unrelated images and 1 for identical edges. Coverage is the fraction of the "
        "brain in the field of view. Mask contrast is the fraction of the variance around the "
        "tumour that the mask explains. "
        f"Each cell shows the worst sequence. {' '.join(descriptions)} "
        f"Resampling is flagged if it changes the mask's volume by over {MAX_VOLUME_CHANGE:.0%}."
    )


def _describe_method(table: pd.DataFrame) -> Method:
    uses_deepbet = bool((table["brain_method"] == "deepbet").any())
    return Method(
        f"For {format_count(len(table), 'raw scan')}, the sequences were registered rigidly to one "
        "another by mutual information. "
        + ("Skulls were removed with deepbet. " if uses_deepbet else "")
        + "The brain was registered rigidly to the SRI24 atlas, and each image was resampled once "
        "to 1 mm, trilinearly, and the mask by nearest neighbour. Shape was measured on the mask "
        "before this resampling.",
        [DEEPBET_REFERENCE, ATLAS_REFERENCE] if uses_deepbet else [ATLAS_REFERENCE],
    )


def build_section(study: StudyResults) -> Section | None:
    """Return the preparation metrics and the count of automatic masks, if the study has either."""
    cautions, methods, paragraphs, tables = [], [], [], []
    automatic_count = sum(
        any(flag.kind == FlagKind.AUTOMATIC_MASK for flag in deserialise_flags(row))
        for row in study.subjects.to_dict("records")
    )
    if (table := study.tables.get("preparation")) is not None:
        records = table.to_dict("records")
        rows = [
            {"Scan": row["subject"], "Skull stripping": BRAIN_METHODS.get(row["brain_method"], "")}
            | _format_metrics(row)
            | {"Findings": "; ".join(_list_findings(row))}
            for row in records
        ]
        stopped_count = int((table["status"] != "prepared").sum())
        flagged_count = sum(bool(row["Findings"]) for row in rows) - stopped_count
        summary = (
            f"Of {format_count(len(table), 'raw scan')}, preparation stopped {stopped_count} and "
            f"flagged {flagged_count}."
        )
        paragraphs.append(f"{summary} Each scan's overlays are in the scan viewer.")
        cautions += [summary] if stopped_count or flagged_count else []
        title, is_collapsed = "Preparation checks", len(rows) > 15
        tables.append(
            build_table("preparation-checks", title, rows, _describe_limits(), is_collapsed)
        )
        methods.append(_describe_method(table))
    if automatic_count:
        text = f"An automatic tool segmented {format_count(automatic_count, 'scan')}"
        cautions.append(f"{text}: look at those masks before relying on their measures.")
        methods.append(Method(f"{text}."))
    if not methods:
        return None
    return Section(
        "preparation",
        "Preparation",
        cautions=cautions,
        paragraphs=paragraphs,
        tables=tables,
        methods=methods,
    )


def build_qc_block(study: StudyResults, subject: str) -> Block | None:
    """Return the overlays of the prepared scan `subject`. A stopped scan has none."""
    arrays = study.read_arrays(f"work/preparation/{encode_file_stem(subject)}.npz")
    if "overlays" not in arrays:
        return None
    picture = Image.open(io.BytesIO(arrays["overlays"].tobytes()))
    picture.thumbnail((OVERLAY_WIDTH, OVERLAY_WIDTH))
    caption = (
        "The brain should fill the atlas's outline, and the edges of T1ce should follow the "
        "ventricles and sulci of each sequence. The patient's left is on the left."
    )
    table = study.tables["preparation"]
    [row] = table[table["subject"] == subject].to_dict("records")
    summary = ", ".join(f"{name} {value}" for name, value in _format_metrics(row).items() if value)
    source = encode_data_uri(picture, "webp", 60)
    return Block("Preparation", [f"{summary}."], pictures=[Picture(source, caption)])
