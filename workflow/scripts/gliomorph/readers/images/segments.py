"""Files of named segments that may overlap: DICOM-SEG, RTSTRUCT and 3D Slicer's NRRD."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gliomorph.core.errors import InputError
from gliomorph.readers.images.image import Image


class Segment(NamedTuple):
    """A segment's number in its file, and its name, which can identify a patient."""

    number: int
    name: str


@dataclass(frozen=True)
class SegmentFile:
    """The list of a file's segments, whose voxels are read on demand."""

    segments: list[Segment]
    # Yields a boolean image for each given index into `segments`, all on one grid.
    read_masks: Callable[[Sequence[int]], Iterator[Image]]
    has_grid: bool = True  # False for contours, for which the reader chooses a grid.


def create_label_map(segment_file: SegmentFile, path: str) -> Image:
    """Return an image of segment numbers. Raise InputError if segments overlap."""
    label_map = None
    masks = segment_file.read_masks(range(len(segment_file.segments)))
    for segment, mask in zip(segment_file.segments, masks, strict=True):
        label_map = label_map or replace(mask, values=np.zeros(mask.values.shape, np.uint16))
        if label_map.values[mask.values].any():
            raise InputError(f"{path} has overlapping segments; name it in the `mask` column")
        label_map.values[mask.values] = segment.number
    if label_map is None:
        raise InputError(f"{path} has no segments")
    return replace(label_map, segments=dict(segment_file.segments))
