"""An observed tumour with its anatomy, and the solver's grid around it.

Positions are in mm from the corner of the mask's array, along its axes.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gliomorph.core.arrays import Array, Box, Mask, apply_separable_matrices, find_bounding_box
from gliomorph.growth.solver import Medium
from gliomorph.imaging.atlas import load_tissue_probabilities

GREY_MATTER_DIFFUSIVITY = 0.1  # Relative to white matter.


@cache
def load_atlas_diffusivity() -> Array:
    """Return the diffusivity relative to white matter, which is 0 in CSF and outside the brain."""
    white, grey = load_tissue_probabilities()
    return np.minimum(white + np.float32(GREY_MATTER_DIFFUSIVITY) * grey, 1)


def compute_equivalent_radius(volume_mm3: float) -> float:
    return float(np.cbrt(3 * volume_mm3 / (4 * np.pi)))


@dataclass(frozen=True)
class ObservedTumour:
    """Masks on a scan's own voxels."""

    core: Mask
    whole: Mask  # Includes the core.
    zooms: Array
    diffusivity: Array | None = None  # Of healthy anatomy. None is uniform and unbounded tissue.
    cavity: Mask | None = None

    @property
    def voxel_mm3(self) -> float:
        return float(np.prod(self.zooms))

    @cached_property
    def box(self) -> Box:
        return find_bounding_box(self.whole if self.cavity is None else self.whole | self.cavity)

    @cached_property
    def volumes_mm3(self) -> tuple[float, float]:
        """The volumes of the core and of the whole tumour."""
        core, whole = (np.count_nonzero(mask[self.box]) for mask in (self.core, self.whole))
        return float(core * self.voxel_mm3), float(whole * self.voxel_mm3)

    @property
    def radii_mm(self) -> list[float]:
        """The radii of balls with `volumes_mm3`."""
        return [compute_equivalent_radius(volume) for volume in self.volumes_mm3]

    def get_cavity(self, box: Box) -> Mask:
        return np.zeros_like(self.whole[box]) if self.cavity is None else self.cavity[box]

    def compute_diffusivity(self, box: Box) -> Array:
        """A tumour displaces CSF, so its voxels conduct at least as well as grey matter."""
        if self.diffusivity is None:
            return np.ones(self.whole[box].shape, np.float32)
        floor = np.float32(GREY_MATTER_DIFFUSIVITY) * (self.whole[box] | self.get_cavity(box))
        return np.maximum(self.diffusivity[box], floor)

    def compute_tissue_mask(self, box: Box) -> Mask:
        """Return the voxels that tumour can occupy at the time of the scan."""
        return (self.compute_diffusivity(box) > 0) & ~self.get_cavity(box)

    def compute_bounds(self, margin_mm: float) -> tuple[Array, Array]:
        """Return the corners of the tumour's box plus `margin_mm`, clipped to the anatomy."""
        low, high = np.array([(side.start, side.stop) for side in self.box]).T * self.zooms
        if self.diffusivity is None:
            return low - margin_mm, high + margin_mm
        brain_low, brain_high = self._brain_bounds
        return (
            np.clip(brain_low, low - margin_mm, low),
            np.clip(brain_high, high, high + margin_mm),
        )

    @cached_property
    def _brain_bounds(self) -> Array:
        assert self.diffusivity is not None
        box = find_bounding_box(self.diffusivity > 0)
        return np.array([(side.start, side.stop) for side in box]).T * self.zooms


class Domain:
    """An isotropic grid over the tumour's box plus `margin_mm`."""

    def __init__(self, tumour: ObservedTumour, spacing_mm: float, margin_mm: float) -> None:
        self.tumour, self.spacing_mm = tumour, spacing_mm
        low, high = tumour.compute_bounds(margin_mm)
        counts = np.ceil((high - low) / spacing_mm).astype(int)
        low = (low + high - counts * spacing_mm) / 2
        self.axes = [low[a] + (np.arange(counts[a]) + 0.5) * spacing_mm for a in range(3)]
        start = np.maximum(np.floor(low / tumour.zooms), 0).astype(int)
        stop = np.minimum(np.ceil((low + counts * spacing_mm) / tumour.zooms), tumour.whole.shape)
        self.box: Box = tuple(map(slice, start, stop.astype(int)))
        self._voxel_axes = [
            (np.arange(start[a], stop[a]) + 0.5) * tumour.zooms[a] for a in range(3)
        ]
        self.diffusivity = np.ones(counts, np.float32)
        if tumour.diffusivity is not None:
            self.diffusivity = self.average_voxels(tumour.compute_diffusivity(self.box))
        self.medium = Medium.from_diffusivity(self.diffusivity, spacing_mm)
        self.tissue_mask = tumour.compute_tissue_mask(self.box)
        self.tissue_fraction = 1 - self.average_voxels(~self.tissue_mask)

    def average_voxels(self, values: Array) -> Array:
        """Return each cell's mean of `values`, which covers `box` and counts as 0 outside it."""
        matrices = []
        for cells, voxels, zoom in zip(self.axes, self._voxel_axes, self.tumour.zooms, strict=True):
            overlap = (self.spacing_mm + zoom) / 2 - np.abs(cells[:, None] - voxels)
            matrices.append(np.clip(overlap, 0, min(zoom, self.spacing_mm)) / self.spacing_mm)
        return apply_separable_matrices(values.astype(np.float32), matrices)

    def build_interpolation_matrices(self, axes: list[Array]) -> list[Array]:
        """Return each axis's linear weights, as (len(`axes`[axis]), cells)."""
        return [
            np.maximum(1 - np.abs(positions[:, None] - cells) / self.spacing_mm, 0)
            for cells, positions in zip(self.axes, axes, strict=True)
        ]

    def interpolate_cells(self, density: Array) -> Array:
        """Return `density` at the voxels of `box`: trilinear, and 0 outside `tissue_mask`."""
        matrices = self.build_interpolation_matrices(self._voxel_axes)
        # Cells without tissue have no weight, so they do not dilute the density beside them.
        weights = apply_separable_matrices((self.diffusivity > 0).astype(np.float32), matrices)
        return (
            apply_separable_matrices(density, matrices)
            / np.maximum(weights, 1e-6)
            * self.tissue_mask
        )
