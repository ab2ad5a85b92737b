"""The in-memory image that every reader returns, and the validation of its geometry."""

import math
from dataclasses import dataclass, field, replace

import nibabel as nib
import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError

MAX_VOXELS = 512**3
MAX_EXTENT_MM = 1000
VOXEL_RANGE_MM = (0.15, 20)
MAX_SHEAR_DEGREES = 3
TOLERANCE_MM = 0.1
LPS_TO_RAS = np.diag([-1, -1, 1, 1])  # It is its own inverse.
NO_VOXEL_SIZE = "has no voxel size in its header; export it again with its image's geometry"


@dataclass(frozen=True)
class Image:
    """Voxel values in RAS axis order, with the affine from voxel indices to RAS millimetres."""

    values: Array
    affine: Array
    segments: dict[int, str] = field(default_factory=dict)  # Segment names by mask value.
    # DICOM UIDs, which identify a patient. For a mask, those of the series it was drawn on.
    frame_uid: str = ""
    series_uid: str = ""

    @property
    def voxel_ml(self) -> float:
        return float(round(abs(np.linalg.det(self.affine)), 6) / 1000)

    @property
    def zooms(self) -> Array:
        """Voxel sizes in mm, rounded so that header noise cannot move a resampled voxel."""
        return np.linalg.norm(self.affine[:3, :3], axis=0).round(4)

    def pad_to_grid(self, reference: "Image") -> "Image":
        """Return this image zero-padded to the grid of `reference` if it is a crop of that grid.

        Otherwise return it unchanged.
        """
        if self.values.size == 1 and not self.values.any():
            # 3D Slicer saves an empty segmentation as one voxel with an arbitrary geometry.
            values = np.zeros(reference.values.shape, self.values.dtype)
            return replace(self, values=values, affine=reference.affine)
        padding_before = np.rint(np.linalg.solve(reference.affine, self.affine[:, 3])[:3]).astype(
            int
        )
        padding_after = np.array(reference.values.shape) - self.values.shape - padding_before
        if min(*padding_before, *padding_after) < 0 or not (padding_before + padding_after).any():
            return self
        affine = self.affine @ nib.affines.from_matvec(np.eye(3), -padding_before)
        if (
            compute_affine_distance_mm(affine, reference.affine, reference.values.shape)
            > TOLERANCE_MM
        ):
            return self
        return replace(
            self, values=np.pad(self.values, np.c_[padding_before, padding_after]), affine=affine
        )


def compute_affine_distance_mm(first: Array, second: Array, shape: tuple[int, ...]) -> float:
    """Return the largest distance between where two affines put a voxel of an array of `shape`."""
    ends = np.meshgrid(*[(0, length - 1) for length in shape[:3]], [1])
    corners = np.stack(ends).reshape(4, -1)
    return float(np.linalg.norm((first - second) @ corners, axis=0).max())


def check_same_grid(image: Image, path: str, reference: Image, reference_path: str) -> list[str]:
    """Return a problem message if `image` and `reference` differ in shape or affine."""
    remedy = "register and resample them to one grid"
    shape, reference_shape = image.values.shape, reference.values.shape
    if shape != reference_shape:
        return [f"{path} has {shape} voxels and {reference_path} has {reference_shape}; {remedy}"]
    offset_mm = compute_affine_distance_mm(image.affine, reference.affine, shape)
    if offset_mm > TOLERANCE_MM:
        return [f"{path} lies {offset_mm:.1f} mm off {reference_path}; {remedy}"]
    return []


def compute_shear(affine: Array) -> float:
    """Return the largest deviation from a right angle between two axes of `affine`, in radians."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return float(np.arcsin(min(np.abs(axes.T @ axes - np.eye(3)).max(), 1)))


def validate_shape(shape: tuple[int, ...], axis_count: int, path: str) -> None:
    """Raise InputError if `shape` exceeds MAX_VOXELS or does not have `axis_count` axes.

    Trailing axes of length 1 are allowed.
    """
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{path} claims the size {shape}; the limit is 512³ voxels")
    if len(shape) < axis_count or math.prod(shape[axis_count:]) != 1 or min(shape) < 1:
        raise InputError(f"{path} has the shape {shape}, and {axis_count} axes are needed")


def format_voxel_size(zooms: Array) -> str:
    """Return `zooms` as text, such as "1 x 1 x 5 mm"."""
    return " x ".join(f"{zoom:.3g}" for zoom in zooms) + " mm"


def reorient_to_ras(values: Array, affine: Array, path: str) -> Image:
    """Return `values` with axes permuted and flipped to RAS order, without resampling.

    Raise InputError, which names `path`, if the voxel size, shear or extent is implausible.
    """
    zooms = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.isfinite(affine).all() or not zooms.all():
        raise InputError(f"{path} has no usable orientation in its header")
    if zooms.min() < VOXEL_RANGE_MM[0] or zooms.max() > VOXEL_RANGE_MM[1] + 1e-3:
        raise InputError(
            f"{path} has voxels of {format_voxel_size(zooms)}, which is implausible (the limits "
            "are "
            f"{VOXEL_RANGE_MM[0]} and {VOXEL_RANGE_MM[1]} mm); check the units in its header"
        )
    if (degrees := math.degrees(compute_shear(affine))) > MAX_SHEAR_DEGREES:
        raise InputError(
            f"{path} has a shear of {degrees:.0f}°, which would distort its shape; "
            "resample it to a grid with square axes"
        )
    orientation = nib.orientations.io_orientation(affine)
    ras_affine = affine @ nib.orientations.inv_ornt_aff(orientation, values.shape)
    image = Image(nib.orientations.apply_orientation(values, orientation), ras_affine)
    if (extent := (image.zooms * image.values.shape[:3]).max()) > MAX_EXTENT_MM:
        raise InputError(f"{path} spans {extent:.0f} mm; the limit is {MAX_EXTENT_MM} mm")
    return image
