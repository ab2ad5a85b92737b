"""Atomic writing, and the array and JSON files that stages exchange."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gliomorph.core.arrays import Array

PathLike = str | Path


def get_temporary_path(path: PathLike) -> Path:
    """Return the temporary path at which `write_atomically` writes `path`."""
    return Path(path).with_name(f".partial.{Path(path).name}")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block exits without an exception."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = get_temporary_path(target)
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def copy_file(source: PathLike, target: PathLike) -> None:
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def write_text(path: PathLike, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: PathLike) -> Any:
    return json.loads(Path(path).read_bytes())


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` atomically to the .npz file `path`."""
    import numpy as np  # Parsing the workflow imports this module, and needs no NumPy.

    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **arrays)


def read_arrays(path: PathLike) -> dict[str, "Array"]:
    import numpy as np

    with np.load(path) as arrays:
        return dict(arrays)


def compute_checksum(path: PathLike) -> str:
    """Return the SHA-256 hex digest of the file at `path`."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
