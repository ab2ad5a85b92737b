"""Irregular image files: each gives the clean result, or an error that names the cause."""

import gzip
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from gliomorph.cohort.checks.scan_loading import check_scan, read_scan
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.cohort.synthetic.phantoms import create_grid_points, sample_random_field
from gliomorph.imaging.n4 import remove_bias
from gliomorph.imaging.preprocess import preprocess_scan
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings
from gliomorph.settings.model import PreprocessSettings
from gliomorph.settings.shape import TumourSettings
from helpers import AFFINE, save_nifti, write_subject

GRID = PreprocessSettings(spacing_mm=6, grid=32, n4=False)
IMAGES = ("t1", "t1ce", "t2", "flair")


@pytest.fixture
def files(tmp_path, phantom_volumes):
    return write_subject(tmp_path, "S", phantom_volumes)


@pytest.fixture
def find_scan(tmp_path, files):
    return lambda: find_scans(tmp_path, Settings(layout="brats2020"))[0]


@pytest.fixture
def assert_unchanged(find_scan):
    clean = preprocess_scan(read_scan(find_scan()), GRID)[0]

    def compare_with_clean(changed=None):
        actual = preprocess_scan(read_scan(changed or find_scan()), GRID)[0]
        assert np.array_equal(actual.tissue, clean.tissue)
        np.testing.assert_allclose(actual.build_image(), clean.build_image(), atol=0.005)

    return compare_with_clean


def get_problem(find_scan):
    return check_scan(find_scan(), 6).problem_with_paths


def test_n4_planted_bias_field_is_removed():
    points, rng = create_grid_points([50, 60, 46], 3), np.random.default_rng(0)
    brain = np.linalg.norm(points / (66, 83, 60), axis=-1) < 1
    truth = np.where(sample_random_field(points, 25, rng) > 0, 700, 500) * brain
    field = np.exp(0.15 * sample_random_field(points, 300, rng, 4))
    residual = np.log(remove_bias(truth * field, brain, 3, 7.5)[brain] / truth[brain]).std()
    assert residual < 0.15 * np.log(field[brain]).std()


def test_preprocess_clean_scan_returns_centred_z_scores(find_scan, tmp_path):
    volume, flags = preprocess_scan(
        read_scan(find_scan()), PreprocessSettings(spacing_mm=6, grid=32)
    )
    image = volume.build_image()
    np.testing.assert_allclose(
        [image[volume.brain].mean(0), image[volume.brain].std(0) - 1], 0, atol=1e-3
    )
    np.testing.assert_allclose(np.argwhere(volume.brain).mean(0), 15.5, atol=0.8)
    assert not image[~volume.brain].any()
    assert image[volume.tissue == 1, 1].mean() > 1.5  # The mask is still on the enhancement.
    assert not flags
    volume.save_to_file(tmp_path / "volume.npz")
    loaded = Volume.from_file(tmp_path / "volume.npz")
    assert np.array_equal(loaded.tissue, volume.tissue)
    assert np.array_equal(loaded.build_image(), image)
    assert (
        "outside"
        in preprocess_scan(
            read_scan(find_scan()), PreprocessSettings(spacing_mm=4, grid=24, n4=False)
        )[1][0].text
    )


def test_read_scan_float_mask_is_rounded_or_rejected(
    files, phantom_volumes, find_scan, assert_unchanged
):
    save_nifti(files["seg"], phantom_volumes["seg"] * np.float32(0.9999997))
    assert_unchanged()
    save_nifti(files["seg"], phantom_volumes["seg"] * np.float32(0.9))
    assert "fractional" in get_problem(find_scan)


def test_read_scan_any_orientation_returns_same_volume(files, assert_unchanged):
    orientations = [
        [[0, -1], [1, -1], [2, 1]],
        [[2, 1], [0, -1], [1, 1]],
        [[1, -1], [0, 1], [2, -1]],
    ]
    for path, orientation in zip(files.values(), orientations, strict=False):
        nib.load(path).as_reoriented(np.array(orientation)).to_filename(path)
    assert_unchanged()


def test_check_scan_displaced_mask_is_invalid(files, phantom_volumes, find_scan, assert_unchanged):
    def shift_mask(mm):
        affine = AFFINE.copy()
        affine[1, 3] += mm
        save_nifti(files["seg"], phantom_volumes["seg"], affine)

    shift_mask(0.0001)
    assert_unchanged()
    shift_mask(5)
    assert "5.0 mm off" in get_problem(find_scan)
    save_nifti(files["seg"], phantom_volumes["seg"], AFFINE * [-1, 1, 1, 1])
    assert "mm off" in get_problem(find_scan)
    save_nifti(files["seg"], np.roll(phantom_volumes["seg"], 20, 2))
    assert "outside the brain" in get_problem(find_scan)


def test_check_scan_mirrored_mask_array_is_invalid(files, phantom_volumes, find_scan):
    centre = (
        np.argwhere(phantom_volumes["seg"]).mean(0) - np.array(phantom_volumes["seg"].shape) / 2
    )
    mask = phantom_volumes["seg"].copy()
    axis = np.abs(centre).argmax()
    mask[np.flip(mask, axis) > 0] = 0  # Keep the part that is not its own mirror image.
    save_nifti(files["seg"], np.flip(mask, axis))
    assert "mirrored" in get_problem(find_scan)


