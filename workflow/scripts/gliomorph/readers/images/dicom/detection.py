"""Recognition of DICOM paths without a DICOM library."""

import os
import re

# Older files have no preamble, and start with a low element of group 0002 or 0008.
_FIRST_TAG = re.compile(rb"[\x02\x08]\x00[\x00-\x20]\x00")


def is_dicom_file(path: str) -> bool:
    """Return True if `path` is a readable regular file that starts like a DICOM file."""
    if path.lower().endswith((".nii", ".gz", ".bz2", ".nrrd", ".mha")) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            start = file.read(132)
    except OSError:
        return False
    return start[128:] == b"DICM" or bool(_FIRST_TAG.match(start))


def is_dicom(path: str) -> bool:
    """Return True if `path` is a DICOM file or a directory, which is read as a DICOM series."""
    return os.path.isdir(path) or is_dicom_file(path)


def list_source_files(path: str) -> list[str]:
    """Return the files that reading `path` opens: those directly in a directory, or else itself."""
    if not os.path.isdir(path):
        return [path]
    try:
        names = sorted(os.listdir(path))
    except OSError:  # The reader reports it.
        return []
    paths = [os.path.join(path, name) for name in names if not name.startswith(".")]
    return [path for path in paths if not os.path.isdir(path)]
