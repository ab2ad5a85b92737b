"""Raw scans and automatic masks in a study: planning, the command, exports and the report."""

import json
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.core.errors import InputError
from gliomorph.core.tables import read_table
from gliomorph.exports.mesh import FACET
from gliomorph.imaging.image_files import write_lps_image
from gliomorph.imaging.resampling import get_voxel_centres, transform_points
from gliomorph.pipeline.planning.preparation_plan import PreparationPlan, plan_preparation
from gliomorph.report.preparation import build_qc_block, build_section
from gliomorph.settings import parse_settings
from helpers import BRATS_LABELS, count_planned_jobs, run_snakemake
from imaging.raw_scan_factories import MOTIONS, TUMOUR_CENTRE, acquire_image, acquire_sequences

# Thresholds T1ce, and writes the enhancing tumour as 7.
SEGMENTER = """
import sys, nibabel as nib
image = nib.load(sys.argv[1])
nib.Nifti1Image((image.get_fdata() > 900).astype("u1") * 7, image.affine).to_filename(sys.argv[2])
"""


def create_scan(*roles):
    labels = parse_settings({"labels": {"enhancing": 3}}).labels
    return Scan("a b", "p", {role: f"/data/{role}.nii" for role in roles}, labels)


def test_plan_without_raw_or_command_changes_nothing():
    scans = [create_scan(*CHANNELS), create_scan(*CHANNELS, "mask")]
    assert plan_preparation(scans, parse_settings({"data": "/data"}), []) == (
        scans,
        PreparationPlan(),
    )


def test_plan_raw_scan_keeps_own_mask_and_only_segmented_tissues():
    scan = create_scan(*CHANNELS, "mask")
    [planned], plan = plan_preparation([scan], parse_settings({"raw": True}), [])
    aligned = plan.aligned_scans[scan.stem]
    assert planned == scan
    assert aligned.files["mask"] == "results/prepared/a+20b/mask.nii.gz"
    assert (aligned.labels.enhancing, aligned.labels.oedema) == ((4,), ())


def test_plan_dicom_directory_implies_raw(tmp_path):
    scan = replace(create_scan(), files=dict.fromkeys(CHANNELS, str(tmp_path)))
    assert plan_preparation([scan], parse_settings({"data": "sheet.csv"}), [])[1].raw_scans


