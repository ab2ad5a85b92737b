"""Loading of a scan's files, with all checks on their contents."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations

import numpy as np

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.checks.intensity_checks import (
    check_enhancement,
    check_mask_mirroring,
    check_non_finite_voxels,
)
from gliomorph.cohort.mask_loading import ImageReader, load_mask
from gliomorph.cohort.redaction import PrivateInputError, redact_error
from gliomorph.cohort.scan import CHANNELS, MASK_ROLES, Scan
from gliomorph.cohort.tissue import REGIONS, extract_region_mask, get_available_regions
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.core.files import compute_checksum
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.core.lattice import resample_nearest
from gliomorph.readers.images.dicom.detection import list_source_files
from gliomorph.readers.images.image import Image, check_same_grid
from gliomorph.readers.images.nifti import read_image

THICK_SLICE_MM = 2.5
MAX_BRAIN_ML = 2500
MAX_OUTSIDE_FRACTION = 0.1


@dataclass(frozen=True)
class LoadedScan:
    """A valid scan on its own voxel grid, in RAS order."""

    zooms: Array
    voxel_ml: float
    images: list[Array]  # Empty unless all four channels are there.
    normalised: list[bool]
    brain: Mask | None
    tissue: Array | None
    regions: set[str] = field(default_factory=lambda: set(REGIONS))  # Those that `labels` supply.
    comparison_flags: list[Flag] = field(default_factory=list)  # From comparing the files.
    affine: Array = field(default_factory=lambda: np.eye(4))  # From voxel indices to RAS mm.
    channels: dict[str, Image] = field(default_factory=dict)  # Those present, even if not all.

    def compute_volumes_ml(self) -> dict[str, float]:
        """Return the volume of each region in ml, or an empty dict if there is no mask."""
        if self.tissue is None:
            return {}
        tissue = self.tissue[find_bounding_box(self.tissue)]
        return {r: float(extract_region_mask(tissue, r).sum() * self.voxel_ml) for r in REGIONS}

    def list_flags(self) -> list[Flag]:
        """Return the flags for thick slices and normalised input, then `comparison_flags`."""
        flags = []
        if self.zooms.max() > THICK_SLICE_MM:
            text = f"thick slices ({self.zooms.max():g} mm) lower DF"
            flags.append(Flag(FlagKind.THICK_SLICES, text))
        if any(self.normalised):
            flags.append(Flag(FlagKind.ALREADY_NORMALISED, "already normalised, so N4 was skipped"))
        return flags + self.comparison_flags

    def compute_fingerprint(self) -> str:
        """Return a hash of the cropped mask, which detects duplicates; "" without a tumour."""
        if self.tissue is None or not self.tissue.any():
            return ""
        cropped_tissue = self.tissue[find_bounding_box(self.tissue)]
        return hashlib.sha256(cropped_tissue.tobytes()).hexdigest()[:16]

    def resample_tissue(self, spacing_mm: float) -> Array:
        """Return the uncropped tissue codes on an isotropic grid of `spacing_mm`."""
        assert self.tissue is not None
        return resample_nearest(self.tissue, self.zooms, spacing_mm)

    def create_check_result(self, spacing_mm: float, subject: str = "") -> ScanCheckResult:
        """Return volumes, flags, brain geometry and the regions that vanish at `spacing_mm`."""
        check = ScanCheckResult(
            subject,
            bool(self.images),
            volumes_ml=self.compute_volumes_ml(),
            flags=self.list_flags(),
            fingerprint=self.compute_fingerprint(),
        )
        if self.tissue is not None:
            present_bits = np.bitwise_or.reduce(self.resample_tissue(spacing_mm), axis=None)
            check = replace(
                check, vanishing=[r for r, bits in REGIONS.items() if not present_bits & bits]
            )
        if self.brain is not None:
            points = np.argwhere(self.brain[::2, ::2, ::2]) * 2 * self.zooms
            tilt = np.asarray(np.corrcoef(points.T))[np.triu_indices(3, 1)]
            check = replace(
                check, brain_spread_mm=points.std(axis=0).tolist(), brain_tilt=tilt.tolist()
            )
        return check


def _find_foreground(values: Array) -> Mask:
    """Return the finite voxels that differ from the most common value on the array's faces."""
    faces = np.concatenate([np.moveaxis(values, a, 0)[[0, -1]].ravel() for a in range(3)])
    levels, counts = np.unique(faces, return_counts=True)
    return np.asarray(np.isfinite(values) & (values != levels[counts.argmax()]))


