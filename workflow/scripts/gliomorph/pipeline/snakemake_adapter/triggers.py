"""Disables Snakemake's rerun triggers for the built-in rules. Users' rules keep all of them.

The triggers miss edits to imported modules, inputs replaced by older files, and results copied
without `.snakemake/`. They also fire after a reinstall or under clock skew.
"""

from collections.abc import AsyncIterator, Callable, Container
from typing import Any

from snakemake.dag import DAG
from snakemake.io import _IOFile
from snakemake.jobs import Job
from snakemake.persistence import NO_PARAMS_CHANGE, PersistenceBase


async def _return_async(value: Any) -> Any:
    return value


async def _yield_nothing() -> AsyncIterator[Any]:
    nothing: tuple[Any, ...] = ()
    for item in nothing:
        yield item


def disable_triggers(rule_names: Container[str]) -> None:
    """Make every trigger report "unchanged" for the jobs of `rule_names`."""

    def wrap_method(method: Any, get_result: Callable[[], Any], job_index: int) -> Any:
        """`job_index` is the position of the argument that has a `rule`, where `self` is 0."""

        def call_method(*arguments: Any, **options: Any) -> Any:
            if arguments[job_index].rule.name in rule_names:
                return get_result()
            return method(*arguments, **options)

        return call_method

    overrides: list[tuple[type, str, Callable[[], Any], int]] = [
        (_IOFile, "is_newer", lambda: _return_async(False), 0),
        (Job, "outputs_older_than_script_or_notebook", _yield_nothing, 0),
        (DAG, "check_output_mtime", lambda: _return_async(None), 1),
        (PersistenceBase, "incomplete", lambda: _return_async([]), 1),
        (PersistenceBase, "has_metadata", lambda: True, 1),
        (PersistenceBase, "has_outdated_metadata", lambda: False, 1),
        (PersistenceBase, "params_changed", lambda: NO_PARAMS_CHANGE, 1),
        (PersistenceBase, "input_changed", list, 1),
        (PersistenceBase, "code_changed", list, 1),
        (PersistenceBase, "software_stack_changed", list, 1),
    ]
    for owner, name, get_result, job_index in overrides:
        setattr(owner, name, wrap_method(getattr(owner, name), get_result, job_index))
    Job.output_mintime = property(
        wrap_method(Job.output_mintime.fget, lambda: _return_async(None), 0)
    )
