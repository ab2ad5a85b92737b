"""The reconstruction loss of a batch and its gradient, skipping the empty background."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gliomorph.autoencoder.device_sample import DeviceSample
from gliomorph.autoencoder.kernels.maxpool_backward import pool_for_training
from gliomorph.autoencoder.kernels.sparse_convolution import (
    apply_bias_relu,
    compute_background_outputs,
    gather_strips,
)
from gliomorph.autoencoder.network import CHANNELS, Autoencoder

CPU_CHUNK_SIZE = (
    512  # Top-level sites decoded at a time, so that their 512 voxels each stay in cache.
)


def _compute_features(
    network: Autoencoder, background_tables: list[Tensor], scan: DeviceSample
) -> Tensor:
    """Return the encoder's last feature map of `scan`, flattened.

    `background_tables` is the result of `compute_background_outputs`.
    """
    padded = scan.voxels.new_zeros(*[network.grid + 2] * 3, CHANNELS[0])
    padded.flatten(0, 2).index_copy_(0, scan.input_rows, scan.voxels)
    x = gather_strips(padded, scan.columns)
    for (weight, bias), indices, background_table in zip(
        network.get_layer_parameters(network.down), scan.blocks, background_tables, strict=True
    ):
        background = background_table.index_select(0, indices.background_rows).to(x.dtype)
        pooled = pool_for_training(x, weight, indices.site_indices)
        table = torch.cat([background, apply_bias_relu(pooled, indices.site_indices, bias)])
        x = table.index_select(0, indices.input_rows.ravel()).unflatten(0, indices.input_rows.shape)
    return x.to(network.to_latent.weight.dtype).ravel()


def _apply_dense_layers(network: Autoencoder, features: Tensor) -> Tensor:
    """Apply both dense layers to `features`, giving the decoder's input (sites, 128).

    With `addmv` their gradients take a third of the time.
    """
    for layer in (network.to_latent, network.from_latent):
        features = torch.addmv(layer.bias, layer.weight, features)
    return features.view(-1, CHANNELS[-1])


def backpropagate_batch(
    network: Autoencoder, batch: Sequence[DeviceSample], loss_weight: float = 1
) -> Tensor:
    """Add the gradient of the batch's mean squared error to `network`, and return the error.

    Both are multiplied by `loss_weight`. Convolutions compute in the dtype of the voxels; the dense
    layers and the loss in float32.
    """
    device, dtype, grid = batch[0].voxels.device, batch[0].voxels.dtype, network.grid
    targets = torch.zeros(len(batch), grid**3, CHANNELS[0], dtype=dtype, device=device)
    for scan, target in zip(batch, targets, strict=True):
        target.index_copy_(0, scan.output_rows, scan.voxels)
    background_tables = compute_background_outputs(network, pool_for_training)
    decoder_inputs = torch.cat(
        [
            _apply_dense_layers(network, _compute_features(network, background_tables, scan))
            for scan in batch
        ]
    )

    chunk_size = CPU_CHUNK_SIZE if device.type == "cpu" else len(decoder_inputs)
    loss, gradients = torch.zeros((), device=device), []
    for rows, target in zip(
        decoder_inputs.detach().split(chunk_size),
        targets.view(-1, CHANNELS[0]).split(512 * chunk_size),
        strict=True,
    ):
        decoded = network.upsample_features(rows.requires_grad_().to(dtype))
        residual = decoded.detach() - target
        loss += torch.dot(*[residual.float().ravel()] * 2)
        decoded.backward(residual.mul_(2 * loss_weight / targets.numel()))
        assert rows.grad is not None
        gradients.append(rows.grad)
    decoder_inputs.backward(torch.cat(gradients))
    return loss * loss_weight / targets.numel()
