"""Figure size, panel grid, panel letters and footer.

Lengths are in mm for a 180 mm page and a 7 pt font. The `figures` settings scale them.
"""

import logging
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gliomorph.settings.figures import FigureSettings

log = logging.getLogger("gliomorph")
PAGE_WIDTH_MM, BASE_FONT_SIZE, MM_PER_INCH = 180.0, 7.0, 25.4
CHARACTER_WIDTH = 0.55  # The width of an average character, in font sizes.
AXIS_LABEL_WIDTH_MM = 13  # The width of a panel's y ticks and label.


def wrap_text(text: str, width: float) -> str:
    """Return `text` with each line wrapped at `width` characters (at least 8)."""
    lines = (textwrap.fill(line, max(int(width), 8)) for line in text.split("\n"))
    return "\n".join(lines)


def _collapse_unused(ratios: Any, used_indices: set[int]) -> list[float]:
    """Return the grid `ratios`, with those outside `used_indices` reduced to nearly 0."""
    return [ratio * (1 if i in used_indices else 1e-3) for i, ratio in enumerate(ratios)]


class PanelFigure(Figure):
    """A figure with lettered panels and a legend below them. `note` joins its caption."""

    def __init__(
        self, figure_settings: FigureSettings, width: float, height: float, min_width: float = 0
    ) -> None:
        """Create a figure of `width` x `height` mm, scaled by `figure_settings`.

        The font size is reduced if the resulting width is below `min_width` mm.
        """
        scale = figure_settings.font_size / BASE_FONT_SIZE
        self.width_mm = min(
            width * max(figure_settings.width_mm / PAGE_WIDTH_MM, scale), figure_settings.width_mm
        )
        if self.width_mm < min_width * scale:
            scale = self.width_mm / min_width
            log.warning(
                "Some figures use a font below `figures.font_size` to fit `figures.width_mm`."
            )
        mpl.rcParams["font.size"] = self.font_size = BASE_FONT_SIZE * scale
        super().__init__(
            (self.width_mm / MM_PER_INCH, height * max(scale, self.width_mm / width) / MM_PER_INCH),
            layout="constrained",
        )
        self.column_count, self.has_letters, self._letter_count = 1, True, 0
        self.legend_handles: list[Artist] = []
        self.note = ""
        self.empty_panels: dict[Axes, str] = {}  # Axes without data -> the reason.

    def count_characters(self, width_mm: float) -> float:
        """Return how many average characters fit in `width_mm`."""
        return width_mm / MM_PER_INCH * 72 / (CHARACTER_WIDTH * self.font_size)

    def set_panel_title(self, axes: Axes, text: str) -> None:
        """Set the title of `axes` to `text`, and label it with the next panel letter."""
        width_mm = (
            self.width_mm / self.column_count
            - AXIS_LABEL_WIDTH_MM * self.font_size / BASE_FONT_SIZE
        )
        title = axes.set_title(wrap_text(text, self.count_characters(width_mm)) or " ")
        if self.has_letters:
            cycle_count, letter = divmod(self._letter_count, 26)
            options: dict[str, Any] = {"ha": "right", "va": "top", "weight": "bold"}
            name, offset = chr(ord("A") + letter) * (cycle_count + 1), (-0.7, 0.15)
            axes.annotate(name, (0, 1), offset, title, "offset fontsize", size="large", **options)
            self._letter_count += 1

    def add_legend_handles(self, axes: Axes) -> None:
        """Append the labelled artists of `axes` to the footer legend."""
        self.legend_handles += axes.get_legend_handles_labels()[0]

    def remove_empty_panels(self) -> None:
        """Hide `empty_panels`, close the gaps, and append their reasons to `note`.

        The other panels keep their letters, which the caption refers to. If no panel has data,
        the image shows the reason, because its files must exist.
        """
        if not self.empty_panels:
            return
        reasons = [
            " ".join(f"{axes.get_title(loc='left')}{axes.get_title()}".split()) + f": {reason}"
            for axes, reason in self.empty_panels.items()
        ]
        notes = (f"Not drawn. {reason.removeprefix(': ').rstrip('.')}." for reason in reasons)
        self.note = "\n".join(filter(None, [self.note, *dict.fromkeys(notes)]))
        for axes in self.empty_panels:
            axes.set_visible(False)
        specs = [spec for a in self.axes if a.get_visible() and (spec := a.get_subplotspec())]
        if not specs:
            message = wrap_text(next(iter(self.empty_panels.values())), 50)
            self.text(0.5, 0.5, message, ha="center", va="center", color="#444444")
            return
        for grid in {spec.get_gridspec() for spec in specs}:
            grid_specs = [spec for spec in specs if spec.get_gridspec() is grid]
            rows = {row for spec in grid_specs for row in spec.rowspan}
            columns = {column for spec in grid_specs for column in spec.colspan}
            grid.set_height_ratios(_collapse_unused(grid.get_height_ratios(), rows))
            grid.set_width_ratios(_collapse_unused(grid.get_width_ratios(), columns))

    def add_footer(self) -> float:
        """Draw the legend at the bottom; return its height in inches."""
        height, character_count = 0.0, self.count_characters(self.width_mm - 4)
        if self.legend_handles:
            labels = [
                wrap_text(str(handle.get_label()), character_count - 7)
                for handle in self.legend_handles
            ]
            widths = [max(map(len, label.split("\n"))) + 6 for label in labels]
            columns = (
                len(labels)
                if sum(widths) < character_count
                else max(int(character_count // max(widths)), 1)
            )
            legend = self.legend(
                self.legend_handles,
                labels,
                ncols=columns,
                loc="lower center",
                bbox_to_anchor=(self.get_figwidth() / 2, height),
                bbox_transform=self.dpi_scale_trans,
            )
            height = legend.get_window_extent().y1 / self.dpi
        return height


def create_panels(
    figure_settings: FigureSettings,
    panel_count: int = 1,
    panel_size: tuple[float, float] = (88, 68),
    columns: int = 0,
    min_width: float = 42,
    indices_3d: Sequence[int] = (),
) -> tuple[PanelFigure, list[Any]]:
    """Return a figure and `panel_count` axes of `panel_size` (width, height) mm each.

    `columns` is the maximum per row (0: all). Rows are added if a panel would be narrower than
    `min_width` mm. The axes at `indices_3d` have a 3-D projection.
    """
    max_columns = int(
        figure_settings.width_mm // (min_width * figure_settings.font_size / BASE_FONT_SIZE)
    )
    requested_columns = min(columns or panel_count, panel_count)
    rows = -(-panel_count // max(min(requested_columns, max_columns), 1))
    columns = -(-panel_count // rows)
    figure = PanelFigure(
        figure_settings,
        min(panel_size[0] * requested_columns, PAGE_WIDTH_MM),
        panel_size[1] * rows,
        min_width,
    )
    figure.column_count, figure.has_letters = columns, panel_count > 1
    grid = figure.add_gridspec(rows, columns)
    projections = ["3d" if index in indices_3d else None for index in range(panel_count)]
    return figure, [
        figure.add_subplot(grid[i], projection=projection)
        for i, projection in enumerate(projections)
    ]


def finalise_layout(figure: Figure, watermark: str, colour: str) -> None:
    """Add the footer and `watermark` to `figure`, then freeze its layout for all file formats."""
    bottom = 0.0
    if isinstance(figure, PanelFigure):
        figure.remove_empty_panels()
        bottom = figure.add_footer()
    top = 1.6 * mpl.rcParams["font.size"] / 72 if watermark else 0
    figure.set_figheight(height := figure.get_figheight() + bottom + top)
    if watermark:
        figure.text(0.995, 0.995, watermark, ha="right", va="top", color=colour, weight="bold")
    engine: Any = figure.get_layout_engine()
    engine.set(rect=(0, bottom / height, 1, 1 - (bottom + top) / height))
    engine.execute(figure)
    figure.set_layout_engine("none")
