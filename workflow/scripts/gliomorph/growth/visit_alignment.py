"""Whether two visits of a patient can be compared voxel by voxel, and under which transform.

Visits with images are registered rigidly. Masks alone are never registered, because aligning the
tumours would remove the change that is to be measured: they must already share a grid.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

import numpy as np
from scipy import fft, ndimage

from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.scan import Scan
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.lattice import resample_nearest
from gliomorph.imaging.atlas import is_on_atlas_grid
from gliomorph.imaging.registration import RigidRegistration, sample_interior
from gliomorph.imaging.resampling import (
    IDENTITY,
    get_voxel_centres,
    is_in_field_of_view,
    resample_image,
    transform_points,
)
from gliomorph.readers.images.image import TOLERANCE_MM, Image, compute_affine_distance_mm
from gliomorph.settings.follow_up import FollowUpSettings

SEQUENCE_PRIORITY = ("t1ce", "t1", "t2", "flair")
MIN_EDGE_AGREEMENT = 0.2
MIRROR_CHECK_AGREEMENT = 0.45  # A brain agrees with its own mirror image at up to about 0.3.
MAX_UNCOVERED_FRACTION = 0.05  # Of a tumour, outside the other visit's field of view.
SEARCH_SPACING_MM = 2.0
MIN_OVERLAP = 0.25  # Of the smaller whole tumour.
MIN_COMPONENT_DICE = 0.5
# A shift is reported if it is this long, and raises Dice by this much to at least this value.
MIN_SHIFT_MM, MIN_DICE_GAIN, SUSPECT_DICE = 3.0, 0.1, 0.7
COPY_DICE = 0.92  # Shifted tumours that match this well are one shape in two positions.
LUMIERE_SHAPE = (182, 218, 182)
OVERRIDE_HINT = "add images, or set `follow_up.alignment: assume` if the visits are aligned"


class AlignmentStatus(StrEnum):
    """The values are stored in users' tables, so they must not change."""

    REGISTERED = auto()
    SHARED_GRID = auto()
    ASSUMED = auto()
    GRIDS_DIFFER = auto()
    MASKS_DISJOINT = auto()
    MASKS_SHIFTED = auto()
    REGISTRATION_FAILED = auto()
    MIRRORED = auto()
    OUT_OF_VIEW = auto()

    @property
    def is_aligned(self) -> bool:
        return self in (self.REGISTERED, self.SHARED_GRID, self.ASSUMED)


@dataclass(frozen=True)
class VisitAlignment:
    """The result of `align_visits`. `note` gives the reason for a failure, or a caveat."""

    status: AlignmentStatus
    note: str = ""
    # From RAS points of the later visit to those of the earlier one.
    transform: Array = field(default_factory=IDENTITY.copy)
    suspected_shift_mm: float | None = None
    edge_agreement: float | None = None

    @property
    def is_aligned(self) -> bool:
        return self.status.is_aligned


@dataclass(frozen=True)
class VisitScan:
    """The tissue codes of one visit, with any images by sequence, all on one grid."""

    subject: str
    tissue: Image
    regions: frozenset[str]  # The regions whose tissues all have labels.
    images: Mapping[str, Image] = field(default_factory=dict)
    brain: Mask | None = None
    is_in_atlas_space: bool = False


def load_visit(scan: Scan) -> VisitScan:
    """Load `scan`, which must have a mask. Raise `InputError` if it is invalid."""
    loaded = read_scan(scan)
    assert loaded.tissue is not None
    shape = loaded.tissue.shape
    is_lumiere = scan.scheme == "layout lumiere" and shape == LUMIERE_SHAPE
    return VisitScan(
        scan.subject,
        Image(loaded.tissue, loaded.affine),
        frozenset(loaded.regions),
        loaded.channels,
        loaded.brain,
        is_lumiere or is_on_atlas_grid(shape, loaded.affine),
    )


