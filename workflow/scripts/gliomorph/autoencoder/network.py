"""Section 2.3: the autoencoder's parameters, and its decoder."""

from functools import cache
from itertools import pairwise

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from gliomorph.core.files import PathLike, write_atomically

CHANNELS = (4, 32, 64, 128)


class Autoencoder(nn.Module):
    """Three conv-ReLU-pool blocks and a dense layer, mirrored by transposed convolutions.

    The dense layers order their features by (x, y, z, channel). `encode_image` is the reference
    implementation of the encoder; `kernels.sparse_convolution` computes the same values faster.
    """

    def __init__(self, grid: int, latent_size: int) -> None:
        super().__init__()
        self.grid = grid
        pairs = list(pairwise(CHANNELS))
        features = CHANNELS[-1] * (grid // 8) ** 3
        self.down = nn.ModuleList(nn.Conv3d(a, b, 3, padding=1) for a, b in pairs)
        self.to_latent = nn.Linear(features, latent_size)
        self.from_latent = nn.Linear(latent_size, features)
        self.up = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, stride=2) for a, b in pairs[::-1])

    @torch.no_grad()
    def initialise_smooth_weights(self) -> None:
        """Initialise the weights so that training takes a hundred steps instead of thousands.

        Kaiming scaling preserves the signal's variance through every layer. The decoder starts from
        a blank image, and each of its kernels as nearest-neighbour upsampling (Aitken et al. 2017,
        arXiv:1707.02937). Random kernels cause chequerboard artefacts, which take many steps to
        remove.
        """
        for weight, _ in self.get_layer_parameters(self.down):
            nn.init.kaiming_normal_(weight, nonlinearity="relu")
        self.from_latent.weight.mul_(1e-3)
        for (weight, _), gain in zip(self.get_layer_parameters(self.up), (2, 2, 1), strict=True):
            weight.copy_(torch.randn(*weight.shape[:2], 1, 1, 1) * (gain / len(weight)) ** 0.5)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                parameter.zero_()

    def encode_image(self, image: Tensor) -> Tensor:
        """Return the latent vector of an (n, n, n, 4) image."""
        x = image.permute(3, 0, 1, 2)
        for convolution in self.down:
            x = F.max_pool3d(F.relu(convolution(x)), 2)
        return self.to_latent(x.permute(1, 2, 3, 0).ravel())

    @staticmethod
    def get_layer_parameters(layers: nn.ModuleList) -> list[tuple[Tensor, Tensor]]:
        """Return the (weight, bias) pair of each of `layers`."""
        return [(layer.get_parameter("weight"), layer.get_parameter("bias")) for layer in layers]

    def upsample_features(self, rows: Tensor) -> Tensor:
        """Apply the transposed convolutions to `rows` (sites, 128), giving (512 * sites, 4).

        `compute_decoder_rows` gives the order of the result. A transposed convolution whose kernel
        size equals its stride is a matrix product.
        """
        for depth, (weight, bias) in enumerate(self.get_layer_parameters(self.up)):
            matrix = weight.permute(2, 3, 4, 1, 0).flatten(0, 3)
            rows = F.linear(rows, matrix.to(rows.dtype), bias.repeat(8).to(rows.dtype))
            rows = (F.relu_(rows) if depth < 2 else rows).view(-1, len(bias))
        return rows

    def decode_latent(self, latent: Tensor) -> Tensor:
        """Return the (n, n, n, 4) image of one latent vector."""
        rows = self.upsample_features(self.from_latent(latent).view(-1, CHANNELS[-1]))
        return rows.index_select(0, compute_decoder_rows(self.grid).to(rows.device)).view(
            *[self.grid] * 3, -1
        )


@cache
def compute_decoder_rows(grid: int) -> Tensor:
    """Return the row of `Autoencoder.upsample_features`'s output for each flat voxel index."""
    rows = torch.arange(grid**3).view(*[grid // 8] * 3, *[2] * 9)
    return rows.permute(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11).ravel()


def save_autoencoder(network: Autoencoder, path: PathLike) -> None:
    """Write the parameters of `network` to the safetensors file `path`."""
    with write_atomically(path) as temporary_path:
        save_file(network.state_dict(), temporary_path)


def load_autoencoder(path: PathLike, device: torch.device) -> Autoencoder:
    """Read a frozen network from `path` onto `device`, inferring its size from the weights."""
    state = load_file(path, device=str(device))
    latent_size, features = state["to_latent.weight"].shape
    with torch.device("meta"):
        network = Autoencoder(8 * round((features / CHANNELS[-1]) ** (1 / 3)), latent_size)
    network.load_state_dict(state, assign=True)
    return network.requires_grad_(False)