def _find_brain(images: dict[str, Image], voxel_ml: float, paths: dict[str, str]) -> Mask:
    """Return the brain mask: `images["brain_mask"]`, or else the channels' common foreground.

    Raise InputError if it is empty or over MAX_BRAIN_ML.
    """
    channels = [images[channel].values for channel in CHANNELS]
    if "brain_mask" in images:
        brain = images["brain_mask"].values > 0.5
    else:  # A channel's darkest voxels can equal the background, so two channels suffice.
        brain = np.asarray(sum(_find_foreground(values).view(np.uint8) for values in channels) >= 2)
    if not brain.any():
        raise InputError(f"no brain was found in {paths['t1']} and the other channels")
    if (volume := np.count_nonzero(brain) * voxel_ml) > MAX_BRAIN_ML:
        raise InputError(
            f"{paths['t1']} shows {volume:.0f} ml of tissue, so a skull or noisy background is "
            "still there; set `raw: true`, or give a `brain_mask` in a sample sheet"
        )
    return np.asarray(brain)


def _check_channels_distinct(brain_values: dict[str, Array], paths: dict[str, str]) -> list[str]:
    """Return a problem message for each constant channel, or else for each identical pair."""
    constant = [
        f"{paths[channel]} is constant in the brain; replace it with the real {channel}"
        for channel, values in brain_values.items()
        if values.min() == values.max()
    ]
    return constant or [
        f"{a} and {b} are identical ({paths[a]}, {paths[b]}); four different sequences are needed"
        for a, b in combinations(CHANNELS, 2)
        if np.array_equal(brain_values[a], brain_values[b])
    ]


def _join_problems(problems: list[str], replacements: dict[str, str]) -> InputError:
    """Return one error for the distinct `problems`. `replacements` redacts their private text."""
    return PrivateInputError("; ".join(dict.fromkeys(problems)), replacements)


def _raise_if_problems(problems: list[str]) -> None:
    """Raise one InputError that lists `problems`, if there are any."""
    if problems:
        raise _join_problems(problems, {})


def read_role(scan: Scan, role: str, read: ImageReader = read_image) -> Image:
    """Return the 3-D image of `scan` for `role`, a channel or "brain_mask", or raise InputError."""
    path = scan.files[role]
    image = read(path, role in scan.volumes)
    if role in scan.volumes:
        if image.values.shape[3] <= scan.volumes[role]:
            raise InputError(f"{path} has too few volumes to hold {role}")
        image = Image(image.values[..., scan.volumes[role]], image.affine)
    if min(shape := image.values.shape) < 2:
        raise InputError(f"{path} has the shape {shape}, and 3 axes are needed")
    return image


def _read_files(scan: Scan, read: ImageReader) -> tuple[dict[str, Image], list[str]]:
    """Return the readable images by role, and problem messages for unreadable or misaligned ones.

    The tumour mask is not read. The first channel defines the grid.
    """
    images, problems, paths, read = dict[str, Image](), [], scan.files, cache(read)
    for role in sorted(paths.keys() - MASK_ROLES, key=lambda role: (role not in CHANNELS, role)):
        try:
            image = read_role(scan, role, read)
        except InputError as error:
            problems.append(str(error))
            continue
        reference_role, reference = next(iter(images.items()), (role, image))
        images[role] = image
        problems += check_same_grid(images[role], paths[role], reference, paths[reference_role])
    return images, problems


def _check_mask_position(tissue: Array, flair: Array, brain: Mask, mask_path: str) -> list[str]:
    """Return a problem message if the non-empty `tissue` lies outside `brain` or is mirrored."""
    box = find_bounding_box(tissue)
    outside_fraction = 1 - np.count_nonzero(tissue[box][brain[box]]) / np.count_nonzero(tissue[box])
    if outside_fraction > MAX_OUTSIDE_FRACTION:
        return [f"{outside_fraction:.0%} of {mask_path} lies outside the brain"]
    return check_mask_mirroring(tissue, flair, brain, mask_path)


