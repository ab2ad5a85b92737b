"""Figures 1 and 2, which illustrate the method on one scan of the study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array, find_bounding_box
from gliomorph.figures import slices, style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import FigureContext
from gliomorph.figures.trajectories import create_trajectory_handles, draw_trajectory
from gliomorph.imaging.volume import T1CE

FRAME_COLUMN_COUNT = 6


def _select_frame_indices(frame_count: int, count: int) -> Array:
    """Return `count` evenly spaced indices from 0 to `frame_count` - 1."""
    return np.linspace(0, frame_count - 1, count).round().astype(int)


def draw_fig1_pipeline(
    context: FigureContext,
    example: Mapping[str, Array],
    subjects: pd.DataFrame,
    pca_trajectories: pd.DataFrame,
) -> PanelFigure:
    """Return the four stages of the method for the `example` scan."""
    figure, (scan_axes, mask_axes, trajectory_axes, phase_axes) = create_panels(
        context.figure_settings, 4, (45, 64), min_width=40
    )
    _, *box = find_bounding_box(np.concatenate([example["channels"], example["steady"]]))
    subject = str(example["subject"])
    channels, frames = (example[name][:, *box] for name in ("channels", "steady"))
    frame_indices = [0, len(frames) // 4, len(frames) // 2, len(frames) - 1]
    steps = (
        (scan_axes, channels, slices.CHANNEL_NAMES, "An autoencoder learns the scans"),
        (
            mask_axes,
            slices.overlay_masks(channels[T1CE], frames[frame_indices]),
            [f"frame {index}" for index in frame_indices],
            "The region is grown",
        ),
    )
    for axes, tiles, labels, title in steps:
        tiles = slices.pad_tiles(tiles)
        slices.draw_tiles(axes, tiles, 2, labels)
        slices.draw_orientation_and_scale(
            axes, tiles.shape[1:], context.settings.preprocess.spacing_mm
        )
        figure.set_panel_title(axes, title)
    rows = pca_trajectories[pca_trajectories["subject"] == subject]
    draw_trajectory(trajectory_axes, rows, ["pc1", "pc2"], style.RED)
    trajectory_axes.set(xlabel="Latent component 1", ylabel="Latent component 2")
    figure.set_panel_title(trajectory_axes, "A Neural ODE fits the encoded frames")
    example_row, cohort = (
        subjects[subjects["subject"] == subject],
        subjects[subjects["in_statistics"]],
    )
    phase_axes.scatter(
        cohort[context.df_column],
        cohort[context.lambda_column],
        8,
        style.SILVER,
        lw=0,
        label="the cohort",
    )
    label = context.format_subject(subject, "this tumour")
    phase_axes.scatter(
        example_row[context.df_column],
        example_row[context.lambda_column],
        22,
        style.RED,
        marker="D",
        lw=0,
        label=label,
    )
    phase_axes.set(xlabel=context.df_label, ylabel=context.lambda_label)
    figure.set_panel_title(phase_axes, "DF and λ place the tumour on a map")
    for axes in (trajectory_axes, phase_axes):
        axes.locator_params(nbins=4)
    figure.legend_handles = create_trajectory_handles(style.RED)
    figure.add_legend_handles(phase_axes)
    return figure


def draw_fig2_robustness_tests(context: FigureContext, example: Mapping[str, Array]) -> PanelFigure:
    """Return frames of the `example` scan's trajectory under each generator and perturbation."""

    def select_trajectories(prefix: str, template: str) -> dict[str, Array]:
        names = (name for name in example if name.startswith(prefix))
        return {template.format(name.removeprefix(prefix)): example[name] for name in names}

    morph = example["morph"]
    tests = {
        "Larger steps": {"radius 1": morph} | select_trajectories("radius", "radius {}"),
        "Reversed order": {"radius 1": morph[::-1]},
        "Voxels flipped at random": select_trajectories("noise", "{}%"),
        "Another generator: a smoothly moving surface": {"SDF": example["sdf"]},
    }
    tests = {title: trajectories for title, trajectories in tests.items() if trajectories}
    row_counts, frame_indices = (
        [len(trajectories) for trajectories in tests.values()],
        _select_frame_indices(len(morph), FRAME_COLUMN_COUNT),
    )
    outline = slices.pad_tiles(morph[:1], top=0)
    tile_height = 17.5 * outline.shape[1] / outline.shape[2]
    figure = PanelFigure(
        context.figure_settings,
        120,
        tile_height * sum(row_counts) + 6 * len(tests) + 5,
        min_width=100,
    )
    grid = figure.subplots(len(tests), height_ratios=row_counts)
    for axes, (title, trajectories) in zip(grid, tests.items(), strict=True):
        masks = np.concatenate([frames[frame_indices] for frames in trajectories.values()])
        tiles = slices.pad_tiles(slices.overlay_masks(example["channels"][T1CE], masks), top=0)
        slices.draw_tiles(axes, tiles, FRAME_COLUMN_COUNT)
        columns = [f"frame {index}" for index in frame_indices] if axes is grid[-1] else []
        slices.label_tile_axes(axes, tiles, columns, list(trajectories))
        true_mask = slices.build_mosaic(outline.repeat(len(tiles), axis=0), FRAME_COLUMN_COUNT)
        axes.contour(true_mask, [0.5], colors=style.BLUE, linewidths=0.3)
        figure.set_panel_title(axes, title)
    slices.draw_orientation_and_scale(
        grid[0], outline.shape[1:], context.settings.preprocess.spacing_mm
    )
    figure.note = "Orange is the simulated region, and the blue line is the real one."
    return figure
