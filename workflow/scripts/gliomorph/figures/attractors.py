"""The Neural ODE's vector field and its fixed points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gliomorph.cohort.scan import encode_file_stem
from gliomorph.cohort.tissue import TISSUES
from gliomorph.core.arrays import Array, extract_cube
from gliomorph.figures import slices, style
from gliomorph.figures.layout import PanelFigure
from gliomorph.figures.style import FigureContext

TISSUE_COLOURS = {"enhancing": style.ORANGE, "necrosis": style.BLUE, "oedema": style.PALE}
MARKERS = {"attractor": "*", "saddle": "X", "repeller": "o", "slow": "D"}
PENALTY_TITLES = {"squared_trace": "The paper's penalty", "contraction": "The contraction penalty"}
YELLOW = "#F0E442"
MAX_ATTRACTORS, MAX_TRAJECTORIES = 6, 40


def _draw_vector_field(
    axes: Axes, field: pd.DataFrame, trajectories: pd.DataFrame, norm: CenteredNorm
) -> Any:
    """Draw the divergence and streamlines of `field`, and the simulated `trajectories`.

    Return the divergence image, whose colours are scaled by `norm`.
    """
    grids = field.pivot(index="pc2", columns="pc1")
    x, y = (np.linspace(field[c].min(), field[c].max(), field[c].nunique()) for c in ("pc1", "pc2"))
    options: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "bilinear"}
    image = axes.imshow(
        grids["divergence"],
        "RdBu_r",
        norm,
        alpha=0.75,
        extent=(*x[[0, -1]], *y[[0, -1]]),
        **options,
    )
    u, v = (grids[name].to_numpy() for name in ("velocity1", "velocity2"))
    axes.streamplot(x, y, u, v, color=style.GREY, linewidth=0.4, density=0.6, arrowsize=0.6)
    for _, rows in list(trajectories[trajectories["kind"] == "simulated"].groupby("subject"))[
        :MAX_TRAJECTORIES
    ]:
        axes.plot(rows["pc1"], rows["pc2"], "-o", color="black", lw=0.6, ms=1.8, markevery=[0])
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    axes.set(xlabel="Latent component 1", ylabel="Latent component 2")
    return image


def _draw_fixed_points(axes: Axes, points: pd.DataFrame) -> str:
    """Mark the `points` within the limits of `axes`; return a title that counts the attractors."""
    is_visible = points["pc1"].between(*axes.get_xlim()) & points["pc2"].between(*axes.get_ylim())
    for kind, rows in points[is_visible].groupby("kind"):
        size = (90 if kind == "attractor" else 30) * (0.25 + rows["recurrence"].astype(float))
        plot_options: dict[str, Any] = {
            "marker": MARKERS[str(kind)],
            "edgecolors": "black",
            "lw": 0.5,
        }
        axes.scatter(rows["pc1"], rows["pc2"], size, YELLOW, zorder=5, **plot_options)
    for point in points[is_visible & (points["kind"] == "attractor")].to_dict("records"):
        position, box = (point["pc1"], point["pc2"]), {"color": "white", "pad": 1}
        axes.annotate(point["point"], position, (5, 5), textcoords="offset points", bbox=box)
    attractor_count = (points["kind"] == "attractor").sum()
    text = f"{attractor_count or 'no'} attractor{'s' * int(attractor_count > 1)} found"
    return text + (
        f"\nMarked points out of view: {(~is_visible).sum()}" if not is_visible.all() else ""
    )


def _draw_nearest_tumours(
    axes: Axes, context: FigureContext, points: pd.DataFrame, silhouettes: Mapping[str, Array]
) -> None:
    """Draw the mask of the tumour nearest to each attractor in `points`, all at one scale."""
    shapes = [silhouettes[f"of_{encode_file_stem(subject)}"] for subject in points["nearest"]]
    size = round(1.4 * max(max(shape.shape) for shape in shapes))
    starts = [np.array([*((np.array(shape.shape) - size) // 2), 0]) for shape in shapes]
    tiles = np.stack(
        [
            extract_cube(mask[..., None], start, size)[..., 0]
            for mask, start in zip(shapes, starts, strict=True)
        ]
    )
    colours = {TISSUES[name]: colour for name, colour in TISSUE_COLOURS.items()}
    palette = ListedColormap([colours.get(code, "white") for code in range(5)])
    axes.imshow(slices.build_mosaic(tiles, len(tiles)), cmap=palette, vmin=-0.5, vmax=4.5)
    labels = [
        f"{point['point']} in {point['panel']}: {point['recurrence']:.0%} of fits\n"
        f"{'within' if point['within_data'] else 'outside'} the data\n"
        + context.format_subject(point["nearest"])
        for point in points.to_dict("records")
    ]
    slices.label_tile_axes(axes, tiles, labels, [])
    axes.tick_params(labelsize="small")
    axes.set(frame_on=False, anchor="W")
    slices.draw_orientation_and_scale(
        axes, tiles.shape[1:], context.settings.preprocess.spacing_mm, "black"
    )


def draw_attractors(
    context: FigureContext,
    silhouettes: Mapping[str, Array],
    attractors: pd.DataFrame,
    flow_field: pd.DataFrame,
    flow_trajectories: pd.DataFrame,
) -> PanelFigure:
    """Return one vector field panel per penalty, and the tumours nearest to the attractors."""
    penalties = list(flow_field["penalty"].unique())
    recurrent = attractors[attractors["kind"] == "attractor"]
    recurrent = recurrent.nlargest(MAX_ATTRACTORS, "recurrence") if len(recurrent) else recurrent
    heights = [72, 42] if len(recurrent) else [72]
    figure = PanelFigure(context.figure_settings, 180, sum(heights), min_width=130)
    grid = figure.add_gridspec(len(heights), len(penalties), height_ratios=heights)
    figure.column_count = len(penalties)
    norm = CenteredNorm(halfrange=flow_field["divergence"].abs().max())
    maps = [figure.add_subplot(grid[0, column]) for column in range(len(penalties))]
    for axes, penalty in zip(maps, penalties, strict=True):
        field, trajectories, points = (
            table[table["penalty"] == penalty]
            for table in (flow_field, flow_trajectories, attractors)
        )
        image = _draw_vector_field(axes, field, trajectories, norm)
        figure.set_panel_title(
            axes, f"{PENALTY_TITLES[penalty]}: {_draw_fixed_points(axes, points)}"
        )
    figure.colorbar(image, ax=maps, label="Divergence (below 0: paths draw together)", pad=0.02)
    figure.legend_handles = [
        Line2D([], [], color=style.GREY, lw=0.5, label="flow"),
        Line2D([], [], color="black", lw=0.6, marker="o", ms=2, label="a tumour's path"),
    ]
    for kind in attractors["kind"].unique():
        plot_options: dict[str, Any] = {
            "marker": MARKERS[kind],
            "mec": "black",
            "mew": 0.5,
            "ms": 6,
        }
        name = "slow point" if kind == "slow" else kind
        figure.legend_handles.append(
            Line2D([], [], ls="", color=YELLOW, label=name, **plot_options)
        )
    if len(recurrent):
        letters = recurrent["penalty"].map(lambda name: chr(ord("A") + penalties.index(name)))
        axes, figure.column_count = figure.add_subplot(grid[1, :]), 1
        _draw_nearest_tumours(axes, context, recurrent.assign(panel=letters), silhouettes)
        figure.set_panel_title(
            axes, "The real tumour nearest to each of the most recurrent attractors"
        )
        figure.legend_handles += [
            Patch(color=colour, label=name) for name, colour in TISSUE_COLOURS.items()
        ]
    return figure
