"""Measuring and scoring single scans from Python, with the same code as the workflow.

An image is a path to a NIfTI file, or a 3-D array. Arrays need `affine`, their 4 x 4
voxel-to-world matrix in mm. `labels` says what the mask's values mean, such as
`{"enhancing": 4, "necrosis": 1, "oedema": 2}`. Unusable input raises `InputError`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gliomorph.cohort.checks.scan_loading import LoadedScan, read_scan
from gliomorph.cohort.checks.scan_status import MEASURED_STATUSES, get_scan_status
from gliomorph.cohort.scan import Scan
from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.core.flags import deserialise_flags, serialise_flags
from gliomorph.core.model_terms import get_column_name
from gliomorph.core.saved_model import SavedModel, open_model
from gliomorph.readers.images.image import Image, reorient_to_ras
from gliomorph.readers.images.nifti import read_image
from gliomorph.settings import Settings, parse_settings
from gliomorph.shape import measures as shapes
from gliomorph.shape.specks import list_speck_flags
from gliomorph.statistics.follow_up.analysis import follow_volumes
from gliomorph.statistics.regimes import add_regime_columns, classify_regimes

__all__ = [
    "InputError",
    "follow_volumes",
    "measure_mask",
    "measure_regions",
    "open_model",
    "score_mask",
    "score_scan",
]

Source = str | Path | Array


def _load_scan(
    sources: Mapping[str, Source], labels: Mapping[str, Any], affine: Array | None
) -> LoadedScan:
    """Load a scan from `sources`, which maps each role, such as "mask", to a path or an array."""
    arrays = {f"the {role} array": a for role, a in sources.items() if isinstance(a, np.ndarray)}

    def read_source(name: str, stacked: bool) -> Image:
        if name not in arrays:
            return read_image(name)
        if affine is None or np.shape(affine) != (4, 4) or arrays[name].ndim != 3:
            raise InputError(f"{name} must have three axes, and come with a 4 x 4 `affine`")
        return reorient_to_ras(arrays[name], np.asarray(affine, float), name)

    files = {
        r: f"the {r} array" if isinstance(s, np.ndarray) else str(s) for r, s in sources.items()
    }
    return read_scan(
        Scan("scan", "scan", files, parse_settings({"labels": labels}).labels), read_source
    )


def _measure_scan(loaded_scan: LoadedScan, settings: Settings) -> dict[str, Any]:
    """Return the status, flags and shape measures of a loaded scan as one row."""
    scan_status, reason = get_scan_status(
        loaded_scan.create_check_result(settings.preprocess.spacing_mm), settings.tumour
    )
    measures = (
        shapes.measure_shape(loaded_scan, settings)[0] if scan_status in MEASURED_STATUSES else {}
    )
    if measures:
        measures["regime_direct"] = classify_regimes(
            measures["lambda_direct"], settings.lyapunov.band
        ).item()
    flags = serialise_flags([*loaded_scan.list_flags(), *list_speck_flags(measures)])
    return {"status": scan_status, "reason": reason} | flags | measures


def measure_mask(
    mask: Source, labels: Mapping[str, Any], affine: Array | None = None, **settings: Any
) -> dict[str, Any]:
    """Return the row of `shape.tsv` for `mask`.

    `settings` are config sections, such as `tumour={"region": "core"}`.
    """
    return _measure_scan(_load_scan({"mask": mask}, labels, affine), parse_settings(settings))


def measure_regions(
    mask: Source, labels: Mapping[str, Any], affine: Array | None = None, **settings: Any
) -> dict[str, dict[str, Any]]:
    """Return the rows of `regions.tsv` for `mask`, by region. `settings` are config sections."""
    rows = shapes.measure_regions(
        _load_scan({"mask": mask}, labels, affine), parse_settings(settings)
    )
    return {row["region"]: row for row in rows}


def score_mask(
    model: SavedModel | str | Path,
    mask: Source,
    labels: Mapping[str, Any],
    affine: Array | None = None,
    *,
    clinical: Mapping[str, Any] | None = None,
    features: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the measures of `mask` under the settings of `model`, and their percentiles.

    If `model` has prediction targets, `predictions` holds their results. `clinical` gives the
    patient's values, such as `{"age": 61}`, and `features` those of other predictor columns. A
    predictor without a value is imputed, and listed under `imputed`.
    """
    from gliomorph.statistics.reference_cohort import compare_with_reference

    model = model if isinstance(model, SavedModel) else open_model(model)
    loaded_scan = _load_scan({"mask": mask}, labels, affine)
    row = _measure_scan(loaded_scan, model.settings)
    if prediction_file := model.prediction:
        from gliomorph.imaging.location import measure_location
        from gliomorph.statistics.prediction.saved_predictors import predict_scan

        values = {get_column_name(term): value for term, value in (clinical or {}).items()}
        regions = shapes.measure_regions(loaded_scan, model.settings)
        if loaded_scan.tissue is not None:
            location = measure_location(loaded_scan.tissue, loaded_scan.affine)
            values |= {name: value for name, value in location.items() if name != "note"}
        row["predictions"] = predict_scan(
            prediction_file, row | values | dict(features or {}), regions
        )
    return row | compare_with_reference(
        row, loaded_scan.create_check_result(model.settings.preprocess.spacing_mm), model
    )


