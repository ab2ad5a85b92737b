"""The frames of each named generator, for one subject."""

from itertools import pairwise

import numpy as np

from gliomorph.core.arrays import Array, Mask, create_rng
from gliomorph.generators.morphology import draw_growth_schedule, flip_voxels, generate_morph_frames
from gliomorph.generators.names import get_noise_generators, get_radius_generators
from gliomorph.settings import Settings


def create_noisy_mask(mask: Mask, percent: float, subject: str, seed: int) -> Mask:
    """Return `mask` with `percent` of its bounding box inverted, seeded by `subject` and `seed`."""
    return flip_voxels(mask, percent, create_rng(seed, "noise", percent, subject))


def generate_frames(name: str, mask: Mask, subject: str, settings: Settings) -> list[Mask]:
    """Return the sequence of masks that the generator `name` produces from `mask`.

    All radii and noise levels use the same jitter for a `subject`, so they differ in one parameter
    only.
    """
    frame_count, radius = settings.trajectories.frames, 1
    step_count = frame_count - 1 if settings.trajectories.shrink else frame_count // 2
    if name == "sdf":
        from gliomorph.generators.sdf import (
            generate_sdf_frames,  # Lazy: `morph` does not need SciPy.
        )

        amplitude, sigma = settings.generators.sdf_amplitude, settings.generators.sdf_sigma
        rng = create_rng(settings.seed, "sdf", subject)
        return generate_sdf_frames(mask, frame_count, amplitude, sigma, rng)[: step_count + 1]
    if name.startswith("noise"):
        mask = create_noisy_mask(
            mask, get_noise_generators(settings.generators)[name], subject, settings.seed
        )
    elif name != "morph":
        radius = get_radius_generators(settings.generators)[name]
    jitter_rng = create_rng(settings.seed, "jitter", subject)
    schedule = draw_growth_schedule(frame_count, settings.trajectories.jitter, jitter_rng)
    return generate_morph_frames(mask, radius, schedule[:step_count])


def reorder_frames(name: str, latents: Array, subject: str, seed: int) -> Array:
    """Return the frames of `latents` reversed if `name` is "reverse", and shuffled otherwise."""
    if name == "reverse":
        return latents[::-1]
    return create_rng(seed, "shuffle", subject).permutation(latents)


def describe_frames(frames: list[Mask]) -> dict[str, float]:
    """Return the paper's deformation d, and the counts of empty and of clipped `frames`.

    d is the mean fraction of voxels that change, over the steps that start from a non-empty frame.
    """
    voxel_counts = [int(np.count_nonzero(frame)) for frame in frames]
    changed_fractions = [
        np.count_nonzero(before ^ after) / voxel_count
        for (before, after), voxel_count in zip(pairwise(frames), voxel_counts, strict=False)
        if voxel_count
    ]
    return {
        "deformation": float(np.mean(changed_fractions)) if changed_fractions else np.nan,
        "empty_frames": voxel_counts.count(0),
        "clipped_frames": sum(
            any(frame.take([0, -1], axis).any() for axis in range(3)) for frame in frames
        ),
    }
