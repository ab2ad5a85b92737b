"""Growth, response classes and visit tables, against analytic values."""

import math
import sys

import numpy as np
import pandas as pd
import pytest

from gliomorph.cohort.volume_table import is_volume_table, read_surgery_by_subject
from gliomorph.core.errors import InputError
from gliomorph.core.tables import read_table, write_table
from gliomorph.figures.follow_up import draw_follow_up as draw
from gliomorph.figures.style import FigureContext, apply_style, save_figure
from gliomorph.report.follow_up import describe_follow_up
from gliomorph.settings import Settings
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.statistics.follow_up.analysis import follow_volumes, tabulate_visits
from gliomorph.statistics.follow_up.visit_changes import build_visit_table
from helpers import run_command, run_snakemake
from helpers import save_nifti as save_image

HEADER = "patient,day,enhancing_ml"


@pytest.fixture
def analyse_csv(tmp_path):
    def build_tables(*lines, **settings):
        (tmp_path / "visits.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return follow_volumes(tmp_path / "visits.csv", **settings)

    return build_tables


def format_visit_lines(volumes, days=None, patient="A"):
    days = days or range(100, 100 + 90 * len(volumes), 90)
    return [f"{patient},{day},{volume}" for day, volume in zip(days, volumes, strict=True)]


def list_cells(column):
    return list(column.astype(object).where(column.notna(), None))


def test_doubling_time_is_reported_only_for_growth(analyse_csv):
    days = [0, 31, 100, 265]
    growing = format_visit_lines([2 * 2 ** (day / 50) for day in days], days)
    table = analyse_csv(
        HEADER, *growing[::-1], *format_visit_lines([3, 3, 1.5], patient="B"), surgery="never"
    )[0]
    a, b = (rows.iloc[1:] for _, rows in table.groupby("patient"))
    assert list(a["doubling_days"]) == pytest.approx([50] * 3)
    assert list(a["interval_days"]) == [31, 69, 165]
    assert list(b["growth_rate_per_day"]) == pytest.approx([0, -math.log(2) / 90])
    assert list(b["growth_ml_per_day"]) == pytest.approx([0, -1.5 / 90])
    assert list(b["change_percent"]) == [0, -50]
    assert b["doubling_days"].isna().all()


@pytest.mark.parametrize(
    ("volumes", "last"),
    [
        ([10, 13.99], "stable"),
        ([10, 14], "progression"),
        ([10, 3.51], "stable"),
        ([10, 3.5], "partial response"),
        ([10, 6, 3], "partial response"),  # Against the baseline, not the previous visit.
        ([10, 2, 2.5, 2.9], "progression"),  # Against the nadir, though far below the baseline.
        ([10, 0], "complete response"),
        ([0, 0], "stable"),
        ([0.4, 0], "stable"),
        ([0.1, 0.4], "stable"),
        ([0, 0.5], "progression"),
        ([10, "NA", 14], "progression"),
    ],
)
def test_response_class_at_thresholds_matches_rules(analyse_csv, volumes, last):
    table = analyse_csv(HEADER, *format_visit_lines(volumes), surgery="never").follow_up
    assert table["response"].iloc[-1] == last
    assert table["nadir_ml"].iloc[-1] == min(v for v in volumes if v != "NA")


OPERATED = format_visit_lines([30, 2, 4, 9, 1, 1.2], [0, 7, 100, 200, 221, 300])


@pytest.mark.parametrize(
    ("column", "marks", "settings"),
    [
        ("surgery", ["", "yes", "no", "", "1", "0"], {}),
        ("rating", ["Pre-Op", "", "PD", "PD", "Post-Op/PD", "SD"], {}),
        ("other", [""] * 6, {"surgery": {"A": [3, 210]}}),
        ("other", [""] * 6, {}),
    ],
)
def test_follow_volumes_interval_across_surgery_has_no_change(analyse_csv, column, marks, settings):
    lines = [f"{line},{mark}" for line, mark in zip(OPERATED, marks, strict=True)]
    table, _, held_out, _ = analyse_csv(f"{HEADER},{column}", *lines, **settings)
    expected_mark = "yes" if settings or column != "other" else "possible"
    assert list(table["surgery"]) == ["", expected_mark, "no", "no", expected_mark, "no"]
    last = (
        "stable" if expected_mark == "yes" else None
    )  # Without surgery, it is a partial response.
    assert list_cells(table["response"]) == [None, None, "progression", "progression", None, last]
    assert list(table["change_ml"].notna()) == [False, False, True, True, False, True]
    assert list(table["nadir_day"]) == [0, 7, 7, 7, 221, 221]
    assert list(held_out["day"]) == [100, 200, 300]


def test_follow_volumes_unknown_surgery_marks_only_large_fall(analyse_csv):
    table, _, _, summary = analyse_csv(
        HEADER, *format_visit_lines([5, 9, 9, 2, 2], [0, 120, 150, 300, 400])
    )
    assert list(table["surgery"]) == ["", "no", "no", "possible", "no"]
    assert "fell by 65%" in table["note"][3]
    assert "`follow_up.surgery`" in table["note"][3]
    assert "response or surgery: 1" in " ".join(describe_follow_up(summary))


def test_follow_volumes_scan_on_surgery_day_marks_adjacent_intervals(analyse_csv):
    lines = ["A,0,9,1", "A,0,1,2", "A,90,2,3", "B,0,9,1", "B,50,1,2", "B,90,2,3"]
    table = analyse_csv(f"{HEADER},visit", *lines, surgery={"A": 0, "B": 50}).follow_up
    assert list(table["surgery"]) == ["", "yes", "no", "", "yes", "yes"]


def test_follow_volumes_without_days_has_no_rate_or_forecast(analyse_csv):
    lines = ["patient,visit,enhancing_ml", "A,2,9", "A,1,3"]
    table, forecast, held_out, _ = analyse_csv(*lines)
    assert (table["response"][1], table["change_ml"][1]) == ("progression", 6)
    assert table["doubling_days"].isna().all() and held_out.empty
    assert list(forecast["note"]) == ["no forecast: the last visit has no day"]


@pytest.mark.parametrize(
    ("lines", "settings"),
    [
        (["\ufeffPatient ID;Weeks;Enhancing (mm³)", "007;0;1500", "007;10;0", "007;20;2250,0"], {}),
        (
            [
                "Patient,Week,Enhancing_mm3",
                "007,week-020,2250",
                "007,week-000-2,1500",
                "007,week-010,0",
            ],
            {},
        ),
        (
            [
                "patient,date,enhancing cc",
                "007,2024-01-01,1.5",
                "007,2024-03-11,0",
                "007,2024-05-20,2.25",
            ],
            {},
        ),
        (
            [
                "patient,visit,days_between_visits,enhancing_ml",
                "007,1,70,1.5",
                "007,2,70,",
                "007,3,70,2.25",
            ],
            {"blank_volume": "zero"},
        ),
        (
            ["My study", "ID,t,CE", "007,0,1500", "007,10,0", "007,20,2250"],
            {
                "columns": {"patient": "id", "time": "t", "enhancing": "CE"},
                "time_unit": "weeks",
                "volume_unit": "mm3",
            },
        ),
    ],
)
def test_follow_volumes_format_variants_equal_clean_table(analyse_csv, lines, settings):
    clean = analyse_csv(HEADER, "007,0,1.5", "007,70,0", "007,140,2.25", surgery="never").follow_up
    pd.testing.assert_frame_equal(analyse_csv(*lines, surgery="never", **settings).follow_up, clean)


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        ([HEADER], {}, "lists no visits"),
        ([HEADER, "A,0,"], {}, "line 2.*blank_volume"),
        ([HEADER, "A,0,-1"], {}, "line 2.*no tumour's volume"),
        ([HEADER, "A,0,25000"], {}, "mm³"),
        ([HEADER, "A,0,1", "A,0,2"], {}, "lines 2, 3.*equal days"),
        ([HEADER, "A,0,1", "A,,2"], {}, "lines 2, 3.*missing"),
        ([HEADER, ",0,1"], {}, "line 2 has no patient"),
        ([HEADER, "A,01/02/2024,1"], {}, "YYYY-MM-DD"),
        ([HEADER, "A,0,1"], {"volume_unit": "mm3"}, "disagrees"),
        ([HEADER, "A,0,1"], {"surgery": {"B": 0}}, "names B"),
        ([HEADER, "A,0,1"], {"columns": {"rating": "RANO"}}, "no columns named 'RANO'"),
        (["patient,day,enhancing", "A,0,1"], {}, "volume_unit"),
        (["patient,day,whole_ml", "A,0,1"], {}, "follow_up.region` to whole"),
        (["patient,enhancing_ml", "A,1"], {}, "needs `patient`, `day`"),
        ([f"{HEADER},enhancing_mm3", "A,0,1,2"], {}, "enhancing_ml.*enhancing_mm3"),
        ([f"{HEADER},visit", "A,0,1,3", "A,9,1,1", "A,9,1,2"], {}, "different orders"),
        (["patient,visit,days_between_visits,enhancing_ml", "A,1,70,1", "A,2,,1"], {}, "previous"),
        ([f"{HEADER},surgery", "A,0,1,GTR"], {}, "neither yes nor no"),
        ([f"{HEADER},surgery", "A,0,1,", "A,9,1,yes"], {"surgery": "never"}, "marks visits"),
    ],
)
def test_follow_volumes_ambiguous_table_raises_input_error(analyse_csv, lines, settings, message):
    with pytest.raises(InputError, match=message):
        analyse_csv(*lines, **settings)


