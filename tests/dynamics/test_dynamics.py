import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from benchmarks import plain
from gliomorph.core.errors import InputError
from gliomorph.core.trajectory_stacks import select_held_out, shuffle_after_first
from gliomorph.dynamics.attractors import describe_attractors
from gliomorph.dynamics.controls import compute_twin_divergence, score_controls
from gliomorph.dynamics.ensemble import integrate_flow
from gliomorph.dynamics.field import VectorField, draw_initial_parameters
from gliomorph.dynamics.fitting import fit_ensemble
from gliomorph.dynamics.kernels.dopri5 import STAGE_WEIGHTS, integrate_with_vjp
from gliomorph.dynamics.kernels.field_vjp import FieldWithVjp, compute_tanh
from gliomorph.dynamics.lyapunov import (
    compute_mean_log_stretch,
    compute_tangent_exponents,
    compute_two_trajectory_exponents,
)
from gliomorph.dynamics.prediction_error import compute_trajectory_errors
from gliomorph.dynamics.scoring import score_states
from gliomorph.settings import Settings
from gliomorph.settings.model import OdeSettings

TIMES = np.linspace(0, 8, 24)


def draw_normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


class LinearFlow:
    def __init__(self, matrix):
        self.matrix = matrix

    def __call__(self, z):
        return z @ self.matrix.T

    def evaluate_with_jacobian(self, z):
        return self(z), self.matrix.expand(*z.shape[:2], -1, -1)


def wrap_with_autograd_vjp(flow):
    def evaluate_field(z, out):
        derivative = flow(z := z.clone().requires_grad_())
        out.copy_(derivative.detach())

        def apply_vjp(derivative_gradient, z_gradient):
            derivative.backward(derivative_gradient.clone())
            z_gradient.copy_(z.grad)

        return apply_vjp

    return evaluate_field


class LorenzFlow:
    def __call__(self, state):
        x, y, z = state.unbind(-1)
        return torch.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], -1)

    def evaluate_with_jacobian(self, state):
        x, y, z = state.unbind(-1)
        one = torch.ones_like(x)
        entries = [-10 * one, 10 * one, 0 * one, 28 - z, -one, -x, y, x, -8 / 3 * one]
        return self(state), torch.stack(entries, -1).unflatten(-1, (3, 3))


def test_vector_field_trace_and_jacobian_equal_autograd():
    parameters, z = (
        [3 * p.double() for p in draw_initial_parameters(2, 16, 64, 0)],
        draw_normal(2, 5, 16),
    )
    field, reference = VectorField(parameters), plain.create_vector_field().double()
    for target, source in zip(reference.parameters(), parameters, strict=True):
        target.data = source[1].T.squeeze()
    torch.testing.assert_close(field(z)[1], reference(z[1]))
    torch.testing.assert_close(field.compute_divergence(z)[1], plain.compute_trace(reference, z[1]))
    torch.testing.assert_close(
        field.evaluate_with_jacobian(z)[1][1, 3], torch.func.jacrev(reference)(z[1, 3])
    )


@pytest.mark.parametrize("rate", [-0.3, 0.0, 0.2])
def test_exponents_isotropic_linear_flow_equal_its_rate(rate):
    spin = draw_normal(16, 16) / 10
    flow, start = (
        LinearFlow(rate * torch.eye(16, dtype=torch.float64) + spin - spin.T),
        draw_normal(1, 3, 16),
    )
    actual = compute_two_trajectory_exponents(
        flow, start, 1e-3 * draw_normal(1, 3, 16, seed=1), 8, 256
    )
    for exponents in (*actual, compute_tangent_exponents(flow, start, 8, 32).averaged):
        np.testing.assert_allclose(exponents, rate, atol=1e-4)


