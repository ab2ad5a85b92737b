"""One step of the autoencoder's training."""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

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
from gliomorph.autoencoder.device_sample import build_device_sample
from gliomorph.autoencoder.gradient import backpropagate_batch
from gliomorph.autoencoder.kernels import maxpool_backward
from gliomorph.autoencoder.training import Trainer
from gliomorph.core.torch_device import disable_tf32
from gliomorph.imaging.volume import Volume

STEPS = 8


def create_trainer(precision: str, device: str) -> Trainer:
    """Return a single-threaded trainer at the default settings, with seed 0."""
    settings = SETTINGS.apply_overrides(
        {"autoencoder": {"precision": precision, "threads": 1}}
    ).autoencoder
    return Trainer(SETTINGS.preprocess.grid, settings, 0, torch.device(device))


def create_plain_network(device: str, tuned: bool) -> plain.DenseAutoencoder:
    """Return the dense network with our initial weights, channels-last if `tuned`."""
    network = plain.DenseAutoencoder(SETTINGS.preprocess.grid)
    network.load_state_dict(create_trainer("float32", "cpu").network.state_dict())
    if tuned:
        network.layout = torch.channels_last_3d
        network.to(memory_format=torch.channels_last_3d)
    return network.to(device)


def _time_steps(run_step: Callable[[], Tensor], device: str, steps: int) -> Result:
    """Return the mean seconds per call of `run_step`, after one warm-up, and all losses."""
    first = run_step()  # Warm-up.
    seconds, rest = time_call(lambda: [run_step() for _ in range(steps - 1)], device)
    return {"seconds": seconds / (steps - 1), "losses": torch.stack([first, *rest]).tolist()}


def time_plain_training(volumes: list[Volume], device: str, switches: str) -> Result:
    """Time dense training on `volumes`.

    `switches` is none, tuned (channels-last, bfloat16 if native, fused Adam) or compiled.
    """
    tuned = switches != "none"
    network = create_plain_network(device, tuned)
    mixed = tuned and create_trainer("auto", device).dtype == torch.bfloat16
    model = torch.compile(network) if switches == "compiled" else network
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=tuned or None)
    x = torch.stack([plain.to_channels_first(volume.build_image()) for volume in volumes])
    x = x.to(device).contiguous(memory_format=network.layout)

    def run_step() -> Tensor:
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            loss = mse_loss(model(x), x)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return _time_steps(run_step, device, STEPS)


def time_our_training(volumes: list[Volume], device: str, precision: str) -> Result:
    """Time our training on `volumes`. As in a run, only a GPU caches the samples."""
    trainer = create_trainer(precision, device)
    cached_samples = list(map(trainer.prepare_sample, volumes)) if device == "cuda" else []

    def run_step() -> Tensor:
        trainer.run_step(
            range(len(volumes)),
            lambda i: cached_samples[i] if cached_samples else trainer.prepare_sample(volumes[i]),
        )
        return trainer.losses[-1]

    result = _time_steps(run_step, device, STEPS)
    with patch.object(
        maxpool_backward, "_accumulate_gradients", wraps=maxpool_backward._accumulate_gradients
    ) as spy:
        flop_count = count_flops(run_step)
    for _, weight, _, gradients, input_gradient, _ in (call.args for call in spy.call_args_list):
        flop_count += (
            np.count_nonzero(gradients) * weight[:, 0].size * (4 if len(input_gradient) else 2)
        )
    floor = float(flop_count) / measure_peak_rate(trainer.dtype, device)
    return result | {"dtype": str(trainer.dtype), "floor_s": floor}


def compute_gradient_errors(volume: Volume, device: str) -> dict[str, float]:
    """Return each gradient's relative distance from plain's float64 one, in the worst layer."""

    def compute_gradients(implementation: str, dtype: torch.dtype) -> list[Tensor]:
        if implementation == "plain":
            dense = create_plain_network(device, False).to(dtype)
            x = plain.to_channels_first(volume.build_image())[None].to(device, dtype)
            return list(torch.autograd.grad(mse_loss(dense(x), x), list(dense.parameters())))
        network = create_trainer("float32", device).network.to(dtype)
        backpropagate_batch(network, [build_device_sample(volume, torch.device(device), dtype)])
        return [p.grad for p in network.parameters() if p.grad is not None]

    def compute_error(implementation: str, dtype: str) -> float:
        pairs = zip(
            compute_gradients(implementation, getattr(torch, dtype)),
            reference_gradients,
            strict=True,
        )
        return max(float((actual - exact).norm() / exact.norm()) for actual, exact in pairs)

    with disable_tf32():
        reference_gradients = compute_gradients("plain", torch.float64)
        cases = ("ours", "float64"), ("ours", "float32"), ("plain", "float32")
        return {"_".join(case): compute_error(*case) for case in cases}


def benchmark_training(volumes: list[Volume], device: str) -> Result:
    """Return the benchmark row of a training step on `volumes`."""
    default = run_in_subprocess(time_plain_training, volumes, device, "none", allocator=False)
    switches = {
        name: run_in_subprocess(time_plain_training, volumes, device, name)
        for name in ("tuned", "compiled")
    }
    ours, exact = (
        run_in_subprocess(time_our_training, volumes, device, p) for p in ("auto", "float32")
    )
    errors = run_in_subprocess(compute_gradient_errors, volumes[0], device, allocator=False)
    loss_difference = float(np.abs(np.divide(ours["losses"], default["losses"]) - 1).max())
    rounding = errors["ours_float32"] < np.clip(2 * errors["plain_float32"], 1e-4, 5e-3)
    return build_result_row(
        "s per step of two scans",
        default,
        min(switches.values(), key=lambda result: result["seconds"]),
        ours,
        errors["ours_float64"] < 1e-9 and rounding and loss_difference < 0.02,
        dtype=ours["dtype"],
        ratio_float32=default["seconds"] / exact["seconds"],
        switches_s={name: result["seconds"] for name, result in switches.items()},
        gradient_error=errors,
        loss_difference=loss_difference,
    )
