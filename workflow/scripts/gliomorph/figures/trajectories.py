"""Figures in the latent space."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import capitalise_first, replace_minus_signs
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import FigureContext, create_message_figure
from gliomorph.statistics.reliability.latent_correlations import (
    COMPONENTS,
    EXPONENTS,
    get_property_label,
)

TRAJECTORY_STYLES: dict[str, dict[str, Any]] = {
    "encoded frames": {"marker": ".", "ls": ":", "ms": 3, "lw": 0.5},
    "the ODE's path": {"lw": 1.2},
    "start": {"marker": "o", "ls": ""},
    "end": {"marker": "x", "ls": "", "ms": 5, "mew": 1.3},
}


def _select_representatives(context: FigureContext, table: pd.DataFrame) -> dict[str, Any]:
    """Return up to three rows of `table`, by label.

    They are the median λ of each regime if all three occur, else the lowest, median and highest λ.
    """
    table = table.dropna(subset=context.lambda_column).sort_values(context.lambda_column)
    if table["regime"].nunique() == 3:
        return {
            f"median of the {regime}": rows.iloc[len(rows) // 2]
            for regime, rows in table.groupby("regime")
        }
    labels_by_index = {len(table) // 2: "median", len(table) - 1: "highest", 0: "lowest"}
    return {
        labels_by_index[index]: table.iloc[index] for index in sorted(labels_by_index) if len(table)
    }


def draw_trajectory(axes: Any, rows: pd.DataFrame, columns: list[str], colour: str) -> None:
    """Draw one scan's encoded and simulated `rows` in the principal component `columns`."""
    encoded, simulated = (
        rows[rows["kind"] == kind][columns].to_numpy() for kind in ("encoded", "simulated")
    )
    parts = encoded, simulated, simulated[:1], simulated[-1:]
    for points, plot_options in zip(parts, TRAJECTORY_STYLES.values(), strict=True):
        axes.plot(*points.T, color=colour, **plot_options)


def create_trajectory_handles(colour: str) -> list[Artist]:
    """Return legend handles for the four elements that `draw_trajectory` draws."""
    return [
        Line2D([], [], color=colour, label=name, **plot_options)
        for name, plot_options in TRAJECTORY_STYLES.items()
    ]


def draw_fig3_trajectories(
    context: FigureContext,
    subjects: pd.DataFrame,
    pca_trajectories: pd.DataFrame,
    pca_variance: pd.DataFrame,
) -> PanelFigure:
    """Return three representative latent trajectories in two and three principal components."""
    representatives = _select_representatives(
        context, subjects[subjects["subject"].isin(pca_trajectories["subject"])]
    )
    if not representatives:
        return create_message_figure(context, f"no encoded tumour has a {context.lambda_label}")
    figure, (axes_2d, axes_3d) = create_panels(
        context.figure_settings, 2, (90, 74), min_width=65, indices_3d=[1]
    )
    for (description, row), colour in zip(representatives.items(), style.PALETTE, strict=False):
        rows = pca_trajectories[pca_trajectories["subject"] == row["subject"]]
        draw_trajectory(axes_2d, rows, ["pc1", "pc2"], colour)
        draw_trajectory(axes_3d, rows, ["pc1", "pc2", "pc3"], colour)
        name = (
            f"{context.format_subject(row['subject'], description)}: {context.lambda_label} = "
            f"{row[context.lambda_column]:.3f}"
        )
        figure.legend_handles.append(
            Line2D([], [], color=colour, lw=3, label=f"{name}, {row['regime']}")
        )
    variances = enumerate(pca_variance["explained"], start=1)
    x, y, z = (f"Component {number} ({fraction:.0%})" for number, fraction in variances)
    axes_2d.set(xlabel=x, ylabel=y)
    axes_3d.set(xlabel=x, ylabel=y, zlabel=z)
    axes_3d.locator_params(nbins=4)
    axes_3d.set_box_aspect(None, zoom=0.85)
    axes_3d.set_anchor("W")  # The layout reserves no space for the z label.
    figure.set_panel_title(axes_2d, "Two latent components (variance explained)")
    figure.set_panel_title(axes_3d, "Three components")
    figure.legend_handles += create_trajectory_handles(style.GREY)
    figure.note = "The paths follow simulated growth, not the passing of real time."
    return figure


def draw_tracking(context: FigureContext, tracking: pd.DataFrame) -> PanelFigure:
    """Return a heatmap of rank correlations between latent quantities and tumour properties."""
    if tracking["rho"].isna().all():
        return create_message_figure(context, tracking["note"].iloc[0])
    names = {name: f"component {name[-1]}" for name in COMPONENTS}
    names |= {name: get_term_label(name) for name in EXPONENTS}
    table = tracking.pivot(index="property", columns="quantity", values="rho")
    table = table.reindex(index=tracking["property"].unique(), columns=list(names))
    figure = PanelFigure(context.figure_settings, 130, 4.4 * len(table) + 24, min_width=110)
    axes, values = figure.subplots(), table.to_numpy(float)
    heatmap = axes.pcolormesh(values, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", lw=0.5)
    figure.colorbar(heatmap, label="Rank correlation", shrink=0.6, ticks=[-1, -0.5, 0, 0.5, 1])
    for (row, column), value in np.ndenumerate(values):
        text = "n/a" if np.isnan(value) else replace_minus_signs(f"{value:.2f}")
        plot_options: dict[str, Any] = {
            "color": "white" if abs(value) > 0.65 else "black",
            "size": "small",
        }
        axes.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", in_layout=False, **plot_options
        )
    tick_options: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(
        np.arange(len(names)) + 0.5, map(capitalise_first, names.values()), **tick_options
    )
    axes.set_yticks(
        np.arange(len(table)) + 0.5,
        [capitalise_first(get_property_label(property_name)) for property_name in table.index],
    )
    axes.set(ylim=(len(table), 0), frame_on=False)
    axes.tick_params(length=0)
    count = tracking["n"].max()
    figure.note = (
        f"Up to {count:.0f} patients. With that many, chance alone can give "
        f"about ±{min(1.96 / np.sqrt(count - 1), 1):.2f}."
    )
    return figure
