"""Whole runs: their outputs, and degenerate cohorts."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from gliomorph.core.files import read_arrays, read_json
from gliomorph.core.tables import read_table
from gliomorph.figures.registry import list_available_figures
from helpers import count_planned_jobs, run_snakemake, write_cohort

pytestmark = pytest.mark.slow
uses_finished_study = pytest.mark.xdist_group("finished")
SUMMARIES = (
    "phase",
    "robustness",
    "reliability",
    "cross_generator",
    "fidelity",
    "clinical",
    "added_value",
)


@uses_finished_study
def test_workflow_default_target_writes_every_output(finished_study):
    results = finished_study / "results"
    for name in list_available_figures({"dynamics", "training", "clinical"}):
        assert (results / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (results / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    subjects = read_table(results / "subjects.tsv")
    assert subjects["status"].tolist() == ["included"] * 3 + ["empty_region", "no_mask"]
    measures = subjects[
        ["df", "df_paper", "roughness", "lambda", "lambda_se", "lambda_paper", "lambda_direct"]
    ]
    assert measures.notna().sum(axis=1).tolist() == [7, 7, 7, 0, 0]
    morph, reverse, empty = (
        read_arrays(results / f"latents/{name}.npz")["latents"]
        for name in ("morph/S0", "reverse/S0", "sdf/S3")
    )
    assert (morph.shape, empty.shape) == ((8, 16), (0, 16))
    assert np.array_equal(reverse, morph[::-1])
    comparison = read_table(results / "tables/paper_comparison.tsv")
    absent = comparison["statistic"][comparison["note"].fillna("").str.contains("no such analysis")]
    assert absent.str.contains(
        r"^(?:radius.*_3|noise[13])"
    ).all()  # Those that tiny.yaml leaves out.
    run_record = read_json(results / "run.json")
    assert (
        run_record["finished"],
        run_record["config"]["preprocess"]["grid"],
        len(run_record["sha256"]),
    ) == (
        True,
        32,
        25,
    )
    assert run_record["rules"]["train_autoencoder"]["devices"] in (["cpu"], ["cuda"])
    assert run_record["last_command"]["cpu_s"] > sum(
        rule["cpu_s"] for rule in run_record["rules"].values()
    )


@uses_finished_study
def test_snakemake_report_finished_study_includes_figures(finished_study, tmp_path):
    run_snakemake(
        finished_study,
        "--report",
        tmp_path / "report.zip",
        config=[f"data={finished_study}/my data"],
    )
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        assert any(name.endswith("fig4_phase_map.png") for name in archive.namelist())
        page = archive.read("report/report.html").decode()
    assert "Beyond the paper" in page
    assert "One point per patient" in page


@uses_finished_study
def test_sensitivity_target_finished_study_reuses_preprocessing(finished_study, tmp_path):
    directory = shutil.copytree(finished_study, tmp_path / "copy")
    config = [f"data={finished_study}/my data"]
    assert "preprocess_scan" not in count_planned_jobs(directory, "sensitivity", config=config)
    run_snakemake(directory, "sensitivity", config=config)
    table = read_table(directory / "results/tables/sensitivity.tsv").query(
        "estimator == 'averaged'"
    )
    means = table.query("statistic in ['lambda_mean', 'df_mean']").set_index("group")["value"]
    assert {
        "pose_native",
        "train_on_tumour",
        "autoencoder_seed",
        "time_span_1",
        "spacing_1mm",
    } < set(means.index)
    assert (means.drop("default") != means["default"]).all()


@pytest.mark.parametrize(
    ("numbers", "alive"), [([1], False), ([1, 2], True), ([2, 2, 2, 2], False)]
)
def test_workflow_degenerate_cohort_reports_not_estimable(tmp_path, numbers, alive):
    write_cohort(tmp_path / "data", numbers, alive)
    run_snakemake(tmp_path, config=["data=data"])
    summaries = pd.concat(read_table(tmp_path / f"results/tables/{name}.tsv") for name in SUMMARIES)
    notes = summaries["note"][summaries["value"].isna()]
    assert notes.str.startswith("not estimable: ").all()
    assert notes.str.contains(
        "no deaths" if alive else "do not vary" if len(numbers) == 4 else "needs"
    ).any()
    assert "not estimable" in (tmp_path / "results/report/index.html").read_text()
