"""A 3 x 3 x 3 convolution and its pooling, with 64 products for each site in place of 216.

It is Winograd's F(2, 3) along each axis, as in Lavin and Gray 2016 (arXiv:1509.09308): exact but
for rounding. A site's 4 x 4 x 4 inputs are one tile. torch has no such convolution for a CPU.
"""

from functools import reduce

import numba
import numpy as np
import torch
from torch import Tensor

from gliomorph.autoencoder.kernels.simd import load_vector, store_vector
from gliomorph.core.arrays import Array

_AXIS_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_KERNEL_TRANSFORM = torch.from_numpy(reduce(np.kron, [_AXIS_TRANSFORM] * 3))
VECTOR_LENGTH = 32  # Channels per vector. The channel count must be a multiple of it.
CHUNK_SIZE = 95  # Sites per product. An odd count avoids cache conflicts among the 64 planes.


@numba.njit(nogil=True, cache=True)
def _transform_input_tiles(strips: Array, sites: Array, tiles: Array) -> None:
    """Write the Winograd input transform of `sites` to `tiles` (64, sites, channels)."""
    _, _, _, width, channels = strips.shape
    buffer = np.empty(64 * VECTOR_LENGTH, strips.dtype)

    def transform_line(
        source: Array, start: int, step: int, target: Array, offset: int, target_step: int
    ) -> None:
        a, b = (
            load_vector(source, start, VECTOR_LENGTH),
            load_vector(source, start + step, VECTOR_LENGTH),
        )
        c, d = (
            load_vector(source, start + 2 * step, VECTOR_LENGTH),
            load_vector(source, start + 3 * step, VECTOR_LENGTH),
        )
        store_vector(target, offset, a - c)
        store_vector(target, offset + target_step, b + c)
        store_vector(target, offset + 2 * target_step, c - b)
        store_vector(target, offset + 3 * target_step, b - d)

    plane = tiles[0].size
    for index, site in enumerate(sites):
        strip, z = divmod(site, width // 2 - 1)
        for channel in range(0, channels, VECTOR_LENGTH):
            for line in range(16):
                start = ((16 * strip + line) * width + 2 * z) * channels + channel
                transform_line(
                    strips, start, channels, buffer, 4 * line * VECTOR_LENGTH, VECTOR_LENGTH
                )
            for line in range(16):
                offset = (line // 4 * 16 + line % 4) * VECTOR_LENGTH
                transform_line(buffer, offset, 4 * VECTOR_LENGTH, buffer, offset, 4 * VECTOR_LENGTH)
            for line in range(16):
                offset = line * plane + index * channels + channel
                transform_line(
                    buffer, line * VECTOR_LENGTH, 16 * VECTOR_LENGTH, tiles, offset, 16 * plane
                )


@numba.njit(nogil=True, cache=True)
def _pool_tiles(
    tiles: Array, sites: Array, pooled: Array, max_indices: Array, strip_length: int
) -> None:
    """Apply the output transform to `tiles`, and write each site's maximum and its index.

    Indices are numbered as `max_pool3d` numbers them in a strip of `strip_length` sites.
    """
    channels, plane = tiles.shape[2], tiles[0].size
    buffer = np.empty(32 * VECTOR_LENGTH, tiles.dtype)

    def transform_line(source: Array, start: int, step: int, offset: int, target_step: int) -> None:
        b, c = (
            load_vector(source, start + step, VECTOR_LENGTH),
            load_vector(source, start + 2 * step, VECTOR_LENGTH),
        )
        first, second = (
            load_vector(source, start, VECTOR_LENGTH),
            load_vector(source, start + 3 * step, VECTOR_LENGTH),
        )
        store_vector(buffer, offset, first + b + c)
        store_vector(buffer, offset + target_step, b - c - second)

    for index, site in enumerate(sites):
        for channel in range(0, channels, VECTOR_LENGTH):
            for line in range(16):
                start = 4 * line * plane + index * channels + channel
                transform_line(tiles, start, plane, 2 * line * VECTOR_LENGTH, VECTOR_LENGTH)
            for line in range(8):
                x, z = divmod(line, 2)
                transform_line(
                    buffer,
                    (8 * x + z) * VECTOR_LENGTH,
                    2 * VECTOR_LENGTH,
                    (8 * x + z) * VECTOR_LENGTH,
                    2 * VECTOR_LENGTH,
                )
            for line in range(4):
                transform_line(
                    buffer,
                    line * VECTOR_LENGTH,
                    8 * VECTOR_LENGTH,
                    line * VECTOR_LENGTH,
                    4 * VECTOR_LENGTH,
                )
            for lane in range(
                np.uintp(VECTOR_LENGTH)
            ):  # Unsigned, it cannot wrap, and is vectorised.
                maximum, max_index = buffer[lane], 0
                for output in range(1, 8):
                    value = buffer[np.uintp(output * VECTOR_LENGTH) + lane]
                    max_index = output if value > maximum else max_index
                    maximum = value if value > maximum else maximum
                column = np.uintp(channel) + lane
                pooled[site, column] = maximum
                max_indices[site, column] = (
                    2 * (max_index // 2 * strip_length + site % strip_length) + max_index % 2
                )


# Compiled on import, so that the fork server loads them once for all jobs.
_transform_input_tiles.compile("float32[:, :, :, :, ::1], int64[::1], float32[:, :, ::1]")
_pool_tiles.compile("float32[:, :, ::1], int64[::1], float32[:, ::1], int64[:, ::1], int64")


def pool_sites(strips: Tensor, weight: Tensor, site_indices: Tensor) -> tuple[Tensor, Tensor]:
    """Return `max_pool3d` of `conv3d` at `site_indices`, with its indices. Other sites are 0."""
    count, _, _, width, channels = strips.shape
    shape = count, 1, 1, width // 2 - 1, len(weight)
    pooled, max_indices = strips.new_zeros(shape), torch.zeros(shape, dtype=torch.int64)
    kernels = _KERNEL_TRANSFORM.to(strips) @ weight.detach().permute(2, 3, 4, 1, 0).reshape(27, -1)
    strip_values = strips.detach().contiguous().numpy()
    rows, index_rows = (values.view(-1, len(weight)).numpy() for values in (pooled, max_indices))
    for sites in site_indices.split(CHUNK_SIZE):
        tiles = strips.new_empty(64, len(sites), channels)
        _transform_input_tiles(strip_values, sites.numpy(), tiles.numpy())
        products = torch.bmm(tiles, kernels.view(64, channels, -1))
        _pool_tiles(products.numpy(), sites.numpy(), rows, index_rows, shape[3])
    return pooled, max_indices