def test_read_scan_slight_shear_is_accepted(files, phantom_volumes, assert_unchanged):
    sheared = AFFINE.copy()
    sheared[0, 1] = 0.005
    for suffix, path in files.items():
        image = nib.Nifti1Image(phantom_volumes[suffix], sheared)
        image.header.set_qform(sheared, code=1, strip_shears=True)
        image.header.set_zooms((4, 4, 4))
        image.to_filename(path)
    assert_unchanged()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-4],
        lambda data: data[:9000] + bytes([data[9000] ^ 4]) + data[9001:],
        lambda data: b"",
        lambda data: b"<html>Please sign in</html>",
        lambda data: gzip.compress(gzip.decompress(data)[:5000]),
    ],
)
def test_check_scan_damaged_files_are_all_reported(files, find_scan, damage):
    for suffix in ("t2", "flair"):
        files[suffix].write_bytes(damage(files[suffix].read_bytes()))
    assert all(str(files[suffix]) in get_problem(find_scan) for suffix in ("t2", "flair"))


def test_read_scan_trailing_axis_is_accepted_and_duplicate_is_reported(
    files, phantom_volumes, find_scan, assert_unchanged
):
    save_nifti(files["t1"], phantom_volumes["t1"][..., None])
    files["t1"].with_name("._S_t1.nii.gz").write_bytes(b"junk")
    assert_unchanged()
    duplicate = save_nifti(files["t1"].with_suffix(""), phantom_volumes["t1"])
    assert f"{duplicate} and {files['t1']}" in get_problem(find_scan)


@pytest.mark.parametrize("background", [7, -1000, np.nan])
def test_read_scan_any_background_value_returns_same_volume(
    files, phantom_volumes, assert_unchanged, background
):
    for suffix in IMAGES:
        save_nifti(
            files[suffix],
            np.where(phantom_volumes[suffix] > 0, phantom_volumes[suffix], background).astype("f"),
        )
    assert_unchanged()


def test_preprocess_normalised_images_skips_n4(files, phantom_volumes, find_scan, assert_unchanged):
    for suffix in IMAGES:
        inside = phantom_volumes[suffix][phantom_volumes[suffix] > 0]
        save_nifti(
            files[suffix], ((phantom_volumes[suffix] - inside.mean()) / inside.std()).astype("f")
        )
    assert_unchanged()
    assert "N4 was skipped" in str(check_scan(find_scan(), 6).flags)
    with_n4, without = (
        preprocess_scan(read_scan(find_scan()), GRID.model_copy(update={"n4": n4}))[0]
        for n4 in (True, False)
    )
    assert np.array_equal(with_n4.voxels, without.voxels)


def test_check_scan_constant_or_identical_channels_is_invalid(files, phantom_volumes, find_scan):
    save_nifti(files["t2"], phantom_volumes["t1"])
    assert "t1 and t2 are identical" in get_problem(find_scan)
    save_nifti(files["t2"], phantom_volumes["t1"] * 0)
    assert "S_t2.nii.gz is constant" in get_problem(find_scan)


def test_check_scan_unstripped_images_require_brain_mask(
    files, phantom_volumes, find_scan, assert_unchanged, tmp_path
):
    brain, rng = phantom_volumes["t1"] > 0, np.random.default_rng(0)
    for suffix in IMAGES:
        save_nifti(
            files[suffix],
            np.where(brain, phantom_volumes[suffix], rng.integers(1, 900, brain.shape)).astype(
                "i2"
            ),
        )
    assert "raw: true" in get_problem(find_scan)
    mask = save_nifti(tmp_path / "brain.nii", brain.astype("u1") * 255)
    assert_unchanged(replace(find_scan(), files=find_scan().files | {"brain_mask": str(mask)}))


def test_check_scan_thick_slices_are_flagged(find_scan):
    assert "thick slices (4 mm)" in check_scan(find_scan(), 6).flags[0].text


def test_check_scan_unlisted_value_or_oversized_mask_is_invalid(files, phantom_volumes, find_scan):
    save_nifti(files["seg"], np.minimum(phantom_volumes["seg"], 3))
    assert "has the values 3" in get_problem(find_scan)
    save_nifti(files["seg"], (phantom_volumes["t1"] > 0).astype("u1"))
    assert "too much for a tumour" in get_problem(find_scan)


def test_check_scan_oversized_header_is_rejected_before_allocation(files, find_scan):
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    files["t1"].write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    assert "the limit is 512³" in get_problem(find_scan)


def test_get_scan_status_each_condition_returns_its_status(files, phantom_volumes, find_scan):
    def get_status():
        return get_scan_status(check_scan(find_scan(), 6), TumourSettings())[0]

    assert get_status() == "included"
    mask = np.where(phantom_volumes["seg"] == 4, 1, phantom_volumes["seg"]).astype("u1")
    save_nifti(files["seg"], mask)
    assert get_status() == "empty_region"
    mask[tuple(np.argwhere(mask)[0])] = 4
    save_nifti(files["seg"], mask)
    assert get_status() == "too_small"
    save_nifti(files["seg"], mask * 0)
    assert get_status() == "empty_region"
    files["seg"].unlink()
    assert get_status() == "no_mask"
    files["t2"].unlink()
    assert get_status() == "invalid"
    save_nifti(files["seg"], phantom_volumes["seg"])
    assert get_status() == "mask_only"
