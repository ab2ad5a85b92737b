"""One patient's volumes over time: the charts, the table of visits and the forecast."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from gliomorph.cohort.tissue import TISSUES
from gliomorph.cohort.volume_table import MAX_ML
from gliomorph.core.text_format import (
    capitalise_first,
    format_fixed,
    format_number,
    format_text,
    replace_minus_signs,
)
from gliomorph.report.blocks import ReportTable, Row, build_table
from gliomorph.report.follow_up import METHOD_LABELS
from gliomorph.report.study_results import get_region_label

MAX_FORECAST_RATIO = 10  # Of 1 + ml: the interval's upper limit over the forecast.
CHART_WIDTH, CHART_HEIGHT = 220, 96
PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM = 32, 208, 17, 80
Point = tuple[float, float]


class VolumeChart(NamedTuple):
    """One region's volume over time, in SVG coordinates. A tick is (coordinate, label)."""

    region: str
    title: str
    time_unit: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[Point]
    segments: list[tuple[Point, Point]]
    forecast: list[float]  # Empty, or x and the y of the lower limit, centre and upper limit.
    width: int = CHART_WIDTH
    height: int = CHART_HEIGHT
    left: int = PLOT_LEFT
    bottom: int = PLOT_BOTTOM


class VisitHistory(NamedTuple):
    """The follow-up part of a patient page. `forecast` is a sentence."""

    charts: list[VolumeChart]
    table: ReportTable
    forecast: str


def _select_tick_step(span: float) -> float:
    """Return 1, 2 or 5 times a power of ten, such that at most four steps cover `span` > 0."""
    magnitude = 10.0 ** math.floor(math.log10(span / 4))
    return next(n * magnitude for n in (1, 2, 5, 10) if 4 * n * magnitude >= span)


def _create_scale(low: float, high: float, start: int, end: int) -> Callable[[float], float]:
    """Return the linear map from [`low`, `high`] to [`start`, `end`], clipped at `high`."""
    return lambda value: round(start + (end - start) * (min(value, high) - low) / (high - low), 1)


def _build_chart(region: str, rows: list[Row], forecast: Row | None) -> VolumeChart:
    """Return the chart of one `region`'s visits.

    The time axis extends to `forecast`, so that all of a patient's charts share it, but only the
    forecast's own region draws it. Its interval can extend the volume axis by half at most.
    """
    has_days = all(pd.notna(row["day"]) for row in rows)
    visits = [
        (row["day"] if has_days else number, row)
        for number, row in enumerate(rows, 1)
        if pd.notna(row["volume_ml"])
    ]
    times, volumes = [time for time, _ in visits], [row["volume_ml"] for _, row in visits]
    forecast = forecast if has_days else None
    start = min(times)
    end = max(forecast["day"] if forecast else max(times), start + 1)
    max_volume = max(volumes) or 1
    if forecast and forecast["region"] == region:
        max_volume = max(max_volume, forecast["forecast_ml"])
        max_volume = min(max(max_volume, forecast["high_ml"]), 1.5 * max_volume)
    else:
        forecast = None
    time_step, volume_step = max(_select_tick_step(end - start), 1), _select_tick_step(max_volume)
    tick_count = math.ceil(max_volume / volume_step)
    to_x = _create_scale(start, end, PLOT_LEFT + 4, PLOT_RIGHT)
    to_y = _create_scale(0, tick_count * volume_step, PLOT_BOTTOM, PLOT_TOP)
    points = [(to_x(time), to_y(volume)) for time, volume in zip(times, volumes, strict=True)]
    time_indices = range(math.ceil(start / time_step), math.floor(end / time_step) + 1)
    limits = ("low_ml", "forecast_ml", "high_ml")
    return VolumeChart(
        region,
        f"{capitalise_first(get_region_label(region))} (ml)",
        "day" if has_days else "visit",
        [(to_x(n * time_step), f"{n * time_step:g}") for n in time_indices],
        [(to_y(n * volume_step), f"{n * volume_step:g}") for n in range(tick_count + 1)],
        points,
        [
            segment
            for segment, (_, row) in zip(pairwise(points), visits[1:], strict=True)
            if pd.notna(row["change_ml"])  # An interval across surgery has no change.
        ],
        [to_x(end), *(to_y(forecast[name]) for name in limits)] if forecast else [],
    )


