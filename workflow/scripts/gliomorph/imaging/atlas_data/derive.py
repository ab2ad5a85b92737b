"""Derive the files of this directory from SRI24: `python derive.py SOURCE_DIRECTORY`.

SOURCE_DIRECTORY holds the atlas on the BraTS grid, as `sri24_<name>.nii.gz`.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.ndimage import distance_transform_edt

from gliomorph.core.arrays import Array
from gliomorph.imaging import atlas

LPBA40_LABELS = {
    "frontal": range(21, 35),
    "parietal": range(41, 51),
    "temporal": [*range(81, 93), 165, 166],
    "occipital": range(61, 69),
    "insula": [101, 102],
    "cingulate": [121, 122],
    "deep_nuclei": range(161, 165),
    "cerebellum": [181],
    "brainstem": [182],
}
TZO_DEEP_NUCLEI = range(71, 79)  # Caudate, putamen, pallidum and thalamus.
TZO_LATERAL_VENTRICLES = range(201, 415)


def read_source(directory: Path, name: str) -> Array:
    image = nib.Nifti1Image.from_filename(directory / f"sri24_{name}.nii.gz")
    if not atlas.is_on_atlas_grid(image.shape, image.affine):
        raise ValueError(f"sri24_{name}.nii.gz is not on the BraTS grid")
    return np.asarray(nib.as_closest_canonical(image).dataobj)


def assign_lobes(lpba40: Array, tzo: Array) -> Array:
    """Group the gyri into lobes, and give unlabelled voxels the nearest label."""
    lobes = np.zeros(lpba40.shape, np.uint8)
    for index, name in enumerate(atlas.LOBE_NAMES):
        lobes[np.isin(lpba40, LPBA40_LABELS[name])] = index + 1
    lobes[np.isin(tzo, TZO_DEEP_NUCLEI)] = atlas.LOBE_NAMES.index("deep_nuclei") + 1
    nearest = distance_transform_edt(lobes == 0, return_distances=False, return_indices=True)
    return lobes[tuple(nearest)]


def derive_volumes(directory: Path) -> dict[str, Array]:
    t1, tzo = read_source(directory, "spgr"), read_source(directory, "tzo116plus")
    brain = t1 > 0
    return {
        "t1": np.ceil(t1 / t1.max() * 255),
        "white_matter": read_source(directory, "pbmap_WM") * brain * atlas.PROBABILITY_LEVELS,
        "grey_matter": read_source(directory, "pbmap_GM") * brain * atlas.PROBABILITY_LEVELS,
        "lobes": assign_lobes(read_source(directory, "lpba40"), tzo) * brain,
        "ventricles": np.isin(tzo, TZO_LATERAL_VENTRICLES),
    }


if __name__ == "__main__":
    for name, values in derive_volumes(Path(sys.argv[1])).items():
        image = nib.Nifti1Image(np.rint(values).astype(np.uint8), atlas.ATLAS_AFFINE)
        image.header.set_xyzt_units("mm")
        with nib.openers.Opener(
            str(atlas.DATA_DIRECTORY / f"{name}.nii.gz"), "wb", compresslevel=9
        ) as file:
            file.write(image.to_bytes())
