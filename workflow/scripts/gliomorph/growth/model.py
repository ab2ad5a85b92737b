"""The parameters of one tumour's growth model, and the density that they give."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gliomorph.core.arrays import Array, Mask
from gliomorph.growth.domain import Domain, ObservedTumour
from gliomorph.growth.solver import compute_time_step, count_steps, iterate_densities, solve_density

CORE_DENSITY = 0.65
WHOLE_DENSITY = 0.25
SEED_SIGMA_MM = 2.0
MIN_SPACING_MM, MAX_SPACING_MM = 1.0, 4.0


@dataclass(frozen=True)
class GrowthModel:
    """At τ = 0 the density is a sum of Gaussians. The scan shows it at τ = `duration`.

    The weights sum to 1, which fixes the initial mass: a scan cannot identify both it and ℓ.
    """

    length_mm: float
    duration: float
    seed_positions: Array  # (seeds, 3)
    seed_weights: Array  # (seeds,)

    @property
    def margin_mm(self) -> float:
        """The distance beyond the tumour at which a grid's boundary no longer moves a contour."""
        return 4 + 2 * self.length_mm

    def compute_seed_profiles(self, domain: Domain) -> list[Array]:
        """Return, for each axis, the seeds' Gaussian factors as (seeds, cells)."""
        offsets = [domain.axes[a] - self.seed_positions[:, a, None] for a in range(3)]
        return [np.exp(-0.5 * (offset / SEED_SIGMA_MM) ** 2) for offset in offsets]

    def compute_initial_density(self, domain: Domain) -> Array:
        x, y, z = self.compute_seed_profiles(domain)
        planes = self.seed_weights[:, None, None] * x[:, :, None] * y[:, None]
        density = np.tensordot(planes, z, (0, 0))
        return np.where((domain.diffusivity > 0) & (density > 1e-20), density, 0).astype(np.float32)

    def solve_density(self, domain: Domain) -> Array:
        initial = self.compute_initial_density(domain)
        return solve_density(domain.medium, initial, self.length_mm, self.duration)

    def iterate_densities(self, domain: Domain) -> Iterator[tuple[float, Array]]:
        """Yield τ and the density after each step from τ = 0, without end."""
        time_step = compute_time_step(self.length_mm, domain.spacing_mm)
        initial = self.compute_initial_density(domain)
        densities = iterate_densities(domain.medium, initial, self.length_mm, time_step)
        for step, density in enumerate(densities, start=1):
            yield step * time_step, density

    def create_domain(self, tumour: ObservedTumour, margin_mm: float, updates: float) -> Domain:
        """Return the finest grid on which a solve takes at most `updates` cell updates."""
        low, high = tumour.compute_bounds(margin_mm)
        for spacing_mm in np.arange(MIN_SPACING_MM, MAX_SPACING_MM + 0.1, 0.25).tolist():
            step_count = count_steps(self.length_mm, spacing_mm, self.duration)
            if np.prod((high - low) / spacing_mm) * step_count <= updates:
                break
        return Domain(tumour, spacing_mm, margin_mm)


def compute_dice(first: Mask, second: Mask) -> float:
    """Return the Dice coefficient, or NaN if both masks are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else np.nan
