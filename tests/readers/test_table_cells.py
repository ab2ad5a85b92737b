"""IDs, dates, numbers and missing codes, as the volume and clinical readers share them."""

import csv
import random
import time
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest
from openpyxl import Workbook

from gliomorph.cohort.clinical.clinical_join import read_summary_rows
from gliomorph.cohort.clinical.clinical_table import read_clinical_table
from gliomorph.cohort.volume_table import is_volume_table, read_volume_table
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.dates import parse_date
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.settings.inputs import ClinicalColumnSettings

DAY_HEADER = "patient,day,enhancing_ml"
DATE_HEADER = "patient,date,enhancing_ml"
DURATION_COLUMNS = {"time": "OS", "unit": "days", "event": "S", "event_values": "dead"}
DATE_COLUMNS = {"start": "From", "end": "Death", "censored_end": "Seen"}
STATUS_COLUMNS = DATE_COLUMNS | {"event": "S", "event_values": "dead"}


@pytest.fixture
def write_csv(tmp_path):
    def write_lines(text):
        (path := tmp_path / "Jane Doe.csv").write_text(text.replace("|", "\n"), encoding="utf-8")
        return path

    return write_lines


def read_visits(path, warnings=None, **settings):
    rows, _ = read_volume_table(path, FollowUpSettings(**settings), warnings)
    return [(row["patient"], row["day"], row["volume_ml"]) for row in rows]


def read_outcomes(path, skipped=None, **columns):
    rows = read_clinical_table(
        path, ClinicalColumnSettings(id="ID", **columns), skipped_inputs=skipped
    )
    return [(row["survival_days"], row["event"]) for row in rows]


def read_covariate(write_csv, cells, skipped=None, **columns):
    path = write_csv("ID,X|" + "|".join(f"P{index},{cell}" for index, cell in enumerate(cells)))
    rows = read_clinical_table(
        path, ClinicalColumnSettings(id="ID", **columns), {"X": "x"}, skipped
    )
    return [row["x"] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        *("2020-11-25T08:30:00Z", "20201125", "20201125.0", "20201125083000", "25112020"),
        *("25NOV2020:08:30:00", "Wed, 25th November 2020", "Nov. 25, 2020 8:30 PM", "25-Nov-20"),
    ],
)
def test_parse_date_known_spelling_returns_date(text):
    assert parse_date(text, "dmy") == date(2020, 11, 25)


@pytest.mark.parametrize("text", ["25 marraskuuta 2020", "31/02/2020", "Nov 2020", "1.234,567"])
def test_parse_date_other_text_returns_none(text):
    assert parse_date(text, "dmy") is None


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [
        ("20201105", "20210203", {"time_unit": "days"}),
        ("44140", "44230", {"time_unit": "days"}),
        ("0", "90", {"time_unit": "days"}),
        ("05/11/2020", "03/02/2021", {"date_order": "dmy"}),
        ("2150-11-05", "2151-02-03", {}),
    ],
)
def test_volume_reader_date_column_returns_days(write_csv, first, second, settings):
    path = write_csv(f"{DATE_HEADER}|A,{first},1|A,{second},2")
    assert read_visits(path, **settings) == [("A", 0, 1), ("A", 90, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{DAY_HEADER}|A,0,10|A,90,999|B,0,8|B,-999,9", "-999 looks like.*: 999 looks like"),
        (f"{DAY_HEADER}|A,0,400|A,90,999", "999 looks like"),
        (f"{DAY_HEADER}|A,0,10|A,90,-1", "-1 looks like"),
        (f"{DAY_HEADER}|A,0,10|A,90,9|A,-1,8", "-1 looks like"),
        (f"{DAY_HEADER}|A,0,10|A,90,9|A,999,8", "999 looks like"),
        (f"{DAY_HEADER}|A,0,1|A,999,1|B,800,1|B,999,1|C,999,1", "999 looks like"),
        (f"{DAY_HEADER}|A,201105,1|A,210203,2", "over 60 years"),
        (f"{DAY_HEADER}|001,0,1|1,90,2", "leading zeros"),
        (f"{DAY_HEADER}|P1,0,1|p1,90,2", "leading zeros, case"),
        (f"{DAY_HEADER}|1.23457E+11,0,1|1.23457E+11,90,2", "rounded"),
        (f"{DAY_HEADER}|unknown,0,1|unknown,90,2", "has no patient"),
        (f"{DAY_HEADER}|P1,0,10|P1,90,20|Yhteensä,90,30", "sum of the other rows"),
        (f"{DAY_HEADER},surgery|A,0,9,|A,NA,1,yes|A,90,2,", "missing or equal days"),
        (f"{DATE_HEADER}|A,01/02/2021,1|A,03/04/2021,2", "follow_up.date_order"),
        (f"{DATE_HEADER}|A,25/02/2021,1|A,03/25/2021,2", "not a date like the others"),
        (f"{DATE_HEADER}|A,2021-01-01,1|A,1900-01-01,2", "line 3.*before 1905"),
        (f"{DATE_HEADER}|A,2021-01-01,1|A,2921-01-01,2", "line 3.*future"),
        (f"{DATE_HEADER}|A,2019-11-02,1|A,25/06/2020,2", "mix of date cells and text"),
    ],
)
def test_volume_reader_ambiguous_cell_raises(write_csv, text, message):
    with pytest.raises(InputError, match=message):
        read_visits(write_csv(text))


