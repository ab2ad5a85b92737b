"""Proposal of the T1, T1ce, T2, FLAIR and mask among the series of one study."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gliomorph.cohort.dicom_export.inventory import DicomSeries
from gliomorph.cohort.scan import CHANNELS

MIN_SLICE_COUNT = 10
MIN_RESOLUTION_RATIO = 2  # Of voxel volumes, for one series to be preferred to another.


def _compile_keywords(pattern: str) -> re.Pattern[str]:
    """Return a case-insensitive regular expression for `pattern`, not adjacent to a letter."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


_OTHER_SEQUENCE = _compile_keywords(
    r"locali[sz]er|scout|survey|dwi|dti|diff(usion)?|adc|trace|perf(usion)?|dsc|dce|asl|rcbv|swi"
    r"|swan|tof|mr[av]|mip|bold|fmri|t2[\W_]?(\*|star|ffe|gre)|hemo|sub(traction)?|map|stir|ciss"
    r"|fiesta|[ctl][\W_]?spine"
)
_WEIGHTING_KEYWORDS = {  # In this order, because "T1 FLAIR" is a T1 and "T2 FLAIR" a FLAIR.
    "t1": _compile_keywords(r"[sec]?t1w?(ce?|gd|post|pre)?(?!\d)|mp[\W_]?rage|f?spgr|bravo"),
    "flair": _compile_keywords(r"flair|dark[\W_]?fluid|da-fl"),
    "t2": _compile_keywords(r"[se]?t2w?(?!\d)"),
}
_NOT_AN_OPERATION = r"(?![\W_]?(op|surg|rt(?![a-z])))"
_NO_CONTRAST = _compile_keywords(
    rf"(t1)?pre{_NOT_AN_OPERATION}(contrast|gad|gd)?|nati[vf]e?|w/?o|without|ohne|sans"
    r"|(no|non)[\W_]?(contrast|con|gad|gd|ce)|(?<= )-c"
)
_CONTRAST = re.compile(
    _compile_keywords(
        rf"(t1)?post{_NOT_AN_OPERATION}(contrast|gad|gd)?|t1w?(ce?|gd)|ct1|gd|gad(o[a-z]*)?|km|ce"
        r"|contrast|c\+"
    ).pattern
    + r"|\+ ?c(?![a-z])",
    re.IGNORECASE,
)


@dataclass
class StudyProposal:
    """The choices for one study. Series are identified by their index in the study's list."""

    selected: dict[str, int] = field(default_factory=dict)  # By role.
    reasons: dict[int, str] = field(default_factory=dict)  # Why each series is used or not.
    questions: list[str] = field(default_factory=list)  # What the user must decide.


def _infer_weighting_from_timing(series: DicomSeries) -> str | None:
    """Return "t1", "t2" or "flair" if the repetition, echo and inversion times imply it."""
    repetition_ms, echo_ms, inversion_ms = series.repetition_ms, series.echo_ms, series.inversion_ms
    if not (repetition_ms and echo_ms):
        return None
    if inversion_ms >= 1500 and echo_ms >= 70:
        return "flair"
    if repetition_ms >= 2000 and echo_ms >= 70 and not inversion_ms:
        # Some scanners omit the inversion time of a FLAIR, whose repetition time is longer.
        return "t2" if repetition_ms < 7000 and not series.is_gradient_echo else None
    max_echo_ms = 10 if series.is_gradient_echo else 30
    is_t1 = echo_ms <= max_echo_ms and (repetition_ms <= 900 or 300 <= inversion_ms < 1500)
    return "t1" if is_t1 else None


def infer_weighting(series: DicomSeries) -> tuple[str | None, str]:
    """Return "t1", "t2", "flair" or None for `series`, and the reason."""
    if series.modality != "MR":
        return None, f"its modality is {series.modality}"
    if series.is_localiser or series.slice_count < MIN_SLICE_COUNT:
        return None, f"a localiser, or under {MIN_SLICE_COUNT} slices"
    if _OTHER_SEQUENCE.search(series.description) or re.search(
        "DIFFUSION|PERFUSION|'ADC'|'P'|PHASE_MAP|MOSAIC", series.image_type
    ):
        return None, "its description or image type names another kind of sequence"
    described = next(
        (name for name, regex in _WEIGHTING_KEYWORDS.items() if regex.search(series.description)),
        None,
    )
    timed = _infer_weighting_from_timing(series)
    timing = f"TR {series.repetition_ms:g}, TE {series.echo_ms:g}"
    timing += f", TI {series.inversion_ms:g} ms" if series.inversion_ms else " ms"
    if described == "flair" and timed == "t2":  # The inversion time may be missing.
        timed = None
    if described == "t2" and 0 < series.echo_ms < 50 and not timed:
        return None, f"its echo is too short for a T2 ({timing})"
    if timed:
        return timed, f"{timing}{', and its description' if described == timed else ''}"
    return described, "its description" if described else "no sequence is recognised"


