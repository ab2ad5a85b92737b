import itertools

import numpy as np
import pytest

from benchmarks.growth import solve_with_numpy
from gliomorph.growth.solver import AdjointSolver, Medium, iterate_densities, solve_density


def create_random_problem(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(5, 12, 3))
    diffusivity = rng.uniform(0.05, 1, shape) * (rng.random(shape) > 0.15)
    return diffusivity, rng.uniform(0, 0.3, shape) * (diffusivity > 0)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("diffusion", "proliferation"), [(0.2, 0.05), (0.45, 0.05), (0.1, 0.01)])
def test_solver_plane_front_moves_at_analytic_speed(axis, diffusion, proliferation):
    length_mm, spacing_mm, time_step = np.sqrt(diffusion / proliferation), 1.0, 0.0125
    shape = np.roll([400, 1, 1], axis)
    initial = (np.arange(400) < 5).reshape(shape)
    medium = Medium.from_diffusivity(np.ones(shape), spacing_mm)
    densities = iterate_densities(medium, initial, length_mm, time_step)
    positions = [density.sum() * spacing_mm for density in itertools.islice(densities, 3200)]
    # A pulled front lags by (3/2) ℓ ln τ (Bramson), here from τ = 20 to τ = 40.
    distance_mm = positions[3199] - positions[1599] + 1.5 * length_mm * np.log(2)
    expected = 2 * np.sqrt(diffusion * proliferation)
    assert distance_mm / (20 / proliferation) == pytest.approx(expected, rel=0.015)


def test_solver_grid_refinement_converges_at_second_order():
    def solve_at(spacing_mm):
        axis = np.arange(-18 + spacing_mm / 2, 18, spacing_mm)
        x, y, z = np.ix_(axis, axis, axis)
        diffusivity = 0.55 + 0.45 * np.sin(x / 5) * np.cos(y / 7) + 0 * z
        initial = np.exp(-(x**2 + y**2 + z**2) / 18) / 2
        density = solve_density(Medium.from_diffusivity(diffusivity, spacing_mm), initial, 2, 3)
        factor = round(2 / spacing_mm)
        return density.reshape(18, factor, 18, factor, 18, factor).mean(axis=(1, 3, 5))

    coarse, medium, fine = map(solve_at, (2, 1, 0.5))
    order = np.log2(np.linalg.norm(coarse - medium) / np.linalg.norm(medium - fine))
    assert order == pytest.approx(2, abs=0.3)


def test_solver_uniform_density_follows_logistic_solution():
    medium = Medium.from_diffusivity(np.ones((4, 5, 6)), 2)
    actual = solve_density(medium, np.full((4, 5, 6), 0.01), 3, 5)
    np.testing.assert_allclose(actual, 1 / (1 + 99 * np.exp(-5)), rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_solver_random_medium_matches_numpy_and_keeps_barriers_empty(seed):
    diffusivity, initial = create_random_problem(seed)
    actual = solve_density(Medium.from_diffusivity(diffusivity, 2), initial, 3, 2)
    np.testing.assert_allclose(actual, solve_with_numpy(diffusivity, initial, 2, 3, 2), atol=1e-5)
    assert not actual[diffusivity == 0].any()


@pytest.mark.parametrize("seed", range(3))
def test_adjoint_random_medium_matches_finite_differences(seed):
    diffusivity, initial = create_random_problem(seed)
    weights, direction = np.random.default_rng(seed).standard_normal((2, *initial.shape))
    solver = AdjointSolver(Medium.from_diffusivity(diffusivity, 2))
    solver.solve_density(initial, 3, 1.03)
    initial_gradient, *gradients = solver.compute_gradients(weights)

    def compute_loss(offsets):
        start = initial * (1 + offsets[0] * direction)
        length_mm, duration = np.array([3, 1.03]) * np.exp(offsets[1:])
        return np.vdot(weights, solve_with_numpy(diffusivity, start, 2, length_mm, duration))

    expected = [(compute_loss(step) - compute_loss(-step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    actual = [np.vdot(initial_gradient, initial * direction), *gradients]
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
