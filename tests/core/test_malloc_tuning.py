import os
import platform
import re
import sys

import pytest

from gliomorph.core.malloc_tuning import tune_child_allocators
from helpers import run_command

TRAINING_SCRIPT = """
import resource, numpy as np
from gliomorph.autoencoder.training import Trainer
from gliomorph.core.torch_device import initialise_torch
from gliomorph.imaging.volume import Volume
from gliomorph.settings.model import AutoencoderSettings

trainer = Trainer(128, AutoencoderSettings(threads=1), 0, initialise_torch())

def load_sample(length):
    brain = np.zeros((128,) * 3, bool)
    brain[20:100, 10 : 10 + length, 30:90] = True
    return trainer.prepare_sample(Volume(brain, np.ones((brain.sum(), 4), np.float16), brain))

for steps in (8, 50):
    for lengths in np.random.default_rng(steps).integers(70, 100, (steps, 2)):
        trainer.run_step(lengths, load_sample)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_tune_child_allocators_long_training_has_bounded_memory(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "")
    tune_child_allocators()
    short_run_mb, long_run_mb = map(
        int, run_command([sys.executable, "-c", TRAINING_SCRIPT]).split()
    )
    assert long_run_mb - short_run_mb < 500


def test_tune_child_allocators_user_tunables_take_precedence(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.mmap_max=9")
    tune_child_allocators()
    assert re.findall(r"mmap_max=(\d)", os.environ["GLIBC_TUNABLES"]) == ["0", "9"]
