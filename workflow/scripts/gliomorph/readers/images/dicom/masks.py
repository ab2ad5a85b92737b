"""DICOM-SEG and RTSTRUCT files as lists of segments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.readers.images.dicom.contours import rasterise_structures
from gliomorph.readers.images.dicom.detection import is_dicom_file, list_source_files
from gliomorph.readers.images.dicom.headers import (
    MASK_MODALITIES,
    get_frame_value,
    get_mask_references,
    get_segment_names,
    read_header,
    translate_dicom_errors,
)
from gliomorph.readers.images.image import (
    LPS_TO_RAS,
    NO_VOXEL_SIZE,
    Image,
    reorient_to_ras,
    validate_shape,
)
from gliomorph.readers.images.segments import Segment, SegmentFile


def _read_seg_masks(file_path: str, numbers: Sequence[int], path: str) -> Iterator[Image]:
    """Yield the segments `numbers` of a DICOM-SEG, each frame at its stated position.

    A fractional segment is thresholded at one half. `path` names the file in errors.
    """
    import highdicom as hd

    segmentation = hd.seg.segread(file_path)
    if (geometry := segmentation.get_volume_geometry()) is None:
        raise InputError(f"{path} has frames that are not on one regular grid; export it again")
    validate_shape(geometry.spatial_shape, 3, path)
    scale = np.eye(4)
    group = "PixelMeasuresSequence"
    if geometry.spatial_shape[0] == 1 and not get_frame_value(
        segmentation, "SpacingBetweenSlices", group
    ):
        # highdicom substitutes 1 mm for the unknown spacing of a single slice.
        if not (thickness := get_frame_value(segmentation, "SliceThickness", group)):
            raise InputError(f"{path} {NO_VOXEL_SIZE}")
        scale[0, 0] = float(thickness) / geometry.spacing[0]
    for number in numbers:
        volume = segmentation.get_volume(segment_numbers=[number])
        yield reorient_to_ras(volume.array[..., 0] >= 0.5, LPS_TO_RAS @ volume.affine @ scale, path)


def _read_contours(header: Dataset) -> dict[int, list[Array]]:
    """Return the closed contours (n, 3) of each RTSTRUCT structure by number, in RAS mm."""
    return {
        int(structure.ReferencedROINumber): [
            np.array(contour.ContourData, float).reshape(-1, 3) @ LPS_TO_RAS[:3, :3]
            for contour in structure.get("ContourSequence") or []
            if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
        ]
        for structure in header.ROIContourSequence
    }


def open_dicom_segments(path: str) -> SegmentFile | None:
    """Return the SEG or RTSTRUCT that is `path` or its only DICOM file; None for anything else."""
    file_paths = list(filter(is_dicom_file, list_source_files(path)))
    if len(file_paths) != 1:
        return None
    with translate_dicom_errors(path):
        header = read_header(file_paths[0])
        if header.get("Modality") not in MASK_MODALITIES:
            return None
        segments = [Segment(*entry) for entry in get_segment_names(header).items()]
        frame_uid, series_uid = get_mask_references(header)

    def read_masks(indices: Sequence[int]) -> Iterator[Image]:
        numbers = [segments[index].number for index in indices]
        with translate_dicom_errors(path):
            if header.Modality == "SEG":
                masks = _read_seg_masks(file_paths[0], numbers, path)
            else:
                masks = rasterise_structures(_read_contours(header), numbers, path)
            for mask in masks:
                yield replace(mask, frame_uid=frame_uid, series_uid=series_uid)

    return SegmentFile(segments, read_masks, has_grid=header.Modality == "SEG")
