"""Shared figure style (the colour-blind-safe Okabe-Ito palette), axis helpers and saving."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends import backend_agg, backend_pdf, backend_svg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gliomorph.core.errors import InputError
from gliomorph.core.files import PathLike, write_atomically
from gliomorph.core.measures import MEASURES
from gliomorph.core.text_format import replace_minus_signs
from gliomorph.figures.layout import PanelFigure, create_panels, finalise_layout, wrap_text
from gliomorph.settings import Settings
from gliomorph.settings.figures import FigureSettings
from gliomorph.statistics import lookup
from gliomorph.statistics.regimes import ESTIMATORS

BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY, SILVER, PALE = "#666666", "#BBBBBB", "#DDDDDD"
PALETTE = (BLUE, RED, GREEN, PINK, ORANGE, SKY)
REGIME_COLOURS = {"stable": BLUE, "metastable": ORANGE, "unstable": GREEN}
RC_PARAMS: dict[Any, Any] = {
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "figure.constrained_layout.use": True,
    "image.interpolation": "none",
    "figure.constrained_layout.w_pad": 0.055,
    "text.hinting": "no_hinting",  # One layout serves every format and resolution.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # Text stays editable.
    "svg.hashsalt": "gliomorph",
    "text.parse_math": False,  # An ID with `$` stays text.
}
# Each format's canvas class, and metadata that omits the creation time.
CANVASES: dict[str, tuple[Any, dict[str, None]]] = {
    ".png": (backend_agg.FigureCanvasAgg, {}),
    ".pdf": (backend_pdf.FigureCanvasPdf, {"CreationDate": None}),
    ".svg": (backend_svg.FigureCanvasSVG, {"Date": None}),
}


@dataclass(frozen=True)
class FigureContext:
    """The selected estimator, the half-width `band` of the metastable range, and the settings."""

    estimator: str
    band: float
    settings: Settings = field(default_factory=Settings)

    @property
    def figure_settings(self) -> FigureSettings:
        return self.settings.figures

    @property
    def df_column(self) -> str:
        return ESTIMATORS[self.estimator].df

    @property
    def lambda_column(self) -> str:
        return ESTIMATORS[self.estimator].exponent

    @property
    def df_label(self) -> str:
        return MEASURES[self.df_column].title

    @property
    def lambda_label(self) -> str:
        return MEASURES[self.lambda_column].title

    @property
    def ode(self) -> "FigureContext":
        """This context for results that only the Neural ODE has: `direct` becomes `averaged`."""
        return replace(self, estimator="averaged") if self.estimator == "direct" else self

    @property
    def direct(self) -> "FigureContext":
        return replace(self, estimator="direct")

    def resolve_column(self, term: str) -> str:
        """Return the column that `term` refers to: `df` and `lambda` depend on the estimator."""
        return {"df": self.df_column, "lambda": self.ode.lambda_column}.get(term, term)

    def format_subject(self, subject: object, default: str = "") -> str:
        """Return the ID `subject` if `figures.show_ids` is set, and otherwise `default`."""
        return str(subject) if self.figure_settings.show_ids else default

    def get_result(self, table: pd.DataFrame, statistic: str, outcome: str = "survival") -> Any:
        """Return the row of `table` for `statistic` and `outcome` under this estimator."""
        return lookup.get_result_row(table, statistic, self.estimator, outcome=outcome)

    def format_result(self, table: pd.DataFrame, statistic: str, template: str) -> str:
        """Return `template` filled from the row of `statistic`, or its note if it has no value."""
        return replace_minus_signs(
            lookup.format_result(self.get_result(table, statistic), template)
        )


def draw_message(axes: Axes, message: str) -> None:
    """Draw `message` in the centre of `axes` and remove the ticks."""
    axes.set(xticks=[], yticks=[])
    text_options: dict[str, Any] = {"ha": "center", "va": "center", "transform": axes.transAxes}
    axes.text(0.5, 0.5, wrap_text(message, 22), color=GREY, **text_options)


def mark_panel_empty(axes: Axes, reason: str) -> None:
    """Record that `axes` has no data. The panel is removed, and the caption gives `reason`."""
    figure = axes.get_figure(root=True)
    assert isinstance(figure, PanelFigure)
    figure.empty_panels[axes] = reason


def create_message_figure(context: FigureContext, message: str) -> PanelFigure:
    """Return a figure that contains only `message`."""
    figure, [axes] = create_panels(context.figure_settings, panel_size=(88, 26))
    mark_panel_empty(axes, message)
    return figure


def set_log_axis(axes: Axes, name: str = "x", subs: Sequence[float] = (1,)) -> None:
    """Make axis `name` logarithmic, with decimal labels at `subs` times each power of ten."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def select_log_ticks(ratio: float) -> tuple[float, ...]:
    """Return the tick multiples per decade for an axis whose upper / lower limit is `ratio`."""
    return (1,) if ratio > 300 else (1, 2, 5) if ratio > 8 else (1, 1.5, 2, 3, 5, 7)


def draw_identity_line(axes: Axes) -> None:
    """Set both axes to one range and draw the line y = x."""
    current_limits = [*axes.get_xlim(), *axes.get_ylim()]
    margin = 0.02 * (max(current_limits) - min(current_limits))
    limits = min(current_limits) - margin, max(current_limits) + margin
    axes.plot(limits, limits, color=SILVER, lw=0.7, zorder=0)
    axes.set(xlim=limits, ylim=limits)


def get_marker_size(point_count: int) -> float:
    """Return the scatter marker area, in pt², for `point_count` points."""
    return 16 if point_count < 60 else 10 if point_count < 200 else 6


def apply_style(figure_settings: FigureSettings | None = None) -> None:
    """Set matplotlib's rcParams. Raise `InputError` if the configured font is not installed."""
    figure_settings = figure_settings or FigureSettings()
    installed = {name.casefold() for name in font_manager.get_font_names()}
    if figure_settings.font.casefold() not in installed:
        raise InputError(
            f"`figures.font` is {figure_settings.font}, which matplotlib cannot find. If it was "
            "installed "
            f"recently, delete the font cache {mpl.get_cachedir()}. Available fonts: "
            + ", ".join(sorted(font_manager.get_font_names())[:40])
        )
    # Fallbacks: the default font has Greek letters; sans-serif is for viewers of an SVG.
    fonts = list(dict.fromkeys([figure_settings.font, FigureSettings().font, "sans-serif"]))
    overrides: dict[Any, Any] = {
        "font.family": fonts,
        "font.size": figure_settings.font_size,
        "savefig.dpi": figure_settings.dpi,
    }
    mpl.rcParams.update(RC_PARAMS | overrides)


def save_figure(figure: Figure, paths: Sequence[PathLike], watermark: str) -> None:
    """Finalise the layout of `figure` and write it to `paths`, in the format of each suffix."""
    backend_agg.FigureCanvasAgg(figure)
    finalise_layout(figure, watermark, RED)
    # With any engine, even "none", each format is drawn twice. `None` asks this setting for one.
    with mpl.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        for path in paths:
            canvas, metadata = CANVASES[Path(path).suffix]
            with write_atomically(path) as temporary_path:
                canvas(figure).print_figure(temporary_path, metadata=metadata)
