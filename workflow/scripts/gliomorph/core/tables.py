"""Reading and writing the TSV files in `results/`."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from gliomorph.core.files import PathLike, write_atomically

Row = dict[str, Any]

# Columns that stay text even when every value looks like a number, such as an ID `001`.
TEXT_COLUMNS = (
    "subject",
    "previous_subject",
    "onset_subject",
    "parents",
    "patient",
    "site",
    "grade",
    "resection",
    "group",
    "section",
    "nearest",
    "note",
    "flags",
    "name",
    "level",
    "model",
)
_FORMULA = re.compile(r"'*(?:[=@]|[+-](?![\d.]+$))")


def _escape_formula(cell: Any) -> Any:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape_formula(cell: Any) -> Any:
    """Return the inverse of `_escape_formula`."""
    return cell.removeprefix("'") if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(
    path: PathLike, table: pd.DataFrame | Iterable[Row], columns: list[str] | None = None
) -> None:
    """Write a TSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = pd.DataFrame(table, columns=columns).copy()
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].map(_escape_formula)
    with write_atomically(path) as temporary_path:
        table.to_csv(
            temporary_path, sep="\t", index=False, float_format="%.8g", lineterminator="\n"
        )


def read_table(path: PathLike) -> pd.DataFrame:
    """Read a TSV of this project. Only an empty cell is missing: `NA` is a resection status."""
    dtypes = dict.fromkeys(TEXT_COLUMNS, str)
    table = pd.read_csv(path, sep="\t", dtype=dtypes, keep_default_na=False, na_values=[""])
    for name in table.select_dtypes("object"):
        table[name] = pd.Series(map(_unescape_formula, table[name]), table.index, dtype=object)
    return table


def concatenate_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the rows of `tables`. If all are empty, keep the columns of the first."""
    tables = list(tables) or [pd.DataFrame(columns=["subject"])]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def read_tables(paths: Iterable[PathLike]) -> pd.DataFrame:
    """Read the TSV files at `paths` and concatenate their rows."""
    return concatenate_tables(map(read_table, paths))
