"""The report in Chromium, offline."""

import csv
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from browser_helpers import BROWSER_MARKS, PHONE, list_serious_violations, print_to_text
from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.files import write_text
from gliomorph.core.tables import read_table
from gliomorph.report import analyses
from gliomorph.report.blocks import Block
from gliomorph.report.findings import build_summary
from gliomorph.report.page import render_report
from gliomorph.report.patient import render_patient_pages
from gliomorph.report.study_results import StudyResults
from gliomorph.settings import Settings
from gliomorph.statistics.follow_up.analysis import tabulate_volumes
from helpers import count_planned_jobs, save_nifti
from report_factories import (
    add_previews,
    add_survival_effect,
    create_scan_table,
    create_study,
    create_tissue_slice,
    create_validated_study,
    replace_tables,
    simulate_tsv_round_trip,
)

pytestmark = BROWSER_MARKS
SPECIAL_IDS = ["<b>x</b>", "001", "../José $a$", "</script>", "{{ 7 * 7 }}", '"><img src=x>']
ONE_MEASURE = {"measures": ["df"]}


@pytest.fixture(scope="module")
def image_study(tmp_path_factory):
    """52 scans, of which every tenth has thick slices and one has no tumour."""
    flags = ["thick slices (5 mm) lower DF" if i % 10 == 0 else None for i in range(52)]
    table = create_scan_table(52, model=True, flags=flags, event=np.arange(52) % 4 == 0).astype(
        {"event": int}
    )
    table["flag_kinds"] = [text and "thick_slices" for text in flags]
    table.loc[7, ["df", "status", "reason"]] = np.nan, "empty_region", "no enhancing region"
    table["site"] = ["<i>A</i>", "=B1"] * 26
    return add_previews(
        create_study(table, statistics=ONE_MEASURE), tmp_path_factory.mktemp("imaged")
    )


def get_navigation_labels(page):
    return page.locator("nav a").all_text_contents()


def test_report_finished_study_matches_result_files(finished_study, open_page):
    results = finished_study / "results"
    page = open_page(results / "report/index.html")
    sentences = (results / "report/findings.txt").read_text(encoding="utf-8").splitlines()
    expect(page.locator("#findings li")).to_have_text([s.replace("`", "") for s in sentences])
    expect(page.locator("h1")).to_contain_text("cohort")
    expect(page.locator("main")).to_contain_text("The autoencoder has not learned")
    expect(page.locator("[data-measure=lambda]")).to_contain_text("Not usable")
    epochs = read_table(results / "tables/table1.tsv").set_index("statistic")["value"]
    expect(page.locator("#methods")).to_contain_text(f"for {epochs['autoencoder_epochs']:g} epochs")
    assert page.locator(".result-figure img").count() == len(list(results.glob("figures/*.png")))
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    links = page.locator(".files a").evaluate_all("links => links.map(a => a.getAttribute('href'))")
    assert {(results / "report" / link).resolve() for link in links} == {
        path.resolve()
        for suffix in ("png", "pdf", "svg")
        for path in results.glob(f"figures/*.{suffix}")
    }
    expect(page.locator("#excluded")).to_contain_text("the mask has no enhancing region")
    assert len(list(results.glob("patients/*.html"))) == 5
    page.locator("#card1").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("S1")
    expect(page.locator(".view image:visible")).to_have_count(3)


def test_patient_page_target_plans_one_job_without_report(tmp_path, phantom_volumes):
    save_nifti(tmp_path / "mask.nii.gz", phantom_volumes["seg"])
    rows = "".join(f"{name},mask.nii.gz\n" for name in ("{a}", "../José", "001"))
    (tmp_path / "sheet.csv").write_text(f"subject,mask\n{rows}", encoding="utf-8")
    config = ["data=sheet.csv", "labels={enhancing: 4, necrosis: 1, oedema: 2}"]
    jobs = count_planned_jobs(tmp_path, "results/patients/001.html", config=config)
    assert jobs["write_patient_pages"] == 1
    assert "write_report" not in jobs


