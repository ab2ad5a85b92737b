"""All rows here are invented. Only the column names are the data sets'."""

import pandas as pd
import pytest

from gliomorph.cohort.clinical.clinical_table import read_clinical_table, read_grades
from gliomorph.cohort.clinical.patient_matching import join_clinical_rows
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError
from gliomorph.core.tables import read_table, write_table
from gliomorph.settings.inputs import ClinicalColumnSettings

DECLARED_COLUMNS = ClinicalColumnSettings(
    id="ID", time="OS", unit="months", event="Status", event_values="2", age="Age"
)


@pytest.fixture
def read_rows(tmp_path):
    def read_table_rows(text, declared=None, columns=("id", "survival_days", "event"), **options):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        rows = read_clinical_table(tmp_path / "table.csv", declared, **options)
        return [tuple(row[name] for name in columns) for row in rows]

    return read_table_rows


@pytest.mark.parametrize(
    "header",
    [
        "Brats20ID,Age,Survival_days,Extent_of_Resection",
        "BraTS19ID,Age,Survival,ResectionStatus",
        "BraTS18ID,Age,Survival,ResectionStatus",
    ],
)
def test_read_clinical_table_brats_parses_censoring_text(read_rows, header):
    text = f"{header}\na,50,100,GTR\nb,60,ALIVE (361 days later),NA\nc,NA,NA,\n"
    assert read_rows(text, columns=("survival_days", "event", "resection")) == [
        (100, 1, "GTR"),
        (361, 0, "NA"),
        (None, None, "NA"),
    ]


@pytest.mark.parametrize("mark", ".,")
def test_read_clinical_table_three_decimal_ages_are_not_thousands(read_rows, mark):
    text = f"Brats20ID;Age;Survival_days\na;60{mark}463;1\nb;52{mark}263;2\n"
    assert read_rows(text, columns=["age"]) == [(60.463,), (52.263,)]


def test_read_clinical_table_brats_without_resection_is_accepted(read_rows):
    assert read_rows("Brats17ID,Age,Survival\na,50,100\n") == [("a", 100, 1)]


def test_read_clinical_table_upenn_uses_censoring_column(read_rows):
    text = (
        "ID,Age_at_scan_years,Survival_from_surgery_days_UPDATED,Survival_Status,Survival_Censor,"
        "GTR_over90percent,Time_since_baseline_preop\n"
        "a,50,900,Deceased,Not Available,Y,0\nb,50,Not Available,Alive,6000,N,0\n"
        "c,50,Not Available,Lost to Follow-up,400,Y,0\n"
        "d,50,Not Available,Deceased - uncertain date of death,140,Not Available,0\n"
    )
    assert read_rows(text) == [("a", 900, 1), ("b", 6000, 0), ("c", 400, 0), ("d", 140, 0)]


def test_read_clinical_table_ucsf_pads_ids(read_rows):
    text = "ID,Age at MRI,WHO CNS Grade,1-dead 0-alive,OS,EOR\nUCSF-PDGM-904,60,2,0,300,STR\n"
    assert read_rows(text, columns=("id", "survival_days", "event", "grade")) == [
        ("UCSF-PDGM-0904", 300, 0, "2")
    ]


def test_read_clinical_table_lumiere_converts_weeks(read_rows):
    text = "Patient,Survival time (weeks),Age at surgery (years)\np,10,50\nq,na,60\n"
    assert read_rows(text) == [("p", 70, 1), ("q", None, None)]


@pytest.mark.parametrize(
    "text",
    [
        "ID,OS,Status,Age\n001,12,2,50.5\n002,24,1,60\n",
        "\ufeffID;OS;Status;Age\r\n001;12,0;2;50,5\r\n002;24;1;60\r\n",
        "Export\n\n id \t os\tSTATUS\tage\n\n001\t12\t2.0\t50.5\n\t\t\t\n002 \t24\t1.0\t60\n",
    ],
)
def test_read_clinical_table_events_coded_1_and_2_returns_events(read_rows, text):
    actual = read_rows(text, DECLARED_COLUMNS, ("id", "survival_days", "event", "age"))
    assert actual == [("001", 365.25, 1, 50.5), ("002", 730.5, 0, 60)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a;-1;2;50", "line 2 has a negative"),
        ("a;1;2;50\na;2;2;50", "repeats the ID 'a' of line 2"),
        ("a;1;2;50\nb;1;1;50\nc;1;9;50", "also holds 1, 9"),
        ("a;soon;2;50", "line 2, column 'OS': 'soon' is not a number"),
        ("a;1;dead;50\nb;1;alive;50", "none of them is among"),
        ("a;1;2;18000", "ages must be in years"),
    ],
)
def test_read_clinical_table_invalid_row_raises(read_rows, rows, message):
    with pytest.raises(InputError, match=message):
        read_rows(f"ID;OS;Status;Age\n{rows}\n", DECLARED_COLUMNS)


def test_read_clinical_table_undeclared_columns_raises(read_rows):
    with pytest.raises(InputError, match=r"has the columns: ID, OS.*clinical_columns"):
        read_rows("ID,OS\na,1\n")


def test_read_clinical_table_covariates_returns_numbers_or_levels(read_rows):
    text = "ID,OS,Status,Age,KPS,IDH\na,1,2,50,80,WT\nb,1,2,50,na,wt\nc,1,2,50,70,WT\n"
    actual = read_rows(
        text, DECLARED_COLUMNS, ("kps", "idh"), required={"KPS": "kps", "IDH": "idh"}
    )
    assert actual == [(80, "WT"), (None, "WT"), (70, "WT")]


def test_read_grades_several_id_columns_maps_each_id(tmp_path):
    (tmp_path / "m.csv").write_text("Grade,BraTS_2019_subject_ID,BraTS_2020_subject_ID\nLGG,a,b\n")
    assert read_grades(tmp_path / "m.csv") == {"a": "LGG", "b": "LGG"}


def test_join_clinical_rows_later_scan_gets_no_survival():
    scans = [
        Scan("p-late", "p", {}, visit=9),
        Scan("p-early", "p", {}, visit=1),
        Scan("q-late", "q", {}, follow_up=True),
        Scan("r", "r", {}),
    ]
    rows = [{"id": name, "survival_days": 100, "event": 1} for name in "pqz"]
    joined, unmatched = join_clinical_rows(scans, rows, {})
    assert [row["survival_days"] for row in joined] == [None, 100, None, None]
    assert [tuple(row.values()) for row in unmatched] == [("r", "clinical table"), ("z", "scans")]
    with pytest.raises(InputError, match="No ID of the clinical table matches"):
        join_clinical_rows(scans, rows[2:], {})


def test_write_table_formula_like_text_round_trips(tmp_path):
    table = pd.DataFrame({"subject": ["001", "1e3", "NA"], "site": ["=1+1", "-5", 'a"\tb']})
    write_table(tmp_path / "t.tsv", table)
    assert "\t'=1+1" in (tmp_path / "t.tsv").read_text()
    assert read_table(tmp_path / "t.tsv").equals(table)
    levels = pd.DataFrame({"clinical_MGMT": ["+", "-", "'+", "'", "None"]})
    write_table(tmp_path / "t.tsv", levels)
    assert read_table(tmp_path / "t.tsv").equals(levels)
