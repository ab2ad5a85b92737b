"""The autoencoder's training set."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gliomorph.autoencoder.trajectories import draw_random_frame
from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.core.errors import InputError
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings


@dataclass(frozen=True)
class TrainingSet:
    """The subjects to train on, and the paths of their preprocessed volumes."""

    subjects: list[str]
    paths: list[str]
    settings: Settings

    @classmethod
    def from_checks(
        cls, checks: Sequence[ScanCheckResult], volumes: Sequence[str], settings: Settings
    ) -> Self:
        """Select the valid scans, sorted by ID. With `train_on: tumour`, each needs a tumour."""
        on_tumours = settings.autoencoder.train_on == "tumour"
        paths = {
            check.subject: str(path)
            for check, path in zip(checks, volumes, strict=True)
            if (
                get_scan_status(check, settings.tumour)[0] == "included"
                if on_tumours
                else check.is_trainable
            )
        }
        if not paths:
            raise InputError("No scan can train the autoencoder: results/cohort.tsv says why.")
        return cls(sorted(paths), [paths[subject] for subject in sorted(paths)], settings)

    @property
    def trains_on_tumours(self) -> bool:
        return self.settings.autoencoder.train_on == "tumour"

    def draw_volume(self, index: int, epoch: int) -> Volume:
        """Return the training volume of scan `index`. Its frame, if any, depends on `epoch`."""
        volume = Volume.from_file(self.paths[index])
        if self.trains_on_tumours:
            return draw_random_frame(volume, self.subjects[index], epoch, self.settings)
        return volume

    def compute_fingerprints(self) -> list[str]:
        """Return a SHA-256 per scan of the data that training reads.

        Training on whole volumes reads neither the mask nor the subject ID.
        """
        fingerprints = []
        for subject, path in zip(self.subjects, self.paths, strict=True):
            volume = Volume.from_file(path)
            parts = [volume.brain.tobytes(), volume.voxels.tobytes()]
            parts += [volume.tissue.tobytes(), subject.encode()] if self.trains_on_tumours else []
            fingerprints.append(hashlib.sha256(b"".join(parts)).hexdigest())
        return fingerprints
