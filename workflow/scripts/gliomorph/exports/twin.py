"""The trajectories of a tumour and of one perturbed copy, its twin."""

import numpy as np

from gliomorph.autoencoder.network import Autoencoder
from gliomorph.autoencoder.trajectories import LATENT_TWINS, TumourEncoder
from gliomorph.core.arrays import Array, find_bounding_box
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.exports.geometry import restore_native_pose
from gliomorph.generators.frames import generate_frames
from gliomorph.generators.twins import create_twin_endpoints, unpack_twins
from gliomorph.imaging.previews import convert_to_greyscale, extract_slice, find_largest_slice
from gliomorph.imaging.volume import T1CE, Volume
from gliomorph.settings import Settings
from gliomorph.shape.trajectory_region import select_trajectory_region

MARGIN = 4


def compute_twin_trajectories(
    network: Autoencoder, ensemble: Ensemble, volume: Volume, subject: str, settings: Settings
) -> dict[str, Array]:
    """Return the movie's arrays for the tumour of `volume` and the first of its twins.

    `masks` (2, frames, h, w) lie on the slice `t1ce`, and `paths` (2, frames, 2) on the first two
    principal components. Per frame, `voxels` counts the voxels that differ, and `distance` is the
    Euclidean distance between the standardised latents.
    """
    encoder = TumourEncoder(network, volume, subject, settings, steady=True)
    settings = encoder.settings
    first, _ = create_twin_endpoints(
        encoder.mask, LATENT_TWINS, settings.seed, settings.trajectories.frames
    )
    pair = [generate_frames("morph", mask, subject, settings) for mask in unpack_twins(first, 1)]
    latents = np.stack([encoder.encode_frames(frames) for frames in pair])
    states = ensemble.standardise_latents(latents).numpy()
    voxels = [np.count_nonzero(original ^ twin) for original, twin in zip(*pair, strict=True)]
    mask = select_trajectory_region(volume.tissue, settings, steady=True)
    if settings.trajectories.pose == "aligned":
        pair = [restore_native_pose(frames, mask) for frames in pair]
    slice_index = find_largest_slice(mask, 2)
    masks = np.array(
        [[extract_slice(frame, 2, slice_index) for frame in frames] for frames in pair]
    )
    t1ce = convert_to_greyscale(
        extract_slice(volume.build_image()[..., T1CE], 2, slice_index),
        extract_slice(volume.brain, 2, slice_index),
    )
    _, rows, columns = find_bounding_box(
        np.concatenate([*masks, extract_slice(mask, 2, slice_index)[None]]), MARGIN
    )
    return {
        "t1ce": t1ce[rows, columns],
        "masks": masks[..., rows, columns],
        "paths": states @ ensemble.axes[:2].T,
        "voxels": np.array(voxels),
        "distance": np.linalg.norm(states[0] - states[1], axis=-1),
    }
