"""The forest plot of the Cox models."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gliomorph.core.errors import InputError
from gliomorph.core.model_terms import REGIONAL_TERMS, get_term_label, get_volume_term
from gliomorph.core.text_format import (
    capitalise_first,
    format_list,
    format_p_value,
    format_ratio_estimate,
    format_term_labels,
)
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, wrap_text
from gliomorph.figures.style import FigureContext, create_message_figure
from gliomorph.settings.statistics import BUILT_IN_MODELS
from gliomorph.statistics.survival.cox_table import FIRTH

MAX_VARIANCE_INFLATION = 5  # A term above this is marked as collinear.
MAX_AXIS_RATIO = 20  # The axis ends at this ratio and its inverse.
ROW_MM, WIDTH_FRACTIONS = 3.5, (0.25, 0.27, 0.48)
COLUMN_POSITIONS = {"Hazard ratio (95% CI)": 0.02, "p": 0.5, "FDR p": 0.66, "Events/n": 0.82}
FOOTNOTES = {
    "†": "and hollow: collinear with other terms (variance inflation over "
    f"{MAX_VARIANCE_INFLATION}), so the "
    "data can hardly tell their effects apart.",
    "‡": "The ratio seems to change over time (p < 0.05).",
    "§": "The model has fewer than 10 events per term, so the ratio may be exaggerated.",
    "¶": "A term separates the outcomes, so the model is fitted with Firth's penalty.",
}
MODEL_TITLES = {
    "multivariable": "All terms together",
    "multivariable_with_volume": "All terms together, with log volume",
    "with_volume": "Each term adjusted for log volume",
    "univariable": "Each term alone",
}


def _get_footnote_symbols(row: Any) -> str:
    """Return the keys of `FOOTNOTES` that apply to a `row` of `cox.tsv`, concatenated."""
    applies = (
        row["variance_inflation"] > MAX_VARIANCE_INFLATION,
        row["p_proportional_hazards"] < 0.05,
        row["has_few_events"] == 1,
        row["penalty"] == FIRTH,
    )
    return "".join(compress(FOOTNOTES, applies))


def _format_section_title(model: str, rows: pd.DataFrame) -> str:
    """Return the heading for the `rows` of `model`, with the covariates if it is `adjusted`."""
    if model != "adjusted":
        return MODEL_TITLES.get(model, f"Model “{model}”")
    pairs = zip(rows["term"], rows["terms"].map(str), rows["hazard_ratio"], strict=True)
    covariates = [
        "log_volume" if term == get_volume_term(measure) else term
        for measure, terms, ratio in pairs
        if ratio > 0
        for term in terms.split(" + ")
        if term != measure
    ]
    return (
        f"Each measure adjusted for {format_list(map(get_term_label, dict.fromkeys(covariates)))}"
        if covariates
        else "Adjusted"
    )


def _iterate_sections(
    table: pd.DataFrame, models: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the heading and rows of each of `models` in the Cox `table`, for each outcome."""
    for outcome, outcome_rows in table.groupby("outcome", sort=False):
        for model in models:
            if len(rows := outcome_rows[outcome_rows["model"] == model]):
                title = _format_section_title(model, rows)
                if len(strata := rows["strata"].dropna()):
                    title += f", within each {format_term_labels(strata.mode()[0])}"
                    has_other_strata = rows["strata"] != strata.mode()[0]
                    rows = rows.assign(odd=has_other_strata & rows["hazard_ratio"].notna())
                has_several_outcomes = table["outcome"].nunique() > 1
                yield (
                    f"{capitalise_first(str(outcome))}. {title}" if has_several_outcomes else title,
                    rows,
                )


def _draw_text(axes: Axes, x: float, y: float, text: str, **text_options: Any) -> int:
    """Draw `text` at data coordinates (`x`, `y`) and return its line count."""
    axes.text(x, y - 0.42, text, va="top", in_layout=False, linespacing=1.35, **text_options)
    return text.count("\n") + 1


def _draw_hazard_ratio(plot_axes: Axes, value_axes: Axes, y: float, row: Any, colour: str) -> None:
    """Draw the interval of `row` on `plot_axes` and its numbers on `value_axes`, at height `y`."""
    symbols, (low, high) = _get_footnote_symbols(row), plot_axes.get_xlim()
    ratio, lower, upper = np.clip(row[["hazard_ratio", "lower", "upper"]].astype(float), low, high)
    plot_axes.plot([lower, upper], [y, y], color=colour, lw=0.9)
    plot_axes.plot(ratio, y, "s", color=colour, mfc="white" if "†" in symbols else colour, ms=3.5)
    for is_clipped, end, arrow in (
        (row["lower"] < low, low, "<"),
        (row["upper"] > high, high, ">"),
    ):
        if is_clipped:
            plot_axes.plot(end, y, arrow, color=colour, ms=3, clip_on=False)
    cells = (
        format_ratio_estimate(row) + f" {symbols}",
        format_p_value(row["p"]),
        format_p_value(row["p_fdr"]) if pd.notna(row["p_fdr"]) else "",
        f"{row['events']:.0f}/{row['n']:.0f}",
    )
    for x, text in zip(COLUMN_POSITIONS.values(), cells, strict=True):
        _draw_text(value_axes, x, y, text)


