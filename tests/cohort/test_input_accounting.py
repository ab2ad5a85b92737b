"""Every input is used once with the correct tissue, or is reported with a reason."""

import gzip
import os
import tracemalloc
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from gliomorph.cohort.checks.scan_loading import check_scan, read_scan
from gliomorph.cohort.checks.scan_status import collect_scan_flags
from gliomorph.cohort.clinical.patient_matching import read_patients
from gliomorph.cohort.discovery.sample_sheet_draft import UnknownLayoutError
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.cohort.label_names import infer_labels_from_names
from gliomorph.cohort.summary import summarise_cohort
from gliomorph.core.errors import InputError
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.pipeline.planning.study import plan_study
from gliomorph.readers.images.nifti import read_image
from gliomorph.settings import Settings, parse_settings
from gliomorph.settings.inputs import LabelSettings
from helpers import AFFINE, BRATS_LABELS, save_nifti, write_subject

LABELLED_SETTINGS = parse_settings({"labels": BRATS_LABELS})
CUBE = np.pad(np.full((3, 3, 3), 4, "u1"), 2)


@pytest.mark.parametrize("seed", range(25))
def test_summarise_cohort_random_faults_uses_or_lists_every_input(tmp_path, seed):
    rng, rows = np.random.default_rng(seed), ["ID,OS,S", "stranger,1,dead"]
    valid_subjects, with_outcome, all_subjects = set(), set(), set()
    for number in range(8):
        patient = f"BraTS-GLI-{number:05d}"
        for visit in range(rng.integers(1, 3)):
            name = f"{patient}-{visit:03d}"
            all_subjects.add(name)
            fault = rng.integers(9) if number else 8
            path = save_nifti(
                tmp_path / name / f"{name}-seg.nii.gz", CUBE // 4 * {0: 0, 1: 7}.get(fault, 3)
            )
            if fault == 2:
                path.write_bytes(path.read_bytes()[:-9])
            elif fault == 3:
                path.unlink()
                path.symlink_to("gone")
            elif fault == 4:
                save_nifti(path.with_suffix(""), CUBE)
            elif fault == 5:
                save_nifti(path.with_name("extra.nii"), CUBE)
            valid_subjects |= {name} if fault > 4 else set()
        row = rng.choice(["5,dead", "7,alive", "NA,NA", "5,unknown", ""]) if number else "5,dead"
        rows += [f"{patient},{row}"] * rng.integers(1, 3) if row else []
        if row in ("5,dead", "7,alive") and f"{patient}-000" in valid_subjects:
            with_outcome.add(patient)
    (table := tmp_path / "t.csv").write_text("\n".join(rows))
    columns = {"id": "ID", "time": "OS", "unit": "days", "event": "S", "event_values": "dead"}
    study = plan_study(
        {"data": str(tmp_path), "clinical": str(table), "clinical_columns": columns}, {}
    )
    checks = [check_scan(scan, 4) for scan in study.scans]
    joined, _ = read_patients(study.scans, [table], [], study.settings.clinical_columns, {}, {}, [])
    text, skipped_inputs = summarise_cohort(
        study.scans, checks, joined, study.settings.tumour, study.skipped_inputs
    )

    def list_skipped_names(*kinds):
        return sorted(
            entry.name for entry in skipped_inputs if entry.kind in kinds and entry.reason
        )

    assert list_skipped_names("scan") == sorted(all_subjects - valid_subjects)
    assert list_skipped_names("patient", "survival") == sorted(
        {name[:-4] for name in all_subjects} - with_outcome
    )
    used_paths = [path for scan in study.scans for path in scan.files.values()]
    assert sorted(used_paths + list_skipped_names("image")) == sorted(
        map(str, tmp_path.glob("*/*"))
    )
    assert f"Scans: {len(all_subjects)} found, {len(valid_subjects)} measured" in text
    assert f"Survival: {len(with_outcome)} patients" in text


def create_empty_files(directory, names):
    for name in names.split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / f"{name}.nii").touch()


