"""The capabilities of a study, which determine the targets that it can build."""

from typing import Literal

Capability = Literal[
    "dynamics",
    "training",
    "clinical",
    "validation",
    "prediction",
    "prediction_development",
    "visits",
    "follow_up",
    "volume_table",
    "sensitivity",
]
