"""Section 2.4: dilation-erosion sequences, and the noisy masks of section 2.8."""

from itertools import product
from math import isqrt

import numpy as np

from gliomorph.core.arrays import Array, Mask, find_bounding_box


def dilate_by_ball(padded: Array, radius: int) -> Array:
    """Dilate `padded` by a ball of `radius` voxels. Exact wherever the ball fits in the array.

    The ball is a union of lines along the last axis, and a shift of the flattened array is one
    contiguous pass over memory.
    """
    lines = [padded.ravel()]
    for half_length in range(1, radius + 1):
        line = lines[-1].copy()
        line[half_length:] |= lines[0][:-half_length]
        line[:-half_length] |= lines[0][half_length:]
        lines.append(line)
    result = np.zeros(padded.size, padded.dtype)
    for x, y in product(range(-radius, radius + 1), repeat=2):
        if (remaining_squared := radius**2 - x**2 - y**2) >= 0:
            shift = (x * padded.shape[1] + y) * padded.shape[2]
            low, high = max(shift, 0), padded.size + min(shift, 0)
            result[low:high] |= lines[isqrt(remaining_squared)][low - shift : high - shift]
    return result.reshape(padded.shape)


def apply_morphology_step(mask: Array, radius: int, grow: bool) -> Array:
    """Dilate `mask` by a ball of `radius` voxels if `grow`, and erode it otherwise.

    Voxels outside the array are background. If `mask` holds unsigned integers, each bit is
    processed as a separate mask.
    """
    result = np.zeros_like(mask)
    box = find_bounding_box(mask, margin=radius * grow)
    if mask[box].size:
        padded = np.ascontiguousarray(np.pad(mask[box], radius))
        changed = dilate_by_ball(padded, radius) if grow else ~dilate_by_ball(~padded, radius)
        result[box] = changed[(slice(radius, -radius),) * 3]
    return result


def draw_growth_schedule(frame_count: int, jitter: float, rng: np.random.Generator) -> Array:
    """Return a boolean for each of the `frame_count` - 1 steps: True dilates, False erodes.

    The first half dilate, and then each step is inverted with probability `jitter`.
    """
    return (np.arange(frame_count - 1) < frame_count // 2) ^ (rng.random(frame_count - 1) < jitter)


def generate_morph_frames(mask: Mask, radius: int, schedule: Array) -> list[Mask]:
    """Return `mask` and the result of each step of `schedule`, with a ball of `radius` voxels."""
    frames = [mask]
    for grow in schedule:
        frames.append(apply_morphology_step(frames[-1], radius, bool(grow)))
    return frames


def flip_voxels(mask: Mask, percent: float, rng: np.random.Generator) -> Mask:
    """Return a copy of `mask` with `percent` of the voxels in its bounding box inverted."""
    noisy = mask.copy()
    cropped = noisy[find_bounding_box(mask)]
    indices = rng.choice(cropped.size, round(cropped.size * percent / 100), replace=False)
    cropped[np.unravel_index(indices, cropped.shape)] ^= True
    return noisy
