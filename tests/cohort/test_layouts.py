import json

import numpy as np
import pytest
from openpyxl import Workbook

from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.discovery.scan_discovery import find_scans, find_tables, list_files
from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.errors import InputError
from gliomorph.settings import Settings, parse_settings
from helpers import BRATS_LABELS, save_nifti, write_subject

SUFFIXES = ("t1", "t1ce", "t2", "flair", "seg")
ATLAS = "Patient-001/week-044/DeepBraTumIA-segmentation/atlas/"
UPENN = [
    f"images_structural/UPENN-GBM-00001_21/UPENN-GBM-00001_21_{s}"
    for s in ("T1", "T1GD", "T2", "FLAIR")
]
AUTOMATED = "automated_segm/UPENN-GBM-00001_21_automated_approx_segm"
UCSF = "UCSF-PDGM-0004_nifti/UCSF-PDGM-0004_"
BRATS_2020_DIRECTORY = "MICCAI_BraTS2020_TrainingData/BraTS20_Training_355/"

# The five files; files to ignore; the values of necrosis, oedema and enhancing; subject; patient.
CASES = {
    "brats2018": (
        [f"HGG/Brats18_A_1/Brats18_A_1_{s}" for s in SUFFIXES],
        [],
        (1, 2, 4),
        "Brats18_A_1",
        None,
    ),
    "kaggle": (
        [
            *(f"{BRATS_2020_DIRECTORY}BraTS20_Training_355_{s}" for s in SUFFIXES[:4]),
            BRATS_2020_DIRECTORY + "W39_1998.09.19_Segm",
        ],
        [],
        (1, 2, 4),
        "BraTS20_Training_355",
        None,
    ),
    "brats2023": (
        [
            f"BraTS-GLI-00005-100/BraTS-GLI-00005-100-{s}"
            for s in ("t1n", "t1c", "t2w", "t2f", "seg")
        ],
        [],
        (1, 2, 3),
        "BraTS-GLI-00005-100",
        "BraTS-GLI-00005",
    ),
    "upenn": (
        [*UPENN, "images_segm/UPENN-GBM-00001_21_segm"],
        [AUTOMATED, UPENN[0] + "_unstripped"],
        (1, 2, 4),
        "UPENN-GBM-00001_21",
        "UPENN-GBM-00001",
    ),
    "upenn automated": (
        [*UPENN, AUTOMATED],
        [],
        (1, 2, 4),
        "UPENN-GBM-00001_21",
        "UPENN-GBM-00001",
    ),
    "ucsf": (
        [UCSF + s for s in ("T1", "T1c", "T2", "FLAIR", "tumor_segmentation")],
        [UCSF + s for s in ("T1_bias", "T1c_bias", "brain_segmentation", "DTI_eddy_L1")],
        (1, 2, 4),
        "UCSF-PDGM-0004",
        None,
    ),
    "lumiere": (
        [
            *(f"{ATLAS}skull_strip/{s}_skull_strip" for s in ("t1", "ct1", "t2", "flair")),
            ATLAS + "segmentation/seg_mask",
        ],
        ["Patient-001/week-044/T1", ATLAS.replace("atlas", "native") + "segmentation/t1_seg_mask"],
        (2, 3, 1),
        "Patient-001-week-044",
        "Patient-001",
    ),
}


def relabel_mask(volumes, values):
    return np.array([0, values[0], values[1], 0, values[2]], "u1")[volumes["seg"]]


def assert_scan_matches(scan, volumes):
    loaded_scan = read_scan(scan)
    for image, suffix in zip(loaded_scan.images, SUFFIXES[:4], strict=True):
        assert np.array_equal(image, volumes[suffix][::-1, ::-1])
    assert np.array_equal(loaded_scan.tissue, relabel_mask(volumes, (2, 4, 1))[::-1, ::-1])


@pytest.mark.parametrize("case", CASES)
def test_find_scans_public_layout_returns_ids_and_tissues(tmp_path, phantom_volumes, case):
    names, ignored_names, values, subject, patient = CASES[case]
    for name, suffix in zip(names, SUFFIXES, strict=True):
        save_nifti(
            tmp_path / f"{name}.nii.gz",
            relabel_mask(phantom_volumes, values) if suffix == "seg" else phantom_volumes[suffix],
        )
    for name in ignored_names:
        save_nifti(tmp_path / f"{name}.nii.gz", np.ones((3, 3, 3), "u1"))
    [scan] = find_scans(tmp_path, Settings())
    assert (scan.subject, scan.patient) == (subject, patient or subject)
    assert scan.grade == ("HGG" if case == "brats2018" else "")
    assert scan.follow_up == bool(patient)
    assert_scan_matches(scan, phantom_volumes)


