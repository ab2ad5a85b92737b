"""A region's surface as a binary STL file."""

import logging

import numpy as np
from nibabel.affines import apply_affine
from skimage.measure import marching_cubes

from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.scan import Scan
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.core.files import PathLike, write_atomically
from gliomorph.core.regions import Region

log = logging.getLogger("gliomorph")
# 3D Slicer reads the SPACE token, and assumes LPS without it.
HEADER = b"gliomorph, mm, SPACE=LPS".ljust(80)
TO_LPS = np.diag([-1, -1, 1, 1])
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def triangulate_surface(mask: Mask, affine: Array) -> Array:
    """Return the surface of `mask` as triangles (count, 3 corners, 3), mapped by `affine`.

    Corners are anticlockwise when seen from outside the region.
    """
    box = find_bounding_box(mask)
    vertices, faces, _, _ = marching_cubes(np.pad(mask[box], 1), 0.5)
    corners = apply_affine(affine, vertices + [side.start - 1 for side in box])[faces]
    return corners if np.linalg.det(corners).sum() > 0 else corners[:, ::-1]


def write_stl(path: PathLike, corners: Array) -> None:
    """Write the triangles `corners` (count, 3, 3) to `path` as binary STL."""
    facets = np.zeros(len(corners), FACET)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    facets["corners"] = corners
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(HEADER + len(facets).to_bytes(4, "little") + facets.tobytes())


def export_surface(
    scan: Scan, region: Region, path: PathLike, transform: Array | None = None
) -> None:
    """Write the surface of `region` to `path`, at the resolution of the scan's mask.

    `transform` moves it to another space. An unreadable scan or an empty region gives a mesh
    without triangles, and a warning.
    """
    try:
        loaded_scan = read_scan(scan)
        assert loaded_scan.tissue is not None
        if not (mask := extract_region_mask(loaded_scan.tissue, region)).any():
            raise InputError(f"the mask has no {region} region")
        affine = loaded_scan.affine if transform is None else transform @ loaded_scan.affine
        corners = triangulate_surface(mask, TO_LPS @ affine)
    except InputError as reason:
        log.warning("%s has an empty mesh: %s.", scan.subject, reason)
        corners = np.zeros((0, 3, 3))
    write_stl(path, corners)
