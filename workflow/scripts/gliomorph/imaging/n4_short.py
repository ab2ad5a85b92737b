"""`n4_fit: short`, which models of format 1 were made with: ITK's N4, with fewer iterations."""

import numpy as np
import SimpleITK as sitk

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.imaging.n4 import MARGIN_MM

ITERATIONS = [10, 10, 25, 50]  # Per level. The coarse levels converge quickly.
SPAN_COUNT = 2 ** (len(ITERATIONS) - 1)
SAMPLE_COUNT = 2 * SPAN_COUNT + 1


def _build_spline_basis(count: int) -> Array:
    """Return a basis of N4's cubic splines at `count` equally spaced voxels across the image."""
    x = np.linspace(0, 1, count)[:, None]
    return np.hstack(
        [x ** np.arange(3), np.maximum(x - np.arange(SPAN_COUNT) / SPAN_COUNT, 0) ** 3]
    )


def remove_bias_short(image: Array, brain: Mask, spacing_mm: float, fit_spacing_mm: float) -> Array:
    """Return `image` divided by the bias field that ITK fits to `brain` at `fit_spacing_mm`."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # N4's result varies with the number.
    box, margin = find_bounding_box(brain), round(MARGIN_MM / spacing_mm)
    full = sitk.GetImageFromArray(np.pad(image[box].astype(np.float32), margin))
    usable = sitk.GetImageFromArray(np.pad((brain & (image > 0))[box].astype(np.uint8), margin))
    shrink = [max(round(fit_spacing_mm / spacing_mm), 1)] * 3
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(ITERATIONS)
    n4.Execute(sitk.Shrink(full, shrink), sitk.Shrink(usable, shrink))
    # ITK evaluates the spline slowly. SAMPLES³ values determine it, and upsample axis by axis.
    field = sitk.GetArrayFromImage(
        n4.GetLogBiasFieldAsImage(sitk.Image([SAMPLE_COUNT] * 3, sitk.sitkFloat32))
    )
    for length in full.GetSize()[::-1]:
        upsampling_matrix = _build_spline_basis(length)[margin:-margin] @ np.linalg.pinv(
            _build_spline_basis(SAMPLE_COUNT)
        )
        field = np.tensordot(field, upsampling_matrix.astype(np.float32), (0, 1))
    corrected = image.astype(np.float32)
    corrected[box] /= np.exp(field)
    return corrected
