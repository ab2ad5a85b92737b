from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import plain
from gliomorph.autoencoder.device_sample import build_device_sample
from gliomorph.autoencoder.fidelity import measure_fidelity, select_top_voxels
from gliomorph.autoencoder.gradient import backpropagate_batch
from gliomorph.autoencoder.incremental import IncrementalEncoder
from gliomorph.autoencoder.kernels.maxpool_backward import pool_for_training
from gliomorph.autoencoder.training import Trainer
from gliomorph.autoencoder.trajectories import MIRRORS, TumourEncoder
from gliomorph.core.errors import InputError
from gliomorph.core.torch_device import disable_tf32, select_device
from gliomorph.generators.morphology import generate_morph_frames
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings
from gliomorph.settings.model import AutoencoderSettings

GRID, CPU = 32, torch.device("cpu")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def create_trainer(device="cpu", **changes):
    settings = AutoencoderSettings(
        **{"precision": "float32", "min_steps": 0, "initialisation": "torch"} | changes
    )
    return Trainer(GRID, settings, 0, torch.device(device))


def copy_to_dense_network(network):
    dense = plain.DenseAutoencoder(GRID)
    dense.load_state_dict(network.state_dict())
    return dense


def create_volume(seed, box=np.s_[3:20, 9:32, 0:14]):
    brain, tissue = np.zeros((GRID,) * 3, bool), np.zeros((GRID,) * 3, np.uint8)
    brain[box], tissue[8:14, 12:17, 4:11] = True, 1
    return Volume.from_image(
        np.random.default_rng(seed).normal(1, 1, (*brain.shape, 4)), brain, tissue
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(3))
def test_incremental_encoder_any_masks_equals_dense_network(seed, device):
    rng, network = np.random.default_rng(seed), create_trainer(device, seed=seed).network
    image = rng.standard_normal((GRID, GRID, GRID, 4), np.float32)
    image[10:14] = image[..., 0][:, 5] = 0
    empty = np.zeros((GRID,) * 3, bool)
    corners, blob = empty.copy(), empty.copy()
    corners[::31, ::31, ::31] = blob[24:, :6, 9:20] = True
    frames = [empty, ~empty, corners, rng.random(empty.shape) < 0.01, empty, blob]
    frames += generate_morph_frames(blob, 2, rng.random(10) < 0.5)
    expected, encoder = (
        plain.encode_frames(copy_to_dense_network(network), image, frames),
        IncrementalEncoder(network, image),
    )
    assert np.abs(expected[2] - expected[0]).max() > 1e-4  # Eight voxels show above the tolerance.
    np.testing.assert_allclose(encoder.encode_frames(frames), expected, atol=2e-6, rtol=0)
    for index in rng.permutation(len(frames)):  # Whatever came before.
        np.testing.assert_allclose(
            encoder.encode_frames([frames[index]])[0], expected[index], atol=2e-6, rtol=0
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "box", [np.s_[3:20, 9:32, 0:14], np.s_[:], np.s_[:0], np.s_[15:16, 15:16, 15:16]]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float64, 1e-11)])
def test_backpropagate_batch_any_brain_equals_dense_network(box, device, dtype, tolerance):
    our_trainer, batch = create_trainer(device), [create_volume(0, box), create_volume(1)]
    dense = copy_to_dense_network(our_trainer.network).double()
    our_trainer.network, our_trainer.dtype = our_trainer.network.to(dtype), dtype
    x = torch.stack([plain.to_channels_first(v.build_image()) for v in batch]).double()
    expected = torch.nn.functional.mse_loss(dense(x), x)
    expected.backward()
    with disable_tf32():
        loss = backpropagate_batch(
            our_trainer.network, [our_trainer.prepare_sample(v) for v in batch]
        )
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    for (name, a), b in zip(
        our_trainer.network.named_parameters(), dense.parameters(), strict=True
    ):
        assert (a.grad.cpu() - b.grad).norm() < tolerance * b.grad.norm(), name


@pytest.mark.parametrize(("threads", "scans"), [(1, 3), (2, 3), (2, 1), (4, 3), (4, 4)])
def test_trainer_any_thread_count_gives_dense_gradient(threads, scans):
    our_trainer, batch = (
        create_trainer(threads=threads, batch_size=4),
        [create_volume(i) for i in range(scans)],
    )
    x = torch.stack([plain.to_channels_first(v.build_image()) for v in batch])
    for _ in range(2):  # The second step needs every worker to see the first one's weights.
        dense = copy_to_dense_network(our_trainer.network)
        expected = torch.nn.functional.mse_loss(dense(x), x)
        expected.backward()
        our_trainer.run_step(batch, our_trainer.prepare_sample)
        assert our_trainer.losses[-1].item() == pytest.approx(expected.item(), rel=1e-5)
        for a, b in zip(our_trainer.network.parameters(), dense.parameters(), strict=True):
            assert (a.grad - b.grad).norm() < 2e-3 * b.grad.norm()


