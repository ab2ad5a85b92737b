"""Makes Snakemake rerun a built-in job exactly when its record does not match its hash."""

import atexit
import gc
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake.script import PythonScript

from gliomorph.core.errors import InputError
from gliomorph.pipeline.cache.checksum_cache import ChecksumCache
from gliomorph.pipeline.cache.job_graph import JobGraph, JobNode, RuleSpec
from gliomorph.pipeline.cache.job_records import FORCED_RULES_VARIABLE
from gliomorph.pipeline.cache.lock import lock_directory
from gliomorph.pipeline.planning.study import Study
from gliomorph.pipeline.runtime.fork_client import format_preamble, run_fork_server
from gliomorph.pipeline.runtime.progress import (
    CUSTOM_STAGE,
    JobProgress,
    RunProgress,
    estimate_job_seconds,
    get_progress_path,
)
from gliomorph.pipeline.runtime.session import RunSession
from gliomorph.pipeline.runtime.status_report import (
    STATUS_VARIABLE,
    describe_status,
    format_stage_title,
)
from gliomorph.pipeline.runtime.watchdog import exit_if_orphaned
from gliomorph.pipeline.snakemake_adapter.config import get_configfile_keys, get_overrides
from gliomorph.pipeline.snakemake_adapter.current_targets import has_only_current_targets
from gliomorph.pipeline.snakemake_adapter.internals import exit_with_error
from gliomorph.pipeline.snakemake_adapter.logger_plugin import patch_group_errors
from gliomorph.pipeline.snakemake_adapter.triggers import disable_triggers


def _convert_rule(rule: Any) -> RuleSpec:
    """Return the `RuleSpec` of the Snakemake rule `rule`."""
    placeholders = {name: f"{{{name}}}" for name in rule.wildcard_names}  # Without constraints.
    return RuleSpec(
        rule.name,
        stage=Path(str(rule.snakefile)).stem,
        script=Path(str(rule.basedir), str(rule.script)).resolve() if rule.script else None,
        inputs=list(rule.input),
        params=dict(rule.params.items()),
        outputs={str(path.apply_wildcards(placeholders)): path.regex() for path in rule.output},
        wildcards=sorted(rule.wildcard_names),
    )


def install_patches(workflow: Any, study: Study, check_machine: Callable[[], None]) -> None:
    """Patch `workflow` so that job records decide the reruns of the rules defined so far.

    Call this after the built-in rules and before users' rules, which keep Snakemake's triggers.
    `check_machine` is called before the first job, and may exit.
    """
    rules = [rule for rule in workflow.rules if rule.script or not rule.output]
    checksum_cache = ChecksumCache(f"data in {study.source}")
    graph = JobGraph(map(_convert_rule, rules), checksum_cache)
    session = RunSession(graph, study, get_overrides(workflow), get_configfile_keys(workflow))
    for rule in rules:
        if rule.script:
            _add_basis_param(workflow, rule, session)
    disable_triggers(graph.rules)
    if not workflow.is_main_process:  # A cluster job does no planning or archiving.
        exit_if_orphaned()  # Before Snakemake deletes the job's outputs.
        return
    patch_group_errors()
    atexit.register(checksum_cache.save_entries)
    atexit.register(graph.code_hasher.checksum_cache.save_entries)
    if os.getenv(STATUS_VARIABLE):
        print(describe_status(session))
        sys.exit(0)
    exit_stack = ExitStack()  # Holds the fork server from planning until execution ends.
    _patch_planning(workflow, session, check_machine, exit_stack)
    _patch_execution(workflow, session, exit_stack)


def _add_basis_param(workflow: Any, rule: Any, session: RunSession) -> None:
    """Add to `rule` the parameter `basis` (its job's hashes), and the input `after` if declared."""

    def get_job(wildcards: Any) -> JobNode:
        return session.graph.get_job(rule.name, dict(wildcards.items()))

    def build_basis(wildcards: Any) -> dict[str, Any]:
        job = get_job(wildcards)
        return {
            "digest": job.digest,
            "code": job.code_hash,
            "code_roots": list(map(str, job.code_roots)),
            "hashed_ns": session.graph.code_hasher.created_ns,
            "raw_files": {
                path: (session.graph.signatures[path], value)
                for path, value in job.raw_checksums.items()
            },
            "recipe": job.definition_digest,
            "raw": list(job.raw_checksums.values()) if job.has_weights else [],
        }

    def list_ordering_inputs(wildcards: Any) -> list[str]:
        """Return ordering inputs for a job that runs anyway. Plain inputs would cause reruns."""
        job = get_job(wildcards)
        return (
            [] if session.resolver.get_state(job).status == "current" else job.rule.params["after"]
        )

    rule.set_params(basis=build_basis)
    if "after" in rule.params.keys() and workflow.is_main_process:  # noqa: SIM118
        rule.set_input(after=list_ordering_inputs)


