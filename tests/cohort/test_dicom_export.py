"""A PACS export becomes a pseudonymous draft sheet, whose doubtful rows cannot run unanswered."""

import csv
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest

from gliomorph.cohort.checks.scan_loading import check_scan, read_scan
from gliomorph.cohort.dicom_export.inventory import DicomSeries, PatientIdentity
from gliomorph.cohort.dicom_export.proposal import infer_weighting, propose_roles
from gliomorph.cohort.discovery.sample_sheet_draft import UnknownLayoutError
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.cohort.scan import CHANNELS
from gliomorph.cohort.synthetic.dicom_phantoms import write_dicom_phantom
from gliomorph.cohort.synthetic.dicom_writer import DicomStudy, write_dicom_series, write_rtstruct
from gliomorph.cohort.synthetic.file_plan import add_extra_masks, list_synthetic_files
from gliomorph.cohort.synthetic.phantoms import write_phantom
from gliomorph.readers.images.nifti import read_image
from gliomorph.settings import parse_settings

SETTINGS = parse_settings({"labels": {"enhancing": "GTV"}})
FIRST_STUDY = DicomStudy()
LATER_STUDY = replace(FIRST_STUDY, study_date="20191115")
OTHER_STUDY = DicomStudy("Otherfamily^Othergiven", "HOSP0042117", "19610102", "20200301")


def create_series(description, number=1, timing=(0, 0, 0), **fields):
    series = DicomSeries(
        PatientIdentity("", "", ""), "", None, str(number), "", number, "MR", description
    )
    timing_fields = dict(zip(("repetition_ms", "echo_ms", "inversion_ms"), timing, strict=True))
    return replace(series, **{"slice_count": 24, "voxel_mm3": 4} | timing_fields | fields)


def write_flat_series(directory, study, role, number=None, value=1, **attributes):
    values = np.full((8, 8, 10), value)
    source_directory = directory / "source"
    write_dicom_series(source_directory, values, np.eye(4), role, study, number, **attributes)
    for path in list(source_directory.iterdir()):
        path.rename(directory / f"{study.patient_name}_{study.study_date}{role}{number}{path.name}")


def write_draft(export_directory, output_directory):
    with pytest.raises(UnknownLayoutError, match="DICOM") as error:
        find_scans(export_directory, SETTINGS)
    summary = error.value.write_draft(output_directory)
    return summary, Path(summary.split()[-1])


