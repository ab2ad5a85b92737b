"""Settings of the longitudinal analysis."""

import math
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from gliomorph.core.regions import Region
from gliomorph.settings.inputs import DateOrder, MissingValues
from gliomorph.settings.section import SettingsSection, _coerce_to_list

TOLERANCE_ML = 1e-9  # A change of exactly a threshold counts, whatever the input unit.

Days = Annotated[tuple[float, ...], BeforeValidator(_coerce_to_list)]
VisitColumnRole = Literal["patient", "visit", "time", "interval", "surgery", "rating"] | Region


class FollowUpSettings(SettingsSection):
    """Surgery dates, response thresholds, the forecast horizon and the visit table's format."""

    surgery: Literal["unknown", "never"] | dict[str, Days] = "unknown"
    region: Region = "enhancing"
    baseline_visit: PositiveInt | dict[str, PositiveInt] = 1
    progression_percent: PositiveFloat = 40.0
    response_percent: float = Field(default=65.0, gt=0, lt=100)
    measurable_ml: NonNegativeFloat = 0.5
    alignment: Literal["check", "assume"] = "check"
    horizon_days: PositiveFloat = 90.0
    columns: dict[VisitColumnRole, str] = Field(default_factory=dict)
    time_unit: Literal["days", "weeks", "months", "years"] | None = None
    volume_unit: Literal["ml", "mm3"] | None = None
    blank_volume: Literal["zero", "missing"] | None = None
    date_order: DateOrder | None = None
    missing_values: MissingValues = ()

    @property
    def min_measurable_ml(self) -> float:
        """The smallest measurable volume: positive, and tolerant of rounding."""
        return max(self.measurable_ml - TOLERANCE_ML, math.ulp(0))

    @property
    def response_fraction(self) -> float:
        """The maximum fraction of the baseline volume that remains in a response."""
        return 1 - self.response_percent / 100
