"""The position of a scan's arrays in scanner space. Affines give RAS coordinates in mm."""

import numpy as np
from nibabel.affines import from_matvec

from gliomorph.cohort.checks.scan_loading import LoadedScan
from gliomorph.core.arrays import Array, Mask, extract_cube, find_bounding_box
from gliomorph.core.lattice import resample_nearest
from gliomorph.generators.pose import align_pose


def compute_grid_affine(scan: LoadedScan, brain: Mask, spacing: float) -> Array:
    """Return the affine of the analysis grid, which preprocessing centred on the brain.

    `brain` is the preprocessed brain mask of `scan`, and `spacing` its voxel size in mm.
    """
    assert scan.brain is not None
    lattice, size = resample_nearest(scan.brain, scan.zooms, spacing), len(brain)
    start = np.array([(side.start + side.stop - size) // 2 for side in find_bounding_box(lattice)])
    if not np.array_equal(extract_cube(lattice, start, size), brain):
        raise RuntimeError(
            f"The preprocessed brain mask differs from the scan's at grid offset {start}."
        )
    steps = spacing / scan.zooms
    return scan.affine @ from_matvec(np.diag(steps), (start + 0.5) * steps - 0.5)


def restore_native_pose(frames: list[Array], mask: Mask) -> list[Array]:
    """Map `frames` from the aligned pose of `mask` back to its native position."""
    voxel_numbers = np.arange(1, mask.size + 1).reshape(mask.shape)
    # 0 where the aligned grid extends beyond the scan's.
    origins, _ = align_pose(voxel_numbers, mask)
    sources = np.zeros(mask.size + 1, int)
    sources[origins] = voxel_numbers
    source_indices = sources[1:].reshape(mask.shape)
    return [np.insert(frame.ravel(), 0, 0)[source_indices] for frame in frames]
