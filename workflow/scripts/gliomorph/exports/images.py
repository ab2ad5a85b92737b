"""NIfTI files on the analysis grid."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np

from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.scan import Scan
from gliomorph.core.arrays import Array, Mask
from gliomorph.core.files import PathLike, write_atomically
from gliomorph.exports.geometry import (
    compute_grid_affine,
    restore_native_pose,
)
from gliomorph.generators.frames import generate_frames
from gliomorph.generators.pose import align_pose
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings
from gliomorph.shape.trajectory_region import select_trajectory_region


def write_image(path: PathLike, values: Array, affine: Array, description: str) -> None:
    """Write `values` as a NIfTI file, with `description` cut to the header's 79 characters.

    Viewers differ in whether they read the sform or the qform, so both are set to `affine`.
    """
    image = nib.Nifti1Image(values, affine)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode("ascii", "replace")[:79]
    with write_atomically(path) as temporary_path:
        image.to_filename(temporary_path)


def write_channels(
    paths: Sequence[PathLike], image: Array, affine: Array, description: str
) -> None:
    """Write each channel of `image` (n, n, n, 4) to its own file in `paths`.

    Not every viewer opens a fourth axis.
    """
    for path, channel in zip(paths, np.moveaxis(image, -1, 0), strict=True):
        write_image(path, channel.astype(np.float32), affine, description)


def write_placeholders(paths: Sequence[PathLike], reason: str) -> None:
    """Write a one-voxel placeholder described by `reason` to each of `paths`.

    A job must write its outputs even for a scan that could not be read.
    """
    for path in paths:
        write_image(path, np.zeros((1, 1, 1), np.uint8), np.eye(4), reason)


def generate_native_frames(mask: Mask, subject: str, settings: Settings) -> Array:
    """Return the `morph` frames (n, n, n, frames) of `mask`, at its native position."""
    aligned = settings.trajectories.pose == "aligned"
    frames = generate_frames(
        "morph", align_pose(mask, mask)[1] if aligned else mask, subject, settings
    )
    return np.stack(restore_native_pose(frames, mask) if aligned else frames).transpose(1, 2, 3, 0)


def export_scan(
    scan: Scan,
    volume: Volume,
    settings: Settings,
    channel_paths: Sequence[PathLike],
    tissue_path: PathLike,
    frame_paths: Sequence[PathLike],
    no_frames_reason: str = "",
) -> None:
    """Write the preprocessed channels, tissue codes and frames of `scan` as NIfTI files.

    `frame_paths` are for the steady frames and the paper's. If `no_frames_reason` is given, those
    two files are empty masks with that description.
    """
    affine = compute_grid_affine(read_scan(scan), volume.brain, settings.preprocess.spacing_mm)
    write_channels(channel_paths, volume.build_image(), affine, "z-scores")
    write_image(tissue_path, volume.tissue, affine, "1 enhancing, 2 necrosis, 4 oedema")
    for path, steady in zip(frame_paths, (True, False), strict=True):
        mask = select_trajectory_region(volume.tissue, settings, steady)
        frame_settings = settings.apply_steady_overrides() if steady else settings
        values = (
            np.zeros_like(mask)
            if no_frames_reason
            else generate_native_frames(mask, scan.subject, frame_settings)
        )
        description = no_frames_reason or "simulated frames, not real time"
        write_image(path, values.view(np.uint8), affine, description)
