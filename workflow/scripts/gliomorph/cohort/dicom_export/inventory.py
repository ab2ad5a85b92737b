"""The series in a DICOM export, grouped by their headers and never by directory."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from pydicom.dataset import Dataset

from gliomorph.core.errors import InputError
from gliomorph.readers.images.dicom.detection import is_dicom_file
from gliomorph.readers.images.dicom.headers import (
    MASK_MODALITIES,
    count_frames,
    get_frame_value,
    get_mask_references,
    get_segment_names,
    is_localiser,
    read_header,
    translate_dicom_errors,
)


class PatientIdentity(NamedTuple):
    """The identifiers in a header. Files belong to one patient only if all three agree."""

    patient_id: str
    name: str
    birth_date: str


@dataclass
class DicomSeries:
    """One echo of an image series, or one mask file. Times are in ms, and 0 if absent."""

    patient: PatientIdentity
    study_uid: str
    study_date: date | None
    series_uid: str  # For a mask, that of the series on which it was drawn.
    frame_uid: str
    number: int
    modality: str
    description: str
    image_type: str = ""
    start_time: str = ""  # HHMMSS
    repetition_ms: float = 0
    echo_ms: float = 0
    inversion_ms: float = 0
    is_gradient_echo: bool = False
    has_contrast_tag: bool = False
    is_localiser: bool = False
    voxel_mm3: float = 0
    segment_names: tuple[str, ...] = ()
    slice_count: int = 0
    paths: list[str] = field(default_factory=list)

    @property
    def is_mask(self) -> bool:
        return self.modality in MASK_MODALITIES


def _parse_number(value: Any) -> float:
    """Return a DICOM numeric attribute as a float, and 0 if it is absent or malformed."""
    with suppress(TypeError, ValueError):
        return float(value)
    return 0


def _parse_study_date(header: Dataset) -> date | None:
    """Return StudyDate, or None if it is absent or malformed."""
    with suppress(ValueError):
        return date.fromisoformat(str(header.get("StudyDate")))
    return None


def _get_echo_ms(header: Dataset) -> float:
    """Return the echo time of a single-frame or multi-frame MR file."""
    effective = get_frame_value(header, "EffectiveEchoTime", "MREchoSequence")
    return _parse_number(effective or header.get("EchoTime"))


def _describe_series(header: Dataset) -> DicomSeries:
    """Return the series to which the file with `header` belongs, without files."""

    def get_text(keyword: str) -> str:
        return str(header.get(keyword) or "").strip()

    def get_measure(keyword: str) -> Any:
        return get_frame_value(header, keyword, "PixelMeasuresSequence")

    is_mask = header.Modality in MASK_MODALITIES
    frame_uid, series_uid = get_text("FrameOfReferenceUID"), header.SeriesInstanceUID
    if is_mask:
        frame_uid, series_uid = get_mask_references(header)
    row_mm, column_mm = map(_parse_number, get_measure("PixelSpacing") or (0, 0))
    agent = get_text("ContrastBolusAgent").casefold()
    return DicomSeries(
        PatientIdentity(*map(get_text, ("PatientID", "PatientName", "PatientBirthDate"))),
        get_text("StudyInstanceUID"),
        _parse_study_date(header),
        str(series_uid),
        frame_uid,
        int(_parse_number(header.get("SeriesNumber"))),
        header.Modality,
        get_text("SeriesDescription") or get_text("ProtocolName"),
        image_type=get_text("ImageType"),
        start_time=get_text("SeriesTime") or get_text("AcquisitionTime"),
        repetition_ms=_parse_number(
            get_frame_value(header, "RepetitionTime", "MRTimingAndRelatedParametersSequence")
        ),
        echo_ms=_get_echo_ms(header),
        inversion_ms=_parse_number(
            header.get("InversionTime")
            or get_frame_value(header, "InversionTimes", "MRModifierSequence")
        ),
        is_gradient_echo="GR" in get_text("ScanningSequence") + get_text("EchoPulseSequence"),
        has_contrast_tag=agent not in ("", "no", "n", "none", "0", "-")
        or bool(header.get("ContrastBolusAgentSequence")),
        is_localiser=is_localiser(header),
        voxel_mm3=row_mm * column_mm * _parse_number(get_measure("SliceThickness")),
        segment_names=tuple(get_segment_names(header).values()) if is_mask else (),
    )


def list_series(paths: Iterable[str]) -> tuple[list[DicomSeries], dict[str, str]]:
    """Return the series among the files `paths`, and the reason for each file that is in none."""
    series_by_key: dict[object, DicomSeries] = {}
    instances, skipped_files = set(), {}
    for path in dict.fromkeys(map(os.path.realpath, paths)):
        if not is_dicom_file(path):
            skipped_files[path] = "not a DICOM file"
            continue
        try:
            with translate_dicom_errors(path):
                header = read_header(path)
                if "DirectoryRecordSequence" in header:
                    skipped_files[path] = "a DICOMDIR index; the files themselves are read"
                    continue
                instance = header.SeriesInstanceUID, header.SOPInstanceUID
                if instance in instances:
                    skipped_files[path] = "a copy of another file"
                    continue
                key: object = instance[0], _get_echo_ms(header), is_localiser(header)
                key = instance if header.Modality in MASK_MODALITIES else key
                if key not in series_by_key:
                    series_by_key[key] = _describe_series(header)
                series_by_key[key].slice_count += count_frames(header)
                series_by_key[key].paths.append(path)
                instances.add(instance)
        except InputError:
            skipped_files[path] = "a damaged DICOM file"
    return list(series_by_key.values()), skipped_files
