"""A fitted ensemble with its scaler and PCA, and its file."""

from dataclasses import dataclass

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torchdiffeq import odeint

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.core.files import PathLike, write_atomically
from gliomorph.dynamics.field import DifferentiableFlow, VectorField

DIVERGED_MESSAGE = "Neural ODE training diverged. Lower `ode.learning_rate`."
MAX_STEPS = 5000  # Between two output times. A converged fit takes only a few.
_PARAMETER_NAMES = ("w1", "b1", "w2", "b2", "w3", "b3")
_SCALER_FIELDS = ("centre", "scale", "axes", "explained", "typical_start")


@dataclass(frozen=True)
class Ensemble:
    """The parameters of the fitted vector fields, with the scaler and PCA of their latents."""

    parameters: list[Tensor]
    centre: Array  # (d,)
    scale: Array  # (d,)
    axes: Array  # (3, d): the first principal components of the standardised latents
    explained: Array  # (3,): their fractions of the variance
    typical_start: Array  # (d,): the mean standardised first frame

    def build_field(self, members: slice = slice(None)) -> VectorField:
        """Return the vector fields of `members`.

        They are float64, so that a subject's values do not depend on the rest of its batch.
        """
        return VectorField([parameter[members].double() for parameter in self.parameters])

    def standardise_latents(self, latents: Array) -> Tensor:
        """Return `latents` (..., d) centred and scaled as in the fit."""
        return torch.from_numpy((latents - self.centre) / self.scale)

    def save_to_file(self, path: PathLike) -> None:
        """Write the ensemble to the safetensors file `path`."""
        arrays = {
            name: p.numpy() for name, p in zip(_PARAMETER_NAMES, self.parameters, strict=True)
        }
        with write_atomically(path) as temporary_path:
            save_file(
                arrays | {name: getattr(self, name) for name in _SCALER_FIELDS}, temporary_path
            )

    @classmethod
    def from_file(cls, path: PathLike) -> "Ensemble":
        """Read an ensemble that `save_to_file` wrote."""
        arrays = load_file(path)
        parameters = [torch.from_numpy(arrays[name]) for name in _PARAMETER_NAMES]
        return cls(parameters, *(arrays[name] for name in _SCALER_FIELDS))


def fit_scaler_and_pca(latents: Array, scaling: str) -> tuple[Array, ...]:
    """Fit the scaler and PCA to `latents` (subjects, frames, d), by the method `scaling`.

    Returns the `Ensemble` fields from `centre` to `typical_start`.
    """
    points = latents.reshape(-1, latents.shape[-1]).astype(np.float64)
    centre, variance = points.mean(axis=0), points.var(axis=0)
    if scaling != "per_dimension":
        variance = np.full_like(variance, variance.mean() if scaling == "global" else 1)
    scale = np.where(variance > 0, np.sqrt(variance), 1.0)
    _, singular, axes = np.linalg.svd((points - centre) / scale, full_matrices=False)
    axes = axes[:3] * np.sign(axes[:3].sum(axis=1, keepdims=True))
    explained = singular[:3] ** 2 / (np.square(singular).sum() or 1)
    return centre, scale, axes, explained, (latents[:, 0].mean(axis=0) - centre) / scale


def choose_first_step(times: Tensor) -> float:
    """Return the solver's initial step: three frames. Its own estimate starts far too small."""
    return float(times[1] - times[0]) * 3


def integrate_flow(
    field: DifferentiableFlow, start: Tensor, times: Tensor, rtol: float, atol: float
) -> Tensor:
    """Return states (times, members, points, d) by dopri5, from `start` (members, points, d)."""
    options = {
        "first_step": choose_first_step(times),
        "step_t": times[-1:],
        "max_num_steps": MAX_STEPS,
    }
    try:
        return odeint(
            lambda _, z: field(z),
            start,
            times,
            rtol=rtol,
            atol=atol,
            method="dopri5",
            options=options,
        )
    except AssertionError as error:  # torchdiffeq reports failure by assertion.
        raise InputError(DIVERGED_MESSAGE) from error


def simulate_trajectories(field: VectorField, start: Tensor, span: float, frames: int) -> Tensor:
    """Return states (members, points, frames, d) from `start` (points, d) over the time `span`."""
    times = torch.linspace(0, span, frames, dtype=start.dtype)
    return integrate_flow(field, start.expand(field.members, -1, -1), times, 1e-6, 1e-8).movedim(
        0, 2
    )
