"""A plain transcription of the paper: the benchmark's baseline and the tests' oracle.

It shares no code with gliomorph. Everything is float32 on whole volumes, at library defaults.
"""

from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import ball
from torch import Tensor, nn
from torchdiffeq import odeint

Array = NDArray[Any]


class DenseAutoencoder(nn.Module):
    """The paper's autoencoder on dense batches (batch, 4, n, n, n)."""

    layout = torch.contiguous_format

    def __init__(self, grid: int, latent_size: int = 16) -> None:
        super().__init__()
        self.side = grid // 8
        self.down = nn.ModuleList(
            nn.Conv3d(a, b, 3, padding=1) for a, b in ((4, 32), (32, 64), (64, 128))
        )
        self.to_latent = nn.Linear(128 * self.side**3, latent_size)
        self.from_latent = nn.Linear(latent_size, 128 * self.side**3)
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(a, b, 2, stride=2) for a, b in ((128, 64), (64, 32), (32, 4))
        )

    def encode_batch(self, x: Tensor) -> Tensor:
        for conv in self.down:
            x = nn.functional.max_pool3d(torch.relu(conv(x)), 2)
        return self.to_latent(x.permute(0, 2, 3, 4, 1).flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.from_latent(self.encode_batch(x)).view(-1, *[self.side] * 3, 128)
        x = x.permute(0, 4, 1, 2, 3).contiguous(memory_format=self.layout)
        return self.up[2](torch.relu(self.up[1](torch.relu(self.up[0](x)))))


def to_channels_first(image: Array) -> Tensor:
    """Convert an (n, n, n, 4) array to a contiguous (4, n, n, n) tensor."""
    return torch.from_numpy(image).permute(3, 0, 1, 2).contiguous()


def generate_morph_frames(mask: Array, radius: int, schedule: Array) -> list[Array]:
    """Return `mask` and its successive dilations (True in `schedule`) or erosions by a ball."""
    frames = [mask]
    for grow in schedule:
        step = ndimage.binary_dilation if grow else ndimage.binary_erosion
        frames.append(step(frames[-1], ball(radius)))
    return frames


def generate_sdf_frames(mask: Array, rng: np.random.Generator) -> list[Array]:
    """Return 24 thresholds of the signed distance of `mask` plus a smooth random field."""
    distance = ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask)
    field = ndimage.gaussian_filter(rng.standard_normal(mask.shape), 3)
    field /= field.std()
    rising = np.linspace(0, 1, 12)
    return [distance + 2 * alpha * field <= 0 for alpha in (*rising, *rising[::-1])]


@torch.no_grad()
def encode_frames(network: DenseAutoencoder, image: Array, frames: list[Array]) -> Array:
    """Return the latents (frames, d) of `image` under each mask in `frames`."""
    x = to_channels_first(image)[None].to(
        network.to_latent.weight.device, memory_format=network.layout
    )
    latents = [network.encode_batch(x * torch.from_numpy(frame).to(x.device)) for frame in frames]
    return torch.cat(latents).cpu().numpy()


def remove_bias(image: Array, brain: Array, shrink: int = 4) -> Array:
    """Return `image` divided by the field that ITK's N4 fits at the factor `shrink`."""
    full = sitk.GetImageFromArray(image.astype(np.float32))
    mask = sitk.GetImageFromArray(brain.astype(np.uint8))
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(sitk.Shrink(full, [shrink] * 3), sitk.Shrink(mask, [shrink] * 3))
    return image / np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(full)))


def preprocess_channels(images: list[Array], zoom: float, shrink: int = 4) -> Array:
    """Return the corrected, z-scored channels (4, x, y, z) at 1.5 mm, uncropped."""
    channels = []
    for image in images:
        brain = image > 0
        image = remove_bias(image, brain, shrink)
        image = np.where(brain, (image - image[brain].mean()) / image[brain].std(), 0)
        channels.append(ndimage.zoom(image, zoom / 1.5, order=1, grid_mode=True, mode="nearest"))
    return np.stack(channels)


def compute_fractal_dimension(mask: Array, sizes: tuple[int, ...] = (1, 2, 4, 8, 16, 32)) -> float:
    """Return the box-counting dimension of `mask` on one grid, over the box edges `sizes`."""
    counts = []
    for size in sizes:
        padded = np.pad(mask, [(0, -length % size) for length in mask.shape])
        x, y, z = (length // size for length in padded.shape)
        counts.append(padded.reshape(x, size, y, size, z, size).any(axis=(1, 3, 5)).sum())
    return float(-np.polyfit(np.log(sizes), np.log(counts), 1)[0])


def create_vector_field(size: int = 16) -> nn.Sequential:
    """Return the paper's two-hidden-layer tanh network on `size` dimensions."""
    return nn.Sequential(
        nn.Linear(size, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, size)
    )


def compute_trace(field: nn.Module, z: Tensor) -> Tensor:
    """Return the trace of the Jacobian of `field` at each row of `z`, by autograd."""
    z = z.detach().requires_grad_()
    f = field(z)
    return torch.stack(
        [
            torch.autograd.grad(f[:, i].sum(), z, create_graph=True)[0][:, i]
            for i in range(f.shape[1])
        ]
    ).sum(dim=0)


def compute_trajectory_error(field: nn.Module, latents: Tensor, **tolerances: float) -> Tensor:
    """Return the mean squared error of `field` on `latents` (subjects, frames, d)."""
    times = torch.linspace(0, 8, latents.shape[1])
    predicted = odeint(lambda _, z: field(z), latents[:, 0], times, method="dopri5", **tolerances)
    return (predicted.transpose(0, 1) - latents).square().mean()


def fit_ode(latents: Tensor, epochs: int, fused: bool = False, **tolerances: float) -> nn.Module:
    """Return a vector field fitted to `latents` by full-batch Adam, with the trace penalty."""
    field = create_vector_field(latents.shape[2])
    optimiser = torch.optim.Adam(field.parameters(), 1e-3, fused=fused or None)
    for _ in range(epochs):
        optimiser.zero_grad()
        penalty = compute_trace(field, latents.flatten(0, 1)).square().mean()
        (compute_trajectory_error(field, latents, **tolerances) + 0.01 * penalty).backward()
        optimiser.step()
    return field
