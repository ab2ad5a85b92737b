"""Fitting a growth model to one scan's core and whole-tumour contours."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from gliomorph.core.arrays import Array
from gliomorph.growth.domain import Domain, ObservedTumour
from gliomorph.growth.model import (
    CORE_DENSITY,
    WHOLE_DENSITY,
    GrowthModel,
    compute_dice,
)
from gliomorph.growth.objective import ContourObjective

SEARCH_UPDATES, REFINEMENT_UPDATES = 6e6, 3e7  # Cell updates per solve, which set the spacing.
SEARCH_SOLVES, REFINEMENT_SOLVES = 20, 25
MAX_SEEDS = 8
MIN_SEED_GAIN = 0.002  # In mean soft Dice.
CONTOUR_GAP = 4.0  # The distance between the contours of a plane front, in infiltration lengths.
MAX_DURATION = 200.0
MAX_REJECTIONS, REJECTION_RADIUS_MM = 4, 12.0
TRIAL_DELAYS = (0.1, 0.22, 0.36, 0.55)  # Of a new seed, as fractions of the duration.
MIN_LESION_MM3 = 1000.0


@dataclass(frozen=True)
class GrowthFit:
    model: GrowthModel
    spacing_mm: float
    dice_core: float
    dice_whole: float


def _locate_peak(domain: Domain, values: Array) -> Array:
    """Return the position at which `values` is highest after smoothing, among cells above 0."""
    smoothed = ndimage.gaussian_filter(values, 5 / domain.spacing_mm, mode="constant")
    cell = np.unravel_index(np.argmax(smoothed * (values > 0)), values.shape)
    return np.array([axis[index] for axis, index in zip(domain.axes, cell, strict=True)])


def _locate_lesions(objective: ContourObjective) -> list[Array]:
    """Return a position in the largest lesion and in each other one of `MIN_LESION_MM3` or more."""
    domain, whole = objective.domain, objective.targets[WHOLE_DENSITY]
    labels, label_count = ndimage.label(whole > whole.max() / 4)
    volumes = ndimage.sum_labels(whole, labels, range(1, label_count + 1)) * domain.spacing_mm**3
    lesion_count = max(1, int(np.count_nonzero(volumes >= MIN_LESION_MM3)))
    values = whole + objective.targets[CORE_DENSITY]
    order = np.argsort(-volumes)[:lesion_count]
    return [_locate_peak(domain, values * (labels == index + 1)) for index in order]


def _match_duration(model: GrowthModel, objective: ContourObjective) -> GrowthModel:
    """Return `model` with the duration at which the loss is lowest."""
    best_loss, best_duration = np.inf, model.duration
    domain, next_time = objective.domain, 0.0
    max_count = 1.5 * objective.targets[WHOLE_DENSITY].sum()
    for time, density in model.iterate_densities(domain):
        if time < next_time:
            continue
        next_time = time + 0.4
        if (loss := objective.compute_loss(density)[0]) < best_loss:
            best_loss, best_duration = loss, time
        is_overgrown = np.count_nonzero(density > CORE_DENSITY) > max_count
        if is_overgrown or time > MAX_DURATION or (best_loss < 0.8 and time > best_duration + 2):
            break
    return replace(model, duration=best_duration)


def _initialise_model(
    tumour: ObservedTumour, max_seeds: int
) -> tuple[GrowthModel, ContourObjective]:
    """Start from one seed per lesion, and the length that two concentric balls imply."""
    core_radius, whole_radius = tumour.radii_mm
    diffusivity = tumour.compute_diffusivity(tumour.box)[tumour.whole[tumour.box]].mean()
    length_mm = (whole_radius - core_radius) / CONTOUR_GAP / np.sqrt(diffusivity)
    length_mm = float(np.clip(length_mm, 1, 8))
    duration = 5 + whole_radius / (1.5 * length_mm * np.sqrt(diffusivity))
    model = GrowthModel(length_mm, float(duration), np.zeros((1, 3)), np.ones(1))
    objective = ContourObjective(model.create_domain(tumour, model.margin_mm, SEARCH_UPDATES))
    first, *others = _locate_lesions(objective)[:max_seeds]
    model = _match_duration(replace(model, seed_positions=first[None]), objective)
    for position in others:
        model = _add_seed(model, objective, position)
    return model, objective


def _locate_residual(
    model: GrowthModel, objective: ContourObjective, rejected: list[Array]
) -> Array:
    """Return the position of the most unexplained tumour, away from the `rejected` positions."""
    domain, density = objective.domain, model.solve_density(objective.domain)
    residual = np.zeros_like(density)
    for threshold, target in objective.targets.items():
        residual += target * (density < threshold) / np.sqrt(target.sum())
    for position in rejected:
        offsets = np.ix_(*(domain.axes[a] - position[a] for a in range(3)))
        residual *= sum(offset**2 for offset in offsets) > REJECTION_RADIUS_MM**2
    return _locate_peak(domain, residual)


def _add_seed(model: GrowthModel, objective: ContourObjective, position: Array) -> GrowthModel:
    """Add a seed at `position`. A weight of exp(−delay) acts like a start that is `delay` later."""
    positions, candidates = np.vstack([model.seed_positions, position]), []
    for fraction in TRIAL_DELAYS:
        weight = np.exp(-fraction * model.duration) / 2
        weights = np.r_[(1 - weight) * model.seed_weights, weight]
        candidates.append(replace(model, seed_positions=positions, seed_weights=weights))
    return min(
        candidates, key=lambda each: objective.compute_loss(each.solve_density(objective.domain))[0]
    )


def fit_growth_model(tumour: ObservedTumour, max_seeds: int = MAX_SEEDS) -> GrowthFit:
    """Add seeds on a coarse grid while each gains `MIN_SEED_GAIN`, then refine on a finer grid."""
    model, objective = _initialise_model(tumour, max_seeds)
    loss, model = objective.optimise_model(model, SEARCH_SOLVES)
    rejected: list[Array] = []
    while len(model.seed_weights) < max_seeds and len(rejected) < MAX_REJECTIONS:
        start = _add_seed(model, objective, _locate_residual(model, objective, rejected))
        new_loss, candidate = objective.optimise_model(start, SEARCH_SOLVES)
        if new_loss > loss - MIN_SEED_GAIN:
            rejected.append(start.seed_positions[-1])
        else:
            loss, model = new_loss, candidate
    domain = model.create_domain(tumour, model.margin_mm, REFINEMENT_UPDATES)
    _, model = ContourObjective(domain).optimise_model(model, REFINEMENT_SOLVES)
    density = domain.interpolate_cells(model.solve_density(domain))
    return GrowthFit(
        model,
        domain.spacing_mm,
        compute_dice(density > CORE_DENSITY, tumour.core[domain.box]),
        compute_dice(density > WHOLE_DENSITY, tumour.whole[domain.box]),
    )
