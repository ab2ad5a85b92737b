"""Detection of partial layout matches, which would split patients or drop their files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from gliomorph.cohort.discovery.layouts import is_public_id
from gliomorph.cohort.discovery.name_inference import (
    guess_patient,
    guess_role,
    guess_subjects,
    strip_descriptors,
)
from gliomorph.cohort.scan import Scan
from gliomorph.readers.tables.cell_normalisation import tokenise_name


class LayoutWarning(NamedTuple):
    """Evidence that the layout assigned a subject's files wrongly."""

    text: str
    paths: tuple[str, ...] = ()  # The paths in `text`.


SubjectWarnings = Iterator[tuple[str, LayoutWarning]]


def _find_split_scans(scans: Sequence[Scan], guesses: Mapping[str, str]) -> SubjectWarnings:
    """Yield warnings for one scan read as two, such as `P1_brain` images and a `P1_final` mask.

    `guesses` maps each path to its inferred subject.
    """
    groups = defaultdict[object, list[Scan]](list)
    for scan in scans:
        tokens = tokenise_name(scan.subject)
        groups[tuple(part for part in tokens if part.isdigit()) or tuple(tokens[:1])].append(scan)
        groups[guesses[next(iter(scan.files.values()))]].append(scan)
    for group in groups.values():
        partial = [scan for scan in group if not (scan.has_images and scan.has_mask)]
        for first, second in combinations(partial, 2):
            if first.files.keys().isdisjoint(second.files):
                warning = LayoutWarning(
                    f"{first.subject} and {second.subject} seem to be parts of one scan"
                )
                yield from ((first.subject, warning), (second.subject, warning))


def _find_unlinked_visits(scans: Sequence[Scan]) -> SubjectWarnings:
    """Yield warnings for subjects read as separate patients whose IDs look like visits of one."""
    patients = defaultdict(list)
    for scan in scans:
        if scan.patient == scan.subject:
            patients[guess_patient(scan.subject, next(iter(scan.files.values())))].append(
                scan.subject
            )
    for subjects in patients.values():
        for subject in subjects if len(subjects) > 1 else ():
            yield (
                subject,
                LayoutWarning(f"{' and '.join(subjects[:2])} seem to be visits of one patient"),
            )


def _find_repeated_names(scans: Sequence[Scan]) -> SubjectWarnings:
    """Yield warnings for names that recur across directories: `P1/tumor_seg`, `P2/tumor_seg`."""
    for scan in scans:
        if not {*map(os.path.dirname, scan.problem_paths)} <= {
            *map(os.path.dirname, scan.files.values())
        }:
            yield (
                scan.subject,
                LayoutWarning(f"files of the subject {scan.subject} recur in several directories"),
            )


def _find_mask_variants(scans: Sequence[Scan]) -> SubjectWarnings:
    """Yield warnings for one scan's masks read as several subjects: `P1_core`, `P1_whole`."""
    subjects_by_id = defaultdict(list)
    scan_ids = {strip_descriptors(scan.subject) for scan in scans}
    for scan in scans:
        if scan.has_mask and scan.patient == scan.subject:
            directory = os.path.basename(os.path.dirname(scan.files["mask"]))
            suffixed = re.fullmatch(rf"{re.escape(directory)}(?<=\d)([\W_]\D+)?", scan.subject)
            is_variant = suffixed and directory in scan_ids
            scan_id = directory if is_variant else strip_descriptors(scan.subject)
            subjects_by_id[scan_id].append(scan.subject)
    for subjects in subjects_by_id.values():
        for subject in subjects if len(subjects) > 1 else ():
            yield (
                subject,
                LayoutWarning(f"{' and '.join(subjects[:2])} seem to be masks of one scan"),
            )


def _find_unmatched_files(
    scans: Sequence[Scan], unused_paths: Sequence[str], guesses: Mapping[str, str]
) -> SubjectWarnings:
    """Yield warnings for a role that a scan lacks and one of `unused_paths` seems to supply."""
    by_role = defaultdict(list)
    for path in unused_paths:
        by_role[guess_role(path)].append(path)
    for scan in scans:
        guess = None if is_public_id(scan.subject) else guesses[next(iter(scan.files.values()))]
        for role in sorted({"t1", "t1ce", "t2", "flair", "mask"} - scan.files.keys()):
            for path in by_role[role]:
                name = os.path.basename(path)
                if guesses[path] == guess or (
                    name.startswith(scan.subject) and re.match(r"[\W_]", name[len(scan.subject) :])
                ):
                    text = f"{path} seems to be the {role} of {scan.subject}, under another name"
                    yield scan.subject, LayoutWarning(text, (path,))


def find_layout_warnings(
    scans: Sequence[Scan], unused_paths: Sequence[str]
) -> dict[str, LayoutWarning]:
    """Return at most one warning per subject. `unused_paths` are the images that no scan uses."""
    user_scans = [scan for scan in scans if not is_public_id(scan.subject)]
    paths = [
        *unused_paths,
        *(path for scan in user_scans for path in (*scan.files.values(), *scan.problem_paths)),
    ]
    guesses = guess_subjects(paths) if user_scans else dict.fromkeys(unused_paths, "")
    return dict(
        [
            *_find_unlinked_visits(user_scans),
            *_find_split_scans(user_scans, guesses),
            *_find_unmatched_files(scans, unused_paths, guesses),
            *_find_mask_variants(user_scans),
            *_find_repeated_names(user_scans),
        ]
    )
