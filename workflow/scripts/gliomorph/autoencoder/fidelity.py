"""Section 2.3: the accuracy of the autoencoder's reconstructions, beside trivial baselines."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gliomorph.autoencoder.incremental import IncrementalEncoder
from gliomorph.autoencoder.network import Autoencoder
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask
from gliomorph.imaging.volume import T1CE, Volume
from gliomorph.settings import Settings
from gliomorph.shape.box_counting import compute_fractal_dimensions

DECODER_GRID = 49
Row = dict[str, Any]


def select_top_voxels(scores: Array, count: int) -> Mask:
    """Return a mask of the `count` voxels with the highest `scores`."""
    mask = np.zeros(scores.shape, bool)
    mask.flat[np.argpartition(scores, -count, axis=None)[-count:]] = True
    return mask


def _resample_to_decoder_grid(image: Tensor, mode: str = "trilinear") -> Array:
    """Resample `image` (n, n, n, channels) to the paper's decoder grid, with channels first."""
    size = min(DECODER_GRID, len(image))
    return F.interpolate(image.permute(3, 0, 1, 2)[None], size, mode=mode)[0].cpu().numpy()


def _measure_dimensions(name: str, mask: Mask, settings: Settings) -> Row:
    """Return the fractal dimensions of `mask`, with `name` appended to each key."""
    return {
        f"{k}_{name}": v
        for k, v in compute_fractal_dimensions(mask, settings.shape.box_sizes).items()
    }


@torch.no_grad()
def measure_fidelity(
    network: Autoencoder,
    subjects: Sequence[str],
    load_volume: Callable[[str], Volume],
    eligible: Collection[str],
    settings: Settings,
) -> list[Row]:
    """Return one row of reconstruction errors per subject. `load_volume` reads a subject.

    Subjects in `eligible` also get the Dice score and fractal dimensions of their reconstructed
    tumour. The control thresholds the next eligible subject's reconstruction at the same voxel
    count.
    """
    device, grid = network.to_latent.weight.device, network.grid
    total = torch.zeros(grid, grid, grid, 4)
    for subject in subjects:
        total += torch.from_numpy(load_volume(subject).build_image())
    mean = total.to(device) / len(subjects)
    rows = []
    pending_control: tuple[Row, int] | None = (
        None  # A row without its control, and its voxel count.
    )
    first_reconstruction: tuple[Row, Array] | None = None
    for subject in subjects:
        volume = load_volume(subject)
        mask, dense = (
            extract_region_mask(volume.tissue, settings.tumour.region),
            volume.build_image(),
        )
        latents = IncrementalEncoder(network, dense).encode_frames([mask, volume.brain])
        masked_latent, brain_latent = torch.from_numpy(latents).to(device)
        image = torch.from_numpy(dense).to(device)
        row: Row = {
            "subject": subject,
            "mse": float(F.mse_loss(network.decode_latent(brain_latent), image)),
            "mse_zero": float(image.square().mean()),
            "mse_cohort_mean": float(F.mse_loss(mean, image)),
        }
        rows.append(row)
        region = torch.from_numpy(mask[..., None]).to(image)
        true_mask = _resample_to_decoder_grid(region, "nearest-exact")[0] > 0
        if subject in eligible and true_mask.any():
            decoded = _resample_to_decoder_grid(network.decode_latent(masked_latent))
            row["mse_tumour"] = float(
                np.square(decoded - _resample_to_decoder_grid(image * region)).mean()
            )
            scores = decoded[T1CE].copy()
            row["dice"] = (
                select_top_voxels(scores, true_mask.sum()) & true_mask
            ).sum() / true_mask.sum()
            row |= _measure_dimensions("true", true_mask, settings)
            row |= _measure_dimensions(
                "reconstructed", select_top_voxels(scores, true_mask.sum()), settings
            )
            if pending_control:
                pending_control[0].update(
                    _measure_dimensions(
                        "control", select_top_voxels(scores, pending_control[1]), settings
                    )
                )
            pending_control, first_reconstruction = (
                (row, true_mask.sum()),
                first_reconstruction or (row, scores),
            )
    if (
        pending_control
        and first_reconstruction
        and pending_control[0] is not first_reconstruction[0]
    ):
        pending_control[0].update(
            _measure_dimensions(
                "control", select_top_voxels(first_reconstruction[1], pending_control[1]), settings
            )
        )
    return rows
