"""Settings of the figures."""

from pydantic import Field

from gliomorph.settings.section import SettingsSection, StringList


class FigureSettings(SettingsSection):
    """The size, font and resolution of figures."""

    width_mm: float = Field(default=180.0, ge=80, le=600)
    font: str = "DejaVu Sans"
    font_size: float = Field(default=7.0, ge=5, le=24)
    dpi: int = Field(default=300, ge=30, le=1200)
    show_ids: bool = False
    forest_models: StringList = ()
