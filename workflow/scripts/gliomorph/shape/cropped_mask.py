"""A label volume cropped to its tumour, which is typically a twentieth of the image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gliomorph.cohort.checks.scan_loading import LoadedScan
from gliomorph.cohort.tissue import REGIONS, extract_region_mask
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.lattice import find_nearest_indices
from gliomorph.core.regions import Region


@dataclass(frozen=True)
class CroppedMask:
    """Tissue codes cropped to their bounding box, with their position in the image."""

    tissue: Array
    zooms: Array
    voxel_ml: float
    corner: Array  # The image index of `tissue[0, 0, 0]`.
    image_shape: Array
    regions: set[str]  # The regions whose tissues all have labels.

    @classmethod
    def from_scan(cls, scan: LoadedScan) -> Self:
        """Crop the mask of a loaded `scan`."""
        assert scan.tissue is not None
        corner, shape = np.zeros(3, int), np.array(scan.tissue.shape)
        uncropped = cls(scan.tissue, scan.zooms, scan.voxel_ml, corner, shape, scan.regions)
        return uncropped.replace_tissue(scan.tissue)

    def replace_tissue(self, tissue: Array, offset: ArrayLike = 0) -> Self:
        """Return a copy that holds `tissue`, whose corner is `offset` voxels from this one's.

        `tissue` is cropped again, and `image_shape` is enlarged if it does not fit.
        """
        box = find_bounding_box(tissue)
        corner = np.maximum(
            self.corner + np.asarray(offset) + [axis_slice.start for axis_slice in box], 0
        )
        shape = np.maximum(self.image_shape, corner + tissue[box].shape)
        return replace(self, tissue=tissue[box].copy(), corner=corner, image_shape=shape)

    def extract_region(self, region: Region) -> Mask:
        """Return the boolean mask of `region`, cropped to its bounding box."""
        mask = extract_region_mask(self.tissue, region)
        return mask[find_bounding_box(mask)].copy()

    def compute_volumes_ml(self) -> dict[str, float]:
        """Return the volume of each region in ml."""
        return {
            region: float(np.count_nonzero(self.tissue & bits) * self.voxel_ml)
            for region, bits in REGIONS.items()
        }

    def resample_to_lattice(self, spacing: float) -> tuple[Array, list[int]]:
        """Return `tissue` on the image's lattice of `spacing` mm, and its corner index there."""
        tissue, corner = self.tissue, []
        for axis, length in enumerate(self.tissue.shape):
            indices = find_nearest_indices(self.image_shape[axis], self.zooms[axis], spacing)
            indices -= self.corner[axis]
            start, stop = np.searchsorted(indices, [0, length])
            tissue = tissue.take(indices[start:stop], axis)
            corner.append(int(start))
        return tissue, corner