def _patch_planning(
    workflow: Any, session: RunSession, check_machine: Callable[[], None], exit_stack: ExitStack
) -> None:
    """Patch DAG construction to force the jobs that are not current, and then start `session`.

    The fork server is added to `exit_stack`.
    """
    build_dag, graph = workflow._build_dag, session.graph

    def select_builtin_jobs(jobs: Any) -> dict[JobNode, Any]:
        """Return the Snakemake jobs in `jobs` that belong to built-in rules, keyed by `JobNode`."""
        builtin_jobs = (job for job in jobs if job.rule.name in graph.rules and job.rule.script)
        return {graph.get_job(job.rule.name, job.wildcards_dict): job for job in builtin_jobs}

    def plan_run() -> None:
        dag, update_needrun = workflow.dag, workflow.dag.update_needrun
        is_executing = workflow.executor_plugin is not None and not workflow.touch

        async def update_needrun_from_records(**options: Any) -> None:
            resolver, jobs = session.resolver, select_builtin_jobs(dag.jobs)
            for job in jobs:
                if resolver.get_state(job).status != "current":
                    dag.forcefiles.update(job.outputs)
            restored_jobs = resolver.find_restorable_records(jobs) if is_executing else {}
            restored_paths = {path for job in restored_jobs for path in job.outputs}
            workflow.iocache.exists_local.update(dict.fromkeys(restored_paths, True))
            for custom_job in (job for job in dag.jobs if job.rule.name not in graph.rules):
                if not restored_paths.isdisjoint(custom_job.input):
                    dag.forcefiles.update(custom_job.output)
            await update_needrun()

        session.validate_config_change()
        if is_executing and has_only_current_targets(workflow, session.resolver):
            dag.targetrules, dag.targetfiles = set(), set()
        dag.update_needrun = update_needrun_from_records
        workflow.persistence.save_iocache = lambda: None
        build_dag()
        del dag.update_needrun
        if not is_executing:
            return
        planned_jobs = select_builtin_jobs(dag.needrun_jobs())
        session.planned_jobs = list(planned_jobs)
        _log_notices(session.describe_changes())
        if not workflow.dryrun:
            if planned_jobs:
                check_machine()
            if planned_jobs and workflow.local_exec:
                exit_stack.enter_context(_create_fork_server(graph, planned_jobs))
            session.start_run()
            dag_settings = workflow.dag_settings
            os.environ[FORCED_RULES_VARIABLE] = " ".join(
                graph.rules if dag_settings.forceall else dag_settings.forcerun
            )
            workflow.iocache.deactivate()
            logger.info(
                "The results directory is ready.",
                extra={"progress": _create_progress(workflow, session, planned_jobs)},
            )

    def plan_or_exit() -> None:
        try:
            plan_run()
        except InputError as error:
            exit_with_error(error)
        gc.freeze()  # The `gliomorph` command disables garbage collection until here.
        gc.enable()

    workflow._build_dag = plan_or_exit


def _create_fork_server(
    graph: JobGraph, planned_jobs: dict[JobNode, Any]
) -> AbstractContextManager[None]:
    """Patch the script preamble, and return a fork server for single-threaded `planned_jobs`."""
    get_preamble = PythonScript.get_preamble
    PythonScript.get_preamble = lambda script: (
        format_preamble(script.rulename) * (script.rulename in graph.rules) + get_preamble(script)
    )
    forked_jobs = {job: None for job in planned_jobs if planned_jobs[job].threads == 1}
    upstream_rules: dict[RuleSpec, set[str]] = defaultdict(set)
    for job in forked_jobs:
        upstream_rules[job.rule] |= {d.rule.name for d in job.dependencies if d in forked_jobs}
    return run_fork_server(
        (str(rule.script), sorted(names)) for rule, names in upstream_rules.items()
    )


def _create_progress(
    workflow: Any, session: RunSession, planned_jobs: dict[JobNode, Any]
) -> RunProgress:
    """Return the progress tracker of `planned_jobs` and of the jobs of users' rules."""
    dag, rule_names, jobs = workflow.dag, list(session.graph.rules), {}
    for job in sorted(planned_jobs, key=lambda job: rule_names.index(job.rule.name)):
        snakemake_job = planned_jobs[job]
        jobs[dag.jobid(snakemake_job)] = JobProgress(
            format_stage_title(job.rule.stage),
            job.rule.name,
            snakemake_job.threads,
            estimate_job_seconds(snakemake_job.resources.get("runtime", 0)),
            get_progress_path(job.name).absolute(),
        )
    for custom_job in dag.needrun_jobs():
        if custom_job.rule.name not in session.graph.rules and not custom_job.is_norun:
            jobs[dag.jobid(custom_job)] = JobProgress(
                CUSTOM_STAGE, custom_job.rule.name, custom_job.threads, math.inf
            )
    return RunProgress(jobs, workflow.resource_settings.cores if workflow.local_exec else None)


def _log_notices(lines: list[str]) -> None:
    """Log `lines` so that the terminal display prints them."""
    for line in lines:
        logger.warning(line, extra={"notice": True})


def _patch_execution(workflow: Any, session: RunSession, exit_stack: ExitStack) -> None:
    """Patch `workflow.execute` to hold the lock, close `exit_stack` and finish `session`."""
    execute = workflow.execute

    def execute_and_finish(**options: Any) -> Any:
        try:
            with exit_stack:
                result = execute(**options)
        except Exception:
            _log_notices(session.finish_run(succeeded=False))
            if session.has_started and (failure := session.collect_job_errors()):
                exit_with_error(failure)  # Printed last, below Snakemake's own log.
            raise
        _log_notices(session.finish_run(succeeded=True))
        return result

    def execute_with_lock(**options: Any) -> Any:
        is_dry_run = options["executor_plugin"].common_settings.dryrun_exec
        # Under --immediate-submit, jobs are meant to outlive this process.
        terminates_jobs = not workflow.remote_execution_settings.immediate_submit
        try:
            with (
                nullcontext()
                if is_dry_run or not workflow.execution_settings.lock
                else lock_directory(terminates_jobs)
            ):
                return execute_and_finish(**options)
        except InputError as error:
            exit_with_error(error)

    workflow.execute = execute_with_lock
