"""An explicit finite-volume solver of the Fisher–KPP equation, and its discrete adjoint.

In the dimensionless time τ = ρt, with the infiltration length ℓ = √(D/ρ) of white matter,

    ∂u/∂τ = ℓ² ∇·(d ∇u) + u(1 − u),

where d is the diffusivity relative to white matter. A step is an Euler step of the diffusion and
then the exact solution of the logistic term. No flux crosses the grid's boundary.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from gliomorph.core.arrays import Array

MAX_TIME_STEP = 0.2
DIFFUSION_NUMBER = 0.15  # ℓ²Δτ/h². The scheme is monotone up to 1/6.
FLUSH_THRESHOLD = np.float32(1e-25)  # Arithmetic on subnormal numbers is many times slower.
ZERO, ONE = np.float32(0), np.float32(1)
FAST_MATH = {"contract", "reassoc", "nsz"}


@dataclass(frozen=True)
class Medium:
    """A grid's face diffusivities. Flat arrays have one ghost plane at each end of axis 0."""

    shape: tuple[int, ...]
    spacing_mm: float
    faces: Array  # (3, padded size) float32: between each cell and the next along the axis.

    @classmethod
    def from_diffusivity(cls, diffusivity: Array, spacing_mm: float) -> "Medium":
        """Take harmonic means, so that no flux enters a cell whose `diffusivity` is 0."""
        faces = np.zeros((3, len(diffusivity) + 2, *diffusivity.shape[1:]), np.float32)
        for axis in range(3):
            cells = np.moveaxis(diffusivity, axis, 0)
            means = 2 * cells[1:] * cells[:-1] / np.maximum(cells[1:] + cells[:-1], 1e-12)
            np.moveaxis(faces[axis, 1:-1], axis, 0)[:-1] = means
        return cls(diffusivity.shape, spacing_mm, faces.reshape(3, -1))

    @property
    def strides(self) -> tuple[int, int]:
        return self.shape[1] * self.shape[2], self.shape[2]

    def pad_field(self, field: Array) -> Array:
        return np.pad(field.astype(np.float32).ravel(), self.strides[0])

    def crop_field(self, padded: Array) -> Array:
        return padded.reshape(-1, *self.shape[1:])[1:-1]


@njit(inline="always")
def _compute_divergence(
    u: Array, faces: Array, index: np.uint64, plane: np.uint64, row: np.uint64
) -> np.float32:
    """Return h² ∇·(d ∇u). Unsigned indices omit the wraparound test that blocks vectorisation."""
    one, centre = np.uint64(1), u[index]
    return (
        faces[0, index] * (u[index + plane] - centre)
        + faces[0, index - plane] * (u[index - plane] - centre)
        + faces[1, index] * (u[index + row] - centre)
        + faces[1, index - row] * (u[index - row] - centre)
        + faces[2, index] * (u[index + one] - centre)
        + faces[2, index - one] * (u[index - one] - centre)
    )


@njit(cache=True, fastmath=FAST_MATH, error_model="numpy")
def _step_forward(
    u: Array, result: Array, faces: Array, strides: tuple[int, int], number: float, gain: float
) -> None:
    """Write the next density to `result`. `number` is ℓ²Δτ/h² and `gain` is exp(Δτ)."""
    plane, row = np.uint64(strides[0]), np.uint64(strides[1])
    c, g = np.float32(number), np.float32(gain)
    for offset in range(len(u) - 2 * strides[0]):
        index = np.uint64(offset) + plane
        v = u[index] + c * _compute_divergence(u, faces, index, plane, row)
        result[index] = g * v / (ONE + (g - ONE) * v) if v > FLUSH_THRESHOLD else ZERO


