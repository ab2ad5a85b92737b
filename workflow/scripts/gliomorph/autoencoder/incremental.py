"""Exact incremental encoding of one image under a series of masks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gliomorph.autoencoder.kernels.sparse_convolution import (
    apply_bias_relu,
    build_gather_indices,
    compute_background_outputs,
    compute_padded_indices,
    convolve_and_pool,
    expand_background,
    find_affected_outputs,
    gather_strips,
)
from gliomorph.autoencoder.network import CHANNELS, Autoencoder
from gliomorph.core.arrays import Array, Mask
from gliomorph.core.torch_device import copy_to_device, disable_tf32

STRIP_LENGTH = 24
FRAME_BATCH_SIZE = 12  # Frames per convolution.
Axes = tuple[int, ...]


class IncrementalEncoder:
    """Caches the activations of the last frame, and recomputes those that the next changes."""

    def __init__(self, network: Autoencoder, image: Array) -> None:
        """`image` is (n, n, n, 4) float32."""
        self._size = network.grid
        self._device = network.to_latent.weight.device
        self._image = copy_to_device(image, self._device).reshape(-1, CHANNELS[0])
        # Masking a voxel that is zero in all four channels changes nothing.
        self._nonzero_mask = (image != 0).view(np.uint32).ravel() != 0
        self._visible_mask, self._mirror = np.zeros(self._size**3, bool), Axes()
        self._blocks = [
            (weight.detach().contiguous(memory_format=torch.channels_last_3d), bias.detach())
            for weight, bias in network.get_layer_parameters(network.down)
        ]
        self._bias = network.to_latent.bias.detach().double()
        dense = network.to_latent.weight.detach()
        self._site_weights = dense.view(len(dense), -1, CHANNELS[-1]).transpose(0, 1).contiguous()
        with torch.no_grad(), disable_tf32():
            *lower, top = (
                expand_background(outputs, self._size >> depth)
                for depth, outputs in enumerate(
                    compute_background_outputs(network, _pool_strips), start=1
                )
            )
        self._activations = [top.new_zeros(*[self._size + 2] * 3, CHANNELS[0]), *lower]
        # Each site's contribution is overwritten, not incremented, so no error accumulates.
        self._contributions = _compute_contributions(
            self._site_weights, top[1:-1, 1:-1, 1:-1].flatten(0, 2)
        )

    def encode_frames(self, frames: Sequence[Mask], mirror: Axes = ()) -> Array:
        """Return the latents (frames, latent size) of the image under each mask in `frames`.

        The image and the masks are flipped along the axes in `mirror`.
        """
        # Sorted by voxel count, consecutive frames differ least.
        order = np.argsort([np.count_nonzero(frame) for frame in frames], kind="stable")
        latents = []
        for start in range(0, len(order), FRAME_BATCH_SIZE):
            latents += self.encode_batch(
                [frames[i] for i in order[start : start + FRAME_BATCH_SIZE]], mirror
            )
        return torch.stack(latents).float().cpu().numpy()[np.argsort(order)]

    def encode_batch(self, frames: Sequence[Mask], mirror: Axes = ()) -> list[Tensor]:
        """Encode `frames` in the given order, and return their latents without a device sync."""
        changes, sources, visibility = [], [], []
        for frame in frames:
            visible_mask = np.flip(frame & self._nonzero_mask.reshape(frame.shape), mirror).ravel()
            # When `mirror` changes, every visible voxel takes a different value.
            changed_mask = (
                visible_mask ^ self._visible_mask
                if mirror == self._mirror
                else visible_mask | self._visible_mask
            )
            changes.append(np.flatnonzero(changed_mask))
            sources.append(_flip_indices(changes[-1], mirror, self._size))
            visibility.append(visible_mask[changes[-1], None])
            self._visible_mask, self._mirror = visible_mask, mirror
        rows = self._image.index_select(
            0, self._concatenate_on_device(sources)
        ) * self._concatenate_on_device(visibility)
        with disable_tf32():
            for depth in range(len(self._blocks)):
                changes, rows = self._update_block(depth, changes, rows)
        top_sites, counts, latents = (
            self._concatenate_on_device(changes),
            list(map(len, changes)),
            [],
        )
        contributions = _compute_contributions(self._site_weights.index_select(0, top_sites), rows)
        for sites, new_values in zip(
            top_sites.split(counts), contributions.split(counts), strict=True
        ):
            self._contributions.index_copy_(0, sites, new_values)
            latents.append(self._contributions.sum(dim=0, dtype=torch.float64) + self._bias)
        return latents

    def _update_block(
        self, depth: int, changes: list[Array], rows: Tensor
    ) -> tuple[list[Array], Tensor]:
        """Update block `depth`, and return the indices and values of its changed outputs.

        `changes` holds each frame's changed input indices, and `rows` all their new values. Frames
        update the input and copy their strips in sequence, then share one convolution.
        """
        size, padded = self._size >> depth, self._activations[depth]
        sites = [find_affected_outputs(changed, size) for changed in changes]
        columns, frame_site_indices = zip(
            *(build_gather_indices(active_sites, STRIP_LENGTH) for active_sites in sites),
            strict=True,
        )
        voxel_counts, strip_counts = list(map(len, changes)), list(map(len, columns))
        strips = padded.new_empty(sum(strip_counts), 4, 4, 2 * STRIP_LENGTH + 2, padded.shape[-1])
        for voxel_indices, new_values, frame_columns, frame_strips in zip(
            self._concatenate_on_device(
                [compute_padded_indices(changed, size) for changed in changes]
            ).split(voxel_counts),
            rows.split(voxel_counts),
            self._concatenate_on_device(columns).split(strip_counts),
            strips.split(strip_counts),
            strict=True,
        ):
            padded.flatten(0, 2).index_copy_(0, voxel_indices, new_values)
            gather_strips(padded, frame_columns, out=frame_strips)
        starts = STRIP_LENGTH * (np.cumsum(strip_counts) - strip_counts)
        site_indices = self._concatenate_on_device(
            [
                site_indices + start
                for site_indices, start in zip(frame_site_indices, starts, strict=True)
            ]
        )
        weight, bias = self._blocks[depth]
        return list(map(np.flatnonzero, sites)), apply_bias_relu(
            _pool_strips(strips, weight, site_indices), site_indices, bias
        )

    def _concatenate_on_device(self, parts: Sequence[Array]) -> Tensor:
        """Concatenate `parts`, and copy the result to the network's device."""
        return copy_to_device(np.concatenate(parts), self._device)


def _pool_strips(strips: Tensor, weight: Tensor, site_indices: Tensor) -> Tensor:
    """Return the pooled convolution of `strips`, without the pooling indices."""
    return convolve_and_pool(strips, weight, site_indices)[0]


def _flip_indices(voxels: Array, mirror: Axes, size: int) -> Array:
    """Map the flat indices `voxels` of a cube of edge `size` through the flips in `mirror`."""
    for axis in mirror:
        stride = size ** (2 - axis)
        voxels = voxels + (size - 1 - 2 * (voxels // stride % size)) * stride
    return voxels


def _compute_contributions(site_weights: Tensor, rows: Tensor) -> Tensor:
    """Return each site's contribution (sites, latent size) to the latent.

    `site_weights` is (sites, latent size, channels), and `rows` is (sites, channels).
    """
    return (site_weights * rows[:, None]).sum(dim=-1)
