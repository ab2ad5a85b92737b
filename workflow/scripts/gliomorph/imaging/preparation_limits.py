"""The thresholds at which a preparation metric raises a flag or stops the subject."""

from collections.abc import Mapping
from typing import NamedTuple

SEQUENCE_NAMES = {"t1": "T1", "t1ce": "T1ce", "t2": "T2", "flair": "FLAIR"}


class Limit(NamedTuple):
    metric: str
    description: str
    flag_below: float
    stop_below: float
    warning: str
    failure: str


LIMITS = (
    *(
        Limit(
            f"{key}_coverage",
            f"fraction of the atlas brain in the field of view of {name}",
            0.97,
            0.85,
            f"{name} omits part of the brain",
            f"{name} does not cover the brain, or its registration failed",
        )
        for key, name in SEQUENCE_NAMES.items()
    ),
    Limit(
        "atlas_dice",
        "Dice of the brain with the atlas",
        0.88,
        0.75,
        "the brain matches the atlas poorly",
        "brain extraction or the registration to the atlas failed",
    ),
    *(
        Limit(
            f"{key}_edge_agreement",
            f"edge agreement of {name} with the reference sequence",
            0.25,
            0.2,
            f"{name} may be misregistered",
            f"the registration of {name} failed, so it may be mirrored or of another patient",
        )
        for key, name in SEQUENCE_NAMES.items()
    ),
    Limit(
        "mask_in_brain",
        "fraction of the mask in the extracted brain",
        0.95,
        0.75,
        "brain extraction missed part of the tumour, which was added to the brain",
        "the mask lies outside the brain, so it may belong to another series",
    ),
    Limit(
        "mask_contrast",
        "mask contrast",
        0.25,
        0,
        "the mask matches no visible lesion",
        "",
    ),
)
# Without a matching header, only the intensities show that a mask belongs to these images.
OFF_GRID_MASK_LIMIT = Limit(
    "mask_contrast",
    "mask contrast",
    0.4,
    0.4,
    "",
    "the mask belongs to another series: its header matches none of the four sequences, "
    "and it does not match their lesion",
)
MAX_VOLUME_CHANGE = 0.05


def evaluate_metrics(
    metrics: Mapping[str, float], has_matching_mask_header: bool = True
) -> tuple[list[str], list[str]]:
    """Return the causes that stop the subject, and the warnings. Absent metrics are skipped."""
    failures, warnings = [], []
    for limit in LIMITS if has_matching_mask_header else (*LIMITS, OFF_GRID_MASK_LIMIT):
        value = metrics.get(limit.metric, float("nan"))
        finding = f"{limit.description} {value:.3f}, below"
        if value < limit.stop_below:
            failures.append(f"{limit.failure} ({finding} {limit.stop_below:g})")
        elif value < limit.flag_below:
            warnings.append(f"{limit.warning} ({finding} {limit.flag_below:g})")
    if not has_matching_mask_header:
        warnings.append("the mask's header matches no sequence, so it was assigned by its contrast")
    if abs(change := metrics.get("mask_volume_change", 0)) > MAX_VOLUME_CHANGE:
        warnings.append(
            f"resampling changed the mask's volume by {change:+.0%}, over {MAX_VOLUME_CHANGE:.0%}"
        )
    return failures, warnings
