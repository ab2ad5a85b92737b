"""Twins: copies of a region whose boundary is perturbed by smooth noise.

A region and its twins are packed in one array of unsigned integers. Bit 0 is the region and bit k
is twin k, so one dilation or erosion processes all of them.
"""

import numpy as np

from gliomorph.core.arrays import (
    Array,
    Mask,
    apply_separable_matrices,
    create_rng,
    extract_cube,
    find_bounding_box,
)
from gliomorph.generators.morphology import dilate_by_ball

# The two sigmas are in lattice voxels, and the amplitude is in units of occupancy.
BLUR_SIGMA, NOISE_SIGMA, NOISE_AMPLITUDE = 0.6, 2.0, 0.12
NOISE_LIMIT_SD = 3  # Limits the noise to under ½, so no voxel far from the region changes.
MARGIN = 2


def _build_gaussian_matrix(targets: Array, sources: Array, sigma: float) -> Array:
    """Return the unnormalised Gaussian weights of shape (len(`targets`), len(`sources`))."""
    return np.exp(-0.5 * ((targets[:, None] - sources) / sigma) ** 2)


def compute_occupancy(mask: Mask, zooms: Array, spacing: float) -> Array:
    """Return the blurred fraction of each voxel that `mask` fills, on a grid of `spacing` mm.

    `zooms` are the voxel sizes of `mask` in mm. The grid is centred on the bounding box, so the
    result is invariant to translation.
    """
    cropped, matrices = mask[find_bounding_box(mask)], []
    for length, zoom in zip(cropped.shape, zooms, strict=True):
        indices = np.arange(round(length * zoom / spacing) + 2 * (MARGIN + int(zoom / spacing / 2)))
        centres = (indices - indices.mean()) * spacing / zoom + (length - 1) / 2
        linear = np.maximum(1 - np.abs(centres[:, None] - np.arange(length)), 0)
        blur = _build_gaussian_matrix(indices, indices, BLUR_SIGMA)
        matrices.append(blur / blur.sum(axis=1).max() @ linear)
    return apply_separable_matrices(cropped.astype(np.float32), matrices)


def create_twins(occupancy: Array, count: int, seed: int) -> Array:
    """Return `occupancy` > ½ in bit 0, and the same with smooth noise in `count` more bits."""
    # The noise is so smooth that white noise at every second voxel determines it.
    kernels = [
        _build_gaussian_matrix(
            np.arange(length), np.arange(-6, length + 6, NOISE_SIGMA), NOISE_SIGMA
        )
        for length in occupancy.shape
    ]
    kernels = [kernel / np.linalg.norm(kernel, axis=1, keepdims=True) for kernel in kernels]
    dtype = np.min_scalar_type(2**count)
    boundary_indices = np.flatnonzero(np.abs(occupancy - 0.5) <= NOISE_AMPLITUDE * NOISE_LIMIT_SD)
    thresholds, rng = (
        (0.5 - occupancy.ravel()[boundary_indices]) / NOISE_AMPLITUDE,
        create_rng(seed, "twins"),
    )
    bits = (thresholds < 0).astype(dtype)
    for twin in range(1, count + 1):
        white_noise = rng.standard_normal([kernel.shape[1] for kernel in kernels], np.float32)
        bits |= (
            apply_separable_matrices(white_noise, kernels).ravel()[boundary_indices] > thresholds
        ).astype(dtype) << twin
    twins = (occupancy > 0.5) * dtype.type(2 ** (count + 1) - 1)
    np.put(twins, boundary_indices, bits)
    return twins


def create_twin_endpoints(
    mask: Mask, count: int, seed: int, frame_count: int
) -> tuple[Array, Array]:
    """Return the first and last frame of `count` packed twins, on the cubic grid of `mask`."""
    start, size = (
        np.array([MARGIN - axis_slice.start for axis_slice in find_bounding_box(mask)]),
        len(mask),
    )
    first = create_twins(compute_occupancy(mask, np.ones(3), 1), count, seed)
    return extract_cube(first, start, size), extract_cube(
        evolve_twins(first, frame_count), start + 1, size
    )


def evolve_twins(twins: Array, frame_count: int) -> Array:
    """Return the last of `frame_count` frames of `morph` without jitter, for packed `twins`.

    The result is padded by one voxel on every side.
    """
    dilation_count = frame_count // 2
    for _ in range(dilation_count):
        twins = dilate_by_ball(np.pad(twins, 1), 1)
    for _ in range(dilation_count - 1):
        twins = ~dilate_by_ball(~twins, 1)[1:-1, 1:-1, 1:-1]
    return twins


def unpack_twins(twins: Array, count: int) -> list[Mask]:
    """Return the region's mask, followed by the mask of each of the `count` packed `twins`."""
    return [twins >> bit & 1 != 0 for bit in range(count + 1)]


def count_twin_differences(twins: Array, count: int) -> Array:
    """Return the number of voxels in which each of the `count` twins differs from the region."""
    region, *twin_masks = unpack_twins(twins[(twins != 0) & (twins != 2 ** (count + 1) - 1)], count)
    return np.array([np.count_nonzero(region ^ twin) for twin in twin_masks])