def test_tangent_exponents_linear_flow_equal_matrix_exponential():
    matrix = draw_normal(16, 16) / 8
    actual = compute_tangent_exponents(LinearFlow(matrix), draw_normal(1, 2, 16), 8, 256, samples=4)
    exact = torch.linalg.svdvals(torch.linalg.matrix_exp(8 * matrix)).log() / 8
    np.testing.assert_allclose(actual.spectrum[0, 1], exact, atol=1e-7)
    np.testing.assert_allclose(actual.divergence, matrix.trace())
    half = compute_mean_log_stretch(torch.linalg.svdvals(torch.linalg.matrix_exp(4 * matrix)))
    assert actual.growth[0, 0, 1].item() == pytest.approx(half.item(), abs=1e-6)


def test_averaged_exponent_random_directions_equals_mean_paper_estimate():
    field, start = (
        VectorField([2 * p.double() for p in draw_initial_parameters(1, 16, 64, 0)]),
        draw_normal(1, 1, 16),
    )
    offsets = 1e-7 * draw_normal(1, 4000, 16, seed=1)
    draws, _ = compute_two_trajectory_exponents(field, start.expand(1, 4000, 16), offsets, 8, 32)
    actual = compute_tangent_exponents(field, start, 8, 32)
    assert actual.averaged.item() == pytest.approx(
        draws.mean().item(), abs=3 * draws.std().item() / 4000**0.5
    )
    assert actual.spectrum.sum().item() == pytest.approx(actual.divergence.item(), abs=1e-3)
    # In two dimensions the mean has a closed form.
    assert compute_mean_log_stretch(torch.tensor([5.0, 0.1]).double()) == pytest.approx(
        np.log(2.55), abs=1e-5
    )


def test_tangent_exponents_lorenz_system_equal_published_value():
    start = torch.tensor([-5.0, -7, 20]) + draw_normal(1, 24, 3)
    actual = compute_tangent_exponents(LorenzFlow(), start, 200, 10000)
    assert actual.spectrum[..., 0].mean().item() == pytest.approx(0.906, abs=0.03)
    np.testing.assert_allclose(actual.divergence, -41 / 3)


@pytest.fixture(scope="module")
def decay():
    latents = draw_normal(60, 1, 4).numpy() * np.exp(-0.2 * TIMES)[:, None] * [1, 10, 0.1, 1] + 5
    settings = OdeSettings(members=3, epochs=250, learning_rate=0.005, penalty_weight=0)
    return latents, fit_ensemble(latents, latents, settings, 0)[0]


def test_score_states_any_batch_recovers_planted_rate(decay):
    latents, ensemble = decay
    names = list(map(str, range(60)))
    scores = score_states(ensemble, latents[:, 0], names, Settings())
    assert scores["lambda"].mean() == pytest.approx(-0.2, abs=0.02)
    assert scores["lambda_paper"].mean() == pytest.approx(-0.2, abs=0.02)
    single_scores = score_states(ensemble, latents[41:42, 0], ["41"], Settings())
    np.testing.assert_allclose(
        single_scores.iloc[0, 1:].astype(float), scores.iloc[41, 1:].astype(float), atol=1e-10
    )
    pairs = score_states(ensemble, latents[:, 0].reshape(30, 2, 4), names[:30], Settings())
    np.testing.assert_allclose(
        pairs["lambda"], scores["lambda"].to_numpy().reshape(30, 2).mean(axis=1)
    )
    member_exponents = [
        compute_tangent_exponents(
            ensemble.build_field(slice(m, m + 1)),
            ensemble.standardise_latents(latents[None, 41:42, 0]),
            8,
            256,
        ).averaged.item()
        for m in range(3)
    ]
    assert single_scores["lambda_se"][0] == pytest.approx(
        np.std(member_exponents, ddof=1) / 3**0.5, abs=1e-5
    )


def test_fit_ensemble_in_chunks_equals_full_batch(decay, monkeypatch):
    latents, settings = decay[0], OdeSettings(members=1, epochs=5, tolerance=1e-5)
    full_batch_errors = fit_ensemble(latents, latents, settings, 0)[1]
    monkeypatch.setattr("gliomorph.dynamics.fitting.CHUNK_SIZE", 16)
    np.testing.assert_allclose(
        fit_ensemble(latents, latents, settings, 0)[1], full_batch_errors, rtol=1e-4
    )


