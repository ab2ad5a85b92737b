"""Public data sets, recognised by their file names. Their IDs determine the mask labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gliomorph.cohort.scan import IMAGE_SUFFIX_PATTERN, Scan
from gliomorph.settings.inputs import LabelSettings


@dataclass(frozen=True)
class Layout:
    """A data set's naming. `files` match the end of a path; their groups form the subject ID."""

    files: tuple[tuple[str, str], ...]  # (role, pattern); a role's first matching pattern wins
    labels: LabelSettings
    ids: str  # Matches the data set's IDs. `labels` applies only to them, whatever the file names.
    visit: str = r"(?!)"  # Splits an ID into `patient` and `visit`; `week` also gives the day.
    follow_up: str = r"(?!)"  # Found in the IDs of scans taken after diagnosis.


def _build_role_patterns(prefix: str, *suffixes: str) -> tuple[tuple[str, str], ...]:
    """Return (role, `prefix` + suffix) for t1, t1ce, t2, flair and mask, in that order."""
    roles = ("t1", "t1ce", "t2", "flair", "mask")
    return tuple((role, prefix + suffix) for role, suffix in zip(roles, suffixes, strict=True))


_BRATS = LabelSettings(enhancing=(4,), necrosis=(1,), oedema=(2,))
_WEEK = r"week-\d+(?:-\d+)?"
_ATLAS = rf"/(Patient-\d+)/({_WEEK})/DeepBraTumIA-segmentation/atlas/"
_UPENN = r"/(UPENN-GBM-\d+_\d+)_"

# Specific names come first: a file belongs to the first layout that matches it.
LAYOUTS = {
    "upenn": Layout(
        (
            *_build_role_patterns(_UPENN, "T1", "T1GD", "T2", "FLAIR", "segm"),
            ("mask", _UPENN + "automated_approx_segm"),
        ),
        _BRATS,
        r"UPENN-GBM-\d+_\d+",
        r"(?P<patient>UPENN-GBM-\d+)_(?P<visit>\d+)",
        r"^UPENN-GBM-\d+_2\d$",
    ),
    "ucsf": Layout(
        _build_role_patterns(
            r"/(UCSF-PDGM-\d+(?:_FU\d+d)?)_", "T1", "T1c", "T2", "FLAIR", "tumor_segmentation"
        ),
        _BRATS,
        r"UCSF-PDGM-\d+(_FU\d+d)?",
        r"(?P<patient>UCSF-PDGM-\d+)_FU(?P<visit>\d+)d",
        r"^UCSF-PDGM-\d+_FU",
    ),
    "lumiere": Layout(
        (
            *_build_role_patterns(
                _ATLAS,
                *(f"skull_strip/{name}_skull_strip" for name in ("t1", "ct1", "t2", "flair")),
                "segmentation/seg_mask",
            ),
            ("mask", rf"/(Patient-\d+)-({_WEEK})_seg"),
        ),
        LabelSettings(enhancing=(1,), necrosis=(2,), oedema=(3,)),
        rf"Patient-\d+-{_WEEK}",
        r"(?P<patient>Patient-\d+)-week-(?P<week>\d+)(?:-(?P<visit>\d+))?",
        r"^Patient-\d+-week-(?!000$|000-1$)",
    ),
    "brats2023": Layout(
        _build_role_patterns(r"/([^/]+)-", "t1n", "t1c", "t2w", "t2f", "seg"),
        LabelSettings(enhancing=(3,), necrosis=(1,), oedema=(2,), ignore=(4,)),
        r"BraTS-(GLI|SSA|MEN|MET)-\d+-\d{3}",
        r"(?P<patient>BraTS-.+-\d+)-(?P<visit>\d{3})",
        r"^BraTS-.+-\d+-(?!000)\d{3}$",
    ),
    "brats2020": Layout(
        (
            *_build_role_patterns(r"/([^/]+)_", "t1", "t1ce", "t2", "flair", "seg"),
            ("mask", r"/([^/]+)/W39_1998\.09\.19_Segm"),  # Subject 355 in Kaggle's copy.
        ),
        _BRATS,
        r"(?!.*(?i:ped))((?i:brats)(17|18|19|20|2021)|Bra[Tt][Ss])_.+|Synthetic_\d{3}",
        r"(?P<patient>.+)_time(?P<visit>\d+)",
    ),
}


