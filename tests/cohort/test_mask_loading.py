"""Every form of a mask gives the tissues that were written, or an error with the cause."""

import numpy as np
import pytest
import SimpleITK as sitk
from matplotlib.path import Path as PolygonPath
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from gliomorph.cohort.checks.scan_loading import check_scan
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.cohort.mask_loading import load_mask
from gliomorph.cohort.scan import Scan
from gliomorph.cohort.synthetic.dicom_writer import (
    write_dicom_seg,
    write_dicom_series,
    write_rtstruct,
)
from gliomorph.cohort.volume_table import is_volume_table
from gliomorph.core.errors import InputError
from gliomorph.core.flags import FlagKind
from gliomorph.readers.images.dicom.contours import fill_even_odd
from gliomorph.readers.images.image import Image
from gliomorph.settings import Settings, parse_settings
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.settings.inputs import LabelSettings
from helpers import save_nifti

AFFINE = from_matvec(np.diag([1.0, 2, 3]), (5, -7, 11))
RADII = np.linalg.norm(np.indices((24, 22, 20)).T - (11, 10, 8), axis=-1).T
WHOLE, CORE, NECROSIS = RADII < 7, RADII < 5, RADII < 3
EXPECTED_CODES = np.select([NECROSIS, CORE, WHOLE], [2, 1, 4])
NAMED_LABELS = LabelSettings(enhancing="gtv", necrosis="Inner  part", oedema="CTV")
REFERENCE = Image(np.zeros(RADII.shape), AFFINE)


def create_scan(path, labels):
    return Scan("S", "S", {"mask": str(path)}, labels)


def write_seg(directory, masks):
    datasets = write_dicom_series(directory / "series", np.zeros(RADII.shape), AFFINE, "t1ce")
    write_dicom_seg(directory / "seg", masks, datasets)
    return directory / "seg"


def write_layered_nrrd(directory, masks):
    layers = np.stack([mask.T for mask in masks.values()], axis=-1).astype("u1")
    image = sitk.GetImageFromArray(layers, isVector=True)
    image.SetSpacing((1, 2, 3))
    image.SetOrigin((-5, 7, 11))
    image.SetDirection(np.diag([-1.0, -1, 1]).ravel())
    for index, name in enumerate(masks):
        for key, value in {"Name": name, "Layer": index, "LabelValue": 1}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, directory / "m.seg.nrrd", useCompression=True)
    return directory / "m.seg.nrrd"


def create_circle(radius, z):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    return np.c_[3.3 + radius * np.cos(angles), radius * np.sin(angles) - 8.1, np.full(200, z)]


@pytest.mark.parametrize("write_segments", [write_seg, write_layered_nrrd])
@pytest.mark.parametrize(
    "masks",
    [
        {"GTV": CORE & ~NECROSIS, "Inner part": NECROSIS, "CTV": WHOLE & ~CORE},
        {"CTV": WHOLE, "Inner part": NECROSIS, "GTV": CORE},
        {"GTV": CORE & ~NECROSIS, "Inner part": CORE, "CTV": WHOLE, "Eye": RADII > 12},
    ],
)
def test_load_mask_named_segments_returns_tissues_in_place(tmp_path, write_segments, masks):
    mask = load_mask(create_scan(write_segments(tmp_path, masks), NAMED_LABELS), REFERENCE)
    assert np.array_equal(mask.image.values, EXPECTED_CODES)
    np.testing.assert_allclose(mask.image.affine, AFFINE, atol=1e-4)
    kinds = {flag.kind for flag in mask.flags}
    assert (FlagKind.OVERLAPPING_SEGMENTS in kinds) == (masks["CTV"] is WHOLE)
    assert (FlagKind.UNLISTED_SEGMENTS in kinds) == ("Eye" in masks)


@pytest.mark.parametrize("slice_indices", [[8], [4, 5, 12], [4, 12]])
def test_load_mask_seg_with_sparse_frames_keeps_slice_positions(tmp_path, slice_indices):
    expected = WHOLE & np.isin(np.arange(20), slice_indices)
    scan = create_scan(write_seg(tmp_path, {"A": expected}), LabelSettings(enhancing=1))
    assert np.array_equal(load_mask(scan, REFERENCE).image.values, expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"enhancing": "GTV"}, "none of the segments"),
        ({"enhancing": "A", "necrosis": "B2"}, "no segment for necrosis"),
        ({"enhancing": "A", "necrosis": "Smith"}, "share .* of their voxels"),
        ({"enhancing": 1}, "needs segment names"),
    ],
)
def test_check_scan_unclear_segments_reports_cause_without_names(tmp_path, labels, message):
    path = write_layered_nrrd(tmp_path, {"A": CORE, "Smith": np.roll(CORE, 4, 0)})
    with pytest.raises(InputError, match=message):
        load_mask(scan := create_scan(path, LabelSettings(**labels)))
    check = check_scan(scan, 1)
    assert check.problem and "Smith" not in check.problem and str(tmp_path) not in check.problem
    assert "share" in message or "Smith" in check.problem_with_paths


def test_load_mask_ignoring_all_other_segments_accepts_absent_tissue(tmp_path):
    path = write_layered_nrrd(tmp_path, {"A": CORE, "Eye": WHOLE})
    mask = load_mask(create_scan(path, LabelSettings(enhancing="A", necrosis="B", ignore="*")))
    assert np.array_equal(mask.image.values, CORE) and not mask.flags


