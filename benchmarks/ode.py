"""Fitting one member of the ODE ensemble."""

from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks import plain
from benchmarks.timing import (
    SETTINGS,
    Result,
    build_result_row,
    measure_peak_rate,
    run_in_subprocess,
    time_call,
)
from benchmarks.training import create_trainer
from gliomorph.autoencoder.incremental import IncrementalEncoder
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, create_rng
from gliomorph.dynamics.ensemble import fit_scaler_and_pca, simulate_trajectories
from gliomorph.dynamics.fitting import PENALTY_POINTS, fit_ensemble
from gliomorph.dynamics.kernels.dopri5 import VjpFunction
from gliomorph.dynamics.kernels.field_vjp import FieldWithVjp
from gliomorph.generators.frames import generate_frames
from gliomorph.imaging.volume import Volume


def create_benchmark_latents(volumes: list[Volume], count: int) -> Array:
    """Return `count` trajectories: those of `volumes`, each shifted and scaled at random."""
    network, rng = create_trainer("float32", "cpu").network, create_rng("latents")
    paths = []
    for index in range(24):
        volume = volumes[index % len(volumes)]
        frames = generate_frames(
            "morph", extract_region_mask(volume.tissue, "enhancing"), str(index), SETTINGS
        )
        paths.append(IncrementalEncoder(network, volume.build_image()).encode_frames(frames))
    sampled = np.stack(paths)[rng.integers(24, size=count)]
    centre, spread = sampled.mean(axis=(0, 1)), sampled.std(axis=(0, 1))
    scaled = (sampled - centre) * rng.uniform(0.5, 1.5, (count, 1, 1))
    return scaled + 0.5 * spread * rng.standard_normal((count, 1, 16))


def time_plain_fit(latents: Array, tuned: bool) -> Result:
    """Return the time and error of one plain fit to `latents`."""
    centre, scale, *_ = fit_scaler_and_pca(latents, "per_dimension")
    z = torch.from_numpy((latents - centre) / scale).float()
    options: dict[str, Any] = {"fused": True, "rtol": 1e-3, "atol": 1e-3} if tuned else {}
    torch.manual_seed(0)
    seconds, field = time_call(lambda: plain.fit_ode(z, SETTINGS.ode.epochs, **options))
    with torch.no_grad():
        return {"seconds": seconds, "error": float(plain.compute_trajectory_error(field, z))}


def time_our_fit(latents: Array) -> Result:
    """Return the time per member, the error and the arithmetic floor of our fit to `latents`."""
    settings, evaluate, points = SETTINGS.ode, FieldWithVjp.__call__, []

    def count_and_evaluate(field: FieldWithVjp, z: Tensor, derivative: Tensor) -> VjpFunction:
        points.append(z.shape[1])
        return evaluate(field, z, derivative)

    with patch.object(FieldWithVjp, "__call__", count_and_evaluate):
        seconds, (ensemble, _) = time_call(lambda: fit_ensemble(latents, latents, settings, 0))
    z = ensemble.standardise_latents(latents)
    error = (simulate_trajectories(ensemble.build_field(), z[:, 0], 8, 24) - z).square().mean()
    # Each weight is multiplied and added once forward and twice backward.
    outer, inner = latents.shape[2] * settings.hidden, settings.hidden**2
    products = sum(points) * (2 * outer + inner)
    products += settings.epochs * PENALTY_POINTS * (outer + 2 * inner)
    return {
        "seconds": seconds / settings.members,
        "error": float(error),
        "floor_s": 6 * products / measure_peak_rate(torch.float32),
    }


def benchmark_ode(latents: Array) -> Result:
    """Return the benchmark row of fitting one member to `latents`."""
    default = run_in_subprocess(time_plain_fit, latents, False, allocator=False)
    tuned, ours = (
        run_in_subprocess(time_plain_fit, latents, True),
        run_in_subprocess(time_our_fit, latents),
    )
    errors = {"plain": default["error"], "tuned": tuned["error"], "ours": ours["error"]}
    unit = f"CPU s per member, {len(latents)} subjects"
    return build_result_row(
        unit, default, tuned, ours, errors["ours"] < 1.05 * errors["plain"], fit_error=errors
    )
