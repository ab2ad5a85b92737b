"""Writing images and transforms for other programs."""

import nibabel as nib
import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.core.files import PathLike, write_atomically, write_text
from gliomorph.readers.images.image import Image

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def write_lps_image(path: PathLike, image: Image) -> None:
    """Write `image` as NIfTI in the LPS voxel order of BraTS, which trained models assume."""
    flips = np.array([[0, -1], [1, -1], [2, 1]])
    affine = image.affine @ nib.orientations.inv_ornt_aff(flips, image.values.shape)
    values = image.values.view(np.uint8) if image.values.dtype == bool else image.values
    file = nib.Nifti1Image(values[::-1, ::-1], affine, dtype=values.dtype)
    file.set_sform(affine, "scanner")
    file.set_qform(affine, "scanner")
    file.header.set_xyzt_units("mm")
    with write_atomically(path) as temporary_path:
        file.to_filename(temporary_path)


def write_placeholder(path: PathLike) -> None:
    """Write a one-voxel image, because a job must write its outputs even for an invalid scan."""
    write_lps_image(path, Image(np.zeros((1, 1, 1), np.uint8), np.eye(4)))


def write_itk_transform(path: PathLike, transform: Array) -> None:
    """Write the RAS matrix `transform` as an ITK text file, which ANTs and 3D Slicer read."""
    matrix = RAS_TO_LPS @ transform @ RAS_TO_LPS
    parameters = " ".join(f"{value:.12g}" for value in (*matrix[:3, :3].flat, *matrix[:3, 3]))
    write_text(
        path,
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n",
    )
