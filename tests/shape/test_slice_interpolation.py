"""Interpolation between thick slices, against the thin-slice masks that they were taken from."""

import numpy as np
import pytest

from gliomorph.api import measure_mask
from gliomorph.cohort.synthetic.phantoms import (
    PhantomLesion,
    compute_lesion_labels,
    create_grid_points,
)
from gliomorph.shape.interpolation import interpolate_slices

LABELS = {"enhancing": 4, "necrosis": 1, "oedema": 2}
RADIUS = np.linalg.norm(create_grid_points([44] * 3, 1), axis=-1)


@pytest.mark.parametrize("zooms", [(1, 1, 1), (0.5, 0.5, 1.2), (2, 2, 2)])
def test_interpolate_slices_with_thin_or_isotropic_voxels_returns_input(zooms):
    mask = RADIUS < 9
    actual, actual_zooms = interpolate_slices(mask, mask, np.array(zooms))
    assert np.array_equal(actual, mask)
    assert tuple(actual_zooms) == zooms


@pytest.mark.parametrize("axis", range(3))
def test_interpolate_slices_with_thick_ball_restores_ball_of_same_volume(axis):
    thick = (RADIUS < 14).take(np.arange(1, 44, 5), axis)
    actual, zooms = interpolate_slices(thick, thick, np.where(np.arange(3) == axis, 5, 1))
    assert tuple(zooms) == (1, 1, 1)
    assert actual.sum() == pytest.approx(5 * thick.sum(), rel=0.005)
    points = np.argwhere(actual)
    # Repeating each slice five times puts 5% of the voxels outside this radius.
    assert np.mean(np.linalg.norm(points - points.mean(axis=0), axis=1) > 14.5) < 0.01


def test_measure_mask_with_thick_slices_has_less_bias_than_linear_interpolation():
    rng, errors = np.random.default_rng(0), []
    for offset in range(5):
        labels = compute_lesion_labels(
            create_grid_points([50] * 3, 1), PhantomLesion(15, 2.5, 1.0), rng
        )
        thick, affine = labels[:, :, offset::5], np.diag([1, 1, 5, 1])
        rows = [measure_mask(labels, LABELS, np.eye(4))] + [
            measure_mask(thick, LABELS, affine, shape={"slice_interpolation": method})
            for method in ("contours", "linear")
        ]
        values = np.array([[row["roughness"], row["lambda_direct"]] for row in rows])
        errors.append(values[1:] - values[0])
    contour_bias, linear_bias = np.abs(np.mean(errors, axis=0))
    assert (contour_bias < linear_bias / 2).all()
    assert (contour_bias < [0.002, 0.006]).all()
