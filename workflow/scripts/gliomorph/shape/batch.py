"""Shape measures of many scans, from their masks alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gliomorph.cohort.checks.scan_loading import LoadedScan, read_scan
from gliomorph.cohort.checks.scan_status import MEASURED_STATUSES, get_scan_status
from gliomorph.cohort.redaction import redact_error
from gliomorph.cohort.scan import Scan
from gliomorph.core.arrays import Array, create_rng, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.core.lattice import resample_nearest
from gliomorph.imaging.previews import extract_tissue_silhouette
from gliomorph.settings import Settings
from gliomorph.shape.box_counting import compute_fractal_dimensions
from gliomorph.shape.cropped_mask import CroppedMask
from gliomorph.shape.measures import (
    DETAIL_COLUMNS,
    MASK_MEASURE_NAMES,
    Row,
    ShapeMeasurer,
    extract_cleaned_region,
)
from gliomorph.shape.perturbations import measure_perturbed_mask, measure_repeats

OTHER_SPACINGS_MM = (1.0, 2.0)


def iterate_measurable_scans(
    scans: Sequence[Scan], settings: Settings
) -> Iterator[tuple[Scan, LoadedScan]]:
    """Yield each scan that has a measurable region, with its loaded mask.

    The cohort table gives the reason for each omitted scan.
    """
    for scan in scans:
        try:
            loaded_scan = read_scan(scan.select_mask())
        except InputError:
            continue
        if (
            get_scan_status(
                loaded_scan.create_check_result(settings.preprocess.spacing_mm), settings.tumour
            )[0]
            in MEASURED_STATUSES
        ):
            yield scan, loaded_scan


class ShapeBatchResult(NamedTuple):
    """The shape tables of one batch of scans."""

    regions: pd.DataFrame  # A row per subject and region.
    counts: pd.DataFrame  # Per subject and box size.
    repeats: pd.DataFrame  # Per subject and perturbed or second mask.
    silhouettes: dict[str, Array]


def _measure_second_mask(scan: Scan, settings: Settings) -> list[Row]:
    """Return the repeatability row of the `mask_2` file of `scan`, or no row if it has none."""
    if not (second := scan.select_second_mask()):
        return []
    try:
        return [
            measure_perturbed_mask(CroppedMask.from_scan(read_scan(second)), "mask_2", settings)
        ]
    except InputError as error:
        note = redact_error(error, replace(second, files={"mask_2": scan.mask_2}))
        return [{"test": "mask_2", "draw": 0, "note": note}]


def measure_scans(scans: Sequence[Scan], settings: Settings) -> ShapeBatchResult:
    """Return the measures, box counts and repeat measurements of `scans`, reading each once."""
    regions, counts, repeats, silhouettes, main_region = [], [], [], {}, settings.tumour.region
    for scan in scans:
        try:
            measurer = ShapeMeasurer(CroppedMask.from_scan(read_scan(scan.select_mask())), settings)
        except InputError:
            continue  # The cohort table gives the reason.
        subject_cell, (rows, count_rows) = {"subject": scan.subject}, measurer.measure_all_regions()
        regions += [subject_cell | row for row in rows]
        if count_rows:
            counts += [subject_cell | count_row for count_row in count_rows]
            repeat_rows = measure_repeats(measurer.cropped_mask, scan.subject, settings)
            repeats += [
                subject_cell | row for row in repeat_rows + _measure_second_mask(scan, settings)
            ]
        if measurer.lattice.any():
            region = measurer.get_lattice_mask(main_region)
            focus = region if region.any() else measurer.lattice > 0
            silhouettes[f"of_{scan.stem}"] = extract_tissue_silhouette(measurer.lattice, focus)
    return ShapeBatchResult(
        pd.DataFrame(
            regions,
            columns=["subject", "region", *MASK_MEASURE_NAMES, *DETAIL_COLUMNS, "status", "reason"],
        ),
        pd.DataFrame(counts, columns=["subject", "size", "count", "count_paper", "local_slope"]),
        pd.DataFrame(repeats, columns=["subject", "test", "draw", *MASK_MEASURE_NAMES, "note"]),
        silhouettes,
    )


def measure_grid_variants(scans: Sequence[Scan], settings: Settings) -> pd.DataFrame:
    """Return DF per scan under other lattice spacings and other origins of the box grid."""
    rows, spacing = [], settings.preprocess.spacing_mm
    for scan, loaded_scan in iterate_measurable_scans(scans, settings):
        cleaned = extract_cleaned_region(loaded_scan, settings)
        masks = {
            f"spacing_{mm:g}mm": resample_nearest(cleaned, loaded_scan.zooms, mm)
            for mm in (spacing, *OTHER_SPACINGS_MM)
        }
        mask = masks.pop(f"spacing_{spacing:g}mm")
        mask = masks["origin_at_tumour"] = mask[find_bounding_box(mask)]
        shift = create_rng(settings.seed, "origin", scan.subject).integers(32, size=3)
        masks["origin_random"] = np.pad(mask, [(before, 0) for before in shift])
        rows += [
            {"subject": scan.subject, "variant": name}
            | compute_fractal_dimensions(mask, settings.shape.box_sizes)
            for name, mask in masks.items()
            if mask.any()
        ]
    return pd.DataFrame(rows)
