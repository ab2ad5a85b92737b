"""Scoring the growth model's outline of a later scan against baselines that need no model."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from gliomorph.core.arrays import Array, Mask
from gliomorph.growth.domain import ObservedTumour
from gliomorph.growth.model import GrowthModel
from gliomorph.growth.rates import create_continuation_domain, iterate_volumes

STANDARD_MARGIN_MM = 15.0


@dataclass(frozen=True)
class OutlineScore:
    metric: str  # dice_core, dice_whole or core_coverage
    method: str  # model, last_mask, dilation or margin
    value: float


def select_top_voxels(priority: Array, allowed: Mask, voxel_count: int) -> Mask:
    """Return the `voxel_count` voxels of `allowed` with the highest `priority`, or all of them."""
    indices = np.flatnonzero(allowed)
    if voxel_count < len(indices):
        indices = indices[np.argpartition(-priority[allowed], voxel_count)[:voxel_count]]
    selected = np.zeros(allowed.size, bool)
    selected[indices] = True
    return selected.reshape(allowed.shape)


def score_outlines(
    model: GrowthModel, tumour: ObservedTumour, later: ObservedTumour
) -> list[OutlineScore]:
    """Score each method's outline of `later`, which must be aligned with `tumour` on its voxels.

    The model and the dilation both start from the last mask and are given the later volume, so
    they differ only in where they add or remove voxels. Coverage is the fraction of the later core
    inside the core plus `STANDARD_MARGIN_MM`, or inside the model's outline of the same volume.
    """
    later_mm3 = later.volumes_mm3[1]
    domain = create_continuation_domain(model, tumour, later_mm3, STANDARD_MARGIN_MM + 5)
    density = model.compute_initial_density(domain)
    for time, density, volumes in iterate_volumes(model, domain):  # noqa: B007
        if time >= model.duration and volumes[1] >= later_mm3:
            break
    density, box = domain.interpolate_cells(density), domain.box
    allowed, scores = domain.tissue_mask & ~later.get_cavity(box), []
    for region in ("core", "whole"):
        last, observed = getattr(tumour, region)[box], getattr(later, region)
        observed_count = int(np.count_nonzero(observed))
        if not observed_count:
            continue
        distance = distance_transform_edt(~last, tumour.zooms)
        is_shrinking = observed_count < np.count_nonzero(last & allowed)
        depth = distance_transform_edt(last, tumour.zooms) if is_shrinking else -distance
        priority = density.astype(np.float64) + last
        outlines = {
            "model": select_top_voxels(priority, allowed, observed_count),
            "last_mask": last & allowed,
            "dilation": select_top_voxels(depth, allowed, observed_count),
        }
        for method, outline in outlines.items():
            overlap = np.count_nonzero(outline & observed[box])
            dice = 2 * overlap / (np.count_nonzero(outline) + observed_count)
            scores.append(OutlineScore(f"dice_{region}", method, float(dice)))
        if region == "core":
            margin = allowed & (distance <= STANDARD_MARGIN_MM)
            plan = select_top_voxels(priority, allowed, int(np.count_nonzero(margin)))
            for method, outline in (("model", plan), ("margin", margin)):
                coverage = np.count_nonzero(outline & observed[box]) / observed_count
                scores.append(OutlineScore("core_coverage", method, float(coverage)))
    return scores