def has_same_grid(first: Image, second: Image) -> bool:
    shape = first.values.shape
    distance_mm = compute_affine_distance_mm(first.affine, second.affine, shape)
    return shape == second.values.shape and distance_mm <= TOLERANCE_MM


def resample_labels(labels: Image, target: Image, transform: Array) -> Array:
    """Return `labels` on the grid of `target`, by nearest neighbour.

    `transform` maps RAS points of `target` to those of `labels`.
    """
    if np.array_equal(transform, IDENTITY) and has_same_grid(labels, target):
        return labels.values
    return resample_image(labels, target.values.shape, target.affine, transform, order=0)


def find_best_shift(earlier: Mask, later: Mask, zooms: Array) -> tuple[float, float, float]:
    """Return the length in mm of the translation of highest overlap, and Dice before and after it.

    The masks share a grid with voxel sizes `zooms`. Among equal overlaps, the shortest is used.
    """
    first, second = (
        resample_nearest(mask, zooms, SEARCH_SPACING_MM).astype(np.float32)
        for mask in (earlier, later)
    )
    shape = [fft.next_fast_len(2 * length, real=True) for length in first.shape]
    spectrum = fft.rfftn(first, shape) * fft.rfftn(second, shape).conj()
    overlaps = np.rint(fft.irfftn(spectrum, shape))
    offsets = np.argwhere(overlaps == overlaps.max())
    length = np.linalg.norm(np.minimum(offsets, shape - offsets), axis=1).min()
    scale = 2 / max(float(first.sum() + second.sum()), 1)
    return (
        float(length * SEARCH_SPACING_MM),
        float(overlaps.flat[0] * scale),
        float(overlaps.max() * scale),
    )


def _has_common_lesion(earlier: Mask, later: Mask) -> bool:
    """Return True if the non-empty masks overlap as a whole, or in one pair of components."""
    common = earlier & later
    if common.sum() >= MIN_OVERLAP * min(earlier.sum(), later.sum()):
        return True
    first, second = (ndimage.label(mask, np.ones((3, 3, 3)))[0] for mask in (earlier, later))
    pairs, counts = np.unique([first[common], second[common]], axis=1, return_counts=True)
    totals = np.bincount(first.ravel())[pairs[0]] + np.bincount(second.ravel())[pairs[1]]
    return bool((2 * counts >= MIN_COMPONENT_DICE * totals).any())


def _check_masks(earlier: VisitScan, later: VisitScan) -> VisitAlignment:
    """Return the alignment of two visits from their grids and whole-tumour masks alone."""
    if not has_same_grid(earlier.tissue, later.tissue):
        note = f"the mask is on another grid than the previous one: {OVERRIDE_HINT}"
        return VisitAlignment(AlignmentStatus.GRIDS_DIFFER, note)
    box = find_bounding_box(earlier.tissue.values | later.tissue.values)
    first, second = (visit.tissue.values[box] > 0 for visit in (earlier, later))
    if not first.any() or not second.any():  # The change is then the same under any transform.
        return VisitAlignment(AlignmentStatus.SHARED_GRID)
    shift_mm, dice, shifted_dice = find_best_shift(first, second, later.tissue.zooms)
    finding = (
        f"a shift of {shift_mm:.0f} mm would raise the whole tumour's Dice with the previous visit "
        f"from {dice:.2f} to {shifted_dice:.2f}"
    )
    is_shifted = shift_mm >= MIN_SHIFT_MM and shifted_dice >= dice + MIN_DICE_GAIN
    if is_shifted and shifted_dice >= COPY_DICE:
        return VisitAlignment(AlignmentStatus.MASKS_SHIFTED, f"{finding}: {OVERRIDE_HINT}")
    is_in_atlas_space = earlier.is_in_atlas_space and later.is_in_atlas_space
    if not is_in_atlas_space and not _has_common_lesion(first, second):
        note = f"the tumour hardly overlaps that of the previous visit: {OVERRIDE_HINT}"
        return VisitAlignment(AlignmentStatus.MASKS_DISJOINT, note)
    if is_shifted and shifted_dice >= SUSPECT_DICE:
        note = f"{finding}, so part of the spatial change may be misalignment"
        return VisitAlignment(AlignmentStatus.SHARED_GRID, note, suspected_shift_mm=shift_mm)
    return VisitAlignment(AlignmentStatus.SHARED_GRID)


