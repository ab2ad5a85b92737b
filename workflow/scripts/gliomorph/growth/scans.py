"""From a scan's mask file to its growth model, or to the reason why it identifies none."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from enum import StrEnum, auto
from functools import cache
from typing import Any, Self

import numpy as np

from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.scan import Scan
from gliomorph.cohort.segment_selection import has_segment_names
from gliomorph.cohort.tissue import TISSUES, extract_region_mask
from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.growth.domain import ObservedTumour, load_atlas_diffusivity
from gliomorph.growth.fit import fit_growth_model
from gliomorph.growth.model import GrowthModel
from gliomorph.growth.objective import MAX_LENGTH_MM, MIN_LENGTH_MM
from gliomorph.imaging.atlas import is_on_atlas_grid, load_brain_mask
from gliomorph.readers.images.image import Image
from gliomorph.readers.images.nifti import open_segment_file, read_image
from gliomorph.settings import Settings
from gliomorph.shape.specks import remove_specks

CAVITY_CODE = 8  # The next bit after those of `TISSUES`.
MAX_CAVITY_ML = 200  # A larger ignored label is healthy tissue, such as a brain mask.
MIN_CORE_ML, MIN_WHOLE_ML = 0.5, 2.0
MAX_OUTSIDE_FRACTION = 0.5  # With more tumour outside the atlas's brain, only the header matches.
MIN_DICE = 0.5
EXPORT_UPDATES, EXPORT_MARGIN = 4e8, 7.0  # The margin is in infiltration lengths.
Row = dict[str, Any]


class FitStatus(StrEnum):
    """The values are stored in users' tables. Only `FITTED` has an infiltration length."""

    FITTED = auto()
    INVALID_SCAN = auto()
    TISSUE_NOT_LABELLED = auto()
    TOO_SMALL = auto()
    POOR_FIT = auto()
    LENGTH_OUT_OF_RANGE = auto()


FIT_NOTES = {
    FitStatus.FITTED: "",
    FitStatus.INVALID_SCAN: "the mask is invalid",
    FitStatus.TISSUE_NOT_LABELLED: "`labels` must name both oedema and a tissue of the core",
    FitStatus.TOO_SMALL: (
        f"the core is under {MIN_CORE_ML:g} ml or the tumour under {MIN_WHOLE_ML:g} ml"
    ),
    FitStatus.POOR_FIT: f"the model's Dice with a contour is under {MIN_DICE:g}",
    FitStatus.LENGTH_OUT_OF_RANGE: (
        f"the contours are too close or too far apart for a length of {MIN_LENGTH_MM:g} to "
        f"{MAX_LENGTH_MM:g} mm"
    ),
}


def is_in_atlas_space(codes: Array, affine: Array) -> bool:
    """Return True if the mask `codes` is on the atlas grid and mostly within the atlas's brain."""
    if not is_on_atlas_grid(codes.shape, affine):
        return False
    is_outside = ~load_brain_mask()[codes > 0]
    return bool(is_outside.sum() <= MAX_OUTSIDE_FRACTION * is_outside.size)


@dataclass(frozen=True)
class GrowthScan:
    """A mask as `TISSUES` codes and `CAVITY_CODE`, and whether the atlas gives its anatomy."""

    labels: Image
    uses_atlas: bool

    @classmethod
    def from_scan(cls, scan: Scan, has_cavity_in_necrosis: bool, settings: Settings) -> Self:
        """Read the mask of `scan`, without its specks. Raise InputError if it is invalid."""
        read = cache(read_image)
        loaded = read_scan(scan, read)
        assert loaded.tissue is not None
        codes = loaded.tissue * remove_specks(loaded.tissue > 0, loaded.zooms, settings.shape)
        if has_cavity_in_necrosis:
            codes[codes == TISSUES["necrosis"]] = CAVITY_CODE
        if scan.labels and "mask" in scan.files:
            ignored = [value for value in scan.labels.ignore if isinstance(value, int)]
            if ignored and not open_segment_file(scan.mask_path, has_segment_names(scan.labels)):
                cavity = np.isin(np.rint(read(scan.mask_path, False).values), ignored)
                if np.count_nonzero(cavity) * loaded.voxel_ml <= MAX_CAVITY_ML:
                    codes[cavity] = CAVITY_CODE
        uses_atlas = settings.growth.anatomy == "auto" and is_in_atlas_space(codes, loaded.affine)
        return cls(Image(codes, loaded.affine), uses_atlas)

    def replace_codes(self, codes: Array) -> Self:
        return replace(self, labels=replace(self.labels, values=codes))

    def build_tumour(self) -> ObservedTumour:
        codes = np.ascontiguousarray(self.labels.values)
        cavity = codes == CAVITY_CODE
        return ObservedTumour(
            extract_region_mask(codes, "core"),
            extract_region_mask(codes, "whole"),
            self.labels.zooms,
            load_atlas_diffusivity() if self.uses_atlas else None,
            cavity if cavity.any() else None,
        )


