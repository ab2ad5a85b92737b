"""The lock on a study's directory. It identifies its process, so a stale lock is detected."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from gliomorph.core.errors import InputError
from gliomorph.core.files import read_json, write_json
from gliomorph.pipeline.snakemake_adapter.state_files import LOCKS_DIRECTORY

LOCK_VARIABLE = "GLIOMORPH_LOCK"  # Tells jobs the lock file of the run that started them.
UNLOCK_HINT = "If none is running, repeat this command once with --unlock, and then without."


def _get_process_identity(pid: int) -> dict[str, Any] | None:
    """Return the host, pid, start time and current directory, or None if `pid` has exited.

    The start time distinguishes the process from a later one with the same pid.
    """
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        started = round(process.create_time() - psutil.boot_time())
    except psutil.NoSuchProcess:
        return None
    return {"host": platform.node(), "pid": pid, "started": started, "folder": os.getcwd()}


def _check_other_locks(lock_path: Path) -> None:
    """Raise InputError if a lock other than `lock_path` belongs to a live or remote process."""
    for path in LOCKS_DIRECTORY.glob("[!.]*.json"):
        try:
            owner = read_json(path)
        except (OSError, ValueError):
            continue
        if path == lock_path:
            continue
        if owner["host"] != platform.node():
            raise InputError(f"A run on {owner['host']} has locked {os.getcwd()}. {UNLOCK_HINT}")
        if owner == _get_process_identity(owner["pid"]):
            raise InputError(
                f"Process {owner['pid']} is running in {os.getcwd()}. Wait for it, or stop it."
            )


def is_run_alive() -> bool:
    """Return False if the run that started this job has died, or has lost its lock.

    A job on another host cannot see the process. It learns of its death from the next run, which
    removes the lock.
    """
    if not (path := os.getenv(LOCK_VARIABLE)):
        return True
    try:
        owner = read_json(path)
    except FileNotFoundError:
        return False
    except OSError:  # A transient fault of a network file system must not terminate a job.
        return True
    if owner["host"] != platform.node():
        return True
    identity = _get_process_identity(owner["pid"])
    return identity is not None and abs(identity["started"] - owner["started"]) <= 1


@contextmanager
def lock_directory(terminates_jobs: bool = True) -> Iterator[None]:
    """Lock the current directory, or raise InputError if another run holds it.

    The lock is written before the check for other locks, so two runs can never both proceed. With
    `terminates_jobs`, jobs that start under this lock terminate when it is lost.
    """
    lock_path, existing_locks = (
        LOCKS_DIRECTORY / f"{platform.node()}.{os.getpid()}.json",
        list(LOCKS_DIRECTORY.glob("[!.]*")),
    )
    write_json(lock_path, _get_process_identity(os.getpid()))
    try:
        _check_other_locks(lock_path)
        if existing_locks and not any(path.suffix == ".json" for path in existing_locks):
            raise InputError(f"Another run has locked {os.getcwd()}. {UNLOCK_HINT}")
        for path in set(existing_locks) - {lock_path}:
            path.unlink(missing_ok=True)
        if terminates_jobs:
            os.environ[LOCK_VARIABLE] = str(lock_path.absolute())
        yield
    finally:
        os.environ.pop(LOCK_VARIABLE, None)
        lock_path.unlink(missing_ok=True)
