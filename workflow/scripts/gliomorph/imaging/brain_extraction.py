"""The brain mask of a T1-weighted image, with or without a skull."""

from itertools import product
from typing import Literal

import numpy as np
from scipy import ndimage

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.imaging.resampling import get_background_value
from gliomorph.readers.images.image import Image

Method = Literal["deepbet", "already_stripped", "brain_mask"]

MAX_STRIPPED_ML = 2200
MAX_END_AREA_MM2 = 3500  # A brain tapers, whereas the field of view cuts through a head.
SKULL_DEPTHS_MM = (6, 18)
BONE_INTENSITY = 0.45  # Relative to the tissue below `SKULL_DEPTHS_MM`.
MAX_BONE_FRACTION = 0.1
EDGE_INTENSITY = 0.25  # Relative to the median. Interpolation spreads a stripped brain's edge.


def keep_largest_component(mask: Mask) -> Mask:
    """Return the largest connected component of non-empty `mask`, with its holes filled."""
    box, result = find_bounding_box(mask), np.zeros(mask.shape, bool)
    components, _ = ndimage.label(mask[box])
    largest = components == np.bincount(components[mask[box]]).argmax()
    background, _ = ndimage.label(np.pad(~largest, 1, constant_values=True))
    result[box] = background[1:-1, 1:-1, 1:-1] != 1
    return result


def compute_bone_fraction(values: Array, foreground: Mask, zooms: Array) -> float:
    """Return the fraction of dark voxels at a skull's depth below the surface of `foreground`."""
    strides = np.maximum(np.rint(2 / zooms), 1).astype(int)
    box = find_bounding_box(foreground, int(strides.max()))
    grid = tuple(slice(side.start, side.stop, n) for side, n in zip(box, strides, strict=True))
    depths_mm = ndimage.distance_transform_edt(foreground[grid], zooms * strides)
    layers = np.digitize(depths_mm, SKULL_DEPTHS_MM)
    shell, deep = values[grid][layers == 1], values[grid][layers == 2]
    return float(np.mean(shell < BONE_INTENSITY * np.median(deep))) if shell.size * deep.size else 1


def find_stripped_brain(image: Image) -> Mask | None:
    """Return the brain if `image` has a constant background and no skull, and otherwise None."""
    values = image.values - get_background_value(image)
    foreground = values != 0
    if np.mean(values[foreground] < 0) > 0.25:  # Z-scores on a background of 0.
        values = np.where(foreground, values - values.min(), 0)
    else:
        foreground = values > EDGE_INTENSITY * np.median(values[foreground])
    brain = keep_largest_component(foreground)
    voxel_mm3, cropped = np.prod(image.zooms), brain[find_bounding_box(brain)]
    end_area_mm2 = max(
        np.count_nonzero(cropped.take(index, axis)) * voxel_mm3 / image.zooms[axis]
        for axis, index in product(range(3), (0, -1))
    )
    # Background noise, or a scalp that the skull separates from the brain.
    has_other_tissue = np.count_nonzero(foreground & ~brain) > 0.02 * np.count_nonzero(brain)
    is_too_large = np.count_nonzero(brain) * voxel_mm3 / 1000 > MAX_STRIPPED_ML
    if has_other_tissue or is_too_large or end_area_mm2 > MAX_END_AREA_MM2:
        return None
    has_skull = compute_bone_fraction(values, brain, image.zooms) > MAX_BONE_FRACTION
    return None if has_skull else brain


def extract_brain(image: Image) -> tuple[Image, Method]:
    """Return the brain mask on the grid of `image`, and the method that produced it."""
    if (brain := find_stripped_brain(image)) is not None:
        return Image(brain, image.affine), "already_stripped"
    from gliomorph.imaging.deepbet import predict_brain_probability  # Imports torch.

    if not (brain := predict_brain_probability(image.values) > 0.5).any():
        raise InputError("brain extraction found no brain")
    return Image(keep_largest_component(brain), image.affine), "deepbet"
