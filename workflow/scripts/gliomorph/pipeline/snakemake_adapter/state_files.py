"""The files in which Snakemake keeps its own state. Jobs import this, so it loads no Snakemake."""

from base64 import urlsafe_b64decode
from contextlib import suppress
from pathlib import Path

STATE_DIRECTORY = Path(".snakemake")
LOCKS_DIRECTORY = STATE_DIRECTORY / "locks"  # `--unlock` removes this directory.
METADATA_DIRECTORY, INCOMPLETE_DIRECTORY = (
    STATE_DIRECTORY / "metadata",
    STATE_DIRECTORY / "incomplete",
)
DIRECTORY_MARKER = ".snakemake_timestamp"  # Snakemake adds it to an output that is a directory.


def list_recorded_outputs() -> set[str]:
    """Return the path of every output that has Snakemake metadata."""
    paths = set()
    for file in METADATA_DIRECTORY.rglob("[!@]*"):
        # The name is the path in Base64. A long one is split into directories that start with @.
        encoded_path = str(file.relative_to(METADATA_DIRECTORY)).replace("@", "").replace("/", "")
        with suppress(ValueError):
            paths.add(urlsafe_b64decode(encoded_path).decode())
    return paths
