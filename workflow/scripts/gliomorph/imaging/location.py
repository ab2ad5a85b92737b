"""The location of a tumour in the SRI24 atlas."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.imaging import atlas

LOCATION_COLUMNS = ("side", "lobe", "lobe_fraction", "crosses_midline", "ventricle_distance_mm")
# A larger fraction outside the atlas's brain shows that the header's space is not the mask's.
MAX_OUTSIDE_FRACTION = 0.25
# Registration error and mass effect move the true midline by about this much.
MIDLINE_MARGIN_MM = 5
MIN_CROSSING_ML = 0.1


def _list_surface_voxels(mask: Mask) -> Array:
    """Return the indices (voxels, 3) of the voxels of `mask` that have a background neighbour."""
    box = find_bounding_box(mask)
    surface = mask[box] & ~ndimage.binary_erosion(mask[box])
    return np.argwhere(surface) + [side.start for side in box]


@cache
def _build_ventricle_tree() -> tuple[Mask, KDTree]:
    ventricles = atlas.load_ventricles()
    return ventricles, KDTree(_list_surface_voxels(ventricles))


def _compute_ventricle_distance(mask: Mask) -> float:
    """Return the least distance in mm from `mask` to the lateral ventricles; 0 if they overlap."""
    ventricles, tree = _build_ventricle_tree()
    if ventricles[mask].any():
        return 0.0
    return float(tree.query(_list_surface_voxels(mask))[0].min())


def measure_location(tissue: Array, affine: Array) -> dict[str, str | float]:
    """Return `LOCATION_COLUMNS` and a `note` for the RAS tissue codes `tissue` with `affine`.

    The core is located, or the whole tumour if there is no core. If the mask is empty or not in
    the atlas's space, the result has only the `note`, which gives the reason.
    """
    if not atlas.is_on_atlas_grid(tissue.shape, affine):
        return {"note": "the mask is not in the space of the SRI24 atlas"}
    mask, note = extract_region_mask(tissue, "core"), ""
    if not mask.any():
        mask, note = tissue > 0, "located by the whole tumour, because there is no core"
    if not mask.any():
        return {"note": "the mask is empty"}
    lobe_counts = np.bincount(atlas.load_lobes()[mask], minlength=2)
    if (outside_fraction := lobe_counts[0] / lobe_counts.sum()) > MAX_OUTSIDE_FRACTION:
        return {"note": f"{outside_fraction:.0%} of the tumour lies outside the atlas's brain"}
    slice_counts, midline = mask.sum(axis=(1, 2)), atlas.MIDLINE_INDEX
    crossing_count = min(
        slice_counts[: midline - MIDLINE_MARGIN_MM].sum(),
        slice_counts[midline + MIDLINE_MARGIN_MM :].sum(),
    )
    return {
        "side": "left" if slice_counts[:midline].sum() > slice_counts[midline:].sum() else "right",
        "lobe": atlas.LOBE_NAMES[lobe_counts[1:].argmax()],
        "lobe_fraction": float(lobe_counts[1:].max() / lobe_counts[1:].sum()),
        "crosses_midline": "yes" if crossing_count / 1000 >= MIN_CROSSING_ML else "no",
        "ventricle_distance_mm": _compute_ventricle_distance(mask),
        "note": note,
    }
