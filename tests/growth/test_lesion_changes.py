"""Alignment, tracking and spatial change, against planted geometry and brute force."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.cohort.tissue import REGIONS
from gliomorph.core.tables import read_table
from gliomorph.growth.patient_changes import (
    ALIGNMENT_COLUMNS,
    CHANGE_COLUMNS,
    SpatialResults,
    track_patient,
)
from gliomorph.growth.spatial_change import ChangeCode, measure_boundary_shift
from gliomorph.growth.visit_alignment import VisitScan, align_visits
from gliomorph.readers.images.image import Image
from gliomorph.report.lesions import build_patient_block, build_section
from gliomorph.report.study_results import StudyResults
from gliomorph.settings import Settings
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.statistics.follow_up.spatial_columns import join_spatial_changes
from gliomorph.statistics.follow_up.visit_changes import analyse_visits
from helpers import run_snakemake

SHAPE = (90, 34, 34)
MAIN = (18, 12)  # The x and the radius, in mm, of a ball of 7.2 ml.


def create_balls(*balls):
    x, y, z = np.ogrid[: SHAPE[0], -17:17, -17:17]
    mask = np.zeros(SHAPE, np.uint8)
    for centre, radius in balls:
        mask |= (x - centre) ** 2 + y**2 + z**2 <= radius**2
    return mask


def create_visit(tissue, affine=None, subject="V", **fields):
    image = Image(tissue, np.eye(4) if affine is None else affine)
    return VisitScan(subject, image, frozenset(REGIONS), **fields)


def track_visits(*visits):
    visits = [
        replace(
            visit if isinstance(visit, VisitScan) else create_visit(visit), subject=f"V{number}"
        )
        for number, visit in enumerate(visits, 1)
    ]
    results = SpatialResults()
    track_patient(visits, Settings(), results)
    return results


def list_statuses(results, subject):
    return [(r.get("lesion"), r["status"]) for r in results.lesions if r["subject"] == subject]


def get_change(results, subject="V2", region="enhancing"):
    [row] = [r for r in results.changes if (r["subject"], r["region"]) == (subject, region)]
    return row


def analyse_masks(masks, **settings):
    """Return the enhancing rows of `follow_up.tsv` for `masks`, 90 days apart."""
    results, numbers = track_visits(*masks), np.arange(1, len(masks) + 1)
    visits = pd.DataFrame(
        {"subject": [f"V{number}" for number in numbers], "visit": numbers, "day": 90 * numbers}
    ).assign(patient="P", region="enhancing", operated=None, rating=None)
    visits["volume_ml"] = [np.count_nonzero(mask & 1) / 1000 for mask in masks]
    alignments = pd.DataFrame(results.alignments, columns=ALIGNMENT_COLUMNS)
    alignments["note"] = alignments["note"].where(alignments["note"] != "")
    changes = pd.DataFrame(results.changes, columns=CHANGE_COLUMNS)
    visits = join_spatial_changes(visits, alignments, changes)
    return analyse_visits(visits, FollowUpSettings(**({"surgery": "never"} | settings)))


@pytest.mark.parametrize("seed", range(5))
def test_track_patient_random_masks_match_brute_force_counts_and_distances(seed):
    rng = np.random.default_rng(seed)
    zooms, common = rng.uniform(1, 4, 3).round(1), rng.standard_normal((14, 12, 10))
    fields = [ndimage.gaussian_filter(common + rng.normal(0, 0.7, common.shape), 1) for _ in "abc"]
    tissues = [np.array([0, 4, 1, 2], np.uint8)[np.digitize(f, [0.1, 0.2, 0.3])] for f in fields]
    results = track_visits(*(create_visit(tissue, np.diag([*zooms, 1])) for tissue in tissues))
    voxel_ml = zooms.prod() / 1000
    for region, bits in REGIONS.items():
        first, earlier, later = (set(map(tuple, np.argwhere(t & bits))) for t in tissues)
        distances = cdist([*(later - earlier)] * zooms, [*earlier] * zooms).min(axis=1)
        expected = {
            "gained_ml": len(later - earlier) * voxel_ml,
            "lost_ml": len(earlier - later) * voxel_ml,
            "outside_first_ml": len(later - first) * voxel_ml,
            "gained_distance_mm": np.median(distances),
            "gained_max_distance_mm": distances.max(),
        }
        actual = get_change(results, "V3", region)
        assert {name: actual[name] for name in expected} == pytest.approx(expected)
    totals = pd.DataFrame(results.lesions).groupby("subject")["volume_ml"].sum()
    assert list(totals) == pytest.approx([np.count_nonzero(t & 1) * voxel_ml for t in tissues])


def test_track_patient_planted_history_gives_each_status():
    results = track_visits(
        create_balls(MAIN, (42, 6), (62, 5), (80, 4)),
        create_balls((18, 13), (42, 5), (62, 5)),
        create_balls((18, 13), (35, 8), (62, 5), (80, 4), (88, 1)),
        create_balls((18, 9), (38, 5), (62, 2), (80, 4)),
    )
    assert [list_statuses(results, f"V{number}") for number in range(1, 5)] == [
        [(1, "first"), (2, "first"), (3, "first"), (4, "first")],
        [(1, "grown"), (2, "shrunk"), (3, "unchanged"), (4, "gone")],
        [(1, "merged"), (3, "unchanged"), (5, "new"), (None, "fragments")],
        [(1, "split"), (6, "split"), (5, "unchanged"), (3, "shrunk")],
    ]
    [merged] = [row for row in results.lesions if row["status"] == "merged"]
    assert merged["parents"] == "1 2"
    assert (results.lesions[1]["x_mm"], results.lesions[1]["y_mm"]) == (42, 17)


@pytest.mark.parametrize("necrosis_code", [0, 2])
def test_track_patient_rim_inside_former_necrosis_is_not_new(necrosis_code):
    earlier, later = (
        np.where(create_balls((18, radius - 2)), necrosis_code, create_balls((18, radius)))
        for radius in (15, 9)
    )
    results = track_visits(*(create_visit(t, is_in_atlas_space=True) for t in (earlier, later)))
    assert list_statuses(results, "V2") == [(1, "shrunk")]
    assert get_change(results)["boundary_shift_mm"] == pytest.approx(-6, abs=0.5)


@pytest.mark.parametrize(("centre", "expected"), [(64, "unchanged"), (70, "new")])
def test_track_patient_lesion_without_overlap_is_linked_within_2_mm(centre, expected):
    results = track_visits(create_balls(MAIN, (56, 3)), create_balls(MAIN, (centre, 3)))
    assert list_statuses(results, "V2")[1][1] == expected


def test_track_patient_satellite_displaced_with_tumour_is_not_new():
    results = track_visits(create_balls((18, 14), (60, 4)), create_balls((30, 12), (72, 4)))
    assert results.alignments[0]["suspected_shift_mm"] >= 10
    assert list_statuses(results, "V2") == [(1, "shrunk"), (2, "unchanged")]


@pytest.mark.parametrize("zooms", [(1, 1, 1), (0.5, 0.5, 2)])
def test_measure_boundary_shift_concentric_balls_returns_radius_difference(zooms):
    axes = np.meshgrid(*(np.arange(-20, 20, zoom) for zoom in zooms), indexing="ij")
    small, large = (np.linalg.norm(axes, axis=0) < radius for radius in (12, 17))
    actual = measure_boundary_shift(small, large, np.array(zooms))
    assert actual == pytest.approx(5, abs=0.5)
    assert measure_boundary_shift(large, small, np.array(zooms)) == pytest.approx(-actual)
    assert measure_boundary_shift(small, small, np.array(zooms)) == 0


def test_track_patient_slice_shows_new_lesion_from_another_level():
    later = create_balls((18, 14)) | np.roll(create_balls((70, 6)), 9, axis=2)
    slices = track_visits(create_balls(MAIN), later, create_balls(), create_balls()).slices
    assert set(slices) == {"of_V2", "of_V3"}
    areas_mm2 = np.bincount(slices["of_V2"].ravel()) * 1.5**2
    assert areas_mm2[ChangeCode.NEW_LESION] == pytest.approx(np.pi * 6**2, rel=0.1)
    assert areas_mm2[ChangeCode.GAINED] == pytest.approx(np.pi * (14**2 - 12**2), rel=0.1)
    assert set(np.unique(slices["of_V3"])) == {0, ChangeCode.LOST}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (create_visit(create_balls((18, 15))), "shared_grid"),
        (create_visit(create_balls((22, 16))), "shared_grid"),  # Growth to one side.
        (create_visit(create_balls()), "shared_grid"),
        (create_visit(create_balls((26, 12))), "masks_shifted"),
        (create_visit(create_balls((60, 15))), "masks_disjoint"),
        (create_visit(create_balls(MAIN), from_matvec(np.eye(3), [4, 0, 0])), "grids_differ"),
        (create_visit(create_balls(MAIN)[:-1]), "grids_differ"),
    ],
)
def test_align_visits_masks_alone_need_one_grid_and_a_common_lesion(later, expected):
    alignment = align_visits(create_visit(create_balls(MAIN)), later, FollowUpSettings())
    assert alignment.status == expected
    assert alignment.is_aligned == (expected == "shared_grid") == (not alignment.note)


def test_align_visits_assumed_alignment_still_needs_field_of_view():
    earlier, settings = create_visit(create_balls(MAIN)[:50]), FollowUpSettings(alignment="assume")
    for balls, expected in (([MAIN], "assumed"), ([MAIN, (70, 7)], "out_of_view")):
        assert (
            align_visits(earlier, create_visit(create_balls(*balls)), settings).status == expected
        )


@pytest.mark.slow
def test_track_patient_moved_head_is_registered_and_other_head_is_refused():
    def create_imaged_visit(number, affine):
        volumes = generate_phantom(number, 3.0, 0)
        image = Image(volumes["t1ce"].astype(np.float32), affine)
        return create_visit((volumes["seg"] > 0).view(np.uint8), affine, images={"t1ce": image})

    grid = np.diag([3.0, 3, 3, 1])
    motion = from_matvec(Rotation.from_rotvec([0.1, -0.05, 0.15]).as_matrix(), [14, -20, 6])
    results = track_visits(
        create_imaged_visit(1, grid),
        create_imaged_visit(1, motion @ grid),
        create_imaged_visit(2, grid),
    )
    assert [r["alignment"] for r in results.alignments] == ["registered", "registration_failed"]
    transform = np.array(results.alignments[0]["transform"].split(), float).reshape(4, 4)
    np.testing.assert_allclose((transform @ motion)[:3, :3], np.eye(3), atol=0.01)
    assert get_change(results)["gained_ml"] == get_change(results)["lost_ml"] == 0
    assert list_statuses(results, "V3") == [(2, "untracked")]


@pytest.mark.slow
def test_align_visits_nearly_symmetric_mirrored_image_is_refused():
    rng, shape = np.random.default_rng(0), (36, 44, 34)
    symmetric, asymmetric = ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 1, 1, 1))
    brain = np.linalg.norm(np.indices(shape).T / (np.array(shape) - 1) - 0.5, axis=-1).T < 0.42
    values = (1 + symmetric + symmetric[::-1] + 1.3 * asymmetric) * brain
    earlier, later = (
        create_visit(np.zeros(shape, np.uint8), images={"t1": Image(v, np.diag([3.0, 3, 3, 1]))})
        for v in (values, values[::-1])
    )
    assert align_visits(earlier, later, FollowUpSettings()).status == "mirrored"


@pytest.mark.parametrize(
    ("radii", "settings", "expected"),
    [
        ([0, 7], {}, ["progression"]),
        ([0, 4], {}, ["stable"]),
        ([0, 4, 6, 6, 0], {}, ["stable", "progression", "progression", "stable"]),
        ([4, 6], {}, ["stable"]),
        ([1, 6], {}, ["progression"]),
        ([0, 7, 7], {"baseline_visit": 2}, ["", "stable"]),
        ([0, 7, 7], {"surgery": {"P": 100}}, ["", "stable"]),
    ],
)
def test_analyse_visits_measurable_lesion_after_baseline_is_progression(radii, settings, expected):
    masks = [create_balls(MAIN, *[(70, radius)] * (radius > 0)) for radius in radii]
    assert list(analyse_masks(masks, **settings)["response"][1:].fillna("")) == expected


def test_analyse_visits_new_lesion_at_possible_surgery_has_no_class():
    later = create_balls((18, 6), (70, 6))
    table = analyse_masks([create_balls(MAIN), later, later], surgery="unknown")
    assert table["response"].isna().all()
    assert "new measurable lesion: 0.925 ml" in table["note"][1]
    assert np.isnan(table["boundary_mm_per_month"][1])


def test_analyse_visits_unaligned_masks_have_reason_and_no_spatial_result():
    table = analyse_masks([create_balls(MAIN), create_balls((60, 12)), create_balls((60, 15))])
    assert list(table["response"][1:]) == ["stable", "progression"]
    assert table.loc[1, ["gained_ml", "lost_ml", "new_lesion_ml"]].isna().all()
    assert "no spatial result, because a shift of 42 mm" in table["note"][1]
    assert table["boundary_mm_per_month"][2] == pytest.approx(1, abs=0.15)
    assert table["outside_first_ml"].isna().all()


def test_analyse_visits_single_valid_mask_has_no_spatial_result():
    table = analyse_masks([create_balls(MAIN)])
    assert table["gained_ml"].isna().all()
    assert list(table["note"]) == ["first visit"]


def test_report_new_lesion_and_unaligned_interval_are_both_stated():
    masks = [create_balls(MAIN), create_balls(MAIN, (70, 7)), create_balls(MAIN)[:-1]]
    lesions = pd.DataFrame(track_visits(*masks).lesions).assign(patient="P")
    lesions["visit"] = lesions["subject"].str[1].astype(int)
    follow_up = analyse_masks(masks)
    study = StudyResults({"follow_up": follow_up, "lesions": lesions}, Settings())
    section, block = build_section(study), build_patient_block(study, "P")
    assert "in 1 of 1 interval" in section.headline
    assert "1 interval whose visits could not be aligned" in section.cautions[0]
    assert section.tables[0].rows[0][:4] == ["V2", "1.42", "0", "1.42"]
    assert block.table.rows[1] == ["2", "", "1.4 ml, new", ""]
    assert block.paragraphs == ["Visit 3 could not be aligned with the previous one."]
    assert build_patient_block(study, "other") is None


@pytest.mark.slow
def test_workflow_new_lesion_gives_progression_lesion_rows_and_change_map(tmp_path):
    masks = {"01": create_balls(MAIN), "02": create_balls(MAIN, (70, 7))}
    affine, lines = np.diag([-1.0, 1, 1, 1]), ["subject,patient,day,mask"]
    for index, (subject, mask) in enumerate(masks.items()):
        nib.Nifti1Image(mask, affine).to_filename(tmp_path / f"{subject}.nii.gz")
        lines.append(f"{subject},P,{90 * index},{subject}.nii.gz")
    (tmp_path / "sheet.csv").write_text("\n".join(lines))
    config = [f"data={tmp_path}/sheet.csv", "labels={enhancing: 1}"]
    run_snakemake(tmp_path, "results/tables/follow_up.tsv", "change_maps", config=config)
    table = read_table(tmp_path / "results/tables/follow_up.tsv").query("region == 'enhancing'")
    new_lesion = create_balls((70, 7))
    assert table["response"].iloc[1] == "progression"
    assert table["new_lesion_ml"].iloc[1] == pytest.approx(new_lesion.sum() / 1000)
    lesions = read_table(tmp_path / "results/tables/lesions.tsv")
    assert list(lesions["status"]) == ["first", "unchanged", "new"]
    assert list(lesions["x_mm"]) == [-18, -18, -70]
    exported = nib.load(tmp_path / "results/exports/02/change_map.nii.gz")
    expected = nib.as_closest_canonical(nib.Nifti1Image(masks["01"] + 4 * new_lesion, affine))
    np.testing.assert_array_equal(exported.dataobj, expected.dataobj)
    np.testing.assert_allclose(exported.affine, expected.affine)
