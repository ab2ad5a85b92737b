"""Heuristics that infer role, subject and patient from paths, for drafts and layout warnings."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from gliomorph.cohort.scan import IMAGE_SUFFIX_PATTERN

_CONTRAST = r"(?<!pre.)(?<!non.)(?<!no.)(post(?![\W_]?op)|gd|gad|ce|km|contrast)(?![a-z0-9])"
# In this order, because a mask's name often holds that of its sequence.
_ROLE_PATTERN_TEXTS = {
    "brain_mask": r"brain[\W_]?(mask|seg\w*)",
    "mask": r"seg(m|mentations?)?|masks?|labels?|glistrboost|roi",
    "flair": r"(t2[\W_]?)?flair|t2f|dark[\W_]?fluid",
    "t1ce": (
        r"t1w?[\W_]?(ce?|gd|gad|post(?![\W_]?op)|contrast)|ct1|ce-[a-z]+[\W_]t1w"
        rf"|t1w?(?=.*([\W_]{_CONTRAST}|\+ ?c(?![a-z0-9])))"
    ),
    "t1": r"t1[wn]?([\W_]?pre)?",
    "t2": r"t2w?",
}
_ROLE_PATTERNS = {
    r: re.compile(rf"(?<![a-z0-9])({p})(?![a-z0-9])", re.IGNORECASE)
    for r, p in _ROLE_PATTERN_TEXTS.items()
}
_STRUCTURE_TOKENS = {
    "enhancing": {"enhancing"},
    "necrosis": {"necrosis", "necrotic"},
    "oedema": {"oedema", "edema"},
}
_VISIT = re.compile(
    r"(.*?\d)[\W_]+((ses|session|visit|v|tp|t|time|timepoint|scan|week|day|month|fu)[\W_]?\d+"
    r"|(ses[\W_])?(pre|post)([\W_]?op)?|baseline|follow[\W_]?up\d*|(19|20)\d\d(\W?[01]\d\W?[0-3]\d))",
    re.IGNORECASE,
)
# Tokens that describe a structure, a segmentation's origin or an acquisition, and not a subject.
_DESCRIPTOR = re.compile(
    r"tumou?rs?|lesions?|core|whole|total|cellular|non|(non)?enhancing|o?edema|necrosis|necrotic"
    r"|cavity|brain|[gcp]tv|et|tc|wt|brats|manual|auto(matic|mated)?|corrected|final|pred(iction)?"
    r"|(rater|reader|observer|annotator)\d*|images?|anat|nifti|ax(ial)?|tra|sag(ittal)?|cor(onal)?"
    r"|mprage|tse|iso|[23]d|\d+mm",
    re.IGNORECASE,
)


def guess_role(path: str) -> str | None:
    """Return the role (such as "t1ce" or "mask") that the base name of `path` suggests, or None."""
    name = os.path.basename(path)
    return next((role for role, pattern in _ROLE_PATTERNS.items() if pattern.search(name)), None)


def guess_structure(path: str) -> str | None:
    """Return the one tissue that the base name of `path` names, as in `P1_edema`, or None."""
    tokens = set(re.findall("[a-z]+", os.path.basename(path).casefold()))
    tissues = [tissue for tissue, names in _STRUCTURE_TOKENS.items() if tokens & names]
    return tissues[0] if len(tissues) == 1 and "non" not in tokens else None


def guess_patient(subject: str, path: str) -> str:
    """Return `subject` without a visit suffix such as `_ses-2`.

    A bare number is a visit suffix only if `path` lies in a directory named after the remainder.
    """
    if visit := _VISIT.fullmatch(subject):
        return visit[1]
    numbered = re.fullmatch(r"(.*\d)[\W_]\d\d?", subject)
    return numbered[1] if numbered and numbered[1] in path.split("/")[-3:-1] else subject


def strip_descriptors(name: str) -> str:
    """Return `name` without trailing `_DESCRIPTOR` tokens: `P1` for `P1_whole_tumor`."""
    ends = [t.end() for t in re.finditer(r"[^\W_]+", name) if not _DESCRIPTOR.fullmatch(t[0])]
    return name[: max(ends, default=0)]


def _extract_id(path: str) -> str:
    """Return the base name up to its last number before the role, or "" if it contains no ID."""
    name = re.sub(IMAGE_SUFFIX_PATTERN, "", os.path.basename(path))
    starts = [
        match.start() for pattern in _ROLE_PATTERNS.values() if (match := pattern.search(name))
    ]
    prefix, remainder = strip_descriptors(name[: min(starts, default=None)]), name
    for pattern in _ROLE_PATTERNS.values():
        remainder = pattern.sub("", remainder)
    remainder = strip_descriptors(remainder)
    numbered = re.match(r".*\d[a-z]?(?![a-z])", prefix) or re.match(r".*\d", remainder)
    return (numbered[0] if numbered else prefix).strip("_-. =+@")


def guess_role_with_directory(path: str) -> str | None:
    """Return the role in the file name, or else that of a directory such as `masks/`."""
    directory = os.path.dirname(path)
    return guess_role(path) or (None if _extract_id(directory) else guess_role(directory))


def _find_scan_directory(path: str, root: str) -> str:
    """Return the directory of `path`, skipping those without an ID (`anat/`) below `root`."""
    directory = os.path.dirname(path)
    while directory != root and not _extract_id(directory):
        directory = os.path.dirname(directory)
    return directory


def _has_series_numbers(ids: Mapping[str, str], roles: Mapping[str, str | None]) -> bool:
    """Return True if one directory's `ids` (by path) outnumber the scans that its `roles` allow."""
    distinct_ids = {ids[path] for path in ids if ids[path] and roles[path]}
    scan_count = max(Counter(roles[path] for path in ids if roles[path]).values(), default=1)
    min_count = 2 if all(map(str.isdigit, distinct_ids)) else 3
    return len(distinct_ids) >= max(2 * scan_count, min_count)


