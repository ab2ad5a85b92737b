"""The infiltration length of perturbed and second masks, for the repeatability table."""

import numpy as np

from gliomorph.cohort.scan import Scan
from gliomorph.cohort.tissue import REGIONS
from gliomorph.core.arrays import create_rng
from gliomorph.core.errors import InputError
from gliomorph.growth.scans import CAVITY_CODE, GrowthScan, Row, fit_scan, fit_tumour
from gliomorph.settings import Settings
from gliomorph.shape.cropped_mask import CroppedMask
from gliomorph.shape.perturbations import THICK_SLICE_MM, simulate_segmentations


def redraw_contours(scan: GrowthScan, rng: np.random.Generator) -> GrowthScan:
    """Return `scan` with the simulated second segmentation that the shape measures also get."""
    codes, shape = scan.labels.values, np.array(scan.labels.values.shape)
    image = CroppedMask(
        codes, scan.labels.zooms, scan.labels.voxel_ml, 0 * shape, shape, set(REGIONS)
    )
    redrawn = simulate_segmentations(image.replace_tissue(codes & REGIONS["whole"]), "whole", rng)[
        0
    ]
    result = np.zeros(redrawn.image_shape, np.uint8)
    result[tuple(map(slice, redrawn.corner, redrawn.corner + redrawn.tissue.shape))] = (
        redrawn.tissue
    )
    result = result[tuple(map(slice, shape))]
    return scan.replace_codes(np.where(codes == CAVITY_CODE, codes, result))


def thicken_slices(scan: GrowthScan, rng: np.random.Generator) -> GrowthScan | None:
    """Return `scan` with every n-th axial slice repeated n times, or None if n would be under 2."""
    if (stride := round(THICK_SLICE_MM / scan.labels.zooms.max())) < 2:
        return None
    offset, slice_count = rng.integers(stride), scan.labels.values.shape[2]
    indices = (np.arange(slice_count) + offset) // stride * stride - offset + stride // 2
    return scan.replace_codes(scan.labels.values.take(indices, 2, mode="clip"))


def fit_repeats(scan: Scan, has_cavity_in_necrosis: bool, settings: Settings) -> list[Row]:
    """Return a row of `fit_tumour` for each repeatability test that applies to `scan`."""
    try:
        original = GrowthScan.from_scan(scan.select_mask(), has_cavity_in_necrosis, settings)
    except InputError:
        return []  # growth_model.tsv gives the reason.
    if not (original.labels.values & REGIONS["whole"]).any():
        return []
    rng = create_rng(settings.seed, "growth perturbations", scan.subject)
    copies = {
        "contour": redraw_contours(original, rng),
        "thick_slices": thicken_slices(original, rng),
    }
    results = {test: fit_tumour(copy.build_tumour()) for test, copy in copies.items() if copy}
    if second := scan.select_second_mask():
        row = results["mask_2"] = fit_scan(second, has_cavity_in_necrosis, settings)
        if "anatomy" in row and row["anatomy"] != results["contour"]["anatomy"]:
            results["mask_2"] = {"note": "only one of the two masks is on the atlas grid"}
    return [{"test": test, "draw": 0} | row for test, row in results.items()]
