"""Settings of the growth model."""

from typing import Literal

from pydantic import NonNegativeInt

from gliomorph.settings.section import SettingsSection, StringList


class GrowthSettings(SettingsSection):
    """Whether the default target fits the growth model, to whom, and in which anatomy."""

    enabled: bool = False
    anatomy: Literal["auto", "uniform"] = "auto"
    patients: StringList = ()
    repeat_patients: NonNegativeInt = 20
