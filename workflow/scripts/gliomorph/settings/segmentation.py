"""The user's segmentation tool."""

import re
from typing import Literal, Self

from pydantic import model_validator

from gliomorph.settings.inputs import LabelSettings
from gliomorph.settings.section import SettingsSection

Channel = Literal["t1", "t1ce", "t2", "flair"]
PLACEHOLDERS = ("t1", "t1ce", "t2", "flair", "output", "input_directory", "output_directory")


class SegmentationSettings(SettingsSection):
    """The command that segments scans without a mask, and the meaning of its output."""

    command: tuple[str, ...] = ()
    labels: LabelSettings | None = None
    channels: tuple[Channel, Channel, Channel, Channel] = ("t1", "t1ce", "t2", "flair")

    @model_validator(mode="after")
    def _validate_placeholders(self) -> Self:
        names = {name for item in self.command for name in re.findall(r"\{([A-Za-z]\w*)\}", item)}
        if unknown := sorted(names - set(PLACEHOLDERS)):
            raise ValueError(f"{{{unknown[0]}}} is not one of {', '.join(PLACEHOLDERS)}")
        if self.command and not names & {"output", "output_directory"}:
            raise ValueError("`command` needs {output} or {output_directory}")
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("`channels` must name each sequence once")
        return self