def _strip_series_number(name: str) -> str:
    """Return the ID before a trailing series number (`P1` for `P1_5`), or "" if there is none."""
    match = re.fullmatch(r"(.*?\d[^\W_]*)([\W_]+[^\W\d_]*[\W_]?\d+)?", name)
    if match and match[2]:
        return match[1]
    return ""


def guess_subjects(image_paths: Iterable[str]) -> dict[str, str]:
    """Map each path to a subject: the ID in its name, or else the name of its directory."""
    roles = {path: guess_role_with_directory(path) for path in image_paths}
    if not roles:
        return {}
    root = os.path.commonpath([os.path.dirname(path) for path in roles])
    ids_by_directory = defaultdict[str, dict[str, str]](dict)
    for path in roles:
        ids_by_directory[_find_scan_directory(path, root)][path] = _extract_id(path)
    directory_counts = Counter(
        pair for ids in ids_by_directory.values() for pair in {(ids[p], roles[p]) for p in ids}
    )
    subjects = {}
    for directory, ids in ids_by_directory.items():
        if _has_series_numbers(ids, roles):
            ids = {path: _strip_series_number(name) for path, name in ids.items()}
            present_roles = [roles[path] for path in ids if roles[path]]
            is_one_scan = len(set(present_roles)) == len(present_roles)
            if is_one_scan and len({ids[path] for path in ids if roles[path]} - {""}) > 1:
                ids = dict.fromkeys(ids, "")  # What remains is a protocol name or a timestamp.
        names = {name for path, name in ids.items() if name and roles[path]}
        relative = os.path.relpath(directory, root) if directory != root else os.path.basename(root)
        default = relative.replace("/", "_").strip("_-. =+@") or "scan"
        # An ID that has the same role in another directory does not identify a scan.
        repeated = any(directory_counts[ids[p], roles[p]] > 1 for p in ids if ids[p] and roles[p])
        if len(names) > 1 and repeated and all(map(str.isdigit, names)):
            ids = {p: f"{default}_{name}" if name in names else name for p, name in ids.items()}
        if len(names) == 1:
            default = default if repeated else min(names)
            ids = {path: "" if name in names else name for path, name in ids.items()}
        for path, name in ids.items():
            is_series_number = name.isdigit() and not roles[path] and name not in names
            subjects[path] = (
                default if not name or (is_series_number and names <= {default}) else name
            )
    return subjects
