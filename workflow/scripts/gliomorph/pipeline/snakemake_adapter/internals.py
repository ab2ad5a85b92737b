"""Every Snakemake internal that this package patches, calls or reads, with the reason.

tests/pipeline/test_snakemake_adapter.py fails when the source of one of them changes.
"""

import sys
from importlib.metadata import version
from pkgutil import resolve_name
from typing import NoReturn

TESTED_VERSION = "9.27"
_DISABLED_TRIGGER_REASON = (
    "Job records decide whether a built-in job reruns, so this trigger is disabled."
)

# Reason by `module:attribute`. An instance attribute is listed by a method that defines or uses it.
INTERNALS = {
    "snakemake.workflow:Workflow._build_dag": "The plan is known here, before any job starts.",
    "snakemake.workflow:Workflow.execute": "Wrapped in the lock, the fork server and the archive.",
    "snakemake.workflow:Workflow.is_main_process": "A cluster job must not plan or archive.",
    "snakemake.workflow:Workflow.register_resource": "Limits local GPU jobs by default.",
    "snakemake.settings.types:ConfigSettings": "Tells --config and --configfile from defaults.",
    "snakemake.rules:Rule.set_params": "Passes each job its hash.",
    "snakemake.rules:Rule.set_input": "Adds inputs that order a job but never make it rerun.",
    "snakemake.dag:DAG.update_needrun": "Stale jobs are forced through `DAG.forcefiles`.",
    "snakemake.dag:DAG.init": "Its targets are cleared if the records show nothing to do.",
    "snakemake.workflow:Workflow._prepare_dag": "Defines the DAG's targets and forced jobs.",
    "snakemake.dag:DAG.needrun_jobs": "The jobs that will run.",
    "snakemake.dag:DAG.check_output_mtime": "It would fail a correct job under clock skew.",
    "snakemake.io:_IOFile.is_newer": "The mtime trigger has no switch.",
    "snakemake.io:_IOFile.regex": "Maps a path to the job that makes it.",
    "snakemake.io:IOCache.__init__": "`exists_local` presents archived outputs as present.",
    "snakemake.io:IOCache.deactivate": "Archiving invalidates the cached file states.",
    "snakemake.jobs:Job.output_mintime": "Avoids reading mtimes that no trigger uses.",
    "snakemake.jobs:Job.outputs_older_than_script_or_notebook": _DISABLED_TRIGGER_REASON,
    "snakemake.jobs:Job.get_log_error_info": "The fields of a job's error event.",
    "snakemake.jobs:GroupJob.log_error": "It discards the executor's message, such as sbatch's.",
    **{
        f"snakemake.persistence:PersistenceBase.{name}": _DISABLED_TRIGGER_REASON
        for name in (
            "has_metadata",
            "has_outdated_metadata",
            "params_changed",
            "input_changed",
            "code_changed",
            "software_stack_changed",
            "incomplete",
        )
    },
    "snakemake.persistence:NO_PARAMS_CHANGE": "The result of the disabled `params_changed`.",
    "snakemake.persistence:PersistenceBase.save_iocache": "It would store those file states.",
    "snakemake.persistence.file:FilePersistence": "Defines the paths in `state_files`.",
    "snakemake.script:PythonScript.get_preamble": "A job's first line calls the fork server.",
    "snakemake.scheduling.job_scheduler:JobScheduler.__init__": (
        "Defines `global_resources`, `job_rate_limiter` and `_executor`, which `scheduler` adjusts."
    ),
    "snakemake.cli:parse_args": "Runs Snakemake in this process, with its profiles.",
    "snakemake.cli:args_to_api": "Runs Snakemake in this process, with its profiles.",
    "snakemake.cli:parse_config": "`gliomorph --config` must parse as `snakemake --config` does.",
    "snakemake.common.configfile:load_configfile": "Likewise for --configfile.",
    "snakemake_interface_common.plugin_registry:PluginRegistryBase.register_plugin": (
        "Registers the progress display, which is not a separate distribution."
    ),
}
# Checked only under the Slurm executor, because importing its plugin is slow.
SLURM_INTERNALS = {
    "snakemake_executor_plugin_slurm:Executor.shutdown": "It calls the deferred efficiency report.",
    "snakemake_executor_plugin_slurm:get_min_job_age": "The time until Slurm forgets a job.",
    "snakemake_executor_plugin_slurm:Executor.sleep": "The polling interval must stay below it.",
    "snakemake_executor_plugin_slurm:Executor.next_seconds_between_status_checks": (
        "The polling interval that the plugin asks for."
    ),
}


def exit_with_error(message: object) -> NoReturn:
    """Exit with `message`. Snakemake would wrap an exception in a traceback."""
    sys.exit(f"Error: {message}")


def require_internals(internals: dict[str, str]) -> None:
    """Exit if the installed Snakemake lacks one of `internals`."""
    for name in internals:
        try:
            resolve_name(name)
        except (ImportError, AttributeError):
            exit_with_error(
                f"gliomorph needs `{name}`, which Snakemake {version('snakemake')} or its plugin "
                f"lacks. Install the tested version: pip install 'snakemake=={TESTED_VERSION}.*'"
            )
