"""The direct exponent, on shapes whose answer is known."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks import plain
from gliomorph.cohort.synthetic.phantoms import (
    PhantomLesion,
    compute_lesion_labels,
    create_grid_points,
)
from gliomorph.generators import twins
from gliomorph.settings import Settings
from gliomorph.shape.direct_exponent import compute_twin_exponent, measure_direct_exponent
from gliomorph.statistics.estimates import estimate_one_way_icc

RADIUS = np.linalg.norm(create_grid_points([50] * 3, 1), axis=-1)
VOXEL = np.full(3, 1.5)


def pack_masks(*masks):
    return sum(mask.astype(np.uint8) << bit for bit, mask in enumerate(masks))


def measure_exponent(mask, zooms=VOXEL, seed=0):
    return measure_direct_exponent(mask, zooms, Settings(seed=seed))


@pytest.mark.parametrize("side", [20, 60])
def test_compute_twin_exponent_flat_face_matches_analytic_value(side):
    block = np.zeros((side, side, 14), bool)
    block[:, :, :10] = True
    raised, lowered = block.copy(), block.copy()
    raised[:, :, 10], lowered[:, :, 9] = True, False
    value, error = compute_twin_exponent(pack_masks(block, raised, lowered), 2, 24, 8)
    # The last frame is one voxel wider. Its rim matters less as the face nears a half-space.
    assert (value, error) == pytest.approx((np.log(1 + 4 / side) / 8, 0))


def test_direct_exponent_closed_cavity_matches_analytic_decrease():
    ball, shell = RADIUS < 20, (RADIUS < 20) & (RADIUS > 11)
    solid, hollow = (measure_exponent(mask)["lambda_direct"] for mask in (ball, shell))
    assert hollow - solid == pytest.approx(np.log(20**2 / (20**2 + 11**2)) / 8, abs=0.004)


def test_compute_twin_exponent_packed_twins_equal_separate_masks():
    rng = np.random.default_rng(0)
    mask = ndimage.gaussian_filter(rng.standard_normal((16,) * 3), 1.5) > 0
    first = np.pad(twins.create_twins(twins.compute_occupancy(mask, VOXEL, 1.5), 9, 0), 4)
    starts = twins.unpack_twins(first, 9)
    ends = [plain.generate_morph_frames(m, 1, [True] * 4 + [False] * 3)[-1] for m in starts]
    before, after = (sum((m ^ masks[0]).sum() for m in masks) for masks in (starts, ends))
    assert compute_twin_exponent(first, 9, 8, 5)[0] == pytest.approx(np.log(after / before) / 5)


def test_create_twins_flat_occupancy_has_stated_noise_statistics():
    flat = twins.unpack_twins(
        twins.create_twins(np.full((40,) * 3, 0.5 - twins.NOISE_AMPLITUDE), 15, 0), 15
    )
    assert np.mean(flat[1:]) == pytest.approx(0.1587, abs=0.01)  # One SD up.
    signs = np.array(twins.unpack_twins(twins.create_twins(np.full((40,) * 3, 0.5), 15, 0), 15)[1:])
    r = np.exp(-(3**2) / (4 * twins.NOISE_SIGMA**2))
    assert np.mean(signs[:, 3:] == signs[:, :-3]) == pytest.approx(
        1 - np.arccos(r) / np.pi, abs=0.01
    )


def test_create_twin_endpoints_shifted_ball_overlaps_region():
    mask = np.roll(RADIUS < 8, (9, -5, 3), (0, 1, 2))
    first, last = twins.create_twin_endpoints(mask, 3, 0, 6)
    region, *twin_masks = twins.unpack_twins(first, 3)
    assert np.array_equal(last & 1, plain.generate_morph_frames(region, 1, [1, 1, 1, 0, 0])[-1])
    assert (region ^ mask).sum() < 0.03 * mask.sum()
    assert all(0 < (twin ^ region).sum() < 0.15 * mask.sum() for twin in twin_masks)


def test_direct_exponent_other_seed_agrees_within_standard_error():
    rng, points = np.random.default_rng(0), create_grid_points([70] * 3, 1)
    masks = [
        compute_lesion_labels(points, PhantomLesion.from_rng(rng), rng) == 4 for _ in range(12)
    ]
    a, b = ([measure_exponent(mask, np.ones(3), seed) for mask in masks] for seed in (0, 1))
    values, repeated = (np.array([row["lambda_direct"] for row in rows]) for rows in (a, b))
    errors = np.array([row["lambda_direct_se"] for row in a])
    assert estimate_one_way_icc(values, repeated)["value"] > 0.95
    assert 0.4 < np.sqrt(np.mean(((values - repeated) / errors) ** 2) / 2) < 2
    assert measure_exponent(np.pad(masks[0], [(7, 0), (0, 2), (1, 1)]), np.ones(3)) == a[0]


@pytest.mark.parametrize(
    "mask",
    [RADIUS < 1, np.abs(RADIUS - 15) < 0.25, np.random.default_rng(0).random((30,) * 3) < 0.1],
)
def test_direct_exponent_unstable_twins_returns_note(mask):
    row = measure_exponent(mask)
    assert np.isnan([row["lambda_direct"], row["lambda_direct_se"]]).all()
    assert row["lambda_direct_note"].startswith("no stable twin")
