"""Slices for figures and quality control, in neurological orientation."""

import numpy as np

from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.regions import Region
from gliomorph.imaging.volume import T1CE, Volume


def find_largest_slice(mask: Mask, axis: int) -> int:
    """Return the index along `axis` of the slice in which `mask` has the largest area."""
    return int(mask.sum(axis=tuple({0, 1, 2} - {axis})).argmax())


def extract_slice(values: Array, axis: int, index: int) -> Array:
    """Return slice `index` along `axis` of a RAS array, rotated for display."""
    return np.rot90(values.take(index, axis))


def extract_tissue_silhouette(tissue: Array, region: Mask) -> Array:
    """Return the tissue codes of the axial slice where `region` is largest, cropped."""
    box = find_bounding_box(tissue)
    return extract_slice(tissue[box], 2, find_largest_slice(region[box], 2))


def convert_to_greyscale(image: Array, brain: Mask) -> Array:
    """Map z-scores from -3 to 4 onto uint8 grey levels, with 0 outside `brain`."""
    return (np.clip((image + 3) / 7, 0, 1) * 255 * brain).astype(np.uint8)


def build_preview(volume: Volume, region: Region, frames: list[Mask]) -> dict[str, Array]:
    """Return the arrays of a scan's preview file.

    `t1ce` and `tissue` are the axial, coronal and sagittal slices through `region`. `frames` holds
    one axial slice of each frame, bit-packed.
    """
    image, selected_mask = volume.build_image(), extract_region_mask(volume.tissue, region)
    focus = next(mask for mask in (selected_mask, volume.tissue > 0, volume.brain) if mask.any())
    slice_positions = [(axis, find_largest_slice(focus, axis)) for axis in (2, 1, 0)]
    t1ce = [
        convert_to_greyscale(
            extract_slice(image[..., T1CE], *slice_position),
            extract_slice(volume.brain, *slice_position),
        )
        for slice_position in slice_positions
    ]
    slice_index = find_largest_slice(frames[0], 2) if frames else 0
    return {
        "t1ce": np.stack(t1ce),
        "tissue": np.stack(
            [extract_slice(volume.tissue, *slice_position) for slice_position in slice_positions]
        ),
        "frames": np.packbits(
            np.array([extract_slice(f, 2, slice_index) for f in frames], bool), axis=-1
        ),
    }
