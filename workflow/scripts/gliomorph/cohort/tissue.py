"""Tissue codes that are independent of the data set's labels, and the regions they form."""

import numpy as np

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.core.regions import Region
from gliomorph.settings.inputs import LabelSettings

# Bits, so that a region is a bit mask.
TISSUES = {"enhancing": 1, "necrosis": 2, "oedema": 4}
REGIONS: dict[Region, int] = {"enhancing": 1, "necrosis": 2, "oedema": 4, "core": 3, "whole": 7}
MAX_TUMOUR_ML = 600


def get_available_regions(labels: LabelSettings | None) -> set[str]:
    """Return the regions whose tissues all have a label. Other regions are unknown, not 0 ml."""
    labelled_bits = sum(
        bit for tissue, bit in TISSUES.items() if labels and getattr(labels, tissue)
    )
    return {region for region, bits in REGIONS.items() if labelled_bits & bits == bits}


def extract_region_mask(tissue: Array, region: Region) -> Mask:
    """Return the boolean mask of `region` in `tissue`, an array of `TISSUES` codes."""
    return np.asarray(tissue & REGIONS[region] != 0)


def decode_mask(
    values: Array, labels: LabelSettings, voxel_ml: float, path: str, scheme: str
) -> Array:
    """Convert the label map `values` to a uint8 array of `TISSUES` codes, using `labels`.

    Raise InputError for a fractional or unlisted value, or a tumour over MAX_TUMOUR_ML. `path` and
    `scheme` name the file and the source of `labels` in the message.
    """
    box = find_bounding_box(values != 0)
    is_labelled = values[box] != 0
    stored_values = np.nan_to_num(values[box][is_labelled].astype(np.float64))
    rounded = np.rint(stored_values)
    if (fractions := stored_values[np.abs(stored_values - rounded) > 0.02]).size:
        raise InputError(
            f"{path} has fractional values such as {fractions[0]:.3g}; "
            "a mask must be resampled by nearest neighbour"
        )
    values_by_field = {field: list(v) for field, v in labels.model_dump().items() if v}
    if unknown := set(np.unique(rounded).tolist()) - {0}.union(*values_by_field.values()):
        unknown_text = ", ".join(f"{value:g}" for value in sorted(unknown)[:8])
        raise InputError(
            f"{path} has the values {unknown_text}, which are not in {values_by_field} (from "
            f"{scheme}); "
            "set `labels` to this data set's"
        )
    codes = np.zeros(len(rounded), np.uint8)
    for field, code in TISSUES.items():
        codes[np.isin(rounded, [v for v in getattr(labels, field) if isinstance(v, int)])] = code
    if (volume := np.count_nonzero(codes) * voxel_ml) > MAX_TUMOUR_ML:
        raise InputError(
            f"{path} marks {volume:.0f} ml, too much for a tumour (the limit is {MAX_TUMOUR_ML}); "
            "is it a brain mask, or are `labels` wrong?"
        )
    tissue = np.zeros(values.shape, np.uint8)
    tissue[box][is_labelled] = codes
    return tissue
