"""Timing of implementations, each in its own single-threaded process, and result rows."""

import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import SimpleITK as sitk
import torch
from torch.utils.flop_counter import FlopCounterMode

from gliomorph.core.malloc_tuning import tune_child_allocators
from gliomorph.core.torch_device import disable_tf32
from gliomorph.settings import Settings

SETTINGS = Settings()
Result = dict[str, Any]


def _limit_threads() -> None:
    torch.set_num_threads(1)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)


def run_in_subprocess(stage: Callable[..., Any], *arguments: Any, allocator: bool = True) -> Any:
    """Return `stage(*arguments)`, run in a new single-threaded process.

    `allocator` applies the workflow's malloc settings to that process.
    """
    print(stage.__name__, *(a for a in arguments if isinstance(a, str | int)), flush=True)
    with (
        patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"),
        ProcessPoolExecutor(1, get_context("spawn"), _limit_threads) as pool,
    ):
        if allocator:
            tune_child_allocators()
        return pool.submit(stage, *arguments).result()


def map_in_parallel(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map `function` over `items` in parallel processes, for checks that are not timed."""
    print(function.__name__, flush=True)
    with ProcessPoolExecutor(None, get_context("spawn"), _limit_threads) as pool:
        return list(pool.map(function, items))


def time_call(function: Callable[[], Any], device: str = "cpu") -> tuple[float, Any]:
    """Return the duration of `function()` and its result: CPU seconds, or wall seconds on a GPU."""
    if device == "cpu":
        start = time.process_time()
        result = function()
        return time.process_time() - start, result
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = function()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def count_flops(function: Callable[[], Any]) -> float:
    """Return the number of floating-point operations in torch's products during `function()`."""
    in_place = {torch.ops.aten.baddbmm_: lambda _, a, b, **__: 2 * math.prod(a) * b[-1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        function()
    return counter.get_total_flops()


def measure_peak_rate(dtype: torch.dtype, device: str = "cpu") -> float:
    """Return the best FLOP/s of a convolution that fits a CPU's cache or fills a GPU."""
    batch = 8 if device == "cpu" else 256
    x = torch.randn(batch, 18, 18, 18, 64, dtype=dtype, device=device).permute(0, 4, 1, 2, 3)
    weight = torch.randn(128, 64, 3, 3, 3, dtype=dtype, device=device)

    def run_convolution() -> Any:
        return torch.nn.functional.conv3d(x, weight)

    with disable_tf32():
        return count_flops(run_convolution) / min(
            time_call(run_convolution, device)[0] for _ in range(5)
        )


def build_result_row(
    unit: str, plain: Result, tuned: Result, ours: Result, agree: Any, **extra_fields: Any
) -> Result:
    """Return a stage's entry in benchmark.json from the results of its three implementations."""
    return {
        "unit": unit,
        "plain_s": plain["seconds"],
        "tuned_s": tuned["seconds"],
        "ours_s": ours["seconds"],
        "floor_s": ours["floor_s"],
        "ratio": plain["seconds"] / ours["seconds"],
        "ratio_tuned": tuned["seconds"] / ours["seconds"],
        "agree": bool(agree),
        **extra_fields,
    }
