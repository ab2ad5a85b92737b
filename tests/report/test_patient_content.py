"""The values, verdicts and text of the patient pages."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gliomorph.core.text_format import format_with_uncertainty
from gliomorph.report.patient import render_patient_pages
from gliomorph.report.patient_measures import ScanAssessor
from gliomorph.report.patient_visits import build_visit_history
from report_factories import (
    create_scan_table,
    create_study,
    create_tissue_slice,
    extract_text,
    replace_tables,
)


@pytest.fixture(scope="module")
def study():
    table = create_scan_table(20, model=True, grade=["G4"] * 15 + ["G3"] * 4 + [None])
    return create_study(table, clinical=False)


def assess_first_scan(study, uncertainty=None, **cells):
    """Return the first scan's measures by name, with `cells` and `uncertainty` replaced."""
    table = study.tables["uncertainty"].assign(**uncertainty or {})
    row = study.subjects.to_dict("records")[0] | cells
    measures = ScanAssessor(replace_tables(study, uncertainty=table)).build_measures(row)
    return {measure.name: measure for measure in measures}


def create_history(volumes, surgery="never", **forecast_cells):
    """Return the history of visits 90 days apart, with `forecast_cells` replaced."""
    visits = np.arange(len(volumes))
    table = create_scan_table(
        len(volumes), patient="Ann", visit=visits + 1, day=90.0 * visits, volume_ml=volumes
    )
    tables = create_study(table, clinical=False, follow_up={"surgery": surgery}).tables
    forecasts = tables["forecast"].assign(**forecast_cells).to_dict("records")
    return build_visit_history(tables["follow_up"].to_dict("records"), forecasts, "enhancing")


@pytest.mark.parametrize(
    ("value", "sd", "expected"),
    [(28.2, 27.1, "28 ± 27"), (-0.04312, 0.0884, "−0.043 ± 0.088"), (2.0, 0.0, "2.00 ± 0")],
)
def test_format_with_uncertainty_any_scale_rounds_both_alike(value, sd, expected):
    assert format_with_uncertainty(value, sd) == expected


def test_measures_own_cohort_have_rank_and_one_uncertainty(study):
    measures, values = assess_first_scan(study), study.subjects["df"]
    assert measures["df"].percentile == f"{((values < values[0]).sum() + 0.5) * 5:.0f}"
    assert measures["lambda_direct"].value.count("±") == 1
    assert measures["lambda"].value == f"{study.subjects['lambda'][0]:.3f}".replace("-", "−")


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(0.49, "Precise"), (0.51, "Approximate"), (0.7, "Approximate"), (0.72, "Unreliable")],
)
def test_verdict_scan_sd_is_judged_against_cohort_sd(study, fraction, expected):
    uncertainty = {"df_sd": fraction * study.subjects["df"].std()}
    assert assess_first_scan(study, uncertainty)["df"].verdict.label == expected


@pytest.mark.parametrize(
    ("sd", "expected"), [(2, "Precise"), (5, "Approximate"), (27, "Unreliable")]
)
def test_verdict_volume_is_judged_by_relative_sd(study, sd, expected):
    measures = assess_first_scan(study, {"volume_ml_sd": sd}, volume_ml=28.2)
    assert measures["volume_ml"].verdict.label == expected


def test_verdict_flag_limits_only_affected_measures(study):
    measures = assess_first_scan(study, too_few_scales=True)
    assert measures["df"].verdict == ("fragile", "Unreliable", "too small for DF")
    assert measures["roughness"].verdict.label == "Precise"
    measures = assess_first_scan(study, flags="thick", flag_kinds="thick_slices")
    assert measures["df"].verdict == ("moderate", "Approximate", "lowered by thick slices")


