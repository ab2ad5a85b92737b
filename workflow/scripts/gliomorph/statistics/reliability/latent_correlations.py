"""Correlations of latent components and exponents with size, shape, position and intensity."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gliomorph.cohort.scan import CHANNELS
from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import get_term_label
from gliomorph.core.regions import Region
from gliomorph.imaging.volume import Volume
from gliomorph.statistics.estimates import (
    REASON_COLUMN,
    Estimate,
    describe_not_estimable,
    estimate_pearson_r,
    select_complete_cases,
)

COLUMNS = ("quantity", "property", "rho", "n", "p", "note", REASON_COLUMN)
COMPONENTS = ("pc1", "pc2", "pc3")
EXPONENTS = ("lambda", "lambda_direct", "lambda_paper", "lambda_max", "mean_divergence")
SHAPE_COLUMNS = ("volume_ml", "df", "roughness", "sphericity", "elongation", "enhancing_fraction")
POSITION_LABELS = {
    "position_x": "position, left to right",
    "position_y": "position, back to front",
    "position_z": "position, bottom to top",
}
INTENSITY_LABELS = {
    f"brightness_{channel}": f"brightness in {name}"
    for channel, name in zip(CHANNELS, ("T1", "T1ce", "T2", "FLAIR"), strict=True)
}


def get_property_label(name: str) -> str:
    """Return the display label of a value in the table's `property` column."""
    return (POSITION_LABELS | INTENSITY_LABELS).get(name) or get_term_label(name)


def compute_mean_intensities(volume: Volume, region: Region) -> Array:
    """Return each channel's mean z-score in `region` of the preprocessed `volume`."""
    mask = extract_region_mask(volume.tissue, region)
    return volume.voxels[mask[volume.brain]].sum(axis=0, dtype=float) / mask.sum()


def _estimate_spearman_rho(x: pd.Series, y: pd.Series) -> Estimate:
    """Return Spearman's `rho` of the complete pairs of `x` and `y`, with `n` and `p`."""
    ranks = pd.DataFrame(select_complete_cases(x, y, min_count=3).T).rank()
    estimate = estimate_pearson_r(ranks[0], ranks[1])
    return {"rho": estimate.pop("value")} | estimate


def build_latent_correlation_table(
    subjects: pd.DataFrame,
    stack: Mapping[str, Array],
    paths: pd.DataFrame,
    intensities: Sequence[Array],
) -> pd.DataFrame:
    """Return rank correlations over one scan per patient, with the latents of frame 0.

    `intensities` has one `compute_mean_intensities` result per subject of `stack`.
    """
    if not intensities:
        return pd.DataFrame([describe_not_estimable("no tumour was encoded")], columns=COLUMNS)
    latents = [f"z{number}" for number in range(1, stack["latents"].shape[-1] + 1)]
    values = np.hstack([stack["latents"][:, 0], stack["position"], np.stack(intensities)])
    encoded = pd.DataFrame(
        values, stack["subject"], [*latents, *POSITION_LABELS, *INTENSITY_LABELS]
    )
    first_frames = paths[(paths["kind"] == "encoded") & (paths["frame"] == 0)].set_index("subject")
    table = subjects[subjects["in_statistics"]].set_index("subject")[[*SHAPE_COLUMNS, *EXPONENTS]]
    table, rows = table.join([encoded, first_frames[list(COMPONENTS)]]), []
    for quantity in (*COMPONENTS, *EXPONENTS, *latents):
        for name in (*SHAPE_COLUMNS, *POSITION_LABELS, *INTENSITY_LABELS):
            try:
                estimate = _estimate_spearman_rho(table[quantity], table[name])
            except NotEstimable as reason:
                estimate = describe_not_estimable(reason)
            rows.append({"quantity": quantity, "property": name} | estimate)
    return pd.DataFrame(rows, columns=COLUMNS)
