"""From four raw sequences to a skull-stripped scan on the atlas grid, with one interpolation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from scipy import ndimage

from gliomorph.core.arrays import Array, Mask
from gliomorph.core.errors import InputError
from gliomorph.imaging.atlas import ATLAS_AFFINE, ATLAS_SHAPE, load_brain_mask, load_t1
from gliomorph.imaging.brain_extraction import Method, extract_brain
from gliomorph.imaging.mask_alignment import select_mask_sequence, shares_slice_planes
from gliomorph.imaging.registration import RigidRegistration, measure_displacement, sample_interior
from gliomorph.imaging.resampling import (
    IDENTITY,
    get_voxel_centres,
    is_in_field_of_view,
    resample_image,
    sample_image,
    transform_points,
)
from gliomorph.readers.images.image import Image

REFERENCE = "t1ce"
MAX_ATLAS_DISTANCE_MM = 15


@dataclass(frozen=True)
class PreparedScan:
    """Arrays on the atlas grid, in RAS order."""

    images: dict[str, Array]  # 0 outside `brain`.
    brain: Mask
    tissue: Array | None
    transforms: dict[str, Array]  # From atlas points to each sequence's, and to the mask's.
    brain_method: Method
    mask_sequence: str = ""
    has_matching_mask_header: bool = True
    metrics: dict[str, float] = field(default_factory=dict)


def validate_slices(image: Image, name: str) -> None:
    """Raise InputError if `image` is constant, or has a blank slice between two that are not."""
    for axis in range(3):
        other_axes = tuple({0, 1, 2} - {axis})
        varies = image.values.max(axis=other_axes) > image.values.min(axis=other_axes)
        if not varies.any():
            raise InputError(f"{name} is constant; replace it with the real image")
        # Only a blank slice that cuts through the head counts, not a gap beside a speck of noise.
        spreads = np.array([plane[::4, ::4].std() for plane in np.moveaxis(image.values, axis, 0)])
        occupied = np.flatnonzero(spreads > spreads.max() / 2)
        if len(occupied) and (count := np.count_nonzero(~varies[occupied[0] : occupied[-1]])):
            raise InputError(
                f"{name} is missing {count} of its {len(varies)} slices, which are blank; "
                "export the complete series again"
            )


def register_sequences(
    images: Mapping[str, Image], reference: str, brain: Image
) -> tuple[dict[str, Array], dict[str, float]]:
    """Return the transform from `reference` to each of `images`, and the registrations' metrics."""
    registration, points = RigidRegistration(images[reference], brain), sample_interior(brain)
    transforms, metrics = {reference: IDENTITY}, {}
    for name, image in images.items():
        if name != reference:
            transforms[name] = transform = registration.estimate_transform(image)
            metrics[f"{name}_motion_mm"] = measure_displacement(transform, IDENTITY, points)
            agreement = registration.compute_edge_agreement(image, transform, points)
            metrics[f"{name}_edge_agreement"] = agreement
    return transforms, metrics


def register_to_atlas(image: Image, brain: Image) -> Array:
    """Return the transform from the atlas to the T1-weighted `image`. `brain` is in its space."""
    inside = brain.values
    if brain.values.shape != image.values.shape or not np.allclose(brain.affine, image.affine):
        inside = resample_image(brain, image.values.shape, image.affine, order=0)
    stripped = np.where(inside, image.values - np.float32(image.values[inside].min()), 0)
    atlas = RigidRegistration(
        Image(load_t1(), ATLAS_AFFINE), Image(load_brain_mask(), ATLAS_AFFINE)
    )
    return atlas.estimate_transform(Image(stripped, image.affine))


def compute_dice(first: Mask, second: Mask) -> float:
    return float(2 * np.count_nonzero(first & second) / (first.sum() + second.sum()))


