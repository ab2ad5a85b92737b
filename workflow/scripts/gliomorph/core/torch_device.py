"""Selection of the torch device, and transfers to it."""

import logging
import os
import shutil
import warnings
from contextlib import AbstractContextManager

import torch

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.settings import Device

log = logging.getLogger(__name__)
GPU_ERROR_HINT = (
    "Install the torch that fits the driver and card (docs/cluster.md), or set `device=cpu`."
)


def _diagnose_gpu() -> str:
    """Return the reason why no GPU is usable, or "" if one is.

    It runs one operation, because torch may list a card for which it has no kernels.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                torch.ones(1, device="cuda").add(1).item()
                return ""
            failure_reason = (
                "torch sees no GPU here"
                if torch.version.cuda
                else "this torch is built without CUDA"
            )
        except RuntimeError as error:
            failure_reason = str(error)
    reasons = [failure_reason, *(str(warning.message) for warning in caught)]
    return "; ".join(reason.strip().splitlines()[0].rstrip(".") for reason in reasons)


def select_device(requested: Device) -> torch.device:
    """Return the torch device for the `device` setting `requested`.

    Without a usable GPU, "auto" gives the CPU. It raises InputError instead if `requested` is
    "cuda" or Slurm allocated a GPU to the job.
    """
    failure_reason = "" if requested == "cpu" else _diagnose_gpu()
    if failure_reason and requested == "cuda":
        raise InputError(f"`device: cuda` is set, but {failure_reason}. {GPU_ERROR_HINT}")
    if failure_reason and shutil.which("nvidia-smi"):
        if os.getenv("SLURM_JOB_GPUS") or os.getenv("SLURM_STEP_GPUS"):
            raise InputError(
                f"Slurm gave this job a GPU that it cannot use: {failure_reason}. {GPU_ERROR_HINT}"
            )
        log.warning(
            "The CPU did the work of the GPU, because %s. %s", failure_reason, GPU_ERROR_HINT
        )
    device = torch.device("cpu" if requested == "cpu" or failure_reason else "cuda")
    log.info("device: %s (setting: %s)", device, requested)
    return device


def initialise_torch(requested: Device = "cpu") -> torch.device:
    """Limit torch to one thread, and return the device for the setting `requested`.

    The thread count affects rounding, so `--cores` never sets it.
    """
    torch.set_num_threads(1)
    return select_device(requested)


def has_bfloat16(device: torch.device) -> bool:
    """Return True if `device` supports bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def copy_to_device(values: Array, device: torch.device) -> torch.Tensor:
    """Return `values` as a tensor on `device`. On the CPU it shares their memory.

    A copy to a GPU is asynchronous only from pinned memory.
    """
    tensor = torch.from_numpy(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def disable_tf32() -> AbstractContextManager[None]:
    """Return a context in which cuDNN convolves in full float32.

    The rounding error of TF32 would hide the small differences between consecutive frames.
    """
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
