"""The vector field for training: in float32, with an explicit vector-Jacobian product.

Autograd would spend a third of the time between the matrix products, on a pass over memory for each
bias, activation and sum. Here each layer makes one pass.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from gliomorph.core.arrays import Array
from gliomorph.dynamics.kernels.dopri5 import VjpFunction

_float32, _VECTOR_TYPE, _BATCH_TYPE = np.float32, numba.float32[::1], numba.float32[:, :, ::1]
# Explicit signatures compile on import, so that the fork server loads them once for all jobs.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "cache": True}


@numba.njit((_VECTOR_TYPE, _VECTOR_TYPE), **_OPTIONS)
def compute_tanh(values: Array, out: Array) -> None:
    """Write the tanh of `values` to `out`, to float32's precision and faster than torch.

    p / q is Lambert's continued fraction for the tanh of half the argument, to seven terms.
    """
    for i in range(len(values)):
        x = min(max(_float32(0.5) * values[i], _float32(-5)), _float32(5))
        s = x * x
        p = x * (_float32(135135) + s * (_float32(17325) + s * (_float32(378) + s)))
        q = _float32(135135) + s * (_float32(62370) + s * (_float32(3150) + s * _float32(28)))
        out[i] = (p + p) * q / (p * p + q * q)


@numba.njit((_BATCH_TYPE, _BATCH_TYPE, _BATCH_TYPE), **_OPTIONS)
def _backpropagate_tanh(gradient: Array, outputs: Array, bias_gradient: Array) -> None:
    """Backpropagate `gradient` through a tanh in place, and add it to `bias_gradient`."""
    for member in range(gradient.shape[0]):
        for point in range(gradient.shape[1]):
            for unit in range(gradient.shape[2]):
                output = outputs[member, point, unit]
                value = gradient[member, point, unit] * (_float32(1) - output * output)
                gradient[member, point, unit] = value
                bias_gradient[member, 0, unit] += value


class FieldWithVjp:
    """Evaluates `VectorField`, with a `VjpFunction` that adds to the parameters' `grad`."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._values = [parameter.detach() for parameter in parameters]
        gradients = [torch.zeros_like(value) for value in self._values]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        self._transposed_weights = [weight.mT for weight in self._values[::2]]
        self._weight_gradients, self._bias_gradients = (
            gradients[::2],
            [g.numpy() for g in gradients[1::2]],
        )
        self._get_buffer = cache(torch.empty)

    def _apply_layer(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Array]:
        """Return tanh(inputs @ weight + bias) as a tensor, and as a NumPy view of it.

        The pre-activations reuse a cached buffer. The outputs are needed for the gradient, and
        cannot.
        """
        shape = *inputs.shape[:2], weight.shape[2]
        preactivations, outputs = self._get_buffer(shape), torch.empty(shape)
        torch.baddbmm(bias, inputs, weight, out=preactivations)
        compute_tanh(preactivations.numpy().ravel(), (values := outputs.numpy()).ravel())
        return outputs, values

    def __call__(self, z: Tensor, derivative: Tensor) -> VjpFunction:
        """Write f(`z`) to `derivative`, and return the vector-Jacobian product at `z`."""
        w1, b1, w2, b2, w3, b3 = self._values
        first, first_values = self._apply_layer(z, w1, b1)
        second, second_values = self._apply_layer(first, w2, b2)
        torch.baddbmm(b3, second, w3, out=derivative)

        def apply_vjp(derivative_gradient: Tensor, z_gradient: Tensor) -> None:
            (w1_gradient, w2_gradient, w3_gradient), (b1_gradient, b2_gradient, b3_gradient) = (
                self._weight_gradients,
                self._bias_gradients,
            )
            w1_transposed, w2_transposed, w3_transposed = self._transposed_weights
            b3_gradient += derivative_gradient.sum(dim=1, keepdim=True).numpy()
            _backpropagate_tanh(
                (second_gradient := torch.bmm(derivative_gradient, w3_transposed)).numpy(),
                second_values,
                b2_gradient,
            )
            w3_gradient += torch.bmm(derivative_gradient.mT, second).mT
            _backpropagate_tanh(
                (first_gradient := torch.bmm(second_gradient, w2_transposed)).numpy(),
                first_values,
                b1_gradient,
            )
            w2_gradient.baddbmm_(first.mT, second_gradient)
            w1_gradient.baddbmm_(z.mT, first_gradient)
            torch.bmm(first_gradient, w1_transposed, out=z_gradient)

        return apply_vjp
