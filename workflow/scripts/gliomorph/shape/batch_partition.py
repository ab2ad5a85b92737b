"""Partitioning of scans into jobs. The Snakefile imports this, so it must not import NumPy."""

from collections.abc import Sequence
from hashlib import sha256

from gliomorph.cohort.scan import Scan

MAX_SINGLE_JOB_SIZE = 8  # These take about as long as starting a second process.
MAX_BATCH_SIZE = 32


def partition_scans(scans: Sequence[Scan], prefix: str = "") -> dict[str, list[Scan]]:
    """Return `scans` by batch name, split recursively on the bits of the subject ID's hash.

    Adding a subject therefore changes only its own batch. `prefix` holds the bits used so far.
    """
    if len(scans) <= (MAX_BATCH_SIZE if prefix else MAX_SINGLE_JOB_SIZE):
        return {f"batch+_{prefix}": list(scans)}  # Cannot collide with a subject's file stem.
    halves: dict[str, list[Scan]] = {}
    for scan in scans:
        bit = int.from_bytes(sha256(scan.subject.encode()).digest()) >> len(prefix) & 1
        halves.setdefault(f"{prefix}{bit}", []).append(scan)
    return {k: v for half in sorted(halves) for k, v in partition_scans(halves[half], half).items()}