def test_notes_name_reference_cohort_and_its_grades(study):
    row = study.subjects.to_dict("records")[0]
    text = " ".join(ScanAssessor(study).build_notes(row, is_first_visit=False))
    assert "20 patients (4 of grade G3, 15 of grade G4 and 1 of another or unknown grade)" in text
    assert "ranked among their first scans" in text
    saved = replace(study, saved_model=True, model_scan_count=90, reference_grades={"G4": 90})
    notes = ScanAssessor(saved).build_notes(row | {"df_percentile": 5}, is_first_visit=True)
    assert "the 90 scans that the saved model was made from (90 of grade G4)" in " ".join(notes)


def test_patient_page_without_main_region_shows_mask_and_other_regions():
    table = create_scan_table(1, df=np.nan, volume_ml=0.0, status="empty_region", reason="none")
    study = create_study(
        table, clinical=False, metadata={"silhouettes": {"of_Scan000": create_tissue_slice()}}
    )
    whole = study.tables["regions"].assign(region="whole", volume_ml=195.0)
    [(_, page)] = render_patient_pages(
        replace_tables(study, regions=pd.concat([study.tables["regions"], whole]))
    )
    assert '<path class="oedema"' in page
    assert "Whole tumour 195" in extract_text(page)


def test_patient_page_flags_of_one_kind_keep_each_visits_text():
    reasons = [None, "no enhancing region", "0.032 ml, under 0.1", "no enhancing region"]
    table = create_scan_table(4, patient="Ann", visit=[1, 2, 3, 4], reason=reasons)
    table.loc[1:, ["df", "status"]] = np.nan, "too_small"
    [(_, page)] = render_patient_pages(create_study(table, clinical=False))
    assert "No enhancing region (visits 2, 4); 0.032 ml, under 0.1 (visit 3)." in extract_text(page)
    assert not re.search(r"\bnan\b", extract_text(page))


def test_patient_page_flags_with_other_ids_are_redacted():
    flags = ["the mask is identical to that of 4; thick slices (4 mm) lower DF", None, None]
    table = create_scan_table(3, subject=["Ann", "4", "Bob_2"], flags=flags)
    table["flag_kinds"] = ["duplicate_mask; thick_slices", None, None]
    table.loc[0, ["df", "status", "reason"]] = np.nan, "invalid", "x/Bob_2_seg.nii is Bob_2's too"
    text = extract_text(dict(render_patient_pages(create_study(table, clinical=False)))["Ann"])
    assert "identical to that of another scan" in text
    assert "Thick slices (4 mm)" in text
    assert "Bob" not in text


@pytest.mark.parametrize(
    ("high_ml", "expected"),
    [(np.nan, "too few past changes"), (400, "over tenfold"), (2000, "over tenfold")],
)
def test_forecast_uninformative_interval_is_neither_quoted_nor_drawn(high_ml, expected):
    history = create_history([0.03, 28.0], low_ml=0.0, high_ml=high_ml)
    assert history.forecast.startswith("No forecast is shown")
    assert expected in history.forecast
    [chart] = history.charts
    assert chart.forecast == []
    assert [label for _, label in chart.y_ticks] == ["0", "10", "20", "30"]
    assert history.table.rows[1][history.table.columns.index("Change")] == "+28.0"


def test_chart_points_and_forecast_lie_on_the_tick_scale():
    history = create_history([10.0, 20.0], low_ml=10.0, high_ml=150.0)
    assert "20.0 ml (90% interval 10.0 to 150)" in history.forecast
    [chart] = history.charts
    y_by_label = {label: y for y, label in chart.y_ticks}
    assert [y for _, y in chart.points] == [y_by_label["10"], y_by_label["20"]]
    assert chart.forecast[1:] == [y_by_label[label] for label in ("10", "20", "30")]


def test_chart_interval_across_surgery_is_not_joined():
    [chart] = create_history([20.0, 25.0, 2.0, 3.0], surgery="unknown").charts
    assert chart.segments == [tuple(chart.points[:2]), tuple(chart.points[2:])]
