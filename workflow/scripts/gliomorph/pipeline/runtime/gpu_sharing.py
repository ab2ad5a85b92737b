"""The number of local jobs that may use the GPU at the same time."""

import os
import subprocess

JOB_MEMORY_MB = 2000  # The allowance for one job at grid 128, including its CUDA context.


def count_gpu_slots(grid: int) -> int:
    """Return how many jobs fit into half of the free GPU memory, and at least 1.

    The other half is for the scans that training caches. With several visible cards, the one with
    the least free memory decides. A card in an exclusive compute mode admits a single process.
    """
    command = [
        "nvidia-smi",
        "--query-gpu=memory.free,compute_mode",
        "--format=csv,noheader,nounits",
    ]
    if visible_devices := os.getenv("CUDA_VISIBLE_DEVICES"):
        command.append(f"--id={visible_devices}")
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
        cards = [line.split(", ") for line in output.stdout.splitlines()]
        free_mb = min(int(free) if mode == "Default" else 0 for free, mode in cards)
    except (OSError, ValueError, subprocess.SubprocessError):
        return 1
    return max(int(free_mb / 2 / (JOB_MEMORY_MB * max(grid / 128, 1) ** 3)), 1)
