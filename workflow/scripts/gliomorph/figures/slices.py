"""Mosaics of axial slices, with orientation labels and a scale bar."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from gliomorph.core.arrays import Array
from gliomorph.figures.style import ORANGE

CHANNEL_NAMES = ("T1", "T1ce", "T2", "FLAIR")
SCALE_BAR_LENGTHS_MM = (5, 10, 20, 50)


def overlay_masks(grey: Array, masks: Array, colour: str = ORANGE) -> Array:
    """Return RGB images (count, height, width, 3): the slice `grey` under each of `masks`."""
    base = np.repeat(grey[..., None], 3, axis=-1)
    blended = (0.3 * base + 0.7 * 255 * np.array(to_rgb(colour))).astype(np.uint8)
    return np.where(masks[..., None], blended, base)


def build_mosaic(tiles: Array, columns: int) -> Array:
    """Return `tiles` (count, height, width, ...) as one image, with `columns` tiles per row."""
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, len(tiles) // columns)])


def draw_tiles(axes: Axes, tiles: Array, columns: int, labels: Sequence[str] = ()) -> None:
    """Draw `tiles` as a mosaic, with each of `labels` at the top of its tile."""
    height, width = tiles.shape[1:3]
    axes.imshow(build_mosaic(tiles, columns), cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False, anchor="NW")
    for index, label in enumerate(labels):
        row, column = divmod(index, columns)
        position = (column + 0.5) * width, (row + 0.03) * height
        axes.text(*position, label, color="white", ha="center", va="top", in_layout=False)


def label_tile_axes(
    axes: Axes, tiles: Array, column_labels: Sequence[str], row_labels: Sequence[str]
) -> None:
    """Set the tick labels of a mosaic of `tiles` to `column_labels` and `row_labels`."""
    height, width = tiles.shape[1:3]
    axes.set_xticks((np.arange(len(column_labels)) + 0.5) * width, column_labels)
    axes.set_yticks((np.arange(len(row_labels)) + 0.5) * height, row_labels)
    axes.tick_params(length=0)


def pad_tiles(tiles: Array, top: float = 0.18) -> Array:
    """Return `tiles` with a black margin for labels. `top` is a fraction of the tile height."""
    height = tiles.shape[1]
    margins = [(0, 0), (round(top * height), round(0.14 * height)), (2, 2), (0, 0)]
    return np.pad(tiles, margins[: tiles.ndim])


def draw_orientation_and_scale(
    axes: Axes, shape: Sequence[int], spacing_mm: float, colour: str = "white"
) -> None:
    """Draw L, R and a scale bar in the first tile, whose size is `shape` (height, width).

    Slices are viewed from above, so the patient's right is on the right.
    """
    height, width = shape[:2]
    options: dict[str, Any] = {"color": colour, "size": "small", "in_layout": False}
    for side, x, align in (("L", 0.03, "left"), ("R", 0.97, "right")):
        axes.text(x * width - 0.5, 0.24 * height, side, ha=align, va="center", **options)
    bar_mm = max(
        (mm for mm in SCALE_BAR_LENGTHS_MM if mm <= 0.4 * width * spacing_mm),
        default=SCALE_BAR_LENGTHS_MM[0],
    )
    start, y = 0.04 * width - 0.5, 0.94 * height - 0.5
    end = start + bar_mm / spacing_mm
    axes.plot([start, end], [y, y], color=colour, solid_capstyle="butt", scalex=False, scaley=False)
    axes.text(end + 0.03 * width, y, f"{bar_mm} mm", va="center", **options)
