"""Shape-based interpolation of a mask between thick slices.

Linear interpolation of a binary mask leaves a terrace at every slice, which adds surface area, and
erases a thin rim that runs obliquely through the slices. Interpolating each slice's signed distance
to its contour moves the contour from slice to slice instead.
"""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from gliomorph.core.arrays import Array, Mask, find_bounding_box

TARGET_THICKNESS_MM = 1.0
MIN_ANISOTROPY = 1.5  # Slice thickness over the larger in-plane voxel size.
# Distances saturate at this value, so that a contour does not interact with remote structures in
# the next slice, and an empty slice has a finite distance.
SATURATION_MM = 2.0
PADDING = ((1, 1), (2, 2), (2, 2))  # In voxels, with the slice axis first.


def compute_signed_distances(slices: Mask, pixel_sizes: Array) -> Array:
    """Return the saturated in-plane distance in mm to each slice's contour, positive inside."""
    distances = np.full(slices.shape, -np.inf, np.float32)
    for index in np.flatnonzero(slices.any(axis=(1, 2))):
        inside, outside = (
            ndimage.distance_transform_edt(side, pixel_sizes) - pixel_sizes.min() / 2
            for side in (slices[index], ~slices[index])
        )
        distances[index] = np.where(slices[index], inside, -outside)
    return np.asarray(SATURATION_MM * np.tanh(distances / SATURATION_MM))


def interpolate_slices(mask: Mask, envelope: Mask, zooms: Array) -> tuple[Mask, Array]:
    """Return non-empty `mask` on slices of about `TARGET_THICKNESS_MM`, and the new voxel sizes.

    `envelope` is the region together with the tissue that it surrounds, on the same grid. The outer
    and the inner wall are interpolated separately, so a rim stays closed even if its cross-sections
    in adjacent slices do not overlap. The volume is preserved. Thin slices are returned unchanged.
    """
    axis = int(np.argmax(zooms))
    pixel_sizes = np.delete(zooms, axis)
    factor = round(zooms[axis] / TARGET_THICKNESS_MM)
    if factor < 2 or zooms[axis] < MIN_ANISOTROPY * pixel_sizes.max():
        return mask, zooms

    box = find_bounding_box(mask | envelope)
    region, outer = (np.pad(np.moveaxis(m[box], axis, 0), PADDING) for m in (mask, envelope))
    outer = ndimage.binary_fill_holes(outer | region, ndimage.generate_binary_structure(2, 1)[None])
    slice_count = len(region)
    positions = (np.arange(slice_count * factor) + 0.5) / factor - 0.5
    spline = CubicSpline(np.arange(slice_count), np.eye(slice_count), bc_type="natural")
    weights = spline(positions).astype(np.float32)

    distances = np.tensordot(weights, compute_signed_distances(outer, pixel_sizes), 1)
    if (cavity := outer & ~region).any():
        cavity_distances = np.tensordot(weights, compute_signed_distances(cavity, pixel_sizes), 1)
        np.minimum(distances, -cavity_distances, out=distances)
    voxel_count = np.count_nonzero(region) * factor
    threshold = np.partition(distances.ravel(), -voxel_count)[-voxel_count]
    new_zooms = zooms / np.where(np.arange(3) == axis, factor, 1)
    return np.moveaxis(distances >= threshold, 0, axis), new_zooms