# Early releases of UCSF-PDGM gave six follow-up scans the IDs of new patients.
_UCSF_FOLLOW_UPS = {
    f"UCSF-PDGM-{scan:04d}": f"UCSF-PDGM-{patient:04d}"
    for scan, patient in {138: 429, 175: 396, 181: 409, 278: 431, 289: 391, 315: 433}.items()
}


def is_public_id(subject: str) -> bool:
    """Return True if `subject` is an ID of one of the public data sets in LAYOUTS."""
    return any(re.fullmatch(layout.ids, subject) for layout in LAYOUTS.values())


def has_cavity_in_necrosis(scan: Scan) -> bool:
    """Return True for a postoperative LUMIERE mask, whose necrosis label includes the cavity."""
    is_lumiere = scan.scheme == "layout lumiere" or re.fullmatch(
        LAYOUTS["lumiere"].ids, scan.subject
    )
    has_necrosis = scan.has_mask and scan.labels and scan.labels.necrosis
    return bool(is_lumiere and has_necrosis and scan.follow_up)


def infer_visit_from_id(scan: Scan) -> Scan:
    """Return `scan` with the patient, visit and day that its ID encodes in any known layout."""
    if patient := _UCSF_FOLLOW_UPS.get(scan.subject):
        return replace(scan, patient=patient, visit=1, follow_up=True)
    for layout in LAYOUTS.values():
        if match := re.fullmatch(layout.visit, scan.subject):
            week, visit = match.groupdict().get("week"), int(match["visit"] or 0)
            is_follow_up = bool(re.search(layout.follow_up, scan.subject))
            scan = replace(scan, patient=match["patient"], visit=visit, follow_up=is_follow_up)
            return replace(scan, visit=int(week) + visit / 100, day=7 * int(week)) if week else scan
    return scan


def create_scan(
    subject: str, candidates: dict[str, list[str]], labels: LabelSettings, scheme: str
) -> Scan:
    """Return a scan from `candidates`, the paths by role. Several for one role are a problem."""
    problems = tuple(
        f"{role} is ambiguous: {' and '.join(paths)}; keep one of them"
        for role, paths in candidates.items()
        if len(paths) > 1
    )
    files = {role: paths[0] for role, paths in candidates.items()}
    duplicates = tuple(path for paths in candidates.values() for path in paths[1:])
    scan = Scan(subject, subject, files, labels, scheme)
    return infer_visit_from_id(replace(scan, problems=problems, problem_paths=duplicates))


def match_layout(name: str, paths: Iterable[str]) -> tuple[list[Scan], list[str]]:
    """Return the scans that the layout `name` finds in `paths`, and the unmatched paths."""
    layout = LAYOUTS[name]
    patterns = [
        (role, re.compile(pattern + r"(?:\.seg)?" + IMAGE_SUFFIX_PATTERN))
        for role, pattern in layout.files
    ]
    paths_by_subject: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    unmatched_paths = []
    for path in paths:
        parts = path.split("/")[-6:]
        # Kaggle unpacks some images into a directory that has the image's name.
        tail = "/" + "/".join(
            parts[:-1] if re.search(IMAGE_SUFFIX_PATTERN, "/".join(parts[:-1])) else parts
        )
        for rank, (_, pattern) in enumerate(patterns):
            if match := pattern.search(tail):
                paths_by_subject["-".join(match.groups())][rank].append(path)
                break
        else:
            unmatched_paths.append(path)
    scans = []
    for subject, paths_by_rank in paths_by_subject.items():
        candidates = {
            patterns[rank][0]: paths_by_rank[rank] for rank in sorted(paths_by_rank, reverse=True)
        }
        scan = create_scan(subject, candidates, layout.labels, f"layout {name}")
        parent_names = Path(next(iter(scan.files.values()))).parts[-3:-1]
        scans.append(
            replace(scan, grade=next((f for f in parent_names if f in ("HGG", "LGG")), ""))
        )
    return scans, unmatched_paths
