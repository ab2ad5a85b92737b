"""Archiving and restoring results, so that `results/` contains only current files.

Weights, models and files that the user may have edited go to `kept/`, where nothing is deleted.
Other files stay in `outdated/` until they are recomputed or current again. Every operation leaves a
consistent state if the process is killed.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from gliomorph.core.files import copy_file, get_temporary_path, write_json
from gliomorph.pipeline.cache.job_records import (
    KEPT_DIRECTORY,
    OUTDATED_DIRECTORY,
    RESULTS_DIRECTORY,
    WORK_PREFIX,
    JobRecord,
    contains_weights,
    iter_files,
)
from gliomorph.pipeline.cache.job_states import JobStateResolver
from gliomorph.pipeline.cache.saved_config import RUN_INFO_PATH
from gliomorph.pipeline.snakemake_adapter.state_files import DIRECTORY_MARKER


def _is_worth_keeping(path: str) -> bool:
    """Return False for arrays and intermediate files, other than weights.

    Users do not edit those files, and they can contain data of a patient who left the study.
    """
    return contains_weights([path]) or not (path.startswith(WORK_PREFIX) or path.endswith(".npz"))


def _remove_file(path: str | Path) -> None:
    """Delete the file `path`, and each parent directory that becomes empty."""
    Path(path).unlink(missing_ok=True)
    for directory in Path(path).parents[:-2]:
        try:
            with os.scandir(directory) as entries:
                if any(entry.name != DIRECTORY_MARKER for entry in entries):
                    break
            (directory / DIRECTORY_MARKER).unlink(missing_ok=True)
            directory.rmdir()
        except OSError:
            break


def _move_file(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(source, target)
    _remove_file(source)


class ResultArchive:
    """Moves outputs and records between `results/`, `outdated/` and a new directory in `kept/`."""

    def __init__(self, resolver: JobStateResolver) -> None:
        self.resolver = resolver
        self.kept_directory = KEPT_DIRECTORY / datetime.now().strftime("%Y-%m-%d_%H%M%S.%f")[:-3]

    def _copy_to_kept(self, record: JobRecord, outputs: Iterable[str]) -> None:
        """Copy `outputs` from the directory of `record` to this archive's directory in `kept/`."""
        for path in outputs:
            copy_file(
                record.locate_output(path),
                replace(record, directory=self.kept_directory).locate_output(path),
            )

    def keep_run_info(self, run_info: Mapping[str, Any]) -> None:
        """Write `run_info`, the previous contents of `run.json`, beside the kept files."""
        write_json(self.kept_directory / RUN_INFO_PATH.name, run_info)

    def keep_public_outputs(self, records: Iterable[JobRecord]) -> None:
        """Copy the outputs of `records` to `kept/`, except those in `work/`."""
        for record in records:
            paths = [path for path in record.outputs if not path.startswith(WORK_PREFIX)]
            self._copy_to_kept(record, filter(os.path.isfile, paths))

    def _keep_weights(self, record: JobRecord, existing_paths: list[str]) -> None:
        """Copy `existing_paths` and `record` to `kept/`, unless an identical copy is there."""
        equal_records = (
            r
            for r in self.resolver.kept_records
            if (r.name, r.outputs) == (record.name, record.outputs)
        )
        duplicate = next(
            (r for r in equal_records if not self.resolver.find_modified_outputs(r)), None
        )
        if not duplicate or self.resolver.find_modified_outputs(record):
            duplicate = None
            self._copy_to_kept(record, existing_paths)
        replace(
            record, directory=duplicate.directory if duplicate else self.kept_directory
        ).write_file()

    def delete_outputs(self, record: JobRecord) -> None:
        """Delete `record` and its outputs, after copying weights and edited files to `kept/`."""
        existing_paths = [
            path for path in record.outputs if os.path.isfile(record.locate_output(path))
        ]
        if record.wildcards is None:
            self._copy_to_kept(record, filter(_is_worth_keeping, existing_paths))
        elif record.digest and contains_weights(existing_paths):
            self._keep_weights(record, existing_paths)
        elif record.digest:
            edited_paths = [
                path
                for path, checksum in self.resolver.find_modified_outputs(record).items()
                if checksum
            ]
            self._copy_to_kept(record, filter(_is_worth_keeping, edited_paths))
        for path in record.outputs:
            get_temporary_path(record.locate_output(path)).unlink(missing_ok=True)
            if not os.path.isdir(record.locate_output(path)):
                _remove_file(record.locate_output(path))
        _remove_file(record.path)

    def archive_outputs(self, record: JobRecord) -> None:
        """Move `record` and its outputs to `outdated/`.

        If the job is unfinished, its outputs were modified or they are weights, call
        `delete_outputs` instead.
        """
        is_intact = (
            record.digest
            and record.wildcards is not None
            and not self.resolver.find_modified_outputs(record)
        )
        if not is_intact or contains_weights(record.outputs):
            self.delete_outputs(record)
            return
        if older_record := self.resolver.outdated_records.pop(record.name, None):
            self.delete_outputs(older_record)
        self._move_outputs(record, OUTDATED_DIRECTORY)

    def restore_outputs(self, record: JobRecord) -> None:
        """Return `record` and its outputs to `results/`: moved from outdated/, else copied."""
        if record.directory == OUTDATED_DIRECTORY:
            del self.resolver.outdated_records[record.name]
            self._move_outputs(record, RESULTS_DIRECTORY)
            for path in record.outputs:  # Users' rules detect the changed input by its mtime.
                os.utime(path)
            return
        replace(record, directory=RESULTS_DIRECTORY).write_file()
        for path in record.outputs:
            copy_file(record.locate_output(path), path)

    def _move_outputs(self, record: JobRecord, directory: Path) -> None:
        """Move `record` and its outputs to `directory`."""
        target = replace(record, directory=directory)
        target.write_file()
        for path in record.outputs:
            _move_file(record.locate_output(path), target.locate_output(path))
        _remove_file(record.path)

    def keep_unrecorded_files(self, outputs: Iterable[str]) -> None:
        """Move existing files at `outputs`, which no record lists, to `kept/`."""
        for path in list(iter_files(outputs)):
            _move_file(path, JobRecord("", self.kept_directory).locate_output(path))

    def archive_and_restore(
        self, stale_records: Iterable[JobRecord], restorable_records: Iterable[JobRecord]
    ) -> None:
        """Archive `stale_records`, then restore `restorable_records`.

        Records of one name share a path in `results/outdated/`, so the stale one is deleted.
        """
        restorable_by_name = {record.name: record for record in restorable_records}
        for record in stale_records:
            if record.name in restorable_by_name:
                self.delete_outputs(record)
            else:
                self.archive_outputs(record)
        for record in restorable_by_name.values():
            self.keep_unrecorded_files(record.outputs)
            self.restore_outputs(record)

    def purge_job(self, record: JobRecord) -> None:
        """Delete the outputs, record and logs of a job that is no longer part of the study."""
        self.delete_outputs(record)
        for log_path in record.logs:
            with suppress(OSError):
                _remove_file(log_path)
