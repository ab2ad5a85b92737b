"""Runs Snakemake in the process of the `gliomorph` command, with its log redirected to a file."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from snakemake.cli import args_to_api, parse_args

from gliomorph.pipeline.runtime.terminal_display import LiveDisplay, PlainDisplay
from gliomorph.pipeline.snakemake_adapter.logger_plugin import PLUGIN_NAME, register_display


@dataclass(frozen=True)
class SnakemakeResult:
    """The result of one Snakemake invocation."""

    error: str = ""  # The cause and the remedy.
    is_executed: bool = False  # False for a listing or a dry run. True even with 0 jobs.
    job_count: int = 0


@contextmanager
def _redirect_stderr(log_path: Path, terminal: TextIO) -> Iterator[None]:
    """Redirect file descriptor 2, which jobs inherit, to `log_path`, then back to `terminal`."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with open(log_path, "ab") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(terminal.fileno(), 2)


@contextmanager
def _record_interrupts(display: PlainDisplay) -> Iterator[None]:
    """Set `display.is_interrupted` on SIGINT, which Snakemake reports as failed jobs."""

    def handle_interrupt(*arguments: object) -> None:
        display.is_interrupted = True
        raise KeyboardInterrupt

    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler != signal.SIG_IGN:
        signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _call_snakemake(arguments: list[str], display: PlainDisplay) -> str:
    """Run Snakemake with `arguments`, and return the error message, or "" on success."""
    sys.argv = ["snakemake", *arguments]
    try:
        parser, options = parse_args([*arguments, "--logger", PLUGIN_NAME])
        return "" if args_to_api(options, parser) else display.explain_failure()
    except SystemExit as exit_request:
        if isinstance(exit_request.code, str):
            return exit_request.code.removeprefix("Error: ")
        return "usage" if exit_request.code else ""
    except KeyboardInterrupt:
        return display.explain_failure()
    except Exception as error:
        return str(error)
    finally:
        display.close()


def run_snakemake(
    arguments: list[str], log_path: Path | None, show_progress: bool = True
) -> SnakemakeResult:
    """Run Snakemake with `arguments`, writing its log to `log_path`, or to stderr if that is None.

    With `show_progress` and a `log_path`, the progress display is written to stderr.
    """
    with open(os.dup(2), "w", errors="replace") as terminal, open(os.devnull, "w") as null_stream:
        stream = terminal if show_progress and log_path else null_stream
        display = LiveDisplay(stream) if stream.isatty() else PlainDisplay(stream)
        register_display(display)
        with (
            _redirect_stderr(log_path, terminal) if log_path else nullcontext(),
            _record_interrupts(display),
        ):
            error = _call_snakemake(arguments, display)
    if error and display.is_interrupted:
        error = display.explain_failure()
    if error == "usage":  # Snakemake's parser ends with a line that names the argument.
        cause = log_path.read_text(errors="replace").splitlines()[-1] if log_path else "see above"
        error = cause.partition("error: ")[2] or cause
    jobs = display.progress.jobs if display.progress else {}
    return SnakemakeResult(error, display.progress is not None, len(jobs))
