"""A change reruns what depends on it, and nothing else."""

import os
import re
import shlex
import shutil
from functools import partial

import numpy as np
import pytest

from cli_helpers import read_directory, run_gliomorph, take_snapshot
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.files import read_json
from gliomorph.core.tables import read_table
from helpers import (
    ROOT,
    build_snakemake_command,
    count_planned_jobs,
    run_command,
    run_snakemake,
    save_nifti,
    write_subject,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("finished")]
EXPENSIVE_RULES = (
    "preprocess_scan",
    "train_autoencoder",
    "encode_morph",
    "encode_further",
    "fit_ode",
    "score_fit",
)


def select_expensive_rules(jobs):
    return [rule for rule in EXPENSIVE_RULES if rule in jobs]


@pytest.fixture
def study_copy(finished_study, tmp_path):
    """The results without `.snakemake/`."""
    shutil.copytree(finished_study / "results", tmp_path / "results")
    return tmp_path


@pytest.fixture
def planner(finished_study, study_copy):
    def plan_jobs(*config, **options):
        return count_planned_jobs(
            study_copy, config=[f"data={finished_study}/my data", *config], **options
        )

    return plan_jobs


@pytest.fixture
def data(finished_study, tmp_path_factory):
    """The run's data directory, restored after the test."""
    directory = finished_study / "my data"
    backup = shutil.copytree(directory, tmp_path_factory.mktemp("backup") / "data")
    yield directory
    shutil.rmtree(directory)
    shutil.copytree(backup, directory)


@pytest.mark.parametrize(
    ("setting", "expected_reruns", "expected_rule"),
    [
        ("device=cpu", [], None),
        ("lyapunov={band: 0.02}", [], "draw_fig4_phase_map"),
        ("estimator=paper", [], "analyse_survival"),
        ("statistics={subgroup: {resection: GTR}}", [], "analyse_survival"),
        ("shape={smoothing_mm: 9}", [], "measure_shapes"),
        ("lyapunov={window: 4}", EXPENSIVE_RULES[5:], "export_model"),
        ("ode={seed: 3}", EXPENSIVE_RULES[4:], "draw_fig4_phase_map"),
        ("generators={sdf_sigma: 2}", EXPENSIVE_RULES[3:], "draw_fig6_cross_generator"),
        ("tumour={region: core}", EXPENSIVE_RULES[2:], "measure_shapes"),
        ("autoencoder={epochs: 3}", EXPENSIVE_RULES[1:], "write_report"),
        ("preprocess={n4: false}", EXPENSIVE_RULES, "write_report"),
    ],
)
def test_plan_changed_setting_reruns_only_dependent_rules(
    planner, setting, expected_reruns, expected_rule
):
    jobs = planner(setting)
    assert select_expensive_rules(jobs) == list(expected_reruns)
    assert expected_rule in jobs if expected_rule else not jobs


def test_dry_run_other_settings_modifies_nothing(planner, study_copy):
    before = take_snapshot(study_copy)
    assert planner("seed=1")
    assert take_snapshot(study_copy) == before


def test_run_omitted_key_stops_before_retraining(finished_study, study_copy):
    before, argv = (
        take_snapshot(study_copy / "results"),
        build_snakemake_command(study_copy, config=[f"data={finished_study}/my data"]),
    )
    output = run_command(
        [*argv[: argv.index("--configfile")], *argv[-2:], "layout=brats2020"], expect_success=False
    )
    assert "would train again" in output
    assert take_snapshot(study_copy / "results") == before
    suggested_arguments = shlex.split(re.search("To keep the settings: (.*)", output)[1])
    assert "Nothing to be done" in run_command(
        [*argv[: argv.index("--configfile")], *suggested_arguments, "-n"]
    )


def test_plan_copied_data_reruns_no_expensive_rule(finished_study, study_copy):
    data = shutil.copytree(
        finished_study / "my data", study_copy / "elsewhere", copy_function=shutil.copy
    )
    assert not select_expensive_rules(count_planned_jobs(study_copy, config=[f"data={data}"]))


def test_run_removed_generator_removes_its_latents(finished_study, study_copy):
    config = [f"data={finished_study}/my data", "generators={radii: [1]}"]
    run_snakemake(study_copy, "results/cohort.tsv", config=config)
    assert not (study_copy / "results/latents/radius2").exists()
    assert (study_copy / "results/latents/morph/S0.npz").exists()


def test_plan_added_mask_only_subject_does_not_retrain(planner, data):
    write_subject(data, "mask only", {"seg": generate_phantom(6, 4.0, 0)["seg"]})
    jobs = planner("on_invalid=exclude")
    assert "measure_shapes" in jobs
    assert not select_expensive_rules(jobs)


