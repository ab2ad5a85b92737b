"""Brain extraction: the networks against TorchScript, and the test for a skull."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

from benchmarks.motion import add_skull
from gliomorph.imaging import deepbet
from gliomorph.imaging.brain_extraction import extract_brain, find_stripped_brain
from gliomorph.imaging.preparation import compute_dice
from gliomorph.readers.images.image import Image
from imaging.raw_scan_factories import acquire_image

needs_deepbet = pytest.mark.skipif(not find_spec("deepbet"), reason="deepbet is not installed")


@needs_deepbet
@pytest.mark.parametrize("name", ["bbox_model", "model"])
def test_run_network_matches_torchscript(name):
    values = add_skull(acquire_image("t1", np.eye(4), (3, 3, 3))).values[2:66, 6:70]
    volume = torch.tensor(values / 1500 + 0.3)
    path, unit = str(deepbet.locate_weights(name)), torch._C.CompilationUnit()
    reference = torch._C.import_ir_module(unit, path, torch.device("cpu"), {}, False)
    with torch.no_grad():
        expected = reference.forward(volume[None, None])[0, 1]
    assert expected.std() > 0.1
    torch.testing.assert_close(
        deepbet.run_network(deepbet.load_network(name), volume), expected, atol=1e-3, rtol=0
    )


@needs_deepbet
@pytest.mark.slow
def test_extract_brain_head_removes_skull_and_scalp():
    stripped = acquire_image("t1ce", np.eye(4))
    head = add_skull(stripped)
    scalp_value = 2 * np.median(stripped.values[stripped.values > 0])
    brain, method = extract_brain(head)
    assert method == "deepbet"
    assert compute_dice(brain.values, stripped.values > 50) > 0.93
    assert np.mean(brain.values[head.values == scalp_value]) < 0.005


@pytest.mark.parametrize("is_normalised", [False, True])
def test_find_stripped_brain_without_skull_returns_foreground(is_normalised):
    image = acquire_image("t1ce", np.eye(4))
    values, expected = image.values.copy(), image.values > 100
    if is_normalised:
        values = np.where(expected, (values - values[expected].mean()) / 100, 0)
    assert compute_dice(find_stripped_brain(Image(values, image.affine)), expected) > 0.99


@pytest.mark.parametrize("case", ["small head", "slab", "noise"])
def test_find_stripped_brain_with_skull_returns_none(case):
    head = add_skull(acquire_image("t1ce", np.eye(4)))
    noise = np.random.default_rng(0).rayleigh(20, head.values.shape)
    image = {
        "small head": Image(head.values, head.affine @ np.diag([0.85, 0.85, 0.85, 1])),
        "slab": Image(np.where(head.values > 0, head.values.clip(500), 0)[..., 28:], head.affine),
        "noise": Image(head.values + noise, head.affine),
    }[case]
    assert find_stripped_brain(image) is None
