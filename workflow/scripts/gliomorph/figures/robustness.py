"""Figures of the sensitivity of λ and the Neural ODE fit to perturbations."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gliomorph.core.text_format import format_p_clause
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import (
    FigureContext,
    create_message_figure,
    draw_identity_line,
    get_marker_size,
    mark_panel_empty,
)
from gliomorph.statistics.paper.cross_generator import FAMILIES

PREDICTIONS = {
    "mse": ("Neural ODE", style.BLUE),
    "mse_drift": ("the average path", style.ORANGE),
    "mse_stay": ("no change", style.SILVER),
}
GENERATOR_LABELS = {
    "morph": "grow and\nshrink",
    "sdf": "moving\nsurface",
    "shuffle": "shuffled\nframes",
}


def _draw_error_bars(axes: Axes, means: pd.DataFrame) -> None:
    """Draw one bar per key of `PREDICTIONS` for each row of mean errors in `means`."""
    for offset, (error, (label, colour)) in enumerate(PREDICTIONS.items(), start=-1):
        x = np.arange(len(means)) + 0.29 * offset
        bars = axes.bar(x, means[error], 0.27, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2g", fontsize="small", rotation=90, padding=2)
    axes.set_xticks(range(len(means)), means.index)
    axes.set(xlabel="Evaluated on", ylabel="Mean squared error of the path", ymargin=0.15)


def _format_generator_name(name: str) -> str:
    """Return the label of generator `name` on one line, in quotation marks."""
    return "“" + GENERATOR_LABELS[name].replace("\n", " ") + "”"


def draw_fig6_cross_generator(
    context: FigureContext, cross_generator: pd.DataFrame, holdout: pd.DataFrame
) -> PanelFigure:
    """Return the Neural ODE's trajectory error per generator, and on held-out scans."""
    figure, (*training_axes, holdout_axes) = create_panels(
        context.figure_settings, 3, (60, 72), min_width=49
    )
    notes = [
        "A and B show training error: the ODE has seen these patients. Only C tests new ones, and "
        "on a scale of its own."
    ]
    for axes, letter, (model, other_generator) in zip(
        training_axes, "AB", permutations(FAMILIES), strict=True
    ):
        means = {
            error: [
                context.get_result(cross_generator, f"{model}_on_{generator}_{error}_mean")["value"]
                for generator in GENERATOR_LABELS
            ]
            for error in PREDICTIONS
        }
        _draw_error_bars(axes, pd.DataFrame(means, list(GENERATOR_LABELS.values())))
        figure.set_panel_title(
            axes, f"Training patients\nFitted to {_format_generator_name(model)}"
        )
        test = context.get_result(
            cross_generator, f"{model}_on_{other_generator}_gain_over_shuffle"
        )
        notes.append(
            f"{letter}: is the ODE's error lower on {_format_generator_name(other_generator)} than "
            "on shuffled frames? "
            + (test["note"] if pd.isna(test["p"]) else f"Wilcoxon {format_p_clause(test['p'])}")
        )
    upper_limit = max(axes.get_ylim()[1] for axes in training_axes)
    for axes in training_axes:
        axes.set_ylim(0, upper_limit)
    figure.set_panel_title(holdout_axes, f"Held-out scans ({len(holdout)})\nFitted as for λ (ODE)")
    if holdout.empty:
        mark_panel_empty(holdout_axes, "no patient could be held out")
    else:
        _draw_error_bars(
            holdout_axes,
            pd.DataFrame([holdout[list(PREDICTIONS)].mean()], ["λ (ODE)'s\nframes"]),
        )
        holdout_axes.set_xlim(-1.5, 1.5)
    figure.add_legend_handles(training_axes[0])
    figure.note = "\n".join(notes)
    return figure


def _draw_scatter(
    axes: Axes, x: pd.Series, y: pd.Series, labels: Sequence[str], show_identity: bool
) -> None:
    """Plot `y` against `x` with axis `labels`. `show_identity` adds the line y = x."""
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if not (x.notna() & y.notna()).any():
        mark_panel_empty(axes, "no values")
        return
    axes.scatter(x, y, get_marker_size(len(x)) * 0.7, style.BLUE, lw=0)
    axes.locator_params(nbins=4)
    if show_identity:
        draw_identity_line(axes)


def draw_figS2_radii(
    context: FigureContext, robustness_subjects: pd.DataFrame, robustness: pd.DataFrame
) -> PanelFigure:
    """Return λ, λ / d and λ / L compared between each pair of dilation radii."""
    context = context.ode
    table = robustness_subjects[robustness_subjects["in_statistics"]]
    fits = {
        str(name).replace("morph", "1").removeprefix("radius"): rows.set_index("subject")
        for name, rows in table.groupby("generator", sort=False)
        if str(name).startswith(("morph", "radius"))
    }
    if not (pairs := list(combinations(fits, 2))):
        return create_message_figure(context, "not estimable: there is only one radius")
    scalings = {"": "λ", "_d": "λ / d", "_L": "λ / L"}
    figure, panel_axes = create_panels(context.figure_settings, 3 * len(pairs), (60, 52), columns=3)
    for axes, ((suffix, label), (a, b)) in zip(
        panel_axes, product(scalings.items(), pairs), strict=True
    ):
        x, y = fits[a][context.lambda_column + suffix].align(
            fits[b][context.lambda_column + suffix]
        )
        _draw_scatter(
            axes, x, y, [f"{label}, radius {radius}" for radius in (a, b)], show_identity=False
        )
        template = "r = {value:.2f}" + ("; with λ shuffled, {chance:.2f}" if suffix else "")
        figure.set_panel_title(
            axes, context.format_result(robustness, f"radius_r{suffix}_{a}_{b}", template)
        )
    description = "the paper's estimate" if context.estimator == "paper" else "a mean over fits"
    figure.note = (
        f"λ is {description} on the paper's trajectories, so it differs from λ (ODE). d is the "
        "share of "
        "the region that changes per frame, and L is the length of the latent path."
    )
    return figure


