"""Each subject's exponents under a fitted ensemble."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.trajectory_stacks import get_initial_latents
from gliomorph.dynamics.ensemble import Ensemble, simulate_trajectories
from gliomorph.dynamics.lyapunov import compute_tangent_exponents, compute_two_trajectory_exponents
from gliomorph.settings import Settings

GROWTH_SAMPLES = 8
CHUNK_SIZE = 32  # Subjects at a time: their Jacobians stay in cache, and memory is bounded.


def _compute_paper_exponents(
    ensemble: Ensemble, start: Tensor, subjects: Sequence[str], settings: Settings
) -> dict[str, Tensor]:
    """Return the paper's λ from one member and one random direction per subject.

    Two repeats measure its noise: with another direction, and with another member as well.
    """
    lyapunov = settings.lyapunov
    shape = (2, start.shape[1])
    directions = [
        create_rng(settings.seed, "direction", s).standard_normal(shape) for s in subjects
    ]
    offsets = torch.from_numpy(np.stack(directions, axis=1))
    offsets *= lyapunov.perturbation / offsets.norm(dim=-1, keepdim=True)

    def compute_exponents(member: int, draw: int) -> tuple[Tensor, Tensor]:
        field = ensemble.build_field(slice(member, member + 1))
        return compute_two_trajectory_exponents(
            field, start[None], offsets[draw][None], lyapunov.window, lyapunov.steps
        )

    ends, slope = compute_exponents(0, 0)
    refitted = (
        compute_exponents(1, 1)[0][0] if len(ensemble.parameters[0]) > 1 else ends[0] * np.nan
    )
    return {
        "lambda_paper": ends[0],
        "lambda_slope": slope[0],
        "lambda_paper_redrawn": compute_exponents(0, 1)[0][0],
        "lambda_paper_refitted": refitted,
    }


def score_states(
    ensemble: Ensemble,
    latents: Array,
    subjects: Sequence[str],
    settings: Settings,
    paper: bool = True,
    growth: bool = False,
) -> pd.DataFrame:
    """Return a table of exponents from the first `latents` (subjects, d).

    For (subjects, mirrors, d), it holds their mean over the mirror images. `paper` adds the paper's
    estimates, and `growth` the log stretch at several times.
    """
    samples = GROWTH_SAMPLES if growth else 1
    starts = ensemble.standardise_latents(latents.reshape(len(subjects), -1, latents.shape[-1]))
    field, lyapunov = ensemble.build_field(), settings.lyapunov
    chunks = [
        compute_tangent_exponents(
            field,
            z.expand(field.members, -1, -1),
            lyapunov.window,
            lyapunov.jacobian_steps,
            samples,
        )
        for z in starts.flatten(0, 1).split(CHUNK_SIZE)
    ]
    averaged, divergence, spectrum, stretch = (
        torch.cat([getattr(chunk, name) for chunk in chunks], dim=1)
        .unflatten(1, starts.shape[:2])
        .mean(dim=2)
        for name in ("averaged", "divergence", "spectrum", "growth")
    )
    standard_deviation = averaged.std(dim=0) if field.members > 1 else averaged[0] * np.nan
    columns = {
        "lambda": averaged.mean(dim=0),
        "lambda_se": standard_deviation / field.members**0.5,
        **(_compute_paper_exponents(ensemble, starts[:, 0], subjects, settings) if paper else {}),
        "lambda_max": spectrum[..., 0].mean(dim=0),
        "mean_divergence": divergence.mean(dim=0),
        "lambda_half_a": averaged[0::2].mean(dim=0),
        "lambda_half_b": averaged[1::2].mean(dim=0),
        "latent_distance": (starts - torch.from_numpy(ensemble.typical_start))
        .norm(dim=2)
        .mean(dim=1),
        **{f"exponent_{i}": v for i, v in enumerate(spectrum.mean(dim=0).T, start=1)},
        **{f"growth_{i}": v for i, v in enumerate(stretch.mean(dim=0).T, start=1)},
    }
    values: dict[str, Any] = {name: column.numpy() for name, column in columns.items()}
    return pd.DataFrame({"subject": subjects} | values)


def score_trajectories(
    ensemble: Ensemble, stack: Mapping[str, Array], settings: Settings, paper: bool
) -> pd.DataFrame:
    """Return each subject's exponents, with the arc length and frame statistics in `stack`."""
    subjects = stack["subject"].tolist()
    if not subjects:
        return pd.DataFrame(columns=["subject"])
    steps = ensemble.standardise_latents(stack["latents"]).diff(dim=1).norm(dim=-1)
    return score_states(
        ensemble, get_initial_latents(stack), subjects, settings, paper, not paper
    ).assign(
        arc_length=steps.sum(dim=1).numpy(),
        **{name: stack[name] for name in ("deformation", "empty_frames", "clipped_frames")},
        **{f"position_{axis}": stack["position"][:, i] for i, axis in enumerate("xyz")},
    )


def project_trajectories(
    ensemble: Ensemble, stack: Mapping[str, Array], span: float
) -> pd.DataFrame:
    """Return encoded frames and the members' mean simulation on the principal axes (2.7)."""
    if not len(stack["subject"]):
        return pd.DataFrame(columns=["subject", "kind", "frame", "pc1", "pc2", "pc3"])
    observed = ensemble.standardise_latents(stack["latents"])
    count, frames, _ = observed.shape
    simulated = simulate_trajectories(ensemble.build_field(), observed[:, 0], span, frames).mean(
        dim=0
    )
    index = {"subject": stack["subject"].repeat(frames), "frame": np.tile(range(frames), count)}
    tables = []
    for kind, states in (("encoded", observed), ("simulated", simulated)):
        scores = states.flatten(0, 1).numpy() @ ensemble.axes.T
        tables.append(pd.DataFrame(index | {f"pc{i + 1}": scores[:, i] for i in range(3)}))
        tables[-1].insert(1, "kind", kind)
    return pd.concat(tables)
