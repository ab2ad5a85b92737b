"""A tumour and its twin beside their latent paths, as a GIF."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from PIL import Image

from gliomorph.core.arrays import Array
from gliomorph.core.files import PathLike, write_atomically
from gliomorph.figures import slices, style
from gliomorph.figures.layout import PanelFigure, create_panels, finalise_layout
from gliomorph.settings.figures import FigureSettings

DPI, FRAME_MS, PAUSE_MS = 140, 250, 1200
LINE_STYLES = {"tumour": (style.ORANGE, "-"), "twin": (style.SKY, "--")}
EXCLUSIVE_VOXEL_COLOUR = "#FF00FF"  # White could be mistaken for a vessel.


def _build_tiles(t1ce: Array, masks: Array) -> Array:
    """Return one RGB tile for each of the two `masks`, with its exclusive voxels highlighted."""
    colours = (colour for colour, _ in LINE_STYLES.values())
    tiles = np.stack(
        [slices.overlay_masks(t1ce, m, c) for m, c in zip(masks, colours, strict=True)]
    )
    tiles[masks & ~masks[::-1]] = 255 * np.array(to_rgb(EXCLUSIVE_VOXEL_COLOUR))
    return slices.pad_tiles(tiles)


def _draw_canvas(figure: PanelFigure, watermark: str) -> Any:
    """Add `watermark` to `figure`, draw it, and return its Agg canvas."""
    figure.set_dpi(DPI)
    canvas: Any = FigureCanvasAgg(figure)
    finalise_layout(figure, watermark, style.RED)
    canvas.draw()
    return canvas


def _capture_image(canvas: Any) -> Image.Image:
    """Return the current contents of `canvas` as an RGB image."""
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def render_movie_frames(
    twin: Mapping[str, Array], spacing_mm: float, watermark: str
) -> Iterator[Image.Image]:
    """Yield one image per frame of `twin`, the result of `compute_twin_trajectories`."""
    figure, frame_count = PanelFigure(FigureSettings(), 180, 58), len(twin["voxels"])
    (scan_axes, path_axes, distance_axes), figure.column_count = (
        figure.subplots(1, 3, width_ratios=[1.7, 1, 1]),
        3,
    )
    tiles = _build_tiles(twin["t1ce"], twin["masks"][:, 0])
    slices.draw_tiles(scan_axes, tiles, 2, list(LINE_STYLES))
    slices.draw_orientation_and_scale(scan_axes, tiles.shape[1:], spacing_mm)
    curves = []
    for points, (name, (colour, line_style)) in zip(
        twin["paths"], LINE_STYLES.items(), strict=True
    ):
        curves += path_axes.plot(*points.T, line_style, color=colour, label=name)
    for key, name, colour in (
        ("voxels", "in voxels", "black"),
        ("distance", "in latents", style.GREEN),
    ):
        ratios = twin[key] / (twin[key][0] or np.nan)
        curves += distance_axes.plot(range(frame_count), ratios, color=colour, label=f"gap {name}")
    distance_axes.axhline(1, color=style.SILVER, lw=0.6, zorder=0)
    path_axes.set(xlabel="Latent component 1", ylabel="Latent component 2")
    distance_axes.set(xlabel="Frame", ylabel="Gap, against the first frame's", ylim=(0, None))
    scan_artists = [*scan_axes.images, *scan_axes.texts, *scan_axes.lines]
    for axes, title in (
        (scan_axes, "Frame"),
        (path_axes, "Their latent paths"),
        (distance_axes, "Do they drift apart?"),
    ):
        figure.set_panel_title(axes, title)
    figure.legend_handles = [
        *curves,
        Patch(color=EXCLUSIVE_VOXEL_COLOUR, label="in one of the two only"),
    ]
    figure.note = "Simulated frames, not real time. Not for clinical decisions."
    dots = [line.axes.plot([], [], "o", color=line.get_color())[0] for line in curves if line.axes]
    dots[0].set_markersize(7)  # The twin's dot would hide it.
    animated_artists = [*scan_artists, scan_axes.set_title(" "), *dots]
    canvas = _draw_canvas(figure, watermark)
    background = canvas.copy_from_bbox(figure.bbox)
    for frame in range(frame_count):
        scan_axes.images[0].set_data(
            slices.build_mosaic(_build_tiles(twin["t1ce"], twin["masks"][:, frame]), 2)
        )
        scan_axes.set_title(f"Frame {frame}")
        for dot, line in zip(dots, curves, strict=True):
            dot.set_data(np.asarray(line.get_xydata())[[frame]].T)
        canvas.restore_region(background)
        for artist in animated_artists:
            figure.draw_artist(artist)
        yield _capture_image(canvas)


def render_notice_frame(reason: str, watermark: str) -> Image.Image:
    """Return an image that states the `reason` why there is no movie."""
    figure, [axes] = create_panels(FigureSettings(), panel_size=(88, 30))
    style.draw_message(axes, f"No movie: {reason}")
    axes.axis("off")
    return _capture_image(_draw_canvas(figure, watermark))


def write_movie(path: PathLike, frames: list[Image.Image]) -> None:
    """Write `frames` to `path` as a looping GIF that pauses on its first and last frame.

    All frames share one palette, which prevents flicker.
    """
    palette = frames[len(frames) // 2].quantize(method=Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations_ms = [FRAME_MS if 0 < index < len(rest) else PAUSE_MS for index in range(len(frames))]
    with write_atomically(path) as temporary_path:
        first.save(temporary_path, save_all=True, append_images=rest, duration=durations_ms, loop=0)
