"""Phantoms as a DICOM export, with identifiers that must not appear in any result."""

from collections.abc import Mapping

import numpy as np

from gliomorph.cohort.synthetic.dicom_writer import (
    DicomStudy,
    create_dicom_series,
    write_dicom_seg,
    write_multi_frame_image,
)
from gliomorph.cohort.synthetic.file_plan import SEGMENT_NAMES
from gliomorph.cohort.synthetic.phantoms import create_phantom_affine, generate_phantom


def create_planted_study(number: int) -> DicomStudy:
    """Return the invented name, hospital ID and dates of the synthetic subject `number`."""
    return DicomStudy(patient_id=f"{DicomStudy.patient_id}{number}")


def write_dicom_phantom(number: int, paths: Mapping[str, str], spacing: float, seed: int) -> None:
    """Write subject `number` to `paths` by role: four multi-frame images and a DICOM-SEG."""
    volumes, study = generate_phantom(number, spacing, seed), create_planted_study(number)
    for role in paths.keys() - {"mask"}:
        slices = create_dicom_series(volumes[role], create_phantom_affine(spacing), role, study)
        write_multi_frame_image(paths[role], slices)
        if role == "t1ce":
            masks = {name: volumes["seg"] == value for value, name in SEGMENT_NAMES.items()}
            masks[f"Marker {study.patient_id}"] = np.zeros(volumes["seg"].shape, bool)
            write_dicom_seg(paths["mask"], masks, slices)