class SingleDeviceMode(TorchDispatchMode):
    """Counts operations, and refuses what a GPU would: operands from two devices."""

    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, operation
        self.calls[operation.overloadpacket.__name__] += 1
        return operation(*args, **kwargs or {})


def test_inner_loops_on_meta_device_read_no_values():
    # The meta device holds no values, so whatever would make the host wait for a GPU fails on it.
    meta, scan = torch.device("meta"), create_volume(0)
    network = create_trainer().network.to(meta)
    with SingleDeviceMode():
        backpropagate_batch(network, [build_device_sample(scan, meta, torch.bfloat16)] * 2)
        encoder = IncrementalEncoder(network, scan.build_image())
    assert all(parameter.grad.is_meta for parameter in network.parameters())
    with SingleDeviceMode() as mode:
        latents = encoder.encode_batch(generate_morph_frames(scan.tissue > 0, 1, [True] * 7))
    assert [latent.shape for latent in latents] == [(16,)] * 8
    assert mode.calls["convolution"] == 3  # One per block, for all frames.


def test_trainer_mixed_precision_follows_dense_loss_curve(tmp_path):
    our_trainer, batch = (
        create_trainer(precision="auto", epochs=40, learning_rate=1e-3),
        [create_volume(0), create_volume(1)],
    )
    dense, expected = copy_to_dense_network(our_trainer.network), []
    x = torch.stack([plain.to_channels_first(v.build_image()) for v in batch])
    optimiser = torch.optim.Adam(dense.parameters(), 1e-3)
    for _ in range(40):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(dense(x), x)
        loss.backward()
        optimiser.step()
        expected.append(loss.item())
    losses = our_trainer.train_network(
        2, lambda index, epoch: batch[index], tmp_path / "checkpoint", 1e9
    )
    assert expected[-1] < 0.8 * expected[0]
    np.testing.assert_allclose(losses, expected, rtol=0.02)


def test_trainer_resumed_from_checkpoint_ends_with_same_weights(tmp_path):
    calls = []

    def draw_volume(index, epoch):
        calls.append(index)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return create_volume(index)

    with pytest.raises(KeyboardInterrupt):
        create_trainer(epochs=3).train_network(3, draw_volume, tmp_path / "a", 0)
    resumed, uninterrupted = create_trainer(epochs=3), create_trainer(epochs=3)
    losses = resumed.train_network(3, draw_volume, tmp_path / "a", 0)
    assert len(calls) == 6 + 4
    assert np.array_equal(losses, uninterrupted.train_network(3, draw_volume, tmp_path / "b", 1e9))
    assert all(map(torch.equal, resumed.network.parameters(), uninterrupted.network.parameters()))


def test_measure_fidelity_errors_equal_dense_network():
    network, batch = create_trainer().network, {"a": create_volume(0), "b": create_volume(1)}
    [row, _] = measure_fidelity(network, ["a", "b"], batch.get, {"a", "b"}, Settings())
    a, b = (plain.to_channels_first(v.build_image())[None] for v in batch.values())
    assert row["mse"] == pytest.approx(
        (copy_to_dense_network(network)(a) - a).square().mean().item(), rel=1e-5
    )
    assert row["mse_zero"] == pytest.approx(a.square().mean().item(), rel=1e-5)
    assert row["mse_cohort_mean"] == pytest.approx(((a - b) / 2).square().mean().item(), rel=1e-5)
    assert select_top_voxels(np.array([3, 9, 1, 7]), 2).tolist() == [False, True, False, True]


def test_tumour_encoder_nan_latent_error_names_subject():
    broken = create_volume(0)
    broken.voxels[:] = np.nan
    tumour = TumourEncoder(create_trainer().network, broken, "S7", Settings())
    with pytest.raises(InputError, match="S7 has latents that are not finite"):
        tumour.encode_trajectory([tumour.mask])


