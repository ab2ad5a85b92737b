"""The patient pages in Chromium, offline."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from browser_helpers import BROWSER_MARKS, PHONE, list_serious_violations, print_to_text
from gliomorph.core.files import write_arrays
from gliomorph.core.flags import Flag, FlagKind, serialise_flags
from gliomorph.report import analyses
from gliomorph.report.blocks import Block, Picture, build_table
from gliomorph.statistics.reliability.model_verdicts import (
    build_verdict_table,
    judge_autoencoder,
    judge_neural_ode,
)
from report_factories import add_previews, create_scan_table, create_study, replace_tables

pytestmark = BROWSER_MARKS


@pytest.fixture(scope="module")
def visit_study(tmp_path_factory):
    """Ann has MRI and λ (ODE) at the first of four visits, and responds completely."""
    directory = tmp_path_factory.mktemp("visits")
    table = create_scan_table(
        4,
        model=True,
        patient="Ann",
        visit=[1, 2, 3, 4],
        day=[0.0, 90, 180, 270],
        volume_ml=[20.0, 19, 4, 0],
    )
    table.loc[1:, "lambda"] = np.nan
    table.loc[3, ["df", "status", "reason"]] = np.nan, "empty_region", "no enhancing region"
    others = create_scan_table(10, 1, model=True, subject=[f"Other{i}" for i in range(10)])
    study = create_study(
        pd.concat([table, others], ignore_index=True),
        clinical=False,
        follow_up={"surgery": "never"},
    )
    write_arrays(directory / "change.npz", {"of_Scan001": np.tile([1, 2, 3], (70, 1))})
    return replace(
        study,
        previews={"Scan000": add_previews(study, directory).previews["Scan000"]},
        silhouettes={f"of_Scan00{n}": np.ones((60 // n, 9), np.uint8) for n in (1, 2, 3)},
        array_paths={"work/change_maps.npz": str(directory / "change.npz")},
    )


@pytest.fixture
def open_patient(open_page):
    """A function that follows the link in a study's first card to the patient's page."""

    def follow_link(study, **options):
        page = open_page(study, study.subjects["patient"][:1], **options)
        page.locator("#card0").get_by_role("link").click()
        page.wait_for_url("**/patients/**")
        return page

    return follow_link


def test_patient_page_link_shows_the_clicked_scan(visit_study, open_patient):
    page = open_patient(visit_study)
    scan = page.locator(".scan:visible")
    expect(scan.locator("h2")).to_have_text("Visit 1, day 0: scan Scan000")
    expect(page.locator("h1")).to_be_in_viewport()
    expect(scan.locator("image")).to_have_count(3)
    expect(scan.locator("[data-measure=lambda]")).to_contain_text("λ (ODE)")
    expect(scan).not_to_contain_text("This later visit")
    page.get_by_role("link", name="Visit 2").click()
    expect(scan.locator("h2")).to_have_text("Visit 2, day 90: scan Scan001")
    expect(scan).to_contain_text("This later visit is ranked among their first scans")
    page.goto(page.url.partition("#")[0])
    expect(scan.locator("h2")).to_contain_text("Visit 3")


def test_patient_page_visits_share_one_scale_and_show_responses(visit_study, open_patient):
    page = open_patient(visit_study)
    pixels_per_voxel = page.locator(".gallery svg").evaluate_all(
        "all => all.map(svg => svg.getScreenCTM().a)"
    )
    assert len(pixels_per_voxel) == 5
    assert np.ptp(pixels_per_voxel) < 0.01
    expect(page.locator(".gallery a").nth(1).locator("path.gained")).to_be_visible()
    rows = page.locator("#visit-table tbody tr")
    expect(rows.nth(2)).to_contain_text("−15.0partial response")
    expect(rows.nth(3)).to_contain_text("−4.00complete response")
    page.go_back()
    crops = page.locator(".cards svg").evaluate_all("all => all.map(s => s.viewBox.baseVal.width)")
    assert len(set(crops)) == 1


def test_patient_page_visits_without_days_explain_missing_forecast(open_patient):
    page = open_patient(
        create_study(create_scan_table(3, patient="Ann", visit=[1, 2, 3]), clinical=False)
    )
    expect(page.locator("#forecast")).to_have_text("No forecast: the last visit has no day.")
    expect(page.locator(".charts circle")).to_have_count(3)
    expect(page.locator(".charts .x-tick")).to_have_text(["1", "2", "3"])


def test_patient_page_saved_model_flags_are_warnings(visit_study, open_patient):
    kinds = FlagKind.IN_TRAINING_COHORT, FlagKind.OUT_OF_DISTRIBUTION, FlagKind.ATLAS_MISMATCH
    cells = serialise_flags([Flag(kind, kind.value) for kind in kinds], "model_flags")
    study = replace_tables(visit_study, subjects=visit_study.subjects.assign(**cells))
    page = open_patient(replace(study, saved_model=True))
    expected = ["Known to the model", "Unlike the training scans", "Another space"]
    expect(page.locator(".scan:visible .warning")).to_contain_text(expected)
    expect(page.locator(".scan:visible [data-measure=lambda] .verdict")).to_have_text("Unreliable")
    page.go_back()
    expect(page.locator("#flag-meanings dt")).to_contain_text(expected)


def test_patient_page_with_blocks_fits_phone_and_passes_axe(visit_study, open_patient, monkeypatch):
    def build_block(study, key):
        table = build_table("extra", "Extra", [{"Name": "a", "Value": "b" * 90}], "A note.")
        picture = Picture.from_array(np.zeros((9, 900), np.uint8), "A caption.", {"edge": "red"})
        return Block("Extra", [f"<b>{key}</b>"], table, [picture])

    for name in ("SCAN_BLOCK_BUILDERS", "PATIENT_BLOCK_BUILDERS"):
        monkeypatch.setattr(analyses, name, [build_block])
    page = open_patient(visit_study, **PHONE)
    expect(page.locator(".block:visible")).to_contain_text(["<b>Scan000</b>", "<b>Ann</b>"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert list_serious_violations(page) == []


def test_patient_page_many_visits_and_flags_prints_on_one_sheet(open_patient, tmp_path):
    visits = np.r_[1:21, 1:4]
    flags = "; ".join(f"one of many flags, number {number}" for number in range(15))
    table = create_scan_table(
        23, model=True, patient=["Ann"] * 20 + ["Bob"] * 3, visit=visits, flags=flags
    )
    table = table.assign(day=90.0 * visits, volume_ml=2 * 1.5**visits / visits**2, empty_frames=2)
    others = create_scan_table(10, 1, model=True, subject=[f"Other{i}" for i in range(10)])
    study = create_study(pd.concat([table, others], ignore_index=True), clinical=False)
    errors = pd.DataFrame(1.0, [0], ["mse", "mse_zero", "mse_cohort_mean", "mse_stay", "mse_drift"])
    study.tables["verdicts"] = build_verdict_table(
        [judge_autoencoder(errors), judge_neural_ode(errors)]
    )
    study = add_previews(study, tmp_path)
    page = open_patient(study)
    expect(page.locator(".gallery svg")).to_have_count(20)
    expect(page.locator(".charts svg > circle")).to_have_count(20)
    [sheet] = print_to_text(page, tmp_path)
    assert re.search(r"20 +1800 +16\.6 +\+4\.34 +progression", sheet)
    assert re.search(r"1 +90 +3\.00", sheet)
    assert "not for clinical decisions" in sheet
    assert "The autoencoder has not learned" in " ".join(sheet.split())
    assert not re.search("Bob|Other|Scan02[0-2]", page.content())
