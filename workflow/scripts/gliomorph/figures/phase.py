"""Figures in the DF-λ plane."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D

from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import (
    FigureContext,
    create_message_figure,
    get_marker_size,
    mark_panel_empty,
)
from gliomorph.statistics.regimes import DOMINANT_FRACTION, REGIMES, classify_regimes

SCATTER_OPTIONS: dict[str, Any] = {"edgecolors": "white", "lw": 0.3, "zorder": 3}


def _draw_phase_axes(axes: Axes, context: FigureContext) -> Artist:
    """Label `axes` with DF and λ, draw the metastable band, and return the band's artist."""
    axes.axhline(0, color=style.GREY, lw=0.6, ls="--", zorder=2)
    axes.set(xlabel=context.df_label, ylabel=context.lambda_label)
    label = f"metastable band, ±{context.band:g}"
    band = axes.axhspan(
        -context.band, context.band, color="black", alpha=0.1, lw=0, label=label, zorder=2
    )
    axes.use_sticky_edges = False
    return band


def _select_complete_rows(table: pd.DataFrame, context: FigureContext) -> pd.DataFrame:
    """Return the rows of `table` that have both DF and λ under the estimator of `context`."""
    return table.dropna(subset=[context.df_column, context.lambda_column])


def _format_regime_counts(context: FigureContext, table: pd.DataFrame) -> str:
    """Return the number of rows of `table` per regime, with a caveat if one regime dominates."""
    counts = pd.Series(classify_regimes(table[context.lambda_column], context.band)).value_counts()
    text = ", ".join(f"{counts.get(regime, 0)} {regime}" for regime in REGIMES)
    if len(table) > 1 and counts.max() > DOMINANT_FRACTION * len(table):
        return f"{text}: regimes do not tell these tumours apart"
    return text


def draw_fig4_phase_map(
    context: FigureContext, subjects: pd.DataFrame, reference: pd.DataFrame
) -> PanelFigure:
    """Return one DF-λ scatter plot per available exponent, coloured by volume."""
    patients = subjects[subjects["in_statistics"]]
    views = (
        [context.ode, context.direct]
        if patients[context.ode.lambda_column].notna().any()
        else [context.direct]
    )
    figure, panel_axes = create_panels(
        context.figure_settings, len(views), (90 if len(views) > 1 else 100, 76), min_width=65
    )
    volumes = patients["volume_ml"].astype(float) if len(patients) else pd.Series([1.0])
    norm = LogNorm(volumes.min() / 1.2, volumes.max() * 1.2)
    handles: dict[str, Artist] = {}
    for axes, panel_context in zip(panel_axes, views, strict=True):
        table, reference_rows = (
            _select_complete_rows(patients, panel_context),
            _select_complete_rows(reference, panel_context),
        )
        source = (
            "Measured on the masks"
            if panel_context.estimator == "direct"
            else "From the Neural ODE"
        )
        if table.empty:
            figure.set_panel_title(axes, source)
            mark_panel_empty(axes, f"no tumour has a {panel_context.lambda_label}")
            continue
        handles["band"] = _draw_phase_axes(axes, panel_context)
        if len(reference_rows):
            label = "the saved model's cohort"
            handles[label] = axes.scatter(
                reference_rows[panel_context.df_column],
                reference_rows[panel_context.lambda_column],
                9,
                style.SILVER,
                lw=0,
                label=label,
            )
        if panel_context.estimator == "direct":
            limits = table["lambda_direct_lower"], table["lambda_direct_upper"]
            axes.vlines(table[panel_context.df_column], *limits, color="#999999", lw=0.5)
            plot_options: dict[str, Any] = {"marker": "|", "ls": "", "ms": 8, "color": "#999999"}
            handles["bars"] = Line2D([], [], label="95% interval over twins", **plot_options)
        size = 1.4 * get_marker_size(len(table))
        axes.scatter(
            table[panel_context.df_column],
            table[panel_context.lambda_column],
            size,
            table["volume_ml"],
            norm=norm,
            **SCATTER_OPTIONS,
        )
        suffix = " (sets the regimes)" if len(views) > 1 and panel_context == context else ""
        figure.set_panel_title(
            axes, f"{source}{suffix}\n{_format_regime_counts(panel_context, table)}"
        )
    if not handles:
        return figure
    colour_bar = figure.colorbar(
        ScalarMappable(norm), ax=panel_axes, label="Volume (ml)", pad=0.02, aspect=30
    )
    style.set_log_axis(colour_bar.ax, "y", style.select_log_ticks(volumes.max() / volumes.min()))
    figure.legend_handles = list(handles.values())
    return figure


