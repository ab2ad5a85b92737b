"""Validation of a study's paths against the limits of Snakemake and the file system."""

import os
from collections.abc import Mapping
from typing import Any

from gliomorph.core.errors import InputError
from gliomorph.pipeline.planning.study import Study, plan_study

RESERVED_PATH_BYTES = 1000  # Bytes for result paths and Snakemake's metadata paths.


def open_study(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Study:
    """Return `plan_study(config, overrides)`, or raise InputError for an unusable path.

    A path is unusable if it is unreadable, too long, nested too deeply, or contains braces.
    """
    path_length = len(os.fsencode(os.getcwd()))
    if path_length > (max_length := os.pathconf(".", "PC_PATH_MAX") - RESERVED_PATH_BYTES):
        raise InputError(
            f"The output directory path is {path_length} bytes long; the limit is {max_length}. "
            "Pass a shorter path to --out."
        )
    try:
        study = plan_study(config, overrides)
    except RecursionError:
        raise InputError(
            f"The directories in {config.get('data')} are nested too deeply. "
            "Move the scans to a shorter path."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {str(error.filename)[:200]}: {error.strerror}.") from None
    paths = [os.getcwd(), study.source, study.clinical, study.model and study.model.directory]
    paths += [*study.grades, *(path for scan in study.scans for path in scan.files.values())]
    for path in map(str, filter(None, paths)):
        if "{" in path or "}" in path:
            raise InputError(f"Snakemake reads braces in a path as a wildcard. Rename {path}")
    return study
