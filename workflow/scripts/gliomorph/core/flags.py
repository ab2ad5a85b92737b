"""Quality flags, and their serialisation in tables.

A table stores a row's flags in two columns with the same order: `flags` holds the texts and
`flag_kinds` the kinds. A saved model's flags are in `model_flags` and `model_flag_kinds`.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

FlagColumn = Literal["flags", "model_flags"]
KIND_COLUMNS: dict[FlagColumn, str] = {"flags": "flag_kinds", "model_flags": "model_flag_kinds"}
SEPARATOR = "; "


class FlagKind(StrEnum):
    """The values are stored in users' tables, so they must not change."""

    NOT_MEASURED = auto()
    DUPLICATE_MASK = auto()
    THICK_SLICES = auto()
    TOO_FEW_SCALES = auto()
    NO_DIRECT_EXPONENT = auto()
    ALREADY_NORMALISED = auto()
    BRAIN_CROPPED = auto()
    NON_FINITE_VOXELS = auto()
    LABEL_NOT_ENHANCING = auto()
    TISSUE_NOT_SEGMENTED = auto()
    SMALL_COMPONENTS_EXCLUDED = auto()
    CAVITY_IN_NECROSIS = auto()
    EMPTY_FRAMES = auto()
    CLIPPED_FRAMES = auto()
    IN_TRAINING_COHORT = auto()
    OUT_OF_DISTRIBUTION = auto()
    ATLAS_MISMATCH = auto()
    OVERLAPPING_SEGMENTS = auto()
    UNLISTED_SEGMENTS = auto()
    PREPARATION = auto()
    AUTOMATIC_MASK = auto()
    OTHER = auto()


class Flag(NamedTuple):
    kind: FlagKind
    text: str


def escape_separator(text: str) -> str:
    """Return `text` as a table stores it, with ", " for each `SEPARATOR`."""
    return text.replace(SEPARATOR, ", ")


def serialise_flags(flags: Iterable[Flag], column: FlagColumn = "flags") -> dict[str, str]:
    """Return the cells of `column` and of its kind column."""
    flags = list(flags)
    return {
        column: SEPARATOR.join(escape_separator(flag.text) for flag in flags),
        KIND_COLUMNS[column]: SEPARATOR.join(flag.kind for flag in flags),
    }


def deserialise_flags(row: Mapping[Any, Any], column: FlagColumn = "flags") -> list[Flag]:
    """Return the flags in `column` of `row`. A text without a stored kind has the kind OTHER."""
    texts, kinds = (
        cell.split(SEPARATOR) if isinstance(cell := row.get(name), str) and cell else []
        for name in (column, KIND_COLUMNS[column])
    )
    pairs = zip_longest(kinds[: len(texts)], texts, fillvalue=FlagKind.OTHER)
    return [Flag(FlagKind(kind), text) for kind, text in pairs]


def parse_json_flags(pairs: Iterable[Sequence[str]]) -> list[Flag]:
    """Convert the `[kind, text]` pairs that `json` writes for a list of flags."""
    return [Flag(FlagKind(kind), text) for kind, text in pairs]


def append_flags(table: "pd.DataFrame", flags_per_row: Iterable[Iterable[Flag]]) -> "pd.DataFrame":
    """Return a copy of `table` with each item of `flags_per_row` appended to its row's flags."""
    cells = [
        serialise_flags([*deserialise_flags(row), *flags])
        for row, flags in zip(table.to_dict("records"), flags_per_row, strict=True)
    ]
    columns: dict[str, Any] = {
        name: [c[name] or None for c in cells] for name in serialise_flags([])
    }
    return table.assign(**columns)
