"""The `gliomorph` command on a study of masks loses no file and keeps no stale result."""

import os
import shutil
import time

import pytest

from cli_helpers import read_directory, run_gliomorph, take_snapshot
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.files import read_json
from gliomorph.core.saved_model import open_model
from gliomorph.core.tables import read_table
from helpers import ROOT, TINY_CONFIG, run_snakemake, save_nifti, write_cohort, write_subject

pytestmark = pytest.mark.xdist_group("masks")
SHAPE_TABLE = "results/shape.tsv"


@pytest.fixture(scope="module")
def original_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("masks")
    for number in (1, 2):
        write_subject(
            directory / "a: b", f"S{number}", {"seg": generate_phantom(number, 4.0, 0)["seg"]}
        )
    (directory / "os.csv").write_text("Brats20ID,Age,Survival_days\nS1,50,100\nS2,60,200\n")
    targets = [SHAPE_TABLE, "results/tables/cox.tsv"]
    config = [
        "--configfile",
        TINY_CONFIG,
        "--config",
        "clinical=os.csv",
        "tumour={region: core}",
        *targets,
    ]
    output = run_gliomorph("run", "a: b", "--out", "study", *config, cwd=directory)
    assert len(output.splitlines()) < 12
    assert output.endswith(f"The results are in {directory}/study/results\n")
    return directory


@pytest.fixture
def study(original_study, tmp_path, monkeypatch):
    """A copy of the study and its data, so that every test also covers moving both."""
    shutil.copytree(original_study, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "study"


def rerun_study(*argv, **options):
    return run_gliomorph("run", "a: b", "--out", "study", SHAPE_TABLE, *argv, **options)


def test_read_only_commands_do_not_modify_study_directory(study):
    before = take_snapshot(study)
    assert "S1\tS1\tmask_only" in run_gliomorph("check", "a: b", "--out", "study")
    output = rerun_study("--dry-run", "--config", "tumour={region: whole}")
    assert "tumour.region was core and is now whole" in output
    assert "The re" not in output
    output = run_gliomorph("status", "study", "--config", "tumour={region: whole}")
    assert "Out of date: tumour.region was core and is now whole" in output
    assert "Missing: not made yet" in output
    assert "Config file" not in output
    assert take_snapshot(study) == before


def test_run_omitted_config_key_inherits_saved_value(study):
    before = take_snapshot(study)[SHAPE_TABLE]
    output = rerun_study()
    assert "tumour={region: core}" in output
    assert "Nothing to be done" in output
    assert take_snapshot(study)[SHAPE_TABLE] == before
    assert read_json(study / "results/run.json")["source"]["data"] == str(study.parent / "a: b")


def test_commands_invalid_request_print_cause_and_modify_nothing(study):
    before = take_snapshot(study / "results")
    (study.parent / "tab.yaml").write_text("ode:\n\tseed: 1\n")
    write_subject(study.parent / "other", "S1", {"seg": generate_phantom(3, 4.0, 0)["seg"]})
    for cause, argv in {
        "tab.yaml": ["check", "a: b", "--out", "study", "--configfile", "tab.yaml"],
        "absent": ["check", "absent", "--out", "study"],
        "To replace it": ["run", "other", "--out", "study"],
        "--bogus": ["run", "a: b", "--out", "study", "--bogus"],
        "braces": ["run", "a: b", "--out", "{study}", "--configfile", TINY_CONFIG],
        "Pass a shorter path": [
            "run",
            "a: b",
            "--out",
            "/".join(["x" * 200] * 18),
            "--configfile",
            TINY_CONFIG,
        ],
    }.items():
        output = run_gliomorph(*argv, expect_success=False)
        assert cause in output.splitlines()[-1]
        assert output.count("Error: ") == 1
        assert "mask_only" not in output
    (study.parent / "plain").symlink_to("a: b")
    output = run_snakemake(study, config=[f"data={study.parent}/plain"], expect_success=False)
    assert "omits clinical, tumour.region" in output
    assert "drop results" in output
    assert take_snapshot(study / "results") == before


def test_run_corrupt_scan_added_then_removed_restores_results(study):
    before = read_directory(study)[SHAPE_TABLE]
    (study.parent / "a: b/S3").mkdir()
    (study.parent / "a: b/S3/S3_seg.nii.gz").write_text("<html>")
    *_, cause, file = rerun_study(expect_success=False).splitlines()
    assert cause.startswith("Error: Invalid scans: 1.")
    assert "S3_seg.nii.gz" in file
    assert not (study / SHAPE_TABLE).exists()
    assert not read_json(study / "results/run.json")["finished"]
    shutil.rmtree(study.parent / "a: b/S3")
    assert "Nothing to be done" in rerun_study()
    assert read_directory(study)[SHAPE_TABLE] == before


def test_run_stale_results_removes_only_recorded_files(study):
    user_files = ["shape.edited.tsv", "tables/visits.xlsx", "figures/fig8_kaplan_meier.edited.svg"]
    for name in [*user_files, "shape.tsv"]:
        (study / "results" / name).parent.mkdir(exist_ok=True)
        (study / "results" / name).write_text(f"my {name}")
    (study / "results/.digests/list_cohort/job.json").write_text("")  # As after a power loss.
    hour_ahead = time.time() + 3600
    for path in study.rglob("*"):
        os.utime(path, (hour_ahead, hour_ahead))
    rerun_study("--config", "clinical=", "tumour={region: whole}")
    assert set(read_table(study / SHAPE_TABLE)["region"]) == {"whole"}
    assert not list(study.rglob("cox.tsv"))
    assert all((study / "results" / name).read_text() == f"my {name}" for name in user_files)
    assert [path.read_text() for path in study.glob("results/kept/*/shape.tsv")] == ["my shape.tsv"]


def test_check_existing_draft_sheet_writes_new_file(tmp_path, phantom_volumes):
    save_nifti(tmp_path / "scans/anna/label.nii.gz", phantom_volumes["seg"])
    (tmp_path / "draft_sheet.csv").write_text("mine")
    assert "draft_sheet_2.csv" in run_gliomorph(
        "check", "scans", cwd=tmp_path, expect_success=False
    )
    assert "label.nii.gz" in (tmp_path / "draft_sheet_2.csv").read_text()
    assert (tmp_path / "draft_sheet.csv").read_text() == "mine"


def test_run_results_of_commit_8bf680a_keeps_model(tmp_path):
    results = shutil.copytree(ROOT / "tests/data/results-8bf680a", tmp_path / "results")
    model = read_directory(shutil.copytree(ROOT / "tests/data/model-format-1", results / "model"))
    (results / "run.json").write_text(
        (results / "run.json").read_text().replace("STUDY", str(tmp_path))
    )
    assert "If they have moved" in run_gliomorph("status", tmp_path)

    data = write_cohort(tmp_path / "data", [1, 2, 3], name="BraTS20_Training_00{}")
    (results / "work/volumes").mkdir(parents=True)
    (results / "work/volumes/S2.npz").write_text("a patient who has left the study")
    before = take_snapshot(tmp_path)
    output = run_gliomorph("status", tmp_path)
    assert all(text in output for text in ("Model: results/model", "grid: 32", "earlier version"))
    assert take_snapshot(tmp_path) == before

    run_gliomorph("run", data, "--out", tmp_path, "results/tables/unmatched_ids.tsv")
    [kept_model] = results.glob("kept/*/model")
    assert read_directory(kept_model) == model
    assert open_model(kept_model).settings.preprocess.grid == 24
    assert read_json(results / "run.json")["config"]["preprocess"]["grid"] == 32
    assert not list(results.rglob("S2.npz"))
