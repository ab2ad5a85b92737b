"""Figures of training errors and autoencoder reconstructions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gliomorph.core.arrays import Array
from gliomorph.figures import slices, style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import FigureContext, draw_identity_line, get_marker_size
from gliomorph.imaging.previews import convert_to_greyscale

MAX_DIFFERENCE = 3  # In standard deviations of the brain's intensity.


def draw_figS1_fidelity(
    context: FigureContext, fidelity_subjects: pd.DataFrame, fidelity: pd.DataFrame
) -> PanelFigure:
    """Return the reconstructed against the true DF, and the DF change against the error."""
    context = context.ode
    figure, (df_axes, error_axes) = create_panels(
        context.figure_settings, 2, (90, 72), min_width=60
    )
    columns = [f"{context.df_column}_{kind}" for kind in ("true", "reconstructed", "control")]
    table = fidelity_subjects.reindex(columns=[*columns, "mse_tumour"])
    true_df, reconstructed_df, control_df = (table[name] for name in columns)
    size, template = get_marker_size(len(table)), "r = {value:.2f}, n = {n:.0f}"
    label = f"own reconstruction: {context.format_result(fidelity, 'r_df_reconstructed', template)}"
    df_axes.scatter(true_df, reconstructed_df, size, style.BLUE, lw=0, label=label)
    label = f"another tumour's: {context.format_result(fidelity, 'r_df_control', template)}"
    df_axes.scatter(true_df, control_df, size, style.ORANGE, marker="+", lw=0.8, label=label)
    draw_identity_line(df_axes)
    df_axes.set(xlabel="Coarse DF of the true region", ylabel="Coarse DF of the reconstruction")
    figure.set_panel_title(df_axes, "Does the reconstruction keep DF?")
    error_axes.scatter(
        table["mse_tumour"], (reconstructed_df - true_df).abs(), size, style.BLUE, lw=0
    )
    error_axes.set(
        xlabel="Mean squared error of the reconstruction", ylabel="Absolute change in DF"
    )
    error_axes.locator_params(nbins=4)
    figure.set_panel_title(
        error_axes,
        f"Change against error: {context.format_result(fidelity, 'r_mse_df_change', template)}",
    )
    figure.add_legend_handles(df_axes)
    figure.note = (
        "DF is taken here on the paper's reconstruction grid, at most 49 voxels across. Coarser "
        "voxels lower DF, so these values cannot be compared with DF in any other figure or table."
    )
    return figure


def _draw_baselines(axes: Axes, errors: Mapping[str, float]) -> None:
    """Draw a labelled horizontal line for each of the two baseline `errors`."""
    for (name, error), dashes in zip(errors.items(), (":", "--"), strict=True):
        axes.axhline(error, color=style.GREY, ls=dashes, lw=0.9, label=f"{name} ({error:.3g})")


def draw_training_loss(
    context: FigureContext,
    autoencoder: pd.DataFrame,
    ode: pd.DataFrame,
    fidelity_subjects: pd.DataFrame,
    training_errors: pd.DataFrame,
) -> PanelFigure:
    """Return the training error per epoch of the autoencoder and the Neural ODE, with baselines."""
    figure, (autoencoder_axes, ode_axes) = create_panels(
        context.figure_settings, 2, (90, 70), min_width=60
    )
    autoencoder_axes.plot(
        autoencoder["epoch"], autoencoder["loss"], ".-", color=style.BLUE, label="autoencoder"
    )
    if context.settings.autoencoder.train_on == "volume":
        zero_error, mean_error = fidelity_subjects[["mse_zero", "mse_cohort_mean"]].mean()
        _draw_baselines(
            autoencoder_axes, {"a blank image": zero_error, "the average scan": mean_error}
        )
    else:
        figure.note = "The autoencoder learned from masked tumours, which have no baseline here."
    figure.set_panel_title(autoencoder_axes, "Reconstructing the training scans")
    ode_axes.fill_between(ode["epoch"], ode["lowest"], ode["highest"], color=style.SKY, lw=0)
    ode_axes.plot(ode["epoch"], ode["error"], color=style.BLUE, label="Neural ODE: mean and range")
    constant_error, drift_error = training_errors[["mse_stay", "mse_drift"]].mean()
    _draw_baselines(ode_axes, {"no change": constant_error, "the average path": drift_error})
    figure.set_panel_title(ode_axes, "Predicting the training trajectories")
    for axes in (autoencoder_axes, ode_axes):
        axes.set(xlabel="Epoch", ylabel="Mean squared error", ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.locator_params("x", integer=True)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
    return figure


def draw_reconstruction(context: FigureContext, reconstruction: Mapping[str, Array]) -> PanelFigure:
    """Return one scan's input channels, their reconstruction and the absolute difference."""
    original, reconstructed = reconstruction["given"], reconstruction["made"]
    full_mask = np.ones(original.shape, bool)  # A brain mask would add detail to a blank output.
    tiles_by_title = {
        "What the autoencoder is given": convert_to_greyscale(original, full_mask),
        "What it reconstructs": convert_to_greyscale(reconstructed, full_mask),
        f"The difference: black is none, and white is {MAX_DIFFERENCE} SD or more": (
            np.clip(np.abs(reconstructed - original) / MAX_DIFFERENCE, 0, 1) * 255
        ),
    }
    shape = slices.pad_tiles(original, top=0).shape
    figure = PanelFigure(
        context.figure_settings,
        140,
        len(tiles_by_title) * (27 * shape[1] / shape[2] + 6) + 4,
        min_width=100,
    )
    for axes, (title, tiles) in zip(
        figure.subplots(len(tiles_by_title)), tiles_by_title.items(), strict=True
    ):
        slices.draw_tiles(axes, slices.pad_tiles(tiles, top=0), len(tiles))
        figure.set_panel_title(axes, title)
    slices.draw_orientation_and_scale(
        figure.axes[0], shape[1:], context.settings.preprocess.spacing_mm
    )
    names = [*slices.CHANNEL_NAMES, "T1ce, region only"]
    slices.label_tile_axes(figure.axes[-1], slices.pad_tiles(original, top=0), names, [])
    figure.note = (
        f"{context.format_subject(reconstruction['subject'], 'One scan')} of the training set. λ "
        "(ODE) rests "
        "on inputs like the last column, where all but the region is set to 0, the grey of the "
        "background."
    )
    return figure