def describe_status(status: FitStatus) -> Row:
    return {"status": status.value, "note": FIT_NOTES[status]}


def fit_tumour(tumour: ObservedTumour) -> Row:
    """Return the cells of `growth_model.tsv`, and an identified model under `model`."""
    core_ml, whole_ml = (volume / 1000 for volume in tumour.volumes_mm3)
    row: Row = {
        "anatomy": "uniform" if tumour.diffusivity is None else "atlas",
        "core_ml": core_ml,
        "whole_ml": whole_ml,
        "cavity_ml": np.count_nonzero(tumour.get_cavity(tumour.box)) * tumour.voxel_mm3 / 1000,
    }
    if core_ml < MIN_CORE_ML or whole_ml < MIN_WHOLE_ML:
        return row | describe_status(FitStatus.TOO_SMALL)
    fit = fit_growth_model(tumour)
    model = fit.model
    row |= {"dice_core": fit.dice_core, "dice_whole": fit.dice_whole}
    row |= {"seeds": len(model.seed_weights), "spacing_mm": fit.spacing_mm}
    if min(fit.dice_core, fit.dice_whole) < MIN_DICE:
        return row | describe_status(FitStatus.POOR_FIT)
    if core_ml == whole_ml or not 1.02 * MIN_LENGTH_MM < model.length_mm < 0.98 * MAX_LENGTH_MM:
        return row | describe_status(FitStatus.LENGTH_OUT_OF_RANGE)
    row["model"] = {name: np.asarray(value).tolist() for name, value in asdict(model).items()}
    return row | describe_status(FitStatus.FITTED) | {"infiltration_length_mm": model.length_mm}


def fit_scan(scan: Scan, has_cavity_in_necrosis: bool, settings: Settings) -> Row:
    """Return `fit_tumour` of the mask of `scan`, or only a status if it lacks two contours."""
    try:
        growth_scan = GrowthScan.from_scan(scan, has_cavity_in_necrosis, settings)
    except InputError:
        return describe_status(FitStatus.INVALID_SCAN)
    labels = scan.tissue_labels
    if not (labels and labels.oedema and (labels.enhancing or labels.necrosis)):
        return describe_status(FitStatus.TISSUE_NOT_LABELLED)
    return fit_tumour(growth_scan.build_tumour())


def parse_model(record: Mapping[str, Any]) -> GrowthModel | None:
    """Return the model in a result of `fit_scan` if its infiltration length is identified."""
    if record["status"] != FitStatus.FITTED:
        return None
    values = record["model"]
    seeds = (np.array(values[name]) for name in ("seed_positions", "seed_weights"))
    return GrowthModel(values["length_mm"], values["duration"], *seeds)


def compute_density_map(model: GrowthModel, tumour: ObservedTumour) -> Array:
    """Return the density on the mask's voxels, in a box beyond which it is under about 0.001."""
    margin_mm = model.margin_mm + EXPORT_MARGIN * model.length_mm
    domain = model.create_domain(tumour, margin_mm, EXPORT_UPDATES)
    density = np.zeros(tumour.whole.shape, np.float32)
    density[domain.box] = domain.interpolate_cells(model.solve_density(domain)).round(4)
    return density