def test_scan_table_search_filter_and_sort_update_rows(image_study, open_page):
    page = open_page(image_study)
    rows, cards = page.locator("#subjects tbody a:visible"), page.locator(".cards h3:visible")

    def assert_visible_scans(*numbers):
        for names in (rows, cards):
            expect(names).to_have_text([f"Scan{number:03d}" for number in numbers])
        expect(page.locator("#count")).to_have_text(f"{len(numbers)} of 52 shown")

    page.fill("#search", " scan04")
    assert_visible_scans(*range(40, 50))
    page.select_option("#filter", label="flagged scans")
    assert_visible_scans(40)
    page.fill("#search", "")
    assert_visible_scans(0, 7, 10, 20, 30, 40, 50)
    page.select_option("#filter", label="Not measured")
    assert_visible_scans(7)
    expect(page.locator("#flag-meanings")).to_contain_text("Fine detail is lost between slices")
    page.select_option("#filter", label="all scans")

    box, order = page.locator(".scroll:has(#subjects)"), image_study.subjects.sort_values("lambda")
    for sign in (1, -1):
        box.evaluate("box => box.scrollTop = 400")
        page.locator("#subjects").get_by_role("button", name="λ (ODE)").click()
        expect(rows.first).to_have_text(order["subject"].tolist()[::sign][0])
        assert box.evaluate("box => box.scrollTop") == 0
    expect(page.locator("nav")).to_be_in_viewport()


def test_viewer_controls_toggle_outlines_and_crop(image_study, open_page):
    page = open_page(image_study)
    page.select_option("#filter", label="Thick slices")
    page.locator("#card10 .views").click()
    view, outline = page.locator("#enlarged .view svg").first, "#enlarged path.enhancing >> nth=0"
    assert view.bounding_box()["width"] > 350
    left, top, width, _ = map(float, view.get_attribute("viewBox").split())
    (y0, x0), (y1, x1) = np.quantile(np.argwhere(create_tissue_slice()), [0, 1], axis=0)
    assert left < x0 < x1 < left + width < left + 64
    assert top < y0 < y1 < top + width
    expect(page.locator(outline)).to_be_visible()
    expect(page.locator(outline)).to_have_css("fill", "none")
    page.uncheck("#viewer-masks")
    expect(page.locator(outline)).to_be_hidden()
    page.check("#whole")
    expect(view).to_have_attribute("viewBox", "0 0 128 128")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#enlarged h3")).to_have_text("Scan020")


def test_map_selected_axes_position_points(image_study, open_page):
    page = open_page(image_study)
    for name, label in (("x", "Age"), ("y", "Roughness"), ("colour", "Site")):
        page.select_option(f"#map-{name}", label=label)
    expect(page.locator("#legend span")).to_have_text(["<i>A</i>", "=B1"])
    table = image_study.subjects.dropna(subset="df")
    starts = page.locator("#map .point").evaluate_all("all => all.map(p => p.getAttribute('d'))")
    table = table.sort_values("age")
    x, y = np.array([re.match(r"M([\d.]+) ([\d.]+)", d).groups() for d in starts], float).T
    assert np.corrcoef(x, table["age"])[0, 1] > 0.9999
    assert np.corrcoef(y, table["roughness"])[0, 1] < -0.9999
    oldest = table["subject"][table["age"].idxmax()]
    for _ in range(2):
        page.locator(f"#map [aria-label={oldest}]").click()
        page.locator("#selection .views").click()
        expect(page.locator("#enlarged h3")).to_be_visible()
        expect(page.locator("#enlarged h3")).to_have_text(oldest)
        page.keyboard.press("Escape")
        page.wait_for_function("!history.state")
    page.locator("#map .point").first.hover()
    expect(page.locator("#selection h3")).to_have_text(oldest)


def test_report_phone_viewport_scrolls_and_pins_ids(image_study, open_page):
    page = open_page(image_study, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#map").scroll_into_view_if_needed()
    before, box = page.evaluate("scrollY"), page.locator("#map").bounding_box()
    touch = page.context.new_cdp_session(page)
    for step, kind in enumerate(["Start", *["Move"] * 5]):
        point = {"x": 200, "y": box["y"] + box["height"] - 60 - 30 * step}
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {before} + 50")
    assert page.locator(".scroll:has(#subjects)").evaluate(
        "b => (b.scrollLeft = 200, b.scrollLeft)"
    )
    assert 0 < page.locator("#subjects tbody th").first.bounding_box()["x"] < 30


def test_table_export_formula_cell_is_escaped(image_study, open_page, tmp_path):
    subjects = image_study.subjects.assign(grade="=1+1")
    study = replace(image_study, tables={**image_study.tables, "subjects": subjects})
    page = open_page(study, permissions=["clipboard-read", "clipboard-write"])
    page.click("[data-copy=cox]")
    expect(page.locator("[data-copy=cox]")).to_have_text("Copied")
    head, first, *_ = page.evaluate("navigator.clipboard.readText()").splitlines()
    copied = dict(zip(head.split("\t"), first.split("\t"), strict=True))
    cox = image_study.select_model_rows("cox").query("model == 'adjusted' and term == 'df'").iloc[0]
    assert copied["Hazard ratio"] == f"{cox['hazard_ratio']:.2f}"
    assert copied["95% interval"] == f"{cox['lower']:.2f} to {cox['upper']:.2f}"
    with page.expect_download() as download:
        page.click("[data-download=subjects]")
    with open(download.value.path(), encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["λ (ODE)"]) for row in rows] == pytest.approx(subjects["lambda"], abs=5e-4)
    assert {row["Grade"] for row in rows} == {"'=1+1"}
    references = page.locator("#references").inner_text().split("\n\n")
    cited = set(re.findall(r"\[\d+\]", " ".join(page.locator("#methods > p").all_inner_texts())))
    assert {reference.split()[0] for reference in references} == cited


