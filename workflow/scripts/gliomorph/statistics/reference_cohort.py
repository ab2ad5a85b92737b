"""A saved model's reference distributions, and the percentiles and flags of new scans.

`reference.safetensors` holds group means under `<measure>.groups`. Formats 1 and 2 hold each
scan's value under `<measure>` instead.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.core.arrays import Array
from gliomorph.core.files import PathLike, write_atomically
from gliomorph.core.flags import Flag, FlagKind, serialise_flags
from gliomorph.core.measures import MEASURES, RANKED_MEASURES
from gliomorph.core.saved_model import SavedModel
from gliomorph.core.training_cohort import MIN_GROUP_SIZE
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.distribution_summary import (
    compute_group_means,
    compute_normal_range,
    interpolate_percentile,
)

_BRAIN_GEOMETRY = ("brain_spread_mm", "brain_tilt")
TRAINING_FLAG_TEXT = "was in the training cohort"
OUTLIER_DISTANCE_FACTOR = (
    1.5  # Times the upper limit of the latent distance in the reference cohort.
)
ROUNDING_TOLERANCE = 1e-3  # Of the cohort's SD.
SPREAD_MARGIN, TILT_MARGIN = 0.07, 0.1


def select_reference_scans(subjects: pd.DataFrame) -> pd.DataFrame:
    """Return the measured scans, sorted by value so that their order reveals no ID."""
    return subjects.dropna(subset="df").sort_values(list(RANKED_MEASURES))


def count_scans_by_grade(scans: pd.DataFrame) -> dict[str, int]:
    """Return the scan count of each grade that has `MIN_GROUP_SIZE` patients or more."""
    return {
        str(grade): len(rows)
        for grade, rows in scans.groupby("grade")
        if rows["patient"].nunique() >= MIN_GROUP_SIZE
    }


def save_reference(
    path: PathLike, subjects: pd.DataFrame, checks: Sequence[ScanCheckResult]
) -> None:
    """Write each measure's group means, and the normal ranges that the flags use."""
    scans = select_reference_scans(subjects)
    arrays = {
        f"{name}.groups": compute_group_means(scans[name], scans["patient"])
        for name in RANKED_MEASURES
    }
    arrays["latent_distance"] = compute_normal_range(scans[["latent_distance"]], scans["patient"])
    patient_ids = subjects.set_index("subject")["patient"]
    for name in _BRAIN_GEOMETRY:
        values = {check.subject: getattr(check, name) for check in checks if check.is_trainable}
        geometry = pd.DataFrame.from_dict(values, orient="index")
        arrays[name] = compute_normal_range(geometry, patient_ids)
    stored = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
    with write_atomically(path) as scratch:
        scratch.write_bytes(save(stored))


def _list_per_scan_measures(reference: Mapping[str, Any]) -> list[str]:
    """Return the measures for which `reference` has one value per scan."""
    return [name for name in MEASURES if name in reference and name != "latent_distance"]


def build_reference_table(model: SavedModel | None) -> pd.DataFrame:
    """Return the measures of the model's scans, or no rows if its cohort is unavailable."""
    reference: Mapping[str, Any] = {}
    if model and model.training_cohort:
        reference = model.training_cohort.measures or load_file(model.get_part_path("reference"))
    return pd.DataFrame(
        {name: reference[name] for name in _list_per_scan_measures(reference)}
    ).reindex(columns=list(dict.fromkeys([*RANKED_MEASURES, *_list_per_scan_measures(reference)])))


def _compute_percentile(values: Array, value: float, is_training_scan: bool) -> float:
    """Return the mid-rank percentile of `value` among `values`.

    A training scan ties with its stored value, which another processor may round differently.
    """
    values = values[np.isfinite(values)]
    nearest = values[np.abs(values - value).argmin()]
    value = (
        nearest
        if is_training_scan and abs(nearest - value) < ROUNDING_TOLERANCE * values.std()
        else value
    )
    tied = np.isclose(values, value, rtol=1e-6, atol=0)
    return float(100 * np.mean(np.where(tied, 0.5, values < value)))


def add_reference_columns(
    table: pd.DataFrame,
    checks: Sequence[ScanCheckResult],
    model: SavedModel,
    settings: StatisticsSettings,
) -> pd.DataFrame:
    """Add the percentile and flag columns of `compare_with_reference` to each row of `table`."""
    by_subject = {check.subject: check for check in checks}
    compare_ids = settings.shared_ids == "same_patients"
    rows = [
        compare_with_reference(
            row, by_subject[row["subject"]], model, row["patient"] if compare_ids else None
        )
        for row in table.to_dict("records")
    ]
    return table.join(pd.DataFrame(rows))


def compare_with_reference(
    row: Mapping[Any, Any], check: ScanCheckResult, model: SavedModel, patient_id: str | None = None
) -> dict[str, Any]:
    """Return the `<measure>_percentile` and model flag cells for one scan's `row` of scores.

    If `patient_id` is given, it is also looked up in the training cohort.
    """
    reference, cohort, flags = (
        load_file(model.get_part_path("reference")),
        model.training_cohort,
        [],
    )
    is_training_mask = cohort is not None and check.fingerprint in cohort.mask_fingerprints
    if is_training_mask or (cohort and patient_id and cohort.has_patient(patient_id)):
        flags.append(Flag(FlagKind.IN_TRAINING_COHORT, TRAINING_FLAG_TEXT))
    if row.get("latent_distance", 0) > OUTLIER_DISTANCE_FACTOR * np.nanmax(
        reference.get("latent_distance", np.inf)
    ):
        flags.append(Flag(FlagKind.OUT_OF_DISTRIBUTION, "far outside the training cohort"))
    if check.brain_tilt and "brain_tilt" in reference:
        spread, tilt = reference["brain_spread_mm"], reference["brain_tilt"]
        limits = {
            "brain_spread_mm": (spread[0] * (1 - SPREAD_MARGIN), spread[1] * (1 + SPREAD_MARGIN)),
            "brain_tilt": (tilt[0] - TILT_MARGIN, tilt[1] + TILT_MARGIN),
        }
        if any(
            ((getattr(check, k) < low) | (getattr(check, k) > high)).any()
            for k, (low, high) in limits.items()
        ):
            text = "brain size or tilt unlike the training cohort's: another atlas space?"
            flags.append(Flag(FlagKind.ATLAS_MISMATCH, text))
    percentiles, per_scan_measures = {}, _list_per_scan_measures(reference)
    for name in (name for name in MEASURES if pd.notna(row.get(name))):
        if (group_means := reference.get(f"{name}.groups")) is not None:
            percentiles[f"{name}_percentile"] = interpolate_percentile(group_means, row[name])
        elif name in per_scan_measures:
            percentile = _compute_percentile(reference[name], row[name], is_training_mask)
            percentiles[f"{name}_percentile"] = percentile
    return percentiles | serialise_flags(flags, "model_flags")
