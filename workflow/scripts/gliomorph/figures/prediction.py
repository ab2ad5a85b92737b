"""The ROC, calibration and decision curves of the prediction models, and their coefficients."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gliomorph.core.text_format import format_estimate
from gliomorph.figures import style
from gliomorph.figures.layout import PanelFigure, create_panels
from gliomorph.figures.style import FigureContext, create_message_figure, mark_panel_empty
from gliomorph.statistics.estimates import REASON_COLUMN
from gliomorph.statistics.prediction.labels import (
    TREAT_ALL,
    CurveName,
    EvaluationName,
    ModelName,
    format_metric_name,
    get_predictor_label,
)

MODEL_STYLES: dict[ModelName, dict[str, Any]] = {
    ModelName.BASELINE: {"color": style.ORANGE, "ls": "--", "label": "baseline"},
    ModelName.FULL: {"color": style.BLUE, "ls": "-", "label": "full model"},
}
MARKERS = {ModelName.BASELINE: "^", ModelName.FULL: "o"}
MAX_COEFFICIENTS = 14


def _iterate_model_points(
    curves: pd.DataFrame, curve: CurveName
) -> Iterator[tuple[ModelName, pd.DataFrame]]:
    for model in MODEL_STYLES:
        yield model, curves[(curves["model"] == model) & (curves["curve"] == curve)]


def _draw_roc(axes: Axes, curves: pd.DataFrame) -> None:
    for model, points in _iterate_model_points(curves, CurveName.ROC):
        axes.plot(points["x"], points["y"], **MODEL_STYLES[model])
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1))
    style.draw_identity_line(axes)


def _draw_calibration(axes: Axes, curves: pd.DataFrame) -> None:
    for model, points in _iterate_model_points(curves, CurveName.CALIBRATION):
        colour = MODEL_STYLES[model]["color"]
        axes.vlines(points["x"], points["lower"], points["upper"], colour, lw=0.6)
        axes.plot(points["x"], points["y"], marker=MARKERS[model], lw=0.7, **MODEL_STYLES[model])
    axes.set(xlabel="Predicted probability", ylabel="Observed fraction", xlim=(0, 1), ylim=(0, 1))
    style.draw_identity_line(axes)


def _draw_decision_curve(axes: Axes, curves: pd.DataFrame) -> None:
    everyone = curves[curves["model"] == TREAT_ALL]
    axes.plot(everyone["x"], everyone["y"], color=style.GREY, ls=":", label="everyone positive")
    axes.axhline(0, color=style.GREY, lw=0.6, label="no one positive")
    for model, points in _iterate_model_points(curves, CurveName.DECISION):
        axes.plot(points["x"], points["y"], **MODEL_STYLES[model])
        if model == ModelName.FULL:
            limits = points["lower"], points["upper"]
            axes.fill_between(points["x"], *limits, color=style.BLUE, alpha=0.15, lw=0)
    top = 1.25 * max(everyone["y"].max(), 0.05)
    axes.set(
        xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, 1), ylim=(-top / 6, top)
    )


def _format_metric(rows: pd.DataFrame, metric: str) -> str:
    """Return the full model's `metric` in `rows` with its interval, or "not estimable"."""
    row = rows[(rows["model"] == ModelName.FULL) & (rows["metric"] == metric)].iloc[0]
    return format_estimate(row) or "not estimable"


def draw_prediction(
    context: FigureContext, prediction: pd.DataFrame, prediction_curves: pd.DataFrame
) -> PanelFigure:
    """Return a row of three panels per target: external results if any, else cross-validated."""
    is_external = (prediction["evaluation"] == EvaluationName.EXTERNAL).any()
    evaluation = EvaluationName.EXTERNAL if is_external else EvaluationName.CROSS_VALIDATION
    prediction = prediction[prediction["evaluation"] == evaluation]
    curves = prediction_curves[prediction_curves["evaluation"] == evaluation]
    targets, omitted = list(curves["target"].unique()), prediction.dropna(subset=REASON_COLUMN)
    omitted = omitted[~omitted["target"].isin(targets)].drop_duplicates("target")
    notes = [f"{row['target']}: {row['note']}." for _, row in omitted.iterrows()]
    if not targets:
        return create_message_figure(context, " ".join(notes) or "No model could be evaluated.")
    figure, panels = create_panels(context.figure_settings, 3 * len(targets), (60, 58), columns=3)
    for index, target in enumerate(targets):
        roc_axes, calibration_axes, decision_axes = panels[3 * index : 3 * index + 3]
        points, rows = (table[table["target"] == target] for table in (curves, prediction))
        month = int(points["months"].fillna(0).iloc[0])
        points = points[points["months"].fillna(0) == month]
        _draw_roc(roc_axes, points)
        name = f"{target}, event by {month} months" if month else target
        auc = _format_metric(rows, format_metric_name("auc", month))
        figure.set_panel_title(roc_axes, f"{name}\nAUC {auc}")
        _draw_calibration(calibration_axes, points)
        slope = _format_metric(rows, "calibration_slope")
        figure.set_panel_title(calibration_axes, f"Calibration\nSlope {slope}")
        _draw_decision_curve(decision_axes, points)
        figure.set_panel_title(decision_axes, f"Decision curve\n{rows['n'].max():.0f} patients")
    figure.add_legend_handles(panels[2])
    source = "New patients, with nothing refitted" if is_external else "Nested cross-validation"
    figure.note = " ".join([f"{source}. Numbers and the band are the full model's.", *notes])
    return figure


def _draw_coefficients(axes: Axes, rows: pd.DataFrame) -> None:
    for y, (_, row) in enumerate(rows.iterrows()):
        model = ModelName.BASELINE if row["is_baseline"] else ModelName.FULL
        colour = MODEL_STYLES[model]["color"]
        axes.plot([row["lower"], row["upper"]], [y, y], color=colour)
        axes.plot(row["coefficient"], y, MARKERS[model], color=colour)
    axes.axvline(0, color=style.GREY, lw=0.6, ls="--")
    axes.set_xlabel("Coefficient per SD")
    names = [label[:34] for label in map(get_predictor_label, rows["term"], rows["level"])]
    fractions = [f"{fraction:.0%}" for fraction in rows["selected_fraction"]]
    for label_axes, labels in ((axes, names), (axes.twinx(), fractions)):
        label_axes.set(yticks=range(len(rows)), yticklabels=labels, ylim=(len(rows) - 0.4, -0.6))
        label_axes.tick_params("y", length=0)
        label_axes.spines["left"].set_visible(False)


def draw_prediction_coefficients(
    context: FigureContext, prediction_coefficients: pd.DataFrame
) -> PanelFigure:
    """Return a panel per target, with the full model's most often selected coefficients."""
    table = prediction_coefficients[prediction_coefficients["model"] == ModelName.FULL]
    if table.empty:
        return create_message_figure(context, "No model could be fitted.")
    groups = table.groupby("target", sort=False)
    figure, panels = create_panels(context.figure_settings, len(groups), (90, 66), 2, min_width=80)
    for axes, (target, rows) in zip(panels, groups, strict=True):
        selected = rows[rows["selected_fraction"] > 0]
        if selected.empty:
            mark_panel_empty(axes, "No predictor was selected in any fold.")
        else:
            _draw_coefficients(axes, selected.nlargest(MAX_COEFFICIENTS, "selected_fraction"))
        figure.set_panel_title(axes, str(target))
    figure.note = (
        f"Up to {MAX_COEFFICIENTS} predictors per target. Triangles are terms of the baseline. "
        "Percentages are the cross-validation folds that selected the predictor."
    )
    return figure