def test_plan_incomplete_raw_scan_is_mask_only_and_lists_its_images():
    skipped_inputs = []
    scan, settings = create_scan("t1", "t2", "mask"), parse_settings({"raw": True})
    [planned], _ = plan_preparation([scan], settings, skipped_inputs)
    assert list(planned.files) == ["mask"]
    assert [entry.name for entry in skipped_inputs] == ["/data/t1.nii", "/data/t2.nii"]
    assert "has no t1ce, flair" in skipped_inputs[0].reason


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({"command": "tool {t1} {output}"}, "valid tuple"),
        ({"command": ["tool", "{t1c}", "{output}"]}, "{t1c} is not one of"),
        ({"command": ["tool", "{t1}"]}, "needs {output}"),
        ({"command": ["tool", "{output}"]}, "Set `segmentation.labels`"),
    ],
)
def test_segmentation_settings_unusable_raise_with_cause(segmentation, message):
    scan = replace(create_scan(*CHANNELS), labels=None)
    with pytest.raises(InputError, match=message):
        plan_preparation([scan], parse_settings({"segmentation": segmentation}), [])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A run on a scan with a mask on FLAIR, one without a mask, and one with a blank slice."""
    directory = tmp_path_factory.mktemp("raw")
    images = acquire_sequences() | {"mask": acquire_image("mask", MOTIONS["flair"])}
    images["blank"] = replace(images["t2"], values=images["t2"].values * (np.arange(48) != 25))
    for name, image in images.items():
        write_lps_image(directory / f"Doe_{name}.nii.gz", image)
    files = {role: f"Doe_{role}.nii.gz" for role in (*CHANNELS, "mask")}
    rows = {"manual": {}, "automatic": {"mask": ""}, "broken": {"t2": "Doe_blank.nii.gz"}}
    sheet = pd.DataFrame({"subject": name} | files | row for name, row in rows.items())
    sheet.to_csv(directory / "sheet.csv", index=False)
    (directory / "segment.py").write_text(SEGMENTER)
    command = [sys.executable, str(directory / "segment.py"), "{t1ce}", "{output}"]
    config = [
        f"data={directory / 'sheet.csv'}",
        "raw=true",
        "on_invalid=exclude",
        f"labels={json.dumps(BRATS_LABELS)}",
        f"segmentation={json.dumps({'command': command, 'labels': {'enhancing': 7}})}",
    ]
    targets = [
        f"results/exports/automatic/native/{name}" for name in ("surface.stl", "mask.nii.gz")
    ]
    run_snakemake(directory / "study", "prepare", "shape", *targets, config=config)
    return directory, directory / "study" / "results", config


@pytest.mark.slow
def test_raw_study_lists_each_subject_with_status_and_flags(study):
    _, results, _ = study
    cohort = read_table(results / "cohort.tsv").set_index("subject")
    assert cohort["status"].to_dict() == {
        "manual": "included",
        "automatic": "included",
        "broken": "invalid",
    }
    assert "t2 is missing 1 of its 48 slices" in cohort["reason"]["broken"]
    flag_kinds = read_table(results / "shape.tsv").set_index("subject")["flag_kinds"]
    assert "automatic_mask" in flag_kinds["automatic"]
    assert flag_kinds["manual"] == "thick_slices"
    assert nib.load(results / "prepared/broken/t1.nii.gz").shape == (1, 1, 1)
    assert not any("Doe" in path.read_text() for path in results.rglob("*.tsv"))


@pytest.mark.slow
def test_raw_study_measures_own_voxels_and_writes_brats_grid(study):
    _, results, _ = study
    expected_ml = np.count_nonzero(acquire_image("mask", MOTIONS["flair"]).values == 4) * 0.016
    volumes_ml = read_table(results / "shape.tsv").set_index("subject")["volume_ml"]
    assert volumes_ml["manual"] == pytest.approx(expected_ml, rel=1e-6)
    mask = nib.load(results / "prepared/manual/mask.nii.gz")
    assert mask.shape == (240, 240, 155)
    np.testing.assert_array_equal(mask.affine[:3], [[-1, 0, 0, 0], [0, -1, 0, 239], [0, 0, 1, 0]])
    assert np.count_nonzero(mask.get_fdata() == 4) / 1000 == pytest.approx(expected_ml, rel=0.02)


@pytest.mark.slow
def test_native_exports_lie_on_tumour_in_raw_t1ce(study):
    directory, results, _ = study
    native, raw = results / "exports/automatic/native", nib.load(directory / "Doe_t1ce.nii.gz")
    expected = transform_points(MOTIONS["t1ce"], TUMOUR_CENTRE[:, None])[:, 0]
    for name, max_distance_mm in (("mask", 1), ("tissues", 3)):
        image = nib.load(native / f"{name}.nii.gz")
        centre = get_voxel_centres(image.get_fdata() > 0, image.affine).mean(axis=1)
        assert np.linalg.norm(centre - expected) < max_distance_mm
    assert nib.load(native / "mask.nii.gz").shape == raw.shape
    corners = np.fromfile(native / "surface.stl", FACET, offset=84)["corners"]
    assert np.linalg.norm(corners.mean(axis=(0, 1)) * (-1, -1, 1) - expected) < 1.5


@pytest.mark.slow
def test_report_blocks_show_checks_overlays_and_automatic_masks(study):
    _, results, _ = study

    class Results:
        subjects = read_table(results / "shape.tsv")
        tables = {"preparation": read_table(results / "tables/preparation.tsv")}  # noqa: RUF012

        def read_arrays(self, path):
            return np.load(results / path)

    section = build_section(Results())
    assert "Of 3 raw scans, preparation stopped 1 and flagged 0." in section.cautions
    assert any("automatic tool segmented 1 scan" in caution for caution in section.cautions)
    assert any("Stopped: t2 is missing" in row[-1] for row in section.tables[0].rows)
    assert build_qc_block(Results(), "manual").pictures[0].source.startswith("data:image/webp")
    assert build_qc_block(Results(), "broken") is None


@pytest.mark.slow
def test_edited_segmentation_script_reruns_segmentation_only(study):
    directory, _, config = study
    (directory / "segment.py").write_text(SEGMENTER.replace("900", "950"))
    counts = count_planned_jobs(directory / "study", "prepare", config=config)
    assert counts["segment_scan"] == 1
    assert not any(name.startswith("prepare_scan") for name in counts)
