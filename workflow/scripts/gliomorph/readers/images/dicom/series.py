"""Validation of a DICOM image series, and its conversion with dcm2niix."""

import logging
import os
import subprocess
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dcm2niix
import nibabel as nib
import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import MRImageStorage

from gliomorph.core.errors import InputError
from gliomorph.readers.images.dicom.detection import is_dicom_file, list_source_files
from gliomorph.readers.images.dicom.headers import (
    MASK_MODALITIES,
    count_frames,
    get_frame_value,
    is_localiser,
    read_header,
    translate_dicom_errors,
)
from gliomorph.readers.images.image import TOLERANCE_MM, Image, reorient_to_ras, validate_shape

log = logging.getLogger("gliomorph")

MAX_SERIES_FILES = 4000
CONVERSION_TIMEOUT_SECONDS = 300


def _read_image_headers(path: str) -> dict[str, Dataset]:
    """Return the headers by file of the one image series at `path`, without duplicate files."""
    paths = list_source_files(path)
    advice = "name one series' directory, or run `gliomorph check` on the export to sort it"
    if len(paths) > MAX_SERIES_FILES:
        raise InputError(f"{path} holds {len(paths)} files, too many for a series; {advice}")
    if broken_count := sum(not os.path.exists(file_path) for file_path in paths):
        raise InputError(f"{path} has {broken_count} broken links; was the export moved?")
    instances = {}
    for file_path in paths:
        if not os.path.getsize(file_path):  # At either end of the stack, it would leave no gap.
            raise InputError(f"{path} has an empty file; export the series again")
        if not is_dicom_file(file_path):
            continue
        header = read_header(file_path)
        sop_class = header.file_meta.get("MediaStorageSOPClassUID")
        if "Rows" not in header and (sop_class == MRImageStorage or not len(header)):
            raise InputError(f"{path} has a truncated file; export the series again")
        if "Rows" in header and header.Modality not in MASK_MODALITIES and not is_localiser(header):
            instances[header.SeriesInstanceUID, header.SOPInstanceUID] = file_path, header
    if (series_count := len({series_uid for series_uid, _ in instances})) != 1:
        raise InputError(f"{path} holds {series_count or 'no'} DICOM image series; {advice}")
    return dict(instances.values())


def _validate_slice_positions(headers: Collection[Dataset], path: str) -> None:
    """Raise InputError unless the frames of `headers` are one stack of evenly spaced slices."""
    frames = [(header, index) for header in headers for index in range(count_frames(header))]
    positions, orientations = (
        [get_frame_value(header, keyword, group, index) for header, index in frames]
        for keyword, group in (
            ("ImagePositionPatient", "PlanePositionSequence"),
            ("ImageOrientationPatient", "PlaneOrientationSequence"),
        )
    )
    if not (all(positions) and all(orientations)):
        raise InputError(f"{path} has slices without a position; export the original series")
    if len(frames) < 2:
        raise InputError(f"{path} is a single slice; name the directory of its series")
    axes = np.array(orientations, float)
    if np.ptp(axes, axis=0).max() > 0.01:
        raise InputError(f"{path} has slices in several orientations; export one stack")
    offsets = np.sort(np.array(positions, float) @ np.cross(axes[0, :3], axes[0, 3:]))
    gaps = np.diff(offsets)
    if gaps.min() < TOLERANCE_MM:
        raise InputError(
            f"{path} has several images at one position, such as echoes or time points; "
            "export one volume"
        )
    steps = np.rint(gaps / gaps.min())
    spacing = gaps.sum() / steps.sum()
    if np.abs(np.cumsum(gaps - steps * spacing)).max() > max(TOLERANCE_MM, 0.05 * spacing):
        raise InputError(
            f"{path} has uneven slice spacing, from {gaps.min():.2f} to {gaps.max():.2f} mm; "
            "export the series again, or resample it"
        )
    if missing_count := int((steps - 1).sum()):
        raise InputError(
            f"{path} is missing {missing_count} of {int(steps.sum()) + 1} slices, the first after "
            f"slice {np.argmax(steps > 1) + 1}; export the series again"
        )


def _convert_files(paths: Collection[str], slice_count: int, path: str) -> Image:
    """Return the volume that dcm2niix makes of the files `paths`, which `path` names in errors."""
    with TemporaryDirectory(prefix="gliomorph-") as directory:
        # Links restrict dcm2niix to the validated files, under names that it always accepts.
        for index, file_path in enumerate(paths):
            Path(directory, f"{index}.dcm").symlink_to(os.path.abspath(file_path))
        # -g i ignores the user's defaults file; -m y merges slices despite differing tags.
        options = ["-g", "i", "-b", "n", "-z", "n", "-m", "y", "-l", "n", "-f", "image"]
        process = subprocess.run(
            [dcm2niix.bin, *options, directory],
            capture_output=True,
            timeout=CONVERSION_TIMEOUT_SECONDS,
        )
        outputs = list(Path(directory).glob("*.nii"))
        nifti: Any = nib.load(outputs[0], mmap=False) if len(outputs) == 1 else None
        if process.returncode or nifti is None or slice_count not in nifti.shape:
            log.info("dcm2niix on %s: %r", path, process.stdout + process.stderr)
            raise InputError(
                f"dcm2niix could not convert {path} to one volume of {slice_count} slices; "
                "a file may be damaged, so export the series again"
            )
        validate_shape(nifti.shape, 3, path)
        values = np.asanyarray(nifti.dataobj).reshape(nifti.shape[:3])
    if values.dtype.kind not in "iuf":
        raise InputError(f"{path} holds colour images; export the original series")
    return reorient_to_ras(values, nifti.affine, path)


def read_dicom_series(path: str) -> Image:
    """Read the image series in the directory or multi-frame file `path`.

    Raise InputError for several series, a missing or repeated slice, or uneven slice spacing.
    """
    with translate_dicom_errors(path):
        headers = _read_image_headers(path)
        first_header = next(iter(headers.values()))
        slice_count = sum(map(count_frames, headers.values()))
        validate_shape((first_header.Columns, first_header.Rows, slice_count), 3, path)
        _validate_slice_positions(headers.values(), path)
        if not get_frame_value(first_header, "PixelSpacing", "PixelMeasuresSequence"):
            raise InputError(f"{path} has no pixel spacing; export the original series")
        return replace(
            _convert_files(headers, slice_count, path),
            frame_uid=str(first_header.get("FrameOfReferenceUID", "")),
            series_uid=str(first_header.SeriesInstanceUID),
        )
