import json
import shutil

import nibabel as nib
import numpy as np
import pytest

from gliomorph import api
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.saved_model import FORMAT
from gliomorph.core.tables import read_table
from gliomorph.settings import Settings
from helpers import AFFINE, BRATS_LABELS, count_planned_jobs, run_snakemake, write_subject

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("finished")]
SCORES = ["df", "df_paper", "roughness", "lambda", "lambda_se", "lambda_paper", "lambda_direct"]


@pytest.fixture
def model(finished_study, tmp_path):
    return shutil.copytree(finished_study / "results/model", tmp_path / "model")


def read_cohort_scores(finished, subject):
    row = read_table(finished / "results/subjects.tsv").set_index("subject").loc[subject, SCORES]
    return pytest.approx(row.tolist(), abs=1e-6)


def test_scoring_training_subject_reproduces_cohort_scores(finished_study, model, tmp_path):
    """`model` is a copy outside its study, and has too few patients for percentiles."""
    shutil.copytree(finished_study / "my data/S1", tmp_path / "new/S1")
    config, before = (
        ["data=new", "model=model"],
        {p: p.stat().st_mtime_ns for p in [model, *model.iterdir()]},
    )
    assert "train_autoencoder" not in run_snakemake(tmp_path, config=config)
    [row] = read_table(tmp_path / "results/subjects.tsv").to_dict("records")
    assert [row[name] for name in SCORES] == read_cohort_scores(finished_study, "S1")
    assert "lambda_percentile" not in row
    assert "was not checked" in (tmp_path / "results/report/findings.txt").read_text()
    assert "There are no percentiles" in (tmp_path / "results/report/index.html").read_text()
    assert before == {p: p.stat().st_mtime_ns for p in [model, *model.iterdir()]}
    write_subject(tmp_path / "new", "next", generate_phantom(9, 4.0, 0))
    jobs = count_planned_jobs(tmp_path, config=config)
    assert [
        jobs[rule]
        for rule in ("preprocess_scan", "encode_morph", "measure_shapes", "score_subject")
    ] == [1] * 4


def test_score_scan_paths_or_arrays_reproduce_cohort_scores(finished_study, model):
    roles = {"t1": "t1", "t1ce": "t1ce", "t2": "t2", "flair": "flair", "mask": "seg"}
    paths = {
        role: finished_study / f"my data/S2/S2_{suffix}.nii.gz" for role, suffix in roles.items()
    }
    arrays = {role: np.asarray(nib.load(path).dataobj) for role, path in paths.items()}
    for sources in (paths, arrays):
        row = api.score_scan(model, **sources, labels=BRATS_LABELS, affine=AFFINE, subject="S2")
        assert [row[name] for name in SCORES] == read_cohort_scores(finished_study, "S2")
    assert row["model_flags"] == ""
    in_study = api.score_scan(finished_study / "results/model", **paths, labels=BRATS_LABELS)
    assert in_study["model_flags"] == "was in the training cohort"
    stretched = api.score_scan(model, **arrays, labels=BRATS_LABELS, affine=AFFINE * [1, 1, 1.3, 1])
    assert "another atlas space" in stretched["model_flags"]
    with pytest.raises(api.InputError, match="affine"):
        api.score_scan(model, **arrays, labels=BRATS_LABELS)


def test_saved_model_files_contain_no_subject_or_path(model):
    assert {path.suffix for path in model.iterdir()} == {".json", ".safetensors"}
    for path in model.iterdir():
        text = path.read_bytes()[: None if path.suffix == ".json" else 1000]
        assert not any(token in text for token in (b'"S0"', b"my data"))


def test_open_model_damaged_newer_or_conflicting_raises_input_error(model):
    with pytest.raises(api.InputError, match=r"fixes preprocess\.grid = 32"):
        api.open_model(model).apply_model_settings(
            Settings().apply_overrides({"preprocess": {"grid": 64}}), {}
        )
    with pytest.raises(api.InputError, match=r"fixes preprocess\.grid = 32"):
        api.open_model(model).apply_model_settings(Settings(), {"preprocess": {"grid": 128}})
    (model / "dynamics.safetensors").write_bytes(b"x")
    with pytest.raises(api.InputError, match=r"damaged.*dynamics"):
        api.open_model(model)
    (model / "model.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(api.InputError, match="Upgrade gliomorph"):
        api.open_model(model)


def test_scoring_in_training_directory_is_refused(finished_study):
    output = run_snakemake(
        finished_study, config=["data=my data", "model=results/model"], expect_success=False
    )
    assert "would overwrite" in output


def test_validation_mask_only_model_excludes_training_patients(tmp_path):
    def write_cohort(name, numbers):
        for number in numbers:
            write_subject(
                tmp_path / name, f"P{number}", {"seg": generate_phantom(number, 4.0, 0)["seg"]}
            )
        rows = [f"P{n},{40 + n * 7 % 30},{100 + n * 137 % 600},GTR" for n in numbers]
        text = "\n".join(["Brats20ID,Age,Survival_days,Extent_of_Resection", *rows])
        (tmp_path / name / "survival_info.csv").write_text(text)
        return [f"data={tmp_path / name}", "statistics={measures: [sphericity]}"]

    run_snakemake(
        tmp_path / "a",
        "results/model/model.json",
        config=write_cohort("first", [*range(1, 11), *range(25, 31)]),
    )
    model = tmp_path / "a/results/model"
    assert set(api.open_model(model).parts) == {"reference", "survival"}
    config = [*write_cohort("second", [9, 10, *range(12, 19)]), f"model={model}"]
    run_snakemake(tmp_path / "b", "results/tables/validation.tsv", config=config)
    actual = read_table(tmp_path / "b/results/tables/validation.tsv").set_index(
        ["model", "statistic"]
    )
    assert (
        actual["value"]["adjusted_sphericity", "left_out"],
        actual["n"]["adjusted_sphericity", "concordance"],
    ) == (2, 7)