def test_report_print_keeps_cards_and_columns_whole(image_study, open_page, tmp_path):
    page = open_page(image_study)
    printed = print_to_text(page, tmp_path)
    text = "\n".join(printed)
    for row in image_study.subjects.dropna(subset="df").to_dict("records"):
        died = "yes" if row["event"] else "no"
        flag = " +Thick slices" if isinstance(row["flags"], str) else ""
        assert re.search(rf"{row['subject']} .* {row['lambda']:z.3f} .* {died}{flag}", text)
    assert "Univariable" in text  # From a folded table.
    # Each card has its ID, then three planes with their sides, then its values.
    cards = [sheet[sheet.find("The white bar") + 1 :] for sheet in printed if " ml " in sheet]
    counts = [
        [len(re.findall(mark, sheet)) for mark in (r"Scan\d{3}", r"\bP\b", r"DF \d|No enhancing")]
        for sheet in cards
        if re.search(r"\bP\b", sheet)
    ]
    assert len(counts) > 1
    assert all(ids == pictures == values for ids, pictures, values in counts)
    assert sum(ids for ids, *_ in counts) == 52


def test_report_markup_in_ids_stays_text(open_page, tmp_path):
    table = create_scan_table(
        6, subject=SPECIAL_IDS, site=SPECIAL_IDS, grade=SPECIAL_IDS, flags=SPECIAL_IDS[::-1]
    )
    about = {
        "name": SPECIAL_IDS[0],
        "silhouettes": {f"of_{encode_file_stem(s)}": create_tissue_slice() for s in SPECIAL_IDS},
    }
    study = create_study(table, clinical=False, metadata=about)
    page = open_page(study, SPECIAL_IDS)
    assert get_navigation_labels(page) == [
        "Findings",
        "Cohort",
        "Reliability",
        "Map",
        "Quality control",
        "Methods",
    ]
    assert not re.search("ODE|urvival|autoencoder", page.locator("main").inner_text())
    expect(page.locator("h1")).to_have_text(SPECIAL_IDS[0])
    expect(page.locator("#subjects tbody a")).to_have_text(SPECIAL_IDS)
    assert sorted(page.locator("#legend span").all_text_contents()) == sorted(SPECIAL_IDS)
    page.fill("#search", "../josé")
    assert not page.locator("img, b:text-is('x')").count()
    page.locator("#card2").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text(SPECIAL_IDS[2])
    expect(page.locator(".view path.enhancing")).to_be_visible()


def test_report_subgroup_lists_excluded_scans(open_page):
    table = create_scan_table(8, grade=["G4", "G2"] * 4)
    page = open_page(create_study(table, clinical=False, statistics={"subgroup": {"grade": "G4"}}))
    expect(page.locator("#summary")).to_contain_text("in 4 patients with grade G4, out of 8 scans")
    expect(page.locator(".flow b")).to_have_text(["8 scans", "8 scans", "4 scans", "4 patients"])
    left_out = [f"Scan00{n}in the subgroupoutside the subgroup" for n in (1, 3, 5, 7)]
    expect(page.locator("#excluded tbody tr")).to_have_text(left_out)
    expect(page.locator("#methods")).to_contain_text("restricted to grade G4")


