"""The SRI24 atlas on the BraTS grid. `atlas_data/README.md` has its source and licence.

Arrays are read-only, with axes running to the right, anterior and superior (RAS), like the arrays
that the image readers return.
"""

from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np

from gliomorph.core.arrays import Array, Mask

DATA_DIRECTORY = Path(__file__).with_name("atlas_data")
ATLAS_SHAPE = (240, 240, 155)
ATLAS_AFFINE = nib.affines.from_matvec(np.eye(3), [-239.0, 0.0, 0.0])
BRATS_AFFINE = nib.affines.from_matvec(np.diag([-1.0, -1.0, 1.0]), [0.0, 239.0, 0.0])
"""The same grid in the LPS voxel order of BraTS files: `values[::-1, ::-1]` converts."""
MIDLINE_INDEX = 121
"""Voxels with a lower index on axis 0 lie in the left hemisphere."""
LOBE_NAMES = (
    "frontal",
    "parietal",
    "temporal",
    "occipital",
    "insula",
    "cingulate",
    "deep_nuclei",
    "cerebellum",
    "brainstem",
)
PROBABILITY_LEVELS = 20


@cache
def _read_volume(name: str) -> Array:
    image = nib.Nifti1Image.from_filename(DATA_DIRECTORY / f"{name}.nii.gz")
    values = np.ascontiguousarray(image.dataobj)
    values.flags.writeable = False
    return values


def load_t1() -> Array:
    """Return the skull-stripped T1 template as uint8: 0 outside the brain, 1 to 255 inside."""
    return _read_volume("t1")


def load_brain_mask() -> Mask:
    """Return the brain, including its ventricles and sulci."""
    return load_t1() > 0


def load_tissue_probabilities() -> tuple[Array, Array]:
    """Return the float32 probabilities of white and grey matter. The rest of the brain is CSF."""
    scale = np.float32(PROBABILITY_LEVELS)
    return _read_volume("white_matter") / scale, _read_volume("grey_matter") / scale


def load_lobes() -> Array:
    """Return 1 + the index into `LOBE_NAMES` for each brain voxel, and 0 outside the brain."""
    return _read_volume("lobes")


def load_ventricles() -> Mask:
    """Return the lateral ventricles."""
    return _read_volume("ventricles") > 0


def is_on_atlas_grid(shape: tuple[int, ...], affine: Array) -> bool:
    """Return True if `shape` and `affine` describe the atlas grid, in any axis order.

    Only the header is tested. BraTS files and prepared scans pass; a grid of the same shape with
    another origin does not, because nothing shows that it was registered to SRI24.
    """
    orientation = nib.orientations.io_orientation(affine)
    ras_shape = tuple(np.array(shape[:3])[np.argsort(orientation[:, 0])])
    ras_affine = affine @ nib.orientations.inv_ornt_aff(orientation, shape[:3])
    return ras_shape == ATLAS_SHAPE and bool(np.allclose(ras_affine, ATLAS_AFFINE, 0, 1e-3))
