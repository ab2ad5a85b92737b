"""Terminates a job whose run has ended, so that it never works beside the next run."""

import os
import sys
import threading
import time
from contextlib import suppress

import psutil

from gliomorph.pipeline.cache.lock import is_run_alive

POLL_SECONDS = 0.25


def exit_if_orphaned() -> None:
    """Kill this process and its descendants if the run that started it has ended."""
    if is_run_alive():
        return
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    with suppress(OSError):
        print("Error: The run that started this job has ended.", file=sys.stderr, flush=True)
    os._exit(1)


def start_watchdog() -> None:
    """Call `exit_if_orphaned` now, and then every `POLL_SECONDS`."""

    def poll_run() -> None:
        while True:
            time.sleep(POLL_SECONDS)
            exit_if_orphaned()

    exit_if_orphaned()
    threading.Thread(target=poll_run, daemon=True).start()
