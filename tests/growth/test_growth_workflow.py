import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from gliomorph.core.tables import read_table
from gliomorph.dynamics.growth_generator import cross_validate_generator
from gliomorph.growth.intervals import INTERVAL_COLUMNS
from gliomorph.report import growth as growth_report
from gliomorph.settings import parse_settings
from gliomorph.statistics import growth
from helpers import count_planned_jobs, run_snakemake
from report_factories import (
    create_scan_table,
    create_study,
    replace_tables,
    simulate_tsv_round_trip,
)


def test_report_states_fit_exclusions_and_unbeaten_baselines():
    study = create_study(create_scan_table(12), clinical=False)
    assert growth_report.build_section(study) is None
    subjects = study.subjects["subject"].tolist()
    fitted = {"dice_core": 0.85, "dice_whole": 0.9, "anatomy": "atlas", "status": "fitted"}
    records = [
        fitted | {"subject": name, "infiltration_length_mm": 2.5, "core_ml": 9, "whole_ml": 30}
        for name in subjects[1:]
    ]
    models = growth.build_model_table(
        [{"subject": subjects[0], "status": "too_small", "note": "no core"}, *records]
    )
    scores = {
        f"{metric}_{method}": [0.7]
        for metric, baselines in growth.BASELINES.items()
        for method in ("model", *baselines)
    }
    intervals = pd.DataFrame(scores).assign(patient="p", subject="s", rate_status="no_growth")
    study = replace_tables(
        study,
        growth_model=models,
        growth_summary=growth.summarise_models(models, study.subjects),
        growth_intervals=intervals,
        growth_outlines=growth.summarise_outlines(intervals),
    )
    section = growth_report.build_section(study)
    assert "0.85 and 0.90 in 11 patients" in section.headline
    assert "No infiltration length for 1 scan: no core." in section.paragraphs
    assert "not shown to beat" in section.paragraphs[-1]
    assert "2.5 mm" in growth_report.build_scan_block(study, subjects[1]).paragraphs[0]


def test_report_without_any_fit_or_interval_states_reason():
    study = create_study(create_scan_table(12), clinical=False)
    subject = study.subjects["subject"].iloc[0]
    models = growth.build_model_table(
        [{"subject": subject, "status": "too_small", "note": "small"}]
    )
    intervals = pd.DataFrame(columns=INTERVAL_COLUMNS)
    tables = {
        "growth_model": models,
        "growth_summary": growth.summarise_models(models, study.subjects),
        "growth_repeatability": growth.assess_length_repeatability(models, []),
        "growth_intervals": intervals,
        "growth_outlines": growth.summarise_outlines(intervals),
    }
    study = replace_tables(study, **{k: simulate_tsv_round_trip(v) for k, v in tables.items()})
    assert "no scan" in growth_report.build_section(study).headline
    assert "small" in growth_report.build_scan_block(study, subject).paragraphs[0]
    assert "infiltration_length_mm" not in study.repeatability.index


def test_cross_validate_generator_linear_flow_beats_trivial_baselines():
    starts = np.random.default_rng(0).standard_normal((16, 1, 3))
    latents = (starts * np.exp(np.linspace(0, 1, 5))[:, None]).astype(np.float32)
    subjects = np.array([f"s{index:02}" for index in range(16)])
    stack = {"subject": subjects, "copies": latents[:, None]}
    stack |= {"twin_divergence": np.arange(16.0), "volume_ml": np.ones(16)}
    patients = {subject: f"p{index // 2}" for index, subject in enumerate(subjects)}
    settings = parse_settings({"ode": {"epochs": 30, "members": 2, "learning_rate": 0.01}})
    scans = cross_validate_generator(stack, patients, settings)
    assert scans["twin_divergence"].tolist() == list(range(16))
    assert scans.groupby("patient")["fold"].nunique().eq(1).all()
    assert scans["mse"].mean() < scans[["mse_stay", "mse_drift"]].mean().min() / 2


@pytest.mark.slow
def test_growth_targets_run_only_on_request_and_write_their_results(tmp_path):
    assert "fit_growth_model" not in count_planned_jobs(tmp_path)
    config = [
        "synthetic={subjects: 5, spacing_mm: 4, visits: 1}",
        "growth={patients: [Synthetic_002], repeat_patients: 1}",
        "statistics={measures: [infiltration_length_mm]}",
    ]
    targets = "growth_model", "cell_density", "results/work/mask_subjects.tsv"
    run_snakemake(tmp_path, *targets, "results/latents/growth/Synthetic_002.npz", config=config)
    results = tmp_path / "results"
    models = read_table(results / "tables/growth_model.tsv").set_index("subject")
    assert models[["dice_core", "dice_whole"]].min(axis=None) > 0.8
    subjects = read_table(results / "work/mask_subjects.tsv").set_index("subject")
    lengths = subjects["infiltration_length_mm"].dropna()
    pd.testing.assert_series_equal(lengths, models["infiltration_length_mm"])
    [interval] = read_table(results / "tables/growth_intervals.tsv").to_dict("records")
    assert (interval["interval_days"], interval["outline_status"]) == (90, "scored")
    density = nib.load(results / "exports/Synthetic_002/cell_density.nii.gz")
    mask = nib.load(results / "synthetic/Synthetic_002/Synthetic_002_seg.nii.gz")
    density, mask = (nib.as_closest_canonical(image).get_fdata() for image in (density, mask))
    assert np.mean(density[mask > 0] > 0.25) > 0.85
    latents = np.load(results / "latents/growth/Synthetic_002.npz")
    assert latents["volume_ml"] == pytest.approx(models["core_ml"]["Synthetic_002"], rel=0.2)
    assert np.linalg.norm(np.diff(latents["latents"], axis=0), axis=1).all()
