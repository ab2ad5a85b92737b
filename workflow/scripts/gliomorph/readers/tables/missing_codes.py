"""Codes for a missing value: those that the user declares, and undeclared ones such as 999."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import (
    DECLARED_MISSING,
    normalise_header,
    normalise_value,
)
from gliomorph.readers.tables.input_table import InputTable
from gliomorph.settings.inputs import MissingValues

# Null flavours of HL7 and REDCap that are also initials or site names, such as MSK.
_NULL_FLAVOURS = frozenset({"ni", "nav", "msk", "inv", "nk"})
# ND may be "not done" or "not detected", and NR "not recorded" or "no response".
_AMBIGUOUS_ABBREVIATION = re.compile(r"n[./]? ?[dprt]\.?")
_NUMERIC_CODE = re.compile(r"-[1789]|-?(9+[789](\.9+)?|88+|77+)")
_CATEGORY_CODES = (7, 8, 9)
_OUTLIER_RATIO = 3
_MIN_REPEAT_COUNT = 3


@dataclass(frozen=True)
class SuspectedCode:
    """The first cell of a column that holds a probable code for a missing value."""

    column: str
    line: int
    text: str


@dataclass(frozen=True)
class MissingCodes:
    """The `missing_values` of the config section named `section`."""

    declared: MissingValues
    section: str

    def get_declared(self, column: str) -> tuple[str, ...] | None:
        """Return the codes of `column`: None if undeclared, and () if declared to have none."""
        if not isinstance(self.declared, dict):
            return self.declared or None
        matches = (
            codes
            for name, codes in self.declared.items()
            if normalise_header(name) == normalise_header(column)
        )
        return next(matches, None)

    def mask_cells(self, sheet: InputTable, id_column: str) -> InputTable:
        """Return `sheet` with DECLARED_MISSING in place of each declared code, except in IDs."""
        for name in self.declared if isinstance(self.declared, dict) else ():
            sheet.get_column_index(
                name
            )  # Raises for a misspelled column, which would keep its codes.
        codes_by_index = {
            index: set(map(normalise_value, codes))
            for index, header in enumerate(sheet.headers)
            if normalise_header(header) != normalise_header(id_column)
            and (codes := self.get_declared(header))
        }
        if not codes_by_index:
            return sheet
        rows = {line: list(row) for line, row in sheet.rows.items()}
        for index, code_texts in codes_by_index.items():
            masked_texts = {
                t for t in {row[index] for row in rows.values()} if normalise_value(t) in code_texts
            }
            for row in rows.values():
                if row[index] in masked_texts:
                    row[index] = DECLARED_MISSING
        return replace(sheet, rows=rows)

    def mask_null_flavours(
        self, sheet: InputTable, column: str, texts: dict[int, str]
    ) -> dict[int, str]:
        """Return `texts` with null flavours such as NI masked, and add a warning for each."""
        if self.get_declared(column) == ():
            return texts
        lines = [line for line, text in texts.items() if text.casefold() in _NULL_FLAVOURS]
        for line in lines:
            sheet.add_warning(line, column, f"{texts[line].upper()} is read as a missing value")
        return texts | dict.fromkeys(lines, DECLARED_MISSING)

    def read_column(self, sheet: InputTable, column: str) -> dict[int, str]:
        """Return `InputTable.read_column` with null flavours masked."""
        return self.mask_null_flavours(sheet, column, sheet.read_column(column))

    def read_levels(self, sheet: InputTable, column: str) -> dict[int, str]:
        """Return `InputTable.read_levels`. Raise InputError for a level such as 999 or ND."""
        levels = sheet.read_levels(column, self.read_column(sheet, column))
        first_lines = _find_first_lines(levels)
        numbers = {
            line: float(normalise_value(level))
            for level, line in first_lines.items()
            if re.fullmatch(r"-?\d{1,9}", normalise_value(level))
        }
        suspects = self.find_numeric_codes(column, numbers, is_categorical=True)
        if self.get_declared(column) != ():
            is_single_number = len(numbers) == 1 and len(first_lines.keys() - {""}) > 1
            suspects += [
                SuspectedCode(column, line, level)
                for level, line in first_lines.items()
                if _AMBIGUOUS_ABBREVIATION.fullmatch(normalise_value(level))
                or (is_single_number and numbers.get(line) == 9)
                or (is_single_number and _NUMERIC_CODE.fullmatch(normalise_value(level)))
            ]
        self.reject_suspects(sheet, suspects)
        return levels

    def find_numeric_codes(
        self,
        column: str,
        values: Mapping[int, float | None],
        *,
        plausible_below: float = 0,
        implausible_from: float = float("inf"),
        is_categorical: bool = False,
    ) -> list[SuspectedCode]:
        """Return the values such as -1, 99 or 999 that do not fit the rest of the column.

        Such a value is suspect if it is negative among non-negative values, over three times the
        largest other magnitude, or at least `implausible_from` in magnitude. Values from 0 to
        `plausible_below` are exempt from these rules. A value of three or more digits is also
        suspect if it is the column's commonest. With `is_categorical`, so are 7, 8 and 9 if they
        are at least 4 above all other values and those are integers.
        """
        if self.get_declared(column) == ():
            return []
        present = {line: value for line, value in values.items() if value is not None}
        counts = Counter(present.values())
        codes = {
            value
            for value in counts
            if _NUMERIC_CODE.fullmatch(f"{value:.15g}")
            or (is_categorical and value in _CATEGORY_CODES)
        }
        others = counts.keys() - codes
        max_magnitude = max(map(abs, others), default=float("inf"))
        is_non_negative = min(others, default=-1) >= 0
        is_integer = all(value % 1 == 0 for value in others)
        max_count = max((counts[value] for value in others if value), default=0)

        def is_suspect(code: float) -> bool:
            if abs(code) > 100 and counts[code] >= max(_MIN_REPEAT_COUNT, max_count + 1):
                return True
            if 0 <= code < plausible_below:
                return False
            if code in _CATEGORY_CODES:
                return is_integer and code >= max_magnitude + 4
            is_outlier = abs(code) > _OUTLIER_RATIO * max_magnitude and abs(code) > 10
            return is_outlier or (code < 0 and is_non_negative) or abs(code) >= implausible_from

        return [
            SuspectedCode(column, line, f"{value:.15g}")
            for value, line in _find_first_lines(present).items()
            if value in codes and is_suspect(value)
        ]

    def reject_suspects(self, sheet: InputTable, suspects: Iterable[SuspectedCode]) -> None:
        """Raise one InputError that names all `suspects` and the setting that resolves them."""
        codes_by_column = dict[str, list[str]]()
        sentences = []
        for suspect in dict.fromkeys(suspects):
            codes_by_column.setdefault(suspect.column, []).append(suspect.text)
            sentences.append(
                f"line {suspect.line}, column {suspect.column!r}: "
                f"{suspect.text} looks like a code for a missing value"
            )
        if sentences:
            setting = ", ".join(f"{c}: [{', '.join(v)}]" for c, v in codes_by_column.items())
            raise InputError(
                f"{sheet.path}, {'; '.join(sentences)}. Set `{self.section}.missing_values` to "
                f"{{{setting}}}. If a column's values are real, give it an empty list: "
                f"{{{next(iter(codes_by_column))}: []}}."
            )


def _find_first_lines[Value](values: Mapping[int, Value]) -> dict[Value, int]:
    """Return the first line on which each distinct value of `values` (by line) occurs."""
    first_lines = dict[Value, int]()
    for line, value in values.items():
        first_lines.setdefault(value, line)
    return first_lines