def test_trajectory_errors_fitted_decay_are_below_baselines(decay):
    latents, ensemble = decay
    names = np.arange(60).astype(str)
    latent_sets = {"own": latents, "reordered": shuffle_after_first(latents, names.tolist(), 0)}
    assert np.array_equal(latent_sets["reordered"][:, 0], latents[:, 0])
    means = (
        compute_trajectory_errors(ensemble, latents, latent_sets, names, 8)
        .groupby("evaluated_on")
        .mean(numeric_only=True)
    )
    z = (latents - latents.mean(axis=(0, 1))) / latents.std(axis=(0, 1))
    assert means["mse_stay"].tolist() == pytest.approx([np.square(z - z[:, :1]).mean()] * 2)
    assert 50 * means["mse"]["own"] < means["mse"]["reordered"]
    assert means["mse"]["own"] < means["mse_drift"]["own"] < means["mse_stay"]["own"]


def test_describe_attractors_double_well_finds_attractors_and_basins():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((16, 16)))[0]
    starts = rng.normal(0, 0.4, (120, 16))
    starts[:, 0] = rng.uniform(0.1, 1.8, 120) * rng.choice([-1, 1], 120)

    def compute_derivative(_, y):
        return np.r_[0.5 * (y[0] - y[0] ** 3), -0.5 * y[1:]]

    latents = (
        np.stack(
            [solve_ivp(compute_derivative, (0, 8), y, t_eval=TIMES, rtol=1e-6).y.T for y in starts]
        )
        @ rotation
    )
    ensemble, _ = fit_ensemble(latents, latents, OdeSettings(members=2, penalty="contraction"), 0)
    points, basins = describe_attractors(ensemble, latents, np.arange(120).astype(str), 200, 0)
    wells = points[points["kind"] == "attractor"].set_index("point")
    positions = wells.filter(regex=r"^z\d").to_numpy() @ rotation.T
    assert sorted(positions[:, 0]) == pytest.approx([-1, 1], abs=0.1)
    assert np.abs(positions[:, 1:]).max() < 0.1
    assert wells["within_data"].all()
    assert (wells["recurrence"] == 1).all()
    sides = basins["basin"].map(dict(zip(wells.index, np.sign(positions[:, 0]), strict=True)))
    assert (sides == np.sign(starts[:, 0])).mean() > 0.97


def test_describe_attractors_constant_drift_finds_none():
    latents = draw_normal(30, 1, 4).numpy() + TIMES[:, None] / 4
    ensemble, _ = fit_ensemble(latents, latents, OdeSettings(members=2, epochs=100), 0)
    points, basins = describe_attractors(ensemble, latents, np.arange(30).astype(str), 200, 0)
    assert not (points["kind"] == "attractor").any()
    assert set(basins["basin"]) == {"none"}


def test_holdout_split_repeated_patients_keeps_scans_together():
    patients = [f"p{i % 8}" for i in range(24)]
    holdout_mask = select_held_out(patients, 0.25, 0).reshape(3, 8)
    assert holdout_mask.sum() == 6
    assert (holdout_mask == holdout_mask[0]).all()
    assert not select_held_out(["p", "p"], 0.25, 0).any()


def assert_integrates_as_torchdiffeq(field, parameters, times, tolerance):
    start = draw_normal(2, 7, 5).to(times).requires_grad_()
    exact = VectorField([parameter.double() for parameter in parameters])
    expected = integrate_flow(exact, start.double(), times.double(), 1e-3, 1e-3)
    weights = draw_normal(*expected.shape, seed=1)
    gradients = torch.autograd.grad(expected, [start, *parameters], weights)
    states, backward = integrate_with_vjp(field, start.detach(), times, 1e-3, 1e-3)
    actual = [backward(weights.to(times)), *(parameter.grad for parameter in parameters)]
    actual, gradients = (
        torch.cat([part.ravel() for part in parts]) for parts in (actual, gradients)
    )
    assert (states - expected).norm() < tolerance * expected.norm()
    assert (actual - gradients).norm() < tolerance * gradients.norm()


