"""Inference with the pretrained networks of deepbet 1.0 (Fisch et al. 2024, MIT licence).

deepbet stores them as TorchScript archives, which torch 2.16 has no public function to load. This
module reads the weights from the installed package and evaluates the architecture, a 3-D LinkNet.
"""

import pickle
import zipfile
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError

LOCATOR_SHAPE, SEGMENTER_SHAPE = (128,) * 3, (256,) * 3
BOX_MARGIN = 0.1
INPUT_MEAN, INPUT_SD = 0.449, 0.226  # As in training.


class _Module:
    """A TorchScript module's attributes: its submodules and tensors."""

    def __getitem__(self, name: str) -> Any:
        return vars(self).get(name)


class _WeightUnpickler(pickle.Unpickler):
    """Builds `_Module` objects and float32 tensors, and nothing else."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.root = zipfile.Path(archive, archive.namelist()[0].split("/")[0] + "/")
        super().__init__((self.root / "data.pkl").open("rb"))

    def find_class(self, module: str, name: str) -> Any:
        if name == "_rebuild_tensor_v2":
            return lambda data, offset, shape, strides, *_: data.as_strided(shape, strides, offset)
        return _Module if module.startswith("__torch__") else dict

    def persistent_load(self, key: Any) -> Tensor:
        return torch.tensor(np.frombuffer((self.root / "data" / key[2]).read_bytes(), "<f4"))


def locate_weights(name: str) -> Path:
    try:
        return Path(str(distribution("deepbet").locate_file(f"data/models/{name}.pt")))
    except PackageNotFoundError:
        raise ModuleNotFoundError(
            "Brain extraction needs the weights in the package deepbet. "
            "Install gliomorph's `raw` extra, or run `pip install --no-deps deepbet==1.0.2`."
        ) from None


def load_network(name: str) -> _Module:
    with zipfile.ZipFile(locate_weights(name)) as archive:
        return _WeightUnpickler(archive).load()


def _apply_layer(x: Tensor, layer: _Module, stride: int = 1, transposed: bool = False) -> Tensor:
    """Apply a convolution and instance normalisation, which cancels the convolution's bias."""
    weight, padding = layer["weight"], layer["weight"].shape[-1] // 2
    weight = weight.contiguous(memory_format=torch.channels_last_3d)
    if transposed:
        x = functional.conv_transpose3d(x, weight, None, stride, padding, stride - 1)
    else:
        x = functional.conv3d(x, weight, None, stride, padding)
    # In place, because `instance_norm` would copy the tensor twice to change its memory format.
    x = x.contiguous(memory_format=torch.channels_last_3d)
    rows = x.permute(0, 2, 3, 4, 1).view(x.shape[2] * x.shape[3], -1)
    shape = (x.shape[4], x.shape[1])
    rows -= rows.mean(0).view(shape).mean(0).repeat(shape[0])
    variance = torch.stack([chunk.square().sum(0) for chunk in rows.split(128)]).sum(0) / len(rows)
    rows *= (variance.view(shape).mean(0) + 1e-5).rsqrt().repeat(shape[0])
    return x


def _apply_residual_block(x: Tensor, block: _Module) -> Tensor:
    layers, downsample = block["double_conv"], block["downsample"]
    hidden = _apply_layer(x, layers["0"], 2 if downsample else 1).relu_()
    shortcut = _apply_layer(x, downsample["0"], 2) if downsample else x
    return _apply_layer(hidden, layers["3"]).add_(shortcut).relu_()


@torch.inference_mode()
def run_network(network: _Module, volume: Tensor) -> Tensor:
    """Return the brain probability of each voxel of `volume`, whose sides are multiples of 32."""
    x = _apply_layer(volume[None, None], network["init"]["0"], 2).relu_()
    x, skips = functional.max_pool3d(x, 3, 2, 1), []
    for depth in range(4):
        skips.append(x)
        for name in ("block1", "block2"):
            x = _apply_residual_block(x, network[f"down{depth}"][name])
    for depth, stride in enumerate((2, 2, 2, 1)):
        decoder = network[f"up{depth}"]
        x = _apply_layer(x, decoder["conv1"]["0"]).relu_()
        x = _apply_layer(x, decoder["tp_conv"]["0"], stride, transposed=True).relu_()
        x = _apply_layer(x, decoder["conv2"]["0"]).relu_().add_(skips.pop())
    x = _apply_layer(x, network["tp_conv1"]["0"], 2, transposed=True).relu_()
    x = _apply_layer(x, network["conv"]["0"]).relu_()
    # The last layer is a 2×2×2 transposed convolution of stride 2 and a two-class softmax: a matrix
    # product per voxel and the sigmoid of the logits' difference.
    weight, bias = network["tp_conv2"]["weight"], network["tp_conv2"]["bias"]
    logits = torch.tensordot(x[0].permute(1, 2, 3, 0), weight[:, 1] - weight[:, 0], 1)
    return logits.add_(bias[1] - bias[0]).sigmoid_().permute(0, 3, 1, 4, 2, 5).reshape(volume.shape)


def _resize_volume(volume: Tensor, shape: tuple[int, ...], mode: str = "nearest-exact") -> Tensor:
    return functional.interpolate(volume[None, None], shape, mode=mode)[0, 0]


def _standardise_intensities(volume: Tensor, low: float, high: float) -> Tensor:
    volume = volume.clamp(low, high)
    return volume.sub_(volume.mean()).mul_(INPUT_SD / volume.std()).add_(INPUT_MEAN)


def predict_brain_probability(values: Array) -> Array:
    """Return the brain probability of each voxel of a T1-weighted head in RAS order.

    One network locates the brain in the field of view, and the other segments that box.
    """
    volume = torch.from_numpy(np.ascontiguousarray(values, np.float32))
    overview = _resize_volume(volume, LOCATOR_SHAPE)
    low, high = np.quantile(overview.numpy(), [0.005, 0.995]).tolist()
    located = (
        run_network(load_network("bbox_model"), _standardise_intensities(overview, low, high)) > 0.5
    )
    components, _ = ndimage.label(located.numpy())
    brain = components == np.bincount(components.ravel(), located.numpy().ravel()).argmax()
    box = []
    for axis, length in enumerate(values.shape):
        areas = np.moveaxis(brain & located.numpy(), axis, 0).mean(axis=(1, 2))
        if not len(occupied := np.flatnonzero(areas > 0.02)):
            raise InputError("brain extraction found no brain")
        start, stop = np.array([occupied[0], occupied[-1] + 1]) * length / len(areas)
        margin = BOX_MARGIN * (stop - start)
        box.append(slice(max(int(start - margin), 0), round(stop + margin)))
    crop = volume[tuple(box)]
    standardised = _standardise_intensities(_resize_volume(crop, SEGMENTER_SHAPE), low, high)
    predicted = run_network(load_network("model"), standardised)
    probability = np.zeros(values.shape, np.float32)
    probability[tuple(box)] = _resize_volume(predicted, tuple(crop.shape), "trilinear").numpy()
    return probability
