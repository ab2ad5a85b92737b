"""Directories that fit no layout are refused, with a draft that has one row per scan."""

import csv

import pytest

from gliomorph.cohort.discovery.sample_sheet_draft import UnknownLayoutError
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.settings import parse_settings
from helpers import BRATS_LABELS

SETTINGS = parse_settings({"labels": BRATS_LABELS})
ROLES = ("t1", "t1ce", "t2", "flair", "mask")


def create_files(directory, names):
    paths = [directory / f"{name}.nii.gz" for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return list(map(str, paths))


def read_draft(directory):
    with pytest.raises(UnknownLayoutError) as error:
        find_scans(directory, SETTINGS)
    return {row["subject"]: row for row in csv.DictReader(error.value.draft.splitlines())}


@pytest.mark.parametrize("subjects", [["K7"], ["K7", "K8", "K9"], ["Ada", "Bo"]])
@pytest.mark.parametrize(
    "templates",
    [
        "{s}/{0}_t1_se {s}/{1}_t1_post_se {s}/{2}_t2_tse {s}/{3}_flair_cor {s}/lesion_seg",
        "{s}/{0}_t1_se {s}/{1}_t1_se_post {s}/{2}_t2_tse {s}/{3}_t2_flair {s}/lesion_mask",
        "{s}/{0}_t1 {s}/{1}_t1ce {s}/{2}_t2 {s}/{3}_flair {s}/{4}_seg",
        "{s}/t1_mprage_{0} {s}/t1_mprage_gd_{1} {s}/t2_tse_{2} {s}/t2_dark-fluid_{3} {s}/seg",
        "{s}/s0{0}-T1_pre_contrast {s}/s0{1}-T1+C {s}/s0{2}-T2 {s}/s0{3}-FLAIR {s}/s0{1}-roi",
        "{s}/3D_T1 {s}/3D_T1_post {s}/Ax_T2 {s}/3D_FLAIR_1mm {s}/tumor_seg",
        "{s}/anat/{0}_t1_se {s}/anat/{1}_t1_gd {s}/anat/{2}_t2_se {s}/anat/{3}_flair {s}/roi/gtv",
        "{s}/{s}_{0}_T1 {s}/{s}_{1}_T1post {s}/{s}_{2}_T2 {s}/{s}_{3}_FLAIR {s}/{s}_tumor_seg",
        "{s}/MR_T1_20200113_{0} {s}/MR_T1_KM_20200113_{1} {s}/MR_T2_20200113_{2} "
        "{s}/MR_FLAIR_20200113_{3} {s}/GTV_seg",
        "{s}_T1 {s}_T1post {s}_T2 {s}_FLAIR {s}_tumor_seg",
        "t1/{s} t1ce/{s} t2/{s} flair/{s} masks/{s}",
    ],
)
@pytest.mark.parametrize("series_step", [0, 5])
def test_draft_sheet_export_names_give_one_complete_row_per_subject(
    tmp_path, templates, subjects, series_step
):
    expected = {}
    for index, subject in enumerate(subjects):
        series_numbers = range(2 + index * series_step, 99)
        names = templates.format(*series_numbers, s=subject).split()
        expected[subject] = [*create_files(tmp_path, names), ""]
    rows = read_draft(tmp_path)
    assert {s: [row[c] for c in (*ROLES, "unplaced")] for s, row in rows.items()} == expected


@pytest.mark.parametrize(
    "names",
    [
        "U-1_01/U-1_01_BraTS_tumor_seg U-1_01/U-1_01_total_cellular_tumor_seg",
        "U-1_01/U-1_01_thalamic_seg U-1_01/U-1_01_seg",
        "U-1_01_rater1_seg U-1_01_rater2_seg",
        "U-1_01_core-seg U-1_01_whole-seg",
        "U-1_01/U-1_01_BraTS_tumor_seg U-1_01/U-1_01_FLAIR",
    ],
)
def test_find_scans_mask_variants_give_one_draft_row(tmp_path, names):
    create_files(tmp_path, names.split())
    assert list(read_draft(tmp_path)) == ["U-1_01"]


@pytest.mark.parametrize(
    "names",
    [
        "site1/site1_ada_seg site1/site1_bo_seg other/K1_seg",
        "site1_ada_seg site1_bo_seg",
        "K1_tumor_seg K2_tumor_seg",
        "TCGA-06-AAAA_seg TCGA-06-BBBB_seg",
        "1_seg 2_seg 3_seg 3_t1",
    ],
)
def test_find_scans_distinct_subjects_are_accepted(tmp_path, names):
    create_files(tmp_path, names.split())
    assert len(find_scans(tmp_path, SETTINGS)) == names.count("_seg")


@pytest.mark.parametrize("template", ["K7_{}", "K7/{}", "K7/K7_{}_mask"])
def test_draft_sheet_file_per_structure_fills_structure_columns(tmp_path, template):
    paths = create_files(tmp_path, map(template.format, ("enhancing", "necrosis", "edema")))
    row = read_draft(tmp_path)["K7"]
    assert [row[tissue] for tissue in ("enhancing", "necrosis", "oedema")] == paths


def test_draft_sheet_numbered_visits_in_patient_directories_stay_separate(tmp_path):
    create_files(tmp_path, ["K7/1_seg", "K7/2_seg", "K8/1_seg", "K8/2_seg"])
    actual = {subject: row["patient"] for subject, row in read_draft(tmp_path).items()}
    assert actual == {"K7_1": "K7", "K7_2": "K7", "K8_1": "K8", "K8_2": "K8"}
