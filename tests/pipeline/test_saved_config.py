"""The settings that later commands inherit, and their command-line form."""

import subprocess

from snakemake.cli import parse_config

from gliomorph.pipeline.cache.saved_config import format_config_arguments, get_saved_overrides
from gliomorph.settings import Settings, parse_settings
from gliomorph.settings.flattening import flatten_config


def test_format_config_arguments_through_shell_round_trips():
    expected = {
        "clinical": "/data/my table, v2.csv",
        "labels": {"enhancing": [3], "necrosis": [1], "oedema": [2], "ignore": []},
        "layout": None,
        "seed": 3,
        "preprocess.n4": False,
        "ode.learning_rate": 1e-05,
        "statistics.subgroup": {"Extent: of, resection": ["GTR", "a b"]},
    }
    text = subprocess.check_output(
        f"printf '%s\\n' {format_config_arguments(expected)}", shell=True, text=True
    )
    actual = flatten_config(parse_settings(parse_config(text.splitlines())).model_dump(mode="json"))
    assert {key: actual[key] for key in expected} == expected


def test_get_saved_overrides_with_model_excludes_its_settings():
    changes = {"model": "m", "seed": 4, "estimator": "paper", "lyapunov": {"band": 0.5, "steps": 8}}
    config = Settings().apply_overrides(changes).model_dump(mode="json")
    run_info = {"source": {"data": None, "model": "/m"}, "config": config}
    assert get_saved_overrides(run_info) == {
        "model": "/m",
        "estimator": "paper",
        "lyapunov.band": 0.5,
    }
