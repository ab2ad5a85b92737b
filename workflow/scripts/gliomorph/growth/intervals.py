"""Growth rates and outline scores for each pair of consecutive visits."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gliomorph.cohort.scan import Scan
from gliomorph.growth.forecast import score_outlines
from gliomorph.growth.model import GrowthModel
from gliomorph.growth.rates import RateStatus, estimate_growth_rates
from gliomorph.growth.scans import FitStatus, GrowthScan, Row, parse_model
from gliomorph.growth.visit_alignment import resample_labels
from gliomorph.settings import Settings

SCORE_COLUMNS = (
    *(f"dice_{r}_{m}" for r in ("core", "whole") for m in ("model", "last_mask", "dilation")),
    *("core_coverage_model", "core_coverage_margin"),
)
RATE_COLUMNS = ("diffusion_mm2_per_day", "proliferation_per_day", "front_speed_mm_per_day")
INTERVAL_COLUMNS = (
    *("patient", "previous_subject", "subject", "interval_days", *RATE_COLUMNS, "rate_status"),
    *(*SCORE_COLUMNS, "outline_status"),
)


def align_raw_visits(interval: Row, raw_subjects: Collection[str]) -> Row:
    """Return `interval` with an alignment that holds for the masks that the growth model reads.

    A raw scan's mask is read on the atlas grid, where the transform between the original files does
    not apply. Two such masks share that grid, and one alone is not aligned with the other visit.
    """
    raw_count = sum(interval[name] in raw_subjects for name in ("previous_subject", "subject"))
    if not raw_count:
        return interval
    identity = " ".join(map(str, np.eye(4).ravel()))
    return interval | {"is_aligned": raw_count == 2, "transform": identity}


def compare_visits(
    model: GrowthModel, earlier: GrowthScan, later: GrowthScan, interval: Mapping[Any, Any]
) -> Row:
    """Return the rates and outline scores of an interval without surgery.

    `interval` has `interval_days`, and `is_aligned` and `transform` of `visit_alignment.tsv`.
    """
    tumour, days = earlier.build_tumour(), interval["interval_days"]
    row: Row = {"rate_status": RateStatus.DAYS_UNKNOWN.value, "outline_status": "not_aligned"}
    if days > 0:
        rates = estimate_growth_rates(model, tumour, later.build_tumour().volumes_mm3, days)
        values = rates.diffusion_mm2_per_day, rates.proliferation_per_day
        row |= dict(zip(RATE_COLUMNS, (*values, 2 * np.sqrt(np.prod(values))), strict=True))
        row["rate_status"] = rates.status.value
    if interval["is_aligned"]:
        transform = np.array(interval["transform"].split(), float).reshape(4, 4)
        codes = resample_labels(later.labels, earlier.labels, np.linalg.inv(transform))
        scores = score_outlines(model, tumour, earlier.replace_codes(codes).build_tumour())
        row |= {f"{score.metric}_{score.method}": score.value for score in scores}
        row["outline_status"] = "scored" if scores else "no_tumour"
    return row


def assess_interval(
    interval: Mapping[Any, Any],
    records: Mapping[str, Row],
    sources: Mapping[str, tuple[Scan, bool]],
    settings: Settings,
) -> Row:
    """Return `compare_visits` for `interval`, or the status that rules it out.

    `records` has each subject's result of `fit_scan`, and `sources` its first two arguments.
    """
    subjects = interval["previous_subject"], interval["subject"]
    model, status = parse_model(records[subjects[0]]), "no_model"
    if interval["surgery"] != "no":
        status = "surgery" if interval["surgery"] == "yes" else "possible_surgery"
    elif records[subjects[1]]["status"] in (FitStatus.INVALID_SCAN, FitStatus.TISSUE_NOT_LABELLED):
        status = records[subjects[1]]["status"]
    elif model:
        earlier, later = (GrowthScan.from_scan(*sources[name], settings) for name in subjects)
        return compare_visits(model, earlier, later, interval)
    return {"rate_status": status, "outline_status": status}
