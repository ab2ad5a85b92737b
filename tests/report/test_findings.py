"""The report's text on studies with known effects."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gliomorph.report import findings, measure_reliability, scan_images
from gliomorph.report.analyses import build_sections
from gliomorph.report.blocks import Section
from gliomorph.report.cohort import build_cohort_tables
from gliomorph.report.measure_labels import get_measure_title
from gliomorph.report.page import render_report
from gliomorph.report.sites import describe_site_effects
from gliomorph.statistics.estimates import ResultTable
from gliomorph.statistics.paper.paper_claims import evaluate_claims
from gliomorph.statistics.paper.paper_comparison import compare_with_paper
from gliomorph.statistics.reliability.model_verdicts import build_verdict_table
from report_factories import (
    add_survival_effect,
    create_scan_table,
    create_study,
    create_validated_study,
    extract_text,
    simulate_tsv_round_trip,
)


def get_findings_text(study):
    paragraphs = (text for section in build_sections(study) for text in section.paragraphs)
    return "\n".join([*findings.build_summary(study), *paragraphs])


def get_measure_rows(study):
    return {row.name: row for row in findings.build_measure_rows(study)}


def replace_estimator(study, estimator):
    return replace(study, settings=study.settings.model_copy(update={"estimator": estimator}))


@pytest.fixture(scope="module")
def effect_study():
    """A study in which `df` raises and `lambda_paper` lowers the hazard."""
    table = add_survival_effect(
        add_survival_effect(create_scan_table(150, model=True), "df", 2), "lambda_paper", 0.5
    )
    noise = {("sphericity", "thick_slices"): 3, ("rim_width_mm", "contour"): 1.1}
    return create_study(table, noise=noise, statistics={"measures": ["df", "lambda"]})


@pytest.mark.parametrize(
    ("estimator", "significant", "risk", "undetected"),
    [
        ("averaged", "df", "higher", "lambda"),
        ("direct", "df", "higher", "lambda"),
        ("paper", "lambda_paper", "lower", "df_paper"),
    ],
)
def test_measure_rows_each_estimator_uses_its_columns(
    effect_study, estimator, significant, risk, undetected
):
    study = replace_estimator(effect_study, estimator)
    table, text = get_measure_rows(study), get_findings_text(study)
    assert table[significant].survival.label == f"Yes: higher values, {risk} risk"
    assert table[undetected].survival.label == "Not detected"
    ratio, lower, upper = map(float, re.findall(r"[\d.]+", table[significant].hazard_ratio))
    assert lower < ratio < upper
    assert 1.4 < (ratio if risk == "higher" else 1 / ratio) < 2.3
    significant_title, null_title = (get_measure_title(name) for name in (significant, undetected))
    assert (
        f"{significant_title} predicted survival beyond age and log volume (hazard ratio "
        f"{ratio:.2f}" in text
    )
    assert f"{null_title} did not detectably predict survival beyond age and log volume." in text
    assert f"{significant_title} added to age and log volume" in text
    assert f"{null_title} added nothing detectable to age and log volume" in text
    assert table[significant].sample_size == f"150 patients, {study.subjects['event'].sum()} deaths"


def test_survival_verdict_few_events_is_tentative():
    study = create_study(
        add_survival_effect(create_scan_table(19, event=1), "df", 5),
        statistics={"measures": ["df"]},
    )
    assert get_measure_rows(study)["df"].survival.label == "Perhaps: higher values, higher risk"
    assert re.fullmatch(
        ".*DF may predict .* too few patients to rely on.", findings.build_summary(study)[1]
    )


def test_detectable_ratio_known_event_count_matches_formula(effect_study):
    expected = np.exp(2.8016 / np.sqrt(effect_study.subjects["event"].sum()))
    assert f"under {expected:.1f} for λ (ODE)" in get_findings_text(effect_study)


def test_findings_confounded_measure_reports_adjusted_model():
    table = create_scan_table(60, age=np.nan, grade=["G3", "G4"] * 30)
    table = add_survival_effect(table.assign(log=np.log(table["volume_ml"])), "log", 3)
    table["df"] = table["df"] + 0.2 * table.pop("log")
    study = create_study(
        table, statistics={"measures": ["df"], "models": {"mine": ["roughness", "age"]}}
    )
    cox = study.select_model_rows("cox").query("term == 'df'").set_index("model")
    assert cox["p"]["univariable"] < 0.001
    assert get_measure_rows(study)["df"].survival.label == "Not detected"
    assert get_measure_rows(study)["df"].hazard_ratio.startswith(
        f"{cox['hazard_ratio']['adjusted']:.2f}"
    )
    assert get_measure_rows(study)["volume_ml"].survival.label == "Yes: higher values, higher risk"
    text = extract_text(render_report(study, {}))
    assert "DF did not detectably predict survival beyond log volume, stratified by grade." in text
    assert "DF entered a model beside log volume, stratified by grade." in text
    assert "The model “mine” of survival held roughness, stratified by grade." in text
    assert not re.search(r"(beyond|beside|for|to) age\b|ComBat", text)


def test_findings_site_effect_mentions_combat_only_if_applied():
    table = create_scan_table(24, site=["A", "B"] * 12)
    table["roughness"] += 0.3 * (table["site"] == "A")
    statistics = {"measures": ["roughness"], "combat": True}
    [sentence] = describe_site_effects(create_study(table, clinical=False))
    assert re.search(r"Site explains [5-8]\d% of roughness", sentence)
    assert "of DF" not in sentence
    table["event"] = np.arange(24) < 15  # Too few to cross-validate, which would take long.
    table = table.astype({"event": int})
    assert "log volume, with sites harmonised by ComBat" in get_findings_text(
        create_study(table, statistics=statistics)
    )
    assert "ComBat" not in get_findings_text(
        create_study(table.assign(site="A"), statistics=statistics)
    )


def test_summary_fragile_measure_names_worst_test(effect_study):
    labels = {name: row.reliability.label for name, row in get_measure_rows(effect_study).items()}
    assert (labels["df"], labels["rim_width_mm"]) == ("Repeats well", "Fragile to moderate")
    assert labels["sphericity"] == "Fragile"
    [sentence] = [s for s in findings.build_summary(effect_study) if "is fragile" in s]
    assert "Rim width may be fragile" in get_findings_text(effect_study)
    assert re.fullmatch("Sphericity is fragile here: .* under 5 mm slices.", sentence)


def add_control_results(study, verdict="learned", **values):
    results = ResultTable()
    for name, value in values.items():
        results.create_view("both" if "predicted" in name else "averaged").add_row(
            name, dict, {"value": value, "n": 50}
        )
        results.create_view("paper").add_row(name, dict, {"value": 0.1, "n": 50})
    verdicts = build_verdict_table(
        [{"part": "flow", "verdict": verdict, "text": "The flow's verdict."}]
    )
    tables = {"reliability": simulate_tsv_round_trip(results.build_frame()), "verdicts": verdicts}
    return replace(study, tables={**study.tables, **tables})


@pytest.mark.parametrize(
    ("changes", "expected_label", "sentence"),
    [
        ({}, "Repeats well", "λ (ODE) repeats, and follows"),
        ({}, "Repeats well", "The Neural ODE predicts how twins"),
        ({"twins_r": 0.1}, "Describes the model only", "describes the fitted model"),
        ({"twins_predicted_r": 0.1}, "Repeats well", "does not predict how twins"),
        ({"pose_icc": 0.2}, "Fragile", "changes too much"),
        ({"repeat_r": 0.2}, "Fragile", "use λ (direct)"),
        ({"explained_by_volume": 0.8}, "Repeats well, but mostly size", "80% of λ (ODE)"),
        ({"verdict": "not learned"}, "Not usable", "no better than a trivial guess"),
    ],
)
def test_assess_reliability_ode_exponent_follows_controls(
    effect_study, changes, expected_label, sentence
):
    good = {"repeat_r": 0.95, "pose_icc": 0.9, "twins_r": 0.8, "twins_predicted_r": 0.8}
    study = add_control_results(effect_study, **good | changes)
    assert measure_reliability.assess_reliability(study, "lambda").label == expected_label
    assert measure_reliability.assess_reliability(study, "lambda_paper").kind == "fragile"
    assert sentence in get_findings_text(study)
    assert "The flow's verdict." in get_findings_text(study)


def test_report_regional_measure_and_covariate_names_fitted_terms():
    table = create_scan_table(12, event=1, site=["A", "B"] * 6, core_sphericity=np.arange(12.0))
    table["core_log_volume"] = np.log(table["volume_ml"])
    statistics = {"measures": ["core_sphericity", "log_volume"], "covariates": ["site"]}
    text = extract_text(render_report(create_study(table, statistics=statistics), {}))
    assert "(core) did not detectably predict survival beyond age, log volume (core) and" in text
    assert "Log volume did not detectably predict survival beyond age and site." in text
    assert "Site: B vs A" in text
    assert "no patient has both" in get_findings_text(
        create_study(table.assign(survival_days=np.nan))
    )


def test_report_one_patient_has_no_plurals_or_cohort_sections():
    page = render_report(create_study(create_scan_table(1), clinical=False), {})
    assert "was analysed in 1 patient." in extract_text(page)
    assert not re.search(r"\b1 (patient|scan|tumour)s|\bnan\b|None\b", extract_text(page))
    assert re.findall(r"<h2.*?>(.*?)<", page) == [
        "Findings",
        "Cohort",
        "Quality control",
        "Methods",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_exclusion_table_random_missing_values_lists_every_excluded_scan(seed):
    rng, table = np.random.default_rng(seed), create_scan_table(24, seed, event=0)
    missing_indices = {
        name: rng.choice(24, 3) for name in ("age", "survival_days", "df", "grade", "visit")
    }
    for name in ("age", "survival_days", "df"):
        table.loc[missing_indices[name], name] = np.nan
    table.loc[missing_indices["df"], ["status", "reason"]] = "too_small", "it is tiny"
    table["grade"] = np.where(table.index.isin(missing_indices["grade"]), "G2", "G4")
    table["visit"] = table.index + 1
    table.loc[missing_indices["visit"], "patient"] = "Scan000"
    study = create_study(table, statistics={"measures": ["df"], "subgroup": {"grade": "G4"}})
    excluded = build_cohort_tables(study)[0]
    assert all(row[excluded.columns.index("Reason")] for row in excluded.rows)
    included_count = study.select_model_rows("cox").query("model == 'adjusted'")["n"].iloc[0]
    assert len({row[0] for row in excluded.rows}) == 24 - included_count


def test_paper_comparison_close_value_has_no_reason():
    results = ResultTable()
    for name, paper, averaged in [
        ("df_mean", 1.9, 1.2),
        ("df_sd", 0.3, 0.15),
        ("r_df_lambda", 0.6, -0.1),
    ]:
        results.create_view("paper").add_row(name, dict, {"value": paper, "p": 0.03})
        results.create_view("averaged").add_row(name, dict, {"value": averaged, "p": 0.5})
    comparison = simulate_tsv_round_trip(compare_with_paper({"phase": results.build_frame()}))
    table = comparison.set_index("statistic")
    verdicts = table["verdict"][["df_mean", "df_sd", "r_df_lambda_p", "df_min"]]
    assert verdicts.tolist() == ["close", "differs", "close", "not compared"]
    assert table.index[table["reason_for_difference"].notna()].tolist() == ["df_sd", "r_df_lambda"]
    assert table["label"].is_unique
    assert not table["label"].str.contains("_").any()
    claims = [(c["ours_paper_estimator"], c["ours_averaged"]) for c in evaluate_claims(comparison)]
    assert claims == [("Seen: 1.90", "Not seen: 1.20"), ("Not seen: r = 0.60", "Seen: r = -0.10")]


def test_main_claims_paper_values_confirm_all_claims():
    table = compare_with_paper({})
    table = table.assign(ours_paper_estimator=table["paper"], chance_paper_estimator=0.4)
    claims = pd.DataFrame(evaluate_claims(table))
    assert len(claims) == 9
    assert claims["ours_paper_estimator"].str.startswith("Seen").all()


@pytest.mark.parametrize("seed", range(5))
def test_trace_outline_random_mask_equals_boundary_edges(seed):
    mask = np.random.default_rng(seed).random((7, 9)) < 0.6
    actual = [
        (kind, int(x) + step * (kind == "h"), int(y) + step * (kind == "v"))
        for x, y, kind, length in re.findall(
            r"M(\d+) (\d+)([hv])(\d+)", scan_images.trace_outline(mask)
        )
        for step in range(int(length))
    ]
    expected = set()
    for y, x in np.argwhere(mask).tolist():
        expected ^= {("h", x, y), ("h", x, y + 1), ("v", x, y), ("v", x + 1, y)}
    assert sorted(actual) == sorted(expected)


def test_headline_volume_effect_is_stated_with_its_direction():
    table = create_scan_table(40)
    table = add_survival_effect(table.assign(log=np.log(table["volume_ml"])), "log", 3)
    headline = findings.build_summary(create_study(table, statistics={"measures": ["df"]}))[1]
    assert re.match(
        r"Log volume predicted survival by itself \(.*higher values, higher risk", headline
    )
    assert "does not rule out an effect" in headline


def test_split_findings_many_sections_limits_headlines_and_loses_none():
    sections = [Section(str(n), "", f"Result {n}.", ["A shared caveat."]) for n in range(7)]
    headlines, others = findings.split_findings(sections)
    assert headlines == [f"Result {n}." for n in range(5)]
    assert others == ["Result 5.", "Result 6.", "A shared caveat."]


def test_summary_no_measured_scan_gives_cause_and_remedy():
    reason = "the mask has no enhancing region"
    table = create_scan_table(3, df=np.nan, status="empty_region", reason=reason)
    text = extract_text(render_report(create_study(table, clinical=False), {}))
    assert f"(3 of 3): {reason}. Check labels , or choose another tumour.region" in text


def test_validation_missing_grades_caveat_stands_beside_each_verdict():
    training_table = create_scan_table(40, 1, grade=["G3", "G4"] * 20)
    table = create_scan_table(30, 2, subject=[f"New{index}" for index in range(30)])
    study = create_validated_study(table, training_table, statistics={"measures": ["df"]})
    [section] = [section for section in build_sections(study) if section.id == "validation"]
    assert "pooled baseline" in section.headline
    assert "Give each patient's grade" in section.headline
    calibration = section.tables[2]
    verdicts = [row[calibration.columns.index("Verdict")] for row in calibration.rows]
    assert verdicts
    assert all("pooled baseline" in verdict for verdict in verdicts)
    text = extract_text(render_report(study, {}))
    assert not re.search(r"`|multivariable_|adjusted_|\?\.|\bnan\b", text)


@pytest.mark.parametrize(
    ("linear_error", "expected"), [(0.1, "did better"), (0.3, "did no better")]
)
def test_follow_up_headline_names_linear_model_result(linear_error, expected):
    table = create_scan_table(2, patient="Ann", visit=[1, 2], day=[0.0, 90])
    study = create_study(table, clinical=False)
    summary = study.tables["follow_up_summary"]
    values = {"error_neural_ode": 0.2, "error_linear": linear_error, "uses_neural_ode": 1}
    summary["value"] = summary["statistic"].map(values).fillna(summary["value"])
    headline = findings.build_summary(study)[1]
    assert "the volume forecaster beat the last value" in headline
    assert f"a linear model {expected} ({linear_error:.2f})" in headline
