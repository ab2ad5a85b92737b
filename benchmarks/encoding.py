"""A subject's masks and latents, under all seven generators."""

from functools import partial

import numpy as np
import torch

from benchmarks import plain
from benchmarks.timing import (
    SETTINGS,
    Result,
    build_result_row,
    count_flops,
    measure_peak_rate,
    run_in_subprocess,
    time_call,
)
from benchmarks.training import create_plain_network, create_trainer
from gliomorph.autoencoder.incremental import IncrementalEncoder
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.torch_device import disable_tf32
from gliomorph.generators.frames import create_noisy_mask, generate_frames
from gliomorph.generators.morphology import draw_growth_schedule
from gliomorph.generators.names import (
    get_noise_generators,
    get_radius_generators,
    list_additional_generators,
)
from gliomorph.imaging.volume import Volume

GENERATORS = ("morph", *list_additional_generators(SETTINGS.generators))


def time_plain_encoding(volume: Volume, device: str, tuned: bool) -> Result:
    """Time dense encoding of one subject, from all masks and one frame per generator.

    All frames cost the same, so the total is extrapolated.
    """
    mask, network = (
        extract_region_mask(volume.tissue, "enhancing"),
        create_plain_network(device, tuned),
    )
    schedule = draw_growth_schedule(24, 0.15, create_rng(0, "jitter", "0"))

    def generate_masks() -> list[list[Array]]:
        starts = [(mask, radius) for radius in get_radius_generators(SETTINGS.generators).values()]
        starts += [
            (create_noisy_mask(mask, p, "0", 0), 1)
            for p in get_noise_generators(SETTINGS.generators).values()
        ]
        plain.generate_sdf_frames(mask, create_rng("sdf"))
        return [plain.generate_morph_frames(start, radius, schedule) for start, radius in starts]

    generation_seconds, sequences = time_call(generate_masks)
    image, frames = volume.build_image(), [frames[15] for frames in sequences]
    with disable_tf32():
        latents = plain.encode_frames(network, image, frames)
    plain.encode_frames(network, image, frames[:1])
    dense = time_call(lambda: plain.encode_frames(network, image, frames), device)[0] / len(frames)
    return {
        "seconds": generation_seconds + dense * 24 * len(GENERATORS),
        "dense_s": dense,
        "latents": latents,
    }


def time_our_encoding(volumes: list[Volume], device: str) -> Result:
    """Return the mean time to generate and encode all frames of each of `volumes`."""
    network = create_trainer("float32", device).network

    def encode_subject(index: int) -> dict[str, Array]:
        encoder = IncrementalEncoder(network, volumes[index].build_image())
        mask = extract_region_mask(volumes[index].tissue, "enhancing")
        return {
            name: encoder.encode_frames(generate_frames(name, mask, str(index), SETTINGS))
            for name in GENERATORS
        }

    subjects = [partial(encode_subject, index) for index in range(len(volumes))]
    flop_count = np.mean(list(map(count_flops, subjects)))  # This warms up too.
    seconds, latents = zip(*(time_call(subject, device) for subject in subjects), strict=True)
    return {
        "seconds": float(np.mean(seconds)),
        "first_s": seconds[0],
        "floor_s": float(flop_count) / measure_peak_rate(torch.float32, device),
        "latents": np.stack([z[15] for name, z in latents[0].items() if name != "sdf"]),
    }


def benchmark_encoding(volumes: list[Volume], device: str) -> Result:
    """Return the benchmark row of encoding.

    Plain takes the first subject. Our time depends on the tumour, so ours takes all.
    """
    default = run_in_subprocess(time_plain_encoding, volumes[0], device, False, allocator=False)
    tuned, ours = (
        run_in_subprocess(time_plain_encoding, volumes[0], device, True),
        run_in_subprocess(time_our_encoding, volumes, device),
    )
    error = float(np.abs(ours["latents"] - default["latents"]).max())
    return build_result_row(
        "s per subject, seven generators",
        default,
        tuned,
        ours,
        error < 1e-5,
        ratio_first_subject=default["seconds"] / ours["first_s"],
        ratio_network_only=default["dense_s"] * 24 * len(GENERATORS) / ours["seconds"],
        latent_difference=error,
    )
