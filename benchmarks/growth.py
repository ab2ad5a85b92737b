"""The growth model's speed, its recovery of planted parameters, and its fit to real masks.

python -m benchmarks.growth [BRATS_2020_MASK ...]
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import nibabel as nib
import numpy as np
from scipy.cluster.vq import kmeans2

from gliomorph.core.arrays import Array, find_bounding_box
from gliomorph.growth.domain import Domain, ObservedTumour, load_atlas_diffusivity
from gliomorph.growth.fit import MAX_SEEDS, fit_growth_model
from gliomorph.growth.model import CORE_DENSITY, WHOLE_DENSITY, GrowthModel, compute_dice
from gliomorph.growth.rates import estimate_growth_rates
from gliomorph.growth.solver import count_steps, solve_density

INTERVAL_DAYS = 60.0
# Infiltration length, duration and the seed's position, for tumours of about 30 to 170 ml.
PLANTED_CASES = [
    (1.5, 11.0, (146, 150, 90)),
    (2.0, 8.0, (92, 95, 98)),
    (3.0, 7.5, (150, 85, 88)),
    (3.5, 8.8, (96, 155, 84)),
    (4.5, 8.0, (80, 105, 66)),
    (6.0, 8.0, (147, 120, 100)),
]


def measure_cpu_time(function: Callable[[], Any], repeat_count: int = 1) -> tuple[float, Any]:
    """Return the lowest CPU time of `repeat_count` calls, and the result."""
    seconds = []
    for _ in range(repeat_count):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def solve_with_numpy(
    diffusivity: Array, initial: Array, spacing_mm: float, length_mm: float, duration: float
) -> Array:
    """The product's scheme and time step, in plain NumPy and in the dtype of `initial`."""
    step_count = count_steps(length_mm, spacing_mm, duration)
    time_step = duration / step_count
    number, gain = time_step * (length_mm / spacing_mm) ** 2, float(np.exp(time_step))
    lower = [(slice(None),) * axis + (slice(None, -1),) for axis in range(3)]
    upper = [(slice(None),) * axis + (slice(1, None),) for axis in range(3)]
    faces = [
        number * 2 * diffusivity[a] * diffusivity[b] / (diffusivity[a] + diffusivity[b] + 1e-12)
        for a, b in zip(lower, upper, strict=True)
    ]
    density = initial
    for _ in range(step_count):
        diffused = density.copy()
        for a, b, face in zip(lower, upper, faces, strict=True):
            flux = face * (density[b] - density[a])
            diffused[a] += flux
            diffused[b] -= flux
        density = gain * diffused / (1 + (gain - 1) * diffused)
    return density


def simulate_visits(
    model: GrowthModel, later_duration: float, spacing_mm: float, seed_scale: float = 1.0
) -> list[ObservedTumour]:
    """Return the masks on the atlas at the model's duration and at `later_duration`."""
    diffusivity = load_atlas_diffusivity()
    origin = np.zeros(diffusivity.shape, bool)
    origin[tuple(model.seed_positions.astype(int).T)] = True
    margin_mm = 5 + 1.8 * model.length_mm * later_duration
    domain = Domain(ObservedTumour(origin, origin, np.ones(3), diffusivity), spacing_mm, margin_mm)
    density, visits = model.compute_initial_density(domain) * seed_scale, []
    for duration in (model.duration, later_duration - model.duration):
        density = solve_density(domain.medium, density, model.length_mm, duration)
        voxels = np.zeros(diffusivity.shape, np.float32)
        voxels[domain.box] = domain.interpolate_cells(density)
        masks = voxels > CORE_DENSITY, voxels > WHOLE_DENSITY
        visits.append(ObservedTumour(*masks, np.ones(3), diffusivity))
    return visits


def plant_model(length_mm: float, duration: float, position: tuple[int, ...]) -> GrowthModel:
    return GrowthModel(length_mm, duration, np.array([position], float), np.ones(1))


def measure_recovery(seed_scale: float = 1.0) -> list[dict[str, float]]:
    """Return the relative errors of ℓ, D and ρ for tumours simulated at 0.8 mm."""
    rows = []
    for case in PLANTED_CASES:
        planted = plant_model(*case)
        planted = replace(planted, duration=planted.duration - np.log(seed_scale))
        elapsed = 0.15 * planted.duration
        first, second = simulate_visits(planted, planted.duration + elapsed, 0.8, seed_scale)
        fit = fit_growth_model(first, MAX_SEEDS)
        rates = estimate_growth_rates(fit.model, first, second.volumes_mm3, INTERVAL_DAYS)
        proliferation = elapsed / INTERVAL_DAYS
        diffusion = proliferation * planted.length_mm**2
        rows.append(
            {
                "length_mm": planted.length_mm,
                "whole_ml": first.volumes_mm3[1] / 1000,
                "spacing_mm": fit.spacing_mm,
                "seeds": len(fit.model.seed_weights),
                "length_error": fit.model.length_mm / planted.length_mm - 1,
                "diffusion_error": rates.diffusion_mm2_per_day / diffusion - 1,
                "proliferation_error": rates.proliferation_per_day / proliferation - 1,
            }
        )
    return rows


