"""Writers of synthetic DICOM series, segmentations and structure sets with planted identifiers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from gliomorph.core.arrays import Array
from gliomorph.core.files import write_atomically
from gliomorph.readers.images.image import LPS_TO_RAS

# SeriesDescription, and the repetition, echo and inversion times in ms.
PROTOCOLS = {
    "t1": ("Ax T1 SE", 550, 10, None),
    "t1ce": ("Ax T1 SE post", 550, 10, None),
    "t2": ("Ax T2 TSE", 4500, 100, None),
    "flair": ("Ax T2 FLAIR", 9000, 110, 2500),
}


@dataclass(frozen=True)
class DicomStudy:
    """The identifiers of one synthetic examination. Dates are YYYYMMDD."""

    patient_name: str = "Plantedfamily^Plantedgiven"
    patient_id: str = "HOSP7305914"
    birth_date: str = "19570423"
    study_date: str = "20190817"

    def create_uid(self, *parts: object) -> uid.UID:
        """Return a UID that depends only on this study and `parts`."""
        return uid.generate_uid(entropy_srcs=[repr((self, parts))])


def _create_dataset(**attributes: Any) -> Dataset:
    """Return a dataset with `attributes`, given by DICOM keyword."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _create_instance(
    study: DicomStudy, sop_class: str, series_number: int, instance_number: int, **attributes: Any
) -> Dataset:
    """Return a dataset with the patient, study and series modules, overridden by `attributes`."""
    defaults = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": study.create_uid(series_number, instance_number),
        "PatientName": study.patient_name,
        "PatientID": study.patient_id,
        "PatientBirthDate": study.birth_date,
        "PatientSex": "O",
        "StudyInstanceUID": study.create_uid(),
        "StudyDate": study.study_date,
        "StudyTime": "090000",
        "StudyID": "1",
        "AccessionNumber": study.patient_id,
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": study.create_uid(series_number),
        "SeriesNumber": series_number,
        "SeriesTime": f"{9 + series_number // 60 % 15:02d}{series_number % 60:02d}00",
        "FrameOfReferenceUID": study.create_uid("frame"),
        "Manufacturer": "gliomorph",
        "InstanceNumber": instance_number,
    }
    dataset = _create_dataset(**defaults | attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _format_decimals(values: Array) -> list[str]:
    """Return `values` as DICOM decimal strings, which hold at most 16 characters."""
    return [f"{value:.7f}" for value in np.ravel(values)]


def create_dicom_series(
    values: Array,
    affine: Array,
    role: str,
    study: DicomStudy = DicomStudy(),
    series_number: int | None = None,
    **attributes: Any,
) -> list[Dataset]:
    """Return `values` (x, y, z) as one MR dataset per z index.

    `affine` maps voxel indices to RAS mm. `values` are rounded to int16. `role`, a key of
    PROTOCOLS, selects the description, the timing and the default `series_number`. `attributes`
    override any DICOM keyword.
    """
    description, repetition_ms, echo_ms, inversion_ms = PROTOCOLS[role]
    lps_affine = LPS_TO_RAS @ affine
    zooms = np.linalg.norm(lps_affine[:3, :3], axis=0)
    series_attributes = {
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "SeriesDescription": f"{description} {study.patient_name.split('^')[0]}",
        "ScanningSequence": "IR" if inversion_ms else "SE",
        "RepetitionTime": repetition_ms,
        "EchoTime": echo_ms,
        "InversionTime": inversion_ms,
        "ContrastBolusAgent": "Gadobutrol" if role == "t1ce" else "",
        "PatientPosition": "HFS",
        "ImageOrientationPatient": _format_decimals((lps_affine[:3, :2] / zooms[:2]).T),
        "PixelSpacing": _format_decimals(zooms[1::-1]),
        "SliceThickness": f"{zooms[2]:.7f}",
        "Rows": values.shape[1],
        "Columns": values.shape[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
    } | attributes
    series_number = series_number or list(PROTOCOLS).index(role) + 1
    datasets = []
    for index in range(values.shape[2]):
        dataset = _create_instance(
            study, uid.MRImageStorage, series_number, index + 1, **series_attributes
        )
        dataset.ImagePositionPatient = _format_decimals(lps_affine[:3] @ (0, 0, index, 1))
        dataset.PixelData = np.rint(values[:, :, index].T).astype("<i2").tobytes()
        datasets.append(dataset)
    return datasets


def write_dicom_series(directory: str | Path, *arguments: Any, **keywords: Any) -> list[Dataset]:
    """Write `create_dicom_series(*arguments, **keywords)` to `directory`, and return it."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    datasets = create_dicom_series(*arguments, **keywords)
    for dataset in datasets:
        path = Path(directory, f"IM{int(dataset.InstanceNumber):04d}")
        dataset.save_as(path, enforce_file_format=True)
    return datasets


def _save_reproducibly(dataset: Dataset, path: str | Path) -> None:
    """Save a highdicom `dataset` without the current time and random UID that highdicom inserts."""
    dataset.ContentDate, dataset.ContentTime = dataset.StudyDate, "120000"
    for keyword in ("InstanceCreationDate", "InstanceCreationTime", "SeriesDate", "SeriesTime"):
        dataset.pop(keyword, None)
    dataset.pop("ContributingEquipmentSequence", None)
    for element in dataset.iterall():
        if element.keyword == "DimensionOrganizationUID":
            element.value = dataset.SeriesInstanceUID
    with write_atomically(path) as temporary_path:
        dataset.save_as(temporary_path)


def write_dicom_seg(
    path: str | Path, masks: Mapping[str, Array], source_images: Sequence[Dataset]
) -> None:
    """Write a binary DICOM-SEG of `masks` (x, y, z), which are keyed by segment name.

    `source_images`, from `create_dicom_series`, supply the grid, the patient and the study.
    """
    import highdicom as hd

    tissue_code = hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    series_uid, instance_uid = (
        uid.generate_uid(entropy_srcs=[source_images[0].SOPInstanceUID, Path(path).name, level])
        for level in ("series", "instance")
    )
    segmentation = hd.seg.Segmentation(
        source_images=source_images,
        pixel_array=np.stack([np.asarray(mask, bool).T for mask in masks.values()], axis=-1),
        segmentation_type="BINARY",
        segment_descriptions=[
            hd.seg.SegmentDescription(number, name, tissue_code, tissue_code, "MANUAL")
            for number, name in enumerate(masks, start=1)
        ],
        series_instance_uid=series_uid,
        series_number=300,
        sop_instance_uid=instance_uid,
        instance_number=1,
        manufacturer="gliomorph",
        manufacturer_model_name="phantom",
        software_versions="1",
        device_serial_number="1",
    )
    _save_reproducibly(segmentation, path)


def write_multi_frame_image(path: str | Path, slices: Sequence[Dataset]) -> None:
    """Write `slices`, from `create_dicom_series`, as one enhanced multi-frame MR file."""
    import highdicom as hd

    first_slice = slices[0]
    instance_uid = uid.generate_uid(entropy_srcs=[first_slice.SOPInstanceUID])
    image = hd.legacy.LegacyConvertedEnhancedMRImage(
        slices, first_slice.SeriesInstanceUID, first_slice.SeriesNumber, instance_uid, 1
    )
    for keyword in ("SeriesDescription", "ContrastBolusAgent", "RepetitionTime", "EchoTime"):
        image[keyword] = first_slice[keyword]
    image.InversionTime = first_slice.InversionTime
    _save_reproducibly(image, path)


def write_rtstruct(
    path: str | Path,
    contours_by_name: Mapping[str, Sequence[Array]],
    study: DicomStudy = DicomStudy(),
    referenced_series_number: int = 2,
) -> None:
    """Write an RTSTRUCT with a structure for each name. Each contour is (n, 3), in RAS mm."""
    frame_uid = study.create_uid("frame")
    series_reference = _create_dataset(SeriesInstanceUID=study.create_uid(referenced_series_number))
    study_reference = _create_dataset(RTReferencedSeriesSequence=[series_reference])
    dataset = _create_instance(
        study,
        uid.RTStructureSetStorage,
        301,
        1,
        Modality="RTSTRUCT",
        SOPInstanceUID=study.create_uid(Path(path).name),
        StructureSetLabel="phantom",
        ReferencedFrameOfReferenceSequence=[
            _create_dataset(
                FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[study_reference]
            )
        ],
        StructureSetROISequence=[
            _create_dataset(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame_uid)
            for number, name in enumerate(contours_by_name, start=1)
        ],
        ROIContourSequence=[
            _create_dataset(
                ReferencedROINumber=number,
                ContourSequence=[
                    _create_dataset(
                        ContourGeometricType="CLOSED_PLANAR",
                        NumberOfContourPoints=len(points),
                        ContourData=_format_decimals(points @ LPS_TO_RAS[:3, :3]),
                    )
                    for points in contours
                ],
            )
            for number, contours in enumerate(contours_by_name.values(), start=1)
        ],
    )
    dataset.save_as(path, enforce_file_format=True)
