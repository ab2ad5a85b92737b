"""Job records: which files each job wrote, and from what. Only recorded files are managed.

`results/outdated/` and each directory in `results/kept/` have the layout of `results/`, including
records.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gliomorph.core.files import read_json, write_json
from gliomorph.pipeline.cache.checksum_cache import compute_digest
from gliomorph.pipeline.snakemake_adapter.state_files import DIRECTORY_MARKER, list_recorded_outputs

RESULTS_DIRECTORY = Path("results")
OUTDATED_DIRECTORY, KEPT_DIRECTORY = RESULTS_DIRECTORY / "outdated", RESULTS_DIRECTORY / "kept"
RECORDS_DIRECTORY_NAME = ".digests"
FORCED_RULES_VARIABLE = "GLIOMORPH_FORCED"  # Lists the rules that must not reuse kept weights.
WORK_PREFIX, MODEL_PREFIX, LATENTS_PREFIX = "results/work/", "results/model", "results/latents/"


@dataclass(frozen=True)
class JobRecord:
    """The stored description of one job. All fields after the first two are its JSON keys."""

    name: str  # The rule and its wildcards, from `format_record_name`.
    directory: Path = RESULTS_DIRECTORY
    wildcards: dict[str, str] | None = None  # None if corrupt, or from an early version.
    outputs: dict[str, str | None] = field(default_factory=dict)  # Checksums, once it has finished.
    logs: list[str] = field(default_factory=list)
    digest: str | None = None  # Of everything that the job depends on. None until it has finished.
    code: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: str = ""  # `hash_checksums` of the inputs that other jobs produced.
    seen: str = ""  # For a training job: the digest of only the data that it used.
    error: str = ""
    notes: list[str] = field(default_factory=list)
    costs: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)  # Of the libraries that it had loaded.

    @property
    def rule(self) -> str:
        return self.name.partition("/")[0]

    @property
    def path(self) -> Path:
        return self.directory / RECORDS_DIRECTORY_NAME / f"{self.name}.json"

    def locate_output(self, output: str) -> str:
        """Return the location of `output`, a path in `results/`, within this record's directory."""
        return f"{self.directory}{output.removeprefix(RESULTS_DIRECTORY.name)}"

    def write_file(self) -> None:
        write_json(self.path, {name: getattr(self, name) for name in _JSON_KEYS})


_JSON_KEYS = [item.name for item in fields(JobRecord)[2:]]


def format_record_name(rule_name: str, wildcards: Mapping[str, str]) -> str:
    """Return `rule_name/VALUES`, with the wildcard values sorted by key, or `rule_name/job`."""
    values = ".".join(value for _, value in sorted(wildcards.items()))
    return f"{rule_name}/{values.replace('/', '+2F') or 'job'}"


def read_record(name: str, directory: Path = RESULTS_DIRECTORY) -> JobRecord:
    """Return the record `name` in `directory`. If it is missing or corrupt, return an empty one."""
    try:
        values = read_json(f"{directory}/{RECORDS_DIRECTORY_NAME}/{name}.json")
        return JobRecord(
            name, directory, **{key: values[key] for key in _JSON_KEYS if key in values}
        )
    except (OSError, ValueError, TypeError):
        return JobRecord(name, directory)


def read_records(directory: Path = RESULTS_DIRECTORY, rule_name: str = "*") -> dict[str, JobRecord]:
    """Return the records in `directory`, by name, of the rules that match the glob `rule_name`."""
    paths = sorted((directory / RECORDS_DIRECTORY_NAME).glob(f"{rule_name}/[!.]*.json"))
    names = [f"{path.parent.name}/{path.stem}" for path in paths]
    return {name: read_record(name, directory) for name in names}


def read_kept_records(rule_name: str = "*") -> list[JobRecord]:
    """Return the records in `results/kept/` that match the glob `rule_name`, newest first."""
    directories = sorted(KEPT_DIRECTORY.glob("*"), reverse=True)
    return [
        record
        for directory in directories
        for record in read_records(directory, rule_name).values()
    ]


def collect_unlisted_outputs(records: Iterable[JobRecord]) -> JobRecord:
    """Return a record of the results that are in Snakemake's metadata but not in `records`.

    Early versions wrote no output lists, so their results are found only this way.
    """
    unlisted_paths = list_recorded_outputs() - {
        path for record in records for path in record.outputs
    }
    return JobRecord("unlisted", outputs=dict.fromkeys(sorted(filter(is_result, unlisted_paths))))


def iter_files(paths: Iterable[str]) -> Iterator[str]:
    """Yield each of `paths` that is a file, and all files below each that is a directory."""
    for path in paths:
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path):
            files = filter(Path.is_file, Path(path).rglob("*"))
            yield from sorted(str(file) for file in files if file.name != DIRECTORY_MARKER)


def is_result(path: str) -> bool:
    return path.startswith(f"{RESULTS_DIRECTORY.name}/")


def contains_weights(outputs: Iterable[str]) -> bool:
    """Return True if `outputs` include weights or model files, which are never deleted."""
    return any(
        path.endswith(".safetensors") or f"{path}/".startswith(f"{MODEL_PREFIX}/")
        for path in outputs
    )


def hash_checksums(checksums: Mapping[str, str | None]) -> str:
    """Return a digest of `checksums`, a mapping from path to checksum, independent of its order."""
    return compute_digest(sorted(checksums.items()))