def measure_solve_speed() -> dict[str, float]:
    """Time one solve at 2 mm, in the tumour's box and in NumPy on the brain's bounding box."""
    model = plant_model(*PLANTED_CASES[3])
    tumour = simulate_visits(model, model.duration + 0.1, 2.0)[0]
    ours, brain = Domain(tumour, 2.0, model.margin_mm), Domain(tumour, 2.0, 300)
    reference_domain = Domain(tumour, 1.0, 3 * model.margin_mm)
    reference = _embed_density(reference_domain, model.solve_density(reference_domain))
    results = {}
    for name, dtype in (("plain", np.float64), ("tuned", np.float32), ("ours", None)):
        if dtype is None:
            seconds, density = measure_cpu_time(lambda: model.solve_density(ours), 5)
        else:
            fields = (brain.diffusivity, model.compute_initial_density(brain))
            diffusivity, initial = (field.astype(dtype) for field in fields)
            solve = partial(
                solve_with_numpy, diffusivity, initial, 2.0, model.length_mm, model.duration
            )
            seconds, density = measure_cpu_time(solve, 2)
        voxels = _embed_density(ours if dtype is None else brain, density)
        results[f"{name}_s"] = seconds
        for region, threshold in (("core", CORE_DENSITY), ("whole", WHOLE_DENSITY)):
            dice = compute_dice(voxels > threshold, reference > threshold)
            results[f"{name}_dice_{region}_with_1mm"] = dice
    return results | {
        "whole_ml": tumour.volumes_mm3[1] / 1000,
        "ratio": results["plain_s"] / results["ours_s"],
        "ratio_tuned": results["tuned_s"] / results["ours_s"],
    }


def _embed_density(domain: Domain, density: Array) -> Array:
    voxels = np.zeros(domain.tumour.whole.shape, np.float32)
    voxels[domain.box] = domain.interpolate_cells(density)
    return voxels


def compute_ball_dice(mask: Array, ball_count: int) -> float:
    """Return the Dice of a union of balls with the volume of `mask`, placed by k-means."""
    mask = np.pad(mask[find_bounding_box(mask)], 15)
    points = np.argwhere(mask).astype(float)
    sample = points[:: max(1, len(points) // 3000)]
    centres, labels = kmeans2(sample, ball_count, minit="++", rng=0)
    radii = np.cbrt(np.bincount(labels, minlength=ball_count) + 1e-9)
    axes = np.ogrid[tuple(map(slice, mask.shape))]
    distance = np.full(mask.shape, np.inf, np.float32)
    for centre, radius in zip(centres, radii, strict=True):
        squares = [np.float32(((x - c) / radius) ** 2) for x, c in zip(axes, centre, strict=True)]
        np.minimum(distance, squares[0] + squares[1] + squares[2], out=distance)
    return compute_dice(distance <= np.partition(distance, len(points), None)[len(points)], mask)


def measure_fit(path: str) -> dict[str, float]:
    """Fit a mask with BraTS 2020 labels, and the baselines with 1 and `MAX_SEEDS` balls."""
    labels = np.ascontiguousarray(nib.as_closest_canonical(nib.load(path)).dataobj, np.uint8)
    core = (labels == 1) | (labels == 4)
    tumour = ObservedTumour(core, labels > 0, np.ones(3), load_atlas_diffusivity())
    row = {"core_ml": tumour.volumes_mm3[0] / 1000, "whole_ml": tumour.volumes_mm3[1] / 1000}
    for seed_count in (1, MAX_SEEDS):
        seconds, fit = measure_cpu_time(partial(fit_growth_model, tumour, seed_count))
        values = {
            "cpu_s": seconds,
            "length_mm": fit.model.length_mm,
            "spacing_mm": fit.spacing_mm,
            "seeds": len(fit.model.seed_weights),
            "dice_core": fit.dice_core,
            "dice_whole": fit.dice_whole,
            "ball_dice_core": compute_ball_dice(core, seed_count),
            "ball_dice_whole": compute_ball_dice(tumour.whole, seed_count),
        }
        row |= {f"{name}_{seed_count}": value for name, value in values.items()}
    return row


if __name__ == "__main__":
    report: dict[str, Any] = {"solve": measure_solve_speed(), "recovery": measure_recovery()}
    if rows := [measure_fit(path) for path in sys.argv[1:]]:
        report["mean_fit"] = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    print(json.dumps(report, indent=2))
