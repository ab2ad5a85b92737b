"""The result of validating one scan, and its JSON serialisation for later jobs."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from gliomorph.core.files import PathLike, read_json, write_json
from gliomorph.core.flags import Flag, parse_json_flags


@dataclass(frozen=True)
class ScanCheckResult:
    """The outcome of `check_scan`. Its field names are JSON keys in results directories."""

    subject: str
    has_images: bool
    problem: str = ""  # Why the scan is invalid, with files named by role. Safe to publish.
    problem_with_paths: str = ""  # For the terminal and logs. An invalid scan has no other field.
    volumes_ml: dict[str, float] = field(default_factory=dict)  # Empty without a mask.
    vanishing: list[str] = field(default_factory=list)  # Regions that resampling loses.
    missing: list[str] = field(default_factory=list)  # Channels.
    flags: list[Flag] = field(default_factory=list)
    fingerprint: str = ""
    # The next two fields distinguish atlas spaces.
    brain_spread_mm: list[float] = field(default_factory=list)
    brain_tilt: list[float] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)  # By role: a path can name a patient.

    @property
    def is_trainable(self) -> bool:
        """True if the scan is valid and has all four channels."""
        return self.has_images and not self.problem


def write_checks(path: PathLike, checks: Iterable[ScanCheckResult]) -> None:
    """Write `checks` to `path` as a JSON list."""
    write_json(path, [asdict(check) for check in checks])


def read_checks(path: PathLike) -> list[ScanCheckResult]:
    """Read the JSON list that `write_checks` wrote to `path`."""
    return [
        ScanCheckResult(**fields | {"flags": parse_json_flags(fields["flags"])})
        for fields in read_json(path)
    ]
