"""A cohort of the paper's size, from a few BraTS 2020 subjects by flips, shifts and warps.

Usage: python -m benchmarks.cohort SOURCE_DIRECTORY OUTPUT_DIRECTORY [COUNT]

It is for timing only: its subjects are not independent, and its survival times are copied.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import nibabel as nib
import numpy as np

from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.core.arrays import create_rng
from gliomorph.readers.images.nifti import read_image
from gliomorph.settings import Settings

WITH_MASK, WITH_SURVIVAL = 369 / 494, 236 / 494


def write_copies(
    scans: list[dict[str, str]], directory: Path, count: int, mask_count: int, source: int
) -> None:
    """Write the warped copies of `scans[source]` among `count` subjects to `directory`.

    Only the first `mask_count` subjects get a mask.
    """
    images = {role: read_image(path) for role, path in scans[source].items()}
    voxels = {role: np.ascontiguousarray(image.values.T) for role, image in images.items()}
    for number in range(source, count, len(scans)):
        rng, name, axis_indices = create_rng("copy", number), f"BraTS_copy_{number:04d}", []
        for length in voxels["mask"].shape:
            indices = np.arange(length)
            wave = rng.uniform(0, 2.5) * np.sin(indices / rng.uniform(8, 20) + rng.uniform(0, 7))
            axis_indices.append(
                np.rint(indices + wave + rng.integers(-3, 4)).astype(int).clip(0, length - 1)
            )
        axis_indices[2] = axis_indices[2][:: rng.choice([1, -1])]
        (directory / name).mkdir(parents=True, exist_ok=True)
        for role, values in voxels.items():
            if role != "mask" or number < mask_count:
                warped = (
                    values.take(axis_indices[0], 0)
                    .take(axis_indices[1], 1)
                    .take(axis_indices[2], 2)
                    .T
                )
                path = directory / name / f"{name}_{role.replace('mask', 'seg')}.nii.gz"
                nib.Nifti1Image(warped, images[role].affine).to_filename(path)


def write_cohort(
    source: Path, directory: Path, count: int, mask_fraction: float = WITH_MASK, images: bool = True
) -> None:
    """Write `count` warped copies of the scans in `source`, and a survival table."""
    scans = [scan for scan in find_scans(source, Settings()) if scan.has_images and scan.has_mask]
    files = [scan.files if images else {"mask": scan.files["mask"]} for scan in scans]
    with ProcessPoolExecutor() as pool:
        write = partial(write_copies, files, directory, count, round(mask_fraction * count))
        list(pool.map(write, range(min(len(scans), count))))
    header, *rows = (source / "survival_info.csv").read_text().splitlines()
    rows = list(islice(cycle(rows), round(WITH_SURVIVAL * count)))
    lines = [f"BraTS_copy_{n:04d},{row.partition(',')[2]}" for n, row in enumerate(rows)]
    (directory / "survival_info.csv").write_text("\n".join([header, *lines]) + "\n")


if __name__ == "__main__":
    write_cohort(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 494)
