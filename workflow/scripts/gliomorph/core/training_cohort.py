"""The private record of a saved model's patients, stored outside the model directory.

The record refers to the model by checksum, and the model holds no reference to the record. A
model directory that is copied elsewhere therefore carries nothing that identifies a patient.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from gliomorph.core.files import PathLike, compute_checksum, read_json, write_json

RECORD_PATH = "work/training_cohort.json"  # Relative to the parent of the model directory.
MIN_GROUP_SIZE = 5  # Patients behind any stratum, level or summary in a saved model.


def _hash_patient_id(patient_id: str, salt: str) -> str:
    """Return the hash under which format 2 stored `patient_id`."""
    return hashlib.sha256(f"{salt} {patient_id.casefold()}".encode()).hexdigest()[:16]


@dataclass(frozen=True)
class TrainingCohort:
    """The patients and masks on which a saved model was fitted."""

    mask_fingerprints: frozenset[str]
    patient_hashes: frozenset[str]
    salt: str = ""
    measures: Mapping[str, Sequence[float]] = field(default_factory=dict)  # Row-aligned columns.
    record_path: Path | None = None  # None for formats 1 and 2, which embed their cohort.

    @classmethod
    def from_embedded_hashes(
        cls, manifest: Mapping[str, Any], survival: Mapping[str, Any] | None
    ) -> Self:
        """Build the cohort from the files of a format 1 or format 2 model."""
        hashes, salt = (survival["patients"], survival["salt"]) if survival else ((), "")
        return cls(frozenset(manifest["fingerprints"]), frozenset(hashes), salt)

    def has_patient(self, patient_id: str) -> bool:
        return _hash_patient_id(patient_id, self.salt) in self.patient_hashes


def write_training_cohort(
    path: PathLike,
    manifest_path: PathLike,
    patient_ids: Iterable[str],
    mask_fingerprints: Iterable[str],
    measures: Mapping[Any, Sequence[float]],
) -> None:
    """Write the private record to `path`, linked to `manifest_path` by its checksum."""
    record = {
        "manifest_sha256": compute_checksum(manifest_path),
        "patient_ids": sorted(set(patient_ids)),
        "mask_fingerprints": sorted(set(mask_fingerprints)),
        "measures": measures,
    }
    write_json(path, record)


def find_training_cohort(manifest_path: Path) -> TrainingCohort | None:
    """Return None unless a readable record at `RECORD_PATH` has `manifest_path`'s checksum."""
    record_path = manifest_path.parent.parent / RECORD_PATH
    try:
        record = read_json(record_path)
    except (OSError, ValueError):
        return None
    if record["manifest_sha256"] != compute_checksum(manifest_path):
        return None
    return TrainingCohort(
        frozenset(record["mask_fingerprints"]),
        frozenset(_hash_patient_id(patient_id, "") for patient_id in record["patient_ids"]),
        measures=record["measures"],
        record_path=record_path,
    )