def test_report_saved_model_separates_validation_from_refit(open_page):
    """The model learns that DF harms. Among the new patients it protects."""
    training_table = add_survival_effect(create_scan_table(60, 1), "df", 3)
    names = ["Scan000", *(f"New{i}" for i in range(49))]
    study = create_validated_study(
        add_survival_effect(create_scan_table(50, 2, subject=names), "df", 0.3),
        training_table,
        statistics=ONE_MEASURE,
    )
    page = open_page(study)
    unchanged, refitted = build_summary(study)[1:3]
    expect(page.locator(".flow b").last).to_have_text("49 patients")
    assert "Calibration: " in unchanged
    assert "Validation" in get_navigation_labels(page)
    assert re.match("With nothing refitted, .* of age and log volume .* 49 new patients", unchanged)
    assert re.match(r"Refitted on this cohort, DF predicted survival .* ratio 0\.", refitted)
    row = page.locator("#validation tr", has_text="DF, age and log volume")
    expect(row).to_contain_text("worse than chance")
    expect(page.locator("details:has(#cox) summary")).to_contain_text("refitted on this cohort")
    expect(page.locator("#excluded")).to_contain_text("Scan000validationthe model was trained on")
    expect(page.locator("#map .reference")).to_have_count(60)
    assert "The paper" not in get_navigation_labels(page)
    percentile = 100 * np.mean(training_table["df"] <= study.subjects["df"][0])
    assert f"</span>{percentile:.0f}</td>" in next(render_patient_pages(study))[1]


def test_report_494_scans_opens_within_3_seconds(open_page, tmp_path):
    page = open_page(
        add_previews(create_study(create_scan_table(494, model=True), clinical=False), tmp_path)
    )
    session = page.context.new_cdp_session(page)
    # The page's own processor time, which other work on the machine does not change.
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.reload()
    expect(page.locator("#count")).to_have_text("494 of 494 shown")
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    assert 0.05 < metrics["TaskDuration"] < metrics["ProcessTime"] < 3


def get_visible_ids(page):
    return page.locator("#subjects tbody a:visible").all_text_contents()


def test_report_back_from_patient_page_restores_view(image_study, open_page):
    page = open_page(image_study, ["Scan010"])
    page.select_option("#filter", label="Thick slices")
    page.uncheck("#masks")
    page.select_option("#map-x", label="Age")
    page.locator("#subjects").get_by_role("button", name="Roughness").click()
    page.click("#repeatability-details summary")
    expected_ids = get_visible_ids(page)
    assert len(expected_ids) == 6
    assert expected_ids != sorted(expected_ids)
    for return_to_report in (page.go_back, page.locator("nav a").click):
        page.locator("#card10").get_by_role("link").click()
        expect(page.locator("h1")).to_have_text("Scan010")
        return_to_report()
        expect(page.locator("#count")).to_have_text("6 of 52 shown")
        assert get_visible_ids(page) == expected_ids
        expect(page.locator("#card10 path.enhancing").first).to_be_hidden()
        expect(page.locator("#masks")).not_to_be_checked()
        expect(page.locator("#map text", has_text="Age")).to_have_count(1)
        expect(page.locator("#repeatability")).to_be_visible()


def test_viewer_next_follows_sort_and_back_closes(image_study, open_page):
    page = open_page(image_study, image_study.subjects["patient"][:1])
    page.locator("#subjects").get_by_role("button", name="Volume").click()
    expected_ids = image_study.subjects.sort_values("volume_ml")["subject"].tolist()
    page.locator("#subjects tbody a").first.click()
    button_box = page.locator("#next").bounding_box()
    page.locator("#enlarged a").focus()
    for scan_id in expected_ids[1:4]:
        page.keyboard.press("ArrowRight")
        expect(page.locator("#enlarged h3")).to_have_text(scan_id)
        expect(page.locator("#next")).to_be_focused()
        assert page.locator("#next").bounding_box() == button_box
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator("#subjects")).to_be_visible()


def test_map_keyboard_selects_and_opens_points(image_study, open_page):
    page = open_page(image_study, viewport={"width": 640, "height": 700})
    expected_ids = image_study.subjects.sort_values("df")["subject"].tolist()
    page.locator("#map-colour").focus()
    page.keyboard.press("Tab")
    expect(page.locator("#selection h3")).to_have_text(expected_ids[0])
    page.keyboard.press("ArrowRight")
    expect(page.locator("#selection h3")).to_have_text(expected_ids[1])
    page.locator("#map .selected").click(force=True)
    expect(page.locator("#selection .views")).to_be_in_viewport(ratio=1)
    selected_id = page.locator("#selection h3").text_content()
    page.keyboard.press("Enter")
    expect(page.locator("#enlarged h3")).to_have_text(selected_id)


