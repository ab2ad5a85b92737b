"""Alignment, lesion tracking and spatial change over all visits of each patient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from gliomorph.cohort.scan import Scan, encode_file_stem
from gliomorph.cohort.tissue import REGIONS, extract_region_mask
from gliomorph.core.arrays import Array, Box, find_bounding_box
from gliomorph.core.errors import InputError
from gliomorph.core.regions import Region
from gliomorph.core.tables import Row
from gliomorph.growth.lesion_tracking import (
    LesionStatus,
    TrackedLesion,
    find_links,
    label_components,
    measure_components,
    select_lesions,
    track_lesions,
)
from gliomorph.growth.spatial_change import (
    build_change_map,
    extract_change_slice,
    measure_boundary_shift,
    measure_gain_distances,
    pack_change_map,
)
from gliomorph.growth.visit_alignment import (
    VisitAlignment,
    VisitScan,
    align_visits,
    load_visit,
    resample_labels,
)
from gliomorph.imaging.resampling import IDENTITY
from gliomorph.readers.images.image import Image
from gliomorph.settings import Settings
from gliomorph.shape.measures import ENVELOPE_REGIONS

ALIGNMENT_COLUMNS = [
    *("subject", "previous_subject", "alignment", "is_aligned", "edge_agreement"),
    *("suspected_shift_mm", "transform", "note"),
]
CHANGE_COLUMNS = [
    *("subject", "region", "gained_ml", "lost_ml", "new_lesion_ml", "new_measurable_ml"),
    *("boundary_shift_mm", "gained_distance_mm", "gained_max_distance_mm", "outside_first_ml"),
    "onset_subject",
]
LESION_COLUMNS = [
    *("subject", "region", "lesion", "status", "volume_ml", "previous_ml", "measurable", "parents"),
    *("x_mm", "y_mm", "z_mm"),
]


@dataclass(frozen=True)
class SpatialResults:
    """The table rows and arrays of any number of patients."""

    alignments: list[Row] = field(default_factory=list)  # Per later visit.
    changes: list[Row] = field(default_factory=list)  # Per aligned visit and region.
    lesions: list[Row] = field(default_factory=list)  # Per visit and lesion of `follow_up.region`.
    slices: dict[str, Array] = field(default_factory=dict)  # See `extract_change_slice`.
    change_maps: dict[str, Array] = field(default_factory=dict)  # See `pack_change_map`.


@dataclass(frozen=True)
class AlignedInterval:
    """Two consecutive visits, with tissue codes cropped to `box` on the grid of the later one."""

    alignment: VisitAlignment
    box: Box
    earlier: Array
    later: Array
    first: Array | None  # The patient's first visit, if every interval since then is aligned.


class RegionTracker:
    """Tracks the lesions of one region through the visits of one patient."""

    def __init__(self, region: Region, settings: Settings) -> None:
        self.region, self.settings = region, settings
        self.subjects: list[str] = []
        self.lesions: list[TrackedLesion] = []
        self._unused_numbers = count(1)

    def start_tracks(self, visit: VisitScan) -> None:
        """Number the lesions of `visit`, which is the first or is not aligned with the previous."""
        status = LesionStatus.UNTRACKED if self.subjects else LesionStatus.FIRST
        volumes = self._label_visit(visit)
        self.lesions = [
            TrackedLesion(next(self._unused_numbers), label, status, volumes[label])
            for label in select_lesions(volumes, self.settings.tumour.min_volume_ml)
        ]

    def _label_visit(self, visit: VisitScan) -> dict[int, float]:
        """Make `visit` the current visit, and return the volumes of its components by label."""
        tissue, box = visit.tissue, find_bounding_box(visit.tissue.values)
        self.subjects.append(visit.subject)
        self.labels = Image(np.zeros(tissue.values.shape, np.int32), tissue.affine)
        envelope = ENVELOPE_REGIONS.get(self.region, self.region)
        labels = label_components(extract_region_mask(tissue.values[box], envelope))
        self.labels.values[box] = labels
        mask = extract_region_mask(tissue.values[box], self.region)
        self.volumes = measure_components(labels, mask, _get_voxel_ml(tissue))
        return self.volumes

    def extend_tracks(self, visit: VisitScan, interval: AlignedInterval) -> tuple[Row, Array]:
        """Track the lesions into `visit`. Return its row of changes and its cropped change map."""
        alignment, box, zooms = interval.alignment, interval.box, visit.tissue.zooms
        min_volume_ml = self.settings.tumour.min_volume_ml
        earlier_labels = resample_labels(self.labels, visit.tissue, alignment.transform)[box]
        volumes = self._label_visit(visit)
        later_labels = self.labels.values[box]
        links = find_links(
            earlier_labels,
            later_labels,
            {lesion.label for lesion in self.lesions if lesion.label},
            volumes,
            zooms,
            min_volume_ml,
            alignment.suspected_shift_mm or 0,
        )
        self.lesions = track_lesions(
            self.lesions,
            volumes,
            links,
            min_volume_ml,
            len(self.subjects) - 1,
            self._unused_numbers,
        )
        new = [lesion for lesion in self.lesions if lesion.status == LesionStatus.NEW]
        onset_index = max((x.onset_index for x in self.lesions if self.is_measurable(x)), default=0)
        earlier, later = (
            extract_region_mask(tissue, self.region)
            for tissue in (interval.earlier, interval.later)
        )
        voxel_ml = _get_voxel_ml(visit.tissue)
        row = {
            "subject": visit.subject,
            "region": self.region,
            "gained_ml": np.count_nonzero(later & ~earlier) * voxel_ml,
            "lost_ml": np.count_nonzero(earlier & ~later) * voxel_ml,
            "new_lesion_ml": sum(lesion.volume_ml for lesion in new),
            "new_measurable_ml": sum(x.volume_ml for x in new if self.is_measurable(x)),
            "boundary_shift_mm": measure_boundary_shift(
                np.isin(earlier_labels, [a for a, _ in links]),
                np.isin(later_labels, [b for _, b in links]),
                zooms,
            ),
            "onset_subject": self.subjects[onset_index] if onset_index else None,
        }
        if (distances := measure_gain_distances(earlier, later, zooms)).size:
            row["gained_distance_mm"] = np.median(distances)
            row["gained_max_distance_mm"] = distances.max()
        if interval.first is not None:
            first = extract_region_mask(interval.first, self.region)
            row["outside_first_ml"] = np.count_nonzero(later & ~first) * voxel_ml
        return row, build_change_map(earlier, later, np.isin(later_labels, [x.label for x in new]))

    def is_measurable(self, lesion: TrackedLesion) -> bool:
        return lesion.volume_ml >= self.settings.follow_up.min_measurable_ml

    def list_lesion_rows(self) -> list[Row]:
        """Return a row per lesion of the current visit, and one for all its fragments."""
        box = find_bounding_box(self.labels.values)
        labels, corner = self.labels.values[box], [axis_slice.start for axis_slice in box]
        rows: list[Row] = []
        for lesion in self.lesions:
            row = {
                "lesion": lesion.number,
                "status": lesion.status.value,
                "volume_ml": lesion.volume_ml,
                "previous_ml": lesion.previous_ml,
                "measurable": self.is_measurable(lesion),
                "parents": " ".join(map(str, lesion.parents)),
            }
            if lesion.label:
                centroid = np.argwhere(labels == lesion.label).mean(axis=0) + corner
                position = self.labels.affine[:3] @ [*centroid, 1]
                row |= dict(zip(("x_mm", "y_mm", "z_mm"), position.round(1), strict=True))
            rows.append(row)
        if fragments := self.volumes.keys() - {lesion.label for lesion in self.lesions}:
            volume_ml = sum(self.volumes[label] for label in sorted(fragments))
            status = LesionStatus.FRAGMENTS.value
            rows.append({"status": status, "volume_ml": volume_ml, "measurable": False})
        return [{"subject": self.subjects[-1], "region": self.region} | row for row in rows]


def _get_voxel_ml(image: Image) -> float:
    return round(abs(float(np.linalg.det(image.affine))), 6) / 1000


def _describe_alignment(alignment: VisitAlignment, earlier: VisitScan, later: VisitScan) -> Row:
    """Return the row of `visit_alignment.tsv` for the interval from `earlier` to `later`."""
    transform = " ".join(f"{value:.9g}" for value in alignment.transform.flat)
    return {
        "subject": later.subject,
        "previous_subject": earlier.subject,
        "alignment": alignment.status.value,
        "is_aligned": alignment.is_aligned,
        "edge_agreement": alignment.edge_agreement,
        "suspected_shift_mm": alignment.suspected_shift_mm,
        "transform": transform if alignment.is_aligned else None,
        "note": alignment.note,
    }


def _store_change_map(
    results: SpatialResults, visit: VisitScan, codes: Array, box: Box, spacing_mm: float
) -> None:
    """Add the change map `codes`, which covers `box` of `visit`, and its slice to `results`."""
    stem, change_map = encode_file_stem(visit.subject), np.zeros_like(visit.tissue.values)
    change_map[box] = codes
    results.change_maps.update(pack_change_map(Image(change_map, visit.tissue.affine), stem))
    if codes.any():
        results.slices[f"of_{stem}"] = extract_change_slice(codes, visit.tissue.zooms, spacing_mm)


def track_patient(visits: Iterable[VisitScan], settings: Settings, results: SpatialResults) -> None:
    """Append to `results` the changes between one patient's `visits`, which are in time order."""
    main_region, spacing_mm = settings.follow_up.region, settings.preprocess.spacing_mm
    trackers = {region: RegionTracker(region, settings) for region in REGIONS}
    previous, first_tissue, to_first = None, None, IDENTITY
    for visit in visits:
        tissue, interval = visit.tissue, None
        if previous is None:
            first_tissue = tissue
        else:
            alignment = align_visits(previous, visit, settings.follow_up)
            results.alignments.append(_describe_alignment(alignment, previous, visit))
            if alignment.is_aligned:
                to_first = to_first @ alignment.transform
                earlier = resample_labels(previous.tissue, tissue, alignment.transform)
                box = find_bounding_box(earlier | tissue.values)
                first = None
                if first_tissue is not None:
                    first = resample_labels(first_tissue, tissue, to_first)[box]
                interval = AlignedInterval(alignment, box, earlier[box], tissue.values[box], first)
            else:
                first_tissue = None
        for region, tracker in trackers.items():
            if previous and interval and region in previous.regions & visit.regions:
                row, codes = tracker.extend_tracks(visit, interval)
                results.changes.append(row)
                if region == main_region:
                    _store_change_map(results, visit, codes, interval.box, spacing_mm)
            else:
                tracker.start_tracks(visit)
        if main_region in visit.regions:
            results.lesions.extend(trackers[main_region].list_lesion_rows())
        previous = visit


def _load_valid_visits(scans: Sequence[Scan]) -> Iterable[VisitScan]:
    """Yield the valid ones of `scans`. The cohort table gives the reason for each other one."""
    for scan in scans:
        try:
            yield load_visit(scan)
        except InputError:
            continue


def track_patients(patients: Iterable[Sequence[Scan]], settings: Settings) -> SpatialResults:
    """Return the spatial results of `patients`, each a sequence of scans in time order."""
    results = SpatialResults()
    for scans in patients:
        track_patient(_load_valid_visits(scans), settings, results)
    return results