def _format_footnotes(
    symbols: pd.Series, missing_terms: list[str], has_regional_terms: bool
) -> str:
    """Return the caption's notes, with only the footnotes whose symbol occurs in `symbols`."""
    lines = [
        "Ratios are per standard deviation, or against the level named. FDR p allows for testing "
        "several measures.",
        *(
            f"{symbol} {text}"
            for symbol, text in FOOTNOTES.items()
            if symbols.str.contains(symbol).any()
        ),
    ]
    if has_regional_terms:
        lines.append("A measure of another region is adjusted for that region's log volume.")
    if missing_terms:
        lines.append(
            f"Left out, for want of values: {', '.join(map(get_term_label, missing_terms))}."
        )
    return "\n".join(lines)


def draw_cox_forest(context: FigureContext, cox: pd.DataFrame) -> PanelFigure:
    """Return the forest plot of the `cox` rows for all patients under the selected estimator."""
    table = cox[(cox["group"] == "all") & (cox["estimator"] == context.ode.estimator)]
    custom_models = [name for name in table["model"].unique() if name not in BUILT_IN_MODELS]
    models = context.figure_settings.forest_models or ("adjusted", *custom_models)
    if unknown := [name for name in models if name not in (*BUILT_IN_MODELS, *custom_models)]:
        raise InputError(
            f"`figures.forest_models` names {', '.join(unknown)}, but the models are "
            f"{', '.join((*BUILT_IN_MODELS, *custom_models))}."
        )
    table = table[table["model"].isin(models) & ~table["is_adjustment"] & ~table["is_global"]]
    is_missing = (~table["has_values"]).groupby(table["term"]).transform("all")
    missing_terms, table = list(table["term"][is_missing].unique()), table[~is_missing]
    if table["hazard_ratio"].isna().all():
        return create_message_figure(
            context, [*table["note"].dropna(), *cox["note"].dropna(), "no model"][0]
        )
    figure = PanelFigure(context.figure_settings, 180, ROW_MM, min_width=155)
    row_height = ROW_MM * figure.font_size / 7 / 25.4
    name_axes, plot_axes, value_axes = figure.subplots(1, 3, width_ratios=WIDTH_FRACTIONS)
    low, high = (
        max(table["lower"].min(), 1 / MAX_AXIS_RATIO),
        min(table["upper"].max(), MAX_AXIS_RATIO),
    )
    style.set_log_axis(
        plot_axes, "x", (1, 3) if high / low > 40 else style.select_log_ticks(high / low)
    )
    plot_axes.set(
        xlim=(min(low, 0.8) / 1.001, max(high, 1.25) * 1.001), xlabel="Hazard ratio", yticks=[]
    )
    for heading, x in COLUMN_POSITIONS.items():
        _draw_text(value_axes, x, 0, heading, weight="bold")
    reasons = []
    y, character_count = 1.0, figure.count_characters(figure.width_mm)
    for title, rows in _iterate_sections(table, models):
        y += _draw_text(name_axes, 0, y, wrap_text(title, 0.85 * character_count), weight="bold")
        if rows["hazard_ratio"].isna().all() and rows["note"].nunique() == 1:
            reasons.append(f"{title}: {rows['note'].iloc[0]}.")
            y += _draw_text(name_axes, 0.04, y, "–") + 0.5
            continue
        section_start, colour = (
            y,
            style.BLUE if rows["model"].iloc[0] not in MODEL_TITLES else style.GREY,
        )
        for _, row in rows.iterrows():
            name = capitalise_first(get_term_label(context.resolve_column(row["term"])))
            name += " (other strata)" if row.get("odd") else ""
            line_count = _draw_text(
                name_axes, 0.04, y, wrap_text(name, WIDTH_FRACTIONS[0] * character_count - 3)
            )
            if pd.notna(row["hazard_ratio"]):
                _draw_hazard_ratio(plot_axes, value_axes, y, row, colour)
            else:
                reasons.append(f"{name}: {row['note']}.")
                _draw_text(value_axes, 0.02, y, "–")
            y += line_count
        plot_axes.plot([1, 1], [section_start - 0.5, y - 0.5], color="black", lw=0.5, zorder=0)
        y += 0.5
    for axes in (name_axes, plot_axes, value_axes):
        axes.set_ylim(y - 0.7, -0.6)
    name_axes.axis("off")
    value_axes.axis("off")
    plot_axes.set_facecolor("none")
    plot_axes.spines["left"].set_visible(False)
    figure.set_figheight((y + 3) * row_height)
    figure.note = _format_footnotes(
        pd.concat(
            rows.apply(_get_footnote_symbols, axis=1)
            for _, rows in _iterate_sections(table, models)
        ),
        missing_terms,
        bool(table["term"].isin(REGIONAL_TERMS).any()),
    )
    figure.note = "\n".join([figure.note, *dict.fromkeys(reasons)])
    return figure
