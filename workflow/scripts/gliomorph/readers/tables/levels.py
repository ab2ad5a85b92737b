"""Comparison keys for the levels of categorical columns."""

import re
import unicodedata

from gliomorph.readers.tables.cell_normalisation import clean_text

_ROMAN_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_SYNONYMS = {
    **{"y": "yes", "n": "no", "male": "m", "female": "f", "pos": "positive", "neg": "negative"},
    **{"wt": "wildtype", "mut": "mutant"},
}
_GRADE_PREFIX = re.compile(r"^(?:(?:who|cns|grade?|g)[\s._:°-]*)+(?=\d|(?:i{1,3}|iv)$)")
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")
# Signs, as in `IDH-` and `<70`, and punctuation between digits distinguish levels, so they stay.
_SEPARATOR = re.compile(r"[\s_()]|(?<!\d)[.,/]|[.,/](?!\d)|(?<=[^\W\d])-(?=\w)|-(?=[^\W\d])")


def normalise_level(level: object) -> str | float:
    """Return a key that ignores case, separators and number format: `IV`, `G4` and `4.0` give 4."""
    text = unicodedata.normalize("NFKC", clean_text(str(level))).casefold()
    text = _GRADE_PREFIX.sub("", re.sub("[\u2010-\u2015\u2212]", "-", text).removesuffix("°"))
    text = _ROMAN_NUMERALS.get(text, text)
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    text = _SEPARATOR.sub("", text)
    return _SYNONYMS.get(text, text)
