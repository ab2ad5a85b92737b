"""Interpolation of images at points and on other grids. Coordinates are RAS, in mm.

A `transform` is a 4×4 matrix that maps points of the target space to the image's space, as in ITK.
"""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from gliomorph.core.arrays import Array, Mask, apply_separable_matrices, find_bounding_box
from gliomorph.readers.images.image import Image

IDENTITY = np.eye(4)


def transform_points(matrix: Array, points: Array) -> Array:
    """Apply the 4×4 `matrix` to `points` of shape (3, n), keeping float32 points in float32."""
    matrix = matrix.astype(np.result_type(points.dtype, np.float32))
    return matrix[:3, :3] @ points.astype(matrix.dtype, copy=False) + matrix[:3, 3:]


def get_voxel_centres(mask: Mask, affine: Array) -> Array:
    """Return the coordinates (3, n) of the true voxels of `mask`, in C order."""
    return transform_points(affine, np.array(np.nonzero(mask), np.float32))


def get_background_value(image: Image) -> np.float32:
    """Return the median of the eight corner voxels."""
    corners = tuple(slice(None, None, length - 1) for length in image.values.shape)
    return np.float32(np.median(image.values[corners]))


def is_in_field_of_view(image: Image, points: Array, margin_voxels: float = 0.5) -> Mask:
    """Return which `points` are at most `margin_voxels` beyond the outermost voxel centres."""
    indices = transform_points(np.linalg.inv(image.affine), points)
    upper = np.array(image.values.shape, np.float32)[:, None] - 1 + margin_voxels
    return np.asarray(((indices >= -margin_voxels) & (indices <= upper)).all(axis=0))


def sample_image(image: Image, points: Array, order: int = 1) -> Array:
    """Interpolate `image` at `points` (3, n): nearest for `order` 0, trilinear for 1.

    The result is 0 outside the field of view.
    """
    indices = transform_points(np.linalg.inv(image.affine), points)
    dtype = np.float32 if order else image.values.dtype
    values = ndimage.map_coordinates(image.values, indices, dtype, order, mode="nearest")
    values[~is_in_field_of_view(image, points)] = 0
    return values


def resample_image(
    image: Image, shape: tuple[int, ...], affine: Array, transform: Array = IDENTITY, order: int = 1
) -> Array:
    """Return `image` on the grid `shape`, `affine`, with one interpolation of the given `order`.

    Only the voxels within reach of the non-zero part of `image` are computed.
    """
    result = np.zeros(shape, np.float32 if order else image.values.dtype)
    if not image.values.any():
        return result
    extents = [(side.start - 1, side.stop) for side in find_bounding_box(image.values)]
    to_target = np.linalg.solve(transform @ affine, image.affine)
    corners = transform_points(to_target, np.reshape(np.meshgrid(*extents), (3, -1)))
    start = np.clip(np.floor(corners.min(axis=1)), 0, shape).astype(int)
    stop = np.clip(np.ceil(corners.max(axis=1)) + 1, 0, shape).astype(int)
    box_affine = transform @ affine @ from_matvec(np.eye(3), start)
    box = result[tuple(map(slice, start, stop))]
    indices = np.indices((1, *box.shape[1:]), np.float32).reshape(3, -1)
    for plane in box:  # Plane by plane, which bounds the memory for the coordinates.
        plane[:] = sample_image(image, transform_points(box_affine, indices), order).reshape(
            plane.shape
        )
        indices[0] += 1
    return result


def _build_axis_weights(length: int, step: float) -> tuple[Array, float]:
    """Return the matrix that resamples an axis every `step` voxels, and the first position."""
    count = max(round(length / step), 2)
    positions = (np.arange(count) - (count - 1) / 2) * step + (length - 1) / 2
    distance = np.abs(positions[:, None] - np.arange(length)) / max(step, 1)
    if step > 0.75:  # Cubic B-spline: a low-pass filter.
        weights = np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3
    else:  # Catmull-Rom: thick slices need no further blur.
        near, far = (
            np.polyval([1.5, -2.5, 0, 1], distance),
            np.polyval([-0.5, 2.5, -4, 2], distance),
        )
        weights = np.select([distance < 1, distance < 2], [near, far])
    return weights / weights.sum(axis=1, keepdims=True), float(positions[0])


def resample_isotropic(image: Image, spacing_mm: float) -> Image:
    """Return `image`, low-pass filtered, on a grid of `spacing_mm` with the same axes."""
    steps = spacing_mm / image.zooms
    matrices, starts = zip(*map(_build_axis_weights, image.values.shape, steps), strict=True)
    values = apply_separable_matrices(image.values.astype(np.float32, copy=False), matrices)
    return Image(values, image.affine @ from_matvec(np.diag(steps), np.array(starts)))