def _attach_images(loaded_scan: LoadedScan, images: dict[str, Image], scan: Scan) -> LoadedScan:
    """Return `loaded_scan` with the four channels and the brain mask, or raise InputError."""
    channels, tissue = [images[channel].values for channel in CHANNELS], loaded_scan.tissue
    paths = scan.files
    brain = _find_brain(images, loaded_scan.voxel_ml, paths)
    problems, comparison_flags = check_non_finite_voxels(
        dict(zip(CHANNELS, channels, strict=True)), brain, tissue, paths
    )
    _raise_if_problems(problems)
    for values in channels:
        brain &= np.isfinite(values)
    box = find_bounding_box(brain)
    brain_values = {channel: images[channel].values[box][brain[box]] for channel in CHANNELS}
    problems = _check_channels_distinct(brain_values, paths)
    if tissue is not None and tissue.any():
        problems += _check_mask_position(tissue, images["flair"].values, brain, scan.mask_path)
    _raise_if_problems(problems)
    normalised = [bool(np.mean(values < 0) > 0.05) for values in brain_values.values()]
    return replace(
        loaded_scan,
        images=channels,
        normalised=normalised,
        brain=brain,
        comparison_flags=loaded_scan.comparison_flags + comparison_flags,
    )


def read_scan(scan: Scan, read: ImageReader = read_image) -> LoadedScan:
    """Load and validate the files of `scan`, using `read(path, stacked)` for each.

    Raise one InputError that lists every problem that can be detected independently.
    """
    problems, paths = list(scan.problems), scan.files
    if not scan.has_images and not scan.has_mask:
        missing = ", ".join(channel for channel in CHANNELS if channel not in paths)
        problems.append(f"there is no mask, and no {missing}")
    images, file_problems = _read_files(scan, read)
    reference_role, reference = next(iter(images.items()), ("", None))
    mask, replacements = None, dict[str, str]()
    try:
        mask = load_mask(scan, reference, read) if scan.has_mask else None
    except InputError as error:
        problems.append(str(error))
        replacements |= error.replacements if isinstance(error, PrivateInputError) else {}
    if mask and reference:
        reference_path = paths[reference_role]
        file_problems += check_same_grid(mask.image, scan.mask_path, reference, reference_path)
    problems += file_problems
    if (reference := reference or (mask.image if mask else None)) is None:
        raise _join_problems(problems, replacements)
    tissue, voxel_ml = mask.image.values if mask else None, reference.voxel_ml
    loaded_scan = replace(
        LoadedScan(reference.zooms, voxel_ml, [], [], None, tissue),
        regions=mask.regions if mask else get_available_regions(scan.labels),
        comparison_flags=mask.flags if mask else [],
        affine=mask.image.affine if mask else reference.affine,
        channels={channel: images[channel] for channel in CHANNELS if channel in images},
    )
    try:
        if scan.has_images and not file_problems:
            loaded_scan = _attach_images(loaded_scan, images, scan)
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise _join_problems(problems, replacements)
    if tissue is None or "t1ce" not in images or not tissue.any():
        return loaded_scan
    t1ce, t1 = images["t1ce"].values, images["t1"].values if "t1" in images else None
    brain = _find_foreground(t1ce) if loaded_scan.brain is None else loaded_scan.brain
    problems, comparison_flags = check_enhancement(tissue, t1ce, t1, brain, voxel_ml)
    _raise_if_problems(problems)
    return replace(loaded_scan, comparison_flags=loaded_scan.comparison_flags + comparison_flags)


def _hash_source(path: str) -> str:
    """Return a digest of the contents of the file or DICOM directory `path`."""
    checksums = sorted(map(compute_checksum, list_source_files(path)))
    return hashlib.sha256("".join(checksums).encode()).hexdigest()


def check_scan(scan: Scan, spacing_mm: float) -> ScanCheckResult:
    """Validate `scan` and return its row of the cohort table. A problem is returned, not raised."""
    try:
        loaded_scan = read_scan(scan)
    except InputError as error:
        return ScanCheckResult(scan.subject, scan.has_images, redact_error(error, scan), str(error))
    return replace(
        loaded_scan.create_check_result(spacing_mm, scan.subject),
        missing=[channel for channel in CHANNELS if channel not in scan.files],
        checksums={role: _hash_source(path) for role, path in scan.files.items()},
    )
