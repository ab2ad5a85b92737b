"""The figure of volumes over time and of forecast errors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gliomorph.figures.layout import PAGE_WIDTH_MM, PanelFigure
from gliomorph.figures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    SILVER,
    SKY,
    FigureContext,
    mark_panel_empty,
)
from gliomorph.statistics.follow_up.response import RESPONSE_CLASSES

MAX_EXAMPLES = 6
RESPONSE_MARKERS = dict(
    zip(RESPONSE_CLASSES, ((RED, "^"), (BLUE, "o"), (GREEN, "v"), (GREEN, "D")), strict=True)
)
METHODS = {
    "last_value": ("Last value", GREY),
    "linear": ("Linear model", SKY),
    "neural_ode": ("Volume forecaster", ORANGE),
}
UNCLASSIFIED_MARKER: dict[str, Any] = {"color": GREY, "marker": "o", "mfc": "white", "ms": 3.5}
NADIR_MARKER: dict[str, Any] = {"color": "black", "marker": "o", "mfc": "none", "ms": 9, "mew": 0.6}


def _select_example_patients(visits: pd.DataFrame) -> list[str]:
    """Return up to `MAX_EXAMPLES` patient IDs from the third of patients with most `visits`.

    They are evenly spaced by mean volume, so the selection does not depend on the outcome.
    """
    summary = visits.groupby("patient")["volume_ml"].agg(["count", "mean"]).query("count > 1")
    candidates = summary.nlargest(max(MAX_EXAMPLES, len(summary) // 3), "count").sort_values("mean")
    example_count = min(MAX_EXAMPLES, len(candidates))
    return list(
        candidates.index[
            ((np.arange(example_count) + 0.5) * len(candidates) / max(example_count, 1)).astype(int)
        ]
    )


def _draw_patient_volumes(axes: Axes, visits: pd.DataFrame, forecast: Any) -> None:
    """Draw one patient's `visits` and `forecast` row. The line is split at each surgery."""
    time_column = "day" if visits["day"].notna().all() else "visit"
    for _, segment in visits.groupby((visits["surgery"] != "no").cumsum()):
        segment = segment.dropna(subset="volume_ml")
        axes.plot(segment[time_column], segment["volume_ml"], color=GREY, lw=0.9)
        if len(segment) > 1:
            nadir = segment.nsmallest(1, "volume_ml")
            axes.plot(nadir[time_column], nadir["volume_ml"], **NADIR_MARKER)
    midpoints = visits[time_column].rolling(2).mean()
    for surgery, line_style in (("yes", "-"), ("possible", ":")):
        for midpoint in midpoints[visits["surgery"] == surgery]:
            axes.axvline(midpoint, color=SILVER, ls=line_style, lw=1, zorder=0)
    unclassified = visits[visits["response"].isna()]
    axes.plot(unclassified[time_column], unclassified["volume_ml"], ls="", **UNCLASSIFIED_MARKER)
    for name, (colour, marker) in RESPONSE_MARKERS.items():
        rows = visits[visits["response"] == name]
        axes.plot(rows[time_column], rows["volume_ml"], marker, color=colour, ms=4)
    if time_column == "day" and pd.notna(forecast["forecast_ml"]):
        day, volume = forecast["day"], forecast["forecast_ml"]
        axes.plot([forecast["last_day"], day], [forecast["last_ml"], volume], "k--", lw=0.8)
        axes.plot([day, day], forecast[["low_ml", "high_ml"]], "k_-", lw=1, ms=5)
        axes.plot(day, volume, "k*", ms=6)
    # log1p is linear below 1 ml, so the axis can show zero.
    axes.set_yscale("function", functions=(lambda ml: np.log1p(np.maximum(ml, -0.9)), np.expm1))
    axes.set_xlabel("Day" if time_column == "day" else "Visit (days are not known)")
    axes.locator_params("x", integer=True, nbins=4)


