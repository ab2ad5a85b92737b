"""The growth model on the report and the patient pages."""

from collections.abc import Iterator

import pandas as pd

from gliomorph.core.text_format import format_count, format_estimate, format_fixed, format_number
from gliomorph.report.blocks import Block, Method, ReportTable, Section, build_table
from gliomorph.report.study_results import StudyResults

METRIC_LABELS = {
    "dice_core": "Dice of the core",
    "dice_whole": "Dice of the whole tumour",
    "core_coverage": "Coverage of the later core",
}
METHOD_LABELS = {
    "model": "growth model",
    "last_mask": "last mask",
    "dilation": "uniform dilation",
    "margin": "15 mm margin",
}
MIN_SUMMARY_PATIENTS = 10
SRI24_REFERENCE = (
    "Rohlfing T, Zahr NM, Sullivan EV, Pfefferbaum A. The SRI24 multichannel atlas of normal adult "
    "human brain structure. Hum Brain Mapp 2010;31:798–819."
)


def _describe_fits(summary: pd.DataFrame) -> Iterator[str]:
    values, counts = summary["value"], summary["n"].fillna(0)
    if not counts["dice_core_mean"]:
        yield "The growth model could be fitted to no scan."
        return
    yield (
        f"The growth model fits the core and the whole tumour with a mean Dice of "
        f"{values['dice_core_mean']:.2f} and {values['dice_whole_mean']:.2f} in "
        f"{format_count(counts['dice_core_mean'], 'patient')}, which is a fit and not a prediction."
    )
    if counts["infiltration_length_mm_mean"]:
        yield f"The mean infiltration length is {values['infiltration_length_mm_mean']:.1f} mm."
    if counts[name := "log_length_explained_by_volumes"] >= MIN_SUMMARY_PATIENTS:
        yield f"The core and whole volumes explain {values[name]:.0%} of its logarithm."


def _describe_exclusions(models: pd.DataFrame) -> Iterator[str]:
    for note, count in models["note"][models["status"] != "fitted"].value_counts().items():
        yield f"No infiltration length for {format_count(count, 'scan')}: {note}."
    if count := (models["anatomy"][models["status"] == "fitted"] == "uniform").sum():
        yield (
            f"For {format_count(count, 'scan')} the model used uniform tissue without the atlas. "
            "Such lengths are shorter than those fitted in atlas space."
        )


def _describe_intervals(intervals: pd.DataFrame, outlines: pd.DataFrame) -> Iterator[str]:
    estimated_count = (intervals["rate_status"] == "estimated").sum()
    yield (
        f"Diffusion and proliferation are identified in {estimated_count} of "
        f"{format_count(len(intervals), 'interval')} between visits."
    )
    if winning := list(dict.fromkeys(outlines["metric"][outlines["preferred"] == "model"])):
        labels = "; ".join(METRIC_LABELS[metric] for metric in winning)
        yield f"At the next visit, the model's outline beats every baseline in: {labels}."
    elif outlines["n"].any():
        yield "The model's outline of the next visit is not shown to beat the simple baselines."


def _build_outline_table(outlines: pd.DataFrame) -> ReportTable:
    rows = [
        {
            "Score": METRIC_LABELS[row["metric"]],
            "Baseline": METHOD_LABELS[row["baseline"]],
            "Model's mean": format_fixed(row["model_mean"]),
            "Baseline's mean": format_fixed(row["baseline_mean"]),
            "Gain (95% interval)": format_estimate(row, "gain") if pd.notna(row["gain"]) else "",
            "Patients": str(row["n"]),
            "Preferred": METHOD_LABELS[row["preferred"]],
        }
        for row in outlines[outlines["n"] > 0].to_dict("records")
    ]
    note = "The model and the dilation are given the later volume, so only their shape is scored."
    return build_table("growth-outlines", "Outlines of the next visit", rows, note)


def build_section(study: StudyResults) -> Section | None:
    """Return the fits, rates and outline scores, if the growth model is part of the run."""
    if "growth_summary" not in study.tables:
        return None
    models, tables = study.tables["growth_model"], []
    headline, *paragraphs = _describe_fits(study.tables["growth_summary"].set_index("statistic"))
    paragraphs += _describe_exclusions(models)
    if (outlines := study.tables.get("growth_outlines")) is not None:
        paragraphs += _describe_intervals(study.tables["growth_intervals"], outlines)
        tables.append(_build_outline_table(outlines))
    uses_atlas = (models["anatomy"] == "atlas").any()
    tissue = (
        "Diffusion followed the SRI24 atlas, ten times faster in white than in grey matter."
        if uses_atlas
        else "Diffusion was uniform."
    )
    method = Method(
        "A Fisher–KPP model with up to eight seeds was fitted to each scan by maximising the soft "
        "Dice of cell densities above 0.65 with the core and above 0.25 with the whole tumour. "
        f"The infiltration length is √(D/ρ). {tissue}",
        [SRI24_REFERENCE] if uses_atlas else [],
    )
    return Section(
        "growth", "Growth model", headline, paragraphs=paragraphs, tables=tables, methods=[method]
    )


def build_scan_block(study: StudyResults, subject: str) -> Block | None:
    """Return the scan's infiltration length, and the rates since the previous visit."""
    if not (rows := study.group_rows("growth_model", "subject").get(subject)):
        return None
    [row] = rows
    text = f"No infiltration length: {row['note']}."
    if row["status"] == "fitted":
        text = (
            f"Infiltration length {row['infiltration_length_mm']:.1f} mm (Dice "
            f"{row['dice_core']:.2f} with the core, {row['dice_whole']:.2f} with the whole tumour)."
            " It depends strongly on how the contours were drawn."
        )
    for interval in study.group_rows("growth_intervals", "subject").get(subject, ()):
        if interval["rate_status"] == "estimated":
            text += (
                f" Since the last visit: D {format_number(interval['diffusion_mm2_per_day'], 2)}"
                f" mm²/day, ρ {format_number(interval['proliferation_per_day'], 2)}/day."
            )
    return Block("Growth model", [text])
