"""Pose normalisation, and random poses for reliability tests."""

import numpy as np

from gliomorph.core.arrays import Array, Mask, extract_cube, find_bounding_box


def _flip_axes(values: Array, axes: Array) -> Array:
    """Reverse `values` along each axis for which the boolean array `axes` is True."""
    return np.flip(values, tuple(np.flatnonzero(axes)))


def align_pose(image: Array, mask: Mask) -> tuple[Array, Mask]:
    """Return `image` and `mask`, mirrored to positive skew and centred on the mask's centroid."""
    points = np.argwhere(mask)
    mirrored = ((points - points.mean(axis=0)) ** 3).sum(axis=0) < 0
    size = len(mask)
    centroid = np.where(mirrored, size - 1 - points, points).mean(axis=0)
    start = np.round(centroid).astype(int) - size // 2
    return extract_cube(_flip_axes(image, mirrored), start, size), extract_cube(
        _flip_axes(mask, mirrored), start, size
    )


def randomise_pose(image: Array, mask: Mask, rng: np.random.Generator) -> tuple[Array, Mask]:
    """Return `image` and `mask`, randomly mirrored and shifted by up to 1/16 of the grid.

    The shift includes a fraction of a voxel. `align_pose` exactly undoes integer shifts, so they
    would test nothing; a fractional shift resamples the boundary, as a new scan would.
    """
    from scipy import ndimage

    size = len(mask)
    mirrored = rng.random(3) < 0.5
    mirrored[rng.integers(3)] = True
    image, mask = _flip_axes(image, mirrored).copy(), _flip_axes(mask, mirrored).copy()
    box, fraction = find_bounding_box(mask, margin=2), rng.uniform(-0.5, 0.5, 3)
    for channel in range(image.shape[3]):
        image[box][..., channel] = ndimage.shift(image[box][..., channel], fraction, order=1)
    shifted = ndimage.shift(mask[box].astype(float), fraction, order=1)
    mask[box] = shifted >= np.sort(shifted, axis=None)[-mask.sum()]  # Keeps the volume.
    start = rng.integers(-(size // 16), size // 16 + 1, 3)
    start = np.clip(
        start,
        [axis_slice.stop - size for axis_slice in box],
        [axis_slice.start for axis_slice in box],
    )
    return extract_cube(image, start, size), extract_cube(mask, start, size)
