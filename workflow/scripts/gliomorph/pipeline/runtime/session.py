"""The lifecycle of one run in a results directory: validation, archiving and `run.json`."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from gliomorph.core.errors import InputError
from gliomorph.pipeline.cache import provenance, saved_config
from gliomorph.pipeline.cache.job_graph import JobGraph, JobNode
from gliomorph.pipeline.cache.job_records import (
    KEPT_DIRECTORY,
    LATENTS_PREFIX,
    MODEL_PREFIX,
    OUTDATED_DIRECTORY,
    JobRecord,
    collect_unlisted_outputs,
    contains_weights,
    read_record,
)
from gliomorph.pipeline.cache.job_states import JobStateResolver, describe_config_changes
from gliomorph.pipeline.cache.result_archive import ResultArchive
from gliomorph.pipeline.planning.study import Study
from gliomorph.settings.flattening import flatten_config

DEFAULT_TARGET = "all"
MAX_MESSAGE_COUNT = 5  # The logs contain all of them.


class RunSession:
    """Validates a run before it starts, and updates `results/` before and after its jobs."""

    def __init__(
        self,
        graph: JobGraph,
        study: Study,
        overrides: Mapping[str, Any],
        configfile_keys: list[str] | None,
    ) -> None:
        """`configfile_keys` are the keys of `overrides` from --configfile, or None without one."""
        self.configfile_keys = configfile_keys
        self.graph, self.study, self.overrides = graph, study, overrides
        self.previous_run_info = saved_config.read_run_info()
        self.planned_jobs: list[JobNode] = []
        self.has_started = False

    @cached_property
    def resolver(self) -> JobStateResolver:
        return JobStateResolver(self.graph)

    @cached_property
    def stale_records(self) -> list[JobRecord]:
        """The records in `results/` that are not current."""
        return [r for r in self.resolver.active_records.values() if not self.resolver.is_current(r)]

    def _is_retraining(self, job: JobNode) -> bool:
        """Return True if `job` would retrain existing weights. Model export only copies them."""
        is_weights = job.has_weights and not any(p.startswith(MODEL_PREFIX) for p in job.outputs)
        return is_weights and self.resolver.get_state(job).status == "out of date"

    def validate_config_change(self) -> None:
        """Raise InputError for another data source, or if an omitted setting discards results."""
        provenance.validate_source(self.study, self.graph.get_checksum)
        omitted = saved_config.find_omitted_overrides(
            self.previous_run_info, self.overrides, self.study.settings
        )
        if self.configfile_keys is not None:  # Deleting a key from the file is deliberate.
            for key in self.previous_run_info.get("configfile_keys", []):
                omitted.pop(key, None)
        if not omitted:
            return
        is_retraining = any(
            map(self._is_retraining, filter(None, map(self.resolver.find_job, self.stale_records)))
        )
        if is_retraining or any(map(self.resolver.is_obsolete, self.stale_records)):
            flat_config = flatten_config(self.study.settings.model_dump(mode="json"))
            explicit_values = {
                key: flat_config[key]
                for key in flatten_config(self.overrides)
                if key in flat_config
            }
            raise InputError(
                f"This command omits {', '.join(omitted)}, which the study had set, so it "
                f"would {'train again' if is_retraining else 'drop results'}. "
                "Nothing was changed.\n"
                "  To keep the settings: --config "
                f"{saved_config.format_config_arguments(explicit_values | omitted)}\n"
                "  To change them: --config "
                + saved_config.format_config_arguments(
                    explicit_values | {key: flat_config[key] for key in omitted}
                )
            )

    def describe_changes(self) -> list[str]:
        """Return lines that name the changed settings, and the rules that will train again."""
        config = self.study.settings.model_dump(mode="json")
        del config["data"], config["model"]  # A moved source is not a change.
        changes = describe_config_changes(self.previous_run_info.get("config", {}), config)
        lines = (
            [f"Settings that differ from the last run: {'; '.join(changes)}."] if changes else []
        )
        if jobs := list(filter(self._is_retraining, self.planned_jobs)):
            rules = ", ".join(dict.fromkeys(job.rule.name for job in jobs))
            reasons = dict.fromkeys(
                reason for job in jobs for reason in self.resolver.list_reasons(job)
            )
            lines.append(f"To be trained again ({rules}), because: {'; '.join(reasons)}.")
            lines.append(
                f"The earlier weights and model stay in {KEPT_DIRECTORY}/, "
                "and are reused if they fit."
            )
        return lines

    def _write_run_info(self, records: Collection[JobRecord], finished: bool) -> None:
        """Write `run.json` with the costs of `records`, and the study's checksum cache."""
        provenance.write_run_info(self._describe_study(), records, finished)
        self.graph.checksum_cache.save_entries(in_study=True)

    def _describe_study(self) -> dict[str, Any]:
        """Return the keys of `run.json` that identify this study and its settings."""
        description = provenance.describe_study(self.study, self.overrides, self.graph.get_checksum)
        return description | {"configfile_keys": self.configfile_keys or []}

    def _is_upgrade(self) -> bool:
        """Return True for another release's results, or new code with a stale model or latents.

        The previous code is gone, so such results cannot be made again.
        """
        if provenance.is_from_other_release(self.previous_run_info):
            return True
        outputs = [path for record in self.stale_records for path in record.outputs]
        if not contains_weights(outputs) and not any(
            path.startswith(LATENTS_PREFIX) for path in outputs
        ):
            return False
        jobs = (
            (record, self.resolver.find_job(record))
            for record in self.stale_records
            if record.digest
        )
        return any(job and job.code_hash != record.code for record, job in jobs)

    def start_run(self) -> None:
        """Archive stale results, restore archived ones that are current, and write `run.json`.

        Afterwards, every recorded file in `results/` matches the settings in `run.json`. Nothing is
        written if no job is planned and the directory is already in that state.
        """
        resolver, planned_names = self.resolver, {job.name for job in self.planned_jobs}
        archived_records = [*resolver.outdated_records.values(), *resolver.kept_records]
        jobs = [
            job
            for job in map(resolver.find_job, archived_records)
            if job and job.name not in planned_names
        ]
        restorable_records = resolver.find_restorable_records(jobs).values()
        stale_records = {record.name: record for record in self.stale_records}
        stale_records |= {
            name: record
            for name, record in resolver.active_records.items()
            if name in planned_names
        }
        if self.previous_run_info and "chosen" not in self.previous_run_info:
            stale_records[""] = collect_unlisted_outputs(resolver.active_records.values())
        is_recorded = (
            self.previous_run_info.get("finished")
            and self._describe_study().items() <= self.previous_run_info.items()
        )
        self.has_started = bool(
            planned_names or stale_records or restorable_records or not is_recorded
        )
        if self.has_started:
            archive = ResultArchive(resolver)
            if stale_records and self._is_upgrade():  # First, so that a kill cannot lose them.
                archive.keep_public_outputs(stale_records.values())
                archive.keep_run_info(self.previous_run_info)
            self._write_run_info(
                [r for r in resolver.active_records.values() if r.name not in stale_records], False
            )
            archive.archive_and_restore(stale_records.values(), restorable_records)
            archive.keep_unrecorded_files(path for job in self.planned_jobs for path in job.outputs)
            if self.previous_run_info and archive.kept_directory.exists():
                archive.keep_run_info(self.previous_run_info)

    def finish_run(self, succeeded: bool) -> list[str]:
        """Archive results that became stale, write `run.json`, and return notices for the user.

        If the run `succeeded`, also delete what is superseded or obsolete in `outdated/`.
        """
        if not self.has_started:
            return []
        resolver = JobStateResolver(self.graph)
        archive, active_records = ResultArchive(resolver), resolver.active_records.values()
        # The record of a failed job stays, so that `status` can give its error.
        archive.archive_and_restore(
            [r for r in active_records if r.digest and not resolver.is_current(r)], []
        )
        resolver = archive.resolver = JobStateResolver(self.graph)
        for record in list(resolver.outdated_records.values()) if succeeded else []:
            if record.name in resolver.active_records and resolver.is_current(
                resolver.active_records[record.name]
            ):
                archive.delete_outputs(record)
            elif resolver.is_obsolete(record):
                archive.purge_job(record)
        statuses = [
            resolver.get_state(job).status for job in self.graph.list_required_jobs(DEFAULT_TARGET)
        ]
        self._write_run_info(
            resolver.active_records.values(), succeeded and "out of date" not in statuses
        )
        executed_records = [
            resolver.active_records[job.name]
            for job in self.planned_jobs
            if job.name in resolver.active_records
        ]
        notices = list(dict.fromkeys(note for record in executed_records for note in record.notes))[
            :MAX_MESSAGE_COUNT
        ]
        if "out of date" in statuses:
            notices.append(
                f"Results that are out of date were moved to {OUTDATED_DIRECTORY}/, and weights "
                f"and models to {KEPT_DIRECTORY}/. `gliomorph status` lists them."
            )
        return notices

    def collect_job_errors(self) -> str:
        """Return the distinct errors that the planned jobs recorded, or "" if there is none."""
        records = [read_record(job.name) for job in self.planned_jobs]
        errors = dict.fromkeys(record.error for record in records if record.error)
        return "\nError: ".join(list(errors)[:MAX_MESSAGE_COUNT])
