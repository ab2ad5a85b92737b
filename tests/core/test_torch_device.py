"""Choosing a device, with stand-ins for what torch says on machines whose GPU it cannot use."""

import shutil
import warnings

import pytest
import torch

from gliomorph.core.errors import InputError
from gliomorph.core.torch_device import select_device


def warn_old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver is too old.\nUpdate it.", stacklevel=1)
    return False


def raise_no_kernel(*arguments, **options):
    raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")


@pytest.fixture(params=["driver is too old", "no kernel image"])
def reason(request, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(torch.cuda, "is_available", warn_old_driver)
    if "kernel" in request.param:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch, "ones", raise_no_kernel)
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS"):
        monkeypatch.delenv(name, raising=False)
    return request.param


def test_select_device_auto_with_unusable_gpu_warns_and_returns_cpu(reason, caplog):
    assert select_device("auto").type == "cpu"
    assert [reason in r.getMessage() for r in caplog.records if r.levelname == "WARNING"] == [True]


def test_select_device_cuda_with_unusable_gpu_raises_with_reason(reason):
    with pytest.raises(InputError, match=f"{reason}.*device=cpu"):
        select_device("cuda")


def test_select_device_auto_with_unusable_slurm_gpu_raises(reason, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(InputError, match=reason):
        select_device("auto")
    assert select_device("cpu").type == "cpu"
