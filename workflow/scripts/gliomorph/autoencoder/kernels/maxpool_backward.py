"""The CPU gradient of a convolution and its max pooling, from the maximal outputs alone.

Only one output in eight is a maximum, and ReLU zeroes a third of those. torch's own gradient
multiplies all the others by zero, which would be two thirds of a training step.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from gliomorph.autoencoder.kernels.simd import load_vector, store_vector
from gliomorph.autoencoder.kernels.sparse_convolution import convolve_and_pool, is_compute_bound
from gliomorph.core.arrays import Array

SITE_BLOCK_SIZE = 24  # Sites whose inputs stay in cache while all kernels are processed.
# A kernel covers 3 x 3 lines of three voxels, and is summed in parts that fill AVX2's registers:
# three lines of 12 values in the first block, and 96 values of one line in the others.
SHORT_LINE_LENGTH, LONG_PART_LENGTH = 12, 96


class _SparseSums(NamedTuple):
    """Weighted sums of rows of one array, each of which is added to a row of another."""

    target_offsets: Array  # The offset of each sum in the target.
    counts: Array  # The number of terms of each sum.
    starts: Array  # (sums, terms): the offset of each term's row in the source.
    factors: Array


def _allocate_sums(target_offsets: Array, term_count: int, like: Array) -> _SparseSums:
    """Allocate one empty sum of up to `term_count` terms for each of `target_offsets`."""
    shape = len(target_offsets), term_count | 1  # An odd length avoids cache conflicts.
    return _SparseSums(
        target_offsets,
        np.zeros_like(target_offsets),
        np.empty(shape, int),
        np.empty(shape, like.dtype),
    )


@numba.njit(nogil=True, cache=True)
def _group_terms(
    sums: _SparseSums,
    max_indices: Array,
    output_gradients: Array,
    source_offsets: Array,
    by_kernel: bool,
) -> None:
    """Fill `sums` with one term for each non-zero value of `output_gradients` in a strip.

    With `by_kernel` there is a sum per kernel and block of sites, and `source_offsets` locates the
    convolution outputs. Otherwise there is a sum per output, and `source_offsets` locates the
    kernels.
    """
    _, counts, starts, factors = sums
    sites, kernels = output_gradients.shape
    counts.fill(0)
    for site in range(sites):
        for kernel in range(kernels):
            max_index, output_gradient = (
                np.uintp(max_indices[site, kernel]),
                output_gradients[site, kernel],
            )
            index = np.uintp(site // SITE_BLOCK_SIZE * kernels + kernel) if by_kernel else max_index
            count = np.uintp(counts[index])
            starts[index, count] = source_offsets[max_index if by_kernel else np.uintp(kernel)]
            factors[index, count] = output_gradient
            counts[index] += output_gradient != 0


@numba.njit(nogil=True, cache=True)
def _accumulate_long_parts(
    sums: _SparseSums,
    target: Array,
    target_part_offsets: Array,
    source: Array,
    source_part_offsets: Array,
) -> None:
    """Add `sums` of rows of `source` to `target`, in parts of LONG_PART_LENGTH values.

    The parts start at `target_part_offsets` and `source_part_offsets`.
    """
    target_offsets, counts, starts, factors = sums
    for part in range(len(target_part_offsets)):
        line, offset = source_part_offsets[part], target_part_offsets[part]
        for index in range(len(target_offsets)):
            position = offset + target_offsets[index]
            head, tail = load_vector(target, position, 64), load_vector(target, position + 64, 32)
            for term in range(np.uintp(counts[index])):
                start, factor = starts[index, term] + line, factors[index, term]
                head = head + load_vector(source, start, 64) * factor
                tail = tail + load_vector(source, start + 64, 32) * factor
            store_vector(target, position, head)
            store_vector(target, position + 64, tail)


@numba.njit(nogil=True, cache=True)
def _accumulate_short_parts(
    sums: _SparseSums,
    target: Array,
    target_part_offsets: Array,
    source: Array,
    source_part_offsets: Array,
) -> None:
    """Add `sums` as `_accumulate_long_parts` does, for parts of three short lines.

    The lines are not contiguous in `source`, so `source_part_offsets` has three entries per part.
    """
    target_offsets, counts, starts, factors = sums

    def load_line(array: Array, position: int) -> Any:
        return load_vector(array, position, 8), load_vector(array, position + 8, 4)

    def add_scaled_line(total: Any, position: int, factor: float) -> Any:
        head, tail = load_line(source, position)
        return total[0] + head * factor, total[1] + tail * factor

    for part in range(len(target_part_offsets)):
        i, j, k = (
            source_part_offsets[3 * part],
            source_part_offsets[3 * part + 1],
            source_part_offsets[3 * part + 2],
        )
        for index in range(len(target_offsets)):
            position = target_part_offsets[part] + target_offsets[index]
            a, b, c = (
                load_line(target, position),
                load_line(target, position + SHORT_LINE_LENGTH),
                load_line(target, position + 2 * SHORT_LINE_LENGTH),
            )
            for term in range(np.uintp(counts[index])):
                start, term_factor = starts[index, term], factors[index, term]
                a, b, c = (
                    add_scaled_line(a, start + i, term_factor),
                    add_scaled_line(b, start + j, term_factor),
                    add_scaled_line(c, start + k, term_factor),
                )
            for head, tail in a, b, c:
                store_vector(target, position, head)
                store_vector(target, position + 8, tail)
                position += SHORT_LINE_LENGTH


def _accumulate_gradients(
    strips: Array,
    weight: Array,
    max_indices: Array,
    output_gradients: Array,
    strips_gradient: Array,
    weight_gradient: Array,
) -> None:
    """Add the gradients of the maxima to `weight_gradient` and `strips_gradient`.

    `weight` and its gradient are (parts, kernels, values). An empty `strips_gradient` is skipped.
    """
    parts, count, length = weight.shape
    voxels = np.arange(np.prod(strips.shape[1:])).reshape(strips.shape[1:])
    outputs, strip_offsets = (
        voxels[:2, :2, :-2, 0].ravel(),
        voxels[:3, :3, :3].reshape(9, -1)[:, ::LONG_PART_LENGTH],
    )
    kernels, weight_offsets = np.arange(count) * length, np.arange(parts) * count * length
    by_kernel = _allocate_sums(
        np.tile(kernels, -(-output_gradients.shape[1] // SITE_BLOCK_SIZE)),
        SITE_BLOCK_SIZE,
        output_gradients,
    )
    by_output, strip_offsets = (
        _allocate_sums(outputs, count, output_gradients),
        strip_offsets.ravel(),
    )
    accumulate = _accumulate_long_parts if length == LONG_PART_LENGTH else _accumulate_short_parts
    for index, strip in enumerate(strips):
        _group_terms(by_kernel, max_indices[index], output_gradients[index], outputs, True)
        accumulate(by_kernel, weight_gradient.ravel(), weight_offsets, strip.ravel(), strip_offsets)
        if len(strips_gradient):
            _group_terms(by_output, max_indices[index], output_gradients[index], kernels, False)
            accumulate(
                by_output,
                strips_gradient[index].ravel(),
                strip_offsets,
                weight.ravel(),
                weight_offsets,
            )


class _SparsePoolGradient(torch.autograd.Function):
    """`convolve_and_pool` with a backward pass that visits only the maxima."""

    @staticmethod
    def forward(context: Any, strips: Tensor, weight: Tensor, site_indices: Tensor) -> Tensor:
        pooled, max_indices = convolve_and_pool(strips, weight, site_indices)
        context.save_for_backward(strips, weight, max_indices)
        return pooled

    @staticmethod
    def backward(context: Any, output_gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        strips, weight, max_indices = context.saved_tensors
        length = (
            LONG_PART_LENGTH
            if 3 * strips.shape[-1] % LONG_PART_LENGTH == 0
            else 3 * SHORT_LINE_LENGTH
        )
        parts = weight.movedim(1, -1).reshape(len(weight), -1, length).transpose(0, 1)
        strips_gradient = strips.new_zeros(strips.shape if context.needs_input_grad[0] else 0)
        parts_gradient = parts.new_zeros(parts.shape)
        tensors = (
            strips,
            parts,
            max_indices.flatten(1, 3),
            output_gradients.flatten(1, 3),
            strips_gradient,
            parts_gradient,
        )
        _accumulate_gradients(*(tensor.detach().contiguous().numpy() for tensor in tensors))
        weight_gradient = (
            parts_gradient.transpose(0, 1).reshape(len(weight), 3, 3, 3, -1).movedim(-1, 1)
        )
        return strips_gradient if len(strips_gradient) else None, weight_gradient, None


def pool_for_training(strips: Tensor, weight: Tensor, site_indices: Tensor) -> Tensor:
    """Return the pooled convolution of `strips`, differentiable by the faster method.

    The sparse gradient applies where the channel count fits its vector lengths.
    """
    line = 3 * strips.shape[-1]
    is_supported = line % LONG_PART_LENGTH == 0 or (
        line == SHORT_LINE_LENGTH and not strips.requires_grad
    )
    if is_supported and is_compute_bound(strips):
        return _SparsePoolGradient.apply(strips, weight, site_indices)
    return convolve_and_pool(strips, weight, site_indices)[0]
