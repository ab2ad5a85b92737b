"""The record of an input that was found but not used."""

from typing import NamedTuple


class SkippedInput(NamedTuple):
    """A row of `tables/unused.tsv`. Readers append these to their `skipped_inputs` argument."""

    kind: str
    name: str
    reason: str