def test_load_mask_names_for_unnamed_label_map_raises(tmp_path):
    path = save_nifti(tmp_path / "m.nii", CORE.astype("u1"), AFFINE)
    with pytest.raises(InputError, match="has the values 1"):
        load_mask(create_scan(path, NAMED_LABELS))
    assert load_mask(create_scan(path, LabelSettings(enhancing=["GTV", "1"]))).image.values.any()


@pytest.mark.parametrize("seed", range(5))
def test_fill_even_odd_random_polygons_matches_matplotlib(seed):
    polygons = np.random.default_rng(seed).uniform(0, 29, (3, 3, 2))
    centres = np.indices((30, 31)).reshape(2, -1).T
    expected = sum(PolygonPath(polygon).contains_points(centres) for polygon in polygons) % 2
    assert np.array_equal(fill_even_odd(polygons, (30, 31)).ravel(), expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_keyhole", [False, True])
def test_load_mask_rtstruct_ring_returns_exact_volume_and_centre(tmp_path, seed, is_keyhole):
    radius = 6 + 5 * seed
    rotation = Rotation.random(rng=seed).as_matrix() if seed else np.eye(3)
    contours = []
    for z in (0, 2.5, 5, 7.5, 15, 17.5):
        outer, inner = create_circle(radius, z), create_circle(radius / 2, z)
        keyhole = np.r_[outer, outer[:1], inner[:1], inner[::-1]]
        contours += [keyhole] if is_keyhole else [outer, inner, inner[::-1]]
    write_rtstruct(tmp_path / "rs", {"GTV": [contour @ rotation.T for contour in contours]})
    image = load_mask(create_scan(tmp_path / "rs", LabelSettings(enhancing="GTV"))).image
    expected_ml = 0.75 * np.pi * radius**2 * 15 / 1000
    assert image.values.sum() * image.voxel_ml == pytest.approx(expected_ml, rel=0.01)
    centre = apply_affine(image.affine, np.argwhere(image.values).mean(axis=0))
    np.testing.assert_allclose(centre, rotation @ (3.3, -8.1, 47.5 / 6), atol=0.1)


def test_load_mask_rtstruct_with_reference_is_sampled_on_its_grid(tmp_path):
    corners = np.array([(2.5, 3.5), (9.5, 3.5), (9.5, 6.5), (2.5, 6.5)])
    contours = [apply_affine(AFFINE, np.c_[corners, [z] * 4]) for z in range(5, 9)]
    write_rtstruct(tmp_path / "rs", {"GTV": contours})
    scan, expected = (
        create_scan(tmp_path / "rs", LabelSettings(enhancing="GTV")),
        np.zeros(RADII.shape),
    )
    expected[3:10, 4:7, 5:9] = 1
    assert np.array_equal(load_mask(scan, REFERENCE).image.values, expected)
    with pytest.raises(InputError, match=r"50% of .* lies outside the images"):
        load_mask(scan, Image(expected[:, :, :7], AFFINE))


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0], "one slice"),
        ([0, 2, 4, 7, 10], "unevenly spaced"),
        ([0, 1, 4, 7, 10, 13], "only some of its slices"),
    ],
)
def test_load_mask_rtstruct_with_unknown_thickness_raises(tmp_path, offsets, message):
    write_rtstruct(tmp_path / "rs", {"GTV": [create_circle(9, z) for z in offsets]})
    with pytest.raises(InputError, match=message):
        load_mask(create_scan(tmp_path / "rs", LabelSettings(enhancing="GTV")))


def test_find_scans_binary_file_per_structure_returns_volumes(tmp_path):
    save_nifti(tmp_path / "e.nii", (CORE & ~NECROSIS).astype("u1")[:18, :18] * 255, AFFINE)
    cropped_affine = AFFINE @ from_matvec(np.eye(3), (4, 3, 2))
    save_nifti(tmp_path / "n.nii", NECROSIS.astype("u1")[4:, 3:, 2:], cropped_affine)
    sheet_path = tmp_path / "sheet.csv"
    sheet_path.write_text("subject,enhancing,necrosis,oedema\nA,e.nii,n.nii,\n")
    assert not is_volume_table(sheet_path, FollowUpSettings())
    [scan] = find_scans(sheet_path, Settings())
    mask = load_mask(scan.select_mask())
    assert np.array_equal(mask.image.values, EXPECTED_CODES % 4)
    assert mask.regions == {"enhancing", "necrosis", "core"}
    save_nifti(tmp_path / "n.nii", NECROSIS.astype("u1"), AFFINE + np.eye(4, k=3) * 0.4)
    assert "to one grid" in check_scan(scan, 1).problem
    save_nifti(tmp_path / "n.nii", EXPECTED_CODES.astype("u1"), AFFINE)
    assert "takes a binary mask" in check_scan(scan, 1).problem


def test_find_scans_structure_column_without_paths_is_not_a_mask(tmp_path):
    settings, sheet_path = parse_settings({"labels": {"enhancing": 1}}), tmp_path / "sheet.csv"
    sheet_path.write_text("subject,mask,enhancing\nA,m.nii,yes\n")
    assert list(find_scans(sheet_path, settings)[0].files) == ["mask"]
    sheet_path.write_text("subject,mask,enhancing\nA,m.nii,e.nii\n")
    with pytest.raises(InputError, match="both a `mask` and"):
        find_scans(sheet_path, settings)
    sheet_path.write_text("subject,day,enhancing\nA,0,1.5\n")
    assert is_volume_table(sheet_path, FollowUpSettings(columns={"patient": "subject"}))


@pytest.mark.parametrize("label", [0, "-1", 1.5, "", True])
def test_labels_invalid_value_or_name_raises(label):
    with pytest.raises(ValueError, match="enhancing"):
        LabelSettings(enhancing=label)
