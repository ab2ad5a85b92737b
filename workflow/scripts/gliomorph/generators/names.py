"""The names of the generators that a config enables."""

from gliomorph.settings.model import GeneratorSettings

REORDERED_GENERATORS = ("shuffle", "reverse")
CORE_GENERATORS = (
    "morph",
    *REORDERED_GENERATORS,
    "steady",
)  # Every run encodes these; `lambda` is fitted on `steady`.


def get_radius_generators(settings: GeneratorSettings) -> dict[str, int]:
    """Return the ball radius by generator name. Radius 1 is `morph`, and is always included."""
    return {"morph": 1} | {f"radius{r}": r for r in sorted(settings.radii) if r > 1}


def get_noise_generators(settings: GeneratorSettings) -> dict[str, float]:
    """Return the percentage of inverted voxels by generator name."""
    return {f"noise{percent:g}": percent for percent in sorted(settings.noise_percent)}


def list_additional_generators(settings: GeneratorSettings) -> list[str]:
    """Return the names of the generators other than `morph` whose frames are encoded."""
    return ["sdf", *list(get_radius_generators(settings))[1:], *get_noise_generators(settings)]
