"""Our N4 against ITK's."""

import numpy as np
import pytest
import SimpleITK as sitk

from gliomorph.cohort.synthetic.phantoms import (
    create_grid_points,
    generate_phantom,
    sample_random_field,
)
from gliomorph.imaging.n4 import MARGIN_MM, evaluate_log_field, fit_log_field, remove_bias
from gliomorph.imaging.n4_short import remove_bias_short


@pytest.mark.parametrize(("number", "channel"), [(1, "t1"), (2, "t1ce"), (3, "t2"), (4, "flair")])
def test_fit_log_field_on_phantom_equals_itk_default(number, channel):
    image = generate_phantom(number, 7.0, 0)[channel].astype(np.float32)
    n4, itk_image = sitk.N4BiasFieldCorrectionImageFilter(), sitk.GetImageFromArray(image)
    n4.SetNumberOfThreads(1)
    n4.Execute(itk_image, itk_image > 0)
    expected = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(itk_image))[image > 0]
    positions = [np.linspace(0, 1, length) for length in image.shape]
    actual = evaluate_log_field(fit_log_field(image, image > 0, positions), positions)[image > 0]
    assert expected.std() > 0.02
    np.testing.assert_allclose(actual, expected, atol=5e-4)


@pytest.mark.parametrize("value", [7, -1])
def test_remove_bias_constant_image_is_unchanged(value):
    image = np.full((9, 9, 9), value, np.float32)
    assert np.array_equal(remove_bias(image, image != 0, 3, 6), image)


def test_remove_bias_short_upsampled_field_equals_itk(monkeypatch):
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    monkeypatch.setattr(sitk, "N4BiasFieldCorrectionImageFilter", lambda: n4)
    points = create_grid_points([31, 40, 26], 4)
    image = 500 * np.exp(0.2 * sample_random_field(points, 150, np.random.default_rng(1), 4))
    actual_field = np.log(image / remove_bias_short(image, image > 0, 4, 8))
    margin = round(MARGIN_MM / 4)
    full_field = n4.GetLogBiasFieldAsImage(sitk.GetImageFromArray(np.pad(image, margin)))
    expected = sitk.GetArrayFromImage(full_field)[(slice(margin, -margin),) * 3]
    assert expected.std() > 0.05
    np.testing.assert_allclose(actual_field, expected, atol=2e-4)