def _draw_example_patients(
    figure: PanelFigure,
    subplot_spec: Any,
    context: FigureContext,
    visits: pd.DataFrame,
    forecast: pd.DataFrame,
    region: str,
) -> None:
    """Draw one panel of `region` volumes per example patient within `subplot_spec`."""
    patients = _select_example_patients(visits)
    count = max(len(patients), 1)
    grid = subplot_spec.subgridspec(-(-count // 3), min(count, 3)).subplots(
        sharey=True, squeeze=False
    )
    figure.set_panel_title(grid[0, 0], "Example patients")
    if not patients:
        mark_panel_empty(grid[0, 0], f"no patient has two {region} volumes")
        return
    patient_forecasts = forecast.set_index("patient").loc[patients]
    for axes, patient in zip(grid.flat, patients, strict=False):
        _draw_patient_volumes(
            axes, visits[visits["patient"] == patient], patient_forecasts.loc[patient]
        )
        axes.text(
            1, 1, context.format_subject(patient), ha="right", va="top", transform=axes.transAxes
        )
    for axes in grid.flat[len(patients) :]:
        axes.remove()
    volumes = visits["volume_ml"][visits["patient"].isin(patients)]
    upper_limit = 2 * np.nanmax([1, *volumes])  # A wide forecast interval must not set the scale.
    ticks = [tick for tick in (0, 1, 3, 10, 30, 100, 300, 1000) if tick <= upper_limit]
    for axes in grid[:, 0]:
        axes.set(
            yticks=ticks,
            ylim=(np.expm1(-0.07 * np.log1p(upper_limit)), upper_limit),
            ylabel=f"{region.capitalize()} (ml)",
        )
    markers = {
        name.capitalize(): {"color": c, "marker": m, "ms": 4}
        for name, (c, m) in RESPONSE_MARKERS.items()
    }
    markers |= {"No class": UNCLASSIFIED_MARKER, "Nadir": NADIR_MARKER}
    lines: dict[str, dict[str, Any]] = {
        label: {"ls": "", **plot_options} for label, plot_options in markers.items()
    }
    lines["Surgery"] = {"color": SILVER}
    if (visits["surgery"] == "possible").any():
        lines["Possible surgery"] = {"color": SILVER, "ls": ":"}
    lines["Forecast, 90% interval"] = {"color": "black", "ls": "--", "marker": "*", "lw": 0.8}
    figure.legend_handles += [
        Line2D([], [], label=label, **plot_options) for label, plot_options in lines.items()
    ]


def _draw_forecast_errors(axes: Axes, errors: pd.DataFrame) -> None:
    """Draw one bar per forecast method for each region, which is a row of `errors`."""
    fitted = [name for name in METHODS if errors[f"error_{name}"].notna().any()]
    for index, name in enumerate(fitted):
        label, colour = METHODS[name]
        y = np.arange(len(errors)) + 0.29 * (index - (len(fitted) - 1) / 2)
        bars = axes.barh(y, errors[f"error_{name}"], 0.26, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.margins(x=0.12)
    axes.set_xlabel("Mean absolute error of log(1 + ml)")


def _draw_interval_coverage(axes: Axes, percentages: pd.DataFrame) -> None:
    """Draw each region's observed coverage of the 90% intervals, with its 95% interval."""
    rows = np.arange(len(percentages))
    axes.axvline(90, color=SILVER, lw=0.7, zorder=0)
    axes.hlines(rows, percentages["lower"], percentages["upper"], color="black", lw=1)
    axes.plot(percentages["value"], rows, "ko")
    axes.set_xlabel("Visits within their 90% interval (%)")
    axes.set_xlim(np.nanmin([78, *(percentages.to_numpy().ravel() - 2)]), 101)


def _draw_held_out_panels(
    figure: PanelFigure, subplot_spec: Any, summary: pd.DataFrame, regions: list[str]
) -> None:
    """Draw the held-out error and the interval coverage of `regions` within `subplot_spec`."""
    error_axes, coverage_axes = subplot_spec.subgridspec(1, 2, width_ratios=(3, 2)).subplots()
    errors = summary.pivot(index="group", columns="statistic", values="value").reindex(regions)
    coverage = summary[summary["statistic"] == "coverage"].set_index("group").reindex(regions)
    percentages = 100 * coverage[["lower", "value", "upper"]].astype(float)
    for axes, title, draw_panel, values in (
        (error_axes, "Error on held-out patients", _draw_forecast_errors, errors),
        (coverage_axes, "Coverage", _draw_interval_coverage, percentages),
    ):
        figure.set_panel_title(axes, title)
        if not values.notna().to_numpy().any():
            mark_panel_empty(axes, "too few visits")
            continue
        draw_panel(axes, values)
        axes.set_yticks(range(len(regions)), [name.capitalize() for name in regions])
        axes.set_ylim(len(regions) - 0.5, -0.5)
    figure.add_legend_handles(error_axes)


def draw_follow_up(
    context: FigureContext,
    follow_up: pd.DataFrame,
    forecast: pd.DataFrame,
    follow_up_summary: pd.DataFrame,
) -> PanelFigure:
    """Return example patients' volumes over time, above the forecast's held-out evaluation."""
    summary = follow_up_summary
    region = context.get_result(summary, "classified")["note"]
    visits = follow_up[follow_up["region"] == region]
    regions = list(summary.query("statistic == 'error_last_value' and value >= 0")["group"])
    has_held_out_patients = bool(regions) and visits["patient"].nunique() > 1
    heights = [80 if len(_select_example_patients(visits)) > 3 else 50]
    heights += [18 + 10 * len(regions)] if has_held_out_patients else []
    figure = PanelFigure(context.figure_settings, PAGE_WIDTH_MM, sum(heights), min_width=120)
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    _draw_example_patients(
        figure, grid[0], context, visits, forecast[forecast["region"] == region], region
    )
    if has_held_out_patients:
        _draw_held_out_panels(figure, grid[1], summary, regions)
        figure.note = (
            "(B) Error in forecasting the next visit of held-out patients. (C) How often their 90% "
            "intervals held the observed volume, with 95% intervals from resampling patients."
        )
    else:
        figure.note = "The forecast could not be tested: there are too few patients to hold out."
    return figure
