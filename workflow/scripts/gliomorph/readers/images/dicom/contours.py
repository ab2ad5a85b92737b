"""Rasterisation of planar contours from their coordinates alone, without the image series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from gliomorph.core.arrays import Array, Mask
from gliomorph.core.errors import InputError
from gliomorph.readers.images.image import TOLERANCE_MM, Image, reorient_to_ras, validate_shape

PIXEL_MM = 0.5
# Contours that span less than SMALL_EXTENT_MM get finer pixels, to keep volumes within 1%.
SMALL_PIXEL_MM = 1 / 6
SMALL_EXTENT_MM = 32


def fill_even_odd(polygons: Iterable[Array], shape: tuple[int, int]) -> Mask:
    """Return the pixels whose centres lie inside an odd number of `polygons`.

    Each polygon is (n, 2) in pixel indices, within `shape`. A nested or keyhole contour is a hole.
    """
    crossing_counts = np.zeros((shape[0] + 1, shape[1]), np.uint8)
    for starts in polygons:
        ends = np.roll(starts, -1, axis=0)
        lines = np.arange(np.ceil(starts[:, 1].min()), starts[:, 1].max(), dtype=int)
        edges, line_indices = np.nonzero((starts[:, 1:] <= lines) != (ends[:, 1:] <= lines))
        start, step, y = starts[edges], (ends - starts)[edges], lines[line_indices]
        x = start[:, 0] + (y - start[:, 1]) * step[:, 0] / step[:, 1]
        np.add.at(crossing_counts, (np.ceil(x).astype(int), y), 1)
    return np.asarray(crossing_counts[:-1].cumsum(axis=0, dtype=np.uint8) % 2 == 1)


def _compute_plane_axes(contours: Sequence[Array], path: str) -> Array:
    """Return three orthonormal rows: two in the plane of `contours`, then its normal."""
    area_vectors = np.array([np.cross(c, np.roll(c, -1, axis=0)).sum(axis=0) for c in contours])
    largest = area_vectors[np.linalg.norm(area_vectors, axis=1).argmax()]
    normal = np.sign(area_vectors @ largest) @ area_vectors
    if not normal.any():
        raise InputError(f"{path} has contours that enclose no area")
    normal /= np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])
    first_axis = np.eye(3)[np.argmax(np.abs(normal) < 0.6)]
    first_axis = first_axis - (first_axis @ normal) * normal
    first_axis /= np.linalg.norm(first_axis)
    if max(np.ptp(contour @ normal) for contour in contours) > 2 * TOLERANCE_MM:
        raise InputError(f"{path} has contours that are not in parallel planes; export it as a SEG")
    return np.array([first_axis, np.cross(normal, first_axis), normal])


def _find_plane_offsets(contours: Iterable[Array], normal: Array) -> Array:
    """Return the distinct sorted offsets along `normal` of the `contours` perpendicular to it."""
    projections = (contour @ normal for contour in contours)
    offsets = np.sort([p.mean() for p in projections if np.ptp(p) <= 2 * TOLERANCE_MM])
    return np.asarray(offsets[np.diff(offsets, prepend=-np.inf) > TOLERANCE_MM])


def _estimate_slice_spacing(offsets: Array, path: str) -> float:
    """Return the spacing in mm of the slices at `offsets`, between which slices may be empty."""
    gaps = np.diff(offsets)
    if not gaps.size:
        raise InputError(f"{path} has contours on one slice, of unknown thickness; export a SEG")
    steps = np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean())
    spacing = float(gaps.sum() / steps.sum())
    if np.abs(np.cumsum(gaps - steps * spacing)).max() > max(TOLERANCE_MM, 0.1 * spacing):
        raise InputError(f"{path} has contours on unevenly spaced slices; export it as a SEG")
    return spacing


def _fill_structure(contours: Iterable[Array], shape: tuple[int, ...], path: str) -> Mask:
    """Return the mask of one structure whose `contours` are in voxel indices of `shape`."""
    polygons_by_slice = defaultdict[int, dict[bytes, Array]](dict)
    for contour in contours:
        # A contour that is repeated, in either direction, would cancel itself.
        vertex_key = np.unique(contour[:, :2].round(2), axis=0).tobytes()
        polygons_by_slice[round(contour[:, 2].mean())][vertex_key] = contour[:, :2]
    steps = np.diff(sorted(polygons_by_slice))
    if np.count_nonzero(steps > 1) > max(2, len(steps) / 2):
        raise InputError(
            f"{path} has a structure that is contoured on only some of its slices; "
            "interpolate it before export"
        )
    mask = np.zeros(shape, bool)
    for index, polygons in polygons_by_slice.items():
        mask[:, :, index] = fill_even_odd(polygons.values(), (shape[0], shape[1]))
    return mask


def rasterise_structures(
    contours_by_number: Mapping[int, Sequence[Array]], numbers: Sequence[int], path: str
) -> Iterator[Image]:
    """Yield a boolean image for each structure in `numbers`, on one grid that encloses them all.

    Contours are (n, 3) in RAS mm. The grid's slices are the contours' planes, so a structure's
    volume is its contours' area times the slice spacing. `path` names the file in errors.
    """
    structures = [[c for c in contours_by_number.get(n, ()) if len(c) > 2] for n in numbers]
    contours = [contour for structure in structures for contour in structure]
    if not contours:
        yield from (Image(np.zeros((1, 1, 1), bool), np.eye(4)) for _ in numbers)
        return
    axes = _compute_plane_axes(contours, path)
    offsets = _find_plane_offsets(contours, axes[2])
    if len(offsets) < 4:  # Too few slices to show the spacing, so the other structures help.
        all_contours = (c for group in contours_by_number.values() for c in group if len(c) > 2)
        spacing = _estimate_slice_spacing(_find_plane_offsets(all_contours, axes[2]), path)
    else:
        spacing = _estimate_slice_spacing(offsets, path)
    points = np.concatenate(contours) @ axes[:2].T
    pixel_mm = SMALL_PIXEL_MM if np.ptp(points, axis=0).max() < SMALL_EXTENT_MM else PIXEL_MM
    # Pixel centres avoid multiples of 0.5 mm, on which the edges of traced masks often lie.
    origin = (np.floor(points.min(axis=0) / pixel_mm) - 0.5) * pixel_mm
    pixel_counts = np.ceil((points.max(axis=0) - origin) / pixel_mm).astype(int) + 1
    shape = (*pixel_counts.tolist(), round(np.ptp(offsets) / spacing) + 1)
    validate_shape(shape, 3, path)
    affine = from_matvec(axes.T * (pixel_mm, pixel_mm, spacing), axes.T @ (*origin, offsets[0]))
    inverse = np.linalg.inv(affine)
    for structure in structures:
        mask = _fill_structure((apply_affine(inverse, c) for c in structure), shape, path)
        yield reorient_to_ras(mask, affine, path)
