"""Planted tumours. Their truth comes from a radial solver that shares no code with the product."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gliomorph.growth.domain import Domain, ObservedTumour
from gliomorph.growth.fit import fit_growth_model
from gliomorph.growth.forecast import score_outlines
from gliomorph.growth.model import GrowthModel
from gliomorph.growth.objective import ContourObjective, encode_model
from gliomorph.growth.rates import RateStatus, estimate_growth_rates

DIFFUSION, PROLIFERATION = 0.25, 0.04  # ℓ = 2.5 mm


@cache
def compute_radii(days, diffusion=DIFFUSION):
    """Return the radii of u = 0.65 and u = 0.25. With v = ru, the radial equation is 1-D."""
    radius = np.arange(0, 90, 0.25)
    v = radius * np.exp(-(radius**2) / 8)
    for _ in range(round(days / 0.04)):
        growth = PROLIFERATION * v[1:-1] * (1 - v[1:-1] / radius[1:-1])
        v[1:-1] += 0.04 * (diffusion * np.diff(v, 2) / 0.25**2 + growth)
    return np.interp([-0.65, -0.25], -v[1:] / radius[1:], radius[1:])


def compute_distances(centre, zooms=(1, 1, 1)):
    axes = [np.arange(z / 2, 100, z) - c for z, c in zip(zooms, centre, strict=True)]
    return np.sqrt(sum(axis**2 for axis in np.ix_(*axes)))


def create_tumour(days, centre=(50, 48, 51), zooms=(1, 1, 1), diffusion=DIFFUSION):
    distances = compute_distances(centre, zooms)
    core, whole = (distances < radius for radius in compute_radii(days, diffusion))
    return ObservedTumour(core, whole, np.array(zooms, float))


@cache
def fit_reference():
    return fit_growth_model(create_tumour(170), 1)


@pytest.mark.parametrize(("diffusion", "days"), [(0.09, 200), (0.64, 180)])
@pytest.mark.parametrize("zooms", [(1, 1, 1), (0.9, 0.9, 4)])
def test_fit_planted_tumour_recovers_length(diffusion, days, zooms):
    fit = fit_growth_model(create_tumour(days, zooms=zooms, diffusion=diffusion), 2)
    assert fit.model.length_mm == pytest.approx(np.sqrt(diffusion / PROLIFERATION), rel=0.1)
    assert min(fit.dice_core, fit.dice_whole) > 0.95


def test_rates_two_visits_recover_diffusion_and_proliferation():
    later_mm3 = create_tumour(220).volumes_mm3
    rates = estimate_growth_rates(fit_reference().model, create_tumour(170), later_mm3, 50)
    assert rates.diffusion_mm2_per_day == pytest.approx(DIFFUSION, rel=0.1)
    assert rates.proliferation_per_day == pytest.approx(PROLIFERATION, rel=0.1)


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ((1, 1), RateStatus.NO_GROWTH),
        ((0.5, 2), RateStatus.NO_GROWTH),
        ((1.5, 4), RateStatus.CONTOURS_DISAGREE),
    ],
)
def test_rates_unidentified_change_gives_status_and_no_value(factors, expected):
    tumour = create_tumour(170)
    later_mm3 = tuple(np.multiply(tumour.volumes_mm3, factors))
    rates = estimate_growth_rates(fit_reference().model, tumour, later_mm3, 50)
    assert rates.status == expected
    assert np.isnan([rates.diffusion_mm2_per_day, rates.proliferation_per_day]).all()


def test_fit_separate_lesions_get_one_seed_each():
    centres = np.array([(28, 30, 50), (75, 72, 50)])
    first, second = create_tumour(170, centres[0]), create_tumour(140, centres[1])
    tumour = replace(first, core=first.core | second.core, whole=first.whole | second.whole)
    fit = fit_growth_model(tumour, 2)
    np.testing.assert_allclose(fit.model.seed_positions, centres, atol=1)
    assert fit.dice_whole > 0.9


def test_fit_cavity_is_excluded_from_loss_and_density():
    intact, cavity = create_tumour(170), compute_distances((55, 48, 51)) < 11
    tumour = replace(
        intact, core=intact.core & ~cavity, whole=intact.whole & ~cavity, cavity=cavity
    )
    fit = fit_growth_model(tumour, 1)
    assert fit.model.length_mm == pytest.approx(2.5, rel=0.1)
    domain = Domain(tumour, 2, 5)
    assert not domain.interpolate_cells(fit.model.solve_density(domain))[cavity[domain.box]].any()


def test_objective_gradient_matches_finite_differences():
    objective = ContourObjective(Domain(create_tumour(170), 3, 8))
    positions = np.array([(46.0, 50, 52), (58, 44, 49)])
    parameters = encode_model(GrowthModel(2.2, 7.1, positions, np.array([0.7, 0.3])))
    expected = [
        objective.evaluate_parameters(parameters + step)[0] / 0.01
        - objective.evaluate_parameters(parameters - step)[0] / 0.01
        for step in 0.005 * np.eye(len(parameters))
    ]
    np.testing.assert_allclose(objective.evaluate_parameters(parameters)[1], expected, atol=3e-4)


def test_score_outlines_growth_along_tract_favours_model():
    diffusivity = np.full((70, 70, 70), 0.1, np.float32)
    diffusivity[:, 28:42, 28:42] = 1
    everywhere = np.ones(diffusivity.shape, bool)
    domain = Domain(ObservedTumour(everywhere, everywhere, np.ones(3), diffusivity), 1, 0)
    model = GrowthModel(2.5, 5.5, np.full((1, 3), 35.0), np.ones(1))
    densities = [replace(model, duration=time).solve_density(domain) for time in (5.5, 8)]
    first, later = (ObservedTumour(u > 0.65, u > 0.25, np.ones(3), diffusivity) for u in densities)
    scores = {(s.metric, s.method): s.value for s in score_outlines(model, first, later)}
    counts = first.whole.sum(), later.whole.sum()
    assert scores["dice_whole", "last_mask"] == pytest.approx(2 * counts[0] / sum(counts))
    assert scores["dice_whole", "model"] > 0.97 > scores["dice_whole", "dilation"] + 0.05
    assert scores["core_coverage", "model"] == 1
