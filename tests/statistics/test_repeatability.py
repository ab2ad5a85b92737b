import numpy as np
import pandas as pd
import pytest

from gliomorph.cohort.checks.scan_loading import LoadedScan
from gliomorph.cohort.synthetic.phantoms import create_grid_points
from gliomorph.settings import Settings
from gliomorph.shape import perturbations
from gliomorph.shape.cropped_mask import CroppedMask
from gliomorph.statistics.reliability.repeatability import (
    build_repeatability_table,
    build_repeatability_verdicts,
    build_uncertainty_table,
    estimate_absolute_icc,
)


def create_ring_mask(zooms=(1, 1, 1), radius=18, rim=5):
    depth = radius - np.linalg.norm(create_grid_points(44 // np.array(zooms), 1) * zooms, axis=-1)
    tissue = np.select([depth > rim, depth > 0], [2, 1]).astype(np.uint8)
    return CroppedMask.from_scan(
        LoadedScan(np.array(zooms, float), np.prod(zooms) / 1000, [], [], None, tissue)
    )


def create_repeat_rows(test, subjects, draw=0, note="", **measures):
    return pd.DataFrame({"subject": subjects, "test": test, "draw": draw, "note": note, **measures})


def test_absolute_icc_shrout_fleiss_example_matches_publication():
    """The worked example of Psychol Bull 1979;86:420: six targets and four judges."""
    judges = [[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]]
    actual = estimate_absolute_icc(*judges)
    assert [actual[k] for k in ("icc", "lower", "upper")] == pytest.approx(
        [0.29, 0.019, 0.761], abs=1e-3
    )


def test_absolute_icc_planted_value_has_nominal_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(500):
        actual = estimate_absolute_icc(*rng.normal(0, 2, 30) + rng.normal(0, 1, (2, 30)))
        covered.append(actual["lower"] < 0.8 < actual["upper"])
    assert 0.92 < np.mean(covered) < 0.98


def test_repeatability_table_repeat_visits_count_once_and_exclusions_are_noted():
    names, volumes = list("abcdef"), np.array([1.0, 5, 20, 60, 7, 9])
    shape = pd.DataFrame({"subject": names, "volume_ml": volumes, "lesions": 1})
    doubled = create_repeat_rows(
        "contour", names, volume_ml=volumes * [2, 2, 2, 2, 99, np.nan], lesions=1
    )
    doubled.loc[5, ["note", "lesions"]] = "the region vanished", np.nan
    repeats = pd.concat([doubled, create_repeat_rows("shift", names, volume_ml=volumes, lesions=1)])
    patients = dict(zip("abcdef", "ABCDAF", strict=True))
    table = build_repeatability_table(shape, repeats, patients).set_index(["measure", "test"])
    row, between = table.loc["volume_ml", "contour"], np.log(volumes[:4]).var(ddof=1)
    assert (row["n"], row["note"]) == (4, "1 left out: the region vanished")
    assert row["icc"] == pytest.approx(between / (between + np.log(2) ** 2 / 2))
    assert table.loc["volume_ml", "shift"][["icc", "n", "within_sd"]].tolist() == [1, 5, 0]
    assert table.loc["lesions", "shift"]["note"] == "not estimable: the values do not vary"
    assert table.loc["volume_ml", "mask_2"]["note"].startswith("not estimable: no measured")


def test_uncertainty_table_single_subject_matches_manual_sd():
    shape = pd.DataFrame({"subject": ["a"], "volume_ml": 10.0, "df": 2.0, "roughness": 0.1})
    contours = create_repeat_rows("contour", ["a"] * 2, [0, 1], volume_ml=[20, 5], df=[2.1, 1.3])
    repeats = pd.concat(
        [contours, create_repeat_rows("shift", ["a"], volume_ml=10, df=2.2, roughness=0.1)]
    )
    [row] = build_uncertainty_table(shape, repeats).to_dict("records")
    assert row["volume_ml_sd"] == pytest.approx(10 * np.log(2) / np.sqrt(2))
    assert row["df_sd"] == pytest.approx(np.sqrt((0.01 + 0.49) / 4 + 0.04 / 2))
    assert np.isnan(row["roughness_sd"])


def test_repeatability_verdicts_wide_interval_names_classes_of_worst_test():
    rows = [
        ("worst decides", "contour", 0.6, 0.1, 0.8, 40),
        ("worst decides", "thick_slices", 0.4, 0.2, 0.49, 40),
        ("real masks", "contour", 0.3, 0.1, 0.5, 40),
        ("real masks", "mask_2", 0.85, 0.75, 0.9, 30),
        ("few real masks", "contour", 0.6, 0.5, 0.7, 40),
        ("few real masks", "mask_2", 0.1, -0.8, 0.9, 4),
        ("wide interval", "contour", 0.77, 0.36, 0.9, 46),
        ("wide interval", "shift", 0.7, 0.55, 0.8, 46),
        ("two classes", "contour", 0.8, 0.7, 0.9, 46),
        ("unknown", "contour", np.nan, np.nan, np.nan, 2),
    ]
    table = build_repeatability_verdicts(
        pd.DataFrame(rows, columns=["measure", "test", "icc", "lower", "upper", "n"])
    )
    assert table[["measure", "test", "verdict"]].to_numpy().tolist() == [
        ["worst decides", "thick_slices", "fragile"],
        ["real masks", "mask_2", "good"],
        ["few real masks", "contour", "moderate"],
        ["wide interval", "contour", "fragile to good"],
        ["two classes", "contour", "moderate to good"],
    ]


@pytest.mark.parametrize("zooms", [(1, 1, 1), (1, 2, 1), (4, 1, 1)])
def test_perturbations_shift_and_thick_slices_preserve_volume(zooms):
    outline, rng = create_ring_mask(zooms), np.random.default_rng(0)
    moved, thick = (
        perturbations.apply_random_motion(outline, rng),
        perturbations.subsample_slices(outline, rng),
    )
    assert moved.compute_volumes_ml() == pytest.approx(outline.compute_volumes_ml(), rel=0.02)
    assert not np.array_equal(moved.tissue, outline.tissue)
    if max(zooms) == 4:
        assert thick is None
    else:
        assert sorted(thick.zooms) == [1, 1, 5 if max(zooms) == 1 else 4]
        assert thick.compute_volumes_ml() == pytest.approx(outline.compute_volumes_ml(), rel=0.05)


@pytest.mark.parametrize(("region", "real_sd"), [("enhancing", 0.44), ("core", 0.37)])
def test_simulated_contours_volume_sd_matches_real_segmentations(region, real_sd):
    """`real_sd` is the within-patient SD of log volume over 46 real pairs of segmentations."""
    outline, rng = create_ring_mask(), np.random.default_rng(0)
    pairs = [perturbations.simulate_segmentations(outline, region, rng) for _ in range(12)]
    volumes = np.array(
        [[contour.compute_volumes_ml()[region] for contour in pair] for pair in pairs]
    )
    changes = np.log(volumes / outline.compute_volumes_ml()[region])
    assert real_sd / 1.5 < np.sqrt(np.mean(changes**2) / 2) < 1.5 * real_sd
    assert changes.min() < 0 < changes.max()


def test_measure_repeats_same_subject_and_seed_is_deterministic():
    def measure_subject(subject, seed=0):
        return pd.DataFrame(
            perturbations.measure_repeats(create_ring_mask((2, 2, 2)), subject, Settings(seed=seed))
        )

    first = measure_subject("a")
    assert first["test"].tolist() == ["contour", "contour", "shift", "thick_slices"]
    assert first.equals(measure_subject("a"))
    assert not first["df"].equals(measure_subject("b")["df"])
    assert not first["df"].equals(measure_subject("a", 1)["df"])


@pytest.mark.filterwarnings(
    "error", "ignore:Setting the shape on a NumPy array:DeprecationWarning:skimage"
)
@pytest.mark.parametrize("seed", range(12))
def test_measure_repeats_degenerate_masks_give_finite_values_or_note(seed):
    rng = np.random.default_rng(seed)
    shape, zooms = rng.choice([1, 3, 24], 3), rng.choice([0.5, 1.5, 2, 7], 3)
    tissue = rng.choice([1, 2, 4], shape) * (rng.random(shape) < rng.choice([0.001, 0.2, 1]))
    tissue[0, 0, 0] = 1
    scan = LoadedScan(zooms, zooms.prod() / 1000, [], [], None, np.pad(tissue.astype(np.uint8), 2))
    outline, settings = CroppedMask.from_scan(scan), Settings()
    rows = perturbations.measure_repeats(outline, "a", settings)
    for row in [*rows, perturbations.measure_perturbed_mask(outline, "mask_2", settings)]:
        assert row["note"] or np.isfinite([row[k] for k in ("df", "roughness", "solidity")]).all()
