"""D and ρ from the time that a fitted model takes to reach a later scan's volumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.growth.domain import Domain, ObservedTumour, compute_equivalent_radius
from gliomorph.growth.model import (
    CORE_DENSITY,
    WHOLE_DENSITY,
    GrowthModel,
)

CONTINUATION_UPDATES = 2e8
MAX_DURATION_RATIO = 10.0  # Ends a continuation whose tumour has no room to reach the volume.
MIN_RADIUS_GAIN_MM = 1.0  # A smaller change is within segmentation error.
MAX_DISAGREEMENT = 2.0  # Between the values of ρ that the two contours give.


class RateStatus(StrEnum):
    ESTIMATED = auto()
    DAYS_UNKNOWN = auto()
    NO_GROWTH = auto()
    CONTOURS_DISAGREE = auto()
    VOLUME_NOT_REACHED = auto()


@dataclass(frozen=True)
class GrowthRates:
    status: RateStatus
    diffusion_mm2_per_day: float = np.nan  # In white matter.
    proliferation_per_day: float = np.nan


def create_continuation_domain(
    model: GrowthModel, tumour: ObservedTumour, later_mm3: float, min_margin_mm: float = 0
) -> Domain:
    """Return a grid with room for the whole tumour to grow to `later_mm3`."""
    radius_gain = compute_equivalent_radius(later_mm3) - tumour.radii_mm[1]
    margin_mm = model.margin_mm + max(2 * radius_gain, min_margin_mm)
    return model.create_domain(tumour, margin_mm, CONTINUATION_UPDATES)


def iterate_volumes(model: GrowthModel, domain: Domain) -> Iterator[tuple[float, Array, Array]]:
    """Yield τ, the density, and the volumes of core and whole tumour in mm³, about every 0.1 τ."""
    next_time = 0.0
    for time, density in model.iterate_densities(domain):
        if time > MAX_DURATION_RATIO * model.duration:
            return
        if time >= next_time:
            next_time = time + 0.1
            counts = [
                domain.tissue_fraction[density > u].sum() for u in (CORE_DENSITY, WHOLE_DENSITY)
            ]
            yield time, density, np.array(counts) * domain.spacing_mm**3


def estimate_growth_rates(
    model: GrowthModel, tumour: ObservedTumour, later_mm3: tuple[float, float], days: float
) -> GrowthRates:
    """Return D and ρ from the volumes of core and whole tumour `days` after `tumour`'s scan.

    Each contour gives ρ = Δτ / `days`, where Δτ is the model's time between its two volumes. Only
    volumes are compared, so the scans need not be aligned.
    """
    later_radii = np.array([compute_equivalent_radius(volume) for volume in later_mm3])
    if (later_radii - tumour.radii_mm).min() < MIN_RADIUS_GAIN_MM:
        return GrowthRates(RateStatus.NO_GROWTH)
    times, history = [], []
    domain = create_continuation_domain(model, tumour, later_mm3[1])
    for time, _, volumes in iterate_volumes(model, domain):
        times.append(time)
        history.append(volumes)
        if (volumes >= later_mm3).all():
            break
    else:
        return GrowthRates(RateStatus.VOLUME_NOT_REACHED)
    curves = np.maximum.accumulate(history).T
    elapsed = [
        np.interp(later, curve, times) - np.interp(earlier, curve, times)
        for curve, earlier, later in zip(curves, tumour.volumes_mm3, later_mm3, strict=True)
    ]
    if max(elapsed) > MAX_DISAGREEMENT * min(elapsed):
        return GrowthRates(RateStatus.CONTOURS_DISAGREE)
    proliferation = float(np.mean(elapsed)) / days
    return GrowthRates(RateStatus.ESTIMATED, proliferation * model.length_mm**2, proliferation)
