"""The progress display, and its explanation of a failure."""

import io
import logging
import subprocess
import sys
import time

import pytest

from gliomorph.pipeline.runtime.progress import JobProgress, RunProgress
from gliomorph.pipeline.runtime.terminal_display import LiveDisplay, PlainDisplay
from gliomorph.pipeline.snakemake_adapter.logger_plugin import dispatch_record


def test_plain_display_job_reports_remaining_time_prints_it(tmp_path, monkeypatch):
    monkeypatch.setattr("gliomorph.pipeline.runtime.terminal_display.MAX_INTERVAL_SECONDS", 0.05)
    (path := tmp_path / "progress.json").write_text("4200.0")
    job = JobProgress("Training", "train", threads=2, expected_seconds=60, progress_path=path)
    progress = RunProgress({0: job}, cores=2)
    job.start_time, display = time.monotonic(), PlainDisplay(screen := io.StringIO())
    display.start_output(progress)
    while "left" not in screen.getvalue() and time.monotonic() < job.start_time + 30:
        time.sleep(0.01)
    display.close()
    assert "Training: 0 of 1 jobs" in screen.getvalue()
    assert "about 70 min left" in screen.getvalue()


def test_live_display_several_stages_draws_bar_for_each(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    jobs = {
        n: JobProgress(stage, "fit", 1, 600)
        for n, stage in enumerate(["Shape", "Shape", "Dynamics"])
    }
    display = LiveDisplay(screen := io.StringIO())
    for fields in (
        {"progress": RunProgress(jobs, 1)},
        {"notice": True, "msg": "[red]text[/red]"},
        {"event": "job_finished", "job_id": 0},
    ):
        dispatch_record(display, logging.makeLogRecord(fields))
    display.close()
    for text in ("Shape", "1/2", "Dynamics", "0/1", "1 of 3 jobs", "[red]text[/red]"):
        assert text in screen.getvalue()


@pytest.mark.parametrize(
    ("stage", "message", "is_interrupted", "expected"),
    [
        ("Shape", "", False, "lack of memory"),
        ("Shape", "", True, "Ctrl-C"),
        ("Shape", "Invalid account\n    sbatch call:\n  sbatch --mem 1", False, "Invalid account"),
        ("Custom", "", False, "rule's log"),
    ],
)
def test_explain_failure_each_cause_is_named(stage, message, is_interrupted, expected):
    display = PlainDisplay(io.StringIO())
    display.progress = RunProgress({0: JobProgress(stage, "fit", 1, 1)}, 1)
    display.is_interrupted = is_interrupted
    display.mark_failed(0, "fit", message)
    assert expected in display.explain_failure()
    assert ("mem" in display.explain_failure()) == (expected == "lack of memory")


def test_progress_handler_remaining_seconds_reaches_step_whatever_the_text(tmp_path):
    script = (
        "import logging, pathlib\n"
        "from gliomorph.pipeline.runtime.job_context import _ProgressHandler\n"
        "logging.root.addHandler(_ProgressHandler(pathlib.Path('progress')))\n"
        "logging.warning('epoch 1', extra={'remaining_seconds': 75})\n"
        "logging.warning('9.0 min left')"
    )  # In its own process, because importing `job_context` disables garbage collection.
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    job = JobProgress("Training", "train", 1, 1, progress_path=tmp_path / "progress", start_time=1)
    assert job.read_remaining_seconds() == pytest.approx(75, abs=10)
