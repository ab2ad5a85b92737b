"""Section 2.4: from a subject's volume to latent trajectories."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from gliomorph.autoencoder.incremental import Axes, IncrementalEncoder
from gliomorph.autoencoder.network import Autoencoder
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask, create_rng
from gliomorph.core.errors import InputError
from gliomorph.generators.frames import describe_frames, generate_frames, reorder_frames
from gliomorph.generators.morphology import generate_morph_frames
from gliomorph.generators.names import REORDERED_GENERATORS
from gliomorph.generators.pose import align_pose, randomise_pose
from gliomorph.generators.twins import create_twin_endpoints, unpack_twins
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings
from gliomorph.shape.trajectory_region import select_trajectory_region

DISPLACED_COPIES, LATENT_TWINS = 3, 8
# Ordered so that the first 2 or 4 are already balanced along every axis.
MIRRORS: tuple[Axes, ...] = ((), (0, 1, 2), (0, 1), (2,), (0, 2), (1,), (1, 2), (0,))


def _apply_pose(image: Array, mask: Mask, settings: Settings) -> tuple[Array, Mask]:
    """Return `image` and `mask` in the pose that `trajectories.pose` selects."""
    return align_pose(image, mask) if settings.trajectories.pose == "aligned" else (image, mask)


class TumourEncoder:
    """Encodes the frames of one subject's region, in the configured pose."""

    def __init__(
        self,
        network: Autoencoder,
        volume: Volume,
        subject: str,
        settings: Settings,
        steady: bool = False,
    ) -> None:
        """`steady` selects the settings behind `lambda` instead of the paper's."""
        self.subject, self.settings = (
            subject,
            settings.apply_steady_overrides() if steady else settings,
        )
        self.mirrors = MIRRORS if steady and settings.steady.mirrors else MIRRORS[:1]
        mask = select_trajectory_region(volume.tissue, settings, steady)
        if not mask.any():
            raise InputError(
                f"{subject}'s tumour is outside the window. "
                f"Raise `preprocess.grid` (currently {len(mask)})."
            )
        self.position = np.argwhere(mask).mean(axis=0) / len(mask) - 0.5
        self._image, self._region = volume.build_image(), mask
        image, self.mask = _apply_pose(self._image, mask, self.settings)
        self._encoder = IncrementalEncoder(network, image)

    def generate_frames(self, generator: str) -> list[Mask]:
        """Return the masks that the named `generator` derives from the region."""
        return generate_frames(generator, self.mask, self.subject, self.settings)

    def encode_frames(self, frames: list[Mask], mirror: Axes = ()) -> Array:
        """Return the latents (frames, d) of `frames`, flipped along the axes in `mirror`."""
        latents = self._encoder.encode_frames(frames, mirror)
        if not np.isfinite(latents).all():
            raise InputError(f"{self.subject} has latents that are not finite. Check its images.")
        return latents

    def encode_trajectory(self, frames: list[Mask]) -> dict[str, Any]:
        """Return the contents of a latents file: latents, position and frame statistics."""
        return {
            "latents": self.encode_frames(frames),
            "position": self.position,
            **describe_frames(frames),
        }

    def encode_starts(self) -> Array:
        """Return the region's latent (mirrors, d) in each of its mirror images."""
        return np.concatenate([self.encode_frames([self.mask], mirror) for mirror in self.mirrors])

    def encode_mirrored_trajectory(self, copy_count: int) -> dict[str, Any]:
        """Return the `morph` trajectory, with its mirror images.

        `starts` (mirrors, d) holds the first latent of every mirror image, and `copies` the whole
        trajectories of the first `copy_count`.
        """
        trajectory = self.encode_trajectory(frames := self.generate_frames("morph"))
        mirrored_latents = [
            self.encode_frames(frames, mirror) for mirror in self.mirrors[1:copy_count]
        ]
        remaining_starts = [
            self.encode_frames([self.mask], mirror) for mirror in self.mirrors[copy_count:]
        ]
        stacked_copies = np.stack([trajectory["latents"], *mirrored_latents])
        return trajectory | {
            "copies": stacked_copies,
            "starts": np.concatenate([stacked_copies[:, 0], *remaining_starts]),
        }

    def encode_displaced_copies(self, network: Autoencoder) -> Array:
        """Return first latents (copies, mirrors, d) of randomly flipped and shifted copies."""
        rng, latents = create_rng(self.settings.seed, "displace", self.subject), []
        for _ in range(DISPLACED_COPIES):
            image, mask = _apply_pose(
                *randomise_pose(self._image, self._region, rng), self.settings
            )
            encoder = IncrementalEncoder(network, image)
            latents.append([encoder.encode_frames([mask], mirror)[0] for mirror in self.mirrors])
        return np.array(latents)

    def encode_twins(self) -> Array:
        """Return latents (2, 1 + twins, d) of the region and its twins: first and last frame."""
        settings = self.settings
        frame_count = settings.trajectories.frames
        first, last = create_twin_endpoints(self.mask, LATENT_TWINS, settings.seed, frame_count)
        if not settings.trajectories.shrink:
            last = generate_morph_frames(first, 1, np.ones(frame_count // 2, bool))[-1]
        return np.stack(
            [self.encode_frames(unpack_twins(twins, LATENT_TWINS)) for twins in (first, last)]
        )


def encode_generators(
    network: Autoencoder,
    volume: Volume,
    subject: str,
    generators: Sequence[str],
    settings: Settings,
    copy_count: int,
) -> tuple[dict[str, dict[str, Any]], list[Mask]]:
    """Return the trajectory of each of `generators`, and the frames of the first.

    Reordered generators must come after `morph`. `copy_count` mirror images of the steady
    trajectory are encoded in full.
    """
    get_encoder, preview_frames = (
        cache(partial(TumourEncoder, network, volume, subject, settings)),
        list[Mask](),
    )
    trajectories: dict[str, dict[str, Any]] = {}
    for name in generators:
        if name in REORDERED_GENERATORS:
            latents = reorder_frames(name, trajectories["morph"]["latents"], subject, settings.seed)
            trajectories[name] = trajectories["morph"] | {"latents": latents, "deformation": np.nan}
        elif name == "steady":
            trajectories[name] = get_encoder(steady=True).encode_mirrored_trajectory(copy_count)
        else:
            frames = get_encoder().generate_frames(name)
            trajectories[name], preview_frames = (
                get_encoder().encode_trajectory(frames),
                preview_frames or frames,
            )
    return trajectories, preview_frames


def create_empty_trajectory(settings: Settings) -> dict[str, Any]:
    """Return the contents of the latents file of a subject without a trajectory."""
    return {"latents": np.zeros((0, settings.autoencoder.latent_size), np.float32)}


def draw_random_frame(volume: Volume, subject: str, epoch: int, settings: Settings) -> Volume:
    """Return `volume` under a random one of its `morph` frames, for `train_on: tumour`."""
    image, mask = volume.build_image(), extract_region_mask(volume.tissue, settings.tumour.region)
    image, mask = _apply_pose(image, mask, settings)
    frames = generate_frames("morph", mask, subject, settings)
    frame = frames[create_rng(settings.seed, "frame", subject, epoch).integers(len(frames))]
    return Volume.from_image(image, frame & image.any(axis=-1), volume.tissue)
