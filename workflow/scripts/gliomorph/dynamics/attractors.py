"""Fixed and slow points of the learned fields, and each subject's basin."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gliomorph.core.arrays import Array, create_rng
from gliomorph.dynamics.ensemble import Ensemble, integrate_flow
from gliomorph.dynamics.field import VectorField

# Speeds are relative to the median speed on the data, and distances to the data's spread.
FIXED_SPEED, SLOW_SPEED, MERGE_DISTANCE = 1e-6, 0.05, 0.25
SEARCH_STEPS, DATA_SEED_COUNT, CHUNK_SIZE, FLOW_GRID = 80, 64, 128, 25
KINDS = ("attractor", "saddle", "repeller", "slow")
POINT_COLUMNS = (
    *("point", "kind", "recurrence", "subjects", "within_data", "distance_to_data", "speed"),
    *("largest_eigenvalue", "unstable_directions", "pc1", "pc2", "nearest"),
)


@dataclass
class StationaryPoint:
    """A fixed or slow point, with the ensemble members that have one of its kind nearby."""

    kind: str
    position: Array
    speed: float
    eigenvalues: Array  # Real parts.
    members: set[int]


def minimise_speed(field: VectorField, z: Tensor) -> tuple[Tensor, Tensor]:
    """Minimise |f|² from each point of `z` by Levenberg-Marquardt.

    Returns the end points, and a mask of those that converged.
    """
    damping = torch.full_like(z[..., :1], 1e-2)
    identity = torch.eye(z.shape[-1], dtype=z.dtype)
    for _ in range(SEARCH_STEPS):
        f, jacobian = field.evaluate_with_jacobian(z)
        gradient = (f[..., None, :] @ jacobian)[..., 0, :]
        step = torch.linalg.solve(jacobian.mT @ jacobian + damping[..., None] * identity, gradient)
        improved = field(z - step).norm(dim=-1, keepdim=True) < f.norm(dim=-1, keepdim=True)
        z = torch.where(improved, z - step, z)
        damping = torch.where(improved, damping / 3, damping * 4).clamp(1e-12, 1e6)
    return z, gradient.norm(dim=-1) <= 1e-3 * f.norm(dim=-1) * jacobian.norm(dim=(-2, -1))


def _classify_point(speed: float, converged: bool, eigenvalues: Array) -> str | None:
    """Return the kind of a point from its relative `speed` and the real parts of `eigenvalues`.

    Returns None if it is neither fixed nor slow.
    """
    if speed < FIXED_SPEED:
        if eigenvalues.max() < 0:
            return "attractor"
        return "repeller" if eigenvalues.min() > 0 else "saddle"
    return "slow" if converged and speed < SLOW_SPEED else None


def find_stationary_points(
    field: VectorField, states: Tensor, horizon: float, seed: int
) -> tuple[list[StationaryPoint], Array]:
    """Return the fixed and slow points of `field`, and each subject's basin.

    `states` is (subjects, frames, d). The basins (members, subjects) give the index of the
    attractor that the first frame reaches by time `horizon`, or -1.
    """
    data, count = states.flatten(0, 1), len(states)
    radius = MERGE_DISTANCE * float(data.var(dim=0).sum().sqrt())
    sample = data[create_rng(seed, "seeds").integers(len(data), size=DATA_SEED_COUNT)]
    sample = sample.expand(field.members, -1, -1)
    median_speed = float(field(sample).norm(dim=-1).median())
    times = torch.linspace(0, horizon, 101, dtype=data.dtype)
    starts = states[:, 0].expand(field.members, -1, -1).split(CHUNK_SIZE, dim=1)
    ends = [integrate_flow(field, start, times, 1e-5, 1e-7)[-1] for start in starts]
    points: list[StationaryPoint] = []
    basins, offset = np.full((field.members, count + DATA_SEED_COUNT), -1), 0
    for seeds in (*ends, sample):
        minima, converged = minimise_speed(field, seeds)
        f, jacobian = field.evaluate_with_jacobian(minima)
        speeds = (f.norm(dim=-1) / median_speed).numpy()
        eigenvalues = torch.linalg.eigvals(jacobian).real.numpy()
        has_arrived = ((minima - seeds).norm(dim=-1) < radius).numpy()
        for point_index in np.ndindex(speeds.shape):
            if kind := _classify_point(
                speeds[point_index], bool(converged[point_index]), eigenvalues[point_index]
            ):
                candidate = StationaryPoint(
                    kind,
                    minima[point_index].numpy(),
                    speeds[point_index],
                    eigenvalues[point_index],
                    set(),
                )
                index = _merge_point(points, candidate, radius)
                points[index].members.add(point_index[0])
                if kind == "attractor" and has_arrived[point_index]:
                    basins[point_index[0], offset + point_index[1]] = index
        offset += seeds.shape[1]
    return points, basins[:, :count]


def _merge_point(points: list[StationaryPoint], candidate: StationaryPoint, radius: float) -> int:
    """Return the index of a point like `candidate` within `radius`; append it if there is none."""
    for index, point in enumerate(points):
        if (
            point.kind == candidate.kind
            and np.linalg.norm(point.position - candidate.position) <= radius
        ):
            return index
    points.append(candidate)
    return len(points) - 1


def _compute_data_radius(states: Tensor) -> float:
    """Return the 95th percentile of a first frame's distance to other subjects' trajectories."""
    nearest_distances = []
    for index, start in list(enumerate(states[:, 0]))[:: len(states) // 256 + 1]:
        distances = (states - start).norm(dim=-1).amin(dim=1)
        distances[index] = torch.inf
        nearest_distances.append(float(distances.min()))
    return float(np.quantile(nearest_distances, 0.95)) if len(states) > 1 else 0.0


def describe_attractors(
    ensemble: Ensemble, latents: Array, subjects: Array, horizon: float, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table of fixed and slow points, and one of each subject's majority basin."""
    states, field = ensemble.standardise_latents(latents), ensemble.build_field()
    points, basins = find_stationary_points(field, states, horizon, seed)
    order = sorted(
        range(len(points)), key=lambda i: (KINDS.index(points[i].kind), -len(points[i].members))
    )
    names = {index: f"P{rank}" for rank, index in enumerate(order, start=1)} | {-1: "none"}
    votes = [Counter(column).most_common(1)[0] for column in basins.T.tolist()]
    data_radius, rows = _compute_data_radius(states), []
    for index in order:
        point = points[index]
        distances = (states - torch.from_numpy(point.position)).norm(dim=-1)
        values = (
            names[index],
            point.kind,
            len(point.members) / field.members,
            sum(basin == index for basin, _ in votes),
            bool(distances.min() <= data_radius),
            float(distances.min()),
            point.speed,
            point.eigenvalues.max(),
            (point.eigenvalues > 0).sum(),
            *ensemble.axes[:2] @ point.position,
            subjects[int(distances[:, 0].argmin())],
        )
        position = point.position * ensemble.scale + ensemble.centre
        coordinates = {f"z{i}": value for i, value in enumerate(position, start=1)}
        rows.append(dict(zip(POINT_COLUMNS, values, strict=True)) | coordinates)
    basin_columns = {
        "subject": subjects,
        "basin": [names[basin] for basin, _ in votes],
        "agreement": [count / field.members for _, count in votes],
        "members_arriving": (basins >= 0).mean(axis=0),
    }
    return pd.DataFrame(rows, columns=None if rows else POINT_COLUMNS), pd.DataFrame(basin_columns)


def sample_flow(ensemble: Ensemble, latents: Array) -> pd.DataFrame:
    """Return the members' mean velocity and divergence on a grid in the plane of PC1 and PC2."""
    plane, field = torch.from_numpy(ensemble.axes[:2]), ensemble.build_field()
    scores = ensemble.standardise_latents(latents).flatten(0, 1) @ plane.T
    low, high = scores.aminmax(dim=0)
    margin = 0.15 * (high - low) + 1e-6
    fractions = torch.linspace(0, 1, FLOW_GRID, dtype=scores.dtype)
    grid = low - margin + torch.cartesian_prod(fractions, fractions) * (high - low + 2 * margin)
    z = (grid @ plane).expand(field.members, -1, -1)
    columns = [
        grid,
        field(z).mean(dim=0) @ plane.T,
        field.compute_divergence(z).mean(dim=0)[:, None],
    ]
    names = ["pc1", "pc2", "velocity1", "velocity2", "divergence"]
    return pd.DataFrame(torch.cat(columns, dim=1).numpy(), columns=names)
