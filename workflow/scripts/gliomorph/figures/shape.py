"""Figures of the shape measures."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import capitalise_first
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import (
    FigureContext,
    create_message_figure,
    get_marker_size,
    mark_panel_empty,
    set_log_axis,
)
from gliomorph.statistics.reliability.repeatability import VERDICT_THRESHOLDS, classify_agreement

MAX_LEGEND_PATIENTS = 6
TEST_TITLES = {
    "contour": "Contour perturbed",
    "shift": "Mask shifted",
    "thick_slices": "Thick slices",
    "mask_2": "Second mask",
}
VERDICT_MARKERS = {
    "good": (style.BLUE, "o"),
    "moderate": (style.ORANGE, "s"),
    "fragile": (style.RED, "X"),
}


def draw_df_volume(
    context: FigureContext, shape: pd.DataFrame, ball_curve: pd.DataFrame
) -> PanelFigure:
    """Return DF and roughness against volume, with the values of a smooth ball."""
    figure, (df_axes, roughness_axes) = create_panels(
        context.figure_settings, 2, (90, 64), min_width=55
    )
    roughness_axes.sharex(df_axes)
    size, name = get_marker_size(len(shape)), f"scans ({shape[context.df_column].count()})"
    df_axes.scatter(
        shape["volume_ml"], shape[context.df_column], size, style.BLUE, lw=0, label=name, zorder=3
    )
    df_axes.plot(ball_curve["volume_ml"], ball_curve["df"], color=style.GREY, label="a smooth ball")
    roughness_axes.scatter(shape["volume_ml"], shape["roughness"], size, style.BLUE, lw=0, zorder=3)
    roughness_axes.axhline(0, color=style.GREY)
    for axes, measure in ((df_axes, context.df_label), (roughness_axes, "Roughness")):
        axes.set(xlabel="Volume (ml)", ylabel=measure)
        figure.set_panel_title(axes, f"{measure} against volume")
    set_log_axis(df_axes)
    figure.add_legend_handles(df_axes)
    return figure


def draw_visits(context: FigureContext, visits: pd.DataFrame) -> PanelFigure:
    """Return volume, DF and λ over time, with one line per patient."""
    if (
        not visits.dropna(subset=context.lambda_column)["patient"].duplicated().any()
    ):  # Later visits lack images.
        context = replace(context, estimator="direct")
    labels = {
        "volume_ml": "Volume (ml)",
        context.df_column: context.df_label,
        context.lambda_column: context.lambda_label,
    }
    figure, panel_axes = create_panels(context.figure_settings, len(labels), (60, 56))
    time_column = "day" if visits["day"].notna().all() else "visit"
    for axes, (column, name) in zip(panel_axes, labels.items(), strict=True):
        axes.set(
            xlabel="Day" if time_column == "day" else "Visit (days are not known)", ylabel=name
        )
        figure.set_panel_title(axes, "")
        if visits[column].isna().all():
            mark_panel_empty(axes, "no visit has a value")
            continue
        for (patient, rows), colour in zip(visits.groupby("patient"), cycle(style.PALETTE)):
            [line] = axes.plot(rows[time_column], rows[column], "o-", color=colour, ms=3, lw=0.9)
            line.set_label(f" {patient}")  # A label that starts with `_` would be hidden.
        axes.locator_params("x", integer=True, nbins=5)
    if context.figure_settings.show_ids and visits["patient"].nunique() <= MAX_LEGEND_PATIENTS:
        figure.add_legend_handles(panel_axes[0])
    return figure


def draw_repeatability(context: FigureContext, repeatability: pd.DataFrame) -> PanelFigure:
    """Return each measure's ICC and 95% interval, with one panel per perturbation test."""
    estimated = repeatability.dropna(subset="icc")
    if estimated.empty:
        return create_message_figure(context, repeatability["note"].iloc[0])
    measures = list(estimated["measure"].unique())
    tests = [test for test in TEST_TITLES if (estimated["test"] == test).any()]
    figure = PanelFigure(
        context.figure_settings, 180, 3.4 * len(measures) + 20, min_width=45 + 28 * len(tests)
    )
    panel_axes, figure.column_count = (
        figure.subplots(1, len(tests), squeeze=False)[0],
        len(tests) + 1,
    )
    for axes, test in zip(panel_axes, tests, strict=True):
        rows = estimated[estimated["test"] == test]
        y, icc = rows["measure"].map(measures.index), rows["icc"].clip(lower=0)
        axes.hlines(range(len(measures)), 0, 1, color="#EEEEEE", lw=0.5)
        axes.hlines(y, rows["lower"].clip(lower=0), rows["upper"].clip(lower=0), style.GREY, lw=0.8)
        previous_limit = np.inf
        for verdict, limit in VERDICT_THRESHOLDS.items():
            colour, marker = VERDICT_MARKERS[verdict]
            selected = rows["lower"].map(classify_agreement) == verdict
            name = f"{verdict}: " + (
                f"from {limit:g}" if limit > 0 else f"under {previous_limit:g}"
            )
            axes.plot(icc[selected], y[selected], marker, color=colour, mew=0, label=name)
            axes.axvline(max(limit, 0), color=style.SILVER, lw=0.6, ls="--", zorder=0)
            previous_limit = limit
        axes.set(xlim=(-0.04, 1.04), ylim=(len(measures) - 0.3, -0.7), xlabel="ICC", yticks=[])
        axes.set_xticks([0, 0.5, 0.75, 1], ["0", "0.5", "0.75", "1"])
        figure.set_panel_title(axes, f"{TEST_TITLES[test]}\nup to {rows['n'].max():.0f} patients")
    panel_axes[0].set_yticks(
        range(len(measures)), [capitalise_first(get_term_label(name)) for name in measures]
    )
    figure.add_legend_handles(panel_axes[0])
    figure.note = "Lines are 95% intervals, cut at 0. The lower limit sets the marker."
    return figure
