"""The autoencoder's reconstruction of one scan."""

import numpy as np
import torch

from gliomorph.autoencoder.incremental import IncrementalEncoder
from gliomorph.autoencoder.network import Autoencoder
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.regions import Region
from gliomorph.imaging.previews import extract_slice, find_largest_slice
from gliomorph.imaging.volume import T1CE, Volume


@torch.no_grad()
def reconstruct_image(network: Autoencoder, image: Array, mask: Mask) -> Array:
    """Return the (n, n, n, 4) `image` under `mask`, encoded and decoded."""
    [latent] = IncrementalEncoder(network, image).encode_frames([mask])
    return (
        network.decode_latent(torch.from_numpy(latent).to(network.to_latent.weight)).cpu().numpy()
    )


def extract_reconstruction_slices(
    network: Autoencoder, volume: Volume, region: Region
) -> dict[str, Array]:
    """Return axial slices (5, h, w) of the input (`given`) and its reconstruction (`made`).

    They are the four channels, then T1ce of `region` alone.
    """
    image, mask = volume.build_image(), extract_region_mask(volume.tissue, region)
    slice_index = find_largest_slice(mask, 2)

    def stack_slices(brain_image: Array, region_image: Array) -> Array:
        return np.stack(
            [
                *np.moveaxis(extract_slice(brain_image, 2, slice_index), -1, 0),
                extract_slice(region_image, 2, slice_index)[..., T1CE],
            ]
        )

    brain = extract_slice(volume.brain, 2, slice_index)
    _, rows, columns = find_bounding_box(brain[None], margin=2)
    slices = {
        "given": stack_slices(image, image * mask[..., None]),
        "made": stack_slices(
            reconstruct_image(network, image, volume.brain), reconstruct_image(network, image, mask)
        ),
    }
    return {name: values[..., rows, columns] for name, values in slices.items()}
