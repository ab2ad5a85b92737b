"""Which sequence a raw mask was drawn on, and how well it matches the images."""

from collections.abc import Mapping

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from gliomorph.core.arrays import Array, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.imaging.resampling import get_voxel_centres, sample_image, transform_points
from gliomorph.readers.images.image import Image

PREFERENCE = ("t1ce", "flair", "t2", "t1")
MIN_CONTRAST_GAIN = 1.05  # A later sequence in `PREFERENCE` must match better by this factor.
PLANE_TOLERANCE_MM = 0.3
SURROUND_MM = 6
MAX_POINT_COUNT = 20000


def shares_slice_planes(mask: Image, image: Image) -> bool:
    """Return True if consecutive planes of `mask` lie on the slices of `image`.

    This holds for the same grid, a cropped one, and contours rasterised on a grid of their own.
    """
    corners = np.reshape(np.meshgrid(*[(0, n - 1) for n in mask.values.shape]), (3, -1))
    to_image = np.linalg.solve(image.affine, mask.affine)
    indices = transform_points(to_image, corners)
    for axis in np.flatnonzero(image.zooms > image.zooms.max() - 0.05):
        steps = np.sort(np.abs(to_image[axis, :3]))
        offsets_mm = np.abs(indices[axis] - np.rint(indices[axis])) * image.zooms[axis]
        if np.allclose(steps, (0, 0, 1), atol=0.01) and offsets_mm.max() < PLANE_TOLERANCE_MM:
            return True
    return False


def sample_labelled_points(tissue: Image) -> tuple[Array, Array]:
    """Return points (3, n) in and around the non-empty mask `tissue`, and their labels."""
    box = find_bounding_box(tissue.values, int(SURROUND_MM / tissue.zooms.min()) + 1)
    labels = tissue.values[box]
    widths = 2 * np.maximum(np.rint(SURROUND_MM / tissue.zooms), 1).astype(int) + 1
    nearby = ndimage.maximum_filter(labels > 0, widths)
    affine = tissue.affine @ from_matvec(np.eye(3), np.array([side.start for side in box]))
    stride = np.count_nonzero(nearby) // MAX_POINT_COUNT + 1
    return get_voxel_centres(nearby, affine)[:, ::stride], labels[nearby][::stride]


def compute_label_contrast(intensities: Array, labels: Array) -> float:
    """Return the largest fraction of a row's variance that `labels` explain, from 0 to 1.

    `intensities` has a row per sequence and a column per label value in `labels`.
    """
    if not len(labels):
        return 0.0
    centred = intensities - intensities.mean(axis=1, keepdims=True)
    counts = np.maximum(np.bincount(labels), 1)
    explained = [(np.bincount(labels, row) ** 2 / counts).sum() for row in centred]
    return float((explained / (np.square(centred).sum(axis=1) + 1e-12)).max())


def select_mask_sequence(
    tissue: Image, images: Mapping[str, Image], transforms: Mapping[str, Array], brain: Image
) -> tuple[str, float, bool]:
    """Return the sequence whose space `tissue` is in, its contrast, and whether the headers agree.

    `transforms` map the space of `brain` to each image's. The candidates are the series that a
    DICOM mask refers to, or the sequences that share the mask's slice planes, or else all four. The
    contrast decides among them, since the patient may have moved between two sequences.
    """
    frame_uids = [image.frame_uid for image in images.values()]
    if tissue.frame_uid and all(frame_uids) and tissue.frame_uid not in frame_uids:
        raise InputError(
            "the mask belongs to another series: its DICOM frame of reference is that of none of "
            "the four sequences"
        )
    if tissue.series_uid and all(image.series_uid for image in images.values()):
        matches = [name for name in PREFERENCE if images[name].series_uid == tissue.series_uid]
    else:
        matches = [name for name in PREFERENCE if shares_slice_planes(tissue, images[name])]
    candidates = matches or list(PREFERENCE)
    if not tissue.values.any():
        return candidates[0], np.nan, True
    points, labels = sample_labelled_points(tissue)
    contrasts = {}
    for name in candidates:
        aligned = transform_points(np.linalg.inv(transforms[name]), points)
        in_brain = sample_image(brain, aligned, order=0)
        rows = [
            sample_image(image, transform_points(transforms[key], aligned[:, in_brain]))
            for key, image in images.items()
        ]
        contrasts[name] = compute_label_contrast(np.array(rows), labels[in_brain])
    best = max(contrasts.values())
    selected = next(name for name in candidates if contrasts[name] * MIN_CONTRAST_GAIN >= best)
    return selected, contrasts[selected], bool(matches)