@pytest.mark.parametrize("name", ["S01/S01_seg", "BraTS-PED-00001-000-seg", "x-seg", "BRATS_1_seg"])
def test_find_scans_known_suffix_with_unknown_id_requires_labels(tmp_path, name):
    create_empty_files(tmp_path, name)
    with pytest.raises(InputError, match="Set `labels`"):
        find_scans(tmp_path, Settings())


@pytest.mark.parametrize(
    ("names", "message", "expected_rows"),
    [
        ("P1_brain_t1 P1_final_seg", "parts of one scan", [("P1", ["t1", "mask"])]),
        ("T7_t1 T7_t1Gd T7_seg", "t1Gd.nii seems to be the t1ce", [("T7", ["t1", "t1ce", "mask"])]),
        ("sub-01_ce-gd_T1w sub-01_mask", "No known layout", [("sub-01", ["t1ce", "mask"])]),
        ("R1/0/R1_0_seg R1/1/R1_1_seg", "visits of one patient", None),
        ("sub-1_ses-1_seg sub-1_ses-2_seg", "visits of one patient", None),
    ],
)
def test_find_scans_partial_layout_match_raises_with_draft(tmp_path, names, message, expected_rows):
    create_empty_files(tmp_path / "data", names)
    with pytest.raises(UnknownLayoutError, match=message) as error:
        find_scans(tmp_path / "data", LABELLED_SETTINGS)
    (sheet := tmp_path / "draft.csv").write_text(error.value.draft)
    if expected_rows:
        assert [
            (s.subject, list(s.files)) for s in find_scans(sheet, LABELLED_SETTINGS)
        ] == expected_rows
    else:
        with pytest.raises(InputError, match="needs a `day`"):
            find_scans(sheet, LABELLED_SETTINGS)


def test_find_scans_irregular_public_downloads_are_recognised(tmp_path):
    create_empty_files(
        tmp_path / "kaggle", "BraTS-GLI-00001-000-t1c.nii/1_brain_t1ce BraTS-GLI-00001-000-seg"
    )
    assert [set(s.files) for s in find_scans(tmp_path / "kaggle", Settings())] == [{"t1ce", "mask"}]
    create_empty_files(
        tmp_path / "u", "UCSF-PDGM-0315_tumor_segmentation UCSF-PDGM-0433_tumor_segmentation"
    )
    actual = [(s.patient[-4:], s.follow_up) for s in find_scans(tmp_path / "u", Settings())]
    assert actual == [("0433", True), ("0433", False)]


def test_find_scans_unreadable_path_raises_or_is_listed(tmp_path, monkeypatch):
    create_empty_files(tmp_path, "a/BraTS_a_seg locked/BraTS_b_seg")
    (tmp_path / "moved").symlink_to("gone")
    scandir = os.scandir

    def scan_unless_locked(path):  # Permissions do not apply to root.
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_locked)
    with pytest.raises(InputError, match=r"(?s)moved is a link.*locked cannot be opened"):
        find_scans(tmp_path, Settings())
    find_scans(tmp_path, Settings(on_invalid="exclude"), skipped_inputs=(skipped_inputs := []))
    assert [os.path.basename(entry.name) for entry in skipped_inputs] == ["moved", "locked"]


def test_find_scans_similar_sheet_header_raises(tmp_path):
    (tmp_path / "s.csv").write_text("subject,Patient ID,mask\na,p,x\nb,p,y\n")
    with pytest.raises(InputError, match=r"no `patient` column.*Patient ID"):
        find_scans(tmp_path / "s.csv", LABELLED_SETTINGS)


@pytest.mark.parametrize(
    "values_by_name",
    [
        {"non_enhancing_tumor_core": {1}, "surrounding non-enhancing FLAIR hyperintensity": {2}},
        {"unenhanced tumor": {1}, "peritumoral edema": {2}},
        {"TC": {1, 4}, "WT": {1, 2, 4}},
    ],
)
def test_infer_labels_known_names_returns_labels(values_by_name):
    assert infer_labels_from_names(values_by_name | {"ET": {4}}, "") == LabelSettings(
        **BRATS_LABELS
    )