def test_volume_reader_declared_codes_are_missing(write_csv):
    path, warnings = write_csv(f"{DAY_HEADER}|A,0,10|A,90,999|B,0,8|B,-999,20"), []
    actual = read_visits(path, warnings, missing_values=[999, -999])
    assert actual == [("A", 0, 10), ("A", 90, None), ("B", 0, 8)]
    assert warnings == ["Skipped row (line 5): in the visit table, without a value in 'day'."]


def test_volume_reader_plausible_values_are_kept(write_csv):
    path = write_csv(f"{DAY_HEADER}|Max,-1,88|Max,99,9|SD,0,8")
    assert read_visits(path) == [("Max", -1, 88), ("Max", 99, 9), ("SD", 0, 8)]
    path = write_csv(f"{DAY_HEADER}|A,0,1|A,999,2")
    assert read_visits(path, missing_values={"day": []})[1] == ("A", 999, 2)


@pytest.mark.parametrize(
    "footer", ["Total,,3", "Mean (SD),45,1.5", "A1 Total,90,3", ",Total,3", "Exported on Monday"]
)
def test_volume_reader_footer_row_is_skipped_and_reported(write_csv, footer):
    path, warnings = write_csv(f"{DAY_HEADER}|A1,0,1|A1,90,2|{footer}"), []
    assert read_visits(path, warnings) == [("A1", 0, 1), ("A1", 90, 2)]
    assert len(warnings) == 1 and "line 4" in warnings[0] and "Doe" not in warnings[0]


def test_is_volume_table_malformed_row_returns_true(write_csv):
    assert is_volume_table(write_csv(f"{DAY_HEADER}|A,0,1,5"), FollowUpSettings())


@pytest.mark.parametrize("seed", range(60))
def test_volume_reader_random_formatting_returns_truth_or_asks_for_date_order(tmp_path, seed):
    rng = random.Random(seed)
    date_format, date_order = rng.choice(
        [("%Y-%m-%d", "ymd"), ("%Y%m%d", "ymd"), ("%y/%m/%d", "ymd"), ("%d %b %Y", "dmy")]
        + [("%d/%m/%Y", "dmy"), ("%d.%m.%y", "dmy"), ("%d%m%Y", "dmy"), ("%d-%m-%Y %H:%M", "dmy")]
        + [("%m/%d/%Y", "mdy"), ("%m/%d/%y", "mdy"), ("%B %d, %Y", "mdy")]
    )
    decimal_mark, missing_code = rng.choice(".,"), rng.choice(["NA", ".a", "#N/A", "NI", "-"])
    expected, rows = [], []
    for patient in ("001", "002", "010")[: rng.randint(1, 3)]:
        start = date(2015, 1, 1) + timedelta(rng.randrange(2000))
        for day in [0, *sorted(rng.sample(range(1, 900), rng.randint(1, 3)))]:
            volume = None if rng.random() < 0.15 else rng.randrange(7000) / 100
            cell = missing_code if volume is None else str(volume).replace(".", decimal_mark)
            expected.append((patient, day, volume))
            rows.append([patient, (start + timedelta(day)).strftime(date_format), cell])
    rng.shuffle(rows)
    titles = rng.choice([[], [["Enhancing"], []], [["Volumes; by visit, in ml"]]])
    footers = rng.choice([[], [["Total", "", "47"]], [[], ["Mean", "", "5"], ["SD", "1", "2"]]])
    path = tmp_path / "visits.csv"
    with path.open("w", newline="", encoding=rng.choice(["utf-8-sig", "utf-16"])) as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"))
        writer.writerows([*titles, ["Patient ID", " Date", "Enhancing (ml)"], *rows, *footers])
    assert read_visits(path, date_order=date_order) == expected
    try:
        assert read_visits(path) == expected
    except InputError as error:
        assert "date_order" in str(error) and "%b" not in date_format.lower()