def test_map_unusable_exponent_is_not_the_initial_axis(image_study, open_page):
    verdicts = pd.DataFrame([{"part": "flow", "verdict": "not learned", "text": "It failed."}])
    page = open_page(replace_tables(image_study, verdicts=verdicts))
    expect(page.locator("#map-y option:checked")).to_have_text("λ (direct)")
    assert page.locator("#map .band").bounding_box()["height"] > 1
    page.select_option("#map-y", label="λ (ODE)")
    expect(page.locator("#map-note")).to_contain_text("not usable")
    page.select_option("#map-y", label="Roughness")
    expect(page.locator("#map-note")).not_to_contain_text("band")


def test_report_shift_tab_keeps_focus_uncovered(image_study, open_page):
    page = open_page(image_study)
    is_uncovered = """() => {
        const box = document.activeElement.getBoundingClientRect();
        const top = document.elementFromPoint(box.left + box.width / 2, box.top + 4);
        return document.activeElement.contains(top);
    }"""
    for start in ("#card20 a", "#subjects tbody a >> nth=40"):
        page.locator(start).focus()
        for _ in range(25):
            page.keyboard.press("Shift+Tab")
            assert page.evaluate(is_uncovered), page.evaluate("document.activeElement.outerHTML")[
                :99
            ]


def test_table_export_and_print_have_only_filtered_rows(image_study, open_page, tmp_path):
    page = open_page(image_study)
    page.fill("#search", "Scan01")
    expected_ids = [f"Scan01{digit}" for digit in range(10)]
    with page.expect_download() as download:
        page.click("[data-download=subjects]")
    assert pd.read_csv(download.value.path())["Scan"].tolist() == expected_ids
    text = "".join(print_to_text(page, tmp_path)).partition("10 of 52 shown")[2]
    assert sorted(set(re.findall(r"Scan\d{3}", text))) == expected_ids


def test_table_sort_equal_rounded_text_uses_values(open_page):
    table = create_scan_table(3, df=[1.903, 1.901, 1.902])
    page = open_page(create_study(table, clinical=False))
    page.locator("#subjects").get_by_role("button", name="DF", exact=True).click()
    assert get_visible_ids(page) == ["Scan001", "Scan002", "Scan000"]


def test_tables_phone_viewport_fit_each_value_beside_row_name(image_study, open_page):
    page = open_page(image_study, **PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    overflowing = page.locator(".data tbody tr:first-child td").evaluate_all("""cells => cells
        .filter(cell => cell.offsetWidth + cell.parentNode.cells[0].offsetWidth
            > cell.closest('.scroll').clientWidth + 1)
        .map(cell => [cell.closest('table').id, cell.textContent])""")
    assert overflowing == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_report_axe_finds_no_serious_violation(open_page, tmp_path):
    study = create_study(create_scan_table(12, model=True, flags="x"), statistics=ONE_MEASURE)
    page = open_page(add_previews(study, tmp_path))
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert list_serious_violations(page) == []
    page.locator("#card1 .views").click()
    assert list_serious_violations(page) == []


def test_report_volume_table_has_follow_up_alone(open_page, tmp_path):
    rows = [f"P{n},{90 * visit},{1 + n + visit}" for n in range(3) for visit in range(3)]
    (path := tmp_path / "volumes.csv").write_text("\n".join(["patient,day,enhancing_ml", *rows]))
    tables = tabulate_volumes(path, Settings())._asdict()
    study = StudyResults({k: simulate_tsv_round_trip(v) for k, v in tables.items()}, Settings())
    write_text(tmp_path / "index.html", render_report(study, {}))
    page = open_page(tmp_path / "index.html")
    assert get_navigation_labels(page) == ["Findings", "Follow-up", "Methods"]
    expect(page.locator("#summary li")).to_have_text(["Follow-up covers 9 visits of 3 patients."])
    expect(page.locator("#latest-visits tbody tr").last).to_contain_text("P231805.001.00")


def test_card_without_mask_opens_its_overlays(open_page, monkeypatch):
    monkeypatch.setattr(analyses, "QC_BLOCK_BUILDERS", [lambda study, key: Block("Overlay", [key])])
    table = create_scan_table(1, df=np.nan, status="no_mask", reason="no mask")
    page = open_page(create_study(table, clinical=False))
    expect(page.locator("#summary")).to_contain_text("set segmentation.command")
    page.get_by_role("button", name="Show the overlays").click()
    expect(page.locator("#enlarged .block")).to_have_text("Overlay. Scan000")
