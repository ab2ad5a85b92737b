"""Section 2.3: training, with progress and checkpoints."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from gliomorph.autoencoder.data_parallel import DataParallelPool, Item
from gliomorph.autoencoder.device_sample import BYTES_PER_VOXEL, DeviceSample, build_device_sample
from gliomorph.autoencoder.network import Autoencoder
from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.errors import InputError
from gliomorph.core.files import write_atomically
from gliomorph.core.torch_device import disable_tf32, has_bfloat16
from gliomorph.imaging.volume import Volume
from gliomorph.settings import model as config

log = logging.getLogger(__name__)
REPORT_SECONDS = 30


class Trainer:
    """The network, its optimiser and the loss of every step so far."""

    def __init__(
        self, grid: int, settings: config.AutoencoderSettings, seed: int, device: torch.device
    ) -> None:
        self.settings, self.seed, self.device = settings, (seed, settings.seed), device
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(create_rng(*self.seed, "autoencoder").integers(2**63))
            self.network = Autoencoder(grid, settings.latent_size)
            if settings.initialisation == "smooth":
                self.network.initialise_smooth_weights()
        self.network.to(device)
        self.optimiser = torch.optim.Adam(
            self.network.parameters(), settings.learning_rate, fused=True
        )
        is_mixed_precision = settings.precision == "auto" and has_bfloat16(device)
        self.dtype = torch.bfloat16 if is_mixed_precision else torch.float32
        self.losses: list[Tensor] = []
        worker_count = (
            math.gcd(settings.threads, settings.batch_size) if device.type == "cpu" else 1
        )
        self._worker_pool = DataParallelPool(self.network, worker_count)
        torch.set_num_threads(settings.threads // worker_count)

    def prepare_sample(self, volume: Volume) -> DeviceSample:
        """Return `volume` on the training device, in the training dtype."""
        return build_device_sample(volume, self.device, self.dtype)

    def _can_cache_samples(self, count: int) -> bool:
        """Return True if `count` scans fit in half of the free GPU memory.

        The estimate assumes that a brain fills under a third of the grid.
        """
        if self.device.type != "cuda" or self.settings.train_on != "volume":
            return False
        required_bytes = count * self.network.grid**3 / 3 * BYTES_PER_VOXEL
        return required_bytes < torch.cuda.mem_get_info(self.device)[0] / 2

    def run_step(self, batch: Sequence[Item], load_sample: Callable[[Item], DeviceSample]) -> None:
        """Take one optimiser step on `batch`, whose items `load_sample` maps to samples."""
        with disable_tf32() if self.settings.precision == "float32" else nullcontext():
            self.losses.append(self._worker_pool.compute_gradient(batch, load_sample))
        self.optimiser.step()

    def train_network(
        self,
        count: int,
        draw_volume: Callable[[int, int], Volume],
        checkpoint: Path,
        checkpoint_seconds: float,
    ) -> Array:
        """Train on `draw_volume(index, epoch)` for `count` scans, and return each epoch's loss.

        Resumes from `checkpoint`, which the caller names after the data and settings, and writes it
        every `checkpoint_seconds`. On the CPU, a resumed run ends with the weights of an
        uninterrupted one. CUDA's gradient sums are not deterministic.
        """
        batch_size = self.settings.batch_size
        steps_per_epoch = -(-count // batch_size)
        epochs = max(self.settings.epochs, -(-self.settings.min_steps // steps_per_epoch))
        step_count = epochs * steps_per_epoch
        if checkpoint.exists():
            self._restore_checkpoint(checkpoint)
            log.info("resuming at step %d of %d", len(self.losses), step_count)
        log.info("training on %d scans in %s", count, self.dtype)
        cached_samples = (
            [self.prepare_sample(draw_volume(i, 0)) for i in range(count)]
            if self._can_cache_samples(count)
            else []
        )

        def load_sample(index: int, epoch: int) -> DeviceSample:
            return (
                cached_samples[index]
                if cached_samples
                else self.prepare_sample(draw_volume(index, epoch))
            )

        first_step = len(self.losses)
        start_time = last_save_time = last_report_time = time.monotonic()
        for step in range(first_step, step_count):
            epoch, position = divmod(step, steps_per_epoch)
            order = create_rng(*self.seed, "order", epoch).permutation(count)
            self.run_step(
                order[position * batch_size :][:batch_size].tolist(),
                partial(load_sample, epoch=epoch),
            )
            now = time.monotonic()
            if now - last_report_time > REPORT_SECONDS or step in (first_step + 2, step_count - 1):
                remaining_seconds = (
                    (now - start_time) / (step + 1 - first_step) * (step_count - step - 1)
                )
                loss = torch.stack(self.losses[-steps_per_epoch:]).mean()
                log.info(
                    "epoch %d/%d, loss %.4f, %.1f min left",
                    epoch + 1,
                    epochs,
                    loss,
                    remaining_seconds / 60,
                    extra={"remaining_seconds": remaining_seconds},
                )
                last_report_time = now
            if now - last_save_time >= checkpoint_seconds:
                self._save_checkpoint(checkpoint)
                last_save_time = time.monotonic()
        losses = torch.stack(self.losses)
        if not losses.isfinite().all():
            raise InputError(
                "The autoencoder's loss diverged. Lower `autoencoder.learning_rate` "
                f"(currently {self.settings.learning_rate:g})."
            )
        batch_sizes = np.minimum(batch_size, count - batch_size * np.arange(steps_per_epoch))
        return np.average(
            losses.view(epochs, steps_per_epoch).cpu().numpy(), axis=1, weights=batch_sizes
        )

    def _save_checkpoint(self, path: Path) -> None:
        """Write the weights, the optimiser state and the losses to `path`."""
        state = {"losses": torch.stack(self.losses), **self.network.state_dict()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"adam/{index}/{name}": value for name, value in moments.items()}
        with write_atomically(path) as temporary_path:
            save_file(state, temporary_path)

    def _restore_checkpoint(self, path: Path) -> None:
        """Restore the state that `_save_checkpoint` wrote to `path`."""
        state = load_file(path, device=str(self.device))
        self.losses = list(state.pop("losses"))
        adam = self.optimiser.state_dict()
        for key in [key for key in state if key.startswith("adam/")]:
            _, index, name = key.split("/")
            adam["state"].setdefault(int(index), {})[name] = state.pop(key)
        self.optimiser.load_state_dict(adam)
        self.network.load_state_dict(state)
