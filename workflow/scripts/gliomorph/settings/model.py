"""Settings of the stages from images to exponents."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gliomorph.settings.section import PercentList, PositiveIntList, SettingsSection

Scaling = Literal["per_dimension", "global", "none"]


class PreprocessSettings(SettingsSection):
    """The analysis grid and N4 bias-field correction."""

    spacing_mm: float = Field(default=1.5, ge=0.5, le=8)
    grid: int = Field(default=128, ge=24, le=256, multiple_of=8)
    n4: bool = True
    n4_spacing_mm: PositiveFloat = 3.0
    n4_fit: Literal["full", "short"] = "full"


class AutoencoderSettings(SettingsSection):
    """The size and training of the autoencoder."""

    latent_size: int = Field(default=16, ge=3)
    epochs: PositiveInt = 20
    min_steps: NonNegativeInt = 300
    initialisation: Literal["smooth", "torch"] = "smooth"
    batch_size: PositiveInt = 2
    learning_rate: PositiveFloat = 1e-4
    train_on: Literal["volume", "tumour"] = "volume"
    precision: Literal["auto", "float32"] = "auto"
    seed: NonNegativeInt = 0
    threads: PositiveInt = 2


class TrajectorySettings(SettingsSection):
    """The paper's dilation-erosion trajectories."""

    frames: int = Field(default=24, ge=4, multiple_of=2)
    jitter: float = Field(default=0.15, ge=0, le=1)
    pose: Literal["native", "aligned"] = "native"
    shrink: bool = True


class SteadySettings(SettingsSection):
    """The trajectory and training settings of `lambda`, where they differ from the paper's."""

    jitter: float = Field(default=0, ge=0, le=1)
    pose: Literal["native", "aligned"] = "aligned"
    shrink: bool = False
    max_epochs: PositiveInt = 100
    mirrors: bool = True
    trajectories: PositiveInt = 400
    scaling: Scaling = "global"


class GeneratorSettings(SettingsSection):
    """The additional trajectory generators of the sensitivity analysis."""

    sdf_amplitude: PositiveFloat = 2.0
    sdf_sigma: PositiveFloat = 3.0
    radii: PositiveIntList = (1, 2, 3)
    noise_percent: PercentList = (1.0, 2.0, 3.0)


class OdeSettings(SettingsSection):
    """The size and training of the Neural ODE ensemble."""

    hidden: PositiveInt = 64
    epochs: PositiveInt = 900
    learning_rate: PositiveFloat = 1e-3
    time_span: PositiveFloat = 8.0
    scaling: Scaling = "per_dimension"
    penalty: Literal["squared_trace", "contraction"] = "squared_trace"
    penalty_weight: NonNegativeFloat = 0.01
    contraction_margin: NonNegativeFloat = 1.0
    tolerance: PositiveFloat = 1e-3
    members: PositiveInt = 12
    seed: NonNegativeInt = 0


class LyapunovSettings(SettingsSection):
    """The estimation and classification of the exponents."""

    window: PositiveFloat = 8.0
    steps: PositiveInt = 256
    jacobian_steps: PositiveInt = 32
    perturbation: PositiveFloat = 1e-3
    twins: int = Field(default=31, ge=3, le=63)
    twin_spacing_mm: float = Field(default=1.5, ge=0.5, le=8)
    band: NonNegativeFloat = 0.01


class ReliabilitySettings(SettingsSection):
    """The sample sizes of the reliability tests and controls."""

    tumours: PositiveInt = 60
    control_members: PositiveInt = 4
    holdout: float = Field(default=0.25, gt=0, lt=1)


class AttractorSettings(SettingsSection):
    """The integration time of the attractor search."""

    horizon: PositiveFloat = 200.0
