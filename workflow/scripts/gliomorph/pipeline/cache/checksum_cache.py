"""A cache of values computed from files, keyed by path, size, mtime and ctime."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gliomorph.core.files import compute_checksum, read_json, write_json

# A cluster's nodes may not see the user's cache, so a run stores a copy in results/.
STUDY_CACHE_PATH = Path("results/.digests/contents.json")
TIMESTAMP_RESOLUTION_NS = 10**8  # Two writes within this interval can get the same timestamp.


def compute_digest(value: object) -> str:
    """Return the first 20 hex digits of the SHA-256 of `repr(value)`."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def _format_signature(stat_result: os.stat_result) -> str:
    return f"{stat_result.st_size} {stat_result.st_mtime_ns} {stat_result.st_ctime_ns}"


def read_signature(path: str | Path) -> str | None:
    """Return a value that every write to `path` changes, or None if the file does not exist."""
    try:
        with open(path, "rb") as file:  # On NFS, opening refreshes the cached attributes.
            return _format_signature(os.fstat(file.fileno()))
    except FileNotFoundError:
        return None


def _load_entries(path: Path) -> dict[str, list[Any]]:
    """Return the cache entries in the JSON file `path`, or {} if it is missing or corrupt."""
    try:
        return dict(read_json(path))
    except (OSError, ValueError):
        return {}


class ChecksumCache:
    """A cache in the user's cache directory, so that a dry run writes nothing to a study."""

    def __init__(self, name: str) -> None:
        cache_directory = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._path = Path(cache_directory, "gliomorph", f"{compute_digest(name)}.json")
        self._user_entries, self._study_entries = (
            _load_entries(self._path),
            _load_entries(STUDY_CACHE_PATH),
        )
        self._used_entries: dict[str, list[Any]] = {}  # Keys are hashed: a path can name a patient.
        self._is_dirty = False

    def read_cached(
        self, path: str | Path, reader: Callable[[str | Path], Any], reader_version: str = ""
    ) -> Any:
        """Return `reader(path)`, cached until the file or `reader_version` changes.

        Return None if `path` does not exist.
        """
        try:
            stat_result = os.stat(path)
        except FileNotFoundError:
            return None
        key = compute_digest((str(path), reader.__name__))
        signature = f"{_format_signature(stat_result)} {reader_version}"
        for entries in (self._used_entries, self._study_entries, self._user_entries):
            if (entry := entries.get(key)) and entry[0] == signature:
                self._used_entries[key] = entry
                return entry[1]
        is_cacheable = not 0 <= time.time_ns() - stat_result.st_ctime_ns < TIMESTAMP_RESOLUTION_NS
        value = reader(path)
        if is_cacheable:
            self._used_entries[key], self._is_dirty = [signature, value], True
        return value

    def get_checksum(self, path: str | Path) -> str | None:
        """Return the cached SHA-256 of the file at `path`, or None if it does not exist."""
        return self.read_cached(path, compute_checksum)

    def save_entries(self, in_study: bool = False) -> None:
        """Write new entries to the user's cache and, if `in_study`, all used ones to `results/`."""
        if in_study:
            write_json(STUDY_CACHE_PATH, self._used_entries)
        if self._is_dirty:
            with suppress(OSError):  # Without a cache, files are only read again.
                write_json(self._path, self._user_entries | self._used_entries)
            self._is_dirty = False
