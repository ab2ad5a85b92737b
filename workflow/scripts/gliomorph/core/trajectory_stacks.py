"""Stacks: a cohort's trajectories under one generator, as arrays with a subject axis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gliomorph.core.arrays import Array, create_rng


def stack_trajectories(trajectories: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """Stack the arrays of each subject's latents file, omitting subjects without frames."""
    non_empty = [trajectory for trajectory in trajectories if len(trajectory["latents"])]
    if not non_empty:
        return {"subject": np.array([], str)}
    return {name: np.stack([trajectory[name] for trajectory in non_empty]) for name in non_empty[0]}


def get_initial_latents(stack: Mapping[str, Array]) -> Array:
    """Return the initial states of `stack`, with shape (subjects, mirrors, latent size).

    Only steady trajectories have more than one mirror image.
    """
    return stack.get("starts", stack["latents"][:, :1])


def sample_names(names: Sequence[str], count: int, *key: object) -> list[str]:
    """Return a sorted random sample of `count` of `names`, seeded by `key`.

    Each name has its own draw, so the order of `names` does not affect the sample.
    """
    return sorted(sorted(set(names), key=lambda name: create_rng(*key, name).random())[:count])


def select_held_out(patients: Sequence[str], fraction: float, seed: int) -> Array:
    """Return a mask over `patients` (one ID per scan) that holds out `fraction` of patients.

    All scans of a patient are on the same side of the split.
    """
    patient_count = len(set(patients))
    held_out_count = min(max(round(fraction * patient_count), 1), patient_count - 1)
    return np.isin(patients, sample_names(patients, held_out_count, seed, "holdout"))


def shuffle_after_first(latents: Array, subjects: Sequence[str], seed: int) -> Array:
    """Return `latents` (subjects, frames, latent size) with all frames but the first shuffled.

    Keeping the initial state keeps the distances from it to the other frames.
    """
    shuffled = latents.copy()
    for frames, subject in zip(shuffled, subjects, strict=True):
        create_rng(seed, "shuffle after first", subject).shuffle(frames[1:])
    return shuffled
