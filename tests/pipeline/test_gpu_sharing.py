"""The number of jobs that share a local GPU, from a stand-in for nvidia-smi."""

import subprocess

import pytest

from gliomorph.pipeline.runtime.gpu_sharing import JOB_MEMORY_MB, count_gpu_slots


@pytest.mark.parametrize(
    ("output", "grid", "expected"),
    [
        (f"{12 * JOB_MEMORY_MB}, Default\n", 128, 6),
        (f"{12 * JOB_MEMORY_MB}, Default\n", 64, 6),
        (f"{32 * JOB_MEMORY_MB}, Default\n", 256, 2),
        (f"80000, Default\n{4 * JOB_MEMORY_MB}, Default\n", 128, 2),
        ("500, Default\n", 128, 1),
        ("80000, Exclusive_Process\n", 128, 1),
        ("[N/A], Default\n", 128, 1),
        ("", 128, 1),
    ],
)
def test_count_gpu_slots_reported_memory_fills_half(output, grid, expected, monkeypatch):
    result = subprocess.CompletedProcess([], 0, output)
    monkeypatch.setattr(subprocess, "run", lambda *arguments, **options: result)
    assert count_gpu_slots(grid) == expected
