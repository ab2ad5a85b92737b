"""The user's own feature table."""

import pytest

from gliomorph.cohort.feature_table import join_feature_rows, read_feature_table
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError

SCANS = [Scan("01", "P", {}), Scan("02", "P", {}, visit=1), Scan("03", "Q", {})]


def join_text(tmp_path, text):
    (path := tmp_path / "features.csv").write_text(text)
    skipped = []
    rows = join_feature_rows(SCANS, read_feature_table(path, ["IDH"], skipped), skipped)
    return rows, {entry.name for entry in skipped}


def test_feature_table_pyradiomics_output_keeps_only_features(tmp_path):
    rows, skipped = join_text(
        tmp_path,
        ",ID,Image,diagnostics_Image-original_Mean,Reader,idh,original_glcm_Id\n"
        "0,P,a.nii,5.5,x,1,0.25\n1,03,b.nii,6.5,y,0,inf\n2,Z,c.nii,7.5,y,0,1e-17\n",
    )
    name = "feature_original_glcm_Id"
    assert rows == [{"subject": "01", name: 0.25}, {"subject": "02"}, {"subject": "03", name: None}]
    assert skipped == {
        *("column 1", "Image", "diagnostics_Image-original_Mean", "Reader", "idh", "Z", "02")
    }


def test_feature_table_row_per_region_with_decimal_commas_prefixes_regions(tmp_path):
    rows, _ = join_text(
        tmp_path,
        "Radiomics\nsample_name;image_mask_name;stat_mean\n01;core;1,5\n01;whole;2,5\nMean;;2\n",
    )
    assert rows[0] == {
        "subject": "01",
        "feature_core_stat_mean": 1.5,
        "feature_whole_stat_mean": 2.5,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x\n01,1\n", "needs an ID column"),
        ("id,x\n01,1\n01,2\n", "line 3 repeats the ID '01'"),
        ("id,x\n01,1\n02,2\n03,high\n", "line 4, column 'x': 'high' is not a number"),
        ("id,x\n1,1\n03,2\n", "feature table differ only in leading zeros"),
        ("id,x\n01,(1.5)\n03,2.5-\n", "line 2, column 'x': '.1.5.' is not a number"),
        ("id,x\nA,1\n", "No ID of the feature table matches"),
        ("id,x\n01,low\n", "no column of numbers"),
    ],
)
def test_feature_table_bad_input_names_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        join_text(tmp_path, text)


def test_feature_table_outcome_identifier_and_date_columns_are_skipped(tmp_path):
    rows, skipped = join_text(
        tmp_path,
        "id,MRN,OS_days,Dead,scanned,seen,matrix,x\n01,7654321,90,1,2020-01-02,2.1.2020,64x64,0.5\n",
    )
    assert rows[0] == {"subject": "01", "feature_x": 0.5}
    assert skipped >= {"MRN", "OS_days", "Dead", "scanned", "seen", "matrix"}


@pytest.mark.parametrize("mark", ".,")
def test_feature_table_decimal_mark_in_other_column_resolves_three_decimals(tmp_path, mark):
    rows, _ = join_text(tmp_path, "id\tx\ty\n01\t1.234\t0.125\n03\t20\t1e-120\n".replace(".", mark))
    assert rows[0] == {"subject": "01", "feature_x": 1.234, "feature_y": 0.125}
    assert rows[2]["feature_y"] == 1e-120


@pytest.mark.parametrize("other", ["7", "2.345"])
def test_feature_table_no_evidence_of_decimal_mark_is_refused(tmp_path, other):
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        join_text(tmp_path, f"id\tx\ty\n01\t1.234\t{other}\n")


def test_feature_table_missing_code_is_refused_and_short_code_is_kept(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'x': -999 looks like a code"):
        join_text(tmp_path, "id,x\n01,0.5\n03,-999\n")
    assert join_text(tmp_path, "id,x\n01,0.5\n03,-1\n")[0][2]["feature_x"] == -1
