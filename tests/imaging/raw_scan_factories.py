"""Raw scans with a known truth, made from the shipped atlas."""

from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gliomorph.imaging.atlas import ATLAS_AFFINE, load_t1
from gliomorph.imaging.resampling import resample_isotropic
from gliomorph.readers.images.image import Image

CENTRE = np.array([-120.0, 120.0, 72.0])
TUMOUR_CENTRE = CENTRE + (28, 15, 18)
# Intensity by atlas intensity, then of necrosis, oedema and enhancing tumour.
CONTRASTS = {
    "t1": ([200, 300, 520, 700], [300, 520, 500]),
    "t1ce": ([220, 320, 560, 720], [330, 540, 1250]),
    "t2": ([950, 800, 500, 330], [850, 760, 600]),
    "flair": ([120, 250, 520, 400], [600, 850, 700]),
}


@cache
def build_aligned_scan():
    """Four sequences and BraTS labels at 2 mm, in the atlas's space."""
    template = resample_isotropic(Image(load_t1(), ATLAS_AFFINE), 2)
    brain = ndimage.binary_fill_holes(template.values > 20)
    points = np.moveaxis(np.indices(brain.shape), 0, -1) * 2 + template.affine[:3, 3]
    distances = np.linalg.norm((points - TUMOUR_CENTRE) / (1, 1.2, 0.9), axis=-1)
    labels = np.select([distances < 9, distances < 15, distances < 21], [1, 4, 2]).astype(np.uint8)
    knots = np.percentile(template.values[brain], [1, 10, 45, 90])
    images = {"mask": Image(labels, template.affine)}
    for name, (tissues, lesion) in CONTRASTS.items():
        values = np.interp(template.values, knots, tissues) * brain
        for label, intensity in zip((1, 2, 4), lesion, strict=True):
            values[labels == label] = intensity
        images[name] = Image(values.astype(np.float32), template.affine)
    return images


def build_motion(degrees=(0, 0, 0), shift_mm=(0, 0, 0)):
    rotation = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return from_matvec(rotation, CENTRE + shift_mm - rotation @ CENTRE)


def acquire_image(name, motion, zooms=(2, 2, 4)):
    """The sequence or mask `name` after `motion`, on an axial grid, interpolated by scipy."""
    source, zooms = build_aligned_scan()[name], np.array(zooms)
    shape = np.array([204, 228, 192]) // zooms
    affine = from_matvec(np.diag(zooms), CENTRE - shape * zooms / 2 + 0.3)
    matrix = np.linalg.inv(motion @ source.affine) @ affine
    order = 0 if name == "mask" else 1
    values = ndimage.affine_transform(source.values, matrix, output_shape=tuple(shape), order=order)
    return Image(values, affine)


MOTIONS = {
    "t1": build_motion((10, -8, 5), (12, -9, 10)),
    "t1ce": build_motion((-9, 4, -11), (-10, 12, -8)),
    "t2": build_motion((0, 14, 3), (3, 15, 11)),
    "flair": build_motion((12, 0, 8), (-14, -5, 9)),
}


def acquire_sequences():
    return {name: acquire_image(name, motion) for name, motion in MOTIONS.items()}