def build_face_free_region() -> Mask:
    """Return the atlas voxels near its brain. No face survives them, even if stripping failed."""
    region = ndimage.distance_transform_edt(~load_brain_mask()[1::3, 1::3, 1::3], 3)
    return (region <= MAX_ATLAS_DISTANCE_MM)[np.ix_(*(np.arange(n) // 3 for n in ATLAS_SHAPE))]


def _select_reference(images: Mapping[str, Image], brain: Image | None) -> str:
    """A user's brain mask is in the space of the sequence whose slices it shares."""
    names = sorted(images, key=lambda name: name != REFERENCE)
    for name in names:
        if brain is None or shares_slice_planes(brain, images[name]):
            return name
    raise InputError("the brain_mask file is not on the slices of any of the four sequences")


def _measure_resampled_mask(raw: Image, labels: Array, brain: Mask) -> dict[str, float]:
    """Return the metrics of `labels`, the non-empty mask `raw` on the 1 mm grid of `brain`."""
    voxel_count, raw_ml = int(np.count_nonzero(labels)), np.count_nonzero(raw.values) * raw.voxel_ml
    return {
        "mask_volume_change": float(voxel_count / 1000 / raw_ml - 1),
        "mask_in_brain": int(np.count_nonzero(labels[brain])) / max(voxel_count, 1),
    }


def prepare_scan(
    images: Mapping[str, Image], tissue: Image | None = None, brain: Image | None = None
) -> PreparedScan:
    """Register, strip and resample `images`, and the label map `tissue` if there is one.

    A binary image `brain` replaces brain extraction. The caller judges the returned metrics.
    """
    images = {
        name: replace(image, values=np.nan_to_num(image.values, posinf=0, neginf=0))
        for name, image in images.items()
    }
    for name, image in images.items():
        validate_slices(image, name)
    for first, second in combinations(images, 2):
        if np.array_equal(images[first].values, images[second].values):
            raise InputError(f"{first} and {second} are identical; four sequences are needed")
    reference = _select_reference(images, brain)
    method: Method = "brain_mask"
    if brain is None:
        brain, method = extract_brain(images[reference])
    if not sample_interior(brain).size:
        raise InputError(f"no brain was found in {reference}")
    to_sequence, metrics = register_sequences(images, reference, brain)
    to_reference = register_to_atlas(images[reference], brain)
    transforms = {name: to_sequence[name] @ to_reference for name in images}

    atlas_brain = load_brain_mask()
    brain_image = Image(brain.values.view(np.uint8), brain.affine)
    inside = resample_image(brain_image, ATLAS_SHAPE, ATLAS_AFFINE, to_reference) >= 0.5
    metrics["brain_ml"] = np.count_nonzero(inside) / 1000
    metrics["atlas_dice"] = compute_dice(inside, atlas_brain)

    labels, mask_sequence, has_matching_header = None, "", True
    if tissue is not None:
        mask_sequence, contrast, has_matching_header = select_mask_sequence(
            tissue, images, to_sequence, brain
        )
        transforms["mask"] = transforms[mask_sequence]
        labels = resample_image(tissue, ATLAS_SHAPE, ATLAS_AFFINE, transforms["mask"], order=0)
        if tissue.values.any():
            metrics |= {"mask_contrast": contrast} | _measure_resampled_mask(tissue, labels, inside)
        # The network was trained on healthy brains, and can cut off a superficial tumour.
        inside |= labels > 0
    inside &= build_face_free_region()

    points, resampled = get_voxel_centres(inside, ATLAS_AFFINE), {}
    atlas_points = get_voxel_centres(atlas_brain, ATLAS_AFFINE)[:, ::37]
    for name, image in images.items():
        resampled[name] = np.zeros(ATLAS_SHAPE, np.float32)
        resampled[name][inside] = sample_image(image, transform_points(transforms[name], points))
        covered = is_in_field_of_view(image, transform_points(transforms[name], atlas_points))
        metrics[f"{name}_coverage"] = float(covered.mean())
        metrics[f"{name}_slice_mm"] = float(image.zooms.max())
    return PreparedScan(
        resampled, inside, labels, transforms, method, mask_sequence, has_matching_header, metrics
    )
