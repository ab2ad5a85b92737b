"""The frames behind `lambda`: growth only, from a region without specks."""

import numpy as np
from scipy import ndimage

from gliomorph.autoencoder.network import Autoencoder
from gliomorph.autoencoder.trajectories import TumourEncoder
from gliomorph.imaging.volume import Volume
from gliomorph.pipeline.planning.variants import build_study_fits
from gliomorph.settings import Settings

SETTINGS = Settings().apply_overrides({"trajectories": {"frames": 6}})


def create_volume(with_speck):
    tissue = np.zeros((32, 32, 32), np.uint8)
    tissue[10:16, 11:16, 12:19] = 1
    tissue[27, 27, 3] = with_speck
    image = np.random.default_rng(0).normal(size=(32, 32, 32, 4)).astype(np.float32)
    return Volume.from_image(image, np.ones(tissue.shape, bool), tissue)


def test_steady_frames_by_default_equal_repeated_dilation():
    tumour = TumourEncoder(Autoencoder(32, 4), create_volume(False), "a", SETTINGS, steady=True)
    first, *later = tumour.generate_frames("morph")
    expected = [ndimage.binary_dilation(first, iterations=count) for count in (1, 2, 3)]
    assert np.array_equal(later, expected)


def test_steady_twins_without_shrinkage_end_at_last_grown_frame(monkeypatch):
    tumour = TumourEncoder(Autoencoder(32, 4), create_volume(False), "a", SETTINGS, steady=True)
    monkeypatch.setattr(tumour, "encode_frames", np.array)
    first, last = tumour.encode_twins()
    assert np.array_equal(last, [ndimage.binary_dilation(twin, iterations=3) for twin in first])


def test_generate_frames_with_speck_changes_only_paper_frames():
    network = Autoencoder(32, 4)
    for steady in (True, False):
        clean, specked = (
            TumourEncoder(
                network, create_volume(with_speck), "a", SETTINGS, steady
            ).generate_frames("morph")
            for with_speck in (False, True)
        )
        assert np.array_equal(clean, specked) == steady


def test_study_fits_max_epochs_limits_only_steady_fits():
    def get_epochs(changes):
        fits = build_study_fits(Settings().apply_overrides(changes))
        return [fits[name].settings.ode.epochs for name in ("steady", "holdout", "morph")]

    assert get_epochs({}) == [100, 100, 900]
    assert get_epochs({"ode": {"epochs": 10}}) == [10, 10, 10]
