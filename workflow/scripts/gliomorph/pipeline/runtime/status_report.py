"""The output of `gliomorph status`: which results are current, out of date or missing, and why."""

import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gliomorph.core.saved_model import MANIFEST
from gliomorph.pipeline.cache.job_graph import JobNode
from gliomorph.pipeline.cache.job_records import (
    KEPT_DIRECTORY,
    MODEL_PREFIX,
    RESULTS_DIRECTORY,
    WORK_PREFIX,
)
from gliomorph.pipeline.cache.job_states import JobStateResolver
from gliomorph.pipeline.cache.saved_config import format_config_arguments, get_saved_overrides
from gliomorph.pipeline.runtime.session import DEFAULT_TARGET, RunSession

STATUS_VARIABLE = "GLIOMORPH_STATUS"  # Makes the workflow print the status, and stop.
STATUSES = ("current", "out of date", "missing")


def format_stage_title(stage: str) -> str:
    return stage.replace("_", "-").capitalize()


def describe_directory(run_info: Mapping[str, Any], directory: Path) -> Iterator[str]:
    """Yield lines on the source, settings and models in `directory`. No input data is read."""
    yield f"Data: {run_info['source']['data'] or 'the synthetic cohort'}"
    settings = {key: value for key, value in get_saved_overrides(run_info).items() if key != "data"}
    yield f"Settings: {format_config_arguments(settings) or 'the defaults'}"
    if (directory / MODEL_PREFIX / MANIFEST).exists():
        yield f"Model: {MODEL_PREFIX}"
    for manifest in sorted((directory / KEPT_DIRECTORY).glob(f"*/model/{MANIFEST}")):
        yield f"Earlier model: {manifest.parent.relative_to(directory)}"
    if size := sum(path.stat().st_size for path in (directory / KEPT_DIRECTORY).rglob("*")):
        yield f"{KEPT_DIRECTORY} takes {size / 2**20:.1f} MB. Any directory in it can be deleted."


def _format_count_table(resolver: JobStateResolver, jobs: list[JobNode]) -> Iterator[str]:
    """Yield the rows of a table that counts `jobs` by stage and status."""
    stages: dict[str, Counter[str]] = {r.stage: Counter() for r in resolver.graph.rules.values()}
    for job in jobs:
        stages[job.rule.stage][resolver.get_state(job).status] += 1
    yield f"{'Jobs':<14}" + "".join(f"{status:>13}" for status in STATUSES)
    for stage, counts in stages.items():
        if counts:
            yield f"{format_stage_title(stage):<14}" + "".join(
                f"{counts[v] or '-':>13}" for v in STATUSES
            )


def _format_path_list(heading: str, paths: list[str]) -> str:
    """Return `heading`, followed by the distinct `paths` as an indented, wrapped list."""
    text = ", ".join(path.removeprefix(f"{RESULTS_DIRECTORY}/") for path in sorted(set(paths)))
    options: dict[str, Any] = {"initial_indent": "  ", "subsequent_indent": "  "}
    return f"\n{heading}\n{textwrap.fill(text, 100, break_on_hyphens=False, **options)}"


def _list_public_outputs(job: JobNode) -> list[str]:
    """Return the output patterns of the rule of `job` outside `work/`, one format per figure."""
    patterns = [path for path in job.rule.outputs if not path.startswith(WORK_PREFIX)]
    return list({os.path.splitext(path)[0]: path for path in reversed(patterns)}.values())[::-1]


def describe_status(session: RunSession) -> str:
    """Return the table of job counts, and the outputs that are not current, grouped by reason."""
    resolver = session.resolver
    records = [*resolver.active_records.values(), *resolver.outdated_records.values()]
    obsolete_records = [record for record in records if resolver.is_obsolete(record)]
    recorded_jobs = filter(
        None, (resolver.find_job(r) for r in records if not resolver.is_obsolete(r))
    )
    jobs = list(dict.fromkeys([*session.graph.list_required_jobs(DEFAULT_TARGET), *recorded_jobs]))
    lines = list(_format_count_table(resolver, jobs))
    groups: dict[str, list[str]] = defaultdict(list)
    for job in jobs:
        if (status := resolver.get_state(job).status) != "current":
            heading = f"{status.capitalize()}: {'; '.join(resolver.list_reasons(job))}"
            groups[heading] += _list_public_outputs(job) or [WORK_PREFIX]
    for job in resolver.find_restorable_records(jobs):
        groups["Archived, but current again: the next run restores them"] += _list_public_outputs(
            job
        )
    for record in obsolete_records:
        if not (
            (record_job := resolver.find_job(record))
            and resolver.get_state(record_job).status == "current"
        ):
            groups["No longer part of this study: the next run removes them"] += record.outputs
    lines += [_format_path_list(heading, paths) for heading, paths in groups.items() if paths]
    return "\n".join(lines if any(groups.values()) else [*lines, "", "Everything is current."])
