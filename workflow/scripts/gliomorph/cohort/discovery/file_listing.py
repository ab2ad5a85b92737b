"""Recursive listing of input files."""

import os
import re
from itertools import chain, count
from pathlib import Path

from gliomorph.cohort.scan import IMAGE_SUFFIX_PATTERN
from gliomorph.core.skipped_inputs import SkippedInput

UNREADABLE = "unreadable"
_SYSTEM_DIRECTORIES = ("lost+found", "System Volume Information", "$RECYCLE.BIN", "__MACOSX")


def list_files(directory: Path, skipped_inputs: list[SkippedInput] | None = None) -> list[str]:
    """Return every file below `directory`, except hidden files and results directories.

    Unreadable directories, broken links and repeated directories go to `skipped_inputs`.
    """
    skipped_inputs = [] if skipped_inputs is None else skipped_inputs
    paths, paths_by_real_path = [], dict[str, str]()

    def record_error(error: OSError) -> None:
        skipped_inputs.append(
            SkippedInput(UNREADABLE, error.filename, f"cannot be opened: {error.strerror}")
        )

    for parent, subdirectories, names in os.walk(directory, onerror=record_error, followlinks=True):
        first_path = paths_by_real_path.setdefault(os.path.realpath(parent), parent)
        if first_path != parent:
            skipped_inputs.append(
                SkippedInput("folder", parent, "is the same directory as one that is read")
            )
        if first_path != parent or ".digests" in subdirectories:
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(
            name for name in subdirectories if name[0] != "." and name not in _SYSTEM_DIRECTORIES
        )
        for path in (os.path.join(parent, name) for name in sorted(names) if name[0] != "."):
            # A broken link to an image stays, to make its own scan invalid.
            if (
                os.path.islink(path)
                and not os.path.exists(path)
                and not re.search(IMAGE_SUFFIX_PATTERN, path)
            ):
                skipped_inputs.append(
                    SkippedInput(UNREADABLE, path, "is a link whose target does not exist")
                )
            else:
                paths.append(path)
    return paths


def list_sibling_images(paths: set[str]) -> list[str]:
    """Return the image files that share a directory with one of `paths` and are not in `paths`."""
    siblings = (
        os.path.join(parent, name)
        for directory in sorted({os.path.dirname(path) for path in paths})
        for parent, _, names in [next(os.walk(directory), (directory, [], []))]
        for name in sorted(names)
        if name[0] != "." and re.search(IMAGE_SUFFIX_PATTERN, name)
    )
    return [path for path in siblings if path not in paths]


def find_unused_path(path: Path) -> Path:
    """Return `path`, or the first of its variants with `_2`, `_3`… that does not exist."""
    variants = (path.with_stem(f"{path.stem}_{number}") for number in count(2))
    return next(p for p in chain([path], variants) if not os.path.lexists(p))
