"""Section 2.4.2 (B): a signed distance field, deformed by a smooth random field."""

from math import ceil

import numpy as np
from scipy import ndimage

from gliomorph.core.arrays import Mask, find_bounding_box


def generate_sdf_frames(
    mask: Mask, frame_count: int, amplitude: float, sigma: float, rng: np.random.Generator
) -> list[Mask]:
    """Return `frame_count` masks φ₀ + `amplitude` · αₜ · g ≤ 0, as αₜ goes from 0 to 1 and back.

    φ₀ is the signed distance field of `mask`, and g is unit-variance noise smoothed by a Gaussian
    of `sigma`. All lengths are in voxels.
    """
    box = find_bounding_box(mask, margin=ceil(5 * amplitude) + 1)  # g stays within 5 SD.
    cropped = mask[box]
    # The boundary runs between voxels, half a voxel from the centres on either side.
    distance = np.where(
        cropped,
        0.5 - ndimage.distance_transform_edt(cropped),
        ndimage.distance_transform_edt(~cropped) - 0.5,
    )
    field = ndimage.gaussian_filter(rng.standard_normal(cropped.shape), sigma, mode="wrap")
    field /= field.std()
    first_half = []
    for alpha in np.linspace(0, 1, frame_count // 2):
        frame = np.zeros_like(mask)
        frame[box] = distance + amplitude * alpha * field <= 0
        first_half.append(frame)
    return first_half + first_half[::-1]
