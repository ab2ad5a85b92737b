"""Rendering of one registered figure from its input files."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from gliomorph.core.files import PathLike, read_arrays, write_text
from gliomorph.core.tables import read_table
from gliomorph.figures.style import FigureContext, apply_style, save_figure
from gliomorph.settings import Settings


def render_figure(
    module: str,
    inputs: Mapping[str, PathLike],
    outputs: Sequence[PathLike],
    settings: Settings,
    watermark: str,
    caption_lines: Sequence[str],
    caption_path: PathLike,
) -> None:
    """Draw a figure and save it to each path in `outputs`.

    The figure's name is the stem of `outputs[0]`. `draw_<name>` in `gliomorph.figures.<module>`
    receives the contents of `inputs` as keyword arguments. `caption_path` gets `caption_lines`,
    followed by the figure's notes on this study.
    """
    apply_style(settings.figures)
    data = {
        name: read_arrays(path) if Path(path).suffix == ".npz" else read_table(path)
        for name, path in inputs.items()
    }
    figure_name = Path(outputs[0]).stem
    draw_figure = getattr(import_module(f"gliomorph.figures.{module}"), f"draw_{figure_name}")
    context = FigureContext(settings.estimator, settings.lyapunov.band, settings)
    figure = draw_figure(context, **data)
    save_figure(figure, outputs, watermark)
    write_text(caption_path, "\n".join(filter(None, [*caption_lines, figure.note])) + "\n")