def test_run_same_training_data_reuses_kept_weights(finished_study, study_copy, data):
    weights = "results/work/autoencoder/main.safetensors"
    log, original = (
        study_copy / "results/logs/train_autoencoder/main.log",
        read_directory(study_copy / "results"),
    )

    def run_training(*config, **options):
        return run_gliomorph("run", data, "--out", study_copy, weights, *config, **options)

    output = run_training("-C", "autoencoder={learning_rate: 1e30}", expect_success=False)
    assert "because: autoencoder.learning_rate was 0.0001 and is now 1e+30" in output
    assert output.splitlines()[-1].startswith("Error: The autoencoder's loss diverged")
    assert not any((study_copy / "results" / name).exists() for name in ("model", "report"))
    [kept_model] = study_copy.glob("results/kept/*/model")
    assert read_directory(kept_model) == read_directory(finished_study / "results/model")
    assert "train_autoencoder failed" in run_gliomorph("status", study_copy)

    output = run_training("-C", "autoencoder={learning_rate: 0.0001}")
    assert "Nothing to be done" in output
    assert "- " in output.splitlines()[-2]  # A finding.
    assert output.endswith(f"The report is {study_copy}/results/report/index.html\n")
    lost = {name for name, _ in original.items() - read_directory(study_copy / "results").items()}
    assert {name for name in lost if not name.startswith(("logs", ".digests"))} == {"run.json"}

    mask = generate_phantom(2, 4.0, 0)["seg"]
    save_nifti(data / "S1/S1_seg.nii.gz", np.where(mask == 1, 4, mask).astype(mask.dtype))
    write_subject(data, "broken", generate_phantom(6, 4.0, 0))["t1"].write_text("<html>")
    assert "moved to results/outdated/" in run_training("-C", "on_invalid=exclude")
    assert "nothing to train" in log.read_text()
    assert (study_copy / weights).read_bytes() == original[weights.removeprefix("results/")]
    assert not read_json(study_copy / "results/run.json")["finished"]
    assert len(list(study_copy.glob("results/kept/*/model"))) == 1
    run_training("--forcerun", "train_autoencoder")
    assert "training on 5 scans" in log.read_text()


def test_plan_deleted_figure_has_one_job(finished_study, study_copy):
    (study_copy / "results/figures/fig5_density.png").unlink()
    jobs = count_planned_jobs(
        study_copy, "results/figures/fig5_density.png", config=[f"data={finished_study}/my data"]
    )
    assert jobs == {"draw_fig5_density": 1}


def test_plan_edited_clinical_table_reruns_survival_without_training(planner, data):
    with open(data / "survival_info.csv", "a") as table:
        table.write("other,50,100,GTR\n")
    jobs = planner()
    assert "analyse_survival" in jobs
    assert not select_expensive_rules(jobs)


def test_run_deleted_clinical_table_removes_survival_results(planner, data, study_copy):
    (data / "survival_info.csv").unlink()
    assert "analyse_survival" not in planner()
    run_snakemake(study_copy, config=[f"data={data}"])
    assert not [*study_copy.glob("results/figures/fig8*"), *study_copy.glob("results/tables/cox*")]
    assert read_table(study_copy / "results/subjects.tsv")["survival_days"].isna().all()


def test_plan_input_replaced_by_older_file_reruns_its_jobs(planner, data):
    save_nifti(data / "S1/S1_t2.nii.gz", generate_phantom(2, 4.0, 1)["t2"])
    os.utime(data / "S1/S1_t2.nii.gz", (1e9, 1e9))
    jobs = planner()
    assert (jobs["preprocess_scan"], jobs["train_autoencoder"]) == (1, 1)


def test_plan_added_or_removed_subject_retrains(planner, data):
    write_subject(data, "new", generate_phantom(6, 4.0, 0))
    jobs = planner()
    assert (jobs["check_scan"], jobs["preprocess_scan"], jobs["train_autoencoder"]) == (1, 1, 1)
    for name in ("new", "S0"):
        shutil.rmtree(data / name)
    assert select_expensive_rules(planner()) == list(EXPENSIVE_RULES[1:])


def test_plan_edited_module_reruns_only_importing_rules(planner, tmp_path_factory):
    root = tmp_path_factory.mktemp("reinstalled")
    shutil.copy(ROOT / "Snakefile", root)
    for name in ("workflow", "config", "envs", "profiles"):
        shutil.copytree(ROOT / name, root / name, copy_function=shutil.copy)
    for module in root.glob("workflow/scripts/**/*.py"):
        text = module.read_text().replace('InputError(f"', 'InputError(f"Sorry. ')
        module.write_text(f"# A comment.\n{text}")
    assert not planner(root=root / "workflow")

    def plan_after_edit(module):
        with open(root / "workflow/scripts/gliomorph" / module, "a") as file:
            file.write("\nEDITED = 1\n")
        return planner(root=root)

    pages = {"write_report", "write_patient_pages"}
    assert set(plan_after_edit("report/templates/report.css")) == pages
    figure_rules = {"draw_figS1_fidelity", "draw_training_loss", "draw_reconstruction"}
    assert set(plan_after_edit("figures/autoencoder.py")) == pages | figure_rules
    assert select_expensive_rules(plan_after_edit("dynamics/lyapunov.py")) == ["score_fit"]
    assert select_expensive_rules(
        plan_after_edit("autoencoder/kernels/sparse_convolution.py")
    ) == list(EXPENSIVE_RULES[1:])


def test_run_failed_job_removes_stale_downstream_outputs(finished_study, study_copy):
    run_target = partial(run_snakemake, study_copy, "results/figures/fig4_phase_map.png")
    config = [f"data={finished_study}/my data", "lyapunov={window: 4}"]
    blocker = study_copy / "results/.partial.subjects.tsv"
    blocker.symlink_to("/dev/full")
    figure = study_copy / "results/figures/fig4_phase_map.png"
    old = figure.read_bytes()
    assert (
        "No space left on device"
        in run_target(config=config, expect_success=False).splitlines()[-2]
    )
    assert not figure.exists()
    run_target(config=config)
    assert figure.read_bytes() != old
