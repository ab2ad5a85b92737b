"""The external validation figure of a saved model's Cox models."""

import re
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import capitalise_first, format_estimate
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, wrap_text
from gliomorph.figures.style import FigureContext, create_message_figure
from gliomorph.figures.survival import (
    CURVES_NOTE,
    GROUP_STYLES,
    draw_survival_curves,
    format_group_label,
    format_hazard_ratio,
)
from gliomorph.statistics.survival.kaplan_meier import compute_survival_curve
from gliomorph.statistics.survival.risk_models import REFERENCE_MODEL

GROUPS = ("low", "high")


def _format_terms(row: Any) -> str:
    """Return the labels of the model terms in `row`, joined by plus signs."""
    return " + ".join(map(get_term_label, row["terms"].split(" + ")))


def _draw_concordance(axes: Axes, rows: pd.DataFrame, character_count: float) -> None:
    """Draw the concordance and 95% interval of each model in `rows`, one per line."""
    names, value_labels = [], []
    for y, (_, row) in enumerate(rows.iterrows()):
        colour = style.GREY if row["model"] == REFERENCE_MODEL else style.BLUE
        axes.plot([row["lower"], row["upper"]], [y, y], color=colour)
        axes.plot(row["value"], y, "s", color=colour)
        outcome = "" if row["outcome"] == "survival" else f" ({row['outcome']})"
        names.append(
            wrap_text(capitalise_first(_format_terms(row)) + outcome, 0.4 * character_count)
        )
        value_labels.append(f"{format_estimate(row)}, {row['events']:.0f}/{row['n']:.0f}")
    axes.axvline(0.5, color=style.GREY, lw=0.6, ls="--")
    axes.set_xlabel("Concordance (0.5 is chance)")
    for label_axes, labels in ((axes, names), (axes.twinx(), value_labels)):
        label_axes.set(yticks=range(len(rows)), yticklabels=labels, ylim=(len(rows) - 0.4, -0.6))
        label_axes.tick_params("y", length=0)
        label_axes.spines["left"].set_visible(False)


def _list_calibration_months(results: pd.DataFrame) -> list[str]:
    """Return the times at which `results`, indexed by statistic, has an observed survival."""
    statistics = results.dropna(subset="value").index
    matches = (re.fullmatch(r"observed_(\d+)_months", name) for name in statistics)
    return [match[1] for match in matches if match]


def _draw_calibration(axes: Axes, results: pd.DataFrame, month: str) -> None:
    """Draw observed against predicted survival of both risk groups at `month`."""
    for group, (colour, _, _), marker in zip(GROUPS, GROUP_STYLES, "o^", strict=True):
        observed, predicted = (
            results.loc[f"{group}_risk_{kind}_{month}_months"] for kind in ("observed", "predicted")
        )
        x, y = predicted["value"], observed["value"]
        axes.plot([x, x], [observed["lower"], observed["upper"]], color=colour, lw=0.8)
        axes.plot(x, y, marker, color=colour, label=f"{group.capitalize()} risk")
    axes.plot([0, 1], [0, 1], color=style.SILVER, lw=0.7, zorder=0)
    axes.set(xlabel="Predicted survival", xlim=(0, 1.03), ylim=(0, 1.03))


def draw_validation(
    context: FigureContext, validation: pd.DataFrame, validation_subjects: pd.DataFrame
) -> PanelFigure:
    """Return all models' concordance, and one model's risk groups and calibration."""
    concordance = validation[validation["statistic"] == "concordance"]
    if (estimated := concordance.dropna(subset="value")).empty:
        return create_message_figure(
            context, (concordance if len(concordance) else validation)["note"].iloc[0]
        )
    term_sets = estimated["terms"].map(lambda terms: sorted(terms.split(" + "))).map(tuple)
    estimated = estimated[~estimated.assign(terms=term_sets).duplicated(["outcome", "terms"])]
    # Use the first model with a measure: selecting the best one would bias the result.
    main_model = pd.concat([estimated[estimated["model"] != REFERENCE_MODEL], estimated]).iloc[0]
    results, patients = (
        table[(table["outcome"] == main_model["outcome"]) & (table["model"] == main_model["model"])]
        for table in (validation, validation_subjects)
    )
    results, patients = results.set_index("statistic"), patients[patients["left_out"].isna()]
    months = _list_calibration_months(results)
    heights = (6 * len(estimated) + 16, 76, *([48] if months else []))
    figure = PanelFigure(context.figure_settings, 180, sum(heights), min_width=140)
    rows: Any = figure.subfigures(len(heights), height_ratios=heights)
    concordance_axes, curve_axes = rows[0].subplots(), rows[1].subplots()
    _draw_concordance(concordance_axes, estimated, figure.count_characters(figure.width_mm))
    figure.set_panel_title(concordance_axes, "Concordance (95% CI), events/patients")
    groups = {
        format_group_label(
            f"{name} risk", results.loc[f"{name}_risk_median_days"]
        ): compute_survival_curve(group).reset_index()
        for name in GROUPS
        if len(group := patients[patients["risk_group"] == name])
    }
    draw_survival_curves(curve_axes, groups, main_model["outcome"])
    ratio = format_hazard_ratio(results.loc["high_risk_hazard_ratio"])
    figure.set_panel_title(curve_axes, f"Groups at the saved model's cut-point\n{ratio}")
    if months:
        figure.column_count = len(months)
        panels = rows[2].subplots(1, len(months), sharey=True, squeeze=False)[0]
        for axes, month in zip(panels, months, strict=True):
            _draw_calibration(axes, results, month)
            figure.set_panel_title(axes, f"{month} months")
        panels[0].set_ylabel("Observed survival")
        figure.add_legend_handles(panels[0])
    slope = results.loc["calibration_slope"]
    has_value = pd.notna(slope["value"])
    text = format_estimate(slope) if has_value else slope["note"]
    excluded = results.loc["left_out"]
    figure.note = (
        f"Nothing was refitted. From B on, the model is that of {_format_terms(main_model)}. "
        f"Calibration slope: {text}. {CURVES_NOTE}"
    )
    if (pooled := results.loc["pooled_baseline"])["value"] > 0:
        figure.note += f"\nCalibration is approximate: {pooled['note']}."
    if excluded["value"]:
        figure.note += f"\nLeft out of that model: {excluded['note']}."
    return figure