def read_tsv(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize(
    ("description", "timing", "expected"),
    [
        ("t1_mprage_sag_p2_iso", (2300, 2.3, 900), "t1"),
        ("AX T1 FLAIR", (2000, 24, 860), "t1"),
        ("sT1W_3D_TFE", (0, 0, 0), "t1"),
        ("", (550, 10, 0), "t1"),
        ("t2_tirm_tra_dark-fluid", (9000, 94, 2500), "flair"),
        ("t2_spc_ir_sag", (5000, 390, 1800), "flair"),
        ("Sag CUBE FLAIR", (6000, 120, 0), "flair"),
        ("Ax T2 PROPELLER", (8000, 100, 0), "t2"),
        ("pd+t2_tse", (3000, 12, 0), None),
        ("pd+t2_tse", (3000, 96, 0), "t2"),
        ("ep2d_diff_3scan", (4000, 90, 0), None),
        ("Ax T2* GRE", (600, 20, 0), None),
        ("T1 SUB", (550, 10, 0), None),
    ],
)
def test_infer_weighting_vendor_protocol_returns_sequence(description, timing, expected):
    assert infer_weighting(create_series(description, timing=timing))[0] == expected


@pytest.mark.parametrize(
    ("descriptions", "tagged_indices", "expected", "has_question"),
    [
        (["T1", "T1 +C"], [], {"t1": 0, "t1ce": 1}, False),
        (["T1 post-op", "T1 post-op"], [1], {"t1": 0, "t1ce": 1}, False),
        (["T1 pre-contrast", "T1 KM"], [0, 1], {"t1": 0, "t1ce": 1}, False),
        (["T1", "T1"], [], {"t1": 0, "t1ce": 1}, True),
        (["T1", "T1"], [0, 1], {"t1": 0, "t1ce": 1}, True),
        (["T1", "T1 Gd"], [0, 1], {"t1": 0, "t1ce": 1}, True),
        (["T1 Gd", "T1"], [], {"t1": 1, "t1ce": 0}, True),
        (["T1 pre", "T1 Gd ax", "T1 Gd cor"], [], {"t1": 0}, True),
        (["T1 Gd ax", "T1 Gd cor"], [], {}, True),
    ],
)
def test_propose_roles_t1_series_are_separated_or_questioned(
    descriptions, tagged_indices, expected, has_question
):
    proposal = propose_roles(
        [
            create_series(description, index, has_contrast_tag=index in tagged_indices)
            for index, description in enumerate(descriptions)
        ]
    )
    assert (proposal.selected, bool(proposal.questions)) == (expected, has_question)


def test_propose_roles_several_candidates_prefers_masked_then_original_then_finest():
    study = [
        create_series("T2", 1),
        create_series("T2", 2, voxel_mm3=1),
        create_series("T2", 3, voxel_mm3=0.2, image_type="DERIVED"),
    ]
    assert propose_roles(study).selected == {"t2": 1}
    mask = create_series("", 9, modality="SEG", series_uid="1")
    assert propose_roles([*study, mask]).selected == {"t2": 0, "mask": 3}


def test_write_draft_flat_export_gives_pseudonymous_sheet_and_lists_every_series(tmp_path):
    export_directory, output_directory = tmp_path / "export", tmp_path / "study"
    for value, role in enumerate(CHANNELS, start=1):
        write_flat_series(export_directory, FIRST_STUDY, role, value=value)
    write_flat_series(export_directory, FIRST_STUDY, "t2", 7, SeriesDescription="=DWI")
    write_flat_series(export_directory, LATER_STUDY, "t2", 3)
    write_flat_series(export_directory, LATER_STUDY, "t2", 4)
    squares = [np.array([(0, 0, z), (5, 0, z), (5, 4, z), (0, 4, z)]) for z in range(5)]
    write_rtstruct(export_directory / "rs", {"GTV": squares}, OTHER_STUDY)
    (export_directory / "autorun.inf").write_text("x")

    summary, sheet_path = write_draft(export_directory, output_directory)
    key = {r["hospital_id"]: r["patient"] for r in read_tsv(output_directory / "pseudonym_key.tsv")}
    scans = {scan.subject: scan for scan in find_scans(sheet_path, SETTINGS)}
    first, later = (scans.pop(f"{key[FIRST_STUDY.patient_id]}_v{visit}") for visit in (1, 2))
    assert [read_image(first.files[role]).values.max() for role in CHANNELS] == [1, 2, 3, 4]
    assert (first.day, later.day, first.problems) == (0, 90, ())
    assert "confirm_before_use" in check_scan(later, 1).problem
    assert "which of the series 3, 4 is the t2" in summary
    [other] = scans.values()
    assert check_scan(other, 1).volumes_ml["enhancing"] == pytest.approx(0.1, rel=1e-4)

    series_rows = read_tsv(output_directory / "dicom_series/series.tsv")
    assert len(series_rows) == 9 and all(row["reason"] for row in series_rows)
    assert "'=DWI" in [row["description"] for row in series_rows]
    public_text = summary + sheet_path.read_text() + str(first.list_files())
    identifiers = [*astuple(FIRST_STUDY), *astuple(OTHER_STUDY), "Planted"]
    assert not [identifier for identifier in identifiers if identifier in public_text]


def test_write_draft_larger_export_keeps_pseudonyms_and_earlier_draft(tmp_path):
    export_directory, keys = tmp_path / "export", []
    for index in range(4):
        write_flat_series(export_directory, DicomStudy(f"N{index}", f"00{index}"), "t2")
        _, sheet_path = write_draft(export_directory, tmp_path)
        keys.append(read_tsv(tmp_path / "pseudonym_key.tsv"))
    assert [row["patient"] for row in keys[-1]] == ["P001", "P002", "P003", "P004"]
    assert all(key == keys[-1][: len(key)] for key in keys)
    assert sheet_path.name == "draft_sheet_4.csv"
    assert len(find_scans(tmp_path / "draft_sheet.csv", SETTINGS)) == 1


def test_write_dicom_phantom_loads_like_its_nifti_files_and_is_drafted(tmp_path):
    settings = parse_settings({"layout": "brats2020", "synthetic": {"subjects": 1, "dicom": 1}})
    nifti_paths = list_synthetic_files(tmp_path, 1)[1:]
    write_phantom(1, nifti_paths, 6, 0)
    [nifti_scan] = find_scans(tmp_path, settings)
    [dicom_scan] = add_extra_masks([nifti_scan], tmp_path, settings.synthetic)
    write_dicom_phantom(1, dicom_scan.files, 6, 0)
    actual, expected = read_scan(dicom_scan), read_scan(nifti_scan)
    assert dicom_scan.has_dicom_images and not nifti_scan.has_dicom_images
    assert np.array_equal([*actual.images, actual.tissue], [*expected.images, expected.tissue])
    assert actual.list_flags() == expected.list_flags()
    _, sheet_path = write_draft(tmp_path / "dicom", tmp_path / "draft")
    [drafted_scan] = find_scans(sheet_path, SETTINGS)
    link_targets = [Path(path).resolve() for path in drafted_scan.list_files()]
    assert link_targets == [Path(path).resolve() for path in dicom_scan.files.values()]
