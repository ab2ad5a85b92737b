"""Section 2.6: box counting."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from gliomorph.core.arrays import Array, Mask, find_bounding_box


def _sum_shifted_copies(values: Array, step: int, copy_count: int, dtype: DTypeLike) -> Array:
    """Return the sum of `copy_count` copies of `values`, shifted by `step` along each axis.

    The result has `dtype` and is enlarged to fit. For booleans, the sum is a union.
    """
    padded = np.zeros([length + step * (copy_count - 1) for length in values.shape], dtype)
    padded[tuple(map(slice, values.shape))] = values
    # The margins are wide enough to shift the flat array, which is one pass over memory.
    flat = padded.ravel()
    for stride in np.array(padded.strides) // padded.itemsize:
        source = flat.copy()
        for shift in step * stride * np.arange(1, copy_count):
            flat[shift:] += source[:-shift]
    return padded


def iterate_box_masses(mask: Mask, sizes: Sequence[int], count: bool = True) -> Iterator[Array]:
    """Yield, per box size, the voxel count of a box at each position that overlaps `mask`.

    If `count` is False, yield only whether each box is occupied. Each size is computed from the
    largest earlier size that divides it.
    """
    masses_by_size: dict[int, Array] = {1: mask[find_bounding_box(mask)]}
    for size in sizes:
        divisor = max(smaller for smaller in masses_by_size if size % smaller == 0)
        dtype = np.min_scalar_type(size**3) if count else bool
        masses_by_size[size] = _sum_shifted_copies(
            masses_by_size[divisor], divisor, size // divisor, dtype
        )
        yield masses_by_size[size]


def compute_mass_histograms(mask: Mask, sizes: Sequence[int]) -> list[Array]:
    """Return, per size, the number of boxes with 1, 2, … voxels, averaged over all grid offsets."""
    return [
        np.bincount(masses[masses > 0])[1:] / size**3
        for size, masses in zip(sizes, iterate_box_masses(mask, sizes), strict=True)
    ]


def compute_mean_box_counts(mask: Mask, sizes: Sequence[int]) -> Array:
    """Return the number of occupied boxes per size, averaged over all size³ grid offsets."""
    occupied = iterate_box_masses(mask, sizes, count=False)
    return np.array([np.count_nonzero(boxes) for boxes in occupied]) / np.power(sizes, 3)


def compute_anchored_box_counts(
    mask: Mask, sizes: Sequence[int], corner: Sequence[int] = (0, 0, 0)
) -> Array:
    """Return the number of occupied boxes per size, on the grid with origin -`corner`."""
    box, counts = find_bounding_box(mask), []
    for size in sizes:
        occupied = mask[box]
        for axis, axis_slice in enumerate(box):
            offset = (axis_slice.start + corner[axis]) % size
            starts = np.arange(-offset, axis_slice.stop - axis_slice.start, size).clip(0)
            occupied = np.logical_or.reduceat(occupied, starts, axis=axis)
        counts.append(np.count_nonzero(occupied))
    return np.array(counts)


def fit_log_slope(sizes: Sequence[int], log_values: Array) -> float:
    """Return the least-squares slope of `log_values` against log(1 / size)."""
    return float(np.polyfit(-np.log(sizes), log_values, 1)[0])


def compute_fractal_dimensions(mask: Mask, sizes: Sequence[int]) -> dict[str, float]:
    """Return `df`, averaged over all grid offsets, and `df_paper`, on the grid at the origin."""
    return {
        "df": fit_log_slope(sizes, np.log(compute_mean_box_counts(mask, sizes))),
        "df_paper": fit_log_slope(sizes, np.log(compute_anchored_box_counts(mask, sizes))),
    }


def compute_mass_measures(histograms: Sequence[Array], sizes: Sequence[int]) -> dict[str, float]:
    """Return the generalised dimensions D0, D1 and D2 (section 4.2.3), and lacunarity.

    `histograms` is the result of `compute_mass_histograms`. Lacunarity is E[m²] / E[m]² over the
    masses m of occupied boxes, averaged over the sizes above 1. It is 1 if all masses are equal.
    """
    counts, entropies, collisions = [], [], []
    for histogram in histograms:
        masses = np.arange(1, len(histogram) + 1)
        probabilities = masses / (histogram @ masses)
        counts.append(histogram.sum())
        entropies.append(-histogram @ (probabilities * np.log(probabilities)))
        collisions.append(histogram @ probabilities**2)
    return {
        "d0": fit_log_slope(sizes, np.log(counts)),
        "d1": fit_log_slope(sizes, np.array(entropies)),
        "d2": fit_log_slope(sizes, -np.log(collisions)),
        "lacunarity": float(np.multiply(counts, collisions)[np.array(sizes) > 1].mean()),
    }
