"""Read-only comparison of the stored job records with the jobs of the current study."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from gliomorph.pipeline.cache.job_graph import JobGraph, JobNode
from gliomorph.pipeline.cache.job_records import (
    OUTDATED_DIRECTORY,
    RESULTS_DIRECTORY,
    WORK_PREFIX,
    JobRecord,
    hash_checksums,
    is_result,
    iter_files,
    read_kept_records,
    read_records,
)
from gliomorph.pipeline.cache.saved_config import format_config_value
from gliomorph.settings.flattening import flatten_config

EARLIER_VERSION_REASON = "there is no full record of how it was made, as after an earlier version"


@dataclass(frozen=True)
class JobState:
    """A job's status, and the record that determines it.

    The record of a `current` job can be in `outdated/` or `kept/`. Its files must then be restored.
    """

    status: Literal["current", "out of date", "missing"]
    record: JobRecord | None = None


class JobStateResolver:
    """Resolves the state of each job from the records in `results/`, `outdated/` and `kept/`."""

    def __init__(self, graph: JobGraph) -> None:
        self.graph = graph
        self.active_records = {
            name: self._fill_missing_outputs(r) for name, r in read_records().items()
        }
        self.outdated_records, self.kept_records = (
            read_records(OUTDATED_DIRECTORY),
            read_kept_records(),
        )
        self._archived_records: dict[str, list[JobRecord]] = defaultdict(list)
        for record in (*self.outdated_records.values(), *self.kept_records):
            self._archived_records[record.name].append(record)
        self._states: dict[JobNode, JobState] = {}
        self._reasons: dict[JobNode, list[str]] = {}

    def _fill_missing_outputs(self, record: JobRecord) -> JobRecord:
        """Return `record`, with its rule's existing outputs if it has no output list of its own."""
        if record.wildcards is not None:
            return record
        job = self.graph.find_job_for_record(record)
        return replace(record, outputs=dict.fromkeys(iter_files(job.outputs if job else [])))

    def find_modified_outputs(self, record: JobRecord) -> dict[str, str | None]:
        """Return the current checksum (None if deleted) of each output that `record` mismatches."""
        checksums = {
            path: self.graph.checksum_cache.get_checksum(record.locate_output(path))
            for path in record.outputs
        }
        return {
            path: checksum
            for path, checksum in checksums.items()
            if checksum != record.outputs[path]
        }

    def _is_matching(self, job: JobNode, record: JobRecord) -> bool:
        """Return True if `record` has the digest of `job`, and was made from its current inputs."""
        if record.digest != job.digest or record.wildcards is None:
            return False
        # GPU training is not deterministic, so equal digests do not imply equal inputs.
        checksums: dict[str, str | None] = {}
        for path in filter(is_result, job.inputs):
            if not (dependency := self.graph.find_producer(path)):
                return True
            state = self.get_state(dependency)
            if state.status == "out of date" or not state.record or not state.record.digest:
                return False
            output_checksums = state.record.outputs
            files = (
                [path]
                if path in output_checksums
                else [p for p in output_checksums if p.startswith(f"{path}/")]
            )
            checksums |= {file: output_checksums[file] for file in files}
        return record.inputs == hash_checksums(checksums)

    def get_state(self, job: JobNode) -> JobState:
        """Return the state of `job`, cached for the lifetime of this resolver."""
        if job not in self._states:
            self._states[job] = self._resolve_state(job)
        return self._states[job]

    def _resolve_state(self, job: JobNode) -> JobState:
        """Return the state of `job`. A matching record in `results/` overrides an archived one."""
        active_record = self.active_records.get(job.name)
        records = [*filter(None, [active_record]), *self._archived_records[job.name]]
        matching_records = [record for record in records if self._is_matching(job, record)]
        modified_outputs = (
            self.find_modified_outputs(active_record)
            if active_record and active_record in matching_records
            else None
        )
        if modified_outputs == {}:
            return JobState("current", active_record)
        for record in matching_records:
            if record is not active_record and not self.find_modified_outputs(record):
                return JobState("current", record)
        if modified_outputs and not any(modified_outputs.values()):
            # Intermediate files can be deleted to free space. They are made again when needed.
            is_intermediate = all(path.startswith(WORK_PREFIX) for path in modified_outputs)
            return JobState("current" if is_intermediate else "missing", active_record)
        finished_records = [
            record for record in records if record.digest or record.wildcards is None
        ]
        return (
            JobState("out of date", finished_records[0])
            if finished_records
            else JobState("missing", active_record)
        )

    def find_job(self, record: JobRecord) -> JobNode | None:
        """Return the job of `record`, or None if that job is no longer part of this study."""
        job = self.graph.find_job_for_record(record)
        return job if job and self.graph.is_runnable(job) else None

    def is_current(self, record: JobRecord) -> bool:
        """Return True if `record` is the one that makes its job current."""
        job = self.find_job(record)
        return job is not None and self.get_state(job) == JobState("current", record)

    def is_obsolete(self, record: JobRecord) -> bool:
        """Return True if `record` is not current, and no target would run its job again."""
        return not self.is_current(record) and record.name not in self.graph.required_job_names

    def find_restorable_records(self, jobs: Iterable[JobNode]) -> dict[JobNode, JobRecord]:
        """Return, for each of `jobs` that is current by an archived record, that record."""
        states = {job: self.get_state(job) for job in jobs}
        return {
            job: state.record
            for job, state in states.items()
            if state.status == "current"
            and state.record
            and state.record.directory != RESULTS_DIRECTORY
        }

    def list_reasons(self, job: JobNode) -> list[str]:
        """Return the root causes for which `job` is not current, as distinct messages."""
        if job not in self._reasons:
            self._reasons[job] = list(dict.fromkeys(self._compute_reasons(job)))
        return self._reasons[job]

    def _compute_reasons(self, job: JobNode) -> list[str]:
        """Return the messages of `list_reasons`, uncached and possibly with duplicates."""
        state, active_record = self.get_state(job), self.active_records.get(job.name)
        if state.status == "current":
            return []
        if active_record and active_record.error:
            return [f"{job.rule.name} failed: {active_record.error.splitlines()[0]}"]
        if not (record := state.record):
            return ["not made yet"]
        if record.wildcards is None:
            return [EARLIER_VERSION_REASON]
        if not record.digest:
            return [f"{job.rule.name} was interrupted"]
        if self._is_matching(job, record):
            is_deleted = not any(
                os.path.exists(record.locate_output(path))
                for path in self.find_modified_outputs(record)
            )
            return ["a file was deleted" if is_deleted else "a file was changed after it was made"]
        stale_dependencies = [
            j for j in job.dependencies if self.get_state(j).status == "out of date"
        ]
        upstream_reasons = [
            reason for dependency in stale_dependencies for reason in self.list_reasons(dependency)
        ]
        direct_reasons = describe_config_changes(record.settings, job.params.get("settings", {}))
        direct_reasons += ["gliomorph's code has changed"] if record.code != job.code_hash else []
        if job.raw_checksums and not direct_reasons + upstream_reasons:
            return ["the data have changed"]
        return direct_reasons + upstream_reasons or ["what it was made from has changed"]


def describe_config_changes(
    old_config: Mapping[str, Any], new_config: Mapping[str, Any]
) -> list[str]:
    """Return one message per dotted key whose value differs between two nested configs."""
    old, new = flatten_config(old_config), flatten_config(new_config)
    changed_keys = [key for key in new if key in old and old[key] != new[key]]
    return [
        f"{key} was {format_config_value(old[key])} and is now {format_config_value(new[key])}"
        for key in changed_keys
    ]