def draw_reliability(
    context: FigureContext, reliability_subjects: pd.DataFrame, reliability: pd.DataFrame
) -> PanelFigure:
    """Return nine scatter plots that compare the exponents with their repeats and controls."""
    ode_context, paper_context = (
        replace(context, estimator=name) for name in ("averaged", "paper")
    )
    axis_labels = {
        "lambda_half_a": "λ (ODE), half of the fits",
        "lambda_half_b": "The other half",
        "lambda_paper_refitted": "Another fit and direction",
        "lambda_twins_measured": "Rate of the encoded twins",
        "lambda_twins_predicted": "Rate that the ODE predicts",
        "lambda_direct": context.direct.lambda_label,
    }
    # Each case: its question, the two columns, its statistic, and whether they should be equal.
    cases = []
    for panel_context, repeat in (
        (ode_context, ("lambda_half_a", "lambda_half_b", "halves_r")),
        (paper_context, ("lambda_paper", "lambda_paper_refitted", "repeat_r")),
    ):
        displaced, untrained = (
            f"{panel_context.lambda_column}_displaced_1",
            f"{panel_context.lambda_column}_untrained",
        )
        axis_labels |= {
            panel_context.lambda_column: panel_context.lambda_label,
            displaced: "Mirrored and shifted",
            untrained: "Untrained ODE",
        }
        cases += [
            (panel_context, "Does it repeat?", *repeat, True),
            (
                panel_context,
                "Is it free of position?",
                panel_context.lambda_column,
                displaced,
                "pose_icc",
                True,
            ),
            (
                panel_context,
                "Would any ODE give it?",
                panel_context.lambda_column,
                untrained,
                "untrained_r",
                False,
            ),
        ]
    twins, predicted = "lambda_twins_measured", "lambda_twins_predicted"
    cases += [
        (ode_context, "Does the ODE foresee twins?", twins, predicted, "twins_predicted_r", True),
        (
            context.direct,
            "Do encoded twins follow masks?",
            twins,
            "lambda_direct",
            "twins_r",
            False,
        ),
        (ode_context, "Do the two exponents agree?", "lambda", "lambda_direct", "direct_r", False),
    ]
    figure, panel_axes = create_panels(context.figure_settings, len(cases), (60, 54), columns=3)
    for axes, (panel_context, question, x, y, statistic, show_identity) in zip(
        panel_axes, cases, strict=True
    ):
        _draw_scatter(
            axes,
            reliability_subjects[x],
            reliability_subjects[y],
            [axis_labels[x], axis_labels[y]],
            show_identity,
        )
        template = ("ICC" if statistic == "pose_icc" else "r") + " = {value:.2f}, n = {n:.0f}"
        figure.set_panel_title(
            axes, f"{question}\n{panel_context.format_result(reliability, statistic, template)}"
        )
    figure.note = (
        "Lines mark equality. Agreement is good news everywhere but in C and F, where it means "
        "that training added little. A twin is the same tumour with its outline moved slightly."
    )
    return figure


def draw_sensitivity(context: FigureContext, sensitivity: pd.DataFrame) -> PanelFigure:
    """Return the regime fractions and the agreement with the default for each variant."""
    is_df = sensitivity["statistic"].str.startswith("df")
    rows = sensitivity[~is_df | (sensitivity["estimator"] == context.ode.estimator)]
    table = rows.pivot(index="group", columns="statistic", values="value").loc[
        rows["group"].unique()
    ]
    figure = PanelFigure(context.figure_settings, 180, 4.4 * len(table) + 18, min_width=120)
    (regime_axes, agreement_axes), figure.column_count = figure.subplots(1, 2, sharey=True), 2
    names, offsets = table.index.str.replace("_", " "), np.zeros(len(table))
    for regime, colour in style.REGIME_COLOURS.items():
        fractions = table[f"share_{regime}"].fillna(0).to_numpy()
        regime_axes.barh(names, fractions, left=offsets, color=colour, label=regime)
        offsets += fractions
    markers = {
        "lambda_r": ("r of λ (ODE) with the default", "o", "black"),
        "df_r": ("r of DF with the default", "s", style.PINK),
        "pose_icc": ("ICC, mirrored and shifted", "x", style.RED),
    }
    for statistic, (label, marker, colour) in markers.items():
        agreement_axes.plot(table[statistic], names, marker, color=colour, label=label)
    regime_axes.set(xlabel="Proportion of patients", xlim=(0, 1), ylim=(len(table) - 0.4, -0.6))
    agreement_axes.set(xlabel="Agreement", xlim=(-1.05, 1.05))
    agreement_axes.grid(color=style.PALE, lw=0.5)
    for axes, title in (
        (regime_axes, "Regimes by λ (ODE)"),
        (agreement_axes, "How much stays the same"),
    ):
        figure.set_panel_title(axes, title)
        figure.add_legend_handles(axes)
    return figure
