from itertools import product

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks import plain
from gliomorph.api import measure_mask
from gliomorph.cohort.synthetic.phantoms import (
    PhantomLesion,
    compute_lesion_labels,
    create_grid_points,
)
from gliomorph.shape import box_counting, surface
from helpers import BRATS_LABELS

SIZES = (1, 2, 4, 8, 16, 32)


def create_fractal(generator, levels):
    pattern = np.ones((1, 1, 1))
    for _ in range(levels):
        pattern = np.kron(pattern, generator)
    return pattern


def create_ball(radius):
    return np.linalg.norm(create_grid_points([2 * radius + 5] * 3, 1), axis=-1) <= radius


TETRAHEDRON = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
FIVE_OF_EIGHT = np.array([[[1, 1], [1, 0]], [[1, 0], [0, 1]]])


@pytest.mark.parametrize(
    ("mask", "dimension"),
    [
        (np.ones((64, 64, 1)), 2),
        (np.ones((64, 64, 64)), 3),
        (np.ones((64, 1, 1)), 1),
        (create_fractal(TETRAHEDRON, 6), 2),
        (create_fractal(FIVE_OF_EIGHT, 6), np.log2(5)),
    ],
)
def test_df_paper_aligned_fractals_equals_exact_dimension(mask, dimension):
    assert box_counting.compute_fractal_dimensions(np.pad(mask > 0, 32), SIZES)[
        "df_paper"
    ] == pytest.approx(dimension)


@pytest.mark.parametrize("seed", range(4))
def test_box_counts_random_masks_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    mask = np.pad(rng.random(rng.integers(3, 12, 3)) < 0.1, rng.integers(0, 5, (3, 2)))
    points = np.argwhere(mask)
    for size in (1, 2, 3, 5):
        counts = [
            len(np.unique((points + o) // size, axis=0)) for o in product(range(size), repeat=3)
        ]
        assert box_counting.compute_mean_box_counts(mask, [size]) == pytest.approx(np.mean(counts))
        assert box_counting.compute_anchored_box_counts(mask, [size]) == counts[0]
    assert box_counting.compute_fractal_dimensions(mask, SIZES)["df_paper"] == pytest.approx(
        plain.compute_fractal_dimension(mask)
    )


def test_mean_box_counts_cuboid_matches_formula():
    lengths = np.array([5, 12, 33])
    expected = [np.prod((lengths + size - 1) / size) for size in SIZES]
    assert box_counting.compute_mean_box_counts(np.ones(lengths, bool), SIZES) == pytest.approx(
        expected
    )


def test_mass_measures_random_mask_match_brute_force():
    mask = np.random.default_rng(0).random((9, 8, 7)) < 0.3
    points, sizes, moments = np.argwhere(mask), (1, 2, 4), []
    for size in sizes:
        grids = [(points + o) // size for o in product(range(size), repeat=3)]
        probabilities = np.concatenate(
            [np.unique(g, axis=0, return_counts=True)[1] for g in grids]
        ) / len(points)
        entropy, collision = (
            -(probabilities * np.log(probabilities)).sum() / size**3,
            (probabilities**2).sum() / size**3,
        )
        moments.append(
            (entropy, -np.log(collision), (probabilities**2).mean() / probabilities.mean() ** 2)
        )
    entropy, collision, lacunarity = np.array(moments).T
    actual = box_counting.compute_mass_measures(
        box_counting.compute_mass_histograms(mask, sizes), sizes
    )
    assert actual["d1"] == pytest.approx(np.polyfit(-np.log(sizes), entropy, 1)[0])
    assert actual["d2"] == pytest.approx(np.polyfit(-np.log(sizes), collision, 1)[0])
    assert actual["lacunarity"] == pytest.approx(lacunarity[1:].mean())


def test_extract_boundary_cube_matches_shell_counts():
    shell = [((40 + size - 1) ** 3 - (38 - size + 1) ** 3) / size**3 for size in SIZES]
    assert box_counting.compute_mean_box_counts(
        surface.extract_boundary(np.ones((40,) * 3, bool)), SIZES
    ) == pytest.approx(shell)


def test_roughness_planted_values_correlate_independently_of_volume():
    rng, rows = np.random.default_rng(1), []
    for _ in range(150):
        lesion = PhantomLesion.from_rng(rng)
        labels = compute_lesion_labels(create_grid_points([52] * 3, 1.5), lesion, rng)
        row = measure_mask(
            labels, BRATS_LABELS, np.diag([1.5, 1.5, 1.5, 1]), shape={"box_sizes": [1, 4, 16]}
        )
        rows.append((lesion.roughness_mm, row["roughness"], np.log(row["volume_ml"]), row["df"]))
    truth, roughness, volume, df = np.array(rows).T
    assert spearmanr(truth, roughness).statistic > 0.9
    assert abs(np.corrcoef(roughness, volume)[0, 1]) < 0.2
    assert np.corrcoef(df, volume)[0, 1] > 0.8


def test_measure_mask_shifted_mask_changes_only_df_paper():
    labels = np.zeros((50, 50, 50), np.uint8)
    labels[5:35, 5:35, 5:35], labels[10:30, 10:30, 10:30], labels[15:25, 15:25, 15:25] = 2, 4, 1
    for region, volume in {"enhancing": 7, "necrosis": 1, "core": 8, "whole": 27}.items():
        row = measure_mask(labels, BRATS_LABELS, np.eye(4), tumour={"region": region})
        assert (row["volume_ml"], row["enhancing_fraction"]) == pytest.approx((volume, 7 / 8))
    original, moved = (
        measure_mask(np.roll(labels, shift, 0), BRATS_LABELS, np.eye(4)) for shift in (0, 3)
    )
    assert original["df"] == pytest.approx(moved["df"])
    assert original["df_paper"] != pytest.approx(moved["df_paper"])
    assert original["too_few_scales"]
