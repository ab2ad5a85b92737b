"""Every setting, with its default and its valid range.

`config/config.yaml` lists the defaults, and `workflow/schemas/config.schema.json` is the JSON
schema of `Settings`. Tests check that both match it.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from gliomorph.core.errors import InputError
from gliomorph.settings.figures import FigureSettings
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.settings.growth import GrowthSettings
from gliomorph.settings.inputs import ClinicalColumnSettings, LabelSettings, Layout
from gliomorph.settings.model import (
    AttractorSettings,
    AutoencoderSettings,
    GeneratorSettings,
    LyapunovSettings,
    OdeSettings,
    PreprocessSettings,
    ReliabilitySettings,
    SteadySettings,
    TrajectorySettings,
)
from gliomorph.settings.prediction import PredictionSettings
from gliomorph.settings.section import SettingsSection
from gliomorph.settings.segmentation import SegmentationSettings
from gliomorph.settings.shape import ShapeSettings, TumourSettings
from gliomorph.settings.statistics import StatisticsSettings

Device = Literal["auto", "cpu", "cuda"]


class SyntheticSettings(SettingsSection):
    """The synthetic cohort that is generated when `data` is not set."""

    subjects: PositiveInt = 40
    mask_only: NonNegativeInt = 0
    visits: int = Field(default=0, ge=0, le=6)
    dicom: int = Field(default=0, ge=0, le=6)
    spacing_mm: float = Field(default=1.5, ge=0.5, le=6)


class SlurmSettings(SettingsSection):
    """The account and partitions of Slurm jobs."""

    account: str | None = None
    partition: str | None = None
    gpu_partition: str | None = None


class Settings(SettingsSection):
    """The whole config."""

    name: str | None = None
    data: str | None = None
    layout: Layout | None = None
    labels: LabelSettings | None = None
    raw: bool = False
    clinical: str | None = None
    clinical_columns: ClinicalColumnSettings | None = None
    features: str | None = None
    model: str | None = None
    on_invalid: Literal["stop", "exclude"] = "stop"
    device: Device = "auto"
    seed: NonNegativeInt = 0
    estimator: Literal["averaged", "direct", "paper"] = "averaged"
    checkpoint_seconds: NonNegativeFloat = 120.0
    synthetic: SyntheticSettings = SyntheticSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    tumour: TumourSettings = TumourSettings()
    shape: ShapeSettings = ShapeSettings()
    autoencoder: AutoencoderSettings = AutoencoderSettings()
    trajectories: TrajectorySettings = TrajectorySettings()
    steady: SteadySettings = SteadySettings()
    generators: GeneratorSettings = GeneratorSettings()
    ode: OdeSettings = OdeSettings()
    lyapunov: LyapunovSettings = LyapunovSettings()
    reliability: ReliabilitySettings = ReliabilitySettings()
    attractors: AttractorSettings = AttractorSettings()
    statistics: StatisticsSettings = StatisticsSettings()
    prediction: PredictionSettings = PredictionSettings()
    follow_up: FollowUpSettings = FollowUpSettings()
    growth: GrowthSettings = GrowthSettings()
    figures: FigureSettings = FigureSettings()
    slurm: SlurmSettings = SlurmSettings()
    custom: dict[str, Any] = Field(default_factory=dict)

    def apply_steady_overrides(self) -> "Settings":
        """Return a copy whose `trajectories` section has the `steady` values used for `lambda`."""
        changes = {key: getattr(self.steady, key) for key in ("jitter", "pose", "shrink")}
        trajectories = self.trajectories.model_copy(update=changes)
        return self.model_copy(update={"trajectories": trajectories})

    def apply_overrides(self, changes: Mapping[str, Any]) -> "Settings":
        """Return a validated copy with `changes`. A section's keys merge with its current ones."""
        values = self.model_dump()
        for key, value in changes.items():
            is_section = isinstance(value, Mapping) and isinstance(values.get(key), dict)
            values[key] = {**values[key], **value} if is_section else value
        return parse_settings(values)


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """Validate the config `values`. Raise `InputError` listing every unknown key and bad value."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = [
            ".".join(map(str, problem["loc"]))
            + (
                ": unknown key (config/config.yaml lists them all)"
                if problem["type"] == "extra_forbidden"
                else f": {problem['msg']} (got {problem['input']!r})"
            )
            for problem in error.errors()
        ]
        raise InputError("\n  ".join(["The configuration is not valid:", *lines])) from None


def select_settings(settings: Settings, *keys: str) -> dict[str, Any]:
    """Return the JSON values of `keys`: whole sections (`ode`) or single keys (`lyapunov.band`)."""
    include: dict[str, Any] = {}
    for key in keys:
        section, _, name = key.partition(".")
        include[section] = include.get(section, set()) | {name} if name else True
    return settings.model_dump(mode="json", include=include)


def parse_partial_settings(values: Mapping[str, Any]) -> Settings:
    """Parse the result of `select_settings`. Reading an omitted key raises `AttributeError`."""

    def remove_unset_fields(section: BaseModel) -> None:
        for name, value in list(vars(section).items()):
            if name not in section.model_fields_set:
                del vars(section)[name]
            elif isinstance(value, BaseModel):
                remove_unset_fields(value)

    settings = parse_settings(values)
    remove_unset_fields(settings)
    return settings
