"""Latent trajectories of the generator `growth`, whose frames come from the scan's fitted PDE."""

from typing import Any

import numpy as np

from gliomorph.autoencoder.network import Autoencoder
from gliomorph.autoencoder.trajectories import TumourEncoder
from gliomorph.core.arrays import create_rng
from gliomorph.generators.pose import align_pose
from gliomorph.growth.domain import ObservedTumour
from gliomorph.growth.frames import (
    compute_twin_divergence,
    create_frame_domain,
    generate_growth_frames,
)
from gliomorph.growth.model import CORE_DENSITY, WHOLE_DENSITY, GrowthModel
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings
from gliomorph.shape.trajectory_region import select_trajectory_region


def encode_growth_trajectory(
    network: Autoencoder,
    volume: Volume,
    model: GrowthModel,
    tumour: ObservedTumour,
    subject: str,
    settings: Settings,
    copy_count: int,
) -> dict[str, Any]:
    """Return the contents of a latents file, with the pose and mirrors of the `steady` one.

    The frames follow the model's whole contour if `tumour.region` has oedema, and else its core.
    """
    threshold = WHOLE_DENSITY if settings.tumour.region in ("whole", "oedema") else CORE_DENSITY
    spacing_mm, domain = settings.preprocess.spacing_mm, create_frame_domain(model, tumour)
    # The analysis grid is the mask's array, resampled and shifted. The centroids give the shift.
    shift_mm = (np.argwhere(tumour.whole).mean(axis=0) + 0.5) * tumour.zooms
    shift_mm -= np.argwhere(volume.tissue).mean(axis=0) * spacing_mm
    axes = [np.arange(len(volume.tissue)) * spacing_mm + shift for shift in shift_mm]
    frame_count = settings.trajectories.frames // 2 + 1
    frames = generate_growth_frames(model, domain, threshold, frame_count, axes)
    volume_ml = np.count_nonzero(frames[0]) * spacing_mm**3 / 1000
    encoder = TumourEncoder(network, volume, subject, settings, steady=True)
    if encoder.settings.trajectories.pose == "aligned":
        region = select_trajectory_region(volume.tissue, settings, True)
        frames = [align_pose(frame, region)[0] for frame in frames]
    copies = np.stack([encoder.encode_frames(frames, m) for m in encoder.mirrors[:copy_count]])
    rng = create_rng(settings.seed, "growth twins", subject)
    return {
        "latents": copies[0],
        "copies": copies,
        "volume_ml": volume_ml,
        "twin_divergence": compute_twin_divergence(model, domain, threshold, rng),
    }