@njit(cache=True, fastmath=FAST_MATH, error_model="numpy")
def _step_backward(
    adjoint: Array,
    result: Array,
    u: Array,
    faces: Array,
    strides: tuple[int, int],
    number: float,
    gain: float,
) -> tuple[float, float]:
    """Pull `adjoint` back through the diffusion of `u`, and through the reaction that gave `u`.

    Return these two operations' terms of ∂loss/∂number and of ∂loss/∂Δτ.
    """
    plane, row = np.uint64(strides[0]), np.uint64(strides[1])
    c, g, inverse_gain = np.float32(number), np.float32(gain), np.float32(1 / gain)
    number_gradient, step_gradient = ZERO, ZERO
    for offset in range(len(u) - 2 * strides[0]):
        index = np.uint64(offset) + plane
        divergence = _compute_divergence(adjoint, faces, index, plane, row)
        p = adjoint[index] + c * divergence
        p = p if abs(p) > np.float32(1e-18) else ZERO
        density = u[index] if u[index] > np.float32(1e-12) else ZERO
        number_gradient += divergence * density
        step_gradient += p * density * (ONE - density)
        result[index] = p * (g - (g - ONE) * density) ** 2 * inverse_gain
    return float(number_gradient), float(step_gradient)


def compute_time_step(length_mm: float, spacing_mm: float) -> float:
    """Return the largest Δτ that the solver takes."""
    return min(MAX_TIME_STEP, DIFFUSION_NUMBER * (spacing_mm / length_mm) ** 2)


def count_steps(length_mm: float, spacing_mm: float, duration: float) -> int:
    return max(1, math.ceil(duration / compute_time_step(length_mm, spacing_mm)))


def iterate_densities(
    medium: Medium, initial: Array, length_mm: float, time_step: float
) -> Iterator[Array]:
    """Yield the density after each step, without end. The next steps overwrite each array."""
    current = medium.pad_field(initial)
    following = np.zeros_like(current)
    number, gain = time_step * (length_mm / medium.spacing_mm) ** 2, math.exp(time_step)
    while True:
        _step_forward(current, following, medium.faces, medium.strides, number, gain)
        current, following = following, current
        yield medium.crop_field(current)


def solve_density(medium: Medium, initial: Array, length_mm: float, duration: float) -> Array:
    """Return the density at τ = `duration`."""
    step_count = count_steps(length_mm, medium.spacing_mm, duration)
    densities = iterate_densities(medium, initial, length_mm, duration / step_count)
    for _ in range(step_count - 1):
        next(densities)
    return next(densities)


class AdjointSolver:
    """Stores every step of a solve, to give all gradients for the cost of about one more solve."""

    def __init__(self, medium: Medium) -> None:
        self.medium = medium
        self._buffers: list[Array] = []  # Reused, because page faults cost more than a step.

    def solve_density(self, initial: Array, length_mm: float, duration: float) -> Array:
        medium, buffers = self.medium, self._buffers
        self._step_count = count_steps(length_mm, medium.spacing_mm, duration)
        self._time_step = duration / self._step_count
        self._number = self._time_step * (length_mm / medium.spacing_mm) ** 2
        buffers[:1] = [medium.pad_field(initial)]
        buffers += [np.zeros_like(buffers[0]) for _ in range(self._step_count + 1 - len(buffers))]
        constants = medium.faces, medium.strides, self._number, math.exp(self._time_step)
        for step in range(self._step_count):
            _step_forward(buffers[step], buffers[step + 1], *constants)
        return medium.crop_field(buffers[self._step_count])

    def compute_gradients(self, density_gradient: Array) -> tuple[Array, float, float]:
        """Return the gradients for the last solve's `initial`, log length and log duration."""
        medium, gain = self.medium, math.exp(self._time_step)
        final, adjoint = self._buffers[self._step_count], medium.pad_field(density_gradient)
        number_gradient, step_gradient = 0.0, float(np.sum(adjoint * final * (1 - final)))
        adjoint *= (gain - (gain - 1) * final) ** 2 / gain
        result = np.zeros_like(adjoint)
        for step in reversed(range(self._step_count)):
            # No reaction precedes the initial density, and a gain of 1 is the identity.
            constants = medium.faces, medium.strides, self._number, gain if step else 1.0
            terms = _step_backward(adjoint, result, self._buffers[step], *constants)
            number_gradient += terms[0]
            step_gradient += terms[1] if step else 0
            adjoint, result = result, adjoint
        diffusion_term = number_gradient * self._number
        duration_gradient = diffusion_term + step_gradient * self._time_step
        return medium.crop_field(adjoint), 2 * diffusion_term, duration_gradient
