"""Conversion between a nested config and dotted keys, such as `ode.seed`."""

from collections.abc import Mapping
from typing import Any

from gliomorph.settings import Settings
from gliomorph.settings.section import SettingsSection

# Keys within these sections merge one by one. Any other value, such as `labels`, is one unit.
SECTIONS = {"custom"} | {
    name
    for name, field in Settings.model_fields.items()
    if isinstance(field.default, SettingsSection)
}


def flatten_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with each of `SECTIONS` replaced by its `section.key` entries."""
    flat_config: dict[str, Any] = {}
    for key, value in config.items():
        if key in SECTIONS and isinstance(value, Mapping):
            flat_config |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat_config[key] = value
    return flat_config


def nest_config(flat_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the inverse of `flatten_config`."""
    config: dict[str, Any] = {}
    for key, value in flat_config.items():
        section, _, name = key.partition(".")
        config[section] = config.get(section, {}) | {name: value} if name else value
    return config