def test_volume_reader_tenfold_rows_takes_linear_time(write_csv):
    def measure_cpu_seconds(row_count):
        rows = (f"P{n // 4},{n % 4 // 2},{n % 4},{n % 50}.5" for n in range(row_count))
        path = write_csv("|".join(["patient,day,visit,enhancing_ml", *rows]))
        start = time.process_time()
        assert len(read_visits(path)) == row_count
        return time.process_time() - start

    assert measure_cpu_seconds(10_000) < 30 * measure_cpu_seconds(1_000)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (
            "ID,From,Death,Seen|A,2021-01-01,2021-10-28,2021-10-01|B,2021-01-01,,2021-01-31",
            DATE_COLUMNS,
        ),
        (
            "ID,OS,Seen|A,300,|B,'--,30|Total,300,30",
            {"time": "OS", "unit": "days", "censored_time": "Seen"},
        ),
    ],
)
def test_clinical_reader_no_status_column_infers_deaths(write_csv, text, columns):
    assert read_outcomes(write_csv(text), **columns) == [(300, 1), (30, 0)]


def test_clinical_columns_all_died_with_censoring_column_raises():
    with pytest.raises(ValueError, match="`all_died` contradicts"):
        ClinicalColumnSettings(id="ID", all_died=True, **DATE_COLUMNS)


@pytest.mark.parametrize(
    ("row", "columns", "message"),
    [
        ("A,2021-01-01,,2950-01-01,alive", STATUS_COLUMNS, "line 2, column 'Seen'.*future"),
        ("A,2021-01-01,2021-05-01,2021-03-01,alive", STATUS_COLUMNS, "line 2, column 'Death'"),
        ("A,2021-01-01,,2021-03-01,dead", DATE_COLUMNS, "'Status', which may say who died"),
    ],
)
def test_clinical_reader_contradictory_row_raises(write_csv, row, columns, message):
    header = "ID,From,Death,Seen," + columns.get("event", "Status")
    with pytest.raises(InputError, match=message):
        read_outcomes(write_csv(f"{header}|{row}"), **columns)


def test_clinical_reader_contact_after_death_warns_without_path(write_csv):
    path = write_csv("Title|ID,From,Death,Seen,S,X|A,2021-01-01,2021-01-31,2021-03-01,dead,1")
    skipped = []
    assert read_outcomes(path, skipped, **STATUS_COLUMNS) == [(30, 1)]
    assert [entry.name for entry in skipped] == ["line 1", "Seen, line 3", "X"]
    assert all("in the clinical table" in entry.reason for entry in skipped)


def test_clinical_reader_partly_converted_workbook_raises(tmp_path):
    def save_workbook(last_start):
        book = Workbook()
        book.active.append(["ID", "From", "To"])
        for name, start in zip(
            "ABC", (datetime(2019, 3, 9), "20/03/2019", last_start), strict=True
        ):
            book.active.append([name, start, "25/06/2020"])
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    columns, skipped = {"start": "From", "end": "To", "all_died": True, "date_order": "dmy"}, []
    with pytest.raises(InputError, match="mix of date cells and text"):
        read_outcomes(save_workbook(datetime(2019, 11, 2)), **columns)
    # A date cell with a day over 12 cannot come from a swap, so the mix is only reported.
    assert read_outcomes(save_workbook(datetime(2020, 6, 15)), skipped, **columns)[2] == (10, 1)
    assert [entry.name for entry in skipped] == ["From, line 2"]


@pytest.mark.parametrize(
    "code", [".a", ".Z", "NASK", "NI", "ASKU", "#NULL!", "#DIV/0!", "Not done"]
)
def test_clinical_reader_letter_code_is_missing(write_csv, code):
    assert read_covariate(write_csv, ["yes", code, "no"]) == ["yes", "", "no"]
    assert read_covariate(write_csv, [80, code, 70]) == [80, None, 70]


@pytest.mark.parametrize(
    "cells", [[0, 1, 9], [2, 4, 8], [1, 2, 98], [0, 1, -8], ["yes", "no", 99], ["yes", "no", "ND"]]
)
def test_clinical_reader_stray_code_raises_until_declared(write_csv, cells):
    with pytest.raises(InputError, match=f"line 4, column 'X': {cells[2]} looks like a code"):
        read_covariate(write_csv, cells)
    assert read_covariate(write_csv, cells, missing_values=[cells[2]])[2] in (None, "")
    assert str(cells[2]) in str(read_covariate(write_csv, cells, missing_values={"X": []})[2])


