"""Rigid registration by mutual information, within or across sequences.

The metric is evaluated at a fixed set of random points, with its exact gradient, so L-BFGS
converges in some twenty evaluations per resolution. The result is deterministic.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from gliomorph.core.arrays import Array
from gliomorph.imaging.resampling import (
    IDENTITY,
    get_background_value,
    get_voxel_centres,
    is_in_field_of_view,
    resample_isotropic,
    sample_image,
    transform_points,
)
from gliomorph.readers.images.image import Image

BIN_COUNT = 32
RADIUS_MM = 50  # Converts radians to mm, so that all six parameters have a similar scale.
START_ANGLE_DEGREES = 25
MIN_POINT_COUNT = 200
EDGE_SPACING_MM = 1.5
INTERIOR_MARGIN_MM = 6
_BIN_SMOOTHING = ndimage.gaussian_filter1d(np.eye(BIN_COUNT), 0.7, mode="reflect")


@dataclass(frozen=True)
class Level:
    spacing_mm: float
    point_count: int
    margin_mm: float  # How far beyond the region the points reach.
    tolerance_mm: float


LEVELS = (Level(6, 3000, 18, 0.5), Level(3, 12000, 9, 0.1), Level(1, 100000, 9, 0.01))


def _scale_to_bins(image: Image) -> Image:
    """Return `image` with its intensities, clipped at extreme percentiles, as histogram bins."""
    values = image.values[::2, ::2, ::2]
    low, high = np.percentile(values, 0.5), np.percentile(values[values >= values.mean()], 99.5)
    scaled = (image.values - np.float32(low)) * np.float32((BIN_COUNT - 1) / (high - low or 1))
    return Image(np.ascontiguousarray(scaled.clip(0, BIN_COUNT - 1.001)), image.affine)


def build_pyramid(image: Image) -> list[Image]:
    """Return `image` at each of `LEVELS`, with intensities scaled to histogram bins."""
    pyramid = []
    for level in reversed(LEVELS):
        image = resample_isotropic(image, level.spacing_mm)
        pyramid.append(_scale_to_bins(image))
    return pyramid[::-1]


def interpolate_with_gradient(values: Array, indices: Array) -> tuple[Array, Array]:
    """Return C-contiguous `values` at `indices` (3, n), and the trilinear gradient (3, n).

    Beyond the array the edge value continues.
    """
    clipped = indices.clip(0, np.array(values.shape, np.float32)[:, None] - 1.001)
    lower = np.floor(clipped)
    x, y, z = clipped - lower
    strides = np.array(values.strides) // values.itemsize
    offsets = np.array(list(product((0, 1), repeat=3))) @ strides
    base = lower[0].astype(np.intp) * strides[0] + (lower[1] * int(strides[1]) + lower[2]).astype(
        int
    )
    corners = np.stack([values.ravel()[offset:].take(base) for offset in offsets])
    x_slopes = corners[4:] - corners[:4]
    face = corners[:4] + x * x_slopes
    y_slopes = face[2:] - face[:2]
    edge = face[:2] + y * y_slopes
    x_slopes = x_slopes[:2] + y * (x_slopes[2:] - x_slopes[:2])
    gradient = np.stack(
        [
            x_slopes[0] + z * (x_slopes[1] - x_slopes[0]),
            y_slopes[0] + z * (y_slopes[1] - y_slopes[0]),
            edge[1] - edge[0],
        ]
    )
    return edge[0] + z * gradient[2], gradient * (clipped == indices)


def compute_mutual_information(fixed_bins: Array, moving_values: Array) -> tuple[float, Array]:
    """Return the mutual information in nats, and its derivative by each of `moving_values`."""
    lower = np.floor(moving_values)
    cells = fixed_bins * BIN_COUNT + lower.astype(np.intp)
    upper_weights = np.bincount(cells, moving_values - lower, BIN_COUNT**2)
    counts = np.bincount(cells, minlength=BIN_COUNT**2) - upper_weights + np.roll(upper_weights, 1)
    joint = _BIN_SMOOTHING @ counts.reshape(BIN_COUNT, -1) @ _BIN_SMOOTHING / len(cells) + 1e-9
    log_ratio = np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))
    slopes = np.diff(_BIN_SMOOTHING @ log_ratio @ _BIN_SMOOTHING, append=0) / len(cells)
    return float((joint * log_ratio).sum()), slopes.astype(np.float32).take(cells)


def _maximise_information(
    fixed_bins: Array, points: Array, moving: Image, start: Array, tolerance_mm: float
) -> tuple[float, Array]:
    """Return the local maximum of the mutual information next to `start`, and its transform."""
    centre, step = points.mean(axis=1, dtype=float), 1e-4
    to_indices = np.linalg.solve(moving.affine, start)
    offsets = np.vstack([np.zeros(6), np.eye(6) * step])
    homogeneous = np.vstack([points, np.ones_like(points[:1])])

    def build_increments(parameters: Array) -> Array:
        matrices = np.tile(IDENTITY, (len(parameters), 1, 1))
        matrices[:, :3, :3] = Rotation.from_rotvec(parameters[:, :3] / RADIUS_MM).as_matrix()
        matrices[:, :3, 3] = centre + parameters[:, 3:] - matrices[:, :3, :3] @ centre
        return matrices

    def evaluate_cost(parameters: Array) -> tuple[float, Array]:
        matrices = (to_indices @ build_increments(parameters + offsets))[:, :3]
        indices = matrices[0].astype(np.float32) @ homogeneous
        values, gradients = interpolate_with_gradient(moving.values, indices)
        information, slopes = compute_mutual_information(fixed_bins, values)
        matrix_gradient = (gradients * slopes) @ homogeneous.T
        return -information, -np.tensordot(matrices[1:] - matrices[0], matrix_gradient) / step

    history = [np.full(6, np.inf)] * 2

    def stop_if_converged(parameters: Array) -> None:
        history.append(parameters.copy())
        if np.linalg.norm(parameters - history[-3]) < tolerance_mm:
            raise StopIteration

    result = optimize.minimize(
        evaluate_cost,
        np.zeros(6),
        jac=True,
        method="L-BFGS-B",
        callback=stop_if_converged,
        options={"maxfun": 80, "maxls": 8, "ftol": 1e-6},
    )
    return -float(result.fun), start @ build_increments(result.x[None])[0]


def _compute_centroid(image: Image) -> Array:
    """Return the centroid of the voxels that differ from the background."""
    contrast = np.abs(image.values - get_background_value(image))
    return get_voxel_centres(contrast >= contrast.mean(), image.affine).mean(axis=1)


class RigidRegistration:
    """Registers any number of images to `fixed`, whose voxels must be finite.

    `region` is a non-empty binary image in the space of `fixed`, on any grid, such as the brain.
    Only it and a margin around it drive the registration, so the neck and jaw may move freely.
    """

    def __init__(self, fixed: Image, region: Image) -> None:
        self.fixed, self.pyramid = fixed, build_pyramid(fixed)
        coarse_region = resample_isotropic(region, 3)
        padding = 6
        outside = np.pad(coarse_region.values < coarse_region.values.max() / 2, padding, "maximum")
        distances_mm = ndimage.distance_transform_edt(outside, 3)
        affine = coarse_region.affine @ from_matvec(np.eye(3), np.full(3, -padding))
        rng = np.random.default_rng(0)
        self.samples = []
        for level, image in zip(LEVELS, self.pyramid, strict=True):
            centres = get_voxel_centres(distances_mm <= level.margin_mm, affine)
            # Sorted indices read memory in order. The jitter keeps the points off both voxel grids,
            # where interpolation would favour transforms that align the grids.
            points = centres[:, np.sort(rng.integers(centres.shape[1], size=level.point_count))]
            points += rng.uniform(-1.5, 1.5, points.shape)
            points = points[:, is_in_field_of_view(fixed, points, 0)]
            self.samples.append((np.rint(sample_image(image, points)).astype(np.intp), points))

    def _list_starts(self, moving: Image) -> list[Array]:
        """Return the headers' alignment, and the centroids' alignment under seven rotations."""
        source, target = _compute_centroid(self.pyramid[0]), _compute_centroid(moving)
        vectors = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * START_ANGLE_DEGREES
        rotations = Rotation.from_rotvec(vectors, degrees=True).as_matrix()
        return [IDENTITY, *(from_matvec(r, target - r @ source) for r in rotations)]

    def estimate_transform(self, moving: Image) -> Array:
        """Return the 4×4 matrix that maps points of the fixed image to those of `moving`."""
        pyramid = build_pyramid(moving)
        candidates = [
            _maximise_information(*self.samples[0], pyramid[0], start, LEVELS[0].tolerance_mm)
            for start in self._list_starts(pyramid[0])
        ]
        _, transform = max(candidates, key=lambda candidate: candidate[0])
        for level, image, (bins, points) in zip(
            LEVELS[1:], pyramid[1:], self.samples[1:], strict=True
        ):
            overlap = is_in_field_of_view(moving, transform_points(transform, points), 0)
            if np.count_nonzero(overlap) >= MIN_POINT_COUNT:
                _, transform = _maximise_information(
                    bins[overlap], points[:, overlap], image, transform, level.tolerance_mm
                )
        return transform

    def compute_edge_agreement(self, moving: Image, transform: Array, points: Array) -> float:
        """Return how parallel the two images' intensity gradients are at `points` (3, n).

        The value is (3 cos² − 1) / 2, averaged with the gradients' magnitudes as weights: 0 for
        unrelated images and 1 for identical edges, whatever the contrast. The registration does not
        optimise it, so it is an independent check.
        """
        points = points[:, is_in_field_of_view(moving, transform_points(transform, points), 0)]
        gradients = []
        for source, matrix in ((self.fixed, IDENTITY), (moving, transform)):
            image = _scale_to_bins(resample_isotropic(source, EDGE_SPACING_MM))
            to_indices = np.linalg.solve(image.affine, matrix)
            indices = transform_points(to_indices, points)
            gradients.append(
                to_indices[:3, :3].T @ interpolate_with_gradient(image.values, indices)[1]
            )
        weights = np.prod(np.linalg.norm(gradients, axis=1), axis=0) + 1e-12
        squared_cosines = np.square((gradients[0] * gradients[1]).sum(axis=0) / weights)
        return (
            float(1.5 * np.average(squared_cosines, weights=weights) - 0.5) if len(weights) else 0
        )


def measure_displacement(first: Array, second: Array, points: Array) -> float:
    """Return the mean distance in mm between the images of `points` (3, n) under two transforms."""
    return float(np.linalg.norm(transform_points(first - second, points), axis=0).mean())


def sample_interior(brain: Image) -> Array:
    """Return points (3, n) in `brain`, away from its outline, which any two brains share."""
    coarse = resample_isotropic(brain, 3)
    interior = ndimage.binary_erosion(coarse.values > 0.5, iterations=INTERIOR_MARGIN_MM // 3)
    return get_voxel_centres(interior, coarse.affine)
