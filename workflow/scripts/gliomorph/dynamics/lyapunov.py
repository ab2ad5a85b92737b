"""Section 2.6: finite-time Lyapunov exponents of a flow, by fixed RK4 steps in float64."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gliomorph.dynamics.field import DifferentiableFlow


def iterate_rk4(
    derivative: Callable[[Tensor], Tensor], y: Tensor, span: float, steps: int
) -> Iterator[Tensor]:
    """Yield the state after each of `steps` equal RK4 steps of y′ = derivative(y) over `span`."""
    h = span / steps
    for _ in range(steps):
        k1 = derivative(y)
        k2 = derivative(y.add(k1, alpha=h / 2))
        k3 = derivative(y.add(k2, alpha=h / 2))
        k4 = derivative(y.add(k3, alpha=h))
        y = y.add(k1 + k4, alpha=h / 6).add_(k2 + k3, alpha=h / 3)
        yield y


def compute_two_trajectory_exponents(
    flow: DifferentiableFlow, start: Tensor, offset: Tensor, window: float, steps: int
) -> tuple[Tensor, Tensor]:
    """Return the paper's λ (members, points) between `start` and `start + offset`.

    The first result uses the distance at the end points (section 2.6), the second its fitted slope
    (2.8).
    """
    pair = torch.cat([start, start + offset], dim=1)
    log_distances = torch.stack(
        [
            torch.sub(*state.chunk(2, dim=1)).norm(dim=-1).log()
            for state in (pair, *iterate_rk4(flow, pair, window, steps))
        ],
        dim=-1,
    )
    times = torch.linspace(-window / 2, window / 2, steps + 1, dtype=log_distances.dtype)
    return (
        log_distances[..., -1] - log_distances[..., 0]
    ) / window, log_distances @ times / times.square().sum()


def compute_mean_log_stretch(singular: Tensor) -> Tensor:
    """Return E log ‖M u‖ over all unit vectors u, from the singular values (..., d) of M.

    With Gaussian g it is ½ (E log Σ sᵢ² gᵢ² − E log Σ gᵢ²). Frullani's integral for the logarithm
    makes that one smooth integral of the two Laplace transforms, so no direction is sampled.
    """
    largest, step = singular[..., :1], 0.5
    t = torch.arange(-30, 50, step, dtype=singular.dtype).exp()[:, None]
    stretched = (1 + t * (singular / largest).square()[..., None, :]).prod(dim=-1).rsqrt()
    unit = (1 + t[:, 0]) ** (-singular.shape[-1] / 2)
    return largest[..., 0].log() + (unit - stretched).sum(dim=-1) * step / 2


@dataclass(frozen=True)
class TangentExponents:
    """Exponents from the Jacobian of the flow map. Every array starts with (members, points)."""

    spectrum: Tensor  # (..., d), descending
    growth: Tensor  # (..., samples): mean log stretch at equal times up to the window's end
    averaged: Tensor  # the paper's λ, averaged over all directions
    divergence: Tensor  # Tr J, averaged along the trajectory


def compute_tangent_exponents(
    flow: DifferentiableFlow, start: Tensor, window: float, steps: int, samples: int = 1
) -> TangentExponents:
    """Return the exponents of `flow` from `start` (members, points, d) over the time `window`.

    It integrates the variational equation M′ = J M with the trajectory in `steps` RK4 steps, and
    records the growth at `samples` times.
    """
    size = start.shape[-1]

    def compute_derivative(y: Tensor) -> Tensor:
        f, jacobian = flow.evaluate_with_jacobian(y[..., :size])
        change = jacobian @ y[..., size:-1].unflatten(-1, (size, size))
        trace = jacobian.diagonal(dim1=-2, dim2=-1).sum(dim=-1, keepdim=True)
        return torch.cat([f, change.flatten(-2), trace], dim=-1)

    identity = torch.eye(size, dtype=start.dtype).ravel().expand(*start.shape[:2], -1)
    y = torch.cat([start, identity, torch.zeros_like(start[..., :1])], dim=-1)
    growth = []
    for _ in range(samples):
        for y in iterate_rk4(compute_derivative, y, window / samples, -(-steps // samples)):  # noqa: B007, B020
            pass
        singular = torch.linalg.svdvals(y[..., size:-1].unflatten(-1, (size, size)))
        growth.append(compute_mean_log_stretch(singular))
    return TangentExponents(
        singular.log() / window, torch.stack(growth, -1), growth[-1] / window, y[..., -1] / window
    )