def test_rating_agreement_known_confusion_matrix_gives_exact_values(analyse_csv):
    pairs = [(20, "PD")] * 4 + [(10, "Increased")] + [(10, "SD")] * 2 + [(20, "sd"), (0, "PR")]
    lines = [f"P{n},0,10,\nP{n},90,{v},{r}" for n, (v, r) in enumerate([*pairs, (10, "unsure")])]
    summary = analyse_csv(f"{HEADER},rating", *lines, surgery="never")[3].set_index("statistic")
    chance = (5 * 5 + 3 * 3 + 1 * 1) / 81
    expected = {
        "rating_agreement": 7 / 9,
        "rating_kappa": (7 / 9 - chance) / (1 - chance),
        "progression_sensitivity": 4 / 5,
        "progression_specificity": 3 / 4,
    }
    assert summary["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert summary["note"]["ratings_not_of_response"] == "unsure"


def test_is_volume_table_sheet_with_volumes_returns_false(tmp_path):
    (sheet := tmp_path / "a.csv").write_text(f"subject,mask,surgery,{HEADER}\nS,m.nii,yes,A,0,1\n")
    (table := tmp_path / "b.csv").write_text(f"subject,{HEADER}\nS,A,0,1\n")
    assert [is_volume_table(p, FollowUpSettings()) for p in (sheet, table, tmp_path)] == [
        False,
        True,
        False,
    ]
    assert read_surgery_by_subject(sheet) == {"S": True}


def test_tabulate_visits_measure_changes_are_per_region():
    subjects = pd.DataFrame(
        {"subject": list("abc"), "patient": "A", "visit": [1, 2, 3], "day": [50, 150, 250]}
        | {"lambda": [0.1, np.nan, 0.4]}
    )
    regions = pd.DataFrame(
        [
            ("a", "enhancing", 2, 2.0),
            ("c", "enhancing", 8, 2.3),
            ("a", "core", 5, 2.5),
            ("c", "core", 5, 2.4),
        ],
        columns=["subject", "region", "volume_ml", "df"],
    )
    table = tabulate_visits(build_visit_table(regions, subjects, {}, Settings()), Settings())[0]
    assert set(table.query("subject == 'b' or region == 'oedema'")["note"]) == {
        "no volume at this visit"
    }
    last = table.query("subject == 'c'").set_index("region")
    changes = ["doubling_days", "df_change", "lambda_change"]
    assert list(last.loc["enhancing", changes]) == pytest.approx([100, 0.3, 0.3])
    assert list(last.loc["core", changes]) == pytest.approx([np.nan, -0.1, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    "lines",
    [["A,0,1"], ["A,0,NA", "A,90,NA"], [*OPERATED, "B,5,0", "C,50,0", "C,150,0", "C,250,NA"]],
)
def test_follow_volumes_minimal_study_has_tables_findings_and_figure(analyse_csv, tmp_path, lines):
    tables = {}
    for name, table in analyse_csv(HEADER, *lines)._asdict().items():
        write_table(tmp_path / name, table)
        tables[name] = read_table(tmp_path / name)
    assert len(tables["follow_up"]) == len(lines)
    assert tables["forecast"]["note"].notna().all()
    assert "nan" not in " ".join(describe_follow_up(tables["follow_up_summary"]))
    del tables["forecast_held_out"]
    apply_style()
    figure = draw(FigureContext("averaged", 0.01), **tables)
    save_figure(figure, [str(tmp_path / "figure.pdf")], "synthetic data")
    assert figure.get_figwidth() * 25.4 <= 180.001


def test_follow_volumes_small_study_does_not_import_torch(tmp_path):
    (tmp_path / "v.csv").write_text("\n".join([HEADER, *OPERATED]))
    code = (
        "import sys, gliomorph.statistics.follow_up.analysis as analysis;"
        "analysis.follow_volumes(sys.argv[1]); print(*sys.modules)"
    )
    assert "torch" not in run_command([sys.executable, "-c", code, tmp_path / "v.csv"]).split()


@pytest.mark.slow
def test_workflow_masks_and_volume_table_give_same_follow_up(tmp_path):
    sheet, table = ["subject,patient,day,surgery,mask"], [f"{HEADER},surgery"]
    for day, edge, surgery in ((0, 8, ""), (5, 3, "yes"), (95, 6, ""), (185, 0, "")):
        mask = np.zeros((16, 16, 16), np.uint8)
        mask[2 : 2 + edge, 2 : 2 + edge, 2 : 2 + edge] = 1
        save_image(tmp_path / f"{day}.nii.gz", mask)
        sheet.append(f"S{day},A,{day},{surgery},{day}.nii.gz")
        table.append(f"A,{day},{(0.4 * edge) ** 3:.4f},{surgery}")
    actual = []
    for name, lines, target in (("sheet", sheet, ["follow_up"]), ("table", table, [])):
        (data := tmp_path / f"{name}.csv").write_text("\n".join(lines))
        run_snakemake(tmp_path / name, *target, config=[f"data={data}", "labels={enhancing: 1}"])
        assert (tmp_path / name / "results/figures/follow_up.pdf").exists()
        follow_up_table = read_table(tmp_path / name / "results/tables/follow_up.tsv")
        actual.append(
            follow_up_table[follow_up_table["region"] == "enhancing"].reset_index(drop=True)
        )
    pd.testing.assert_frame_equal(actual[0][actual[1].columns], actual[1], check_dtype=False)
    assert actual[0]["doubling_days"][2] == pytest.approx(30)
    assert list_cells(actual[0]["response"]) == [None, None, "progression", "complete response"]
    assert "not a RANO" in (tmp_path / "table/results/findings.txt").read_text()


def test_follow_volumes_total_row_is_reported_in_findings(analyse_csv):
    summary = analyse_csv(HEADER, "A,0,1", "A,90,2", "Total,,3").follow_up_summary
    assert "total" in " ".join(describe_follow_up(summary)).casefold()
