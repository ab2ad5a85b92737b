"""Translates Snakemake's log events into calls on the terminal display."""

import logging
from types import ModuleType
from typing import Any

from snakemake.jobs import GroupJob
from snakemake.logging import logger
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from gliomorph.pipeline.runtime.terminal_display import PlainDisplay

PLUGIN_NAME = "gliomorph"


def dispatch_record(display: PlainDisplay, record: Any) -> None:
    """Pass the log `record` to the method of `display` that handles its event."""
    event = getattr(record, "event", None)
    if hasattr(record, "progress"):
        display.set_progress(record.progress)
    elif hasattr(record, "notice"):
        display.print_line(record.getMessage())
    elif hasattr(record, "group_job_ids"):
        for job_id, rule_name in record.group_job_ids.items():
            display.mark_failed(job_id, rule_name, record.getMessage())
    elif event == LogEvent.JOB_ERROR:
        display.mark_failed(record.jobid, record.rule_name, record.rule_msg or "")
    elif event == LogEvent.ERROR:
        display.errors.append(record.getMessage())
    elif event == LogEvent.JOB_INFO:
        display.mark_started(record.jobid)
    elif event == LogEvent.JOB_FINISHED:
        display.mark_finished(record.job_id)


def register_display(display: PlainDisplay) -> None:
    """Make `--logger gliomorph` known to the Snakemake in this process."""

    class LogHandler(LogHandlerBase):
        # Snakemake's default handler stays active, and writes to the redirected stderr.
        writes_to_stream = writes_to_file = needs_rulegraph = False
        has_filter = has_formatter = True

        def emit(self, record: logging.LogRecord) -> None:
            dispatch_record(display, record)

    plugin = ModuleType(f"snakemake_logger_plugin_{PLUGIN_NAME}")
    vars(plugin)["LogHandler"] = LogHandler
    LoggerPluginRegistry().register_plugin(plugin.__name__, plugin)


def patch_group_errors() -> None:
    """Log the executor's message for a failed group, which Snakemake discards."""
    log_error = GroupJob.log_error

    def log_error_with_message(group: Any, msg: str | None = None, **options: Any) -> None:
        log_error(group, msg, **options)
        if msg:
            job_ids = {job.dag.jobid(job): job.rule.name for job in group.jobs}
            logger.error(msg, extra={"group_job_ids": job_ids})

    GroupJob.log_error = log_error_with_message
