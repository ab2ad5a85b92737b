"""Voxel sizes, length units, thin masks and segment names in each file format."""

import nibabel as nib
import numpy as np
import pytest

from gliomorph.cohort.checks.scan_loading import check_scan
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.settings.inputs import LabelSettings
from gliomorph.settings.shape import TumourSettings
from helpers import BRATS_LABELS, save_nifti, write_subject

MASK = np.pad(np.ones((5, 5, 5), "u1"), 2)  # 1 ml with voxels of 2 mm.
ENHANCING = LabelSettings(enhancing=1)


def format_directions(x, y, z, units=""):
    lines = ["space: left-posterior-superior", f"space directions: ({x},0,0) (0,{y},0) (0,0,{z})"]
    return lines + (["space units: " + " ".join(f'"{u}"' for u in units.split())] if units else [])


def write_mask(path, header_lines, values=MASK):
    sizes = " ".join(map(str, values.shape))
    if path.suffix == ".nrrd":
        lines = ["NRRD0004", "type: uchar", "dimension: 3", f"sizes: {sizes}", "encoding: raw"]
        lines += [*header_lines, ""]
    else:
        lines = ["ObjectType = Image", "NDims = 3", f"DimSize = {sizes}", *header_lines]
        lines += ["ElementType = MET_UCHAR", "ElementDataFile = LOCAL"]
    path.write_bytes("\n".join([*lines, ""]).encode() + values.tobytes("F"))
    return path


def check_mask(path, labels=ENHANCING):
    return check_scan(Scan("S", "S", {"mask": str(path)}, labels), 1)


@pytest.mark.parametrize(
    ("suffix", "header_lines"),
    [
        ("nrrd", format_directions(2, 2, 2)),
        ("nrrd", format_directions(-2, 2, 2, "mm mm mm")),
        ("nrrd", format_directions(0.2, 0.2, 0.2, "cm cm cm")),
        ("nrrd", format_directions("2e-3", 0.002, 0.002, "m m m")),
        ("nrrd", format_directions(2000, 2000, 2000, "microns um \N{MICRO SIGN}m")),
        ("nrrd", format_directions(2, 0.2, 2, "millimeters centimetre MM")),
        ("nrrd", ["spacings: 2 2 2"]),
        ("nrrd", ["spacings: 0.2 0.2 0.2", 'units: "cm" "cm" "cm"']),
        ("nrrd", [*format_directions(2, 2, 2), "units:=HU"]),
        ("mha", ["ElementSpacing = 2 2 2"]),
        ("mha", ["ElementSize = 2 2 2"]),
        ("mha", ["ElementSpacing = 0.2 0.2 0.2", "DistanceUnits = cm"]),
    ],
)
def test_check_scan_any_length_unit_gives_volume_in_ml(tmp_path, suffix, header_lines):
    check = check_mask(write_mask(tmp_path / f"m.{suffix}", header_lines))
    assert (check.problem, check.volumes_ml["enhancing"]) == ("", pytest.approx(1))


@pytest.mark.parametrize(
    ("suffix", "header_lines", "message"),
    [
        ("nrrd", [], "no voxel size"),
        ("nrrd", ["space: left-posterior-superior"], "no voxel size"),
        ("nrrd", ["spacings: 2 2 nan"], "no voxel size"),
        ("nrrd", ["spacings:=2 2 2"], "no voxel size"),
        ("nrrd", format_directions(2, 2, 2, "pixel pixel pixel"), "unknown length unit 'pixel'"),
        ("mha", [], "no voxel size"),
        ("mha", ["ElementSpacing = 2 2 0"], "no voxel size"),
    ],
)
def test_check_scan_unknown_voxel_size_is_invalid(tmp_path, suffix, header_lines, message):
    assert message in check_mask(write_mask(tmp_path / f"m.{suffix}", header_lines)).problem


def test_check_scan_nifti_with_default_header_is_invalid(tmp_path):
    image = nib.Nifti1Image(MASK, None)
    image.to_filename(path := tmp_path / "m.nii")
    assert "no voxel size" in check_mask(path).problem
    image.header.set_xyzt_units("mm")
    image.to_filename(path)
    assert check_mask(path).volumes_ml["enhancing"] == pytest.approx(0.125)


@pytest.mark.parametrize("shape", [(10, 10, 1), (10, 1, 10), (1, 1, 100)])
def test_check_scan_single_slice_mask_is_measured(tmp_path, shape):
    values = np.ones(shape, "u1")
    for path in (
        write_mask(tmp_path / "m.nrrd", format_directions(1, 2, 5), values),
        save_nifti(tmp_path / "m.nii", values, np.diag([1, 2, 5, 1])),
    ):
        assert check_mask(path).volumes_ml["enhancing"] == pytest.approx(1)


@pytest.mark.parametrize("channels", [(), CHANNELS])
def test_check_scan_empty_single_voxel_mask_is_empty_region(tmp_path, phantom_volumes, channels):
    paths = write_subject(
        tmp_path, "S", {channel: phantom_volumes[channel] for channel in channels}
    )
    empty = np.zeros((1, 1, 1), "u1")
    paths["mask"] = write_mask(tmp_path / "m.seg.nrrd", format_directions(1, 1, 1), empty)
    scan = Scan(
        "S", "S", {role: str(path) for role, path in paths.items()}, LabelSettings(**BRATS_LABELS)
    )
    assert get_scan_status(check_scan(scan, 6), TumourSettings())[0] == "empty_region"


def test_check_scan_single_slice_channel_is_invalid(tmp_path, phantom_volumes):
    paths = write_subject(tmp_path, "S", {c: phantom_volumes[c][:, :, 20:21] for c in CHANNELS})
    scan = Scan("S", "S", {role: str(path) for role, path in paths.items()})
    assert "3 axes are needed" in check_scan(scan, 6).problem


@pytest.mark.parametrize(
    ("name", "compatible_fields"),
    [
        ("Enhancing tumor", {"enhancing"}),
        ("Non-enhancing tumor", {"necrosis", "oedema", "ignore"}),
        ("Resection cavity", {"ignore"}),
        ("post-op cavity_1", {"ignore"}),
        ("Left edema (manual)", {"oedema", "ignore"}),
        ("Whole tumour", {"oedema", "ignore"}),
        ("Tumor core", {"necrosis", "ignore"}),
        ("Segment_1", {"enhancing", "necrosis", "oedema", "ignore"}),
        ("Tumor", {"enhancing", "necrosis", "oedema", "ignore"}),
    ],
)
@pytest.mark.parametrize("value_lines", [["Segment0_LabelValue:=1"], []])
def test_check_scan_segment_name_must_agree_with_labels(
    tmp_path, name, compatible_fields, value_lines
):
    header_lines = [*format_directions(2, 2, 2), f"Segment0_Name:={name}", *value_lines]
    path = write_mask(tmp_path / "m.seg.nrrd", header_lines)
    for field in ("enhancing", "necrosis", "oedema", "ignore"):
        problem = check_mask(path, LabelSettings(**{"enhancing": 9} | {field: 1})).problem
        assert problem == "" if field in compatible_fields else repr(name) in problem


def test_check_scan_empty_unlisted_segment_is_valid(tmp_path):
    segment_lines = ["Segment1_Name:=Edema", "Segment1_LabelValue:=2"]
    path = write_mask(tmp_path / "m.seg.nrrd", [*format_directions(2, 2, 2), *segment_lines])
    assert check_mask(path).problem == ""
