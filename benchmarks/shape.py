"""A mask's fractal dimension."""

import numpy as np

from benchmarks import plain
from benchmarks.timing import SETTINGS, Result, time_call
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.imaging.volume import Volume
from gliomorph.shape.box_counting import compute_fractal_dimensions


def benchmark_box_counting(volumes: list[Volume]) -> Result:
    """Return the benchmark row of box counting. Ours also computes the offset-averaged DF."""
    masks = [extract_region_mask(volume.tissue, "enhancing") for volume in volumes]
    plain_s, expected = time_call(lambda: [plain.compute_fractal_dimension(mask) for mask in masks])
    ours_s, actual = time_call(
        lambda: [compute_fractal_dimensions(m, SETTINGS.shape.box_sizes)["df_paper"] for m in masks]
    )
    difference = float(np.abs(np.subtract(actual, expected)).max())
    return {
        "unit": "CPU s per mask",
        "plain_s": plain_s / len(masks),
        "tuned_s": plain_s / len(masks),  # It has no switches.
        "ours_s": ours_s / len(masks),
        "ratio": plain_s / ours_s,
        "agree": difference < 1e-9,
        "difference": difference,
    }