def score_scan(
    model: SavedModel | str | Path,
    *,
    t1: Source,
    t1ce: Source,
    t2: Source,
    flair: Source,
    mask: Source,
    labels: Mapping[str, Any],
    affine: Array | None = None,
    subject: str = "scan",
) -> dict[str, Any]:
    """Return a scan's shape, exponents, percentiles and flags under `model`, using the CPU.

    `subject` seeds the perturbation direction of `lambda_paper`. A scan without a measurable region
    gets only its `status` and `reason`.
    """
    import torch

    from gliomorph.autoencoder.network import load_autoencoder
    from gliomorph.autoencoder.trajectories import TumourEncoder
    from gliomorph.dynamics.ensemble import Ensemble
    from gliomorph.dynamics.scoring import score_states
    from gliomorph.imaging.preprocess import preprocess_scan
    from gliomorph.statistics.reference_cohort import compare_with_reference
    from gliomorph.statistics.subjects import join_exponents

    model = model if isinstance(model, SavedModel) else open_model(model)
    if "autoencoder" not in model.parts:
        raise InputError(
            f"The model in {model.directory} was made from masks alone. Use `score_mask`."
        )
    settings = model.settings
    loaded_scan = _load_scan(
        {"t1": t1, "t1ce": t1ce, "t2": t2, "flair": flair, "mask": mask}, labels, affine
    )
    row = {"subject": subject} | _measure_scan(loaded_scan, settings)
    if row["status"] != "included":
        return row
    volume, flags = preprocess_scan(loaded_scan, settings.preprocess)
    row |= serialise_flags([*deserialise_flags(row), *flags])
    network = load_autoencoder(model.get_part_path("autoencoder"), torch.device("cpu"))
    fits = []
    for part, steady in (("dynamics", True), ("paper_dynamics", False)):
        starts = TumourEncoder(network, volume, subject, settings, steady).encode_starts()[None]
        ensemble = Ensemble.from_file(model.get_part_path(part))
        fits.append(score_states(ensemble, starts, [subject], settings, not steady, steady))
    scores = join_exponents(*fits).dropna(axis=1).join(fits[0].filter(regex="^(exponent|growth)_"))
    scores = scores.assign(**{name: row[name] for name in ("lambda_direct", "lambda_direct_se")})
    [scored] = add_regime_columns(scores, settings.lyapunov, "averaged").to_dict("records")
    row |= {str(name): value for name, value in scored.items()}
    return row | compare_with_reference(
        row, loaded_scan.create_check_result(settings.preprocess.spacing_mm), model
    )
