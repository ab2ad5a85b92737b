"""Section 2.5: an ensemble of vector fields, evaluated as one batch."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gliomorph.core.arrays import create_rng


class DifferentiableFlow(Protocol):
    """Autonomous vector fields on states (members, points, d)."""

    def __call__(self, z: Tensor) -> Tensor: ...

    def evaluate_with_jacobian(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return f(z), and its Jacobian (members, points, d, d) with J[i, j] = ∂fᵢ/∂zⱼ."""
        ...


def draw_initial_parameters(members: int, size: int, hidden: int, *key: object) -> list[Tensor]:
    """Draw weights (members, in, out) and biases (members, 1, out) as `torch.nn.Linear` does.

    `key` seeds the draw. A member's values do not depend on the number of members.
    """
    rngs = [create_rng(*key, "field", member) for member in range(members)]
    parameters = []
    for inputs, outputs in ((size, hidden), (hidden, hidden), (hidden, size)):
        for rows in (inputs, 1):
            values = np.stack([rng.uniform(-1, 1, (rows, outputs)) for rng in rngs])
            parameters.append(torch.from_numpy(values / inputs**0.5).float())
    return parameters


class VectorField:
    """f(z) = tanh(tanh(z W₁ + b₁) W₂ + b₂) W₃ + b₃.

    Computed through tanh(x) = 2 σ(2x) − 1 with the constants folded into the weights, because
    torch's sigmoid is up to ten times faster than its tanh.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        w1, b1, w2, b2, w3, b3 = parameters
        self.members = len(w1)
        self._w1, self._b1 = 2 * w1, 2 * b1
        self._w2, self._b2 = 4 * w2, 2 * (b2 - w2.sum(dim=1, keepdim=True))
        self._w3, self._b3 = 2 * w3, b3 - w3.sum(dim=1, keepdim=True)

    def _compute_activations(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sigmoid activations of both hidden layers at `z`."""
        first = torch.baddbmm(self._b1, z, self._w1).sigmoid_()
        return first, torch.baddbmm(self._b2, first, self._w2).sigmoid_()

    def __call__(self, z: Tensor) -> Tensor:
        return torch.baddbmm(self._b3, self._compute_activations(z)[1], self._w3)

    def compute_divergence(self, z: Tensor) -> Tensor:
        """Return Tr J (members, points), in closed form: Σᵢⱼ σ′₁ᵢ W₂ᵢⱼ σ′₂ⱼ (W₃ W₁)ⱼᵢ."""
        first, second = self._compute_activations(z)
        trace_weights = self._w2 * (self._w3 @ self._w1).mT
        return ((first * (1 - first)) @ trace_weights * (second * (1 - second))).sum(dim=-1)

    def evaluate_with_jacobian(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return f(z), and its Jacobian (members, points, d, d) with J[i, j] = ∂fᵢ/∂zⱼ."""
        first, second = self._compute_activations(z)
        members, points, size = z.shape
        inner = self._w1[:, None] * (first * (1 - first))[:, :, None]
        inner = (inner.flatten(1, 2) @ self._w2).view(members, points, size, -1)
        inner *= (second * (1 - second))[:, :, None]
        transposed = (inner.flatten(1, 2) @ self._w3).view(members, points, size, size)
        return torch.baddbmm(self._b3, second, self._w3), transposed.mT
