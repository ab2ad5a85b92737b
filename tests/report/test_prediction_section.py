"""The findings, patient block and figures of the prediction models."""

import pytest

from gliomorph.figures.prediction import draw_prediction, draw_prediction_coefficients
from gliomorph.figures.style import FigureContext
from gliomorph.report.prediction import build_patient_block, build_section
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.prediction.development import develop_predictors
from gliomorph.statistics.prediction.external import apply_saved_predictors
from gliomorph.statistics.prediction.predictors import build_predictor_table
from prediction_factories import IDH_TARGET, create_inputs, create_prediction_settings, create_table
from report_factories import simulate_tsv_round_trip

RARE_TARGET = {"column": "resection", "positive": "biopsy"}
SETTINGS = create_prediction_settings(idh=IDH_TARGET, survival={}, rare=RARE_TARGET)
CONTEXT = FigureContext("direct", 0.01)


def create_study(tables, **fields):
    tables = {name: simulate_tsv_round_trip(table) for name, table in tables.items()}
    return StudyResults(tables, SETTINGS, **fields)


@pytest.fixture(scope="module")
def development():
    subjects, regions = create_inputs(100, resection=["biopsy"] * 2 + ["GTR"] * 98)
    is_site_a = (subjects["clinical_IDH"] == "Mutant") ^ (subjects.index % 4 == 0)
    subjects["site"] = is_site_a.map({True: "A", False: "B"})
    tables, saved = develop_predictors(build_predictor_table(subjects, regions, {}), SETTINGS)
    return create_study(tables), saved


def test_section_development_leads_with_gain_and_names_site_and_sample_size(development):
    study, _ = development
    section = build_section(study)
    gain = study.tables["prediction"].query("model == 'gain' and evaluation == 'cross_validation'")
    assert f"IDH Mutant, AUC {gain['value'].iloc[0]:+.3f} (95% CI 0." in section.headline
    assert "better than the baseline and confounded with site" in section.headline
    assert section.cautions[0].startswith("Site is confounded with IDH Mutant (")
    assert "too small" in section.cautions[-1]
    assert "no model of resection biopsy: needs 20 patients" in section.paragraphs[2]
    assert section.tables[0].columns[2:] == ["Apparent", "Cross-validated", "Leave one site out"]
    assert "1 repeat of a stratified 3-fold" in section.methods[0].text


def test_patient_block_new_patient_without_outcomes_has_predictions_and_performance(development):
    patients = create_table(1, 5, age=None, survival_days=None, clinical_IDH=None).patients
    tables = apply_saved_predictors(patients, development[1], SETTINGS.prediction)
    study = create_study(tables, saved_model=True)
    block = build_patient_block(study, "s5_0")
    probabilities = tables["prediction_subjects"].query("model == 'full'")["probability"].tolist()
    [idh_row, survival_row] = block.table.rows
    assert idh_row[2].startswith(f"{probabilities[0]:.0%}; AUC 0.")
    assert survival_row[2].startswith(f"{1 - probabilities[1]:.0%} at 12 months; concordance 0.")
    assert survival_row[0] == "being alive"
    assert "too few patients" in block.paragraphs[0]
    assert "set to the mean: age" in block.paragraphs[0]
    assert build_patient_block(study, "absent") is None
    section = build_section(study)
    assert not section.headline
    assert "value for age. The models of IDH mutant and survival used" in section.cautions[0]
    figure = draw_prediction(CONTEXT, study.tables["prediction"], study.tables["prediction_curves"])
    assert "not estimable" in figure.empty_panels[figure.axes[0]]


def test_figures_development_plot_tabulated_points(development):
    tables = development[0].tables
    figure = draw_prediction(CONTEXT, tables["prediction"], tables["prediction_curves"])
    expected = tables["prediction_curves"].query("evaluation == 'cross_validation'")
    expected = expected.query("target == 'idh' and model == 'full' and curve == 'roc'")
    assert len(figure.axes) == 6
    assert list(figure.axes[0].lines[1].get_ydata()) == expected["y"].tolist()
    assert "rare: not estimable" in figure.note
    figure = draw_prediction_coefficients(CONTEXT, tables["prediction_coefficients"])
    assert "sphericity (core)" in [label.get_text() for label in figure.axes[0].get_yticklabels()]
