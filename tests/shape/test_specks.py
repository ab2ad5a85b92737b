"""Specks do not change the shape measures; satellites and broken rims are kept."""

import numpy as np
import pytest
from scipy import ndimage

from gliomorph.api import measure_mask
from gliomorph.cohort.synthetic.phantoms import (
    PhantomLesion,
    compute_lesion_labels,
    create_grid_points,
)
from gliomorph.settings.shape import ShapeSettings
from gliomorph.shape.measures import MASK_MEASURE_NAMES
from gliomorph.shape.specks import list_speck_flags, remove_specks

LABELS = {"enhancing": 4, "necrosis": 1, "oedema": 2}
COUNTING_MEASURES = {"volume_ml", "fragments", "largest_share"}
UNIT_ZOOMS = np.ones(3)
RADIUS = np.linalg.norm(create_grid_points([60] * 3, 1), axis=-1)


def create_labels():
    labels = compute_lesion_labels(
        create_grid_points([50] * 3, 1), PhantomLesion(14, 4, 1.2), np.random.default_rng(0)
    )
    return np.pad(labels, [(60, 0), (5, 5), (5, 5)])


@pytest.mark.parametrize("slice_mm", [1, 5])
@pytest.mark.parametrize("label", [4, 1])
def test_measure_mask_with_distant_voxel_returns_same_shape_measures(slice_mm, label):
    labels, affine = create_labels()[:, :, ::slice_mm], np.diag([1, 1, slice_mm, 1])
    expected = measure_mask(labels, LABELS, affine)
    labels[2, 3, 1] = label
    actual = measure_mask(labels, LABELS, affine)
    for name in set(MASK_MEASURE_NAMES) - COUNTING_MEASURES:
        assert actual[name] == pytest.approx(expected[name], rel=1e-9), name
    speck_ml = (label == 4) * slice_mm / 1000
    assert actual["speck_volume_ml"] == pytest.approx(speck_ml)
    assert actual["volume_ml"] == pytest.approx(expected["volume_ml"] + speck_ml)
    assert actual["speck_count"] == len(list_speck_flags(actual)) == (label == 4)


def test_measure_mask_with_speck_volume_zero_includes_distant_voxel():
    labels = create_labels()
    labels[2, 30, 30] = 4
    actual = measure_mask(labels, LABELS, np.eye(4), shape={"speck_volume_ml": 0})
    assert actual["max_diameter_mm"] > 90
    assert actual["speck_count"] == 0


@pytest.mark.parametrize(
    ("gap", "side", "is_removed"), [(5, 1, False), (6, 1, True), (30, 4, True), (30, 5, False)]
)
def test_remove_specks_at_gap_and_volume_limits_removes_only_small_isolated(gap, side, is_removed):
    mask = np.zeros((60, 20, 20), bool)
    mask[:20] = mask[20 + gap : 20 + gap + side, :side, :side] = True
    assert (
        remove_specks(mask, UNIT_ZOOMS, ShapeSettings()).sum() == 8000 + (not is_removed) * side**3
    )


def test_remove_specks_with_thin_broken_rim_keeps_every_voxel():
    rim = (np.abs(RADIUS - 25) < 0.5) & (np.random.default_rng(0).random(RADIUS.shape) < 0.2)
    assert ndimage.label(rim, np.ones((3, 3, 3)))[1] > 100
    assert np.array_equal(remove_specks(rim, UNIT_ZOOMS, ShapeSettings()), rim)


def test_remove_specks_with_scattered_region_removes_only_the_stray_voxel():
    expected = np.zeros((90, 60, 3), bool)
    for x, y in np.ndindex(5, 5):
        expected[12 * x : 12 * x + 3, 12 * y : 12 * y + 3] = True
    mask = expected.copy()
    mask[89, 0, 0] = True
    assert np.array_equal(remove_specks(mask, UNIT_ZOOMS, ShapeSettings()), expected)
    assert mask[89, 0, 0]
