"""Slice images for the pages. Outlines are SVG paths, so they scale and can be hidden."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from gliomorph.cohort.tissue import TISSUES
from gliomorph.core.arrays import Array, Mask

STRIP_FRAMES = 8
FIGURE_PIXELS_PER_MM = 9
MIN_WIDTH_MM, MARGIN_FACTOR = 48, 1.2  # A view's smallest width, and its width over the tumour's.
SCALE_BAR_MM = 10
SIDE_LABELS = {"axial": "LR", "coronal": "LR", "sagittal": "PA"}  # In a preview's plane order.
CHANGE_CODES = {"retained": 1, "gained": 2, "lost": 3, "new": 4}


class Plane(NamedTuple):
    """A 2-D slice: its label codes, and its uint8 T1ce intensities if the scan has images."""

    labels: Array
    grey: Array | None = None


class SliceView(NamedTuple):
    """One anatomical plane of a scan. Coordinates are in voxels."""

    name: str
    sides: str
    image: str  # Empty for a mask alone.
    size: int
    crop: tuple[float, float, float]  # Left, top and width.
    outlines: dict[str, str]
    scale_bar_length: float  # The length of `SCALE_BAR_MM`.


def encode_data_uri(image: Image.Image, image_format: str, quality: int = 80) -> str:
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=quality)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _find_runs(mask: Mask) -> Array:
    """Return an (n, 3) array with the row, start column and length of each run in `mask`."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return np.c_[rows[::2], columns[::2], columns[1::2] - columns[::2]]


def trace_outline(mask: Mask) -> str:
    """Return an SVG path along the voxel edges of the 2-D `mask`, without smoothing."""
    horizontal, vertical = (
        _find_runs(np.diff(m, axis=0, prepend=False, append=False)) for m in (mask, mask.T)
    )
    return "".join(
        [f"M{x} {y}h{n}" for y, x, n in horizontal.tolist()]
        + [f"M{x} {y}v{n}" for x, y, n in vertical.tolist()]
    )


def trace_fill(mask: Mask) -> str:
    """Return an SVG path that covers the voxels of the 2-D `mask`."""
    return "".join(f"M{x} {y}h{n}v1h-{n}z" for y, x, n in _find_runs(mask).tolist())


def _get_bounds(tissue: Array) -> Array:
    """Return [start, stop) of the non-zero voxels of `tissue`, or of the slice if it has none."""
    points = np.argwhere(tissue if tissue.any() else np.ones_like(tissue))
    return np.array([points.min(axis=0), points.max(axis=0) + 1])


def _build_view(
    name: str, plane: Plane, codes: Mapping[str, int], width: float, spacing: float
) -> SliceView:
    """Return `plane` cropped to `width` voxels around its labels, with a path for each code."""
    labels, grey = plane
    top, left = (_get_bounds(labels).mean(axis=0) - width / 2).round(1).tolist()
    trace = trace_fill if grey is None else trace_outline
    # The first code is drawn last, so that its outline lies on top where two coincide.
    paths = {key: trace(labels == code) for key, code in [*codes.items()][::-1] if code in labels}
    image = "" if grey is None else encode_data_uri(Image.fromarray(grey), "webp", 90)
    crop, scale_bar_length = (left, top, round(width, 1)), round(SCALE_BAR_MM / spacing, 2)
    return SliceView(name, SIDE_LABELS[name], image, len(labels), crop, paths, scale_bar_length)


def compute_view_width(label_maps: Iterable[Array], spacing: float) -> float:
    """Return the width in voxels of a square that shows any of the 2-D `label_maps` whole.

    If none has a label, it is the width of the slices. `spacing` is the voxel size in mm.
    """
    label_maps = list(label_maps)
    widths = [MARGIN_FACTOR * np.ptp(_get_bounds(m), axis=0).max() for m in label_maps if m.any()]
    return float(max([*(widths or map(len, label_maps)), MIN_WIDTH_MM / spacing]))


def build_views(planes: Sequence[Plane], width: float, spacing: float) -> list[SliceView]:
    """Return the tissues in each of `planes`, cropped to `width` voxels of `spacing` mm."""
    return [
        _build_view(name, plane, TISSUES, width, spacing)
        for name, plane in zip(SIDE_LABELS, planes, strict=False)
    ]


def build_change_view(labels: Array, width: float, spacing: float) -> SliceView:
    """Return the axial slice `labels` of `CHANGE_CODES`, cropped as by `build_views`."""
    return _build_view("axial", Plane(labels), CHANGE_CODES, width, spacing)


def encode_frame_strip(preview: Mapping[str, Array]) -> str:
    """Return a PNG data URI of `STRIP_FRAMES` simulated frames, or "" if `preview` has none."""
    if not len(frames := preview.get("frames", np.empty(0))):
        return ""
    indices = np.linspace(0, len(frames) - 1, STRIP_FRAMES).round().astype(int)
    masks = np.unpackbits(frames[indices], axis=-1) > 0
    (top, left), (bottom, right) = _get_bounds(masks.max(axis=0))
    masks = np.pad(masks[:, top:bottom, left:right], [(0, 0), (2, 2), (2, 2)])
    return encode_data_uri(Image.fromarray(np.hstack([*masks])), "png")


def encode_figure(path: str) -> tuple[str, int]:
    """Return the PNG at `path` as a WebP data URI, and its printed width in mm."""
    with Image.open(path) as image:
        width = round(25.4 * image.width / image.info["dpi"][0])
        image.thumbnail((FIGURE_PIXELS_PER_MM * width, image.height), Image.Resampling.LANCZOS)
        return encode_data_uri(image.convert("RGB"), "webp"), width


def compute_box_count_plot(sizes: Array, counts: Array) -> dict[str, list[list[float]]]:
    """Return log `counts` against log `sizes`, and their fitted line, in a 100 x 100 SVG."""
    x, y = np.log(sizes), np.log(counts)
    line = np.polyval(np.polyfit(x, y, 1), x)
    low, high = min(y.min(), line.min()), max(y.max(), line.max())
    horizontal = 8 + 84 * (x - x[0]) / np.ptp(x)
    points, fit = (
        np.c_[horizontal, 92 - 84 * (v - low) / (high - low or 1)].round(1) for v in (y, line)
    )
    return {"points": points.tolist(), "line": fit[[0, -1]].tolist()}
