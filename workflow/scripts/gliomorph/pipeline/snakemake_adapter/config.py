"""The config sources and deployment method of a command, as Snakemake parses them."""

import json
import os
from pathlib import Path
from typing import Any

from snakemake.cli import parse_config
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

from gliomorph.core.errors import InputError
from gliomorph.pipeline.cache.saved_config import CONFIGFILE_KEYS_VARIABLE
from gliomorph.settings.flattening import flatten_config


def read_configfile(path: str | Path) -> dict[str, Any]:
    """Return the dotted keys and values of the --configfile at `path`."""
    try:
        return flatten_config(load_configfile(path))
    except (WorkflowError, ValueError) as error:
        raise InputError(f"Cannot use {path}. {error}") from None


def parse_config_pair(pair: str) -> dict[str, Any]:
    """Return the dotted keys and values of one KEY=VALUE argument of --config."""
    try:
        return flatten_config(parse_config([pair]))
    except ValueError:
        raise InputError(f"Cannot read {pair}. Write nested keys as 'ode={{seed: 3}}'.") from None


def get_overrides(workflow: Any) -> dict[str, Any]:
    """Return the nested values that --configfile and --config set."""
    return workflow.config_settings.overwrite_config


def get_configfile_keys(workflow: Any) -> list[str] | None:
    """Return the dotted keys whose values come from --configfile, or None without that option."""
    if keys := os.getenv(CONFIGFILE_KEYS_VARIABLE):
        return json.loads(keys)
    if not workflow.config_settings.configfiles:
        return None
    argument_keys = flatten_config(workflow.config_settings.config or {})
    return sorted(flatten_config(get_overrides(workflow)).keys() - argument_keys.keys())


def is_conda_enabled(workflow: Any) -> bool:
    return DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