def _format_change(change_ml: float) -> str:
    return replace_minus_signs("+" * bool(change_ml > 0) + format_number(change_ml)) or "–"


def _build_visit_table(rows_by_region: dict[str, list[Row]], region: str) -> ReportTable:
    """Return each visit's volumes, and the change and class of `region` with numbered notes."""
    table_rows: list[dict[str, str]] = []
    note_numbers: dict[str, int] = {}
    for index, row in enumerate(rows_by_region[region]):
        note = format_text(row["note"])
        table_rows.append(
            {"Visit": str(index + 1), "Day": format_fixed(row["day"], ".0f")}
            | {
                capitalise_first(name): format_number(rows[index]["volume_ml"]) or "–"
                for name, rows in rows_by_region.items()
            }
            | {
                "Change": _format_change(row["change_ml"]),
                "Class": format_text(row["response"]) or "–",
                "Note": note and f"({note_numbers.setdefault(note, len(note_numbers) + 1)})",
            }
        )
    notes = [
        f"Volumes and changes are in ml. Change and class are of the {get_region_label(region)}; "
        "the class is not a RANO assessment.",
        *(f"({number}) {capitalise_first(note)}." for note, number in note_numbers.items()),
    ]
    return build_table("visit-table", "Visits", table_rows, " ".join(notes))


def _is_informative(forecast: Row) -> bool:
    """Return True if `forecast` has a 90% interval that is neither capped nor extremely wide."""
    limit = min(MAX_FORECAST_RATIO * (1 + forecast["forecast_ml"]) - 1, 0.999 * MAX_ML)
    return bool(forecast["high_ml"] < limit)


def _describe_forecast(forecast: Row) -> str:
    """Return the forecast in a row of `forecast.tsv` with its note, or why none is shown."""
    note = capitalise_first(format_text(forecast["note"]))
    if pd.isna(forecast["forecast_ml"]):
        return f"{note}."
    if pd.isna(forecast["high_ml"]):
        return "No forecast is shown: the study has too few past changes to give it an interval."
    if not _is_informative(forecast):
        return (
            "No forecast is shown: its 90% interval reaches over tenfold the volume, because the "
            "study's past changes are too few or too varied."
        )
    centre, low, high = (format_number(forecast[f"{k}_ml"]) for k in ("forecast", "low", "high"))
    return (
        f"Forecast of the {get_region_label(forecast['region'])} for day {forecast['day']:.0f}, by "
        f"{METHOD_LABELS[forecast['method']]}: {centre} ml (90% interval {low} to {high}). {note}."
    )


def build_visit_history(
    follow_up_rows: list[Row], forecast_rows: list[Row], region: str
) -> VisitHistory | None:
    """Return the history in one patient's rows of `follow_up.tsv` and `forecast.tsv`.

    `region` is the one that is classed and forecast. Return None for fewer than two visits.
    """
    rows_by_region: dict[str, list[Row]] = {region: []}
    for row in follow_up_rows:
        rows_by_region.setdefault(row["region"], []).append(row)
    if len(rows_by_region[region]) < 2:
        return None
    volume_counts = {
        name: sum(pd.notna(row["volume_ml"]) for row in rows)
        for name, rows in rows_by_region.items()
    }
    forecast = next(row for row in forecast_rows if row["region"] == region)
    plotted_forecast = forecast if _is_informative(forecast) else None
    return VisitHistory(
        [
            _build_chart(name, rows_by_region[name], plotted_forecast)
            for name in dict.fromkeys([region, *TISSUES])
            if volume_counts.get(name, 0) > 1
        ],
        _build_visit_table(
            {k: rows for k, rows in rows_by_region.items() if k == region or volume_counts[k]},
            region,
        ),
        _describe_forecast(forecast),
    )