def _infer_contrast(series: DicomSeries) -> tuple[bool | None, str]:
    """Return whether a T1 `series` was acquired with contrast (None if unknown), and the reason."""
    if _NO_CONTRAST.search(series.description):
        return False, "described as without contrast"
    if _CONTRAST.search(series.description):
        return True, "described as with contrast"
    return (
        (True, "has a contrast agent tag")
        if series.has_contrast_tag
        else (None, "no sign of contrast")
    )


def _split_t1_series(
    study: Sequence[DicomSeries], indices: list[int], proposal: StudyProposal
) -> dict[str, list[int]]:
    """Return the T1-weighted `indices` under "t1" and "t1ce", adding reasons to `proposal`."""
    indices = sorted(indices, key=lambda index: (study[index].start_time, study[index].number))
    evidence = {index: _infer_contrast(study[index]) for index in indices}
    is_described = any(_CONTRAST.search(study[index].description) for index in indices)
    if is_described and all(has_contrast for has_contrast, _ in evidence.values()):
        # Some scanners tag every series of a study, so only the description is evidence.
        for index in indices:
            if not _CONTRAST.search(study[index].description):
                evidence[index] = None, "tagged with contrast, but not described so"
                proposal.questions.append("is the T1 without contrast? It has a contrast tag")
    states = {has_contrast for has_contrast, _ in evidence.values()}
    if len(indices) == 2 and states in ({None}, {True}) and not is_described:
        evidence = {indices[0]: (False, "the earlier T1"), indices[1]: (True, "the later T1")}
        proposal.questions.append("is the later T1 the one with contrast? Only time suggests it")
    groups: dict[str, list[int]] = {"t1": [], "t1ce": []}
    for index, (has_contrast, reason) in evidence.items():
        if has_contrast is None and groups["t1ce"]:
            proposal.questions.append("is the T1 without contrast? It was acquired after the T1ce")
        groups["t1ce" if has_contrast else "t1"].append(index)
        proposal.reasons[index] += f"; {reason}"
    return groups


def _select_series(
    study: Sequence[DicomSeries], role: str, indices: list[int], proposal: StudyProposal
) -> None:
    """Enter the best of the candidate `indices` for `role` in `proposal`, or else a question."""
    masked_uids = {series.series_uid for series in study if series.is_mask}

    def has_finest_voxels(series: DicomSeries) -> bool:
        finest_mm3 = min(study[index].voxel_mm3 for index in indices)
        return series.voxel_mm3 < MIN_RESOLUTION_RATIO * finest_mm3

    preferences: dict[str, Callable[[DicomSeries], bool]] = {
        "the mask was drawn on another": lambda series: series.series_uid in masked_uids,
        "a derived or reformatted copy": lambda series: "DERIVED" not in series.image_type,
        "another has much finer voxels": has_finest_voxels,
    }
    for reason, is_preferred in preferences.items() if role != "mask" else ():
        if preferred := [index for index in indices if is_preferred(study[index])]:
            for index in set(indices) - set(preferred):
                proposal.reasons[index] = f"a second {role}: {reason}"
            indices = preferred
    if len(indices) == 1:
        proposal.selected[role] = indices[0]
        return
    numbers = ", ".join(str(study[index].number) for index in indices)
    proposal.questions.append(f"which of the series {numbers} is the {role}?")
    for index in indices:
        proposal.reasons[index] = f"one of {len(indices)} for {role}: {proposal.reasons[index]}"


def propose_roles(study: Sequence[DicomSeries]) -> StudyProposal:
    """Return the series of `study` for each role, with reasons, and the doubtful choices."""
    proposal, candidates = StudyProposal(), defaultdict[str, list[int]](list)
    for index, series in enumerate(study):
        role, reason = ("mask", series.modality) if series.is_mask else infer_weighting(series)
        proposal.reasons[index] = reason
        if role:
            candidates[role].append(index)
    candidates |= _split_t1_series(study, candidates["t1"], proposal)
    for role in filter(candidates.get, (*CHANNELS, "mask")):
        _select_series(study, role, candidates[role], proposal)
    proposal.questions = list(dict.fromkeys(proposal.questions))
    return proposal
