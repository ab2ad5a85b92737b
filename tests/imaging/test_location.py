"""Location in the atlas, and first-order intensities."""

import nibabel as nib
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.scan import Scan
from gliomorph.imaging import atlas
from gliomorph.imaging.intensity_features import INTENSITY_COLUMNS, measure_intensities
from gliomorph.imaging.location import measure_location
from gliomorph.imaging.volume import Volume
from gliomorph.settings.inputs import LabelSettings


def create_ball(centre, radius=6, code=1):
    offsets = np.ogrid[
        tuple(slice(-c, n - c) for c, n in zip(centre, atlas.ATLAS_SHAPE, strict=True))
    ]
    return (sum(offset**2 for offset in offsets) <= radius**2).astype(np.uint8) * code


def get_brain_point(*fractions):
    """Return the voxel at `fractions` of the brain's extent to the right, front and top."""
    points = np.nonzero(atlas.load_brain_mask())
    return [round(p.min() + f * np.ptp(p)) for p, f in zip(points, fractions, strict=True)]


@pytest.mark.parametrize(
    ("fractions", "side", "lobe"),
    [
        ((0.33, 0.85, 0.62), "left", "frontal"),
        ((0.72, 0.28, 0.80), "right", "parietal"),
        ((0.14, 0.55, 0.33), "left", "temporal"),
        ((0.62, 0.08, 0.48), "right", "occipital"),
        ((0.30, 0.25, 0.17), "left", "cerebellum"),
    ],
)
def test_measure_location_ball_at_anatomical_position_gives_its_lobe(fractions, side, lobe):
    actual = measure_location(create_ball(get_brain_point(*fractions)), atlas.ATLAS_AFFINE)
    assert (actual["side"], actual["lobe"], actual["crosses_midline"]) == (side, lobe, "no")


@pytest.mark.parametrize("axis_codes", ["RAS", "LPS", "SLA", "PIR"])
def test_measure_location_any_file_orientation_gives_same_side(tmp_path, axis_codes):
    image = nib.Nifti1Image(create_ball(get_brain_point(0.33, 0.85, 0.62)), atlas.ATLAS_AFFINE)
    orientations = map(nib.orientations.axcodes2ornt, ("RAS", axis_codes))
    path = tmp_path / "mask.nii"
    image.as_reoriented(nib.orientations.ornt_transform(*orientations)).to_filename(path)
    scan = read_scan(Scan("a", "a", {"mask": str(path)}, LabelSettings(enhancing=1)))
    assert measure_location(scan.tissue, scan.affine)["side"] == "left"


def test_measure_location_ventricle_distance_equals_brute_force():
    ball = create_ball(get_brain_point(0.72, 0.28, 0.80), radius=4)
    expected = cdist(np.argwhere(ball), np.argwhere(atlas.load_ventricles())).min()
    assert measure_location(ball, atlas.ATLAS_AFFINE)["ventricle_distance_mm"] == expected > 0


def test_measure_location_central_oedema_crosses_midline_and_reaches_ventricles():
    actual = measure_location(
        create_ball(get_brain_point(0.5, 0.6, 0.6), 15, 4), atlas.ATLAS_AFFINE
    )
    assert (actual["crosses_midline"], actual["ventricle_distance_mm"]) == ("yes", 0)
    assert "whole tumour" in actual["note"]


@pytest.mark.parametrize(
    ("centre", "affine"), [((90, 160, 90), np.eye(4)), ((10, 10, 10), atlas.ATLAS_AFFINE)]
)
def test_measure_location_outside_atlas_space_gives_only_a_reason(centre, affine):
    assert list(measure_location(create_ball(centre), affine)) == ["note"]


def test_measure_intensities_random_volume_equals_scipy():
    rng = np.random.default_rng(0)
    image = rng.gamma(2, size=(8, 8, 8, 4)).astype(np.float16).astype(float)
    brain, tissue = rng.random((8, 8, 8)) < 0.9, rng.choice([0, 1, 2], (8, 8, 8)).astype(np.uint8)
    actual = measure_intensities(Volume.from_image(image, brain, tissue))
    values = image[brain & (tissue == 2), 3]
    expected = [values.mean(), values.std(), stats.skew(values), *np.quantile(values, [0.1, 0.9])]
    names = [name for name in INTENSITY_COLUMNS if name.startswith("necrosis_flair_")]
    assert [actual[name] for name in names] == pytest.approx(expected)
    assert set(actual) == {name for name in INTENSITY_COLUMNS if not name.startswith("oedema")}
