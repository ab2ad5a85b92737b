"""The encodings and ODE fits of a run, each defined as a change to the run's settings."""

from dataclasses import dataclass
from typing import Any, get_args

from gliomorph.generators.names import list_additional_generators
from gliomorph.settings import Settings
from gliomorph.settings.model import OdeSettings

PENALTIES: tuple[str, ...] = get_args(OdeSettings.model_fields["penalty"].annotation)


@dataclass(frozen=True)
class EncodingVariant:
    """The settings and the autoencoder (`encoder`) for one set of dilation-erosion latents."""

    settings: Settings
    encoder: str = "main"


@dataclass(frozen=True)
class FitVariant:
    """The settings and the latent trajectories for one Neural ODE fit."""

    settings: Settings
    encoding: str = "steady"  # The scaler is fitted to this encoding's latents.
    generator: str = "morph"
    shuffled: bool = False  # Whether all frames but the first are permuted.
    holdout: bool = False

    @property
    def stack(self) -> str:
        """The name of the trajectory stack to which the ODE is fitted."""
        return self.generator if self.encoding == "morph" else self.encoding


def count_mirrored_copies(tumour_count: int, settings: Settings) -> int:
    """Return the copies per tumour (1 to 8, mirrored) that total about `steady.trajectories`."""
    return min(max(settings.steady.trajectories // max(tumour_count, 1), 1), 8)


def build_encodings(settings: Settings) -> dict[str, EncodingVariant]:
    """Return the encodings by name: `morph` (the paper's), `steady` and variants of `steady`."""
    steady = settings.steady
    pose = "aligned" if steady.pose == "native" else "native"
    jitter = 0 if steady.jitter else settings.trajectories.jitter
    train_on = "tumour" if settings.autoencoder.train_on == "volume" else "volume"
    steady_changes: dict[str, dict[str, Any]] = {
        f"pose_{pose}": {"pose": pose, "mirrors": pose == "aligned"},
        f"jitter_{jitter:g}": {"jitter": jitter},
    }
    autoencoder_changes: dict[str, dict[str, Any]] = {
        f"train_on_{train_on}": {"train_on": train_on},
        "autoencoder_seed": {"seed": settings.autoencoder.seed + 1},
    }
    return {
        **dict.fromkeys(("morph", "steady"), EncodingVariant(settings)),
        **{
            name: EncodingVariant(settings.apply_overrides({"steady": change}))
            for name, change in steady_changes.items()
        },
        **{
            name: EncodingVariant(settings.apply_overrides({"autoencoder": change}), name)
            for name, change in autoencoder_changes.items()
        },
    }


def _build_steady_settings(settings: Settings, **ode_overrides: Any) -> Settings:
    """Return `settings` with the scaling and epoch limit of `steady`, and `ode_overrides`."""
    epochs = min(settings.ode.epochs, settings.steady.max_epochs)
    return settings.apply_overrides(
        {"ode": {"scaling": settings.steady.scaling, "epochs": epochs} | ode_overrides}
    )


def build_study_fits(settings: Settings) -> dict[str, FitVariant]:
    """Return the main fits and their controls by name.

    `steady` and `morph`, whose exponents describe subjects, have all `ode.members`. The controls
    have at most `reliability.control_members`.
    """
    member_count = min(settings.ode.members, settings.reliability.control_members)
    control_settings = settings.apply_overrides({"ode": {"members": member_count}})
    [other_penalty] = set(PENALTIES) - {settings.ode.penalty}
    return {
        "steady": FitVariant(_build_steady_settings(settings)),
        "steady_shuffled": FitVariant(_build_steady_settings(control_settings), shuffled=True),
        "holdout": FitVariant(_build_steady_settings(control_settings), holdout=True),
        other_penalty: FitVariant(_build_steady_settings(control_settings, penalty=other_penalty)),
        "morph": FitVariant(settings, "morph"),
        "morph_shuffled": FitVariant(control_settings, "morph", shuffled=True),
        **{
            name: FitVariant(control_settings, "morph", name)
            for name in ("reverse", *list_additional_generators(settings.generators))
        },
    }


def build_sensitivity_fits(settings: Settings) -> dict[str, FitVariant]:
    """Return, by name, one fit per alternative to each choice that the paper leaves open.

    `ode_seed` changes only the seed, and so measures the random variation of λ.
    """
    choices: dict[str, tuple[Any, ...]] = {
        "time_span": (1.0, 8.0, 23.0),
        "scaling": ("per_dimension", "global", "none"),
        "penalty": PENALTIES,
        "penalty_weight": (0.0, 0.01, 1.0),
    }
    base_settings = _build_steady_settings(settings)
    changes = {"steady": {}, "ode_seed": {"seed": settings.ode.seed + 1}} | {
        f"{key}_{value}".removesuffix(".0"): {key: value}
        for key, values in choices.items()
        for value in values
        if value != getattr(base_settings.ode, key)
    }
    fits = {
        name: FitVariant(base_settings.apply_overrides({"ode": change}))
        for name, change in changes.items()
    }
    return fits | {
        name: FitVariant(base_settings, name)
        for name in build_encodings(settings)
        if name != "morph"
    }
