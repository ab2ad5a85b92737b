"""The graph of a study's jobs, each with a digest of everything that its result depends on.

A digest covers the job's code, its parameters, the contents of its raw inputs, and the digests of
its dependencies. It contains no absolute path or timestamp, so data and results can be moved.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args

from pydantic import BaseModel

from gliomorph.pipeline.cache.checksum_cache import ChecksumCache, compute_digest, read_signature
from gliomorph.pipeline.cache.code_hash import SCRIPTS_DIRECTORY, CodeHasher
from gliomorph.pipeline.cache.job_records import (
    JobRecord,
    contains_weights,
    format_record_name,
    is_result,
)
from gliomorph.settings import Settings

SCALAR_TYPES = (str, int, float, type(None))
UNHASHED_PARAMS = ("device", "checkpoint_seconds", "caption", "after")  # Cannot affect outputs.


@dataclass(frozen=True, eq=False)
class RuleSpec:
    """A built-in Snakemake rule, without Snakemake's types."""

    name: str
    stage: str
    script: Path | None  # None for a target.
    inputs: list[Any]  # Patterns, and functions of the wildcards.
    params: dict[str, Any]
    outputs: dict[str, re.Pattern[str]]
    wildcards: list[str]


class JobNode:
    """A rule with values for its wildcards. Its properties are evaluated lazily."""

    def __init__(self, graph: "JobGraph", rule: RuleSpec, wildcards: Mapping[str, str]) -> None:
        self.graph, self.rule, self.wildcards = graph, rule, dict(wildcards)
        self.name = format_record_name(rule.name, wildcards)
        self.outputs = [pattern.format_map(wildcards) for pattern in rule.outputs]
        self.has_weights = contains_weights(self.outputs)

    def _substitute_wildcards(self, pattern: str) -> str:
        """Return `pattern` with each wildcard, and its regex constraint if any, substituted."""
        return re.sub(r"\{(\w+)(,[^}]*)?\}", lambda match: self.wildcards[match[1]], pattern)

    @cached_property
    def inputs(self) -> list[str]:
        wildcards = SimpleNamespace(**self.wildcards)
        items = [
            item(wildcards) if callable(item) else self._substitute_wildcards(str(item))
            for item in self.rule.inputs
        ]
        return list(_flatten_paths(items))

    @cached_property
    def dependencies(self) -> list["JobNode"]:
        """The jobs that produce this job's inputs."""
        return list(dict.fromkeys(filter(None, map(self.graph.find_producer, self.inputs))))

    @cached_property
    def params(self) -> dict[str, Any]:
        """The evaluated parameters that can affect the outputs."""
        wildcards, declared = SimpleNamespace(**self.wildcards), self.rule.params.items()
        return {
            key: value(wildcards) if callable(value) else value
            for key, value in declared
            if key not in UNHASHED_PARAMS
        }

    @cached_property
    def code_roots(self) -> list[Path]:
        """The script, its `sources`, and the modules that define its settings and parameters."""
        assert self.rule.script
        sources = [SCRIPTS_DIRECTORY / path for path in self.params.get("sources", [])]
        classes = set(_find_classes(self.params))
        for key in self.params.get("settings", {}):
            annotation = Settings.model_fields[key].annotation
            classes |= {c for c in (annotation, *get_args(annotation)) if isinstance(c, type)}
        modules = {_get_class_file(c) for c in classes if c.__module__.startswith("gliomorph.")}
        return [self.rule.script, *sources, *sorted(modules)]

    @cached_property
    def code_hash(self) -> str:
        return self.graph.code_hasher.hash_code(*self.code_roots)

    @cached_property
    def raw_checksums(self) -> dict[str, str | None]:
        """The checksum of each input that no job produces, by path. None if it is missing."""
        return {
            p: self.graph.get_checksum(p) for p in self.inputs if not self.graph.find_producer(p)
        }

    @cached_property
    def definition_digest(self) -> str:
        """The digest of the code, parameters and output paths, without the inputs."""
        return compute_digest(
            [self.code_hash, _normalise_param(self.params, self.raw_checksums), self.outputs]
        )

    @cached_property
    def digest(self) -> str:
        """The digest of the definition, the raw inputs and all upstream jobs."""
        return compute_digest(
            [
                self.definition_digest,
                [*self.raw_checksums.values()],
                [job.digest for job in self.dependencies],
            ]
        )


def _flatten_paths(item: Any) -> Iterator[str]:
    """Yield each path in `item`: a path, or nested lists and mappings of paths."""
    if isinstance(item, (str, os.PathLike)):
        yield str(item)
    else:
        for part in item.values() if isinstance(item, Mapping) else item:
            yield from _flatten_paths(part)


@cache
def _get_class_file(cls: type) -> Path:
    return Path(inspect.getfile(cls))


def _find_classes(value: Any) -> Iterator[type]:
    """Yield the class of each object in `value`. Unpickling a parameter imports its module."""
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), SCALAR_TYPES):
            continue
        yield type(item)
        if isinstance(item, (list, tuple, set, frozenset)):
            pending += item
        elif isinstance(item, (dict, Mapping)):  # The test for dict is much the faster.
            pending += item.values()
        elif isinstance(item, BaseModel) or is_dataclass(item):
            pending += vars(item).values()