def test_clinical_reader_declared_date_code_is_missing(write_csv):
    path = write_csv("ID,From,Death,Seen|A,2021-01-01,9999-12-31 00:00:00,2021-01-31")
    assert read_outcomes(path, missing_values=["9999-12-31"], **DATE_COLUMNS) == [(30, 0)]


def test_clinical_reader_site_named_like_null_flavour_is_kept(write_csv):
    path = write_csv("ID,OS,S,Site|A,300,dead,MSK")
    assert (
        read_clinical_table(path, ClinicalColumnSettings(id="ID", **DURATION_COLUMNS))[0]["site"]
        == "MSK"
    )


def test_clinical_reader_no_survival_columns_returns_covariates(write_csv):
    (row,) = read_clinical_table(
        write_csv("ID,Age,IDH|A,60,mutant"), ClinicalColumnSettings(id="ID"), {"IDH": "x"}
    )
    assert (row["age"], row["x"], row["survival_days"], row["event"]) == (60, "mutant", None, None)
    with pytest.raises(ValueError, match="give either"):
        ClinicalColumnSettings(id="ID", event="S", event_values="dead")


def test_rows_to_summarise_rejected_table_reports_role_and_line_without_path(write_csv):
    job = SimpleNamespace(
        input=SimpleNamespace(table=[str(write_csv("ID,OS,S|A,soon,dead"))], grades=[]),
        params=SimpleNamespace(terms=[], optional=[], scans=[]),
        settings=SimpleNamespace(
            clinical_columns=ClinicalColumnSettings(id="ID", **DURATION_COLUMNS)
        ),
    )
    skipped = []
    assert read_summary_rows(job, skipped) == []
    reason = "the clinical table, line 2, column 'OS': 'soon' is not a number."
    assert skipped == [("clinical table", "clinical", reason)]


def test_parse_date_two_digit_year_follows_posix_century_rule():
    assert [parse_date(f"25.11.{year}", "dmy").year for year in (68, 69)] == [2068, 1969]


TWO_PATIENTS = f"{DAY_HEADER}|P1,0,10|P1,90,12|P2,0,8|P2,90,9"


@pytest.mark.parametrize("label", ["Avg.", "Mean_all", "Mean/SD", "Total 2 patients", "Promedio"])
def test_volume_table_compound_summary_label_is_skipped(write_csv, label):
    visits = read_visits(write_csv(f"{TWO_PATIENTS}|{label},45,9.75"))
    assert {visit[0] for visit in visits} == {"P1", "P2"}


@pytest.mark.parametrize(("label", "warning_count"), [("Count", 1), ("Mean_03", 0)])
def test_volume_table_only_id_without_digit_gets_warning(write_csv, label, warning_count):
    warnings = []
    assert len(read_visits(write_csv(f"{TWO_PATIENTS}|{label},4,4"), warnings)) == 5
    assert sum("only ID without a digit" in text for text in warnings) == warning_count


@pytest.mark.parametrize(
    ("spellings", "other"),
    [
        (["wildtype", "Wild type", "wild-type", "WT"], "mutant"),
        (["male", "M"], "female"),
        (["IV", "WHO IV°", "4"], "III"),
        (["IDH+", "idh +"], "IDH-"),
    ],
)
def test_covariate_spellings_of_one_level_are_merged(write_csv, spellings, other):
    actual = read_covariate(write_csv, [*spellings, other])
    assert actual == [spellings[0]] * len(spellings) + [other]


def test_covariate_placeholder_spellings_are_missing(write_csv):
    cells = ["not_available", "Not-Reported", "n/k", "n. a.", "(blank)", "pending", "NOS"]
    assert read_covariate(write_csv, cells) == [""] * 6 + ["NOS"]


def test_covariate_nine_among_words_is_refused(write_csv):
    with pytest.raises(InputError, match="line 4, column 'X': 9 looks like a code"):
        read_covariate(write_csv, ["pos", "neg", "9"])


def test_dates_unix_epoch_is_refused_only_among_recent_dates(write_csv):
    with pytest.raises(InputError, match="1970-01-01 looks like a code"):
        read_visits(write_csv(f"{DATE_HEADER}|P1,1970-01-01,1|P1,2020-01-01,2"))
    assert read_visits(write_csv(f"{DATE_HEADER}|P1,1970-01-01,1|P1,1970-02-01,2"))[1][1] == 31


def test_outcome_unknown_death_date_is_censored_with_warning(write_csv):
    skipped = []
    path = write_csv("ID,From,Death,Seen|A,2020-01-01,unknown,2020-02-01|B,2020-01-01,,2020-02-01")
    assert read_outcomes(path, skipped, **DATE_COLUMNS) == [(31, 0), (31, 0)]
    assert [entry.name for entry in skipped] == ["Death, line 2"]
