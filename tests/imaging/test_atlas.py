import nibabel as nib
import numpy as np
import pytest

from gliomorph.imaging import atlas

PERMUTED = atlas.BRATS_AFFINE[:, [2, 0, 1, 3]]
SHIFTED = nib.affines.from_matvec(np.diag([-1, -1, 1]), [118, 103, -58])


@pytest.mark.parametrize(
    ("shape", "affine", "expected"),
    [
        ((240, 240, 155), atlas.ATLAS_AFFINE, True),
        ((240, 240, 155), atlas.BRATS_AFFINE, True),
        ((155, 240, 240), PERMUTED, True),
        ((240, 240, 155), PERMUTED, False),
        ((240, 240, 155), SHIFTED, False),
        ((240, 240, 155), np.eye(4), False),
        ((240, 240, 154), atlas.BRATS_AFFINE, False),
    ],
)
def test_is_on_atlas_grid_header_matches_only_brats_grid(shape, affine, expected):
    assert atlas.is_on_atlas_grid(shape, affine) is expected


def test_load_lobes_centroids_follow_ras_anatomy():
    lobes = atlas.load_lobes()
    assert np.array_equal(lobes > 0, atlas.load_brain_mask())
    centroids = {
        name: np.argwhere(lobes[::3, ::3, ::3] == index + 1).mean(axis=0) * 3
        for index, name in enumerate(atlas.LOBE_NAMES)
    }
    assert centroids["frontal"][1] > centroids["parietal"][1] > centroids["occipital"][1]
    assert centroids["parietal"][2] > centroids["temporal"][2] > centroids["cerebellum"][2]
    assert centroids["brainstem"][0] == pytest.approx(atlas.MIDLINE_INDEX - 0.5, abs=1)


def test_load_tissue_probabilities_t1_contrast_is_white_grey_csf():
    t1, (white, grey) = atlas.load_t1(), atlas.load_tissue_probabilities()
    assert t1[white > 0.9].mean() > t1[grey > 0.9].mean() > t1[atlas.load_ventricles()].mean()
