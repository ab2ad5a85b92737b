"""Preparation of raw scans with planted motion, and each cause that stops a subject."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from benchmarks.motion import add_skull
from gliomorph.core.errors import InputError
from gliomorph.imaging.atlas import ATLAS_AFFINE, load_brain_mask
from gliomorph.imaging.mask_alignment import select_mask_sequence, shares_slice_planes
from gliomorph.imaging.overlays import TISSUE_COLOURS, draw_overlays
from gliomorph.imaging.preparation import prepare_scan, validate_slices
from gliomorph.imaging.preparation_limits import evaluate_metrics
from gliomorph.imaging.registration import measure_displacement
from gliomorph.imaging.resampling import get_voxel_centres
from gliomorph.readers.images.image import Image
from imaging.raw_scan_factories import (
    MOTIONS,
    TUMOUR_CENTRE,
    acquire_image,
    acquire_sequences,
    build_motion,
)


@pytest.fixture(scope="module")
def images():
    return acquire_sequences()


@pytest.fixture(scope="module")
def prepared(images):
    return prepare_scan(images, acquire_image("mask", MOTIONS["flair"]))


def test_prepare_scan_moved_sequences_return_to_atlas_position(prepared):
    points = get_voxel_centres(load_brain_mask(), ATLAS_AFFINE)[:, ::500]
    residuals = [np.linalg.solve(MOTIONS[name], prepared.transforms[name]) for name in MOTIONS]
    assert max(measure_displacement(*pair, points) for pair in combinations(residuals, 2)) < 0.5
    assert measure_displacement(residuals[0], np.eye(4), points) < 1
    assert evaluate_metrics(prepared.metrics, prepared.has_matching_mask_header) == ([], [])
    assert not any(values[~prepared.brain].any() for values in prepared.images.values())


def test_prepare_scan_mask_on_shared_grid_follows_sequence_it_was_drawn_on(prepared):
    assert prepared.mask_sequence == "flair"
    points = get_voxel_centres(prepared.tissue > 0, ATLAS_AFFINE)
    assert np.linalg.norm(points.mean(axis=1) - TUMOUR_CENTRE) < 1
    assert points.shape[1] == pytest.approx(4 / 3 * np.pi * 21**3 * 1.2 * 0.9, rel=0.03)


def test_overlays_show_each_tissue_and_nothing_outside_brain(prepared):
    expected = np.asarray(draw_overlays(prepared.images, prepared.brain, prepared.tissue))
    assert all((expected == colour).all(axis=-1).any() for colour in TISSUE_COLOURS.values())
    unstripped = {name: values + 900 * ~prepared.brain for name, values in prepared.images.items()}
    np.testing.assert_array_equal(
        draw_overlays(unstripped, prepared.brain, prepared.tissue), expected
    )


def test_prepare_scan_brain_mask_with_face_removes_face(images):
    head = add_skull(images["t1ce"])
    head.values[35:65, 100:, :12] = 5000
    result = prepare_scan(images | {"t1ce": head}, brain=Image(head.values > 0, head.affine))
    assert result.brain_method == "brain_mask"
    assert result.images["t1ce"].max() < 1300


def test_prepare_scan_inverted_and_truncated_sequences_stop_with_each_cause(images):
    t2, flair = images["t2"], images["flair"]
    broken = {
        "t2": Image(t2.values[..., ::-1], t2.affine),
        "flair": Image(flair.values[..., :28], flair.affine),
    }
    failures, _ = evaluate_metrics(prepare_scan(images | broken).metrics)
    assert any("registration of T2 failed" in failure for failure in failures)
    assert any("FLAIR does not cover the brain" in failure for failure in failures)
    assert not any("T1" in failure for failure in failures)


@pytest.mark.parametrize(("shift_mm", "failure_count"), [(0.9, 0), (-30, 1)])
def test_mask_on_other_slices_stops_only_if_it_misses_lesion(images, shift_mm, failure_count):
    transforms = {name: m @ np.linalg.inv(MOTIONS["t1ce"]) for name, m in MOTIONS.items()}
    mask, t1ce = acquire_image("mask", MOTIONS["t1ce"]), images["t1ce"]
    mask = Image(mask.values, build_motion(shift_mm=(shift_mm, shift_mm, 1)) @ mask.affine)
    brain = Image(t1ce.values > 50, t1ce.affine)
    _, contrast, has_matching_header = select_mask_sequence(mask, images, transforms, brain)
    failures, warnings = evaluate_metrics({"mask_contrast": contrast}, has_matching_header)
    assert len(failures) == failure_count
    assert any("header matches no sequence" in warning for warning in warnings)


def test_select_mask_sequence_dicom_uids_choose_series_or_stop(images):
    images = {name: replace(i, frame_uid="1.1", series_uid=name) for name, i in images.items()}
    mask = replace(acquire_image("mask", MOTIONS["t1ce"]), frame_uid="1.1", series_uid="t2")
    arguments = images, dict.fromkeys(images, np.eye(4)), Image(mask.values > 0, mask.affine)
    assert select_mask_sequence(mask, *arguments)[::2] == ("t2", True)
    assert not select_mask_sequence(replace(mask, series_uid="other"), *arguments)[2]
    with pytest.raises(InputError, match="belongs to another series"):
        select_mask_sequence(replace(mask, frame_uid="1.2"), *arguments)


def test_prepare_scan_identical_sequences_raises(images):
    with pytest.raises(InputError, match="t1 and t1ce are identical"):
        prepare_scan(images | {"t1": images["t1ce"]})


def test_shares_slice_planes_finer_cropped_grid_true_and_tilted_grid_false(images):
    image = images["t1ce"]
    to_image = np.array([[0.5, 0, 0, 7.3], [0, 0.5, 0, 2.1], [0, 0, 1, 5], [0, 0, 0, 1]])
    mask = Image(np.ones((60, 60, 9)), image.affine @ to_image)
    assert shares_slice_planes(mask, image)
    assert not shares_slice_planes(Image(mask.values, build_motion((3, 0, 0)) @ mask.affine), image)


def test_validate_slices_blank_slice_in_head_raises(images):
    values = images["t2"].values.copy()
    validate_slices(Image(values, images["t2"].affine), "t2")
    values[..., 25] = 0
    with pytest.raises(InputError, match="t2 is missing 1 of its 48 slices"):
        validate_slices(Image(values, images["t2"].affine), "t2")
