"""The generator `growth`: a fitted contour after the scan, and the divergence of its twins."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from gliomorph.core.arrays import Array, Mask, apply_separable_matrices
from gliomorph.growth.domain import Domain, ObservedTumour
from gliomorph.growth.model import GrowthModel
from gliomorph.growth.objective import CONTOUR_WIDTH
from gliomorph.growth.solver import solve_density

FRAMES_DURATION = 2.0  # In τ. A front in white matter moves about 4 infiltration lengths.
FRAME_UPDATES = 4e7
TWIN_COUNT, TWIN_NOISE_MM, TWIN_AMPLITUDE = 8, 4.0, 0.1


def create_frame_domain(model: GrowthModel, tumour: ObservedTumour) -> Domain:
    margin_mm = model.margin_mm + 2 * model.length_mm * FRAMES_DURATION
    return model.create_domain(tumour, margin_mm, FRAME_UPDATES)


def generate_growth_frames(
    model: GrowthModel, domain: Domain, threshold: float, frame_count: int, axes: list[Array]
) -> list[Mask]:
    """Return nested masks of density > `threshold`, at the positions whose coordinates are `axes`.

    The first is the model at the time of the scan, and the last is `FRAMES_DURATION` later.
    """
    matrices = domain.build_interpolation_matrices(axes)
    density, frames = model.solve_density(domain), []
    peak = density.copy()
    for _ in range(frame_count):
        frames.append(apply_separable_matrices(peak, matrices) > threshold)
        interval = FRAMES_DURATION / (frame_count - 1)
        density = solve_density(domain.medium, density, model.length_mm, interval)
        np.maximum(peak, density, out=peak)
    return frames


def compute_twin_divergence(
    model: GrowthModel, domain: Domain, threshold: float, rng: np.random.Generator
) -> float:
    """Return log(final / initial volume between the contours of the model and of its twins).

    A twin is the density at the time of the scan, with smooth noise added to its log odds. The
    PDE runs both for `FRAMES_DURATION`.
    """

    def compute_occupancies(first: Array) -> Array:
        last = solve_density(domain.medium, first, model.length_mm, FRAMES_DURATION)
        return domain.tissue_fraction * expit((np.stack([first, last]) - threshold) / CONTOUR_WIDTH)

    density = model.solve_density(domain)
    reference, differences = compute_occupancies(density), np.zeros(2)
    for _ in range(TWIN_COUNT):
        noise = rng.standard_normal(density.shape, np.float32)
        noise = gaussian_filter(noise, TWIN_NOISE_MM / domain.spacing_mm, mode="wrap")
        odds_ratio = np.exp(TWIN_AMPLITUDE * noise / noise.std())
        twin = odds_ratio * density / (1 + (odds_ratio - 1) * density)
        differences += np.abs(compute_occupancies(twin) - reference).sum(axis=(1, 2, 3))
    return float(np.log(differences[1] / differences[0]))
