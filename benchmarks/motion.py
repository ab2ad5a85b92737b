"""Raw scans with a known truth: the sequences of an aligned scan, moved and thickly sliced."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gliomorph.core.arrays import Array, find_bounding_box
from gliomorph.imaging.resampling import resample_image, transform_points
from gliomorph.readers.images.image import Image

MAX_DEGREES, MAX_SHIFT_MM, SLICE_MM = 15, 20, 5


def get_centre(image: Image) -> Array:
    """Return the centre (3,) of the box around the non-zero voxels of `image`."""
    indices = [[(side.start + side.stop - 1) / 2] for side in find_bounding_box(image.values)]
    return transform_points(image.affine, np.array(indices))[:, 0]


def draw_motion(centre: Array, rng: np.random.Generator) -> Array:
    """Return a rigid transform of half to all of the maximum rotation and shift about `centre`."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in rng.standard_normal((2, 3)))
    vector = axis * MAX_DEGREES * rng.uniform(0.5, 1)
    rotation = Rotation.from_rotvec(vector, degrees=True).as_matrix()
    shift = direction * MAX_SHIFT_MM * rng.uniform(0.5, 1)
    return from_matvec(rotation, centre + shift - rotation @ centre)


def acquire_slices(image: Image, motion: Array, centre: Array, is_mask: bool = False) -> Image:
    """Return `image`, moved by `motion`, on axial slices of `SLICE_MM` around `centre`.

    A slice is the mean of its slab. A mask's slice is the slab's central plane.
    """
    shape = np.array([224, 240, 40 * SLICE_MM])
    fine = from_matvec(np.eye(3), np.round(centre - shape / 2))
    thick = fine @ from_matvec(np.diag([1, 1, SLICE_MM]), np.array([0, 0, (SLICE_MM - 1) / 2]))
    thick_shape, inverse = (*shape[:2], shape[2] // SLICE_MM), np.linalg.inv(motion)
    if is_mask:
        return Image(resample_image(image, thick_shape, thick, inverse, order=0), thick)
    slabs = resample_image(image, tuple(shape), fine, inverse).reshape(*thick_shape, SLICE_MM)
    return Image(np.rint(slabs.mean(axis=-1)).astype(np.int16), thick)


def add_skull(image: Image) -> Image:
    """Return the stripped `image` inside a dark skull and a bright scalp, on a zero background."""
    median = np.median(image.values[image.values > 0])
    distances_mm = ndimage.distance_transform_edt(image.values < 0.1 * median, image.zooms)
    layers = [distances_mm == 0, distances_mm < 7, distances_mm < 13]
    values = np.select(layers, [image.values, 0.12 * median, 2 * median])
    return Image(values.astype(image.values.dtype), image.affine)