def _register_images(earlier: VisitScan, later: VisitScan) -> VisitAlignment:
    """Return the alignment of two visits from a rigid registration of their images.

    A sequence that both visits have is preferred.
    """
    common = earlier.images.keys() & later.images.keys()
    images = [
        visit.images[min(common or visit.images, key=SEQUENCE_PRIORITY.index)]
        for visit in (earlier, later)
    ]
    moving, fixed = (
        Image(np.nan_to_num(image.values, posinf=0, neginf=0), image.affine) for image in images
    )
    foreground = fixed.values > fixed.values.mean() if later.brain is None else later.brain
    region = Image(foreground, fixed.affine)
    points = sample_interior(region)
    if not points.size or moving.values.min() == moving.values.max():
        return VisitAlignment(AlignmentStatus.REGISTRATION_FAILED, "an image shows no brain")
    registration = RigidRegistration(fixed, region)
    transform = registration.estimate_transform(moving)
    agreement = registration.compute_edge_agreement(moving, transform, points)
    if not agreement >= MIN_EDGE_AGREEMENT:
        note = (
            f"registration to the previous visit failed (edge agreement {agreement:.2f}, below "
            f"{MIN_EDGE_AGREEMENT:g}), so an image may be mirrored or of another patient"
        )
        return VisitAlignment(AlignmentStatus.REGISTRATION_FAILED, note, edge_agreement=agreement)
    if agreement < MIRROR_CHECK_AGREEMENT:
        mirrored = Image(moving.values[::-1], moving.affine)
        mirrored_transform = registration.estimate_transform(mirrored)
        if registration.compute_edge_agreement(mirrored, mirrored_transform, points) > agreement:
            note = "the image matches the previous visit better with left and right exchanged"
            return VisitAlignment(AlignmentStatus.MIRRORED, note, edge_agreement=agreement)
    # A motion of under half a voxel is within the error of resampling, so the masks stay exact.
    motion_mm = np.linalg.norm(transform_points(transform - IDENTITY, points), axis=0).max()
    if has_same_grid(moving, fixed) and motion_mm < fixed.zooms.min() / 2:
        transform = IDENTITY
    return VisitAlignment(AlignmentStatus.REGISTERED, "", transform, edge_agreement=agreement)


def compute_uncovered_fraction(labels: Image, other: Image, transform: Array) -> float:
    """Return the fraction of the non-zero `labels` that `transform` maps outside `other`."""
    points = get_voxel_centres(labels.values > 0, transform @ labels.affine)
    return np.count_nonzero(~is_in_field_of_view(other, points)) / max(points.shape[1], 1)


def align_visits(
    earlier: VisitScan, later: VisitScan, settings: FollowUpSettings
) -> VisitAlignment:
    """Return whether and how `earlier` maps onto `later`, under `settings.alignment`."""
    if settings.alignment == "assume":
        alignment = VisitAlignment(AlignmentStatus.ASSUMED)
    elif earlier.images and later.images:
        alignment = _register_images(earlier, later)
    else:
        return _check_masks(earlier, later)
    if not alignment.is_aligned:
        return alignment
    uncovered = max(
        compute_uncovered_fraction(later.tissue, earlier.tissue, alignment.transform),
        compute_uncovered_fraction(
            earlier.tissue, later.tissue, np.linalg.inv(alignment.transform)
        ),
    )
    if uncovered > MAX_UNCOVERED_FRACTION:
        note = f"{uncovered:.0%} of one visit's tumour is outside the other's field of view"
        return VisitAlignment(AlignmentStatus.OUT_OF_VIEW, note)
    return alignment