def test_select_device_cuda_without_gpu_raises(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert select_device("auto") == CPU
    with pytest.raises(InputError, match="device=cpu"):
        select_device("cuda")


def test_reference_and_incremental_encoders_whole_image_equal_dense_network():
    network, image = create_trainer(initialisation="smooth").network, create_volume(0).build_image()
    whole = [np.ones((GRID,) * 3, bool)]
    [expected] = plain.encode_frames(copy_to_dense_network(network), image, whole)
    np.testing.assert_allclose(
        network.encode_image(torch.from_numpy(image)).detach(), expected, atol=1e-5
    )
    np.testing.assert_allclose(
        IncrementalEncoder(network, image).encode_frames(whole)[0], expected, atol=1e-5
    )


def test_smooth_initialisation_same_steps_reaches_lower_loss_than_torch(tmp_path):
    scans = [create_volume(seed) for seed in range(2)]
    blank = np.mean([np.square(scan.build_image()).mean() for scan in scans])
    smooth, slow = (
        create_trainer(initialisation=name, epochs=40).train_network(
            2, lambda i, _: scans[i], tmp_path / "a", 1e9
        )[-1]
        for name in ("smooth", "torch")
    )
    assert smooth < 0.9 * blank < slow


@pytest.mark.parametrize(("min_steps", "epochs"), [(0, 2), (4, 2), (5, 3)])
def test_trainer_small_cohort_runs_whole_epochs_until_min_steps(tmp_path, min_steps, epochs):
    losses = create_trainer(epochs=2, min_steps=min_steps).train_network(
        3, lambda i, _: create_volume(i), tmp_path / "a", 1e9
    )
    assert len(losses) == epochs


def test_incremental_encoder_mirror_equals_encoding_flipped_image():
    network, scan, rng = create_trainer().network, create_volume(0), np.random.default_rng(0)
    image, frames = (
        scan.build_image(),
        generate_morph_frames(scan.tissue > 0, 1, [True, True, False]),
    )
    encoder = IncrementalEncoder(network, image)
    assert len(set(MIRRORS)) == 8
    for index in [*rng.permutation(8), 3, 3, 0]:
        flipped = [np.flip(values, MIRRORS[index]).copy() for values in (image, *frames)]
        expected = plain.encode_frames(copy_to_dense_network(network), flipped[0], flipped[1:])
        np.testing.assert_allclose(
            encoder.encode_frames(frames, MIRRORS[index]), expected, atol=2e-6, rtol=0
        )


def test_steady_latents_other_position_or_seed_are_equal():
    network, scan = create_trainer().network, create_volume(0)
    scan.tissue[8:10, 12:14, 4:13] = 1
    moved = (
        np.roll(values[::-1], (-3, 0, 5), (0, 1, 2))
        for values in (scan.build_image(), scan.brain, scan.tissue)
    )
    settings = Settings().apply_overrides({"trajectories": {"frames": 6}})
    original = TumourEncoder(network, scan, "a", settings, steady=True).encode_mirrored_trajectory(
        2
    )
    other = TumourEncoder(
        network, Volume.from_image(*moved), "b", settings.apply_overrides({"seed": 1}), steady=True
    )
    assert (original["copies"].shape, original["starts"].shape) == ((2, 4, 16), (8, 16))
    np.testing.assert_allclose(
        other.encode_mirrored_trajectory(8)["copies"][:2], original["copies"], atol=1e-6
    )
    np.testing.assert_allclose(other.encode_starts(), original["starts"], atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_pool_for_training_values_and_gradients_equal_torch(seed):
    rng = np.random.default_rng(seed)
    count, sites, channels = rng.integers(1, 12), rng.integers(1, 60), (4, 5, 32, 64)[seed % 4]
    strips = torch.from_numpy(rng.standard_normal((count, 4, 4, 2 * sites + 2, channels)))
    weight = torch.from_numpy(rng.standard_normal(((7, 32, 64)[seed % 3], channels, 3, 3, 3)))
    inputs = [part.requires_grad_() for part in ([weight] if seed % 8 == 0 else [strips, weight])]
    convolved = torch.nn.functional.conv3d(strips.movedim(-1, 1), weight)
    expected = torch.nn.functional.max_pool3d(convolved, 2).movedim(1, -1)
    site_indices = torch.from_numpy(np.flatnonzero(rng.random(count * sites) < 0.8))
    actual = pool_for_training(strips, weight, site_indices)
    actual, expected = (values.flatten(0, 3)[site_indices] for values in (actual, expected))
    output_gradient = torch.from_numpy(rng.standard_normal(expected.shape)).relu()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, output_gradient) for y in (actual, expected))
    )


def test_trainer_each_epoch_visits_every_scan_in_new_order(tmp_path, monkeypatch):
    trainer, visited = create_trainer(epochs=3), []

    def record_batch(batch, load_sample):
        visited.extend(batch)
        trainer.losses.append(torch.ones(()))

    monkeypatch.setattr(trainer, "run_step", record_batch)
    trainer.train_network(9, lambda index, epoch: None, tmp_path / "checkpoint", 1e9)
    orders = np.reshape(visited, (3, 9))
    assert (np.sort(orders) == np.arange(9)).all()
    assert len(set(map(tuple, orders))) == 3


def test_trainer_incomplete_last_batch_weights_epoch_loss_by_scan_count(tmp_path, monkeypatch):
    trainer = create_trainer(epochs=1)
    monkeypatch.setattr(
        trainer, "run_step", lambda batch, _: trainer.losses.append(torch.tensor(3.0 * len(batch)))
    )
    losses = trainer.train_network(3, lambda index, epoch: None, tmp_path / "checkpoint", 1e9)
    assert losses.tolist() == [(6 + 6 + 3) / 3]