@pytest.mark.parametrize(("frames", "span"), [(24, 8), (4, 8), (4, 1), (6, 23), (2, 0.1)])
@pytest.mark.parametrize("gain", [0, 1, 2.5])
def test_integrate_with_vjp_any_times_equals_torchdiffeq(gain, frames, span):
    parameters = [(gain * p).double().requires_grad_() for p in draw_initial_parameters(2, 5, 8, 0)]
    field, times = (
        wrap_with_autograd_vjp(lambda z: VectorField(parameters)(z)),
        torch.linspace(0, span, frames),
    )
    assert_integrates_as_torchdiffeq(field, parameters, times.double(), 1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_field_with_vjp_gradient_equals_float64_autograd(seed):
    parameters = [
        (seed / 2 * p).requires_grad_() for p in draw_initial_parameters(2, 5, 8 + seed, seed)
    ]
    times = torch.linspace(0, 8, 24)
    assert_integrates_as_torchdiffeq(FieldWithVjp(parameters), parameters, times, 1e-4)


def test_compute_tanh_full_range_has_float32_precision():
    x = np.r_[np.linspace(-12, 12, 100_001), np.geomspace(1e-30, 1e30, 999)].astype(np.float32)
    compute_tanh(x, values := np.empty_like(x))
    np.testing.assert_allclose(values, np.tanh(x.astype(float)), rtol=4e-7)


def test_integrate_with_vjp_rejected_steps_do_not_affect_output():
    rotation, sizes = torch.tensor([[0.0, -9], [9, 0]]).double(), []

    def evaluate_field(z):
        sizes.append(float(z.detach().norm()))
        return LinearFlow(rotation)(z)

    start, times = torch.tensor([[[1.0, 0]]]).double(), torch.from_numpy(TIMES)
    states = integrate_with_vjp(wrap_with_autograd_vjp(evaluate_field), start, times, 1e-8, 1e-8)[
        0
    ][:, 0, 0]
    assert sizes[len(STAGE_WEIGHTS)] > 100  # The first attempt flew off the circle.
    np.testing.assert_allclose(states.T, [np.cos(9 * TIMES), np.sin(9 * TIMES)], atol=1e-5)


def test_twin_divergence_planted_rates_are_measured_and_predicted(decay):
    latents, ensemble = decay
    first = latents[:5, :1] + ensemble.scale * 0.01 * draw_normal(5, 4, 4).numpy()
    rates = np.array([0.1, 0, -0.05, 0.2, 0.3])
    twins = np.stack([first, first * np.exp(8 * rates)[:, None, None]], axis=1)
    twins[4] = twins[4, 0, 0]  # Twins that equal their region have no rate.
    actual = compute_twin_divergence(ensemble, twins, 8)
    np.testing.assert_allclose(actual["twins_measured"], [*rates[:4], np.nan], atol=1e-9)
    np.testing.assert_allclose(actual["twins_predicted"][:4], -0.2, atol=0.05)


def test_score_controls_shuffle_trained_starts_from_first_frame(decay):
    latents, ensemble = decay
    stack = {"subject": np.arange(4).astype(str), "latents": latents[:4]}
    table = score_controls(
        ensemble, ensemble, stack, stack | {"latents": latents[:4, :1]}, Settings(), True
    )
    actual = table.pivot(index="subject", columns="control", values="lambda")
    np.testing.assert_allclose(actual["shuffle_trained"], actual["displaced_1"], atol=1e-12)
    assert (actual["shuffled_start"] - actual["displaced_1"]).abs().max() > 1e-4


def test_fit_ensemble_divergence_error_names_learning_rate():
    latents = draw_normal(6, 8, 4).numpy()
    with pytest.raises(InputError, match=r"diverged.*learning_rate"):
        fit_ensemble(latents, latents, OdeSettings(members=1, epochs=50, learning_rate=1e12), 0)


def test_integrate_with_vjp_overflow_raises_input_error():
    with pytest.raises(InputError, match="diverged"):
        integrate_with_vjp(
            wrap_with_autograd_vjp(LinearFlow(1e3 * torch.eye(2).double())),
            draw_normal(1, 1, 2),
            torch.from_numpy(TIMES),
            1e-3,
            1e-3,
        )
