"""What a study inherits from its previous run: settings, and another release's results."""

from dataclasses import replace

import pytest

from cli_helpers import read_directory, run_gliomorph
from gliomorph.core.files import compute_checksum, read_json, write_json, write_text
from gliomorph.pipeline.cache.job_records import JobRecord, read_record
from helpers import write_subject

pytestmark = pytest.mark.slow


@pytest.fixture
def study_runner(tmp_path, monkeypatch, phantom_volumes):
    monkeypatch.chdir(tmp_path)
    write_subject(tmp_path / "scans", "BraTS20_Training_001", {"seg": phantom_volumes["seg"]})
    argv = ["run", "scans", "results/cohort.tsv", "--cores", 1]
    return lambda *extra, out=".": run_gliomorph(*argv, "--out", out, *extra)


def test_run_key_deleted_from_configfile_equals_fresh_run(study_runner, tmp_path):
    write_text("study.yaml", "tumour: {region: core}\nseed: 1\ncustom: {day: 2020-01-02}\n")
    study_runner("--configfile", "study.yaml", "--config", "seed=2")
    keys = read_json("results/run.json")["configfile_keys"]
    assert keys == ["custom.day", "tumour.region"]
    write_text("study.yaml", "seed: 1\n")
    study_runner("--configfile", "study.yaml")
    study_runner("--configfile", "study.yaml", out="fresh")
    actual, expected = read_json("results/run.json"), read_json("fresh/results/run.json")
    assert actual["config"] == expected["config"]
    assert compute_checksum("results/cohort.tsv") == compute_checksum("fresh/results/cohort.tsv")


def test_run_after_upgrade_keeps_model_latents_tables_and_run_json(study_runner, tmp_path):
    study_runner()
    run_info = read_json("results/run.json")
    assert (
        read_record("collect_checks/job").versions["numpy"] in run_info.pop("job_versions")["numpy"]
    )
    write_json("results/run.json", run_info)
    replace(read_record("list_cohort/job"), digest="old", code="old").write_file()
    for name, path in {
        "encode_morph/S1": "results/latents/morph/S1.npz",
        "export_model/job": "results/model/model.json",
    }.items():
        write_text(path, name)
        JobRecord(
            name, wildcards={}, outputs={path: compute_checksum(path)}, digest="old"
        ).write_file()
    expected = read_directory(tmp_path / "results")

    study_runner()
    [kept_files] = map(read_directory, tmp_path.glob("results/kept/*"))
    for name in "latents/morph/S1.npz", "model/model.json", "run.json", "cohort.tsv":
        assert kept_files[name] == expected[name]
    assert not (tmp_path / "results/latents").exists()
