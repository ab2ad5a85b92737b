"""Fails a job whose inputs or code are not those from which its hash was computed."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gliomorph.core.errors import InputError
from gliomorph.core.files import compute_checksum
from gliomorph.pipeline.cache.checksum_cache import read_signature
from gliomorph.pipeline.cache.code_hash import CodeHasher


def _create_change_error(name: str) -> InputError:
    return InputError(
        f"{name} changed during the run, so no result was kept from it. Run the command again."
    )


def verify_planned_inputs(planned_files: Mapping[str, tuple[str | None, str | None]]) -> None:
    """Raise InputError if a file differs from both its planned signature and its checksum."""
    for path, (signature, planned_checksum) in planned_files.items():
        current_signature = read_signature(path)
        if current_signature != signature and (
            current_signature is None or compute_checksum(path) != planned_checksum
        ):
            raise _create_change_error(path)


def verify_planned_code(basis: Mapping[str, Any]) -> None:
    """Raise InputError if code written since `basis["hashed_ns"]` alters the job's code hash."""
    modules = [module for name, module in sys.modules.items() if name.startswith("gliomorph.")]
    paths = [*basis["code_roots"], *filter(None, (module.__file__ for module in modules))]
    is_rewritten = any(os.stat(path).st_ctime_ns >= basis["hashed_ns"] for path in paths)
    if is_rewritten and CodeHasher().hash_code(*map(Path, basis["code_roots"])) != basis["code"]:
        raise _create_change_error("gliomorph's code")


def read_signatures(paths: Iterable[str]) -> dict[str, str | None]:
    return {path: read_signature(path) for path in paths}


def verify_signatures(signatures: Mapping[str, str | None]) -> None:
    """Raise if a file was written since `signatures` were read, even with its earlier contents."""
    for path, signature in signatures.items():
        if read_signature(path) != signature:
            raise _create_change_error(path)