@pytest.mark.parametrize("name", ["unenhanced tumor", "enhancing vessels", "WT"])
def test_infer_labels_ambiguous_name_raises(name):
    with pytest.raises(InputError, match="Set `labels`"):
        infer_labels_from_names({name: {1}, "enhancing tumour": {2}}, "")


def test_check_scan_contents_contradict_roles_reports_problem(tmp_path, phantom_volumes):
    files = write_subject(tmp_path, "S", phantom_volumes)
    [scan] = find_scans(tmp_path, LABELLED_SETTINGS)
    clean = check_scan(scan, 6)
    assert collect_scan_flags([clean, replace(clean, subject="T")])["T"][1:] == [
        Flag(FlagKind.DUPLICATE_MASK, "the mask is identical to that of S")
    ]
    wrong = replace(scan, labels=LabelSettings(enhancing=2, necrosis=1, oedema=4))
    assert "`labels` seem wrong" in check_scan(wrong, 6).problem
    swapped = scan.files | {"t1": scan.files["t1ce"], "t1ce": scan.files["t1"]}
    assert "seem swapped" in check_scan(replace(scan, files=swapped), 6).problem
    save_nifti(files["t2"], np.where(phantom_volumes["seg"] == 4, np.nan, phantom_volumes["t2"]))
    assert f"t2 has {(phantom_volumes['seg'] == 4).sum()} NaN" in check_scan(scan, 6).problem


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("qoffset_x", 50, "qform .* sform .* disagree by 50.0 mm"),
        ("srow_x", [-4, 2, 0, 0], "shear of 27°|disagree"),
        ("xyzt_units", 3, "0.004 mm, which is implausible"),
        ("xyzt_units", 0xFF, None),
    ],
)
def test_read_image_inconsistent_header_raises(tmp_path, field, value, message):
    image = nib.Nifti1Image(CUBE, AFFINE)
    image.header.set_qform(AFFINE, code=1)
    image.header[field] = value
    nib.Nifti1Image(CUBE, None, image.header).to_filename(path := str(tmp_path / "m.nii"))
    if message:
        with pytest.raises(InputError, match=message):
            read_image(path)
    else:
        assert read_image(path).zooms.tolist() == [4, 4, 4]


def test_read_image_trailing_zeros_raises_in_bounded_memory(tmp_path):
    path = save_nifti(tmp_path / "m.nii.gz", CUBE)
    path.write_bytes(path.read_bytes() + gzip.compress(bytes(2**22)) * 750)
    tracemalloc.start()
    with pytest.raises(InputError, match="more data than its header"):
        read_image(str(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("suffix", ["seg.nrrd", "mha"])
def test_read_scan_cropped_slicer_mask_is_padded_and_verified(tmp_path, phantom_volumes, suffix):
    files = write_subject(tmp_path, "S", phantom_volumes)
    expected = read_scan(find_scans(tmp_path, LABELLED_SETTINGS)[0]).tissue
    mask = sitk.ReadImage(files["seg"])[2:, 3:, 1:]
    files["seg"].unlink()
    mask.SetMetaData("Segment0_LabelValue", "4")
    mask.SetMetaData("Segment0_Name", "Enhancing tumor")
    sitk.WriteImage(mask, path := tmp_path / "S" / f"S_seg.{suffix}", useCompression=True)
    [scan] = find_scans(tmp_path, LABELLED_SETTINGS)
    assert np.array_equal(read_scan(scan).tissue, expected)
    other = replace(scan.select_mask(), labels=LabelSettings(enhancing=1, necrosis=4, oedema=2))
    assert "names the value 4" in check_scan(other, 6).problem
    data = path.read_bytes()
    for damaged in (data[:-3], data[:-40] + bytes([data[-40] ^ 4]) + data[-39:]):
        path.write_bytes(damaged)
        assert "damaged" in check_scan(scan, 6).problem
