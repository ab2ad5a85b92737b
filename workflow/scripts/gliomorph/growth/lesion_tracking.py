"""Lesions, and their correspondence between two aligned visits.

A lesion is a 26-connected component of a region's envelope: the region with the tissue that it
surrounds. A broken rim is therefore one lesion, and a rim that shrinks into its former necrosis is
not a new one.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from math import isclose

import numpy as np
from scipy import ndimage

from gliomorph.core.arrays import Array, Mask, find_bounding_box

LINK_GAP_MM = 2.0  # Tolerance for the errors of registration and of contouring.
Link = tuple[int, int]  # The component labels at the earlier and at the later visit.


class LesionStatus(StrEnum):
    """The values are stored in users' tables, so they must not change."""

    FIRST = auto()
    UNTRACKED = auto()
    NEW = auto()
    GROWN = auto()
    SHRUNK = auto()
    UNCHANGED = auto()
    MERGED = auto()
    SPLIT = auto()
    GONE = auto()
    FRAGMENTS = auto()


@dataclass(frozen=True)
class TrackedLesion:
    """One lesion at one visit."""

    number: int  # Identifies the lesion across a patient's visits.
    label: int  # Its component at this visit, or 0 if it is gone.
    status: LesionStatus
    volume_ml: float
    previous_ml: float | None = None  # The total volume of `parents`.
    parents: tuple[int, ...] = ()  # The numbers of its lesions at the previous visit.
    onset_index: int = 0  # The visit at which it was new, or 0 if its onset was not observed.


def label_components(envelope: Mask) -> Array:
    """Return the labels of the 26-connected components of `envelope`, with its holes filled."""
    labels, box = np.zeros(envelope.shape, np.int32), find_bounding_box(envelope)
    background = ndimage.label(~np.pad(envelope[box], 1))[0]
    filled = (background != background[0, 0, 0])[1:-1, 1:-1, 1:-1]
    if filled.size:
        labels[box] = ndimage.label(filled, np.ones((3, 3, 3)))[0]
    return labels


def measure_components(labels: Array, region: Mask, voxel_ml: float) -> dict[int, float]:
    """Return the volume in ml of `region` within each component of `labels` that contains any."""
    components, counts = np.unique(labels[region], return_counts=True)
    return dict(zip(components.tolist(), (counts * voxel_ml).tolist(), strict=True))


def _find_neighbour(
    component: Mask, other_labels: Array, candidates: Collection[int], gap_voxels: Array
) -> int | None:
    """Return the one of `candidates` with the most voxels within `gap_voxels` of `component`."""
    box = find_bounding_box(component, int(gap_voxels.max()))
    if not component[box].size:  # Resampling can remove a component that is smaller than a voxel.
        return None
    dilated = ndimage.maximum_filter(component[box], tuple(2 * gap_voxels + 1), mode="constant")
    labels = other_labels[box][dilated]
    labels = labels[np.isin(labels, list(candidates))]
    return int(np.bincount(labels).argmax()) if labels.size else None


def find_links(
    earlier_labels: Array,
    later_labels: Array,
    earlier_lesions: Collection[int],
    later_volumes: Mapping[int, float],
    zooms: Array,
    min_volume_ml: float,
    suspected_shift_mm: float = 0,
) -> set[Link]:
    """Return the pairs of components that are the same lesion. The label arrays share a grid.

    Components that overlap are linked. One without overlap is linked to a lesion within
    `LINK_GAP_MM`, or to another unlinked one within `suspected_shift_mm`. A later component under
    `min_volume_ml` is linked only if it is the largest remainder of an earlier lesion.
    """
    common = (earlier_labels > 0) & (later_labels > 0)
    base = int(later_labels.max(initial=0)) + 1
    codes = np.unique(earlier_labels[common].astype(np.int64) * base + later_labels[common])
    pairs = (divmod(code, base) for code in codes.tolist())
    overlaps = [(a, b) for a, b in pairs if a in earlier_lesions and b in later_volumes]
    largest_children = dict(sorted(overlaps, key=lambda link: later_volumes[link[1]]))
    later_lesions = {*select_lesions(later_volumes, min_volume_ml), *largest_children.values()}
    links = {link for link in overlaps if link[1] in later_lesions}

    gap_voxels = np.ceil(LINK_GAP_MM / zooms).astype(int)
    for label in sorted(later_lesions - {b for _, b in links}):
        component = later_labels == label
        parent = _find_neighbour(component, earlier_labels, earlier_lesions, gap_voxels)
        if not parent and suspected_shift_mm:
            unlinked = set(earlier_lesions) - {a for a, _ in links}
            shift_voxels = np.ceil(suspected_shift_mm / zooms).astype(int)
            parent = _find_neighbour(component, earlier_labels, unlinked, shift_voxels)
        if parent:
            links.add((parent, label))
    for label in set(earlier_lesions) - {a for a, _ in links}:
        if child := _find_neighbour(
            earlier_labels == label, later_labels, later_lesions, gap_voxels
        ):
            links.add((label, child))
    return links


def select_lesions(volumes: Mapping[int, float], min_volume_ml: float) -> list[int]:
    """Return the labels in `volumes` that have at least `min_volume_ml`, largest first."""
    labels = [label for label, volume in volumes.items() if volume >= min_volume_ml - 1e-9]
    return sorted(labels, key=lambda label: -volumes[label])


def _classify_change(volume_ml: float, previous_ml: float) -> LesionStatus:
    if isclose(volume_ml, previous_ml, rel_tol=1e-6):
        return LesionStatus.UNCHANGED
    return LesionStatus.GROWN if volume_ml > previous_ml else LesionStatus.SHRUNK


def track_lesions(
    previous: Sequence[TrackedLesion],
    volumes: Mapping[int, float],
    links: Collection[Link],
    min_volume_ml: float,
    visit_index: int,
    unused_numbers: Iterator[int],
) -> list[TrackedLesion]:
    """Return the lesions of a visit, largest first, followed by those of `previous` that are gone.

    `volumes` are the visit's component volumes, and `links` is the result of `find_links`. A lesion
    inherits the number of its largest parent that no larger lesion has inherited.
    """
    by_label = {lesion.label: lesion for lesion in previous if lesion.label}
    children = {label: {b for a, b in links if a == label} for label in by_label}
    labels = {*select_lesions(volumes, min_volume_ml), *(b for _, b in links)}
    lesions: list[TrackedLesion] = []
    for label in sorted(labels, key=lambda label: (-volumes[label], label)):
        parents = [lesion for a, lesion in by_label.items() if label in children[a]]
        parents.sort(key=lambda lesion: -lesion.volume_ml)
        previous_ml = sum(parent.volume_ml for parent in parents)
        if not parents:
            status = LesionStatus.NEW
        elif len(parents) > 1:
            status = LesionStatus.MERGED
        elif len(children[parents[0].label]) > 1:
            status = LesionStatus.SPLIT
        else:
            status = _classify_change(volumes[label], previous_ml)
        numbers = tuple(parent.number for parent in parents)
        inherited = {lesion.number for lesion in lesions}
        number = next((n for n in numbers if n not in inherited), None) or next(unused_numbers)
        onset_index = min((parent.onset_index for parent in parents), default=visit_index)
        lesions.append(
            TrackedLesion(number, label, status, volumes[label], previous_ml, numbers, onset_index)
        )
    return lesions + [
        TrackedLesion(lesion.number, 0, LesionStatus.GONE, 0, lesion.volume_ml, (lesion.number,))
        for label, lesion in by_label.items()
        if not children[label]
    ]
