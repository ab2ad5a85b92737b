"""First-order intensity statistics of each tumour region."""

from typing import get_args

import numpy as np

from gliomorph.cohort.scan import CHANNELS
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.regions import Region
from gliomorph.imaging.volume import Volume

MIN_VOXEL_COUNT = 10
STATISTICS = ("mean", "sd", "skewness", "p10", "p90")
INTENSITY_COLUMNS = tuple(
    f"{region}_{channel}_{statistic}"
    for region in get_args(Region)
    for channel in CHANNELS
    for statistic in STATISTICS
)


def measure_intensities(volume: Volume) -> dict[str, float]:
    """Return `INTENSITY_COLUMNS` from the z-scores in `volume`, with population moments.

    Regions of under `MIN_VOXEL_COUNT` voxels in the brain are omitted.
    """
    tissue, features = volume.tissue[volume.brain], {}
    for region in get_args(Region):
        values = volume.voxels[extract_region_mask(tissue, region)].astype(float)
        if len(values) < MIN_VOXEL_COUNT:
            continue
        mean, sd = values.mean(axis=0), values.std(axis=0)
        skewness = ((values - mean) ** 3).mean(axis=0) / np.where(sd > 0, sd**3, np.nan)
        rows = (mean, sd, skewness, *np.percentile(values, [10, 90], axis=0))
        for statistic, row in zip(STATISTICS, rows, strict=True):
            for channel, value in zip(CHANNELS, row, strict=True):
                features[f"{region}_{channel}_{statistic}"] = float(value)
    return features
