"""Settings of the measures that need only a mask."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from gliomorph.core.regions import Region
from gliomorph.settings.section import PositiveIntList, SettingsSection


class TumourSettings(SettingsSection):
    """The main region, and the minimum volume at which it is measured."""

    region: Region = "enhancing"
    min_volume_ml: PositiveFloat = 0.1


class ShapeSettings(SettingsSection):
    """The parameters of the shape measures."""

    box_sizes: PositiveIntList = (1, 2, 4, 8, 16, 32)
    smoothing_mm: PositiveFloat = 3.0
    roughness_from: Literal["smoothed", "voxels"] = "smoothed"
    slice_interpolation: Literal["contours", "linear"] = "contours"
    speck_volume_ml: NonNegativeFloat = 0.1
    speck_gap_mm: PositiveFloat = 5.0

    @model_validator(mode="after")
    def _validate_box_sizes(self) -> Self:
        if len(self.box_sizes) < 2 or list(self.box_sizes) != sorted(set(self.box_sizes)):
            raise ValueError("`box_sizes` must have at least two sizes, in increasing order")
        return self
