"""The entry point for reading any image file, and the NIfTI reader."""

import logging
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.readers.images.dicom.detection import is_dicom
from gliomorph.readers.images.image import (
    NO_VOXEL_SIZE,
    Image,
    compute_affine_distance_mm,
    compute_shear,
    format_voxel_size,
    reorient_to_ras,
    validate_shape,
)
from gliomorph.readers.images.itk_formats import open_slicer_segments, read_itk_image
from gliomorph.readers.images.segments import SegmentFile, create_label_map

__all__ = ["Image", "open_segment_file", "read_image", "reorient_to_ras"]

log = logging.getLogger("gliomorph")

MAX_EXTRA_BYTES = 2**24  # Before the voxels, and after them.
MAX_FORM_DISTANCE_MM = 0.5
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # Metres and microns, by their codes.
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    RuntimeError,
    zlib.error,
    nib.spatialimages.HeaderDataError,
    nib.wrapstruct.WrapStructError,
)


def _describe_affine(affine: Array) -> str:
    """Return the voxel size, axis codes and origin of `affine` as text."""
    axes = "".join(axis or "?" for axis in nib.aff2axcodes(affine))
    origin = ", ".join(f"{mm:.1f}" for mm in affine[:3, 3])
    return f"{format_voxel_size(nib.affines.voxel_sizes(affine))}, {axes}, origin {origin}"


def _validate_header_geometry(header: Any, spacing: Array, path: str) -> None:
    """Raise InputError if the qform, sform and pixdim (`spacing`) disagree or are all absent.

    Programs differ in which of them they use, so a disagreement makes the geometry ambiguous.
    """
    if not header["sform_code"]:
        # Writers that are given no geometry leave pixdim at 1, without a unit or a qform.
        is_default = (spacing == 1).all() and not (header["qform_code"] or header["xyzt_units"] & 7)
        if is_default or not spacing.all():
            raise InputError(f"{path} {NO_VOXEL_SIZE}")
        return
    sform, shape = header.get_sform(), header.get_data_shape()[:3]
    zooms = nib.affines.voxel_sizes(sform)
    if not np.isfinite(sform).all() or not zooms.all():
        return
    remedy = "correct the wrong one, or convert the scan again"
    if header["qform_code"]:
        # A qform cannot hold a shear, so that much of a difference is no disagreement.
        tolerance = MAX_FORM_DISTANCE_MM + compute_shear(sform) * np.linalg.norm(zooms * shape)
        if (
            distance := compute_affine_distance_mm(qform := header.get_qform(), sform, shape)
        ) > tolerance:
            raise InputError(
                f"{path} has a qform ({_describe_affine(qform)}) and an sform "
                f"({_describe_affine(sform)}) "
                f"that disagree by {distance:.1f} mm; {remedy}"
            )
    elif (
        spacing.all()
        and not compute_shear(sform) > 0.01
        and not np.allclose(spacing, zooms, rtol=0.01)
    ):
        raise InputError(
            f"{path} has a pixdim ({format_voxel_size(spacing)}) and an sform "
            f"({format_voxel_size(zooms)}) "
            f"that disagree; {remedy}"
        )


def _read_nifti(path: str, axis_count: int) -> Image:
    """Read a NIfTI file of `axis_count` axes, validating its header before allocating memory."""
    with ImageOpener(path) as file:
        header_bytes = file.read(nib.Nifti2Header.sizeof_hdr)
        image_classes: list[Any] = [nib.Nifti1Image, nib.Nifti2Image]
        image_class = next(
            (k for k in image_classes if k.header_class.may_contain_header(header_bytes)), None
        )
        if image_class is None:
            raise ValueError("it has no NIfTI header")
        raw_header = image_class.header_class(
            header_bytes[: image_class.header_class.sizeof_hdr], check=False
        )
        shape, dtype = raw_header.get_data_shape(), raw_header.get_data_dtype()
        validate_shape(shape, axis_count, path)
        if dtype.kind not in "iuf":
            raise InputError(f"{path} holds {dtype} values, not real numbers")
        if not 0 <= raw_header["vox_offset"] <= MAX_EXTRA_BYTES:
            raise ValueError("its vox_offset is out of range")
        file.seek(0)
        offset = max(int(raw_header["vox_offset"]), raw_header.single_vox_offset)
        data = file.read(offset + math.prod(shape) * dtype.itemsize)
        # Only reading to the end verifies the checksum of a gzip file.
        if len(file.read(MAX_EXTRA_BYTES)) == MAX_EXTRA_BYTES:
            raise InputError(f"{path} holds far more data than its header describes; save it again")
    image = image_class.from_bytes(data)
    _validate_header_geometry(image.header, np.abs(raw_header["pixdim"][1:4]), path)
    unit = _MM_PER_UNIT_CODE.get(int(raw_header["xyzt_units"]) & 7, 1.0)
    affine = np.diag([unit, unit, unit, 1]) @ image.affine
    return reorient_to_ras(np.asanyarray(image.dataobj).reshape(shape[:axis_count]), affine, path)


def _describe_read_error(error: Exception) -> str:
    """Return the cause without the library's text where that can quote the path or the header."""
    if isinstance(error, RuntimeError):
        return "ITK cannot read it"
    return " ".join((getattr(error, "strerror", None) or str(error)).split())[:200]


@contextmanager
def _translate_read_errors(path: str) -> Iterator[None]:
    """Convert the errors of nibabel and ITK into an InputError that names `path`."""
    try:
        yield
    except PermissionError:
        raise InputError(f"{path} cannot be opened: permission is denied") from None
    except _READ_ERRORS as error:
        log.info("Cannot read %s: %s", path, error)
        reason = _describe_read_error(error)
        raise InputError(f"{path} is damaged or not an image ({reason}); copy it again") from None


def open_segment_file(path: str, is_by_name: bool = False) -> SegmentFile | None:
    """Return the segments of a DICOM-SEG, an RTSTRUCT or a layered NRRD file, or else None.

    With `is_by_name`, a 3D Slicer file of one layer is also returned as segments.
    """
    if is_dicom(path):
        from gliomorph.readers.images.dicom.masks import open_dicom_segments

        return open_dicom_segments(path)
    if not (path.lower().endswith(".nrrd") and os.path.isfile(path)):
        return None
    with _translate_read_errors(path):
        return open_slicer_segments(path, is_by_name)


def read_image(path: str, stacked: bool = False) -> Image:
    """Read a 3-D image, or a 4-D one if `stacked`, or raise InputError.

    `path` is a NIfTI, NRRD, MHA or DICOM file, or the directory of a DICOM series. A DICOM-SEG or
    an RTSTRUCT without overlaps gives a map of its segment numbers.
    """
    if not os.path.exists(path):
        link = ", being a broken link" if os.path.islink(path) else ""
        raise InputError(f"{path} does not exist{link}")
    if is_dicom(path):
        from gliomorph.readers.images.dicom.series import read_dicom_series

        segment_file = open_segment_file(path)
        return create_label_map(segment_file, path) if segment_file else read_dicom_series(path)
    with _translate_read_errors(path):
        if path.lower().endswith((".nii", ".nii.gz", ".nii.bz2")):
            return _read_nifti(path, 3 + stacked)
        if path.lower().endswith((".nrrd", ".mha")):
            return read_itk_image(path, 3 + stacked)
    raise InputError(f"{path} is not a .nii, .nii.gz, .nrrd, .mha or DICOM file; convert it to one")
