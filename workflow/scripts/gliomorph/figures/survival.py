"""Kaplan-Meier curves and the plot of survival against DF."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gliomorph.core.measures import MEASURES
from gliomorph.core.model_terms import get_term_label, is_model_measure
from gliomorph.core.text_format import (
    capitalise_first,
    format_p_clause,
    format_ratio_estimate,
    replace_minus_signs,
)
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import (
    FigureContext,
    create_message_figure,
    get_marker_size,
    mark_panel_empty,
)
from gliomorph.readers.tables.units import DAYS_PER_MONTH

GROUP_STYLES = ((style.BLUE, "-", "——"), (style.RED, "--", "– – –"))
MONTH_STEPS = (1, 3, 6, 12, 24, 36, 60, 120)
CURVES_NOTE = "Bands are 95% intervals, and ticks are patients last seen without the event."


def _select_month_ticks(max_months: float) -> list[int]:
    """Return at most seven ticks from 0 to `max_months`, with a step from `MONTH_STEPS`."""
    step = next((step for step in MONTH_STEPS if max_months < 7 * step), int(max_months))
    return list(range(0, int(max_months) + 1, step))


def _annotate_below_axes(
    axes: Axes, text: str, x: float, line_offset: float, **text_options: Any
) -> None:
    """Draw `text` at data coordinate `x`, `line_offset` font sizes below `axes`."""
    coordinate_options: dict[str, Any] = {
        "xycoords": ("data", "axes fraction"),
        "annotation_clip": False,
    }
    axes.annotate(
        text,
        (x, 0),
        (0, -line_offset),
        textcoords="offset fontsize",
        va="top",
        **coordinate_options,
        **text_options,
    )


def draw_survival_curves(axes: Axes, curves: Mapping[str, pd.DataFrame], outcome: str) -> None:
    """Draw two Kaplan-Meier `curves`, keyed by label, with their numbers at risk below `axes`."""
    max_months = max(curve["day"].max() for curve in curves.values()) / DAYS_PER_MONTH
    ticks, start = _select_month_ticks(max_months), -0.04 * max_months - 0.01
    y_label = (
        "Survival probability" if outcome == "survival" else f"Event-free probability ({outcome})"
    )
    axes.set(
        xlabel="Months",
        ylabel=y_label,
        ylim=(0, 1.03),
        xlim=(start, max_months - start),
        xticks=ticks,
    )
    for index, (name, curve) in enumerate(curves.items()):
        (colour, dashes, line_sample), months = GROUP_STYLES[index], curve["day"] / DAYS_PER_MONTH
        axes.step(months, curve["survival"], dashes, where="post", color=colour)
        band: dict[str, Any] = {"step": "post", "color": colour, "alpha": 0.12, "lw": 0}
        axes.fill_between(months, curve["lower"], curve["upper"], **band)
        censored = curve["censored"] > 0
        axes.plot(months[censored], curve["survival"][censored], "|", color=colour, mew=0.7)
        line_offset = 3.9 + 2.7 * index
        _annotate_below_axes(
            axes, f"{line_sample} {name}", start, line_offset, color=colour, in_layout=False
        )
        for tick in ticks:
            count = np.max(curve["at_risk"][months >= tick].to_numpy(), initial=0)
            _annotate_below_axes(
                axes, f"{count:.0f}", tick, line_offset + 1.25, color=colour, ha="center"
            )
        _annotate_below_axes(axes, "At risk  ", start, line_offset + 1.25, color=colour, ha="right")


def format_group_label(name: str, median: Any) -> str:
    """Return `name` followed by the `median` row's value, converted from days to months."""
    has_value = pd.notna(median["value"])
    return f"{name}; median " + (
        f"{median['value'] / DAYS_PER_MONTH:.1f} mo" if has_value else "not reached"
    )


def format_hazard_ratio(row: Any) -> str:
    """Return the hazard ratio of `row` with its interval, or its note if it has no value."""
    if pd.isna(row["value"]):
        return f"Hazard ratio {row['note']}"
    return "Hazard ratio " + format_ratio_estimate(row, "value")


def _format_logrank(row: Any) -> str:
    """Return the log-rank p-value of `row`, or its note if it has no value."""
    has_value = pd.notna(row["value"])
    return f"Log-rank {format_p_clause(row['p'])}" if has_value else f"Log-rank test {row['note']}"


def _get_strata_label(table: pd.DataFrame) -> str:
    """Return the names of the strata in `table`, or an empty string if it is not stratified."""
    strata = table.reindex(columns=["strata"])["strata"].dropna()
    return " and ".join(map(get_term_label, strata.iloc[0].split(" + "))) if len(strata) else ""


def _format_strata_note(table: pd.DataFrame) -> str:
    """Return the footer sentence on the strata of `table`, or an empty string without strata."""
    if not (strata := _get_strata_label(table)):
        return ""
    return (
        f" Each {strata} is cut at its own values, so the groups have the same mix, and tests "
        f"compare patients within each {strata}."
    )


def _draw_group_comparison(
    figure: PanelFigure,
    axes: Axes,
    context: FigureContext,
    rows: pd.DataFrame,
    clinical: pd.DataFrame,
) -> None:
    """Draw the low and high group of one measure and outcome, with the tests in `clinical`."""
    measure, outcome = rows[["measure", "outcome"]].iloc[0]
    name = capitalise_first(get_term_label(context.resolve_column(measure)))
    if "day" not in rows or rows["day"].isna().all():
        figure.set_panel_title(axes, name)
        mark_panel_empty(axes, rows["note"].iloc[0])
        return

    def get_result(statistic: str) -> Any:
        return context.get_result(clinical, f"{measure}_{statistic}", outcome)

    strata = _get_strata_label(rows)
    unit, curves = MEASURES[measure].unit if measure in MEASURES else "", {}
    for group, curve in rows.groupby("quartile", sort=False):
        sign = {"Q4": "≥", "high": ">"}.get(str(group), "≤")
        group_label = replace_minus_signs(
            f"{group}, {sign} {curve['cut'].iloc[0]:.3g} {unit}".strip()
        )
        group_label = str(group) if strata else group_label
        curves[format_group_label(group_label, get_result(f"median_survival_{group}"))] = curve
    draw_survival_curves(axes, curves, outcome)
    name += f", within each {strata}" if strata else ""
    lines = (
        name,
        format_hazard_ratio(get_result("hazard_ratio")),
        _format_logrank(get_result("logrank")),
    )
    figure.set_panel_title(axes, "\n".join(lines))


