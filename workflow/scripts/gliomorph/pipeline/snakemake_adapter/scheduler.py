"""Adjusts Snakemake's scheduler and the Slurm executor once a run has started."""

import asyncio
from typing import Any

from gliomorph.pipeline.snakemake_adapter.internals import SLURM_INTERNALS, require_internals

DEFAULT_MIN_JOB_AGE_SECONDS = 300


def tune_scheduler(workflow: Any, gpu_slots: int) -> None:
    """Call this when the run starts. At most `gpu_slots` local GPU jobs then run at once."""
    scheduler = workflow.scheduler
    if not workflow.local_exec:
        _limit_polling_interval(scheduler._executor)
        return
    if gpu_slots and "gpu" not in workflow.global_resources:
        workflow.register_resource("gpu", gpu_slots)
        scheduler.global_resources["gpu"] = gpu_slots
    # Under a limit, each finished job leaves a timer that wakes the scheduler every second. That
    # takes a third of a core, and local jobs never reach the default limit of 100 a second.
    limiter = scheduler.job_rate_limiter
    if limiter and limiter.max_jobs / limiter.timespan >= 100:
        scheduler.job_rate_limiter = None


def _limit_polling_interval(executor: Any) -> None:
    """Limit the polling interval of a Slurm `executor` to a third of Slurm's `MinJobAge`.

    Slurm purges a job `MinJobAge` after it ends, and Snakemake then waits for it indefinitely. The
    plugin compares that age with its first interval only, though intervals grow to 180 s.
    """
    if not type(executor).__module__.startswith("snakemake_executor_plugin_slurm"):
        return
    import snakemake_executor_plugin_slurm as slurm

    require_internals(SLURM_INTERNALS)
    max_interval = max((slurm.get_min_job_age() or DEFAULT_MIN_JOB_AGE_SECONDS) / 3, 1)
    executor.sleep = lambda: asyncio.sleep(
        min(executor.next_seconds_between_status_checks, max_interval)
    )
