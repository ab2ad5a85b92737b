"""The encoder, evaluated only where its input differs from a known one.

A block's activations are stored as a zero-padded array (n + 2, n + 2, n + 2, channels). A *site* is
one voxel of the block's pooled output; its receptive field is 4 x 4 x 4 padded inputs. Consecutive
sites along z share half of those, so the inputs of all active sites are concatenated into strips of
4 x 4 x width, a shape that convolution libraries run at full speed.

Training starts from the empty volume and evaluates the sites that depend on the brain. Encoding
starts from the previous frame and evaluates the sites that depend on a changed voxel. Both are
exact.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gliomorph.autoencoder.kernels.winograd import VECTOR_LENGTH, pool_sites
from gliomorph.autoencoder.network import CHANNELS, Autoencoder
from gliomorph.core.arrays import Array, Mask
from gliomorph.core.torch_device import copy_to_device


def _convolve_strips(padded: Tensor, weight: Tensor) -> Tensor:
    """Return the unpadded convolution of the channels-last `padded` with `weight`."""
    return F.conv3d(padded.movedim(-1, 1), weight.to(padded.dtype)).movedim(1, -1)


def _pool_with_indices(convolved: Tensor) -> tuple[Tensor, Tensor]:
    """Return the 2 x 2 x 2 max pooling of the channels-last `convolved`, and its indices."""
    pooled, max_indices = F.max_pool3d(convolved.movedim(-1, 1), 2, return_indices=True)
    return pooled.movedim(1, -1), max_indices.movedim(1, -1)


def is_compute_bound(values: Tensor) -> bool:
    """Return True if `values` is a CPU tensor whose dtype is not bfloat16.

    Only then do the kernels that save multiplications run faster than torch's.
    """
    return values.device.type == "cpu" and values.dtype != torch.bfloat16


def convolve_and_pool(
    strips: Tensor, weight: Tensor, site_indices: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the pooled convolution of `strips`, and the indices of the maxima.

    Both are valid at least at `site_indices`. Bias and ReLU commute with pooling, and are left to
    `apply_bias_relu`.
    """
    if is_compute_bound(strips) and not any(count % VECTOR_LENGTH for count in weight.shape[:2]):
        return pool_sites(strips, weight, site_indices)
    return _pool_with_indices(_convolve_strips(strips, weight))


@cache
def classify_voxels(size: int) -> Array:
    """Return the background table's row for each voxel of a padded cube of edge `size`.

    Each axis has five classes: padding, edge, interior, edge, padding.
    """
    axis_classes = np.array([0, 1, *[2] * (size - 2), 3, 4], np.int32)
    return 25 * axis_classes[:, None, None] + 5 * axis_classes[:, None] + axis_classes


def expand_background(outputs: Tensor, size: int) -> Tensor:
    """Expand the background table `outputs` into a padded cube of edge `size`."""
    voxel_classes = classify_voxels(size)
    return outputs.index_select(0, copy_to_device(voxel_classes.ravel(), outputs.device)).view(
        *voxel_classes.shape, -1
    )


def compute_background_outputs(
    network: Autoencoder, pool: Callable[[Tensor, Tensor, Tensor], Tensor]
) -> list[Tensor]:
    """Return each block's background table (5³ voxel classes, channels): its output for zeros.

    Padding affects only the outermost sites, so all interior ones are equal. `pool` takes strips, a
    weight and site indices, and returns the pooled convolution.
    """
    outputs = [network.to_latent.weight.new_zeros(5**3, CHANNELS[0])]
    columns, site_indices = (
        copy_to_device(a, outputs[0].device)
        for a in build_gather_indices(np.ones((3, 3, 3), bool), 4)
    )
    for weight, bias in network.get_layer_parameters(network.down):
        pooled = pool(
            gather_strips(expand_background(outputs[-1], 6), columns), weight, site_indices
        )
        distinct = apply_bias_relu(pooled, site_indices, bias).view(3, 3, 3, -1)
        outputs.append(F.pad(distinct, (0, 0, 1, 1, 1, 1, 1, 1)).flatten(0, 2))
    return outputs[1:]


def compute_padded_indices(voxels: Array, size: int) -> Array:
    """Convert flat indices of a cube of edge `size` to flat indices of its padded array."""
    line, edge = voxels // size, size + 2
    return voxels + 2 * line + 2 * edge * (line // size) + edge * edge + edge + 1


def find_affected_outputs(changed: Array, size: int) -> Mask:
    """Return a mask (size / 2)³ of the sites that depend on the flat input indices `changed`."""
    edge, changed = size // 2 + 1, changed.astype(np.int32)
    line = changed // size
    x = line // size
    y, z = line - x * size, changed - line * size
    affected = np.zeros((edge,) * 3, bool)
    affected.ravel()[((x + 1) // 2 * edge + (y + 1) // 2) * edge + (z + 1) // 2] = True
    affected = affected[:-1] | affected[1:]
    affected = affected[:, :-1] | affected[:, 1:]
    return affected[:, :, :-1] | affected[:, :, 1:]


def build_gather_indices(sites: Mask, strip_length: int) -> tuple[Array, Array]:
    """Return the columns (strips, strip_length + 1) for `gather_strips`, and output indices.

    The indices select the active `sites` among the strips' outputs. A column is 4 x 4 pairs of
    voxels, identified by its first pair. Site z needs columns z and z + 1.
    """
    half = len(sites)
    active = np.zeros((half, half, half + 1), bool)
    active[:, :, :-1] = sites
    required = active.copy()
    required.ravel()[1:] |= active.ravel()[:-1]
    columns = np.flatnonzero(required)
    line = columns // (half + 1)
    first_pairs = columns + (line + line // half * (2 * half + 4)) * (half + 1)
    column_indices = np.arange(0, len(columns), strip_length)[:, None] + np.arange(strip_length + 1)
    return first_pairs.take(column_indices, mode="clip"), np.flatnonzero(active.ravel()[columns])


@cache
def _compute_column_offsets(edge: int, device: torch.device) -> Tensor:
    """Return the offsets (16, 1) of a column's voxel pairs in a padded array of edge `edge`."""
    return copy_to_device(
        (np.arange(4)[:, None] * edge + np.arange(4)).reshape(16, 1) * edge // 2, device
    )


def gather_strips(padded: Tensor, columns: Tensor, out: Tensor | None = None) -> Tensor:
    """Return the strips (strips, 4, 4, width, channels) of `padded` at `columns`."""
    channels = padded.shape[-1]
    pairs = (columns[:, None] + _compute_column_offsets(len(padded), padded.device)).ravel()
    out = out if out is None else out.view(-1, 2 * channels)
    gathered = torch.index_select(padded.view(-1, 2 * channels), 0, pairs, out=out)
    return gathered.view(len(columns), 4, 4, 2 * columns.shape[1], channels)


def apply_bias_relu(pooled: Tensor, site_indices: Tensor, bias: Tensor) -> Tensor:
    """Return a block's output (sites, channels) at `site_indices`, after bias and ReLU."""
    return F.relu_(pooled.flatten(0, 3).index_select(0, site_indices) + bias.to(pooled.dtype))
