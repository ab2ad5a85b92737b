"""Assignment of a file's named segments to tissues, by `labels`."""

from collections.abc import Mapping

from gliomorph.cohort.label_names import validate_segment_names
from gliomorph.cohort.redaction import PrivateInputError
from gliomorph.cohort.tissue import TISSUES
from gliomorph.readers.images.segments import Segment, SegmentFile
from gliomorph.readers.tables.cell_normalisation import clean_text
from gliomorph.settings.inputs import LabelSettings

ALL_OTHER_SEGMENTS = "*"  # Valid under `ignore` only.
_MAX_LISTED_SEGMENTS = 60


def _get_match_key(label: int | str) -> int | str:
    """Return a segment number unchanged, and a name without case or surplus whitespace."""
    return clean_text(label).casefold() if isinstance(label, str) else label


def has_segment_names(labels: LabelSettings) -> bool:
    """Return True if `labels` lists a segment name under a tissue."""
    return any(isinstance(label, str) for tissue in TISSUES for label in getattr(labels, tissue))


def _create_error(problem: str, segments: list[Segment]) -> PrivateInputError:
    """Return an error that lists `segments` on the terminal, but not in tables or pages."""
    entries = [f"{number} {name!r}" for number, name in segments[:_MAX_LISTED_SEGMENTS]]
    listing = f" (segments: {', '.join(entries) or 'none'})"
    return PrivateInputError(problem + listing, {listing: ""})


def select_segments(
    segment_file: SegmentFile, labels: LabelSettings, path: str
) -> tuple[Mapping[int, str], int]:
    """Return the tissue of each selected index of `segment_file.segments`, and the unlisted count.

    Segments are matched by name if `labels` has any, and otherwise by number. Raise InputError if
    numbers are ambiguous, or if a tissue has no segment while an unlisted segment could be it.
    """
    segments, is_by_name = segment_file.segments, has_segment_names(labels)
    # The numbers of an RTSTRUCT follow the order of drawing, and those of NRRD layers can repeat.
    has_stable_numbers = segment_file.has_grid and len(dict(segments)) == len(segments)
    if not is_by_name and not has_stable_numbers and len(segments) > 1:
        problem = f"{path} needs segment names in `labels`, such as {{enhancing: GTV}}"
        raise _create_error(problem, segments)
    fields = {
        _get_match_key(label): field
        for field, field_labels in labels.model_dump().items()
        for label in field_labels
    }
    default_field = "ignore" if ALL_OTHER_SEGMENTS in labels.ignore else None
    segment_fields = [
        fields.get(_get_match_key(name))
        or (None if is_by_name else fields.get(number))
        or default_field
        for number, name in segments
    ]
    if not is_by_name:
        validate_segment_names(dict(segments), labels, path)
    tissues = {index: field for index, field in enumerate(segment_fields) if field in TISSUES}
    absent = [t for t in TISSUES if getattr(labels, t) and t not in tissues.values()]
    unlisted_count = segment_fields.count(None)
    if not tissues:
        raise _create_error(f"{path} has none of the segments in `labels`", segments)
    if absent and unlisted_count:
        raise _create_error(
            f"{path} has no segment for {' or '.join(absent)}, and {unlisted_count} that `labels` "
            f"does not list; add the right name, or list the others under `ignore` "
            f"('{ALL_OTHER_SEGMENTS}' for all)",
            segments,
        )
    return {index: str(tissue) for index, tissue in tissues.items()}, unlisted_count