def draw_fig5_density(
    context: FigureContext, subjects: pd.DataFrame, phase_density: pd.DataFrame
) -> PanelFigure:
    """Return the kernel density of patients in the DF-λ plane, relative to its maximum."""
    figure, [axes] = create_panels(context.figure_settings, panel_size=(100, 72))
    if "note" in phase_density:
        axes.set(xlabel=context.df_label, ylabel=context.lambda_label)
        mark_panel_empty(axes, phase_density["note"].iloc[0])
        return figure
    grid = phase_density.pivot(index="lambda", columns="df", values="density")
    table, levels = (
        _select_complete_rows(subjects[subjects["in_statistics"]], context),
        np.linspace(0.1, 1, 10),
    )
    contours = axes.contourf(
        grid.columns, grid.index, grid / grid.to_numpy().max(), levels, cmap="YlOrRd"
    )
    figure.colorbar(contours, label="Relative density", pad=0.02, aspect=30)
    label, size = f"patients ({len(table)})", get_marker_size(len(table)) / 2
    points = axes.scatter(
        table[context.df_column],
        table[context.lambda_column],
        size,
        "black",
        label=label,
        **SCATTER_OPTIONS,
    )
    figure.legend_handles = [points, _draw_phase_axes(axes, context)]
    axes.margins(0.01)
    return figure


def draw_fig9_survival_map(context: FigureContext, patients: pd.DataFrame) -> PanelFigure:
    """Return the DF-λ scatter plot with one marker per survival category."""
    patients, limits = patients[patients["in_survival"]], context.settings.statistics
    context = context if patients[context.lambda_column].notna().any() else context.direct
    if (table := _select_complete_rows(patients, context)).empty:
        return create_message_figure(context, "no patient has DF, λ and a survival time")
    figure, [axes] = create_panels(context.figure_settings, panel_size=(100, 70))
    band = _draw_phase_axes(axes, context)
    short_months, long_months = f"{limits.short_months:g}", f"{limits.long_months:g}"
    category_styles: dict[str, tuple[str, dict[str, Any]]] = {
        "short": (
            f"died within {short_months} months",
            {"color": style.RED, "marker": "v", "lw": 0},
        ),
        "middle": (
            f"died at {short_months} to {long_months} months",
            {"color": "#999999", "lw": 0},
        ),
        "long": (
            f"lived {long_months} months or more",
            {"color": style.BLUE, "marker": "^", "lw": 0},
        ),
        "": (f"censored before {long_months} months", {"color": "black", "marker": "+", "lw": 0.6}),
    }
    for category, (label, plot_options) in category_styles.items():
        rows = table[table["survival_category"].map(lambda c: "" if pd.isna(c) else c) == category]
        size, label = 1.4 * get_marker_size(len(table)), f"{label} ({len(rows)})"
        figure.legend_handles.append(
            axes.scatter(
                rows[context.df_column],
                rows[context.lambda_column],
                size,
                label=label,
                zorder=3,
                **plot_options,
            )
        )
    figure.legend_handles.append(band)
    if missing_count := len(patients) - len(table):
        figure.note = (
            f"Not shown, for want of a {context.lambda_label}: {missing_count} of {len(patients)}."
        )
    return figure
