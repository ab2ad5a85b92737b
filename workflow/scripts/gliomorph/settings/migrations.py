"""The settings under which a saved model of an older format gives its original values."""

from copy import deepcopy
from typing import Any


def migrate_settings(stored_settings: dict[str, Any], model_format: int) -> dict[str, Any]:
    """Return `stored_settings` with the keys that `model_format` lacked, at its implied values."""
    settings = deepcopy(stored_settings)
    if model_format < 2:
        settings["steady"] = {key: settings["trajectories"][key] for key in ("pose", "jitter")}
        settings["steady"] |= {"mirrors": False, "scaling": settings["ode"]["scaling"]}
        settings["autoencoder"] |= {"initialisation": "torch", "min_steps": 0}
        settings["preprocess"]["n4_fit"] = "short"
        settings["shape"]["roughness_from"] = "voxels"
    if model_format < 3:
        settings["steady"] |= {"shrink": True, "max_epochs": settings["ode"]["epochs"]}
        settings["shape"] |= {"speck_volume_ml": 0, "slice_interpolation": "linear"}
    return settings
