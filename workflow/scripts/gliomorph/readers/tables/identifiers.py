"""The ID column of a table, and the summary rows that are not patients."""

import re
from itertools import pairwise

from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import is_missing, normalise_value, tokenise_name
from gliomorph.readers.tables.input_table import InputTable

_AGGREGATE = (
    r"(grand ?|sub-?)?total[se]?|sum(me|mary)?|mean|average|median|overall|minimum|maximum"
    r"|standard deviation|gesamt(summe|ergebnis)?|mittelwert|moyenne|totaal|all (patients|visits)"
    r"|avg|durchschnitt|promedio|somme|gemiddelde"
)
# Also matches "Total (n=4)", "Mean ± SD", "Total volume" and Excel's subtotal label "P1 Total".
_SUMMARY_LABEL = re.compile(
    rf"\W*({_AGGREGATE})(\W*|\s*[(±].*|(:? \d+)?([ _/][^\W\d_]+)+:?)|.+ ({_AGGREGATE})"
)
# These are also initials or names, so they count only beside a row with a `_SUMMARY_LABEL`.
_SHORT_SUMMARY_LABEL = re.compile(r"(n|sd|se|sem|iqr|std|stdev|min|max|all|count|range)\W*")
_SCIENTIFIC_NOTATION = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


def drop_summary_rows(sheet: InputTable, id_column: str) -> InputTable:
    """Return `sheet` without rows such as Total or Mean, which are added to `sheet.skipped`."""
    identifiers = {line: text.casefold() for line, text in sheet.read_column(id_column).items()}
    summary_lines = {
        line
        for line, identifier in identifiers.items()
        for text in ([identifier] if identifier else sheet.rows[line])
        if _SUMMARY_LABEL.fullmatch(text.casefold())
    }
    for lines in (list(identifiers), list(reversed(identifiers))):
        for neighbour, line in pairwise(lines):
            if neighbour in summary_lines and _SHORT_SUMMARY_LABEL.fullmatch(identifiers[line]):
                summary_lines.add(line)
    return sheet.drop_rows(summary_lines, "labelled as a summary row, such as Total or Mean")


def read_identifiers(sheet: InputTable, id_column: str, noun: str = "ID") -> dict[int, str]:
    """Return the IDs by line. Raise InputError for a missing, rounded or inconsistently spelled ID.

    `noun` names the ID in error messages.
    """
    identifiers = sheet.read_column(id_column)
    first_lines = dict[str, int]()
    for line, identifier in identifiers.items():
        first_lines.setdefault(identifier, line)
    by_normal_form = dict[tuple[str, ...], str]()
    for identifier, line in first_lines.items():
        if is_missing(identifier):
            detail = f": {identifier!r} means a missing value" if identifier else ""
            raise InputError(f"{sheet.path}, line {line} has no {noun}{detail}.")
        if _SCIENTIFIC_NOTATION.fullmatch(identifier):
            raise InputError(
                f"{sheet.format_location(line, id_column)}: {identifier!r} is a long ID that a "
                "spreadsheet "
                "has rounded. Export the table again with this column formatted as text."
            )
        other = by_normal_form.setdefault(
            tuple(tokenise_name(normalise_value(identifier))), identifier
        )
        if other != identifier:
            raise InputError(
                f"{sheet.format_location(line, id_column)}: {identifier!r} differs from {other!r} "
                "on line "
                f"{first_lines[other]} only in leading zeros, case or punctuation. Use one "
                "spelling for one patient, or distinct IDs for two."
            )
    return identifiers
