"""The Dormand-Prince solver with dense output, and its reverse-mode gradient."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.integrate import RK45
from torch import Tensor

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.dynamics.ensemble import DIVERGED_MESSAGE, MAX_STEPS, choose_first_step

STAGE_WEIGHTS = np.vstack([np.pad(RK45.A[1:], ((0, 0), (0, 1))), RK45.B])
ERROR_WEIGHTS = RK45.E * 2 / 3  # Shampine's estimate, as in torchdiffeq.
# A vector-Jacobian product: takes the gradient of f(z), writes that of z to its second argument,
# and may add to the gradients of parameters.
VjpFunction = Callable[[Tensor, Tensor], None]


class _SolverStep(NamedTuple):
    """An accepted step. Its states are weighted sums of its start and its seven derivatives."""

    stages: Array  # The weights of the six states at which it evaluates the field.
    vjps: list[VjpFunction]  # One for each of those evaluations.
    frames: slice  # The output times within the step.
    weights: Array  # The weights of the states at those times.


def _allocate_rows(count: int, like: Tensor) -> tuple[Array, tuple[Tensor, ...]]:
    """Allocate `count` tensors shaped as `like`, and return two views of their memory.

    The first is a NumPy matrix, for weighted sums; the second is the tensors, for the field.
    """
    rows = like.new_empty(count, *like.shape)
    return rows.numpy().reshape(count, -1), rows.unbind()


@np.errstate(over="ignore", invalid="ignore")
def integrate_with_vjp(
    field: Callable[[Tensor, Tensor], VjpFunction],
    start: Tensor,
    times: Tensor,
    rtol: float,
    atol: float,
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Return the states that `integrate_flow` gives, and a function for their backward pass.

    That function maps the gradient of the states to the gradient of `start`. `field` takes a state,
    writes its derivative to its second argument, and returns a `VjpFunction`. torchdiffeq with
    autograd spends half of a fit on sums and copies; here each sum is one matrix product.
    """
    output_times, step, frame_count = times.double().numpy(), choose_first_step(times), 0
    time, end, steps = output_times[0], output_times[-1], list[_SolverStep]()
    states, (terms, term_tensors) = (
        start.new_empty(len(output_times), *start.shape),
        _allocate_rows(8, start),
    )
    term_tensors[0].copy_(start)
    first_vjp = field(start, term_tensors[1])

    def prepend_start_weight(derivative_weights: Array) -> Array:
        return np.hstack(
            [np.ones((len(derivative_weights), 1)), derivative_weights], dtype=terms.dtype
        )

    for _ in range(MAX_STEPS):
        step_end = min(time + step, end)
        step = step_end - time
        stages, vjps, (stage_states, inputs) = (
            prepend_start_weight(step * STAGE_WEIGHTS),
            [],
            _allocate_rows(len(STAGE_WEIGHTS), start),
        )
        for stage, weights in enumerate(stages):
            np.matmul(weights[: stage + 2], terms[: stage + 2], out=stage_states[stage])
            vjps.append(field(inputs[stage], term_tensors[stage + 2]))
        error = (step * ERROR_WEIGHTS).astype(terms.dtype) @ terms[1:]
        error /= atol + rtol * np.maximum(abs(terms[0]), abs(stage_states[-1]))
        if not np.isfinite(ratio := float(error @ error / len(error)) ** 0.5):
            break
        if ratio <= 1:
            frames = slice(
                frame_count, frame_count := int(np.searchsorted(output_times, step_end, "right"))
            )
            fractions = (output_times[frames, None] - time) / step
            weights = prepend_start_weight(step * fractions ** np.arange(1, 5) @ RK45.P.T)
            np.matmul(weights, terms, out=states.flatten(1).numpy()[frames])
            steps.append(_SolverStep(stages, vjps, frames, weights))
            time, terms[0], terms[1] = step_end, stage_states[-1], terms[-1]
        if time == end:
            return states, partial(_backpropagate_steps, first_vjp, steps)
        step *= min(max(0.9 * max(ratio, 1e-9) ** -0.2, 1 if ratio < 1 else 0.2), 10)
    raise InputError(DIVERGED_MESSAGE)


@np.errstate(over="ignore", invalid="ignore")
def _backpropagate_steps(
    first_vjp: VjpFunction, steps: list[_SolverStep], states_gradient: Tensor
) -> Tensor:
    """Return the gradient of the start state, given `states_gradient` at all output times."""
    terms_gradient, term_gradient_tensors = _allocate_rows(8, states_gradient[0])
    stages_gradient, stage_gradient_tensors = _allocate_rows(len(STAGE_WEIGHTS), states_gradient[0])
    next_gradient = np.zeros_like(terms_gradient[:2])  # Of the next step's start and f(start).
    for stages, vjps, frames, weights in reversed(steps):
        np.matmul(weights.T, states_gradient.flatten(1).numpy()[frames], out=terms_gradient)
        terms_gradient[-1] += next_gradient[1]
        vjps[-1](term_gradient_tensors[-1], stage_gradient_tensors[-1])
        stages_gradient[-1] += next_gradient[0]
        for stage in reversed(range(len(stages) - 1)):
            terms_gradient[stage + 2] += (
                stages[stage + 1 :, stage + 2].copy() @ stages_gradient[stage + 1 :]
            )
            vjps[stage](term_gradient_tensors[stage + 2], stage_gradient_tensors[stage])
        next_gradient = stages[:, :2].T @ stages_gradient
        next_gradient += terms_gradient[:2]
    terms_gradient[:2] = next_gradient
    first_vjp(term_gradient_tensors[1], stage_gradient_tensors[0])
    return term_gradient_tensors[0] + stage_gradient_tensors[0]
