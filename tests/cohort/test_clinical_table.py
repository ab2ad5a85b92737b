"""User-defined clinical tables give correct outcomes, or an error that names the setting."""

import zipfile
from datetime import datetime

import pytest
from openpyxl import Workbook

from gliomorph.cohort.clinical.clinical_table import read_clinical_table
from gliomorph.cohort.clinical.patient_matching import join_clinical_rows
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError
from gliomorph.settings.inputs import ClinicalColumnSettings

DECLARED_COLUMNS = {"id": "ID", "time": "OS", "unit": "days", "event": "S", "event_values": "dead"}
DATE_COLUMNS = {"time": None, "start": "From", "end": "To"}
DEAD_AND_CENSORED = [(300, 1), (900, 0)]
DEAD_AND_MISSING = [(300, 1), (None, None)]
TCGA_TABLE = "ID,OS,S,Seen/A,300,dead,12/B,,alive,900"
CODED_TABLE = "ID,OS,S,X/A,300,dead,1/B,900,alive,0/C,9999,dead,-1"


@pytest.fixture
def read_rows(tmp_path):
    def read_table_rows(
        table, names=("survival_days", "event"), covariates=None, encoding="utf-8", **overrides
    ):
        if isinstance(table, str):
            (tmp_path / "t.csv").write_text(table.replace("/", "\n"), encoding=encoding)
            table = tmp_path / "t.csv"
        rows = read_clinical_table(
            table, ClinicalColumnSettings(**DECLARED_COLUMNS | overrides), covariates
        )
        return [tuple(row[name] for name in names) for row in rows]

    return read_table_rows


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        (TCGA_TABLE, {"censored_time": "Seen"}, DEAD_AND_CENSORED),
        (TCGA_TABLE, {"missing_values": {"OS": ""}}, DEAD_AND_MISSING),
        ("ID,OS,S/A,300,+/B,900,-", {"event_values": "+"}, DEAD_AND_CENSORED),
        ("ID,OS,S/A,300,no/B,900,yes", {"event_values": [False]}, DEAD_AND_CENSORED),
        ("ID,OS,S/A,300,dead/B,900,", {"censored_values": [""]}, DEAD_AND_CENSORED),
        ("ID,OS,S/A,300,dead/B,900,", {"missing_values": [""]}, DEAD_AND_MISSING),
        ("ID,OS,S/A,300,dead/B,'--,[Not Available]", {}, DEAD_AND_MISSING),
        ("ID,OS,S,X/A,,,1/A,300,dead,2/B,900,alive,/B,900.0,Alive,", {}, DEAD_AND_CENSORED),
        ('ID,OS,S,X/A,300,dead,"two/lines"/B,900,alive,', {}, DEAD_AND_CENSORED),
        (CODED_TABLE, {"missing_values": [9999]}, [*DEAD_AND_CENSORED, (None, None)]),
        (TCGA_TABLE.replace(",,", ",-1,"), {"missing_values": [-1]}, DEAD_AND_MISSING),
        (CODED_TABLE, {"missing_values": {"OS": []}}, [*DEAD_AND_CENSORED, (9999, 1)]),
        (
            "ID,OS/A,300",
            {"event": None, "event_values": [], "all_died": True},
            DEAD_AND_CENSORED[:1],
        ),
        ("ID,From,To,S/A,2021-01-01,28 Oct 2021,dead", DATE_COLUMNS, DEAD_AND_CENSORED[:1]),
        ("ID,From,To,S/A,01.02.2021,13.02.2021,dead", DATE_COLUMNS, [(12, 1)]),
        (
            "ID,From,To,S/A,01.02.2021,03.02.2021,dead",
            DATE_COLUMNS | {"date_order": "mdy"},
            [(59, 1)],
        ),
    ],
)
def test_read_clinical_table_declared_columns_returns_times_and_events(
    read_rows, text, overrides, expected
):
    assert read_rows(text, **overrides) == expected


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (
            TCGA_TABLE,
            {"missing_values": [-1]},
            "1 of the 1 patients without the event.*censored_time",
        ),
        ("ID,OS,S/A,300,dead/B,900,deceased", {}, "also holds deceased"),
        ("ID,OS,S/A,300,dead/B,900,", {"censored_values": None}, "line 3.*is blank"),
        ("ID,OS/A,300", {"event": None, "event_values": []}, "all_died"),
        ("ID,OS,S/A,44927,dead", {}, "123 years"),
        (CODED_TABLE, {}, "9999 looks like a code"),
        (CODED_TABLE.replace("9999", "9"), {"covariates": {"X": "x"}}, "-1 looks like a code"),
        ("ID,OS,S/A,2021-10-28,dead", {}, "is a date.*`start` and `end`"),
        ("ID,From,To,S/A,01.02.2021,03.02.2021,dead", DATE_COLUMNS, "date_order"),
        ("ID,From,To,S/A,2021-02-01,2021-01-01,dead", DATE_COLUMNS, "negative"),
        ("ID,OS_months,S/A,3,dead", {"time": "OS_months"}, "seems to be in months"),
        ("ID,OS,S,AgeAtDx/A,3,dead,50", {}, "AgeAtDx.*set `age`"),
        ("ID;OS;S/A;1.200;dead/B;1.350;dead", {}, "thousands"),
        ("ID;OS;S/A;1,200;dead", {}, "thousands"),
        ("ID,OS,S/A,1.200,dead/B,300,dead", {}, "thousands"),
        ('ID,OS,S,X/A,1,dead,"x/B,2,dead,y', {}, "line 2 opens a quote"),
        ('ID,OS,S,X/A,1,dead,"/B,2,dead,"/C,3,dead,', {}, "line 2 opens a quote"),
        ("ID,OS,S" + "/" * (2**20 + 1) + "A,1,dead", {}, "over the limit"),
    ],
    ids=range(18),
)
def test_read_clinical_table_ambiguous_table_raises(read_rows, text, overrides, message):
    with pytest.raises(InputError, match=message):
        read_rows(text, **overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_clinical_table_any_encoding_normalises_levels_and_ages(read_rows, encoding):
    text = "ID;OS;S;Age;Site;Grade;X/A;1;dead;90+;Süd Ost;4;None/B;1;dead;61,5;Süd\xa0Ost;WHO IV;-"
    actual = read_rows(text, ("age", "site", "grade", "x"), {"X": "x"}, encoding)
    assert actual == [(90, "Süd Ost", "4", "None"), (61.5, "Süd Ost", "4", "-")]


def test_read_clinical_table_extra_outcome_returns_days_and_events(read_rows):
    outcomes = {"growth": {"time": "P", "unit": "weeks", "event": "G", "event_values": 1}}
    text = "ID,OS,S,P,G/A,300,dead,2,1/B,900,alive,3,0"
    assert read_rows(text, ("growth_days", "growth_event"), outcomes=outcomes) == [(14, 1), (21, 0)]


@pytest.mark.parametrize("dimension", [b"A1", b"A1:XFD300000"])
def test_read_clinical_table_workbook_returns_displayed_values(tmp_path, read_rows, dimension):
    workbook = Workbook()
    workbook.active.append(["ID", "From", "To", "S", "X"])
    workbook.active.append([1, datetime(2021, 1, 1), datetime(2021, 10, 28), "dead", 1.234])
    workbook.active["A2"].number_format = workbook.active["XFD300000"].number_format = "000"
    workbook.save(tmp_path / "a.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"A1:XFD300000", dimension))
    actual = read_rows(
        tmp_path / "b.xlsx", ("id", "survival_days", "x"), {"X": "x"}, **DATE_COLUMNS
    )
    assert actual == [("001", 300, 1.234)]


def test_join_clinical_rows_ids_without_leading_zeros_raises():
    scans = [Scan(name, name, {}) for name in ("001", "100")]
    with pytest.raises(InputError, match=r"leading zeros.*'001' and '1'"):
        join_clinical_rows(scans, [{"id": "1"}, {"id": "100"}], {})
