"""Terminal output during a run: the progress per stage, and the cause of a failure."""

import threading
import time
from typing import Any, TextIO

from gliomorph.pipeline.runtime.progress import CUSTOM_STAGE, RunProgress

MIN_INTERVAL_SECONDS = 60  # Between two progress lines, without a terminal.
MAX_INTERVAL_SECONDS = 300  # Between two progress lines, while a long job runs.


class PlainDisplay:
    """Prints progress as plain lines, for a file or a pipe."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.progress: RunProgress | None = None
        self.errors: list[str] = []  # From Snakemake's log events.
        self.failed_jobs: dict[int, tuple[str, str]] = {}  # (rule, executor message) by job id.
        self.is_interrupted = False
        self._last_output_time, self._closed = time.monotonic(), threading.Event()

    def print_line(self, line: str) -> None:
        print(line, file=self.stream, flush=True)
        self._last_output_time = time.monotonic()

    def start_output(self, progress: RunProgress) -> None:
        self.print_line(f"{len(progress.jobs)} jobs to run.")
        threading.Thread(target=self._print_periodically, args=[progress], daemon=True).start()

    def _print_periodically(self, progress: RunProgress) -> None:
        """Print a progress line after each `MAX_INTERVAL_SECONDS` without output, until closed."""
        while not self._closed.wait(MAX_INTERVAL_SECONDS / 10):
            if time.monotonic() - self._last_output_time > MAX_INTERVAL_SECONDS:
                stages = (
                    ", ".join(filter(progress.list_running_rules, progress.stages)) or "Waiting"
                )
                self.print_line(f"{stages}: {progress.format_summary()}")

    def report_stage(self, progress: RunProgress, stage: str) -> None:
        """Print a line if `stage` is complete, or the last line is `MIN_INTERVAL_SECONDS` old."""
        if progress.count_finished(stage) == len(progress.stages[stage]):
            self.print_line(f"{stage} done: {progress.format_summary()}")
        elif time.monotonic() - self._last_output_time > MIN_INTERVAL_SECONDS:
            self.print_line(f"{stage}: {progress.format_summary()}")

    def close(self) -> None:
        self._closed.set()

    def set_progress(self, progress: RunProgress) -> None:
        self.progress = progress
        if progress.jobs:
            self.start_output(progress)

    def mark_started(self, job_id: int) -> None:
        if self.progress and job_id in self.progress.jobs:
            self.progress.jobs[job_id].start_time = time.monotonic()

    def mark_finished(self, job_id: int) -> None:
        self.failed_jobs.pop(job_id, None)
        if self.progress and job_id in self.progress.jobs:
            self.progress.jobs[job_id].end_time = time.monotonic()
            self.report_stage(self.progress, self.progress.jobs[job_id].stage)

    def mark_failed(self, job_id: int, rule_name: str, message: str) -> None:
        self.failed_jobs[job_id] = rule_name, message.strip()

    def explain_failure(self) -> str:
        """Return the cause of a failed run in which no job recorded an error."""
        if self.is_interrupted:
            return "The run was interrupted with Ctrl-C. Run the command again to continue."
        for rule_name, message in self.failed_jobs.values():
            if message:
                # The Slurm plugin appends the whole sbatch command, which the log has.
                return f"{rule_name} failed. {message.partition('    sbatch call:')[0].strip()}"
        for job_id, (rule_name, _) in self.failed_jobs.items():
            job = self.progress.jobs.get(job_id) if self.progress else None
            if not job or job.stage == CUSTOM_STAGE:
                return f"{rule_name} failed. Its output is in the rule's log, or in the full log."
            return (
                f"{rule_name} ended without a message. If the full log shows no other cause, it "
                "was killed, usually for lack of memory: use fewer --cores, and run the command "
                "again to continue."
            )
        causes = [e for e in self.errors if "At least one job did not complete" not in e]
        return causes[-1].strip() if causes else "The run was stopped. Start it again to continue."


class LiveDisplay(PlainDisplay):
    """Draws a progress bar per stage, and redraws it in place."""

    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__(stream)
        self._live = Live(
            console=Console(file=stream, highlight=False),
            get_renderable=self._render_table,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def _render_table(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        if not (progress := self.progress):
            return ""
        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "left"):
            table.add_column(justify=justify, no_wrap=True)
        for stage, jobs in progress.stages.items():
            finished_count, running_rules = (
                progress.count_finished(stage),
                ", ".join(progress.list_running_rules(stage)[:2]),
            )
            bar = ProgressBar(len(jobs), finished_count, width=20)
            table.add_row(stage, bar, f"{finished_count}/{len(jobs)}", f"[dim]{running_rules}")
        return Group(table, progress.format_summary())

    def print_line(self, line: str) -> None:
        self._live.console.print(line, markup=False, emoji=False, soft_wrap=True)

    def start_output(self, progress: RunProgress) -> None:
        self._live.start()

    def report_stage(self, progress: RunProgress, stage: str) -> None:
        pass

    def close(self) -> None:
        self._live.stop()
