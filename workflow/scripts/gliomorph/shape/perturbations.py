"""Perturbations of a mask: simulated re-segmentation, rigid motion and thicker slices."""

from dataclasses import replace

import numpy as np

from gliomorph.cohort.tissue import REGIONS, TISSUES, extract_region_mask
from gliomorph.core.arrays import Array, apply_separable_matrices, create_rng
from gliomorph.core.regions import Region
from gliomorph.settings import Settings
from gliomorph.shape.cropped_mask import CroppedMask
from gliomorph.shape.measures import MASK_MEASURE_NAMES, Row, ShapeMeasurer
from gliomorph.shape.specks import remove_specks
from gliomorph.shape.surface import build_smoothing_weights

# Together these disagree with a mask as much as real pairs of segmentations do: docs/shape.md.
LOG_ODDS_BIAS = 1.5  # Added to or subtracted from a tissue's log odds everywhere.
NOISE_SIGMA_MM = 5.0
# The blur in mm, and the spatial SD of the log odds. A region without an inner boundary needs a
# larger displacement of its outer boundary.
SINGLE_TISSUE_NOISE, MULTI_TISSUE_NOISE = (2.0, 2.5), (3.5, 1.5)
OMITTED_FRACTION = 0.25  # Of the tumour's slices, at one end.

THICK_SLICE_MM = 5.0
ROTATION_DEGREES = (5, 15)
SHIFT_MM = 48  # The largest default box, so that a region can land anywhere on the box grid.


def _draw_smooth_noise(axes: list[Array], rng: np.random.Generator) -> Array:
    """Return a smooth random field of unit variance on the grid whose `axes` are in mm."""
    kernels = []
    for axis in axes:
        knots = np.arange(axis[0] / NOISE_SIGMA_MM - 3, axis[-1] / NOISE_SIGMA_MM + 3)
        kernel = np.exp(-((axis[:, None] / NOISE_SIGMA_MM - knots) ** 2).clip(max=36) / 2)
        kernels.append(kernel / np.linalg.norm(kernel, axis=1, keepdims=True))
    return apply_separable_matrices(
        rng.standard_normal([k.shape[1] for k in kernels], np.float32), kernels
    )


def simulate_segmentations(
    cropped_mask: CroppedMask, region: Region, rng: np.random.Generator
) -> list[CroppedMask]:
    """Return two simulated segmentations, biased for and against enhancing tumour.

    Each tissue is blurred into a probability, its log odds are perturbed, and each voxel gets the
    most probable tissue. Real segmentations also differ in extent, so each omits the slices at one
    end. `region` selects the blur and the noise level.
    """
    blur, noise_sd = SINGLE_TISSUE_NOISE if region in TISSUES else MULTI_TISSUE_NOISE
    shape, margins = cropped_mask.tissue.shape, np.ceil(2 * blur / cropped_mask.zooms).astype(int)
    axes = [
        (np.arange(-margin, length + margin) - (length - 1) / 2) * zoom
        for length, zoom, margin in zip(shape, cropped_mask.zooms, margins, strict=True)
    ]
    weights = [
        build_smoothing_weights(*axis, blur)
        for axis in zip(axes, shape, cropped_mask.zooms, strict=True)
    ]
    probabilities = {
        code: apply_separable_matrices(present.astype(np.float32), weights)
        for code in TISSUES.values()
        if (present := cropped_mask.tissue == code).any()
    }
    background = 1 - np.sum(list(probabilities.values()), axis=0)
    biases = dict(
        zip(TISSUES.values(), rng.choice([-LOG_ODDS_BIAS, LOG_ODDS_BIAS], 3).tolist(), strict=True)
    )
    contours, axis, direction = [], _get_slice_axis(cropped_mask.zooms), rng.choice([-1, 1])
    for end in (direction, -direction):
        max_odds, tissue = background.copy(), np.zeros(background.shape, np.uint8)
        for code, probability in probabilities.items():
            odds = probability * np.exp(biases[code] + noise_sd * _draw_smooth_noise(axes, rng))
            np.putmask(tissue, odds > max_odds, code)
            np.maximum(max_odds, odds, out=max_odds)
            # Negating all three would make the second contour the exact opposite of the first.
            biases[code] *= 1 if code == TISSUES["necrosis"] else -1
        is_omitted = (
            end * axes[axis] > (0.5 - OMITTED_FRACTION) * shape[axis] * cropped_mask.zooms[axis]
        )
        np.moveaxis(tissue, axis, 0)[is_omitted] = 0
        contours.append(cropped_mask.replace_tissue(tissue, -margins))
    return contours


