"""From a subject's files to its z-scored volume."""

from collections.abc import Callable
from functools import partial
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

from benchmarks import plain
from benchmarks.timing import (
    SETTINGS,
    Result,
    build_result_row,
    map_in_parallel,
    run_in_subprocess,
    time_call,
)
from gliomorph.cohort.checks.scan_loading import check_scan, read_scan
from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.cohort.synthetic.phantoms import create_grid_points, sample_random_field
from gliomorph.core.arrays import Array, create_rng, find_bounding_box
from gliomorph.core.lattice import resample_linear, resample_nearest
from gliomorph.imaging.n4 import remove_bias
from gliomorph.imaging.preprocess import preprocess_scan
from gliomorph.imaging.volume import Volume

SPACING, FIT_SPACING = SETTINGS.preprocess.spacing_mm, SETTINGS.preprocess.n4_spacing_mm
FIELD_COUNT = 2  # Planted in every channel of every scan.
MAX_EXCESS_BIAS = 0.003  # Residual bias above plain's, as a fraction of the intensity.


def _measure_planted_residuals(image: Array, correct_bias: Callable[[Array], Array]) -> list[float]:
    """Return the residual of each planted bias field after `correct_bias`.

    It is the SD of the log ratio of the corrected `image` with and without the field.
    """
    points, without_field, residuals = (
        create_grid_points(np.array(image.shape), 1),
        correct_bias(image),
        [],
    )
    for key in ((), *((index,) for index in range(1, FIELD_COUNT))):
        with_field = correct_bias(
            image * np.exp(0.15 * sample_random_field(points, 300, create_rng("field", *key), 4))
        )
        residuals.append(
            float(np.log(with_field[without_field > 0] / without_field[without_field > 0]).std())
        )
    return residuals


def _load_channels(scan: Scan) -> tuple[list[Array], float]:
    """Return the four channels of `scan` as nibabel reads them, and their voxel size."""
    files: list[Any] = [nib.load(scan.files[channel]) for channel in CHANNELS]
    return [file.get_fdata(dtype=np.float32) for file in files], float(
        files[0].header.get_zooms()[0]
    )


def measure_residual_bias(scan: Scan) -> list[list[float]]:
    """Return the residual bias [plain, ours] for each channel of `scan` and planted field."""
    loaded_scan, pairs = read_scan(scan), list[list[float]]()
    native_brain = loaded_scan.brain
    assert native_brain is not None
    brain = resample_nearest(native_brain, loaded_scan.zooms, SPACING)
    box = find_bounding_box(brain)

    def correct_with_our_n4(image: Array) -> Array:
        small = resample_linear(image, native_brain, loaded_scan.zooms, SPACING, box) * brain[box]
        return remove_bias(small, brain[box], SPACING, FIT_SPACING)

    for image in loaded_scan.images:
        both = (
            _measure_planted_residuals(image, f)
            for f in (partial(plain.remove_bias, brain=image > 0), correct_with_our_n4)
        )
        pairs += map(list, zip(*both, strict=True))
    return pairs


def time_plain_preprocessing(scan: Scan, shrink: int) -> Result:
    return {
        "seconds": time_call(lambda: plain.preprocess_channels(*_load_channels(scan), shrink))[0]
    }


def _time_decompression(scan: Scan) -> float:
    """Return the seconds to decompress each file of `scan` once.

    N4's arithmetic adds only a few milliseconds at the core's peak rate.
    """

    def decompress_files() -> None:
        for path in scan.files.values():
            with ImageOpener(path) as file:
                file.read()

    return time_call(decompress_files)[0]


def time_our_preprocessing(scans: list[Scan]) -> Result:
    """Time our check and preprocessing of `scans`, and return their volumes too."""

    def process_scan(scan: Scan) -> Volume:
        check_scan(scan, SPACING)
        return preprocess_scan(read_scan(scan), SETTINGS.preprocess)[0]

    seconds, volumes = zip(*(time_call(partial(process_scan, scan)) for scan in scans), strict=True)
    times = {
        "seconds": float(np.mean(seconds)),
        "first_s": seconds[0],
        "floor_s": _time_decompression(scans[0]),
    }
    return times | {"volumes": list(volumes)}


def benchmark_preprocessing(scans: list[Scan], ours: Result) -> Result:
    """Return the benchmark row of preprocessing.

    Plain is timed on the first scan, and ours on all. Accuracy is checked on all.
    """
    default = run_in_subprocess(time_plain_preprocessing, scans[0], 4, allocator=False)
    tuned = run_in_subprocess(time_plain_preprocessing, scans[0], 7)
    plain_residuals, residuals = np.concatenate(map_in_parallel(measure_residual_bias, scans)).T
    excess = float((residuals - plain_residuals).max())
    summary = {
        "cases": len(residuals),
        "plain": plain_residuals.mean(),
        "ours": residuals.mean(),
        "worst_excess": excess,
    }
    extra_fields = {
        "bias_left": summary,
        "ratio_first_subject": default["seconds"] / ours["first_s"],
    }
    return build_result_row(
        "CPU s per subject", default, tuned, ours, excess < MAX_EXCESS_BIAS, **extra_fields
    )
