"""The standard measures, roughness, and the table of all regions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes, mesh_surface_area

from benchmarks import plain
from gliomorph.api import measure_mask
from gliomorph.cohort.checks.scan_loading import LoadedScan
from gliomorph.cohort.scan import Scan
from gliomorph.cohort.synthetic.phantoms import (
    PhantomLesion,
    compute_lesion_labels,
    create_grid_points,
)
from gliomorph.core.arrays import find_bounding_box
from gliomorph.core.measures import MEASURES
from gliomorph.core.tables import read_table
from gliomorph.settings import Settings
from gliomorph.shape import box_counting, surface
from gliomorph.shape.batch_partition import MAX_BATCH_SIZE, partition_scans
from gliomorph.shape.ibsi import compute_ibsi_measures
from gliomorph.shape.measures import DETAIL_COLUMNS, measure_regions, measure_shape
from gliomorph.statistics.regions import build_region_table, build_shape_table
from gliomorph.statistics.reliability.repeatability import estimate_absolute_icc
from helpers import BRATS_LABELS, count_planned_jobs, run_snakemake, save_nifti

# The digital phantom of the Image Biomarker Standardisation Initiative (CC BY 4.0), with its
# reference values and their tolerances.
IBSI_HOLES = [(0, 3, 2), (0, 3, 3), (1, 3, 2), (1, 3, 3), (2, 1, 2), (4, 1, 1)]
IBSI = {
    "mesh_volume_ml": (0.556, 0.004),
    "volume_ml": (0.592, 0.004),
    "surface_area_mm2": (388, 3),
    "surface_to_volume": (0.698, 0.004),
    "compactness_1": (0.0411, 0.0003),
    "compactness_2": (0.599, 0.004),
    "spherical_disproportion": (1.19, 0.01),
    "sphericity": (0.843, 0.005),
    "asphericity": (0.186, 0.001),
    "max_diameter_mm": (13.1, 0.1),
    "major_axis_mm": (11.4, 0.1),
    "minor_axis_mm": (9.31, 0.06),
    "least_axis_mm": (8.54, 0.05),
    "elongation": (0.816, 0.005),
    "flatness": (0.749, 0.005),
    "box_volume_density": (0.869, 0.005),
    "box_area_density": (0.866, 0.005),
    "ellipsoid_volume_density": (1.17, 0.01),
    "ellipsoid_area_density": (1.36, 0.01),
    "solidity": (0.961, 0.006),
    "hull_area_density": (1.03, 0.01),
}


def create_loaded_scan(tissue, zooms=(1, 1, 1), **fields):
    return LoadedScan(np.array(zooms, float), np.prod(zooms) / 1000, [], [], None, tissue, **fields)


def create_concentric_balls(necrosis=8, core=12, whole=16):
    """Concentric balls, as tissue codes."""
    radius = np.linalg.norm(create_grid_points([2 * whole + 4] * 3, 1), axis=-1)
    return np.select([radius < necrosis, radius < core, radius < whole], [2, 1, 4]).astype(np.uint8)


def test_measure_mask_ibsi_phantom_matches_reference_values():
    mask = np.ones((5, 4, 4), np.uint8)
    mask[tuple(np.transpose(IBSI_HOLES))] = 0
    row = measure_mask(mask, {"enhancing": 1}, np.diag([2, 2, 2, 1]))
    assert {name: row[name] for name in IBSI} == {
        name: pytest.approx(value, abs=tolerance) for name, (value, tolerance) in IBSI.items()
    }


@pytest.mark.parametrize("seed", range(30))
def test_compute_ibsi_measures_random_masks_match_explicit_mesh(seed):
    """From single voxels and flat regions to noise that has every kind of cube."""
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.choice([1, 2, 7, 20], 3)) < rng.choice([0.02, 0.5, 0.9])
    if seed % 3 == 0:
        mask = (
            compute_lesion_labels(create_grid_points([30] * 3, 2), PhantomLesion.from_rng(rng), rng)
            == 4
        )
    mask.flat[0] |= not mask.any()
    mask, zooms = mask[find_bounding_box(mask)], rng.uniform(0.4, 6, 3)
    actual = compute_ibsi_measures(np.asfortranarray(mask) if seed % 2 else mask, zooms)
    vertices, faces, _, _ = marching_cubes(np.pad(mask.T, 1), 0.5, spacing=zooms[::-1])
    volume, hull = abs(np.linalg.det(vertices[faces]).sum()) / 6, ConvexHull(vertices)
    points = np.argwhere(mask) * zooms
    singular_value = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[0]
    expected = {
        "mesh_volume_ml": volume / 1000,
        "surface_area_mm2": mesh_surface_area(vertices, faces),
        "solidity": volume / hull.volume,
        "max_diameter_mm": pdist(vertices[hull.vertices]).max(),
        "major_axis_mm": 4 * singular_value / np.sqrt(max(len(points) - 1, 1)),
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    assert np.isnan(actual["ellipsoid_volume_density"]) or min(mask.shape) > 1


def test_measure_shape_columns_match_registry():
    row = measure_shape(create_loaded_scan(create_concentric_balls()), Settings())[0]
    declared = {name for name, measure in MEASURES.items() if measure.requirement == "mask"}
    assert set(row) == {"region", *declared, *DETAIL_COLUMNS}
    assert set(compute_ibsi_measures(np.ones((3, 3, 3), bool), np.ones(3))) < declared
    assert all(np.isfinite(row[name]) for name in declared)


def test_measure_shape_known_solids_give_rim_regularity_and_lesions():
    row = measure_shape(create_loaded_scan(create_concentric_balls()), Settings())[0]
    assert row["rim_width_mm"] == pytest.approx(4, abs=0.1)
    tissue = np.zeros((60, 44, 44), np.uint8)
    tissue[2:42, 2:42, 2:42], tissue[9:30, 9:30, 9:30] = 1, 2
    row = measure_shape(create_loaded_scan(tissue), Settings())[0]
    assert row["surface_regularity"] == pytest.approx(np.sqrt(np.pi / 6), abs=0.02)  # A cube.
    tissue[42, 42, 42] = tissue[50:55, :5, :5] = tissue[58, 20, 20] = 1  # Attached, lesion, speck.
    row, main = measure_shape(create_loaded_scan(tissue), Settings())[0], 40**3 - 21**3 + 1
    assert (row["lesions"], row["fragments"]) == (2, 1)
    assert row["largest_share"] == pytest.approx(main / (main + 126))


@pytest.mark.parametrize("seed", range(6))
def test_measure_shape_cropping_preserves_df(seed):
    rng = np.random.default_rng(seed)
    tissue = np.pad(rng.integers(0, 2, (9, 12, 7), np.uint8), rng.integers(0, 40, (3, 2)))
    scan = create_loaded_scan(tissue, rng.uniform(0.8, 5, 3).round(2))
    row, whole = measure_shape(scan, Settings())[0], scan.resample_tissue(1.5) > 0
    assert row["df_paper"] == pytest.approx(plain.compute_fractal_dimension(whole))
    assert row["df"] == pytest.approx(
        box_counting.compute_fractal_dimensions(whole, (1, 2, 4, 8, 16, 32))["df"]
    )


@pytest.mark.parametrize(("radius", "zoom"), [*product((3, 10, 30), (1, 1.5))])
def test_compute_roughness_ball_returns_zero(radius, zoom):
    ball = (
        np.linalg.norm(create_grid_points([round(2 * radius / zoom) + 2] * 3, zoom), axis=-1)
        < radius
    )
    assert surface.compute_roughness(ball, np.full(3, zoom), 3) == pytest.approx(0, abs=0.003)


def test_compute_roughness_thick_slices_agree_with_thin():
    rng, points, rows = np.random.default_rng(2), create_grid_points([60] * 3, 1), []
    for index in range(16):
        lesion = PhantomLesion(rng.uniform(12, 17), 4, rng.uniform(0.2, 2.2))
        core = np.isin(compute_lesion_labels(points / 1.5, lesion, rng), (1, 4))  # Bumps of 1.6 cm.
        thick = core[:, :, index % 5 :: 5]
        rows.append(
            [
                surface.compute_roughness(m, np.array([1, 1, z]), 3)
                for m, z in ((core, 1), (thick, 5))
            ]
        )
    assert estimate_absolute_icc(*np.transpose(rows))["icc"] > 0.95


def test_roughness_from_voxels_reproduces_format_1_value():
    rng = np.random.default_rng(0)
    labels = compute_lesion_labels(create_grid_points([70] * 3, 1), PhantomLesion(18, 4, 1.5), rng)
    row = measure_mask(labels, BRATS_LABELS, np.eye(4), shape={"roughness_from": "voxels"})
    assert row["roughness"] == pytest.approx(0.203222547677855, rel=1e-6)


def build_region_tables(tissues, region="enhancing", **fields):
    settings = Settings(tumour={"region": region})
    rows = [
        {"subject": f"S{n}"} | row
        for n, tissue in enumerate(tissues)
        for row in measure_regions(create_loaded_scan(tissue, **fields), settings)
    ]
    measured = pd.DataFrame(rows)
    cohort = measured.loc[measured["region"] == region, ["subject", "status", "reason"]]
    cohort = cohort.assign(flags=None, flag_kinds=None).reset_index(drop=True)
    regions = build_region_table(cohort, measured, settings)
    return regions.set_index(["subject", "region"]), build_shape_table(regions, cohort, region)


def test_region_table_unlabelled_is_missing_and_empty_is_zero():
    regions, shape = build_region_tables(
        [create_concentric_balls(), create_concentric_balls() & 4], regions={"enhancing", "oedema"}
    )
    unknown = regions.loc[:, ["necrosis", "core", "whole"], :]
    assert (unknown["status"] == "unavailable").all()
    assert unknown["volume_ml"].isna().all()
    assert regions["rim_width_mm"].isna().all()
    assert regions.loc["S1", "enhancing"][["status", "volume_ml"]].tolist() == ["empty_region", 0]
    assert regions.loc["S1", "oedema"]["df"] == regions.loc["S0", "oedema"]["df"] > 1
    assert shape["volume_ml"].isna().tolist() == [False, True]


def test_region_table_tissue_absent_from_cohort_is_missing():
    core = create_concentric_balls(4, 7, 7)
    assert (
        build_region_tables([core, create_concentric_balls()])[0].loc["S0", "oedema"]["volume_ml"]
        == 0
    )
    regions, _ = build_region_tables([core, core])
    assert regions.loc["S0"]["volume_ml"].isna().tolist() == [False, False, True, False, True]
    assert "oedema" in regions.loc["S0", "whole"]["reason"]
    _, whole_shape = build_region_tables([core, core], "whole")
    assert whole_shape["df"].notna().all()
    assert whole_shape["flags"].str.contains("none of the 2 masks has oedema").all()
    assert build_region_tables([core & 1] * 2)[0].loc["S0", "necrosis"]["volume_ml"] == 0


def test_partition_scans_new_subject_changes_one_batch():
    scans = [Scan(f"S{n}", f"S{n}", {}) for n in range(200)]
    before = partition_scans([])
    for count in range(1, 201):
        after = partition_scans(scans[:count])
        changed = [batch for name, batch in after.items() if batch != before.get(name)]
        assert sum(map(len, changed)) <= MAX_BATCH_SIZE + 1
        assert sorted(s.subject for b in after.values() for s in b) == sorted(
            s.subject for s in scans[:count]
        )
        before = after
    assert len(before) <= 16


@pytest.mark.slow
def test_workflow_masks_only_writes_regions_and_repeatability(tmp_path):
    rng, lines = np.random.default_rng(0), ["subject,mask,mask_2"]
    for n in range(10):
        labels = compute_lesion_labels(
            create_grid_points([36] * 3, 2), PhantomLesion(10 + 1.5 * n, 6, 1), rng
        )
        labels[labels == 4] = 1 if n == 9 else 4
        save_nifti(tmp_path / f"{n}.nii", labels, np.diag([2, 2, 2, 1]))
        save_nifti(tmp_path / f"{n}b.nii", labels, np.diag([2, 2, 2.2, 1]))
        lines.append(f"0{n},{n}.nii,{f'{n}b.nii' * (n < 5)}")
    (tmp_path / "sheet.csv").write_text("\n".join(lines))
    config = [f"data={tmp_path}/sheet.csv", "labels={enhancing: 4, necrosis: 1, oedema: 2}"]
    target = "results/tables/repeatability.tsv"
    run_snakemake(tmp_path, target, config=config)
    regions = read_table(tmp_path / "results/regions.tsv").set_index(["region", "subject"])
    shape = read_table(tmp_path / "results/shape.tsv").set_index("subject")
    assert len(regions) == 50
    assert regions.loc["enhancing"]["df"].equals(shape["df"])
    assert shape["df"].isna().tolist() == [False] * 9 + [True]
    assert regions.loc["core"]["df"].notna().all()
    row = read_table(tmp_path / target).set_index(["measure", "test"]).loc["volume_ml", "mask_2"]
    assert (row["n"], row["within_sd"]) == (5, pytest.approx(np.log(1.1) / np.sqrt(2)))
    sds = read_table(tmp_path / "results/tables/uncertainty.tsv")["volume_ml_sd"]
    assert (sds > 0).tolist() == [True] * 9 + [False]
    save_nifti(tmp_path / "0b.nii", labels, np.diag([2, 2, 2, 1]))
    assert count_planned_jobs(tmp_path, target, config=config)["measure_shapes"] == 1


def test_region_table_with_speck_flags_only_the_affected_regions():
    tissue = np.pad(create_concentric_balls(), [(20, 0), (0, 0), (0, 0)])
    tissue[0, 0, 0] = 4
    regions, _ = build_region_tables([tissue])
    flagged = regions.loc["S0"].query("flag_kinds == 'small_components_excluded'")
    assert flagged["speck_count"].to_dict() == {"oedema": 1, "whole": 1}
