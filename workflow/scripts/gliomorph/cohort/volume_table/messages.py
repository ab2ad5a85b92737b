"""Formatting of line lists and warnings about a visit table."""

from collections import defaultdict

from gliomorph.readers.tables.input_table import InputTable

_MAX_LISTED_LINES = 20


def format_lines(sheet: InputTable, lines: list[int]) -> str:
    """Return the path of `sheet` and the first `lines`, for an error message."""
    line_text = ", ".join(map(str, lines[:_MAX_LISTED_LINES]))
    return f"{sheet.path}, lines {line_text}{', …' * (len(lines) > _MAX_LISTED_LINES)}"


def format_warnings(sheet: InputTable) -> list[str]:
    """Return one sentence for each reason in `sheet.skipped`."""
    names_by_reason = defaultdict(list)
    for kind, name, reason in dict.fromkeys(sheet.skipped):
        names_by_reason[kind, reason].append(name)
    return [
        f"{'Check' if kind == 'cell' else f'Skipped {kind}'} "
        f"({'; '.join(names[:_MAX_LISTED_LINES])}"
        f"{f'; {len(names)} in all' * (len(names) > _MAX_LISTED_LINES)}): {reason}."
        for (kind, reason), names in names_by_reason.items()
    ]
