"""The manual's examples. Workflow commands are planned in full, as dry runs; Python is run."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from gliomorph.cohort.scan import CHANNELS
from gliomorph.cohort.synthetic.dicom_phantoms import write_dicom_phantom
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.files import read_json
from gliomorph.settings import Settings
from helpers import ROOT, run_command, write_cohort, write_subject

PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_code_blocks(language):
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


LINES = "".join(list_code_blocks("sh")).replace("\\\n", "").splitlines()
COMMANDS = dict.fromkeys(shlex.join(shlex.split(line, comments=True)) for line in LINES)


def write_dicom_export(directory):
    directory.mkdir()
    write_dicom_phantom(1, {role: directory / f"{role}.dcm" for role in (*CHANNELS, "mask")}, 4, 0)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name in (
        "Snakefile",
        "Makefile",
        "pyproject.toml",
        "uv.lock",
        ".python-version",
        "workflow",
        "config",
        "profiles",
    ):
        (tmp_path / name).symlink_to(ROOT / name)
    write_cohort(tmp_path / "scans", [1, 2], name="BraTS20_Training_00{}")
    write_cohort(tmp_path / "own", [1, 2])
    write_subject(tmp_path / "new_scans", "BraTS20_Training_400", generate_phantom(3, 4.0, 0))
    write_subject(tmp_path / "mine", "N", generate_phantom(3, 4.0, 0))
    shutil.copytree(ROOT / "tests/data/model-format-1", tmp_path / "study/results/model")
    (tmp_path / "sheet.csv").write_text(
        next(b for b in list_code_blocks("csv") if b.startswith("subject"))
    )
    (tmp_path / "visits.csv").write_text("patient,day,enhancing_ml\nA,0,1\nA,90,2\n")
    (tmp_path / "study.yaml").write_text(next(b for b in list_code_blocks("yaml") if "mine:" in b))
    (tmp_path / "cohort.csv").write_text("ID,OS,Status,Age\nS0,5,dead,50\n")
    (tmp_path / "outcomes.csv").write_text("ID,OS,Status,Age\nBraTS20_Training_000,5,dead,50\n")
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize("line", [line for line in COMMANDS if not line.startswith("source")])
def test_documented_command_dry_run_succeeds(line):
    program, *argv = shlex.split(line)
    if "EXPORT" in argv or "study/draft_sheet.csv" in argv:
        write_dicom_export(Path("EXPORT"))
        shutil.rmtree("study")
        run_command([Path(sys.executable).with_name(program), "check", "EXPORT", "--out", "study"])
        assert len(Path("study/draft_sheet.csv").read_text().splitlines()) == 2
        if "EXPORT" in argv:
            return
    if program == "make":
        assert ".venv/bin/" in run_command(["make", "--dry-run", *argv])
    elif program == "python":
        assert (ROOT / f"{argv[1].replace('.', '/')}.py").exists()
    elif "conda" in argv and not shutil.which("conda"):
        pytest.skip("needs conda")
    elif argv[0] == "check":
        assert "included" in run_command([Path(sys.executable).with_name(program), *argv])
    else:
        assert "Job stats" in run_command(
            [Path(sys.executable).with_name(program), *argv, "--dry-run"]
        )


@pytest.mark.usefixtures("checkout")
def test_documented_python_examples_return_stored_scores():
    namespace = {}
    for block in list_code_blocks("python"):
        exec(block, namespace)
    expected = read_json(ROOT / "tests/data/scores-format-1.json")["3"]
    assert namespace["scores"]["lambda"] == pytest.approx(expected["lambda"], rel=2e-3)
    assert namespace["regions"]["core"]["lambda_direct"] == namespace["shape"]["lambda_direct"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_links_and_config_keys_exist(page):
    text, settings = page.read_text(encoding="utf-8"), Settings().model_dump()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for section, key in re.findall(r"`(\w+)\.(\w+)`", text):
        if isinstance(settings.get(section), dict) and key not in ("tsv", "safetensors", "smk"):
            assert key in settings[section]
