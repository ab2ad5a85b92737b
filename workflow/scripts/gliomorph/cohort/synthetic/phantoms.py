"""Seeded phantoms: brains with a bias field and a ring-enhancing tumour."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

import nibabel as nib
import numpy as np

from gliomorph.cohort.synthetic.file_plan import (
    VISIT_DAYS,
    format_subject_name,
    has_enhancement,
    has_mask,
)
from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.files import PathLike, write_atomically, write_text

FIELD_MM = np.array([192, 216, 156])
BRAIN_RADII_MM = np.array([66, 83, 60])
# Mean intensity in T1, T1ce, T2 and FLAIR.
WHITE, GREY, FLUID = (700, 700, 350, 400), (520, 560, 480, 480), (220, 240, 900, 160)
LESION_INTENSITIES = {1: (330, 360, 820, 620), 2: (560, 570, 700, 800), 4: (540, 1250, 600, 700)}


@dataclass(frozen=True)
class PhantomLesion:
    """The size, rim thickness and roughness of a lesion, which are sampled independently."""

    radius_mm: float
    rim_mm: float
    roughness_mm: float  # The standard deviation of the boundary's displacement.

    @classmethod
    def from_rng(cls, rng: np.random.Generator) -> "PhantomLesion":
        """Sample each parameter uniformly from its range."""
        return cls(rng.uniform(10, 27), rng.uniform(3, 7), rng.uniform(0.2, 2.2))


def sample_random_field(
    points: Array, wavelength_mm: float, rng: np.random.Generator, count: int = 24
) -> Array:
    """Return a smooth random field of unit variance at `points` (..., 3), given in mm.

    It is a sum of `count` plane waves near `wavelength_mm`, so it does not depend on the grid.
    """
    vectors = rng.standard_normal((3, count))
    vectors *= 2 * np.pi / wavelength_mm / np.linalg.norm(vectors, axis=0)
    vectors *= rng.uniform(0.8, 1.25, count)
    phases = points @ vectors.astype(np.float32) + rng.uniform(0, 7, count).astype(np.float32)
    return np.asarray(np.cos(phases).sum(axis=-1) * np.sqrt(2 / count))


def compute_lesion_labels(points: Array, lesion: PhantomLesion, rng: np.random.Generator) -> Array:
    """Return BraTS 2020 labels at `points` (..., 3), given in mm from the lesion's centre."""
    stretch = np.exp(rng.uniform(-0.15, 0.15, 3))
    depth = lesion.radius_mm - np.linalg.norm(points * stretch / stretch.prod() ** (1 / 3), axis=-1)
    is_near = depth > -20
    oedema = np.zeros(depth.shape, bool)
    oedema[is_near] = depth[is_near] + 2 * sample_random_field(points[is_near], 40, rng) > -9
    depth[is_near] += lesion.roughness_mm * sample_random_field(points[is_near], 11, rng)
    return np.select([depth > lesion.rim_mm, depth > 0, oedema], [1, 4, 2]).astype(np.uint8)


def create_grid_points(shape: Array, spacing: float) -> Array:
    """Return the (x, y, z, 3) positions of voxels of `spacing` mm, from the grid's centre."""
    axes = [((np.arange(n) - (n - 1) / 2) * spacing).astype(np.float32) for n in shape]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


class PhantomHead:
    """A phantom's anatomy. Random numbers are drawn in a fixed order, for any output."""

    def __init__(self, number: int, spacing: float, seed: int) -> None:
        self.number, self.lesion = (
            number,
            PhantomLesion.from_rng(create_rng(seed, "lesion", number)),
        )
        self.rng = rng = create_rng(seed, "phantom", number)
        grid = create_grid_points(np.round(FIELD_MM / spacing).astype(int), spacing)
        radii = BRAIN_RADII_MM * rng.uniform(0.93, 1.05, 3)
        self.brain = np.square(grid / radii.astype(np.float32)).sum(axis=-1) < 1
        self.points = points = grid[self.brain]
        self.cortex = (
            np.linalg.norm(points / radii, axis=1) + 0.1 * sample_random_field(points, 22, rng)
            > 0.8
        )
        direction = rng.standard_normal(3)
        centre = direction / np.linalg.norm(direction) * (radii - self.lesion.radius_mm - 10)
        self.lesion_offsets = points - centre * rng.uniform(0.4, 1)

    def create_mask(self, lesion_offsets: Array, rng: np.random.Generator) -> Array:
        """Return the label map, given each brain voxel's offset (n, 3) in mm from the lesion."""
        mask = np.zeros(self.brain.shape, np.uint8)
        mask[self.brain] = compute_lesion_labels(lesion_offsets, self.lesion, rng)
        if not has_enhancement(self.number):
            mask[mask == 4] = 1
        return mask

    def add_distant_lesion(self, mask: Array) -> None:
        """Add to `mask`, in place, an enhancing ball on the side opposite to the main lesion."""
        centre = self.points[0] - self.lesion_offsets[0]
        distances = np.linalg.norm(self.points + 40 * centre / np.linalg.norm(centre), axis=1)
        labels = mask[self.brain]
        mask[self.brain] = np.where((distances < 7) & (labels == 0), 4, labels)


