import json

import pytest
import yaml

from gliomorph.core.errors import InputError
from gliomorph.core.files import write_atomically
from gliomorph.settings import Settings, parse_partial_settings, parse_settings, select_settings
from helpers import ROOT


def test_config_file_values_equal_defaults():
    actual = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    assert actual == Settings().model_dump(mode="json")


def test_schema_file_equals_model_schema():
    actual = json.loads((ROOT / "workflow/schemas/config.schema.json").read_text())
    assert actual == Settings.model_json_schema(), "run `make schema`"


def test_parse_settings_invalid_config_lists_every_error():
    with pytest.raises(InputError) as raised:
        parse_settings({"sed": 1, "ode": {"epoch": 3, "members": 0}, "preprocess": {"grid": 100}})
    for message in ("sed: unknown key", "ode.epoch: unknown key", "ode.members", "preprocess.grid"):
        assert message in str(raised.value)


def test_parse_settings_string_values_are_coerced():
    settings = parse_settings({"data": 2020, "ode": {"seed": "3"}, "preprocess": {"n4": "false"}})
    assert (settings.data, settings.ode.seed, settings.preprocess.n4) == ("2020", 3, False)


def test_parse_partial_settings_undeclared_key_raises_attribute_error():
    settings = parse_partial_settings(select_settings(Settings(seed=4), "seed", "lyapunov.steps"))
    assert (settings.seed, settings.lyapunov.steps) == (4, 256)
    for read in (lambda: settings.ode, lambda: settings.lyapunov.band):
        with pytest.raises(AttributeError):
            read()
    assert Settings().lyapunov.band == 0.01


def test_write_atomically_full_disk_preserves_old_file(tmp_path):
    (tmp_path / "table").write_text("old")
    with (
        pytest.raises(OSError, match="No space"),
        write_atomically(tmp_path / "table") as temporary_path,
    ):
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"table": "old"}