def _normalise_param(value: Any, raw_checksums: Mapping[str, str | None]) -> Any:
    """Return the parameter `value` as plain containers, independent of file locations.

    An absolute path is replaced by its checksum in `raw_checksums`, or else by its base name.
    """
    if isinstance(value, str):
        return (
            raw_checksums.get(value) or os.path.basename(value) if value.startswith("/") else value
        )
    if isinstance(value, SCALAR_TYPES):
        return value
    if isinstance(value, Mapping):
        return {
            _normalise_param(key, raw_checksums): _normalise_param(item, raw_checksums)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [_normalise_param(item, raw_checksums) for item in value]
    if isinstance(value, BaseModel) or is_dataclass(value):
        return _normalise_param(vars(value), raw_checksums)
    if isinstance(value, set | frozenset):
        return _normalise_param(sorted(value), raw_checksums)
    return _normalise_param(str(value), raw_checksums)


class JobGraph:
    """Creates the jobs of `rules` on demand, and maps output paths to them."""

    def __init__(self, rules: Iterable[RuleSpec], checksum_cache: ChecksumCache) -> None:
        self.rules = {rule.name: rule for rule in rules}
        self.checksum_cache, self.code_hasher = checksum_cache, CodeHasher()
        self._output_patterns = [
            (output.partition("{")[0], pattern, rule)
            for rule in self.rules.values()
            for output, pattern in rule.outputs.items()
        ]
        self._jobs: dict[str, JobNode] = {}
        self._producers: dict[str, JobNode | None] = {}
        self._checksums: dict[str, str | None] = {}
        self.signatures: dict[str, str | None] = {}  # Each is read just before its checksum.

    def get_checksum(self, path: str) -> str | None:
        """Return the checksum that the raw input `path` had at the first call for it."""
        if path not in self._checksums:
            self.signatures[path] = read_signature(path)
            self._checksums[path] = self.checksum_cache.get_checksum(path)
        return self._checksums[path]

    def get_job(self, rule_name: str, wildcards: Mapping[str, str]) -> JobNode:
        """Return the unique job of the rule `rule_name` with `wildcards`."""
        if (name := format_record_name(rule_name, wildcards)) not in self._jobs:
            self._jobs[name] = JobNode(self, self.rules[rule_name], wildcards)
        return self._jobs[name]

    def find_producer(self, path: str) -> JobNode | None:
        """Return the job that writes `path`, or None if `path` is a raw input."""
        if path not in self._producers:
            self._producers[path] = None
            for prefix, pattern, rule in self._output_patterns if is_result(path) else []:
                if path.startswith(prefix) and (match := pattern.match(path)):
                    job = self.get_job(rule.name, match.groupdict())
                    self._producers |= dict.fromkeys(job.outputs, job)
                    break
        return self._producers[path]

    def find_job_for_record(self, record: JobRecord) -> JobNode | None:
        """Return the job with the rule and wildcards of `record`, or None if no rule matches."""
        if not (rule := self.rules.get(record.rule)) or not rule.script:
            return None
        values = record.name.partition("/")[2].split(".", len(rule.wildcards) - 1)
        wildcards = record.wildcards or dict(zip(rule.wildcards, values, strict=False))
        return self.get_job(rule.name, wildcards) if sorted(wildcards) == rule.wildcards else None

    def is_runnable(self, job: JobNode) -> bool:
        """Return True if this study can run `job`.

        A job of a removed subject fails its wildcard constraints, or its rule's input functions.
        """
        patterns = job.rule.outputs.values()
        if not all(
            pattern.match(path) for pattern, path in zip(patterns, job.outputs, strict=True)
        ):
            return False
        return _call_or_default(lambda: job.digest, "") != ""

    def list_required_jobs(self, *targets: str) -> list[JobNode]:
        """Return the jobs that the rules `targets` need, dependencies first.

        A target that this study does not support contributes no jobs.
        """
        required_jobs: dict[JobNode, None] = {}

        def visit_dependencies(job: JobNode) -> None:
            for dependency in job.dependencies:
                if dependency not in required_jobs:
                    visit_dependencies(dependency)
                    required_jobs[dependency] = None

        for target in targets:
            if _call_or_default(lambda: self.get_job(target, {}).inputs, None):  # noqa: B023
                visit_dependencies(self.get_job(target, {}))
        return list(required_jobs)

    @cached_property
    def required_job_names(self) -> set[str]:
        """The names of the jobs that any target needs."""
        targets = [name for name, rule in self.rules.items() if not rule.script]
        return {job.name for job in self.list_required_jobs(*targets)}


def _call_or_default(compute: Callable[[], Any], default: Any) -> Any:
    """Return `compute()`, or `default` if a rule's function rejects the wildcards or the study."""
    try:
        return compute()
    except (LookupError, SystemExit):
        return default