def _format_curves_note(context: FigureContext, curves: pd.DataFrame) -> str:
    """Return the footer text that defines the groups of `curves`."""
    has_quartiles = (curves["quartile"] == "Q1").any()
    groups = (
        "Q1 and Q4 are the lowest and highest quarter." if has_quartiles else "Split at the median."
    )
    combat = ""
    if context.settings.statistics.combat:
        combat = " ComBat was requested: sites.tsv shows where it applied."
    return (
        f"{groups} {CURVES_NOTE} Not adjusted for age or "
        f"volume.{_format_strata_note(curves)}{combat}"
    )


def draw_fig8_kaplan_meier(
    context: FigureContext, kaplan_meier: pd.DataFrame, clinical: pd.DataFrame
) -> PanelFigure:
    """Return the Kaplan-Meier curves of the first tested measure and outcome."""
    figure, [axes] = create_panels(context.figure_settings, panel_size=(88, 88), min_width=60)
    _, first_rows = next(iter(kaplan_meier.groupby(["outcome", "measure"], sort=False)))
    _draw_group_comparison(figure, axes, context, first_rows, clinical)
    figure.note = _format_curves_note(context, first_rows) if axes.lines else ""
    return figure


def draw_kaplan_meier(
    context: FigureContext, kaplan_meier: pd.DataFrame, clinical: pd.DataFrame
) -> PanelFigure:
    """Return one Kaplan-Meier panel per measure and outcome that has curves."""
    cases = [rows for _, rows in kaplan_meier.groupby(["outcome", "measure"], sort=False)]
    estimable = [rows for rows in cases if len(rows) > 1] or cases[:1]
    figure, panel_axes = create_panels(
        context.figure_settings, len(estimable), (88, 78), columns=3, min_width=58
    )
    for axes, rows in zip(panel_axes, estimable, strict=True):
        _draw_group_comparison(figure, axes, context, rows, clinical)
    reasons = [
        f"{capitalise_first(get_term_label(context.resolve_column(row['measure'])))} and "
        f"{row['outcome']}: {row['note']}."
        for row in (
            rows.iloc[0]
            for rows in cases
            if not any(rows is panel_rows for panel_rows in estimable)
        )
        # A study of masks alone, which is shown under `direct`, has no model measures.
        if not (is_model_measure(row["measure"]) and context.settings.estimator == "direct")
    ]
    notes = [_format_curves_note(context, kaplan_meier)] if panel_axes[0].lines else []
    figure.note = "\n".join(notes + reasons)
    return figure


def draw_fig7_df_survival(
    context: FigureContext,
    patients: pd.DataFrame,
    survival_trend: pd.DataFrame,
    clinical: pd.DataFrame,
) -> PanelFigure:
    """Return survival time against DF, with the Kaplan-Meier median of each DF quartile."""
    if (table := patients[patients["in_survival"]]).empty:
        return create_message_figure(context, "no patient has both a DF and a survival time")
    figure, [axes] = create_panels(context.figure_settings, panel_size=(88, 70), min_width=60)
    for event, name, face_colour in ((1, "died", style.BLUE), (0, "alive when last seen", "none")):
        rows, size = table[table["event"] == event], get_marker_size(len(table))
        x, y, name = (
            rows[context.df_column],
            rows["survival_days"] / DAYS_PER_MONTH,
            f"{name} ({len(rows)})",
        )
        axes.scatter(x, y, size, face_colour, edgecolors=style.BLUE, lw=0.6, label=name)
    upper_limit = axes.get_ylim()[1]
    if "note" not in survival_trend:
        x, months = (
            survival_trend["df"],
            survival_trend[["days", "lower", "upper"]] / DAYS_PER_MONTH,
        )
        has_upper = months["upper"].notna()
        axes.vlines(x, months["lower"], months["upper"].fillna(months["days"]), color=style.RED)
        axes.vlines(x[~has_upper], months["days"][~has_upper], upper_limit, color=style.RED, ls=":")
        axes.plot(x, months["days"], "s", color=style.RED, label="median in each quarter of DF")
        figure.note = "Lines are 95% intervals."
        if (~has_upper & months["days"].notna()).any():
            figure.note += " A dotted one has no upper end."
        if missing_count := months["days"].isna().sum():
            figure.note += f" Quarters where over half are alive have no median: {missing_count}."
    axes.set(
        xlabel=context.df_label,
        ylabel="Survival (months)",
        yticks=_select_month_ticks(upper_limit),
        ylim=(0, upper_limit),
    )
    if (
        context.settings.statistics.combat
    ):  # The test is of harmonised values, and the points are not.
        figure.set_panel_title(axes, "DF as measured, without ComBat")
    else:
        test = _format_logrank(context.get_result(clinical, "logrank"))
        figure.set_panel_title(axes, f"Highest against lowest quarter\n{test}")
    figure.add_legend_handles(axes)
    if strata := _get_strata_label(survival_trend):
        figure.note += f"{_format_strata_note(survival_trend)} The points are of every {strata}."
    return figure
