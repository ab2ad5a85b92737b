"""Detects a run with nothing to do from the job records, before Snakemake builds its DAG.

At 494 scans, building that DAG takes longer than all the rest of such a run.
"""

import os
from typing import Any

from gliomorph.pipeline.cache.job_graph import JobNode
from gliomorph.pipeline.cache.job_records import RESULTS_DIRECTORY
from gliomorph.pipeline.cache.job_states import JobStateResolver


def has_only_current_targets(workflow: Any, resolver: JobStateResolver) -> bool:
    """Return True if `workflow.dag` requests only built-in results that exist and are current.

    Return False whenever Snakemake may have work or an error to report: for a forced job, a user's
    rule, an unknown target, or a result that has to be restored from the archive.
    """
    dag, graph = workflow.dag, resolver.graph
    if dag.forcerules or dag.forcefiles or workflow.dag_settings.target_jobs:
        return False
    if any(rule.name not in graph.rules for rule in workflow.rules):  # It may produce an input.
        return False
    paths = list(map(str, dag.targetfiles))
    for rule in dag.targetrules:
        if rule.output:
            return False
        paths += graph.get_job(rule.name, {}).inputs
    pending: list[JobNode | None] = list(map(graph.find_producer, paths))
    visited: set[JobNode] = set()
    while pending:
        if (job := pending.pop()) is None:
            return False
        if job not in visited:
            visited.add(job)
            state = resolver.get_state(job)
            is_active = state.record and state.record.directory == RESULTS_DIRECTORY
            if state.status != "current" or not is_active:
                return False
            pending += job.dependencies
    return all(map(os.path.exists, paths))  # A deleted file in work/ counts as current.
