"""Loading of a scan's tumour mask, in any of its forms, as one image of tissue codes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from gliomorph.cohort.label_names import validate_segment_names
from gliomorph.cohort.scan import STRUCTURES, Scan
from gliomorph.cohort.segment_selection import has_segment_names, select_segments
from gliomorph.cohort.tissue import TISSUES, decode_mask, get_available_regions
from gliomorph.core.arrays import Array, Mask
from gliomorph.core.errors import InputError
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.readers.images.image import Image, check_same_grid, validate_shape
from gliomorph.readers.images.nifti import open_segment_file, read_image
from gliomorph.readers.images.segments import SegmentFile
from gliomorph.settings.inputs import LabelSettings

# The overlap of enhancing tumour and necrosis, as a fraction of one of them.
MIN_NESTED_FRACTION = 0.9
MAX_BORDER_FRACTION = 0.1
MAX_CLIPPED_FRACTION = 0.01
ImageReader = Callable[[str, bool], Image]


@dataclass(frozen=True)
class LoadedMask:
    """A tumour mask whose `image` holds `TISSUES` codes."""

    image: Image
    regions: set[str]  # Those whose tissues were all segmented.
    flags: list[Flag] = field(default_factory=list)


def _is_necrosis_on_top(enhancing: Mask, necrosis: Mask, path: str) -> bool:
    """Return True if necrosis takes the overlap with enhancing tumour, because it is nested in it.

    Raise InputError if the overlap is neither a thin border nor one mask inside the other.
    """
    if not (overlap_count := np.count_nonzero(enhancing & necrosis)):
        return False
    fractions = [overlap_count / np.count_nonzero(mask) for mask in (enhancing, necrosis)]
    is_enhancing_nested, is_necrosis_nested = (f >= MIN_NESTED_FRACTION for f in fractions)
    if is_enhancing_nested == is_necrosis_nested and max(fractions) > MAX_BORDER_FRACTION:
        raise InputError(
            f"in {path}, enhancing tumour and necrosis share {fractions[0]:.0%} and "
            f"{fractions[1]:.0%} of their voxels, so the tissue there is unclear; "
            "subtract one from the other"
        )
    return bool(is_necrosis_nested)


def _merge_tissue_masks(masks: Mapping[str, Image], path: str) -> tuple[Image, list[Flag]]:
    """Return tissue codes from boolean `masks` on one grid, and a flag if they overlap.

    Oedema yields to the other tissues. Of enhancing tumour and necrosis, the nested one wins.
    """
    order = ["oedema", "necrosis", "enhancing"]
    if {"enhancing", "necrosis"} <= masks.keys() and _is_necrosis_on_top(
        masks["enhancing"].values, masks["necrosis"].values, path
    ):
        order = ["oedema", "enhancing", "necrosis"]
    grid, flags = next(iter(masks.values())), []
    codes = np.zeros(grid.values.shape, np.uint8)
    for tissue in filter(masks.__contains__, order):
        if overlap_count := np.count_nonzero(codes[masks[tissue].values]):
            text = f"{overlap_count * grid.voxel_ml:.3g} ml in two segments count as {tissue}"
            flags.append(Flag(FlagKind.OVERLAPPING_SEGMENTS, text))
        codes[masks[tissue].values] = TISSUES[tissue]
    return replace(grid, values=codes, segments={}), flags


def _create_enclosing_grid(images: Iterable[Image], path: str) -> Image:
    """Return an empty image with the voxels of the largest of `images`, extended to hold all."""
    largest, *others = sorted(images, key=lambda image: -image.values.size)
    inverse = np.linalg.inv(largest.affine)
    boxes = [
        (np.rint(apply_affine(inverse, image.affine[:3, 3])).astype(int), image.values.shape)
        for image in (largest, *(other for other in others if other.values.size > 1))
    ]
    start = np.min([offset for offset, _ in boxes], axis=0)
    shape = tuple((np.max([offset + size for offset, size in boxes], axis=0) - start).tolist())
    validate_shape(shape, 3, path)
    return Image(np.broadcast_to(False, shape), largest.affine @ from_matvec(np.eye(3), start))


def _read_structure_files(paths: Mapping[str, str], read: ImageReader) -> dict[str, Image]:
    """Return the binary mask at each of `paths` by tissue, padded to one grid."""
    masks = {}
    for tissue, path in paths.items():
        image = read(path, False)
        is_inside = np.nan_to_num(image.values) != 0
        levels = np.unique(image.values[is_inside])
        if len(levels) > 1:
            raise InputError(
                f"{path} has {len(levels)} values besides 0, but the `{tissue}` column takes a "
                "binary mask; name a label map in the `mask` column"
            )
        masks[tissue] = replace(image, values=is_inside)
    largest_path = paths[max(masks, key=lambda tissue: masks[tissue].values.size)]
    grid = _create_enclosing_grid(masks.values(), largest_path)
    masks = {tissue: mask.pad_to_grid(grid) for tissue, mask in masks.items()}
    for tissue, mask in masks.items():
        for problem in check_same_grid(mask, paths[tissue], grid, largest_path):
            raise InputError(problem)
    return masks


def _read_segments(
    segment_file: SegmentFile, labels: LabelSettings, path: str
) -> tuple[dict[str, Image], list[Flag]]:
    """Return the union of each tissue's segments, and a flag if others are not in `labels`."""
    tissues, unlisted_count = select_segments(segment_file, labels, path)
    masks: dict[str, Image] = {}
    for tissue, mask in zip(tissues.values(), segment_file.read_masks(list(tissues)), strict=True):
        masks[tissue] = replace(mask, values=mask.values | masks.get(tissue, mask).values)
    text = f"segments that `labels` does not list are not measured: {unlisted_count}"
    return masks, [Flag(FlagKind.UNLISTED_SEGMENTS, text)] if unlisted_count else []