def test_read_scan_resection_cavity_is_excluded_from_volumes(tmp_path, phantom_volumes):
    save_nifti(tmp_path / "BraTS-GLI-00005-100-seg.nii", relabel_mask(phantom_volumes, (4, 4, 3)))
    actual = read_scan(find_scans(tmp_path, Settings())[0]).compute_volumes_ml()
    assert (
        actual["whole"]
        == actual["enhancing"]
        == pytest.approx((phantom_volumes["seg"] == 4).sum() * 0.064)
    )


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize(
    "labels",
    [
        {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
        {"background": 0, "edema": 1, "non-enhancing tumor": 2, "enhancing tumour": 3},
        {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]},
    ],
)
def test_find_scans_nnunet_layout_returns_channels_and_tissues(
    tmp_path, phantom_volumes, stacked, labels
):
    channels = [phantom_volumes[suffix] for suffix in ("flair", "t1", "t1ce", "t2")]
    if stacked:
        save_nifti(tmp_path / "imagesTr/BRATS_001.nii.gz", np.stack(channels, -1))
    for index, values in enumerate([] if stacked else channels):
        save_nifti(tmp_path / f"imagesTr/BRATS_001_000{index}.nii.gz", values)
    save_nifti(tmp_path / "labelsTr/BRATS_001.nii.gz", relabel_mask(phantom_volumes, (2, 1, 3)))
    names = {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}
    description = {"modality" if "0" in labels else "channel_names": names, "labels": labels}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    [scan] = find_scans(tmp_path, Settings())
    assert_scan_matches(scan, phantom_volumes)


def test_find_scans_lumiere_weeks_are_ordered_by_day(tmp_path):
    for week in ("010", "000-2", "000-1"):
        (tmp_path / f"Patient-001-week-{week}_seg.nii").touch()
    scans = sorted(find_scans(tmp_path, Settings()), key=lambda scan: scan.visit)
    assert [(scan.day, scan.follow_up) for scan in scans] == [(0, False), (0, True), (70, True)]


def test_find_scans_unknown_layout_or_labels_raises_with_remedy(tmp_path):
    (tmp_path / "sub-01_ce-gd_T1w.nii.gz").touch()
    with pytest.raises(InputError, match=r"sub-01_ce-gd_T1w.*sample sheet"):
        find_scans(tmp_path, Settings())
    (tmp_path / "100001_time2_seg.nii.gz").touch()
    with pytest.raises(InputError, match="never guessed"):
        find_scans(tmp_path, Settings())
    [scan] = find_scans(tmp_path, parse_settings({"labels": {"enhancing": "3"}}))
    assert (scan.patient, scan.visit, scan.labels.enhancing) == ("100001", 2, (3,))
    (tmp_path / "x-seg.nii.gz").touch()
    with pytest.raises(InputError, match="mixes layouts"):
        find_scans(tmp_path, Settings())


def test_find_tables_nested_download_returns_brats_tables(tmp_path):
    (tmp_path / "Training").mkdir()
    table, grades = (
        tmp_path / "Training" / name for name in ("survival_info.csv", "name_mapping.csv")
    )
    table.touch()
    grades.touch()
    assert find_tables(list_files(tmp_path), Settings()) == (table, [grades])


ROWS = [
    ["subject", "t1", "t1ce", "t2", "flair", "mask", "day"],
    ["001", *(f"S/S_{suffix}.nii.gz" for suffix in SUFFIXES), "1.5"],
]


def join_rows(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        join_rows(ROWS),
        join_rows(ROWS, "\t", "\r\n"),
        join_rows(ROWS, ", "),
        "\ufeff" + join_rows(ROWS, ";").replace("1.5", "1,5"),
        join_rows(
            [["Our cohort", "", ""], [], [f" {h.upper()} " for h in ROWS[0]], [""] * 7, ROWS[1], []]
        ),
        join_rows(ROWS).replace("S/", "S\\"),
        None,
    ],
)
def test_find_scans_any_sheet_format_returns_same_scan(tmp_path, phantom_volumes, text):
    write_subject(tmp_path, "S", phantom_volumes)
    path = tmp_path / ("sheet.csv" if text else "sheet.xlsx")
    if text:
        path.write_text(text, encoding="utf-8")
    else:
        workbook = Workbook()
        for row in (["Our cohort"], *ROWS):
            workbook.active.append(row)
        workbook.save(path)
    [scan] = find_scans(path, parse_settings({"labels": BRATS_LABELS}))
    assert (scan.subject, scan.day) == ("001", 1.5)
    assert_scan_matches(scan, phantom_volumes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,mask\na,x\nA,y\n", "more than once"),
        ("subject,mask\n=1+1,x\n", "formula"),
        ("subject,mask\n,x\n", "line 2 has no subject"),
        ("subject,mask\na,x,y\n", "line 2 has more cells"),
        ("subject,patient,mask\na,p,x\nb,p,y\n", "needs a `day`"),
        ("subject,t1,seg\na,x,y\n", "no `mask` column"),
        ("name,file\na,x\n", "has the columns: name, file"),
        ("subject,mask\n", "lists no scans"),
        ("subject,mask\n" + "a,b\n" * 200_001, "more rows than the limit"),
    ],
    ids=range(9),
)
def test_find_scans_invalid_sheet_raises(tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        find_scans(tmp_path / "sheet.csv", parse_settings({"labels": BRATS_LABELS}))


def test_find_scans_late_day_marks_follow_up(tmp_path):
    (tmp_path / "sheet.csv").write_text("subject,mask,day\na,x,-2\nb,y,200\n")
    scans = find_scans(tmp_path / "sheet.csv", parse_settings({"labels": BRATS_LABELS}))
    assert [scan.follow_up for scan in scans] == [False, True]


def test_encode_file_stem_special_characters_returns_distinct_safe_names():
    names = ["001", "a b", "a+20b", "José", "../x", "..", "<b>x</b>", "{x}", "$HOME", "~", "a%20b"]
    stems = list(map(encode_file_stem, names))
    assert len(set(stems)) == len(names)
    assert stems[0] == "001"
    assert all(stem[0] != "." and all(c.isalnum() or c in "+._-" for c in stem) for stem in stems)
