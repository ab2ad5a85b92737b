from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage

from benchmarks import plain
from gliomorph.core.arrays import create_rng, find_bounding_box
from gliomorph.generators.frames import (
    create_noisy_mask,
    describe_frames,
    generate_frames,
    reorder_frames,
)
from gliomorph.generators.morphology import draw_growth_schedule, generate_morph_frames
from gliomorph.generators.pose import align_pose, randomise_pose
from gliomorph.settings import Settings


@pytest.fixture
def mask():
    mask = np.zeros((64, 64, 64), bool)
    mask[22:40, 24:38, 26:41] = mask[36:46, 30:42, 22:30] = True
    return mask


@pytest.mark.parametrize("radius", [1, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_generate_morph_frames_random_schedule_matches_scipy(radius, seed):
    rng = np.random.default_rng(seed)
    start = ndimage.gaussian_filter(rng.standard_normal((21, 26, 17)), 2) > 0.1
    schedule = rng.random(9) < 0.5
    assert np.array_equal(
        generate_morph_frames(start, radius, schedule),
        plain.generate_morph_frames(start, radius, schedule),
    )


def test_generate_frames_no_jitter_dilates_12_and_erodes_11(mask):
    frames = generate_frames(
        "morph", mask, "a", Settings().apply_overrides({"trajectories": {"jitter": 0}})
    )
    assert np.array_equal(frames[0], mask)
    assert np.sign(np.diff([frame.sum() for frame in frames])).tolist() == [1] * 12 + [-1] * 11


def test_jitter_default_rate_depends_on_seed_and_subject(mask):
    base_schedule = np.arange(23) < 12
    flipped = [draw_growth_schedule(24, 0.15, create_rng(i)) != base_schedule for i in range(500)]
    assert np.mean(flipped) == pytest.approx(0.15, abs=0.015)
    first, repeated, other, reseeded = (
        generate_frames("morph", mask, subject, Settings(seed=seed))
        for subject, seed in (("a", 0), ("a", 0), ("b", 0), ("a", 1))
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first, reseeded)


def test_generate_frames_sdf_is_symmetric_and_moves_both_ways(mask):
    frames = generate_frames("sdf", mask, "a", Settings())
    assert len(frames) == 24
    assert np.array_equal(frames[0], mask)
    assert np.array_equal(frames, frames[::-1])
    assert (frames[11] & ~mask).any()
    assert (mask & ~frames[11]).any()
    assert all(((a ^ mask) <= (b ^ mask)).all() for a, b in pairwise(frames[:12]))


@pytest.mark.parametrize("percent", [1.0, 2.0, 3.0])
def test_create_noisy_mask_inverts_percent_of_bounding_box(mask, percent):
    noisy, box = create_noisy_mask(mask, percent, "a", 0), find_bounding_box(mask)
    assert (
        (noisy ^ mask).sum() == (noisy ^ mask)[box].sum() == round(mask[box].size * percent / 100)
    )
    assert np.array_equal(generate_frames(f"noise{percent:g}", mask, "a", Settings())[0], noisy)


def test_reorder_frames_shuffle_and_reverse_preserve_frames():
    latents = np.arange(48).reshape(24, 2)
    shuffled = reorder_frames("shuffle", latents, "a", 0)
    assert sorted(shuffled.tolist()) == latents.tolist() != shuffled.tolist()
    assert reorder_frames("reverse", latents, "a", 0)[0].tolist() == [46, 47]


def test_describe_frames_known_sequence_returns_exact_statistics():
    frames = np.zeros((4, 5, 5, 5), bool)
    frames[0, 1:3, 2, 2] = frames[1, 0:3, 2, 2] = True
    expected = {"deformation": (1 / 2 + 3 / 3) / 2, "empty_frames": 2, "clipped_frames": 1}
    assert describe_frames(list(frames)) == expected


def test_align_pose_mirrored_and_shifted_input_gives_same_output(mask):
    image = np.random.default_rng(0).random((*mask.shape, 4)) * mask[..., None]
    moved = (np.roll(np.flip(values, (0, 2)), (5, -7), (0, 1)) for values in (image, mask))
    for expected, actual in zip(align_pose(image, mask), align_pose(*moved), strict=True):
        assert np.array_equal(expected, actual)


def test_randomise_pose_preserves_volume_and_image(mask):
    image, moved = randomise_pose(
        np.repeat(mask[..., None], 4, -1).astype(float), mask, create_rng(1)
    )
    assert moved.sum() == pytest.approx(mask.sum(), rel=0.03)
    assert not np.array_equal(moved, mask)
    assert image[moved].mean() > 0.9
