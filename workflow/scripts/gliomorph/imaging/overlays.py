"""The quality-control picture of a prepared scan. It shows nothing outside the brain."""

from collections.abc import Mapping

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw
from scipy import ndimage
from skimage.feature import canny

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.imaging.atlas import load_brain_mask
from gliomorph.imaging.preparation_limits import SEQUENCE_NAMES

MARGIN_MM = 12
ZOOM = 2
TITLE_HEIGHT = 34
ATLAS_COLOUR, EDGE_COLOUR = (86, 180, 233), (240, 228, 66)
TISSUE_COLOURS = {4: (0, 158, 115), 2: (86, 180, 233), 1: (213, 94, 0)}


def _extract_plane(values: Array, axis: int, index: int, order: int = 0) -> Array:
    """Return a slice with the patient's left on the left, enlarged by `ZOOM`."""
    plane = np.rot90(values.take(index, axis))
    return ndimage.zoom(plane, ZOOM, order=order, mode="nearest", grid_mode=True)


def _find_outline(mask: Mask) -> Mask:
    return np.asarray(mask & ~ndimage.binary_erosion(mask, iterations=2))


def draw_overlays(images: Mapping[str, Array], brain: Mask, tissue: Array | None) -> Picture.Image:
    """Return a column per step, and an axial, a coronal and a sagittal row through the tumour.

    The arguments are on the atlas grid. The columns are T1ce under the atlas's outline, each other
    sequence under the edges of T1ce and, if there is a mask, T1ce under its outlines.
    """
    atlas = load_brain_mask()
    box = find_bounding_box(atlas, MARGIN_MM)
    atlas, brain = atlas[box], brain[box]
    labels = np.zeros(brain.shape, np.uint8) if tissue is None else tissue[box]
    scaled = {}
    for name, values in images.items():
        low, high = np.percentile(values[box][brain][::11], [0.5, 99.7])
        scaled[name] = np.clip((values[box] - low) / (high - low or 1), 0, 1) * brain
    others = [name for name in SEQUENCE_NAMES if name != "t1ce"]
    titles = ["T1ce, atlas outline", *(f"{SEQUENCE_NAMES[name]}, edges of T1ce" for name in others)]
    titles += ["T1ce, mask"] * (tissue is not None)

    rows = []
    for axis in (2, 1, 0):
        profile = np.count_nonzero(labels if labels.any() else brain, tuple({0, 1, 2} - {axis}))
        index = int(profile.argmax())
        template, plane_labels = (_extract_plane(v, axis, index) for v in (atlas, labels))
        planes = {k: _extract_plane(v, axis, index, 1) for k, v in scaled.items()}
        # All sequences share the brain's outline by construction, so only inner edges are drawn.
        interior = ndimage.binary_erosion(_extract_plane(brain, axis, index), iterations=3 * ZOOM)
        edges = canny(planes["t1ce"], 1.5 * ZOOM, 0.87, 0.95, interior, use_quantiles=True)
        outlines = {c: _find_outline(plane_labels == code) for code, c in TISSUE_COLOURS.items()}
        layers = [("t1ce", {ATLAS_COLOUR: _find_outline(template)})]
        layers += [(name, {EDGE_COLOUR: edges}) for name in others] + [("t1ce", outlines)]
        panels = []
        for name, lines in layers[: len(titles)]:
            panel = np.repeat((planes[name] * 255).astype(np.uint8)[..., None], 3, axis=-1)
            for colour, line in lines.items():
                panel[line] = colour
            padding = max(brain.shape[:2]) * ZOOM - panel.shape[1]
            panels.append(np.pad(panel, ((0, 0), (padding // 2, padding - padding // 2), (0, 0))))
        rows.append(np.hstack(panels))
    picture = Picture.fromarray(np.pad(np.vstack(rows), ((TITLE_HEIGHT, 0), (0, 0), (0, 0))))
    for index, title in enumerate(titles):
        position = ((index + 0.5) * picture.width / len(titles), TITLE_HEIGHT / 2)
        ImageDraw.Draw(picture).text(position, title, "white", anchor="mm", font_size=26)
    return picture
