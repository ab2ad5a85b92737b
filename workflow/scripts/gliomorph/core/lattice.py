"""Resampling onto the lattice: an isotropic grid whose origin is the image's corner."""

import numpy as np

from gliomorph.core.arrays import Array, Box, Mask


def _compute_voxel_centres(length: int, zoom: float, spacing: float) -> Array:
    """Return the lattice's voxel centres along one axis, as fractional source indices.

    The source axis has `length` voxels of `zoom` mm, and the lattice has voxels of `spacing` mm.
    """
    count = max(round(length * zoom / spacing), 1)
    return np.clip((np.arange(count) + 0.5) * spacing / zoom - 0.5, 0, length - 1)


def find_nearest_indices(length: int, zoom: float, spacing: float) -> Array:
    """Return the index of the source voxel that contains each lattice voxel along one axis.

    The source axis has `length` voxels of `zoom` mm, and the lattice has voxels of `spacing` mm.
    """
    return np.floor(_compute_voxel_centres(length, zoom, spacing) + 0.5).astype(int)


def resample_nearest(values: Array, zooms: Array, spacing: float) -> Array:
    """Resample 3-D `values` from voxel sizes `zooms` to `spacing` (mm) by nearest neighbour."""
    indices = [
        find_nearest_indices(*axis, spacing) for axis in zip(values.shape, zooms, strict=True)
    ]
    return values.take(indices[0], 0).take(indices[1], 1).take(indices[2], 2)


def resample_linear(
    values: Array, valid_mask: Mask, zooms: Array, spacing: float, box: Box
) -> Array:
    """Return the `box` of the lattice, interpolated from the `values` under `valid_mask`.

    `zooms` and `spacing` are the source and lattice voxel sizes in mm. Dividing by the interpolated
    `valid_mask` prevents the background from lowering the values at its boundary.
    """
    axis_centres = [
        _compute_voxel_centres(values.shape[a], zooms[a], spacing)[box[a]] for a in range(3)
    ]
    source_box = tuple(slice(int(centres[0]), int(centres[-1]) + 2) for centres in axis_centres)
    values_and_weights = np.stack(
        [np.where(valid_mask[source_box], values[source_box], 0), valid_mask[source_box]],
        dtype=np.float32,
    )
    for axis, (centres, axis_slice) in enumerate(
        zip(axis_centres, source_box, strict=True), start=1
    ):
        lower_indices = centres.astype(int) - axis_slice.start
        weight = (centres % 1).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        low, high = (
            values_and_weights.take(lower_indices, axis),
            values_and_weights.take(lower_indices + 1, axis, mode="clip"),
        )
        values_and_weights = low + (high - low) * weight
    return values_and_weights[0] / np.maximum(values_and_weights[1], 1e-6)
