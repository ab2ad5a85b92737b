"""The morphology features of the Image Biomarker Standardisation Initiative (IBSI).

The surface is the marching-cubes mesh of the mask on its native voxels. The mesh is never built:
there are only 256 cube configurations, so its area and volume are sums over a lookup table.
"""

from functools import cache

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from scipy.special import elliprg
from skimage.measure import marching_cubes

from gliomorph.core.arrays import Array, Mask

FACE_DIRECTIONS = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
OUTWARD_OFFSETS = np.array(
    [[a, *(a + b for b in FACE_DIRECTIONS if a @ b == 0)] for a in FACE_DIRECTIONS]
)
STRIDES = (1, 3, 8)  # Offsets at which columns are compared. They affect only the speed.


def compute_facets(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Return each triangle's normal, whose length is the triangle's area, and its centroid."""
    a, b, c = vertices.astype(float)[faces.T]
    return np.cross(b - a, c - a) / 2, (a + b + c) / 3


def compute_sphericity(area: float, volume: float) -> float:
    """Return the surface area of a ball of `volume`, divided by `area`."""
    return float((36 * np.pi * volume**2) ** (1 / 3) / area)


@cache
def _build_triangle_table() -> tuple[Array, Array, Array]:
    """Return the cube code, normal and centroid of each triangle of each cube configuration."""
    codes, normals, centres = [], [], []
    for code in range(1, 255):
        cube = (code >> np.arange(8) & 1).reshape(2, 2, 2)
        # The axes go in as z, y, x, as from ITK: their order decides how a quadrilateral is split.
        vertices, faces, _, _ = marching_cubes(cube, 0.5)
        normal, centre = compute_facets(vertices[:, ::-1], faces)
        codes += [code] * len(faces)
        normals.append(normal)
        centres.append(centre)
    return np.array(codes), np.concatenate(normals), np.concatenate(centres)


def _pad_mask(mask: Mask) -> Mask:
    """Return `mask` padded by one voxel, in C order so that neighbours have fixed flat offsets."""
    padded = np.zeros(np.add(mask.shape, 2), bool)
    padded[1:-1, 1:-1, 1:-1] = mask
    return padded


def measure_mesh(mask: Mask, zooms: Array) -> tuple[float, float]:
    """Return the area in mm² and the volume in mm³ of the mesh of `mask` (`zooms` in mm)."""
    padded = _pad_mask(mask).view(np.uint8)
    cubes = padded.ravel()
    for axis, stride in enumerate(padded.strides):
        cubes = cubes[:-stride] + cubes[stride:] * np.uint8(1 << 2**axis)
    surface_indices = np.flatnonzero((cubes != 0) & (cubes != 255))
    codes, normals, centres = _build_triangle_table()
    counts = np.bincount(cubes[surface_indices], minlength=256)[codes]
    positions = np.bincount(cubes[surface_indices], surface_indices // padded.strides[0], 256)[
        codes
    ]
    area = counts @ np.linalg.norm(normals * zooms.prod() / zooms, axis=1)
    volume = normals[:, 0] @ (positions + counts * centres[:, 0])  # Gauss's theorem, along x.
    return float(area), float(abs(volume) * zooms.prod())


def _find_hull_candidates(mask: Mask) -> Array:
    """Return the indices (n, 3) of the voxels of `mask` that can be convex hull vertices.

    These are the ends of the columns along the last axis, except those that lie on or below the
    midpoint of two other ends.
    """
    columns, candidates = np.pad(mask.any(axis=2), max(STRIDES)), []
    column_indices, width = np.flatnonzero(columns), columns.shape[1]
    x, y = np.array(np.divmod(column_indices, width)) - max(STRIDES)
    rows = mask[x, y]
    for sign, z in (-1, rows.argmax(axis=1)), (1, mask.shape[2] - 1 - rows[:, ::-1].argmax(axis=1)):
        heights, selected = (
            np.full(columns.size, -4 * mask.shape[2]),
            np.arange(len(column_indices)),
        )
        heights[column_indices] = sign * z
        for stride in STRIDES:
            indices, offsets = (
                column_indices[selected],
                stride * np.array([[1], [width - 1], [width], [width + 1]]),
            )
            selected = selected[
                (heights[indices - offsets] + heights[indices + offsets]).max(axis=0)
                < 2 * heights[indices]
            ]
        candidates.append(np.column_stack([x[selected], y[selected], z[selected]]))
    return np.concatenate(candidates)


def compute_convex_hull(mask: Mask, zooms: Array) -> ConvexHull:
    """Return the convex hull in mm of the mesh vertices of `mask`, with voxel sizes `zooms`.

    Each vertex is offset from a voxel centre by half a voxel along one axis.
    """
    order = np.argsort(mask.shape)  # Columns along the longest axis are the fewest.
    candidates, padded = (
        _find_hull_candidates(mask.transpose(order))[:, np.argsort(order)],
        _pad_mask(mask),
    )
    # A mesh vertex is not on the hull if a voxel lies beyond it, directly or diagonally.
    flat_offsets = OUTWARD_OFFSETS @ padded.strides
    is_interior = padded.ravel()[flat_offsets[..., None] + (candidates + 1) @ padded.strides].any(
        axis=1
    )
    direction_indices, candidate_indices = np.nonzero(~is_interior)
    # QJ perturbs the points deterministically by about 1e-9, instead of merging coplanar facets.
    return ConvexHull(
        (candidates[candidate_indices] + FACE_DIRECTIONS[direction_indices] / 2) * zooms,
        qhull_options="QJ",
    )


def compute_principal_axes(mask: Mask, zooms: Array) -> Array:
    """Return four SDs in mm of the voxel centres along each principal axis, longest first."""
    moments = mask.astype(np.float32)
    for length in mask.shape:  # Float32 holds the first sums exactly.
        powers = np.vander(np.arange(length) - length // 2, 3, increasing=True)
        moments = np.tensordot(moments, powers.astype(moments.dtype), (0, 0)).astype(float)
    count, unit = moments[0, 0, 0], np.eye(3, dtype=int)
    first, second = moments[tuple(unit)], moments[tuple((unit[:, None] + unit).T)]
    covariance = (second - np.outer(first, first) / count) / max(count - 1, 1)
    variances = np.linalg.eigvalsh(covariance * np.outer(zooms, zooms))[::-1]
    return 4 * np.sqrt(np.where(variances > 1e-9, variances, 0))


def compute_ibsi_measures(mask: Mask, zooms: Array) -> dict[str, float]:
    """Return the IBSI features of `mask`, which must be cropped to its bounding box.

    `zooms` are the voxel sizes in mm. A ratio whose denominator is a zero length is NaN.
    """
    area, volume = measure_mesh(mask, zooms)
    hull, box, sphericity = (
        compute_convex_hull(mask, zooms),
        zooms * mask.shape,
        compute_sphericity(area, volume),
    )
    major, minor, least = axes = compute_principal_axes(mask, zooms)
    radii = axes / 2 if least else np.full(3, np.nan)
    # The sum of IBSI's series, which is not quite the ellipsoid's true area.
    ellipsoid = 4 * np.pi * radii[1] * elliprg(*radii**2)
    return {
        "mesh_volume_ml": volume / 1000,
        "surface_area_mm2": area,
        "surface_to_volume": area / volume,
        "sphericity": sphericity,
        "compactness_1": sphericity**1.5 / (6 * np.pi),
        "compactness_2": sphericity**3,
        "spherical_disproportion": 1 / sphericity,
        "asphericity": 1 / sphericity - 1,
        "max_diameter_mm": pdist(hull.points[hull.vertices]).max(),
        "major_axis_mm": major,
        "minor_axis_mm": minor,
        "least_axis_mm": least,
        "elongation": minor / (major or np.nan),
        "flatness": least / (major or np.nan),
        "solidity": volume / hull.volume,
        "hull_area_density": area / hull.area,
        "box_volume_density": volume / box.prod(),
        "box_area_density": area / (2 * box @ np.roll(box, 1)),
        "ellipsoid_volume_density": volume / (4 / 3 * np.pi * radii.prod()),
        "ellipsoid_area_density": area / ellipsoid,
    }
