"""The remaining time is within a factor of two, or is not shown.

Each table in job_times/ is from the log of a run on a loaded machine: per job, its rule, threads,
`runtime` resource in minutes, and start and end in seconds.
"""

import csv
import math
import os
import time
from pathlib import Path

import pytest

from gliomorph.pipeline.runtime.progress import JobProgress, RunProgress, estimate_job_seconds


def replay_run(name, cores):
    """Yield estimated / actual remaining time, or None, at 100 times after the first fifth."""
    with open(Path(__file__).with_name("job_times") / f"{name}.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    total = max(int(row["end"]) for row in rows)
    for now in (total * (0.2 + 0.008 * index) for index in range(100)):
        jobs = []
        for row in rows:
            start, end = int(row["start"]), int(row["end"])
            prior = estimate_job_seconds(int(row["runtime"]))
            jobs.append(job := JobProgress("Stage", row["rule"], int(row["threads"]), prior))
            job.start_time, job.end_time = (t if t <= now else None for t in (start, end))
            # Training reports its own remaining time. The replay takes that report to be exact.
            if job.rule == "train_autoencoder" and start + (end - start) / 10 < now < end:
                job.read_remaining_seconds = lambda seconds=end - now: seconds
        estimate = RunProgress(dict(enumerate(jobs)), cores).estimate_remaining_seconds(now)
        yield estimate and estimate / (total - now)


@pytest.mark.parametrize(
    ("name", "cores", "min_shown_count"),
    [("training", 2, 75), ("demo", 2, 0), ("masks", 1, 0), ("masks_to_model", 1, 0)],
)
def test_remaining_seconds_recorded_run_is_within_factor_two(name, cores, min_shown_count):
    ratios = [ratio for ratio in replay_run(name, cores) if ratio is not None]
    assert [ratio for ratio in ratios if not 0.5 <= ratio <= 2] == []
    assert len(ratios) >= min_shown_count


def create_jobs(finished_count, pending_count, seconds):
    jobs = [JobProgress("Cohort", "check", 1, 2) for _ in range(finished_count + pending_count)]
    for index, job in enumerate(jobs[:finished_count]):
        job.start_time, job.end_time = index, index + seconds
    return dict(enumerate(jobs))


@pytest.mark.parametrize(
    ("finished_count", "cores", "expected"),
    [(20, 2, 1500), (400, 100, 30), (1, 2, None), (0, 2, None), (20, None, None)],
)
def test_remaining_seconds_one_rule_needs_several_local_timings(finished_count, cores, expected):
    progress = RunProgress(create_jobs(finished_count, 100, seconds=30), cores)
    assert progress.estimate_remaining_seconds(1000) == pytest.approx(expected)


@pytest.mark.parametrize("expected_seconds", [1200, math.inf])
def test_remaining_seconds_long_untimed_job_is_none(expected_seconds):
    jobs = create_jobs(20, 100, seconds=1)
    assert RunProgress(jobs, 1).estimate_remaining_seconds(100) == pytest.approx(100)
    jobs[-1] = JobProgress("Training", "train", 1, expected_seconds)
    assert RunProgress(jobs, 1).estimate_remaining_seconds(100) is None


def test_format_summary_uncertain_run_gives_report_of_running_job(tmp_path):
    (path := tmp_path / "progress.json").write_text("1800.0")
    os.utime(path, (time.time() - 600,) * 2)
    training = JobProgress("Training", "train", 1, 60, progress_path=path)
    progress = RunProgress({0: training, 1: JobProgress("Dynamics", "fit", 1, 5000)}, cores=1)
    assert "about" not in progress.format_summary()  # The file is from an earlier run.
    training.start_time = time.monotonic()
    assert progress.format_summary().endswith("; train ends in about 20 min")
