"""Measures of a mask's boundary."""

from math import ceil

import numpy as np
from scipy import ndimage
from scipy.special import ndtr
from skimage.measure import marching_cubes, mesh_surface_area

from gliomorph.core.arrays import Array, Mask, apply_separable_matrices, find_bounding_box
from gliomorph.generators.morphology import apply_morphology_step
from gliomorph.shape.ibsi import compute_facets, compute_sphericity

STAIRCASE_SIGMA = 0.6  # In voxels. Unsmoothed, the mesh of a ball has 9% too much area.
MAX_SAMPLES = 128  # Per axis, regardless of the extent of the region.


def extract_boundary(mask: Mask) -> Mask:
    """Return the voxels of `mask` that share a face with the background, cropped to its box."""
    cropped = mask[find_bounding_box(mask)]
    return cropped & ~apply_morphology_step(cropped, 1, grow=False)


def build_smoothing_weights(positions: Array, length: int, zoom: float, sigma: float) -> Array:
    """Return weights (points, voxels) that interpolate one axis and blur it to `sigma` mm.

    The axis has `length` voxels of `zoom` mm, and `positions` are in mm from its centre. Linear
    interpolation itself blurs, so less is added for large voxels, and the total blur does not
    depend on `zoom`.
    """
    residual_sigma = np.sqrt(max(sigma**2 - zoom**2 / 6, sigma**2 / 36))
    distances = (
        positions[:, None] - (np.arange(-1, length + 1) - (length - 1) / 2) * zoom
    ) / residual_sigma
    ramps = distances * ndtr(distances) + np.exp(-(distances**2) / 2) / np.sqrt(2 * np.pi)
    weights = (
        np.diff(ramps, 2) * residual_sigma / zoom
    )  # A tent is the second difference of a ramp.
    return np.where(weights > 1e-6, weights, 0)


def _extract_isosurface(values: Array, count: int) -> tuple[Array, Array]:
    """Return the vertices and faces of the isosurface of `values` that encloses `count` voxels."""
    level = np.partition(values.ravel(), [-count - 1, -count])[-count - 1 :][:2].mean()
    vertices, faces, _, _ = marching_cubes(np.pad(values, 1), min(level, 0.999 * values.max()))
    return vertices, faces


def compute_smoothed_sphericity(mask: Mask, zooms: Array, sigma: float) -> float:
    """Return the sphericity of `mask` blurred by `sigma` mm and thresholded at equal volume."""
    volume, half_extents = np.count_nonzero(mask) * zooms.prod(), zooms * mask.shape / 2 + sigma
    # A small region is sampled more finely, or its mesh would be too coarse to be round.
    step = max(min(0.75 * sigma, volume ** (1 / 3) / 10), 2 * half_extents.max() / MAX_SAMPLES)
    weights = [
        build_smoothing_weights(step * np.arange(-half, half + 1), length, zoom, sigma)
        for half, length, zoom in zip(np.ceil(half_extents / step), mask.shape, zooms, strict=True)
    ]
    blurred = apply_separable_matrices(mask.astype(np.float32), weights)
    normals, centres = compute_facets(*_extract_isosurface(blurred, ceil(volume / step**3)))
    return compute_sphericity(np.linalg.norm(normals, axis=1).sum(), np.sum(normals * centres) / 3)


def compute_roughness(mask: Mask, zooms: Array, sigma: float) -> float:
    """Return log(area after smoothing `mask` by `sigma` mm / area after 2 `sigma`).

    Both areas are normalised to equal volume, so a ball has 0. Finer detail is excluded because
    thick slices cannot resolve it.
    """
    fine, coarse = (compute_smoothed_sphericity(mask, zooms, width) for width in (sigma, 2 * sigma))
    return float(np.log(coarse / fine))


def compute_voxel_roughness(mask: Mask, sigma: float) -> float:
    """Return log(area of `mask` / area after smoothing by `sigma` voxels), at equal volume."""

    def compute_area(width: float) -> float:
        padded = np.pad(mask[find_bounding_box(mask)], ceil(2 * width) + 1).astype(np.float32)
        blurred = ndimage.gaussian_filter(padded, width, mode="constant")
        return float(mesh_surface_area(*_extract_isosurface(blurred, int(np.count_nonzero(mask)))))

    return float(np.log(compute_area(STAIRCASE_SIGMA) / compute_area(sigma)))
