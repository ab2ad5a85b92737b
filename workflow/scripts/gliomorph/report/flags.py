"""The quality control flags of a scan, and the description of each flag kind."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gliomorph.cohort.checks.scan_status import MEASURED_STATUSES
from gliomorph.core.flags import Flag, FlagKind, deserialise_flags
from gliomorph.core.text_format import format_count, format_text


class FlagDescription(NamedTuple):
    """The short name of a flag kind, and what it implies for the results."""

    name: str
    meaning: str


FLAG_DESCRIPTIONS = {
    FlagKind.NOT_MEASURED: FlagDescription(
        "Not measured", "The scan has no measures, for the reason given."
    ),
    FlagKind.DUPLICATE_MASK: FlagDescription(
        "Same mask twice",
        "Two scans have the very same mask. One may be a copy under another name.",
    ),
    FlagKind.THICK_SLICES: FlagDescription(
        "Thick slices",
        "Fine detail is lost between slices, so DF comes out lower than on thin ones.",
    ),
    FlagKind.TOO_FEW_SCALES: FlagDescription(
        "Small for DF",
        "DF compares boxes of several sizes, and fewer than four sizes fit this tumour.",
    ),
    FlagKind.NO_DIRECT_EXPONENT: FlagDescription(
        "No λ (direct)",
        "The region is so thin or small that a slight change of outline makes another shape.",
    ),
    FlagKind.ALREADY_NORMALISED: FlagDescription(
        "Already normalised",
        "The intensities were standardised before, so the bias field was not corrected again.",
    ),
    FlagKind.BRAIN_CROPPED: FlagDescription(
        "Brain cut off",
        "Part of the brain is beyond the cube that the autoencoder sees. Shape is unaffected.",
    ),
    FlagKind.NON_FINITE_VOXELS: FlagDescription(
        "Holes in the image",
        "Some voxels in the brain hold no number, and were taken as background.",
    ),
    FlagKind.LABEL_NOT_ENHANCING: FlagDescription(
        "Label does not enhance",
        "The enhancing label is not bright on T1ce. The labels or the scan may be wrong.",
    ),
    FlagKind.TISSUE_NOT_SEGMENTED: FlagDescription(
        "Tissue not outlined",
        "The region is measured without that tissue, so it may not be what its name says.",
    ),
    FlagKind.EMPTY_FRAMES: FlagDescription(
        "Vanishes in the simulation",
        "Simulated shrinkage removed the whole region, which makes λ (paper) less meaningful.",
    ),
    FlagKind.CLIPPED_FRAMES: FlagDescription(
        "Outgrows the window",
        "Simulated growth reached the edge of the cube that the autoencoder sees.",
    ),
    FlagKind.IN_TRAINING_COHORT: FlagDescription(
        "Known to the model",
        "The saved model was made with this mask or patient, so it is no independent test.",
    ),
    FlagKind.OUT_OF_DISTRIBUTION: FlagDescription(
        "Unlike the training scans",
        "The saved model has seen nothing like it, so do not rely on its λ (ODE).",
    ),
    FlagKind.ATLAS_MISMATCH: FlagDescription(
        "Another space",
        "The head lies differently from the saved model's scans, which can move λ (ODE).",
    ),
    FlagKind.SMALL_COMPONENTS_EXCLUDED: FlagDescription(
        "Specks set aside",
        "Tiny pieces far from the rest of the region count in its volume, but not in its shape.",
    ),
    FlagKind.CAVITY_IN_NECROSIS: FlagDescription(
        "Cavity counts as necrosis",
        "LUMIERE labels the cavity as necrosis, so after surgery these are not tumour alone.",
    ),
    FlagKind.OVERLAPPING_SEGMENTS: FlagDescription(
        "Segments overlap", "A voxel in two tissues' segments counts once, as the inner tissue."
    ),
    FlagKind.UNLISTED_SEGMENTS: FlagDescription(
        "Segments not measured", "The mask file has segments that `labels` does not list."
    ),
    FlagKind.PREPARATION: FlagDescription(
        "Check the preparation",
        "A step that prepared the raw scan was near its limit. Look at its overlays in the report.",
    ),
    FlagKind.AUTOMATIC_MASK: FlagDescription(
        "Automatic mask", "A program drew this mask, so every measure shares its errors."
    ),
    FlagKind.OTHER: FlagDescription("Other", "Look at the scan and its mask."),
}


def collect_flags(row: Mapping[Any, Any]) -> list[Flag]:
    """Return the flags of a `row` of `subjects.tsv`. A scan without images gets none for that."""
    flags = [*deserialise_flags(row), *deserialise_flags(row, "model_flags")]
    if format_text(row["too_few_scales"]) == "True":
        flags.append(Flag(FlagKind.TOO_FEW_SCALES, "small for DF"))
    if note := format_text(row["lambda_direct_note"]):
        flags.append(Flag(FlagKind.NO_DIRECT_EXPONENT, f"no λ (direct): {note}"))
    for name, kind in (("empty", FlagKind.EMPTY_FRAMES), ("clipped", FlagKind.CLIPPED_FRAMES)):
        if row[f"{name}_frames"] > 0:
            flags.append(Flag(kind, format_count(row[f"{name}_frames"], f"{name} frame")))
    if row["status"] not in MEASURED_STATUSES:
        flags.insert(0, Flag(FlagKind.NOT_MEASURED, format_text(row["reason"])))
    return flags
