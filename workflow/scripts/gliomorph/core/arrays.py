"""Array types, seeded random generators, cropping and separable linear filters."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Box = tuple[slice, ...]


def create_rng(*key: object) -> np.random.Generator:
    """Return a random generator whose seed depends only on `key`, such as (seed, name, subject)."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()))


def find_bounding_box(values: Array, margin: int = 0) -> Box:
    """Return the slices that bound the non-zero voxels of 3-D `values`, plus `margin` voxels.

    The slices are clipped to the array, and are empty if every voxel is zero.
    """
    plane: Array = np.asarray(values.any(axis=0))
    profiles: Any = values.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)
    if not plane.any():
        return (slice(0, 0),) * 3
    box = []
    for profile in profiles:
        indices = np.flatnonzero(profile)
        box.append(slice(max(indices[0] - margin, 0), min(indices[-1] + 1 + margin, len(profile))))
    return tuple(box)


def extract_cube(values: Array, start: Array, size: int) -> Array:
    """Return the cube of `values` with edge `size` and corner index `start`, zero-padded."""
    low = np.clip(start, 0, values.shape[:3])
    high = np.clip(start + size, 0, values.shape[:3])
    cube = np.zeros((size,) * 3 + values.shape[3:], values.dtype)
    if (high > low).all():
        cube[tuple(map(slice, low - start, high - start))] = values[tuple(map(slice, low, high))]
    return cube


def apply_separable_matrices(values: Array, matrices: Sequence[Array]) -> Array:
    """Multiply 3-D `values` by one matrix of shape (new length, old length) per axis."""
    for matrix in matrices:
        values = np.tensordot(values, matrix.astype(np.float32), (0, 1))
    return values
