"""The settings that earlier commands set for a study, which later commands inherit."""

import json
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gliomorph.core.files import read_json
from gliomorph.core.saved_model import ADJUSTABLE_KEYS, STORED_SECTIONS
from gliomorph.settings import Settings
from gliomorph.settings.flattening import flatten_config, nest_config

RUN_INFO_PATH = Path("results/run.json")
UNHASHED_SECTIONS = ("device", "checkpoint_seconds", "slurm", "custom")
# The `gliomorph` command merges every setting into one file, so it lists the keys of the user's.
CONFIGFILE_KEYS_VARIABLE = "GLIOMORPH_CONFIGFILE_KEYS"


def format_config_value(value: Any) -> str:
    """Return `value` in the YAML flow syntax that --config parses."""
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(
                f"{format_config_value(key)}: {format_config_value(item)}"
                for key, item in value.items()
            )
            + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(format_config_value, value))}]"
    is_unquoted = (
        isinstance(value, str) and value.replace("/", "_").replace(".", "_").isidentifier()
    )
    return value if is_unquoted else json.dumps(value, ensure_ascii=False)


def format_config_arguments(flat_config: Mapping[str, Any]) -> str:
    """Return the dotted keys and values of `flat_config` as shell-quoted arguments of --config."""
    pairs = nest_config(flat_config).items()
    return shlex.join(
        f"{key}={'' if value is None else format_config_value(value)}" for key, value in pairs
    )


def read_run_info(directory: Path = Path()) -> dict[str, Any]:
    """Return the contents of `results/run.json` in `directory`, or {} if missing or corrupt."""
    try:
        return dict(read_json(directory / RUN_INFO_PATH))
    except (OSError, ValueError):
        return {}


def _is_in_sections(key: str, sections: Iterable[str]) -> bool:
    """Return True if the dotted `key`, or its top-level section, is in `sections`."""
    return key in sections or key.partition(".")[0] in sections


def get_saved_overrides(run_info: Mapping[str, Any]) -> dict[str, Any]:
    """Return the dotted keys and values that commands set, according to `run_info`.

    If `run_info` lists no keys, return those that differ from the defaults. Keys that a saved model
    determines are excluded.
    """
    if not run_info:
        return {}
    config, defaults = (
        flatten_config(run_info["config"]),
        flatten_config(Settings().model_dump(mode="json")),
    )
    valid_keys = [key for key in config if key in defaults or _is_in_sections(key, ["custom"])]
    keys = run_info.get("chosen", [key for key in valid_keys if config[key] != defaults.get(key)])
    if config["model"]:
        keys = [
            key
            for key in keys
            if key in ADJUSTABLE_KEYS or not _is_in_sections(key, STORED_SECTIONS)
        ]
    paths = {key: path for key, path in run_info["source"].items() if path}
    return {key: paths.get(key, config[key]) for key in keys if key in valid_keys}


def find_omitted_overrides(
    run_info: Mapping[str, Any], overrides: Mapping[str, Any], settings: Settings
) -> dict[str, Any]:
    """Return the saved overrides that `overrides` omits and whose values differ in `settings`."""
    flat_overrides, values = (
        flatten_config(overrides),
        flatten_config(settings.model_dump(mode="json")),
    )
    return {
        key: value
        for key, value in get_saved_overrides(run_info).items()
        if key not in flat_overrides
        and not _is_in_sections(key, (*UNHASHED_SECTIONS, "data", "model"))
        and values[key] != value
    }
