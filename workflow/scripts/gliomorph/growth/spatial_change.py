"""Voxel-wise change between two masks on one grid."""

from enum import IntEnum

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.files import PathLike
from gliomorph.core.lattice import resample_nearest
from gliomorph.imaging.previews import extract_slice, find_largest_slice
from gliomorph.readers.images.image import Image


class ChangeCode(IntEnum):
    """The values of a change map. Voxels that are in neither mask are 0."""

    RETAINED = 1
    GAINED = 2
    LOST = 3
    NEW_LESION = 4


def build_change_map(earlier: Mask, later: Mask, new_lesions: Mask) -> Array:
    """Return the uint8 `ChangeCode` of each voxel. `new_lesions` marks gained voxels as new."""
    gained = later & ~earlier
    cases = {
        ChangeCode.NEW_LESION: gained & new_lesions,
        ChangeCode.GAINED: gained,
        ChangeCode.RETAINED: later,
        ChangeCode.LOST: earlier,
    }
    return np.select(list(cases.values()), [np.uint8(code) for code in cases], np.uint8(0))


def extract_change_slice(codes: Array, zooms: Array, spacing_mm: float) -> Array:
    """Return the axial slice of the change map `codes` with most change, in pixels of `spacing_mm`.

    New lesions are projected onto it from every level, so that they appear beside the old tumour.
    `codes` must have a non-zero voxel, and voxel sizes `zooms` in mm.
    """
    codes = codes[find_bounding_box(codes)]
    changed = np.isin(codes, [ChangeCode.GAINED, ChangeCode.LOST])
    focus = changed if changed.any() else codes == ChangeCode.RETAINED
    plane = codes[..., [find_largest_slice(focus, 2)]]
    plane[(codes == ChangeCode.NEW_LESION).any(axis=2)] = ChangeCode.NEW_LESION
    return extract_slice(resample_nearest(plane, zooms, spacing_mm), 2, 0)


def pack_change_map(change_map: Image, stem: str) -> dict[str, Array]:
    """Return the arrays that store `change_map`, cropped, under the visit's file `stem`."""
    values, box = change_map.values, find_bounding_box(change_map.values)
    padding = [(s.start, length - s.stop) for s, length in zip(box, values.shape, strict=True)]
    arrays = {
        "codes": values[box].copy(),
        "padding": np.array(padding),
        "affine": change_map.affine,
    }
    return {f"{name}_{stem}": array for name, array in arrays.items()}


def read_change_map(path: PathLike, stem: str) -> Image | None:
    """Return the change map that the .npz file `path` holds for `stem`, or None if it has none."""
    with np.load(path) as arrays:
        if f"codes_{stem}" not in arrays:
            return None
        values = np.pad(arrays[f"codes_{stem}"], arrays[f"padding_{stem}"])
        return Image(values, arrays[f"affine_{stem}"])


def measure_gain_distances(earlier: Mask, later: Mask, zooms: Array) -> Array:
    """Return the distance in mm from each gained voxel to the nearest voxel of `earlier`.

    `zooms` are the voxel sizes in mm. The result is empty if `earlier` is empty.
    """
    gained = later & ~earlier
    if not earlier.any() or not gained.any():
        return np.empty(0)
    box = find_bounding_box(earlier | later)
    nearest = ndimage.distance_transform_edt(
        ~earlier[box], zooms, return_distances=False, return_indices=True
    )
    offsets = nearest[:, gained[box]].T - np.argwhere(gained[box])
    return np.asarray(np.linalg.norm(offsets * zooms, axis=1))


def _list_faces(mask: Mask, other: Mask, zooms: Array) -> tuple[Array, Array]:
    """Return the centres (n, 3) in mm of the boundary faces of `mask`, and their signed areas.

    An area is negative if the face is inside `other`. Both masks must be padded with background.
    """
    centres, areas = [], []
    for axis, step in enumerate(np.eye(3)):
        indices = np.nonzero(np.diff(mask, axis=axis))
        centres.append((np.transpose(indices) + step / 2) * zooms)
        areas.append(np.where(other[indices], -1, 1) * zooms.prod() / zooms[axis])
    return np.concatenate(centres), np.concatenate(areas)


def measure_boundary_shift(earlier: Mask, later: Mask, zooms: Array) -> float:
    """Return the mean signed distance in mm between two masks' boundaries, positive for growth.

    It averages both directions by area, so exchanging the masks negates it. `zooms` are the voxel
    sizes in mm. The result is NaN if either mask is empty.
    """
    if not earlier.any() or not later.any():
        return np.nan
    box = find_bounding_box(earlier | later)
    earlier, later = np.pad(earlier[box], 1), np.pad(later[box], 1)
    faces = _list_faces(earlier, later, zooms), _list_faces(later, earlier, zooms)
    backward, forward = (
        KDTree(targets, balanced_tree=False).query(centres)[0] @ areas / np.abs(areas).sum()
        for (centres, areas), (targets, _) in (faces, faces[::-1])
    )
    return float(forward - backward) / 2
