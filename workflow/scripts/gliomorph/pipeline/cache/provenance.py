"""`results/run.json`: the inputs, settings, versions and costs of a run."""

import os
import platform
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from statistics import fmean
from typing import Any

from gliomorph import __version__
from gliomorph.core.errors import InputError
from gliomorph.core.files import write_json
from gliomorph.core.saved_model import MANIFEST
from gliomorph.pipeline.cache.checksum_cache import compute_digest
from gliomorph.pipeline.cache.job_records import JobRecord
from gliomorph.pipeline.cache.saved_config import RUN_INFO_PATH, read_run_info
from gliomorph.pipeline.planning.study import Study
from gliomorph.readers.images.dicom.detection import list_source_files
from gliomorph.settings.flattening import flatten_config

RECORDED_PACKAGES = (
    *("snakemake", "torch", "torchdiffeq", "numpy", "scipy", "scikit-image", "nibabel"),
    *("SimpleITK", "pandas", "lifelines", "matplotlib", "safetensors"),
)
SUMMED_COSTS = ("wall_s", "cpu_s", "import_cpu_s", "disk_mb")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".json")
_START_TIME = time.monotonic()
ChecksumFunction = Callable[[str], str | None]


def _get_source_paths(study: Study) -> dict[str, str | None]:
    """Return the paths of the study's `data` and `model`, each None if it is not set."""
    return {
        "data": str(study.source) if study.source else None,
        "model": str(study.model.directory) if study.model else None,
    }


def _collect_input_checksums(study: Study, get_checksum: ChecksumFunction) -> dict[str, str]:
    """Return the checksum of each existing scan file, table and model manifest, by path."""
    paths = [path for scan in study.scans for path in scan.files.values()]
    paths += [str(path) for path in (study.source, study.clinical, *study.grades) if path]
    paths += [str(study.model.directory / MANIFEST)] if study.model else []
    if features_path := study.settings.features:
        paths.append(os.path.realpath(os.path.expanduser(features_path)))
    checksums = {path: str(get_checksum(path)) for path in paths if os.path.isfile(path)}
    for scan in study.scans:  # One digest per DICOM directory: file names can identify a patient.
        for path in filter(os.path.isdir, scan.files.values()):
            file_checksums = map(get_checksum, list_source_files(path))
            checksums[path] = compute_digest(sorted(map(str, file_checksums)))
    return checksums


def _has_moved(run_info: Mapping[str, Any], key: str, checksums: Mapping[str, str]) -> bool:
    """Return True if `checksums` include the files of `key` ("data" or "model") in `run_info`.

    A copy must contain every scan. If the original path no longer exists, over half are sufficient.
    """
    old_path, recorded_checksums = run_info["source"][key], run_info["sha256"]
    if key == "model":
        paths = [f"{old_path}/{MANIFEST}"]
    else:  # The tables may have been edited, as a sample sheet is when its scans move.
        paths = [
            path for path in recorded_checksums if not path.lower().endswith(TABLE_SUFFIXES)
        ] or [old_path]
    current_checksums = set(checksums.values())
    matched_fraction = fmean(recorded_checksums.get(path) in current_checksums for path in paths)
    return bool(old_path) and (
        matched_fraction == 1 or (matched_fraction > 0.5 and not os.path.exists(old_path))
    )


def validate_source(study: Study, get_checksum: ChecksumFunction) -> None:
    """Raise InputError if `results/` was made from other data or another model than `study`.

    This prevents a command without `data=` from replacing real results with synthetic ones.
    """
    if study.model and study.model.directory.is_relative_to(RUN_INFO_PATH.parent.resolve()):
        raise InputError(
            f"Scoring here would overwrite the run that made {study.model.directory}. "
            "Pass another directory to --out (snakemake: --directory, with absolute paths)."
        )
    run_info, new_source = read_run_info(), _get_source_paths(study)
    if not run_info or (old_source := run_info["source"]) == new_source:
        return
    checksums = _collect_input_checksums(study, get_checksum)
    if all(
        new_source[source_key] == old_source[source_key]
        or (new_source[source_key] and _has_moved(run_info, source_key, checksums))
        for source_key in new_source
    ):
        return

    def format_source(source: dict[str, str | None]) -> str:
        model = f" with the model {source['model']}" if source["model"] else ""
        return f"{source['data'] or 'the synthetic cohort'}{model}"

    config_pairs = " ".join(
        shlex.quote(f"{key}={value}") for key, value in old_source.items() if value
    )
    remedy = f"--config {config_pairs}" if config_pairs else "name no `data` or `model`"
    raise InputError(
        f"{RUN_INFO_PATH.parent.resolve()} holds results for {format_source(old_source)}, "
        f"and this command names {format_source(new_source)}. Nothing was changed.\n"
        f"  To continue that run: {remedy}\n"
        "  To start another run: pass a new directory to --out (snakemake: --directory)\n"
        f"  To replace it: delete {RUN_INFO_PATH.resolve()}"
    )


def summarise_job_costs(records: Iterable[JobRecord]) -> dict[str, dict[str, Any]]:
    """Return, per rule in `records`, the job count, summed costs, peak memory and devices."""
    costs_by_rule: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for record in records:
        if record.costs:
            costs_by_rule[record.rule].append(record.costs)
    return {
        rule: {
            "jobs": len(jobs),
            **{name: round(sum(job[name] for job in jobs), 2) for name in SUMMED_COSTS},
            "peak_mb": max(job["peak_mb"] for job in jobs),
            "devices": sorted({job.get("device", "cpu") for job in jobs}),
        }
        for rule, jobs in costs_by_rule.items()
    }


def collect_job_versions(records: Iterable[JobRecord]) -> dict[str, list[str]]:
    """Return, per library, the versions under which the jobs of `records` ran."""
    versions: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for library, library_version in record.versions.items():
            versions[library].add(library_version)
    return {library: sorted(versions[library]) for library in sorted(versions)}


def is_from_other_release(run_info: Mapping[str, Any]) -> bool:
    """Return True if `run_info` is the contents of a `run.json` that another release wrote."""
    return bool(run_info) and (
        "job_versions" not in run_info or run_info["versions"]["gliomorph"] != __version__
    )


def _get_package_version(package: str) -> str | None:
    """Return the installed version of `package`, or None if it is not installed."""
    try:
        return version(package)
    except PackageNotFoundError:  # Under `--sdm conda`, the jobs' environment has it.
        return None


def describe_study(
    study: Study, overrides: Mapping[str, Any], get_checksum: ChecksumFunction
) -> dict[str, Any]:
    """Return the keys of `run.json` that identify `study`: source, settings and checksums."""
    return {
        "source": _get_source_paths(study),
        "config": study.settings.model_dump(mode="json"),
        "chosen": sorted(flatten_config(overrides)),
        "sha256": _collect_input_checksums(study, get_checksum),
    }


def write_run_info(
    description: Mapping[str, Any], records: Collection[JobRecord], finished: bool
) -> None:
    """Write `run.json`: `description`, library versions, and the costs of the jobs in `records`."""
    run_info = {
        "finished": finished,
        **description,
        "versions": {"gliomorph": __version__, "python": platform.python_version()}
        | {package: _get_package_version(package) for package in RECORDED_PACKAGES},
        "job_versions": collect_job_versions(records),
        "rules": summarise_job_costs(records),
        "last_command": {
            "wall_s": round(time.monotonic() - _START_TIME, 2),
            "cpu_s": round(sum(os.times()[:4]), 2),  # Snakemake's own, and its local jobs'.
        },
    }
    write_json(RUN_INFO_PATH, run_info)
