"""Normalisation of headers and cell text, and recognition of missing values."""

import re
import unicodedata

_PLACEHOLDER = re.compile(
    r"|n/?a|[nk]\. ?a\.?|n/k|n\.k\.?|#n/a( n/a)?|\(blank\)|<na>|nan|nat|null|\?+|\.|'?--+"
    r"|unknown|unkn?|unavailable|missing|discrepancy|pending|tbd"
    r"|not[ _-]?(available|applicable|reported|evaluated|known|recorded|done|tested|assessed|asked"
    r"|performed|measured|determined|collected|specified|assessable|evaluable)"
    r"|no[ _-](data|information)"
    # The missing values of SAS and Stata, spreadsheet errors, and HL7's unambiguous null flavours.
    r"|\.[a-z_]|#(null!|div/0!|value!|ref!|name\?|num!|n/?a|nv)|nask|asku|navu"
)
DECLARED_MISSING = "[[missing]]"  # Replaces a code that the user declared.
_DASHES = ("-", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}")


def normalise_header(header: str) -> str:
    """Return `header` in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", clean_text(header).casefold())


def tokenise_name(name: str) -> list[str]:
    """Split `name` into lower-case words and numbers: `AgeAt_02` gives age, at and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clean_text(name)).casefold()
    return [re.sub(r"^0+(?=\d)", "", word) for word in re.findall(r"\d+|[^\W\d_]+", spaced)]


def clean_text(text: str) -> str:
    """Return `text` in NFC, without invisible characters and with whitespace collapsed."""
    if text.isascii():  # Fast path: ASCII has no invisible characters and needs no normalisation.
        return " ".join(text.split())
    visible = re.sub("[\u200b\u200e\u200f\u2060\ufeff\xad]", "", unicodedata.normalize("NFC", text))
    return " ".join(visible.split())


def normalise_value(text: str) -> str:
    """Return a canonical spelling of a cell: `dead` for `Dead`, and `1` for `1.0`."""
    text = clean_text(text).casefold()
    # A workbook's date cell is read with a time of day, which a declared code does not have.
    text = text.removesuffix(" 00:00:00")
    return "-" if text in _DASHES else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def is_placeholder(text: str) -> bool:
    """Return True if `text` means missing in any column. `None` and `-` can be category levels."""
    return bool(_PLACEHOLDER.fullmatch(text.casefold().strip("[]")))


def is_missing(text: str) -> bool:
    """Return True if `text` means missing in a column of numbers, dates or paths."""
    return is_placeholder(text) or text.casefold() in ("none", *_DASHES)
