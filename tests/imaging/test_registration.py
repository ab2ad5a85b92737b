"""Interpolation and rigid registration, against scipy, SimpleITK and planted motion."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from gliomorph.imaging.image_files import write_itk_transform, write_lps_image
from gliomorph.imaging.registration import (
    RigidRegistration,
    compute_mutual_information,
    interpolate_with_gradient,
    measure_displacement,
)
from gliomorph.imaging.resampling import get_voxel_centres, resample_image, resample_isotropic
from gliomorph.readers.images.image import Image
from imaging.raw_scan_factories import MOTIONS, acquire_image, build_aligned_scan, build_motion


@pytest.fixture(scope="module")
def registration():
    fixed = build_aligned_scan()["t1ce"]
    return RigidRegistration(fixed, Image(fixed.values > 0, fixed.affine))


@pytest.fixture(scope="module")
def points():
    fixed = build_aligned_scan()["t1ce"]
    return get_voxel_centres(ndimage.binary_erosion(fixed.values, iterations=3), fixed.affine)[
        :, ::7
    ]


def test_interpolation_random_points_matches_scipy_in_value_and_gradient():
    rng = np.random.default_rng(0)
    values, indices = rng.random((5, 6, 7)), rng.uniform(-1, 7, (3, 300)).round(2) + 0.005

    def interpolate_values(positions):
        return ndimage.map_coordinates(values, positions, order=1, mode="nearest")

    actual, gradient = interpolate_with_gradient(values, indices)
    expected = [
        (interpolate_values(indices + 1e-7 * e[:, None]) - interpolate_values(indices)) / 1e-7
        for e in np.eye(3)
    ]
    np.testing.assert_allclose(actual, interpolate_values(indices), atol=3e-3)
    np.testing.assert_allclose(gradient, expected, atol=5e-3)


def test_mutual_information_gradient_matches_finite_difference():
    rng = np.random.default_rng(0)
    bins = rng.integers(32, size=5000)
    values, direction = (bins * 0.5 + rng.uniform(0, 15, 5000)), rng.standard_normal(5000)
    information, gradient = compute_mutual_information(bins, values)
    change = compute_mutual_information(bins, values + 1e-6 * direction)[0] - information
    assert change / 1e-6 == pytest.approx(gradient @ direction, rel=1e-3)


@pytest.mark.parametrize("name", MOTIONS)
def test_registration_planted_motion_is_recovered_across_contrasts(registration, points, name):
    transform = registration.estimate_transform(acquire_image(name, MOTIONS[name]))
    assert measure_displacement(transform, MOTIONS[name], points) < 0.3
    np.testing.assert_allclose(transform[:3, :3] @ transform[:3, :3].T, np.eye(3), atol=1e-9)


def test_registration_distant_origin_large_tilt_bias_and_noise_is_recovered(registration, points):
    image = acquire_image("t2", np.eye(4))
    bias = np.linspace(0.7, 1.3, image.values.shape[1])[:, None]
    noise = np.random.default_rng(0).normal(0, 30, image.values.shape)
    motion = build_motion((35, 0, 10), (300, -200, 90))
    moved = Image(np.abs(image.values * bias + noise), motion @ image.affine)
    assert measure_displacement(registration.estimate_transform(moved), motion, points) < 0.5


def test_edge_agreement_growing_misalignment_falls_to_zero(registration, points):
    image = acquire_image("t2", np.eye(4))
    values = [
        registration.compute_edge_agreement(image, build_motion(shift_mm=[mm] * 3), points)
        for mm in (0, 2, 12)
    ]
    assert values[0] > 0.8 > values[1] > 0.15 > values[2]


@pytest.mark.parametrize("zooms", [(1, 1, 1), (0.5, 0.9, 5.5)])
def test_resample_isotropic_linear_ramp_keeps_its_position(zooms):
    affine = build_motion((5, 9, 0)) @ np.diag([*zooms, 1])
    shape, slope = (60, 50, 40), np.array([1, 2, 3])
    ramp = (slope @ get_voxel_centres(np.ones(shape, bool), affine)).reshape(shape)
    result = resample_isotropic(Image(ramp, affine), 2)
    expected = slope @ get_voxel_centres(np.ones(result.values.shape, bool), result.affine)
    interior = (slice(6, -6),) * 3
    np.testing.assert_allclose(
        result.values[interior], expected.reshape(result.values.shape)[interior], atol=0.05
    )


def test_saved_transform_applied_by_simpleitk_reproduces_resample_image(tmp_path):
    target, motion = build_aligned_scan()["t1"], MOTIONS["t1"]
    source = acquire_image("t1", motion)
    write_lps_image(tmp_path / "source.nii", source)
    write_lps_image(tmp_path / "target.nii", target)
    write_itk_transform(tmp_path / "t1.tfm", motion)
    files = [sitk.ReadImage(tmp_path / f"{name}.nii") for name in ("source", "target")]
    expected = sitk.GetArrayFromImage(
        sitk.Resample(*files, sitk.ReadTransform(tmp_path / "t1.tfm"))
    )
    actual = resample_image(source, target.values.shape, target.affine, motion)
    np.testing.assert_allclose(actual, expected.T[::-1, ::-1], atol=0.1)
