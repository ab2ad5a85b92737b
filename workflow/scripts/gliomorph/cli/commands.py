"""The subcommands of `gliomorph`. Only `run` and `demo` write to a study's directory."""

import json
import os
import re
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from gliomorph.cohort.discovery.sample_sheet_draft import DicomExportError, UnknownLayoutError
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.core.errors import InputError
from gliomorph.core.files import copy_file, write_text
from gliomorph.pipeline.cache.job_records import RESULTS_DIRECTORY
from gliomorph.pipeline.cache.saved_config import (
    CONFIGFILE_KEYS_VARIABLE,
    RUN_INFO_PATH,
    format_config_arguments,
    get_saved_overrides,
    read_run_info,
)
from gliomorph.pipeline.runtime.status_report import STATUS_VARIABLE, describe_directory
from gliomorph.pipeline.snakemake_adapter.config import parse_config_pair, read_configfile
from gliomorph.pipeline.snakemake_adapter.runner import SnakemakeResult, run_snakemake
from gliomorph.pipeline.snakemake_adapter.state_files import (
    INCOMPLETE_DIRECTORY,
    METADATA_DIRECTORY,
    STATE_DIRECTORY,
)
from gliomorph.settings import parse_settings
from gliomorph.settings.flattening import nest_config

PATH_KEYS = ("data", "clinical", "features", "model")
DRY_RUN_PATTERN = re.compile("--dry-?run|-[fFkpq]*n[fFkpq]*")
SKIPPED_INPUTS_TABLE = "tables/unused.tsv"
REPORT_PATH = "results/report/index.html"
FINDINGS_PATHS = ("results/report/findings.txt", "results/findings.txt")  # At most one exists.


@dataclass(frozen=True)
class CommandRequest:
    """The parsed command line of one subcommand."""

    data: str | None
    output_directory: Path | None
    configfiles: list[str]  # The values of --configfile.
    config_pairs: list[str]  # The KEY=VALUE arguments of --config.
    snakemake_arguments: list[str]  # Passed to Snakemake unchanged.


def _read_configfiles(request: CommandRequest) -> dict[str, Any]:
    """Return the dotted keys and values of all --configfile files. A later file takes priority."""
    return {
        key: value for path in request.configfiles for key, value in read_configfile(path).items()
    }


def _parse_arguments(request: CommandRequest) -> dict[str, Any]:
    """Return the dotted keys and values of --config and the data argument.

    Paths are resolved against the current directory, not the study's directory.
    """
    overrides: dict[str, Any] = {}
    for pair in request.config_pairs + ([f"data={request.data}"] if request.data else []):
        key, _, value = pair.partition("=")
        if key in PATH_KEYS:
            overrides[key] = os.path.abspath(os.path.expanduser(value)) if value else None
        else:
            overrides |= parse_config_pair(pair)
    return overrides


def parse_overrides(request: CommandRequest) -> dict[str, Any]:
    """Return the dotted keys and values that `request` sets. --config overrides --configfile."""
    return _read_configfiles(request) | _parse_arguments(request)


def _list_configfile_keys(request: CommandRequest) -> list[str]:
    """Return the keys whose values come from this command's --configfile, or an earlier one's."""
    if request.configfiles or not request.output_directory:
        keys = list(_read_configfiles(request))
    else:
        keys = read_run_info(request.output_directory).get("configfile_keys", [])
    return sorted(set(keys) - _parse_arguments(request).keys())


def _read_saved_overrides(study_directory: Path | None, request: CommandRequest) -> dict[str, Any]:
    """Return the dotted keys and values that earlier commands set in `study_directory`.

    Paths are made absolute, because Snakemake may run in another directory. If `request` has a
    --configfile, only `data` is returned: that file states all settings, as in a new directory.
    """
    settings = get_saved_overrides(read_run_info(study_directory)) if study_directory else {}
    if request.configfiles:
        settings = {key: value for key, value in settings.items() if key == "data"}
    for key in filter(settings.get, PATH_KEYS):
        settings[key] = os.path.join(study_directory or "", os.path.expanduser(settings[key]))
    return settings


