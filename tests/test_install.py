"""The installed command, outside the checkout."""

import os
import re
import shutil
import sys
import tomllib

import pytest
import yaml

from helpers import ROOT, TINY_CONFIG, run_command, write_cohort


@pytest.mark.slow
def test_wheel_from_git_url_runs_in_path_with_spaces(tmp_path):
    source, target, working_directory = (
        tmp_path / "source",
        tmp_path / "site packages",
        tmp_path / "my work",
    )
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "results", "demo"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run_command(["git", *step], cwd=source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    run_command([sys.executable, "-m", "pip", "install", *offline, f"git+{source.as_uri()}"])
    shutil.rmtree(source)
    write_cohort(working_directory / "my scans", [1, 11])

    def run_gliomorph(*argv):
        command = [sys.executable, target / "bin/gliomorph", *argv, "--configfile", TINY_CONFIG]
        return run_command(
            command, cwd=working_directory, env=os.environ | {"PYTHONPATH": str(target)}
        )

    assert "S1\tS1\tempty_region" in run_gliomorph("check", "my scans")
    lines = run_gliomorph("demo", "--cores", "2").splitlines()
    assert lines[-1].startswith("The report is")
    assert len(lines) <= 80
    assert "synthetic data" in (working_directory / "demo/results/report/index.html").read_text()
    assert str(target) in "".join(
        log.read_text() for log in working_directory.glob("demo/.snakemake/log/*")
    )
    run_gliomorph("run", "my scans", "--out", "my results", "shape")
    assert (working_directory / "my results/results/shape.tsv").exists()


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_conda_environment_versions_equal_lock(name):
    lock = tomllib.loads((ROOT / "uv.lock").read_text())
    expected = {package["name"]: package.get("version") for package in lock["package"]}
    expected["python"] = (ROOT / ".python-version").read_text().strip()
    expected["matplotlib-base"] = expected["matplotlib"]
    *conda_pins, pip_section = yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())[
        "dependencies"
    ]
    pins = [pin for pin in conda_pins + pip_section["pip"] if pin != "pip" and pin[0] != "-"]
    actual = dict(re.split("=+", pin) for pin in pins)
    assert {"python", "torch", "numba", "simpleitk"} <= set(actual)
    assert actual == {package: expected[package] for package in actual}


def test_lock_names_only_pypi_hosts():
    hosts = set(re.findall(r"://([^/]+)", (ROOT / "uv.lock").read_text()))
    assert hosts == {"pypi.org", "files.pythonhosted.org"}
