"""The direct exponent: the divergence rate of a region's twins under dilation and erosion."""

from typing import Any

import numpy as np

from gliomorph.core.arrays import Array, Mask
from gliomorph.core.errors import NotEstimable
from gliomorph.generators.twins import (
    compute_occupancy,
    count_twin_differences,
    create_twins,
    evolve_twins,
)
from gliomorph.settings import Settings

MIN_RETAINED_FRACTION = 0.25  # Of the region's volume, after resampling.
MAX_CHANGED_FRACTION = 0.5  # Above this, a twin is not a small perturbation.
MIN_CHANGED_VOXELS = 5  # Voxels per twin.


def compute_twin_exponent(
    twins: Array, count: int, frame_count: int, window: float
) -> tuple[float, float]:
    """Return log(Σ final differences / Σ initial differences) / `window`, and its SE.

    `twins` holds `count` packed twins, which are evolved over `frame_count` frames. Raise
    `NotEstimable` if their differences are too small or too large.
    """
    initial = count_twin_differences(twins, count)
    if initial.mean() < MIN_CHANGED_VOXELS:
        raise NotEstimable("no stable twin: the twins hardly differ from the region")
    if initial.mean() > MAX_CHANGED_FRACTION * np.count_nonzero(twins & 1):
        raise NotEstimable("no stable twin: the region is so thin that a small change remakes it")
    final = count_twin_differences(evolve_twins(twins, frame_count), count)
    if not final.any():
        raise NotEstimable("every twin ends as the region does, so there is no rate to measure")
    error = np.std(final / final.mean() - initial / initial.mean(), ddof=1) / np.sqrt(count)
    return float(np.log(final.sum() / initial.sum()) / window), float(error / window)


def measure_direct_exponent(mask: Mask, zooms: Array, settings: Settings) -> dict[str, Any]:
    """Return the `lambda_direct` columns of non-empty `mask`, with voxel sizes `zooms` in mm.

    Either the value and its standard error are finite, or the note gives the reason.
    """
    spacing, lyapunov = settings.lyapunov.twin_spacing_mm, settings.lyapunov
    occupancy = compute_occupancy(mask, zooms, spacing)
    try:
        if np.count_nonzero(
            occupancy > 0.5
        ) * spacing**3 < MIN_RETAINED_FRACTION * np.count_nonzero(mask) * np.prod(zooms):
            raise NotEstimable(
                f"no stable twin: the region is too thin for voxels of {spacing:g} mm"
            )
        twins = create_twins(occupancy, lyapunov.twins, settings.seed)
        value, error = compute_twin_exponent(
            twins, lyapunov.twins, settings.trajectories.frames, lyapunov.window
        )
    except NotEstimable as reason:
        return {
            "lambda_direct": np.nan,
            "lambda_direct_se": np.nan,
            "lambda_direct_note": str(reason),
        }
    return {"lambda_direct": value, "lambda_direct_se": error, "lambda_direct_note": ""}
