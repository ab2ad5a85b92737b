"""The exports of a raw scan in the scanner's coordinates, where they overlay the user's images."""

from collections.abc import Mapping, Sequence

import nibabel as nib
import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.exports.images import write_image
from gliomorph.imaging.resampling import resample_image
from gliomorph.readers.images.nifti import read_image


def transform_headers(sources: Sequence[str], targets: Sequence[str], to_native: Array) -> None:
    """Copy each NIfTI file with `to_native` applied to its affine, so no voxel is interpolated."""
    for source, target in zip(sources, targets, strict=True):
        image = nib.Nifti1Image.from_filename(source)
        description = image.header["descrip"].item().decode()
        write_image(target, np.asarray(image.dataobj), to_native @ image.affine, description)


def write_on_native_grid(source: str, target: str, geometry: Mapping[str, Array]) -> None:
    """Write the label map `source` on the raw voxel grid. `geometry` is from `prepare_scan`."""
    shape, affine = tuple(geometry["native_shape"]), geometry["native_affine"]
    to_atlas = np.linalg.inv(geometry["to_native"])
    values = resample_image(read_image(source), shape, affine, to_atlas, order=0)
    write_image(target, values, affine, "on the raw voxel grid")