def _get_slice_axis(zooms: Array) -> int:
    """Return the axis with the largest of `zooms`, preferring the axial one if they are similar."""
    return int(np.argmax(zooms * [1, 1, 1.2]))


def apply_random_motion(cropped_mask: CroppedMask, rng: np.random.Generator) -> CroppedMask:
    """Return `cropped_mask` randomly rotated in-plane and shifted, by nearest neighbour."""
    axis = _get_slice_axis(cropped_mask.zooms)
    slices, zooms = np.moveaxis(cropped_mask.tissue, axis, 2), np.delete(cropped_mask.zooms, axis)
    angle = np.radians(rng.uniform(*ROTATION_DEGREES)) * rng.choice([-1, 1])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    size = np.array(slices.shape[:2])
    rotated_size = np.ceil(np.abs(rotation) @ (size * zooms) / zooms).astype(int) + 2
    points = (
        np.moveaxis(np.indices(rotated_size), 0, 2) - rotated_size / 2 + rng.random(2)
    ) * zooms
    source = np.floor(points @ rotation / zooms + size / 2).astype(int).clip(-1, size) + 1
    rotated = np.pad(slices, [(1, 1), (1, 1), (0, 0)])[source[..., 0], source[..., 1]]
    shift = (rng.uniform(0, SHIFT_MM, 3) / cropped_mask.zooms).astype(int)
    return cropped_mask.replace_tissue(np.moveaxis(rotated, 2, axis), shift)


def subsample_slices(cropped_mask: CroppedMask, rng: np.random.Generator) -> CroppedMask | None:
    """Return every n-th slice, about `THICK_SLICE_MM` apart, or None if n would be under 2."""
    axis = _get_slice_axis(cropped_mask.zooms)
    if (stride := round(THICK_SLICE_MM / cropped_mask.zooms[axis])) < 2:
        return None
    factors = np.where(np.arange(3) == axis, stride, 1)
    thick = replace(
        cropped_mask,
        zooms=cropped_mask.zooms * factors,
        voxel_ml=cropped_mask.voxel_ml * stride,
        corner=cropped_mask.corner // factors,
        image_shape=-(-cropped_mask.image_shape // factors),
    )
    slice_indices = np.arange(rng.integers(stride), cropped_mask.tissue.shape[axis], stride)
    return thick.replace_tissue(cropped_mask.tissue.take(slice_indices, axis))


def measure_perturbed_mask(
    cropped_mask: CroppedMask, test: str, settings: Settings, draw: int = 0
) -> Row:
    """Return the measures of `tumour.region` in a perturbed mask, labelled by `test` and `draw`.

    These two also reseed the twins of the direct exponent.
    """
    seed = int(create_rng(settings.seed, test, draw).integers(2**32))
    measurer = ShapeMeasurer(cropped_mask, settings.model_copy(update={"seed": seed}))
    if not measurer.get_lattice_mask(settings.tumour.region).any():
        return {"test": test, "draw": draw, "note": "the region vanished"}
    row = measurer.measure_region(settings.tumour.region)[0]
    return {"test": test, "draw": draw, "note": ""} | {
        name: row[name] for name in MASK_MEASURE_NAMES
    }


def measure_repeats(cropped_mask: CroppedMask, subject: str, settings: Settings) -> list[Row]:
    """Return one row of measures for each perturbed copy of `cropped_mask`."""
    # The core has a third of the voxels. The perturbations depend on the bounding box, so specks
    # must not extend it.
    envelope: Region = "whole" if REGIONS[settings.tumour.region] & TISSUES["oedema"] else "core"
    cleaned = remove_specks(
        extract_region_mask(cropped_mask.tissue, envelope), cropped_mask.zooms, settings.shape
    )
    cropped_mask = cropped_mask.replace_tissue(cropped_mask.tissue * cleaned)
    rng = create_rng(settings.seed, "perturbations", subject)
    contours = simulate_segmentations(cropped_mask, settings.tumour.region, rng)
    rows = [
        measure_perturbed_mask(contour, "contour", settings, n)
        for n, contour in enumerate(contours)
    ]
    rows.append(measure_perturbed_mask(apply_random_motion(cropped_mask, rng), "shift", settings))
    if thick := subsample_slices(cropped_mask, rng):
        return [*rows, measure_perturbed_mask(thick, "thick_slices", settings)]
    return [*rows, {"test": "thick_slices", "draw": 0, "note": "the slices were thick already"}]