def _run_workflow(
    request: CommandRequest,
    settings: dict[str, Any],
    work_directory: Path,
    *extra_arguments: str,
    **options: Any,
) -> SnakemakeResult:
    """Run Snakemake in `work_directory`, with `extra_arguments` before those of `request`.

    The dotted `settings` are passed in a file in `work_directory`, where cluster jobs can read it.
    `options` are passed to `run_snakemake`.
    """
    config_path = work_directory / STATE_DIRECTORY / f"gliomorph-{os.getpid()}.json"
    write_text(config_path, json.dumps(nest_config(settings), default=str))  # str: for YAML dates.
    os.environ[CONFIGFILE_KEYS_VARIABLE] = json.dumps(_list_configfile_keys(request))
    try:
        location_arguments = ["--directory", str(work_directory), "--configfile", str(config_path)]
        return run_snakemake(
            [*extra_arguments, *request.snakemake_arguments, *location_arguments], **options
        )
    finally:
        config_path.unlink()


@contextmanager
def _create_scratch_directory(study_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary directory with a symlink to the `results/` of `study_directory`, if any."""
    with tempfile.TemporaryDirectory(prefix="gliomorph-") as directory:
        if study_directory and (study_directory / RESULTS_DIRECTORY).is_dir():
            (directory / RESULTS_DIRECTORY).symlink_to(study_directory / RESULTS_DIRECTORY)
        yield Path(directory)


def _link_custom_files(study_directory: Path, scratch_directory: Path) -> None:
    """Symlink the study's files and Snakemake metadata, which a dry run of users' rules reads."""
    (scratch_directory / STATE_DIRECTORY).mkdir()
    names = [path.relative_to(study_directory) for path in study_directory.glob("*")]
    for name in (*names, METADATA_DIRECTORY, INCOMPLETE_DIRECTORY):
        if (study_directory / name).exists() and not (scratch_directory / name).exists():
            (scratch_directory / name).symlink_to(study_directory / name)


def _raise_on_failure(result: SnakemakeResult) -> None:
    if result.error:
        raise InputError(result.error)


def _print_results(output_directory: Path) -> None:
    """Print the findings and the path of the report. A stale report has already been archived."""
    width = os.get_terminal_size().columns if os.isatty(1) else sys.maxsize
    for path in filter(Path.exists, (output_directory / name for name in FINDINGS_PATHS)):
        for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
            print(textwrap.fill(f"- {line}", width, subsequent_indent="  "))
    has_report = (output_directory / REPORT_PATH).exists()
    print(
        f"The report is {output_directory / REPORT_PATH}"
        if has_report
        else f"The results are in {output_directory / RESULTS_DIRECTORY}"
    )


def run_study(request: CommandRequest, preset_paths: Sequence[Path] = ()) -> None:
    """Run the workflow in `request.output_directory`, and print its findings.

    Settings come from the config files `preset_paths`, earlier commands and `request`, in
    increasing priority. A dry run writes to a temporary directory only. Raise InputError if the
    run fails.
    """
    assert request.output_directory
    output_directory, overrides, saved_overrides = (
        request.output_directory,
        parse_overrides(request),
        _read_saved_overrides(request.output_directory, request),
    )
    saved_overrides.pop("data", None)  # Without a data argument, the cohort is synthetic.
    preset = {k: v for path in preset_paths for k, v in read_configfile(path).items()}
    if inherited := {
        k: v for k, v in saved_overrides.items() if k not in overrides and preset.get(k) != v
    }:
        print(
            f"Continuing with this study's settings: {format_config_arguments(inherited)}",
            flush=True,
        )
    settings = preset | saved_overrides | overrides
    if any(map(DRY_RUN_PATTERN.fullmatch, request.snakemake_arguments)):
        paths = {
            key: str(output_directory / settings[key]) for key in filter(settings.get, PATH_KEYS)
        }
        with _create_scratch_directory(output_directory) as scratch_directory:
            _link_custom_files(output_directory, scratch_directory)
            return _raise_on_failure(
                _run_workflow(request, settings | paths, scratch_directory, log_path=None)
            )
    log_path = (
        output_directory
        / STATE_DIRECTORY
        / "log"
        / f"{datetime.now():%Y-%m-%dT%H%M%S.%f}.gliomorph.log"
    )
    is_verbose = "--verbose" in request.snakemake_arguments
    result = _run_workflow(
        request, settings, output_directory, log_path=None if is_verbose else log_path
    )
    if result.job_count and not is_verbose:
        print(f"The full log is {log_path}", flush=True)
    _raise_on_failure(result)
    if not result.is_executed:  # For --unlock or --report, Snakemake's log is the output.
        return print("" if is_verbose else log_path.read_text(errors="replace"), end="")
    if not result.job_count:
        print("Nothing to be done: what you asked for is current.")
    return _print_results(output_directory)


def _write_draft_sheet(settings: dict[str, Any], directory: Path) -> bool:
    """Write a draft sample sheet to a new file in `directory` if the data's layout is unknown.

    Return True for a DICOM export, for which the draft is the expected result of a check.
    """
    try:
        find_scans(Path(settings["data"]), parse_settings(nest_config(settings)))
    except UnknownLayoutError as error:
        try:
            if message := error.write_draft(directory):
                print(message, flush=True)
        except OSError as cause:
            raise InputError(f"Cannot write the draft in {directory}: {cause.strerror}.") from None
        return isinstance(error, DicomExportError)
    except (InputError, OSError, RecursionError):  # The run has reported these.
        pass
    return False


def check_inputs(request: CommandRequest) -> None:
    """Check every input in a temporary directory, and print the cohort tables.

    If `request.output_directory` holds a study, its settings are used and it is not modified.
    Otherwise the tables are copied there. Raise InputError if a check fails.
    """
    table_directory = (
        request.output_directory
        if request.output_directory and not (request.output_directory / RUN_INFO_PATH).exists()
        else None
    )
    settings = _read_saved_overrides(request.output_directory, request) | parse_overrides(request)
    if settings.get("segmentation.command"):  # Its masks would be discarded with the directory.
        print("`segmentation.command` is not run by this command, only by `gliomorph run`.")
        settings["segmentation.command"] = []
    with _create_scratch_directory() as scratch_directory:
        result = _run_workflow(
            request,
            settings,
            scratch_directory,
            "--keep-going",
            "cohort",
            log_path=scratch_directory / "log",
            show_progress=os.isatty(2),
        )
        for name in ("cohort.tsv", SKIPPED_INPUTS_TABLE, "cohort_summary.txt", "findings.txt"):
            if (path := scratch_directory / RESULTS_DIRECTORY / name).exists():
                text = path.read_text(encoding="utf-8")
                if name != SKIPPED_INPUTS_TABLE or (not table_directory and text.count("\n") > 1):
                    print(text, end="")
                if table_directory:
                    copy_file(path, table_directory / RESULTS_DIRECTORY / name)
    draft_directory = table_directory or Path.cwd()
    if result.error and settings.get("data") and _write_draft_sheet(settings, draft_directory):
        return
    _raise_on_failure(result)


def print_status(request: CommandRequest) -> None:
    """Print which results in `request.output_directory` are current, out of date or missing.

    With --config, the results are compared with those settings. The study is not modified.
    """
    assert request.output_directory
    study_directory = request.output_directory
    if (
        study_directory.name == RESULTS_DIRECTORY.name
        and (study_directory / RUN_INFO_PATH.name).exists()
    ):
        study_directory = study_directory.parent
    if not (run_info := read_run_info(study_directory)):
        raise InputError(
            f"{study_directory} has no readable {RUN_INFO_PATH}. Pass the --out directory of a run."
        )
    print(*describe_directory(run_info, study_directory), "", sep="\n", flush=True)
    os.environ[STATUS_VARIABLE] = "1"
    with _create_scratch_directory(study_directory) as scratch_directory:
        settings = _read_saved_overrides(study_directory, request) | parse_overrides(request)
        result = _run_workflow(
            request, settings, scratch_directory, log_path=scratch_directory / "log"
        )
    if result.error:
        if "chosen" not in run_info:
            print("Out of date: all results, which an earlier version made. The model is kept.")
        print(f"The study cannot be compared with its data:\n{result.error}")
        if (data := run_info["source"]["data"]) and not os.path.exists(data):
            print(f"If they have moved: gliomorph status {study_directory} --config data=NEW_PATH")
