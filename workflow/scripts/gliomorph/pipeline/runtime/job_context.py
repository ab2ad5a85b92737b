"""The context of a rule's script: its settings, its log, and the record of its outputs."""

import atexit
import gc
import logging
import os
import platform
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gliomorph.core.errors import InputError
from gliomorph.core.files import compute_checksum, copy_file, write_json
from gliomorph.pipeline.cache.checksum_cache import compute_digest
from gliomorph.pipeline.cache.job_records import (
    FORCED_RULES_VARIABLE,
    JobRecord,
    contains_weights,
    format_record_name,
    hash_checksums,
    is_result,
    iter_files,
    read_kept_records,
)
from gliomorph.pipeline.runtime import input_guard
from gliomorph.pipeline.runtime.progress import get_progress_path
from gliomorph.pipeline.runtime.watchdog import exit_if_orphaned, start_watchdog
from gliomorph.settings import Settings, parse_partial_settings

if TYPE_CHECKING:
    import torch

log = logging.getLogger("gliomorph")
# Scripts import this module first. Garbage collection while torch loads, and again at exit, would
# take a third of a short job's startup time.
gc.disable()


class _WarningCollector(logging.Handler):
    """Collects a job's warnings, which the terminal repeats at the end of the run."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


class _ProgressHandler(logging.Handler):
    """Writes the `remaining_seconds` that a log call passes in `extra` to `path`."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        path.unlink(missing_ok=True)

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "remaining_seconds"):
            write_json(self.path, float(record.remaining_seconds))


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries loaded in this process, by import name."""
    versions = {"python": platform.python_version()}
    for name, module in sorted(sys.modules.copy().items()):
        if name.isidentifier() and name[0] != "_" and name not in sys.stdlib_module_names:
            version = getattr(module, "__dict__", {}).get("__version__")
            if isinstance(version, str):
                versions[name] = str(version)
    return versions


class JobContext:
    """The inputs, outputs, parameters and record of a running job.

    The constructor writes a record without a digest, which marks the job as unfinished.
    """

    def __init__(self, snakemake: Any) -> None:
        self.input, self.output = snakemake.input, snakemake.output
        self.params, self.wildcards = snakemake.params, snakemake.wildcards
        self.extra_costs: dict[str, Any] = {}  # Merged into the record's `costs`.
        self.training_digest, self._warnings = "", _WarningCollector()
        log.addHandler(self._warnings)
        self._start_time, self._import_cpu_seconds = time.monotonic(), time.process_time()
        wildcards = dict(self.wildcards.items())
        self._unfinished_record = JobRecord(
            format_record_name(snakemake.rule, wildcards),
            wildcards=wildcards,
            outputs=dict.fromkeys(map(str, self.output)),
            logs=list(map(str, snakemake.log)),
        )
        self._unfinished_record.write_file()
        self._progress_handler = _ProgressHandler(get_progress_path(self._unfinished_record.name))
        log.addHandler(self._progress_handler)
        self._signatures = input_guard.read_signatures(iter_files(self._list_inputs()))

    def _list_inputs(self) -> list[str]:
        """Return the inputs, without those that only order the job."""
        paths = list(map(str, self.input))
        for path in self.input.get("after", []):
            paths.remove(path)
        return paths

    @cached_property
    def settings(self) -> Settings:
        """The settings that the rule declares. Others are absent, as they are not hashed."""
        return parse_partial_settings(self.params.settings)

    @cached_property
    def input_checksums(self) -> dict[str, str]:
        """The checksum of each input file that another job produced, by path."""
        result_paths = filter(is_result, self._list_inputs())
        return {str(path): compute_checksum(path) for path in iter_files(result_paths)}

    def get_torch_device(self) -> "torch.device":
        """Return the configured torch device, and record its type in the job's costs."""
        from gliomorph.core.torch_device import initialise_torch

        device = initialise_torch(self.params.get("device", "cpu"))
        self.extra_costs["device"] = device.type
        return device

    def reuse_kept_outputs(self, training_data: object) -> None:
        """Restore outputs from `kept/` and exit, if this code trained on `training_data` before.

        `training_data` is any value whose repr identifies the data and settings of the training.
        """
        self.training_digest = compute_digest(
            [self.params.basis["code"], list(self._unfinished_record.outputs), training_data]
        )
        if self._unfinished_record.rule in os.getenv(FORCED_RULES_VARIABLE, "").split():
            return
        for record in read_kept_records(self._unfinished_record.rule):
            expected_checksums = {
                record.locate_output(path): value for path, value in record.outputs.items()
            }
            if record.seen == self.training_digest and expected_checksums == {
                p: compute_checksum(p) for p in iter_files(expected_checksums)
            }:
                for path in record.outputs:
                    copy_file(record.locate_output(path), path)
                self.extra_costs |= record.costs
                log.info("nothing to train: reusing %s", record.directory)
                self.record_success()
                sys.exit(0)

    def record_failure(self, error: str) -> None:
        """Write the job's record with the message `error`."""
        replace(self._unfinished_record, error=error).write_file()

    def record_success(self) -> None:
        """Verify that the inputs are unchanged, then write the job's complete record."""
        outputs: dict[str, str | None] = {
            str(p): compute_checksum(p) for p in iter_files(self.output)
        }
        input_digest, peak_rss = (
            hash_checksums(self.input_checksums),
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
        input_guard.verify_signatures(self._signatures)
        exit_if_orphaned()
        self._progress_handler.path.unlink(missing_ok=True)
        costs = {
            "wall_s": round(time.monotonic() - self._start_time, 2),
            "cpu_s": round(time.process_time(), 2),
            "import_cpu_s": round(self._import_cpu_seconds, 2),
            "peak_mb": peak_rss >> (20 if sys.platform == "darwin" else 10),
            "disk_mb": round(sum(Path(path).stat().st_size for path in outputs) / 2**20, 3),
        }
        replace(
            self._unfinished_record,
            outputs=outputs,
            digest=self.params.basis["digest"],
            code=self.params.basis["code"],
            settings=self.params.get("settings", {}),
            inputs=input_digest,
            seen=self.training_digest,
            notes=self._warnings.messages,
            costs=costs | self.extra_costs,
            versions=get_library_versions(),
        ).write_file()


@contextmanager
def run_job(snakemake: Any, reuse: bool = True) -> Iterator[JobContext]:
    """Yield the job's context, and write its record when the block ends. Exit 1 on an exception.

    With `reuse`, a training job exits early if `kept/` has weights from the same inputs. A script
    that uses only a part of its inputs passes `reuse=False`, and calls
    `JobContext.reuse_kept_outputs` itself.
    """
    start_watchdog()
    log.setLevel(logging.INFO)
    log.addHandler(logging.FileHandler(snakemake.log[0], mode="w", encoding="utf-8"))
    log.addHandler(logging.StreamHandler())
    job = JobContext(snakemake)
    gc.freeze()
    if "triton" in sys.modules:  # Its bindings report frozen objects as leaks at exit.
        atexit.register(gc.unfreeze)
    gc.enable()
    try:
        basis = job.params.basis
        input_guard.verify_planned_inputs(basis["raw_files"])
        input_guard.verify_planned_code(basis)
        if reuse and contains_weights(job.output):
            job.reuse_kept_outputs([basis["recipe"], basis["raw"], job.input_checksums])
        yield job
        job.record_success()
    except InputError as error:
        log.error("\nError: %s\n", error)
        job.record_failure(str(error))
        sys.exit(1)
    except Exception as error:
        log.exception("%s failed", snakemake.rule)
        log_path = Path(snakemake.log[0]).resolve()
        job.record_failure(f"{type(error).__name__}: {error}\n  The details are in {log_path}")
        sys.exit(1)
