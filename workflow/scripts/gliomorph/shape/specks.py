"""Removal of specks: small, isolated components that would dominate a region's extent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.settings.shape import ShapeSettings

# A region that consists of scattered components, such as a broken rim, keeps at least 95% of them.
MAX_REMOVED_FRACTION = 0.05
CONNECTIVITY = np.ones((3, 3, 3), bool)


def remove_specks(mask: Mask, zooms: Array, settings: ShapeSettings) -> Mask:
    """Return `mask` without its specks, on the same grid. `zooms` are the voxel sizes in mm.

    Voxels whose gap is at most `speck_gap_mm` along every axis form one cluster. A cluster under
    `speck_volume_ml` is a speck. Specks are removed in order of size, equal sizes together, while
    their total is at most `MAX_REMOVED_FRACTION` of the region. A non-empty mask stays non-empty.
    """
    if not settings.speck_volume_ml or not mask.any():
        return mask
    box = find_bounding_box(mask)
    cropped = mask[box]
    gap_voxels = np.maximum(np.rint(settings.speck_gap_mm / zooms), 1).astype(int)
    dilated = ndimage.maximum_filter(cropped, size=tuple(gap_voxels + 1), mode="constant")
    cluster_indices = ndimage.label(dilated, CONNECTIVITY)[0][cropped] - 1
    voxel_counts = np.bincount(cluster_indices)
    sorted_counts = np.sort(voxel_counts)
    totals = np.cumsum(sorted_counts)[np.searchsorted(sorted_counts, voxel_counts, "right") - 1]
    is_speck = voxel_counts * np.prod(zooms) / 1000 < settings.speck_volume_ml - 1e-9
    is_speck &= totals <= MAX_REMOVED_FRACTION * len(cluster_indices)
    if not is_speck.any():
        return mask
    cleaned = mask.copy()
    cleaned[box][cropped] = ~is_speck[cluster_indices]
    return cleaned


def describe_specks(specks: Mask, voxel_ml: float) -> dict[str, float]:
    """Return the number of connected components in `specks`, and their total volume."""
    voxel_count = int(np.count_nonzero(specks))
    count = ndimage.label(specks[find_bounding_box(specks)], CONNECTIVITY)[1] if voxel_count else 0
    return {"speck_count": count, "speck_volume_ml": voxel_count * voxel_ml}


def list_speck_flags(row: Mapping[Any, Any]) -> list[Flag]:
    """Return the flag for a row of measures whose `speck_count` is positive, or an empty list."""
    if not (count := row.get("speck_count", 0)) > 0:
        return []
    text = (
        f"{count:.0f} {'speck' if count == 1 else 'specks'} ({row['speck_volume_ml']:.2g} ml) "
        "excluded from the shape measures"
    )
    return [Flag(FlagKind.SMALL_COMPONENTS_EXCLUDED, text)]
