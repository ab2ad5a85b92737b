"""All shape measures of one mask. They need neither images nor torch."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.checks.scan_loading import LoadedScan
from gliomorph.cohort.checks.scan_status import MEASURED_STATUSES, get_scan_status
from gliomorph.cohort.tissue import REGIONS, extract_region_mask
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.lattice import resample_nearest
from gliomorph.core.measures import MEASURES
from gliomorph.core.regions import Region
from gliomorph.generators.frames import create_noisy_mask
from gliomorph.generators.names import get_noise_generators
from gliomorph.settings import Settings
from gliomorph.shape import box_counting, ibsi, surface
from gliomorph.shape.cropped_mask import CroppedMask
from gliomorph.shape.direct_exponent import measure_direct_exponent
from gliomorph.shape.interpolation import interpolate_slices
from gliomorph.shape.specks import describe_specks, remove_specks

Row = dict[str, Any]

MIN_SCALES = 4
MASK_MEASURE_NAMES = tuple(
    name for name, measure in MEASURES.items() if measure.requirement == "mask"
)
DETAIL_COLUMNS: tuple[str, ...] = (
    "lambda_direct_se",
    "lambda_direct_note",
    "df_r2",
    "df_scales",
    "too_few_scales",
)
DETAIL_COLUMNS += ("speck_count", "speck_volume_ml")
CORE_MEASURE_NAMES = ("enhancing_fraction", "rim_width_mm", "surface_regularity")
# The inner wall of a ring would make roughness a measure of the ring's thickness.
ENVELOPE_REGIONS: dict[Region, Region] = {"enhancing": "core", "oedema": "whole"}


def count_lesions(mask: Mask, voxel_ml: float, min_volume_ml: float) -> Row:
    """Return the lesion and fragment counts of `mask`, and the largest one's volume fraction.

    Components are 26-connected. The largest, and each of at least `min_volume_ml`, is a lesion.
    """
    voxel_counts = np.bincount(ndimage.label(mask, np.ones((3, 3, 3)))[0][mask])[1:]
    lesion_count = max(int(np.sum(voxel_counts * voxel_ml >= min_volume_ml - 1e-9)), 1)
    largest_fraction = voxel_counts.max() / voxel_counts.sum()
    return {
        "lesions": lesion_count,
        "fragments": len(voxel_counts) - lesion_count,
        "largest_share": largest_fraction,
    }


def compute_box_measures(
    mask: Mask, corner: list[int], sizes: tuple[int, ...]
) -> tuple[Row, list[Row]]:
    """Return the box-counting measures of lattice `mask`, and one row of counts per size.

    `corner` is the lattice index of `mask[0, 0, 0]`, which anchors the paper's box grid.
    """
    histograms, anchored = (
        box_counting.compute_mass_histograms(mask, sizes),
        box_counting.compute_anchored_box_counts(mask, sizes, corner),
    )
    counts, masses = (
        np.array([h.sum() for h in histograms]),
        box_counting.compute_mass_measures(histograms, sizes),
    )
    extent = max(axis_slice.stop - axis_slice.start for axis_slice in find_bounding_box(mask))
    scale_count = sum(size <= extent / 2 for size in sizes)
    row = {
        "df": masses["d0"],
        "df_paper": box_counting.fit_log_slope(sizes, np.log(anchored)),
        "df_r2": np.corrcoef(np.log(sizes), np.log(counts))[0, 1] ** 2 if mask.sum() > 1 else None,
        "df_scales": scale_count,
        "too_few_scales": scale_count < MIN_SCALES,
        "df_surface": box_counting.fit_log_slope(
            sizes,
            np.log(box_counting.compute_mean_box_counts(surface.extract_boundary(mask), sizes)),
        ),
        **masses,
    }
    local_slopes = [np.nan, *(-np.diff(np.log(counts)) / np.diff(np.log(sizes)))]
    return row, [
        {"size": size, "count": count, "count_paper": anchored_count, "local_slope": local_slope}
        for size, count, anchored_count, local_slope in zip(
            sizes, counts, anchored, local_slopes, strict=True
        )
    ]


class ShapeMeasurer:
    """Measures the regions of one mask, and caches the intermediate results that they share."""

    def __init__(self, cropped_mask: CroppedMask, settings: Settings) -> None:
        self.cropped_mask, self.settings, self.volumes = (
            cropped_mask,
            settings,
            cropped_mask.compute_volumes_ml(),
        )
        self.lattice, self.corner = cropped_mask.resample_to_lattice(settings.preprocess.spacing_mm)
        self._roughness: dict[Region, float] = {}
        self._cleaned_masks: dict[Region, Mask] = {}

    def get_cleaned_mask(self, region: Region) -> Mask:
        """Return `region` without its specks, on the grid of `cropped_mask.tissue`."""
        if region not in self._cleaned_masks:
            mask = extract_region_mask(self.cropped_mask.tissue, region)
            self._cleaned_masks[region] = remove_specks(
                mask, self.cropped_mask.zooms, self.settings.shape
            )
        return self._cleaned_masks[region]

    def resample_cleaned_mask(self, region: Region) -> tuple[Mask, list[int]]:
        """Return `region` without its specks on the lattice, and its offset in the image."""
        cropped_mask = replace(self.cropped_mask, tissue=self.get_cleaned_mask(region))
        mask, corner = cropped_mask.resample_to_lattice(self.settings.preprocess.spacing_mm)
        # A region thinner than the lattice can be sampled at a speck and nowhere else.
        return (mask, corner) if mask.any() else (self.get_lattice_mask(region), self.corner)

    def interpolate_cleaned_mask(self, region: Region) -> tuple[Mask, Array]:
        """Return `region` without specks, cropped and on thin slices, and its voxel sizes."""
        mask, zooms = self.get_cleaned_mask(region), self.cropped_mask.zooms
        if self.settings.shape.slice_interpolation == "contours":
            envelope = self.get_cleaned_mask(ENVELOPE_REGIONS.get(region, region))
            mask, zooms = interpolate_slices(mask, envelope, zooms)
        return mask[find_bounding_box(mask)], zooms

    def get_lattice_mask(self, region: Region) -> Mask:
        """Return the mask of `region` on the lattice, specks included."""
        return extract_region_mask(self.lattice, region)

    def get_region_status(self, region: Region) -> tuple[str, str]:
        """Return the status and reason that `region` would have if it were `tumour.region`."""
        vanished_regions: list[str] = [] if self.get_lattice_mask(region).any() else [region]
        check = ScanCheckResult("", True, volumes_ml=self.volumes, vanishing=vanished_regions)
        return get_scan_status(check, self.settings.tumour.model_copy(update={"region": region}))

    def measure_roughness(self, region: Region) -> float:
        """Return the roughness of the outer boundary of `region`."""
        region, shape = ENVELOPE_REGIONS.get(region, region), self.settings.shape
        if region not in self._roughness:
            if shape.roughness_from == "voxels":
                sigma = shape.smoothing_mm / self.settings.preprocess.spacing_mm
                value = surface.compute_voxel_roughness(
                    self.resample_cleaned_mask(region)[0], sigma
                )
            else:
                mask, zooms = self.interpolate_cleaned_mask(region)
                value = surface.compute_roughness(mask, zooms, shape.smoothing_mm)
            self._roughness[region] = value
        return self._roughness[region]

    @cached_property
    def core_measures(self) -> Row:
        """The measures of the core, which are repeated in the row of every region."""
        if "core" not in self.cropped_mask.regions or not self.volumes["core"]:
            return dict.fromkeys(CORE_MEASURE_NAMES)
        core = self.cropped_mask.replace_tissue(
            self.cropped_mask.tissue * self.get_cleaned_mask("core")
        )
        volumes = core.compute_volumes_ml()
        radii: Array = np.cbrt(np.array([volumes["core"], volumes["necrosis"]]) * 750 / np.pi)
        mesh = ibsi.measure_mesh(core.extract_region("core"), core.zooms)
        return {
            "enhancing_fraction": volumes["enhancing"] / volumes["core"],
            "rim_width_mm": radii[0] - radii[1],
            "surface_regularity": ibsi.compute_sphericity(*mesh) ** 1.5,
        }

    def measure_region(self, region: Region) -> tuple[Row, list[Row]]:
        """Return the measures of `region`, and one row of counts per box size.

        `region` must be non-empty on the lattice.
        """
        mask, cleaned = (
            extract_region_mask(self.cropped_mask.tissue, region),
            self.get_cleaned_mask(region),
        )
        zooms, voxel_ml, settings = (
            self.cropped_mask.zooms,
            self.cropped_mask.voxel_ml,
            self.settings,
        )
        row, count_rows = compute_box_measures(
            *self.resample_cleaned_mask(region), settings.shape.box_sizes
        )
        row |= {"volume_ml": self.volumes[region], "roughness": self.measure_roughness(region)}
        row |= self.core_measures | ibsi.compute_ibsi_measures(
            cleaned[find_bounding_box(cleaned)], zooms
        )
        row |= count_lesions(mask[find_bounding_box(mask)], voxel_ml, settings.tumour.min_volume_ml)
        row |= describe_specks(mask & ~cleaned, voxel_ml)
        row |= measure_direct_exponent(*self.interpolate_cleaned_mask(region), settings)
        return {"region": region} | {
            name: row[name] for name in (*MASK_MEASURE_NAMES, *DETAIL_COLUMNS)
        }, count_rows

    def measure_all_regions(self) -> tuple[list[Row], list[Row]]:
        """Return one row per region with its status, and the box counts of `tumour.region`."""
        rows, counts, main_region = [], [], self.settings.tumour.region
        for region in REGIONS:
            region_status, reason = self.get_region_status(region)
            row: Row = {"region": region, "volume_ml": self.volumes[region]}
            if region not in self.cropped_mask.regions and not (
                region == main_region and region_status in MEASURED_STATUSES
            ):
                row["volume_ml"] = None
                region_status, reason = (
                    "unavailable",
                    f"`labels` do not name every tissue of {region}",
                )
            elif region_status in MEASURED_STATUSES:
                row, count_rows = self.measure_region(region)
                counts += count_rows if region == main_region else []
            rows.append(row | {"status": region_status, "reason": reason})
        return rows, counts


def measure_shape(scan: LoadedScan, settings: Settings) -> tuple[Row, list[Row]]:
    """Return the measures of `tumour.region` in `scan`, and one row of counts per box size."""
    return ShapeMeasurer(CroppedMask.from_scan(scan), settings).measure_region(
        settings.tumour.region
    )


def measure_regions(scan: LoadedScan, settings: Settings) -> list[Row]:
    """Return one row of measures per region of `scan`, with `status` and `reason`."""
    return ShapeMeasurer(CroppedMask.from_scan(scan), settings).measure_all_regions()[0]


def compute_ball_curve(settings: Settings) -> list[dict[str, float]]:
    """Return `volume_ml` and `df` of digital balls from 0.1 to 250 ml, as a reference curve."""
    rows, spacing = [], settings.preprocess.spacing_mm
    for volume in np.geomspace(max(0.1, 20 * spacing**3 / 1000), 250, 18):
        radius = (3 * 1000 * volume / (4 * np.pi)) ** (1 / 3) / spacing
        axis = np.arange(-np.ceil(radius), np.ceil(radius) + 1) ** 2
        ball: Mask = axis[:, None, None] + axis[:, None] + axis <= radius**2
        df = box_counting.compute_fractal_dimensions(ball, settings.shape.box_sizes)["df"]
        rows.append({"volume_ml": ball.sum() * spacing**3 / 1000, "df": df})
    return rows


def extract_cleaned_region(scan: LoadedScan, settings: Settings) -> Mask:
    """Return `tumour.region` without its specks, on the grid of `scan`."""
    assert scan.tissue is not None
    mask = extract_region_mask(scan.tissue, settings.tumour.region)
    return remove_specks(mask, scan.zooms, settings.shape)


def compute_noise_dimensions(
    scan: LoadedScan, subject: str, settings: Settings
) -> list[dict[str, Any]]:
    """Return the fractal dimensions of the initial mask of each noise generator."""
    cleaned = extract_cleaned_region(scan, settings)
    mask = resample_nearest(cleaned, scan.zooms, settings.preprocess.spacing_mm)
    return [
        {"generator": name}
        | box_counting.compute_fractal_dimensions(
            create_noisy_mask(mask, percent, subject, settings.seed), settings.shape.box_sizes
        )
        for name, percent in get_noise_generators(settings.generators).items()
    ]
