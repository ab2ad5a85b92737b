"""Section 2.2: the analysis grid, N4 and z-scores."""

from collections.abc import Callable

import numpy as np

from gliomorph.cohort.checks.scan_loading import LoadedScan
from gliomorph.core.arrays import Array, Mask, extract_cube, find_bounding_box
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.core.lattice import resample_linear, resample_nearest
from gliomorph.imaging.n4 import remove_bias
from gliomorph.imaging.volume import Volume
from gliomorph.settings.model import PreprocessSettings


def _select_n4_function(
    settings: PreprocessSettings,
) -> Callable[[Array, Mask, float, float], Array]:
    """Return the N4 implementation that `settings.n4_fit` selects."""
    if settings.n4_fit == "full":
        return remove_bias
    from gliomorph.imaging.n4_short import remove_bias_short  # ITK is slow to import.

    return remove_bias_short


def preprocess_scan(scan: LoadedScan, settings: PreprocessSettings) -> tuple[Volume, list[Flag]]:
    """Resample, bias-correct and z-score a scan that has images.

    Returns the volume, centred on the brain, and a flag if the grid crops over 1% of the brain.
    """
    assert scan.brain is not None
    spacing, size = settings.spacing_mm, settings.grid
    whole_brain = resample_nearest(scan.brain, scan.zooms, spacing)
    box = find_bounding_box(whole_brain)
    start = np.array([(side.start + side.stop - size) // 2 for side in box])
    brain, corner = extract_cube(whole_brain, start, size), [side.start for side in box]
    channels = []
    for values, normalised in zip(scan.images, scan.normalised, strict=True):
        image = resample_linear(values, scan.brain, scan.zooms, spacing, box)
        if settings.n4 and not normalised:
            image = _select_n4_function(settings)(
                image, whole_brain[box], spacing, settings.n4_spacing_mm
            )
        brain_values = extract_cube(image, start - corner, size)[brain].astype(np.float64)
        channels.append((brain_values - brain_values.mean()) / brain_values.std())

    tissue = np.zeros_like(brain, np.uint8)
    if scan.tissue is not None:
        tissue = extract_cube(scan.resample_tissue(spacing), start, size)
    flags = []
    if (cropped_fraction := 1 - brain.sum() / whole_brain.sum()) > 0.01:
        text = f"{cropped_fraction:.0%} of the brain lies outside the {size * spacing:g} mm window"
        flags.append(Flag(FlagKind.BRAIN_CROPPED, text))
    return Volume(brain, np.stack(channels, axis=1).astype(np.float16), tissue), flags
