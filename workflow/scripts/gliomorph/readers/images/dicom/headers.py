"""DICOM header access that the series, segmentation and export readers share."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pydicom
from pydicom.dataset import Dataset

from gliomorph.core.errors import InputError

log = logging.getLogger("gliomorph")

MASK_MODALITIES = ("SEG", "RTSTRUCT")


@contextmanager
def translate_dicom_errors(path: str) -> Iterator[None]:
    """Convert a library's error into an InputError that names `path`, and log the original.

    pydicom parses lazily and raises many types, and its text can quote a patient's identifiers.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        log.info("Cannot read %s: %r", path, error)
        raise InputError(f"{path} is damaged or unsupported DICOM; export it again") from None


def read_header(path: str) -> Dataset:
    """Return the DICOM file at `path` without its pixel data."""
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def get_frame_value(header: Dataset, keyword: str, group: str, frame_index: int = 0) -> Any:
    """Return the attribute `keyword` of one frame, or None.

    A multi-frame file stores it in the functional group sequence `group`, per frame or shared.
    """
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for item in (*per_frame[frame_index : frame_index + 1], *shared):
        for entry in item.get(group) or []:
            if keyword in entry:
                return entry.get(keyword)
    return header.get(keyword)


def count_frames(header: Dataset) -> int:
    """Return the number of image frames in a file: 1, unless it is a multi-frame file."""
    return int(header.get("NumberOfFrames") or 1)


def is_localiser(header: Dataset) -> bool:
    """Return True for a scout or projection image, which scanners can add to a volume's series."""
    return any(kind in str(header.get("ImageType")) for kind in ("LOCALIZER", "PROJECTION"))


def get_mask_references(header: Dataset) -> tuple[str, str]:
    """Return the UIDs of the frame of reference and series on which a SEG or RTSTRUCT was drawn."""
    frames = header.get("ReferencedFrameOfReferenceSequence") or [header]
    studies = frames[0].get("RTReferencedStudySequence") or [header]
    series = studies[0].get("RTReferencedSeriesSequence") or header.get("ReferencedSeriesSequence")
    series_uid = series[0].get("SeriesInstanceUID", "") if series else ""
    return str(frames[0].get("FrameOfReferenceUID", "")), str(series_uid)


def get_segment_names(header: Dataset) -> dict[int, str]:
    """Return the names of a SEG's segments or an RTSTRUCT's structures, by number."""
    if header.get("Modality") == "SEG":
        names = {int(s.SegmentNumber): s.get("SegmentLabel") for s in header.SegmentSequence}
        names.pop(0, None)  # A label map's background.
    else:
        names = {int(s.ROINumber): s.get("ROIName") for s in header.StructureSetROISequence}
    return {number: str(name or "") for number, name in names.items()}
