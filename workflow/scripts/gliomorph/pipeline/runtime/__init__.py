"""Execution of a run: job context, fork server, progress and status."""
