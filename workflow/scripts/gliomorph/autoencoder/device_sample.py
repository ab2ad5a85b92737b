"""A training scan on the device, with every index that a step needs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gliomorph.autoencoder.kernels.sparse_convolution import (
    build_gather_indices,
    classify_voxels,
    compute_padded_indices,
    find_affected_outputs,
    gather_strips,
)
from gliomorph.autoencoder.network import compute_decoder_rows
from gliomorph.core.arrays import Mask
from gliomorph.core.torch_device import copy_to_device
from gliomorph.imaging.volume import Volume

STRIP_LENGTH = 96
BYTES_PER_VOXEL = 48  # The approximate size of a DeviceSample per brain voxel.


class BlockIndices(NamedTuple):
    """Indices that pass a block's output to the next layer without a dense array.

    The next layer reads a table: the background voxels in its receptive field, then the block's
    active sites. Each background voxel has its own row, since bfloat16 is too imprecise to sum
    their gradients.
    """

    site_indices: Tensor  # The block's outputs that depend on the brain.
    background_rows: Tensor  # Rows of `compute_background_outputs`.
    input_rows: Tensor  # Rows of the table, shaped as the next layer's input.


class DeviceSample(NamedTuple):
    """The brain voxels of a scan, and the indices of its sparse forward pass."""

    voxels: Tensor
    input_rows: Tensor  # Their rows in the padded input.
    output_rows: Tensor  # Their rows in the decoder's output.
    columns: Tensor  # The first block's strips.
    blocks: list[BlockIndices]


def _compute_receptive_field(sites: Mask) -> Mask:
    """Return a mask of the padded input voxels in the receptive field of `sites`."""
    for _ in range(3):
        pairs = np.zeros((len(sites) + 1, *sites.shape[1:]), bool)
        pairs[1:] = sites
        pairs[:-1] |= sites
        sites = np.moveaxis(pairs.repeat(2, axis=0), 0, -1)
    return np.ascontiguousarray(sites)


def build_device_sample(volume: Volume, device: torch.device, dtype: torch.dtype) -> DeviceSample:
    """Copy `volume` to `device` as `dtype`, and compute the indices of all three blocks."""
    grid, brain = len(volume.brain), np.flatnonzero(volume.brain)
    sites = find_affected_outputs(brain, grid)
    (first_columns, site_indices), blocks = build_gather_indices(sites, STRIP_LENGTH), []
    for size in (grid // 2, grid // 4, grid // 8):
        active_sites, device_site_indices, is_last_block = (
            np.flatnonzero(sites),
            copy_to_device(site_indices, device),
            size == grid // 8,
        )
        sites = sites if is_last_block else find_affected_outputs(active_sites, size)
        receptive_field = (
            np.ones((size + 2,) * 3, bool) if is_last_block else _compute_receptive_field(sites)
        )
        receptive_field.ravel()[active_rows := compute_padded_indices(active_sites, size)] = False
        background = np.flatnonzero(receptive_field)
        # int32 indices slow down torch's backward.
        rows = np.zeros(receptive_field.shape, np.int64)
        rows.ravel()[np.concatenate([background, active_rows])] = np.arange(
            len(background) + len(active_rows)
        )
        if is_last_block:
            input_rows = copy_to_device(rows[1:-1, 1:-1, 1:-1].ravel(), device)
        else:
            columns, site_indices = build_gather_indices(sites, STRIP_LENGTH)
            input_rows = gather_strips(
                copy_to_device(rows[..., None], device), copy_to_device(columns, device)
            )[..., 0]
        blocks.append(
            BlockIndices(
                device_site_indices,
                copy_to_device(classify_voxels(size).take(background), device),
                input_rows,
            )
        )
    indices = (
        compute_padded_indices(brain, grid),
        compute_decoder_rows(grid).numpy().take(brain),
        first_columns,
    )
    inputs, outputs, strips = (copy_to_device(values, device) for values in indices)
    return DeviceSample(
        copy_to_device(volume.voxels, device).to(dtype), inputs, outputs, strips, blocks
    )
