"""The progress of a run per stage, and the estimate of its remaining time.

The remaining time is bounded from below and above. It is shown only while the bounds are close,
which requires that most of the remaining work belongs to rules that this run has timed.
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from gliomorph.core.files import read_json
from gliomorph.pipeline.snakemake_adapter.state_files import STATE_DIRECTORY

CUSTOM_STAGE = "Custom"  # The stage of users' own rules.
STARTUP_SECONDS = 2  # The time that a job takes to import its libraries.
# A rule's `runtime` resource is at least five minutes, plus about ten times its usual duration.
MIN_RUNTIME_MINUTES, RUNTIME_SAFETY_FACTOR = 5, 10
PRIOR_MARGIN = 2  # An untimed rule may take this many times its expected duration.
MAX_BOUND_RATIO = 2.5  # The geometric mean is then within a factor of 1.6 of both bounds.
MIN_ESTIMATE_SECONDS = 20  # Below this, one slow job can double the remaining time.


@dataclass
class JobProgress:
    """The expected and actual timing of one planned job. Times are from `time.monotonic`."""

    stage: str
    rule: str
    threads: int
    expected_seconds: float  # The prior; infinite if there is none.
    progress_path: Path | None = None
    start_time: float | None = None
    end_time: float | None = None

    def read_remaining_seconds(self) -> float | None:
        """Return the remaining seconds that the running job last reported, less their age."""
        if self.progress_path and self.start_time is not None:
            with suppress(OSError, ValueError):
                age = time.time() - self.progress_path.stat().st_mtime
                return max(read_json(self.progress_path) - age, 0) or None
        return None


def get_progress_path(job_name: str) -> Path:
    """Return the file to which the running job `job_name` writes its remaining seconds."""
    return STATE_DIRECTORY / "progress" / f"{job_name}.json"


def estimate_job_seconds(requested_minutes: float) -> float:
    """Return the expected duration of a job whose `runtime` resource is `requested_minutes`."""
    extra_minutes = max(requested_minutes - MIN_RUNTIME_MINUTES, 0)
    return STARTUP_SECONDS + 60 * extra_minutes / RUNTIME_SAFETY_FACTOR


def format_duration(seconds: float) -> str:
    """Return `seconds` as text, such as "45 s", "12 min" or "2 h 5 min"."""
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def _list_durations(jobs: Sequence[JobProgress]) -> list[float]:
    """Return the seconds that each finished job of `jobs` took, in the order of their start."""
    intervals = sorted(
        (job.start_time, job.end_time)
        for job in jobs
        if job.start_time is not None and job.end_time is not None
    )
    return [end - start for start, end in intervals]


def _bound_job_seconds(jobs: Sequence[JobProgress], slowdown: float) -> tuple[float, float]:
    """Return lower and upper bounds on the duration of one of `jobs`, which share a rule.

    Until one has finished, the upper bound is a multiple of the rule's prior and of `slowdown`.
    """
    if not (durations := _list_durations(jobs)):
        return 0, jobs[0].expected_seconds * slowdown * PRIOR_MARGIN
    recent = durations[len(durations) // 2 :]  # The first jobs also wait for imports.
    margin = 1 + 1 / math.sqrt(len(recent))
    return fmean(recent) / margin, fmean(recent) * margin


class RunProgress:
    """The planned jobs of a run, by Snakemake's job id and by stage.

    `cores` is None on a cluster, where the time in the queue cannot be predicted.
    """

    def __init__(self, jobs: Mapping[int, JobProgress], cores: int | None) -> None:
        self.jobs, self.cores, self.start_time = dict(jobs), cores, time.monotonic()
        self.stages: dict[str, list[JobProgress]] = defaultdict(list)
        self._jobs_by_rule: dict[str, list[JobProgress]] = defaultdict(list)
        for job in jobs.values():
            self.stages[job.stage].append(job)
            self._jobs_by_rule[job.rule].append(job)

    def count_finished(self, stage: str) -> int:
        return sum(job.end_time is not None for job in self.stages[stage])

    def list_running_rules(self, stage: str) -> list[str]:
        """Return the distinct names of the rules of `stage` that have a running job."""
        jobs = (job for job in self.stages[stage] if job.start_time and job.end_time is None)
        return list(dict.fromkeys(job.rule for job in jobs))

    def _estimate_slowdown(self) -> float:
        """Return the ratio of measured to expected seconds over the finished jobs, at least 1."""
        jobs = [
            job
            for job in self.jobs.values()
            if job.end_time is not None and math.isfinite(job.expected_seconds)
        ]
        expected_seconds = sum(job.expected_seconds for job in jobs)
        return max(sum(_list_durations(jobs)) / (expected_seconds or 1), 1)

    def _bound_remaining_seconds(self, now: float, cores: int) -> tuple[float, float]:
        """Return lower and upper bounds on the seconds from `now` until the run ends.

        The lower bound keeps all `cores` busy. The upper bound runs one rule after another.
        """
        slowdown, core_seconds, longest_job, upper_bound = self._estimate_slowdown(), 0.0, 0.0, 0.0
        for jobs in self._jobs_by_rule.values():
            min_seconds, max_seconds = _bound_job_seconds(jobs, slowdown)
            job_upper_bounds = []
            for job in (job for job in jobs if job.end_time is None):
                elapsed = 0 if job.start_time is None else now - job.start_time
                reported = job.read_remaining_seconds()
                job_lower_bound = reported or max(min_seconds - elapsed, 0)
                core_seconds += job_lower_bound * job.threads
                longest_job = max(longest_job, job_lower_bound)
                job_upper_bounds.append(reported or max(max_seconds - elapsed, elapsed))
            if job_upper_bounds:
                slots = max(cores // jobs[0].threads, 1)
                upper_bound += max(sum(job_upper_bounds) / slots, *job_upper_bounds)
        return max(core_seconds / cores, longest_job), upper_bound

    def estimate_remaining_seconds(self, now: float) -> float | None:
        """Return the seconds from the monotonic time `now` to the run's end; None if uncertain."""
        if not self.cores:
            return None
        lower_bound, upper_bound = self._bound_remaining_seconds(now, self.cores)
        if lower_bound < MIN_ESTIMATE_SECONDS or upper_bound > MAX_BOUND_RATIO * lower_bound:
            return None
        return math.sqrt(lower_bound * upper_bound)

    def format_summary(self) -> str:
        """Return a line with the job counts, the elapsed time and the remaining time.

        If the run's remaining time is uncertain, give that of a job that reports its own, if any.
        """
        now, finished_count = time.monotonic(), sum(map(self.count_finished, self.stages))
        elapsed = format_duration(now - self.start_time)
        text = f"{finished_count} of {len(self.jobs)} jobs in {elapsed}"
        remaining_seconds = self.estimate_remaining_seconds(now)
        if remaining_seconds is not None:
            return f"{text}, about {format_duration(remaining_seconds)} left"
        for job in self.jobs.values():
            if job.end_time is None and (job_seconds := job.read_remaining_seconds()):
                return f"{text}; {job.rule} ends in about {format_duration(job_seconds)}"
        return text