def _resample_contour_mask(mask: Image, reference: Image, path: str) -> Image:
    """Return `mask` on the grid of `reference`. Raise InputError if it extends beyond that grid."""
    from scipy.ndimage import affine_transform

    to_mask = np.linalg.solve(mask.affine, reference.affine)
    shape: Array = np.array(reference.values.shape)
    indices = apply_affine(np.linalg.inv(to_mask), np.argwhere(mask.values))
    is_clipped = ((indices < -0.5) | (indices > shape - 0.5)).any(axis=1)
    if is_clipped.any() and is_clipped.mean() > MAX_CLIPPED_FRACTION:
        raise InputError(
            f"{is_clipped.mean():.0%} of {path} lies outside the images; "
            "was it drawn on another series?"
        )
    values = affine_transform(
        mask.values, to_mask, output_shape=reference.values.shape, order=0, mode="grid-constant"
    )
    return replace(mask, values=values, affine=reference.affine)


def load_mask(
    scan: Scan, reference: Image | None = None, read: ImageReader = read_image
) -> LoadedMask:
    """Load the label map, segment file or per-structure files of `scan`, or raise InputError.

    The result is on the mask's own grid. With `reference`, a crop of that grid is padded to it, and
    RTSTRUCT contours are sampled on it. `read(path, stacked)` reads plain image files.
    """
    path, labels = scan.mask_path, scan.tissue_labels
    if labels is None:
        raise InputError(f"the values of {path} have no known meaning; set `labels`")
    regions, segment_file, flags = get_available_regions(labels), None, list[Flag]()
    if "mask" in scan.files and scan.labels:
        segment_file = open_segment_file(path, has_segment_names(scan.labels))
        if segment_file:
            masks, flags = _read_segments(segment_file, scan.labels, path)
            image, overlap_flags = _merge_tissue_masks(masks, path)
            flags += overlap_flags
        else:
            image, labels = read(path, False), scan.labels
            validate_segment_names(image.segments, labels, path)
    else:
        paths = {tissue: scan.files[tissue] for tissue in STRUCTURES if tissue in scan.files}
        masks = _read_structure_files(paths, read)
        image, flags = _merge_tissue_masks(masks, " and ".join(paths.values()))
    codes = decode_mask(image.values, labels, image.voxel_ml, path, scan.scheme)
    image = replace(image, values=codes, segments={})
    if reference and segment_file and not segment_file.has_grid:
        image = _resample_contour_mask(image, reference, path)
    return LoadedMask(image.pad_to_grid(reference) if reference else image, regions, flags)
