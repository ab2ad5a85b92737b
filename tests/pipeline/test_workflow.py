"""The workflow from the command line, in cases that need no training."""

import re
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest

from gliomorph.core.errors import InputError
from gliomorph.core.tables import read_table
from gliomorph.pipeline.planning import path_checks
from helpers import (
    ROOT,
    count_planned_jobs,
    run_command,
    run_snakemake,
    save_nifti,
    write_cohort,
    write_subject,
)

requires_no_gpu = pytest.mark.skipif(
    bool(shutil.which("nvidia-smi")), reason="requires a machine without a GPU"
)


def test_dry_run_synthetic_cohort_lists_jobs_and_writes_no_results(tmp_path):
    jobs = count_planned_jobs(tmp_path, config=["synthetic={subjects: 7}"])
    assert (jobs["check_scan"], jobs["preprocess_scan"], jobs["encode_morph"]) == (7, 7, 6)
    assert "subject: Synthetic_003" in run_snakemake(tmp_path, "--dag")
    assert "train_autoencoder" in run_snakemake(tmp_path, "--rulegraph")
    assert not (tmp_path / "results").exists()
    catalog = ["--snakefile", ROOT / "workflow/Snakefile", "--directory", tmp_path]
    assert "write_report" in run_command([sys.executable, "-m", "snakemake", "-n", *catalog])


def test_resources_default_device_only_training_and_encoding_request_gpu(tmp_path):
    def list_gpu_rules(*config):
        jobs = re.split(r"\n *rule ", run_snakemake(tmp_path, "--dry-run", config=config))[1:]
        return {job.partition(":")[0] for job in jobs if "gpu=1" in job}

    encoders = {"encode_morph", "encode_further", "encode_displaced", "measure_fidelity"}
    assert list_gpu_rules() == {"train_autoencoder", *encoders}
    assert not list_gpu_rules("device=cpu")


def test_run_invalid_config_prints_error_without_traceback(tmp_path):
    cases = {"ode={epoch: 3}": "ode.epoch: unknown key", "data=absent": str(tmp_path / "absent")}
    for setting, message in cases.items():
        output = run_snakemake(tmp_path, config=[setting], expect_success=False)
        assert message in output
        assert "Traceback" not in output


def test_run_invalid_scans_lists_all_and_stops_unless_excluded(tmp_path):
    data = write_cohort(tmp_path / "data", [1, 2, 3])
    (data / "S0/S0_t1.nii.gz").write_text("<html>")
    save_nifti(data / "S2/S2_seg.nii.gz", np.ones((4, 4, 4), "u1"))
    output = run_snakemake(
        tmp_path, "phase_map", config=["data=data"], expect_success=False, cores=1
    )
    assert all(text in output for text in ("Invalid scans: 2", "S0_t1.nii.gz", "S2_seg.nii.gz"))
    assert read_table(tmp_path / "results/cohort.tsv")["status"].tolist() == [
        "invalid",
        "included",
        "invalid",
    ]
    assert not (tmp_path / "results/work/autoencoder").exists()
    run_snakemake(tmp_path, "shape", config=["data=data", "on_invalid=exclude"])
    assert read_table(tmp_path / "results/shape.tsv")["df"].notna().tolist() == [False, True, False]


def test_run_other_data_source_stops_and_keeps_results(tmp_path, phantom_volumes):
    mask = write_subject(tmp_path / "data", "S", {"seg": phantom_volumes["seg"]})["seg"]
    run_snakemake(tmp_path, "shape", config=["data=data"])
    before = (tmp_path / "results/shape.tsv").read_bytes()
    assert f"--config data={tmp_path / 'data'}" in run_snakemake(
        tmp_path, "shape", expect_success=False
    )
    assert (tmp_path / "results/shape.tsv").read_bytes() == before
    volume = (np.asarray(nib.load(mask).dataobj) == 4).sum() * 0.064
    assert np.isclose(read_table(tmp_path / "results/shape.tsv")["volume_ml"][0], volume)
    assert "four channels" in run_snakemake(
        tmp_path, "robustness", config=["data=data"], expect_success=False
    )


@requires_no_gpu
def test_run_cuda_without_gpu_stops_before_any_job(tmp_path):
    assert "device=cpu" in run_snakemake(tmp_path, config=["device=cuda"], expect_success=False)
    assert not (tmp_path / "results/synthetic").exists()


@pytest.mark.slow
def test_run_one_gpu_slot_serialises_gpu_jobs(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    output = run_snakemake(tmp_path, "results/work/stacks/morph.npz")
    events = re.findall(r"(localrule|Rule:) encode_morph", output)
    assert events == ["localrule", "Rule:"] * 3


def test_plan_survival_on_shape_measures_has_no_training(tmp_path):
    jobs = count_planned_jobs(
        tmp_path, "survival", config=["statistics={measures: [df, roughness]}"]
    )
    assert "analyse_survival" in jobs
    assert not {"train_autoencoder", "preprocess_scan"} & set(jobs)


def test_open_study_deeply_nested_directories_raises_input_error(tmp_path, monkeypatch):
    def recurse_forever(*arguments):
        recurse_forever()

    monkeypatch.setattr(path_checks, "plan_study", recurse_forever)
    with pytest.raises(InputError, match="scans are nested too deeply"):
        path_checks.open_study({"data": "scans"}, {})


def test_workflow_used_as_module_prints_error(tmp_path):
    lines = ["module g:", f"    snakefile: '{ROOT}/workflow/Snakefile'", "use rule * from g"]
    (tmp_path / "Snakefile").write_text("\n".join(lines) + "\n")
    output = run_command(
        [sys.executable, "-m", "snakemake", "-n"], expect_success=False, cwd=tmp_path
    )
    assert output.splitlines()[-1].startswith("Error: gliomorph cannot run as a Snakemake module")


@requires_no_gpu
def test_workflow_under_conda_requests_gpu_only_with_device_cuda(tmp_path):
    """Planning with conda needs conda, so this prints the constants that the rules use."""
    report = "print('is', REQUESTS_GPU, Path(GPU_ENV).stem)"
    (tmp_path / "Snakefile").write_text(f"include: '{ROOT}/workflow/Snakefile'\n{report}\nexit()\n")
    argv = [sys.executable, "-m", "snakemake", "-n", "--sdm", "conda", "--config"]
    assert "is False cpu" in run_command([*argv, "device=auto"], cwd=tmp_path)
    assert "is True cuda" in run_command([*argv, "device=cuda"], cwd=tmp_path)