def generate_phantom(number: int, spacing: float, seed: int) -> dict[str, Array]:
    """Return the four channels and the mask of subject `number`, keyed by their BraTS suffix."""
    head = PhantomHead(number, spacing, seed)
    points, brain, rng = head.points, head.brain, head.rng
    ventricles = np.linalg.norm((np.abs(points) - (11, 0, 0)) / (6, 26, 9), axis=1) < 1
    means = np.array([WHITE, GREY, FLUID])[np.where(ventricles, 2, head.cortex)]
    volumes = {"seg": head.create_mask(head.lesion_offsets, rng)}
    for label, intensities in LESION_INTENSITIES.items():
        means[volumes["seg"][brain] == label] = intensities
    for index, suffix in enumerate(("t1", "t1ce", "t2", "flair")):
        bias = np.exp(0.12 * sample_random_field(points, 300, rng, count=4))
        volumes[suffix] = np.zeros(brain.shape, np.int16)
        volumes[suffix][brain] = np.maximum(rng.normal(means[:, index] * bias, 20), 1)
    return volumes


def create_phantom_affine(spacing: float) -> Array:
    """Return the affine of voxels of `spacing` mm in LPS order, as in BraTS."""
    return np.diag([-spacing, -spacing, spacing, 1])


def _write_nifti(path: str, values: Array, spacing: float) -> None:
    """Write `values` atomically as a NIfTI file with isotropic voxels of `spacing` mm."""
    with write_atomically(path) as temporary_path:
        nib.Nifti1Image(values, create_phantom_affine(spacing)).to_filename(temporary_path)


def write_phantom(number: int, paths: list[str], spacing: float, seed: int) -> None:
    """Write subject `number`: each of `paths` gets the volume that its BraTS suffix names."""
    volumes = generate_phantom(number, spacing, seed)
    for path in paths:
        _write_nifti(path, volumes[path.removesuffix(".nii.gz").rsplit("_", 1)[1]], spacing)


def write_extra_masks(number: int, paths: Mapping[str, str], spacing: float, seed: int) -> None:
    """Write the masks of subject `number` to `paths`, keyed as in `list_extra_masks`.

    The second segmentation differs by about 1 mm. Each lesion grows at its own rate over visits.
    One patient in twenty has a new lesion after the first visit.
    """
    head, rng = PhantomHead(number, spacing, seed), create_rng(seed, "further", number)
    error = np.stack(
        [sample_random_field(head.points, 25, rng, count=6) for _ in range(3)], axis=-1
    )
    second_mask_offsets, growth = (
        head.lesion_offsets * rng.normal(1, 0.03) + error,
        rng.normal(0.06, 0.05),
    )
    for name, path in paths.items():
        if name == "again":
            offsets = second_mask_offsets
        else:
            visit = int(name.removeprefix("day")) / VISIT_DAYS
            offsets = head.lesion_offsets / np.exp(
                growth * visit + rng.normal(0, 0.02 * visit**0.5)
            )
        mask = head.create_mask(offsets.astype(np.float32), deepcopy(head.rng))
        if number % 20 == 5 and name not in ("again", "day0"):
            head.add_distant_lesion(mask)
        _write_nifti(path, mask, spacing)


def write_survival_table(path: PathLike, count: int, seed: int) -> None:
    """Write a BraTS survival table, plus IDH. Both outcomes depend only on age and size."""
    lines = ["Brats20ID,Age,Survival_days,Extent_of_Resection,IDH"]
    for number in filter(has_mask, range(1, count + 1)):
        lesion, rng = (
            PhantomLesion.from_rng(create_rng(seed, "lesion", number)),
            create_rng(seed, "survival", number),
        )
        age = float(np.clip(rng.normal(61, 12), 20, 88))
        risk = 0.4 * (age - 61) / 12 + 0.5 * (lesion.radius_mm - 18.5) / 5
        days = int(480 * (rng.exponential() / np.exp(risk)) ** 0.7) + 1
        follow_up_days = int(rng.uniform(200, 2400))
        survival = str(days) if days <= follow_up_days else f"ALIVE ({follow_up_days} days later)"
        resection = rng.choice(["GTR", "STR", "NA"], p=[0.5, 0.2, 0.3])
        idh = "mutant" if rng.logistic() > 0.4 + 2 * risk else "wildtype"
        lines.append(f"{format_subject_name(number)},{age:.3f},{survival},{resection},{idh}")
    write_text(path, "\n".join(lines) + "\n")
