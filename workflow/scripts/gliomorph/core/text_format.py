"""Formatting of numbers, lists and model terms, shared by the pages and the figures.

A missing value is formatted as an empty string.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from gliomorph.core.model_terms import get_term_label


class FormattedNumber(str):
    """The text of a rounded number, with the unrounded `value` by which a table sorts it."""

    value: float


def _attach_value(text: str, value: Any) -> str:
    """Return `text` as a `FormattedNumber` for `value`, or unchanged if `value` is not finite."""
    if pd.isna(value) or not math.isfinite(value):
        return text
    number = FormattedNumber(text)
    number.value = float(value)
    return number


def format_text(value: Any) -> str:
    return "" if pd.isna(value) else str(value)


def format_number(value: Any, digits: int = 3) -> str:
    """Return `value` to `digits` significant digits, with no exponent and at most 5 decimals."""
    if pd.isna(value):
        return ""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    decimals = min(max(digits - 1 - math.floor(math.log10(abs(rounded))), 0), 5)
    return _attach_value(f"{value:.{decimals}f}", value)


def format_fixed(value: Any, format_spec: str = ".2f") -> str:
    """Return `value` in `format_spec`, without a sign if it rounds to zero."""
    return "" if pd.isna(value) else _attach_value(f"{value:z{format_spec}}", value)


def replace_minus_signs(text: str) -> str:
    """Return `text` with U+2212 for each hyphen before a digit.

    A spreadsheet would evaluate a text cell that starts with a hyphen as a formula.
    """
    return re.sub(r"-(?=\d|inf)", "−", text)


def format_with_uncertainty(value: float, sd: float) -> str:
    """Return "`value` ± `sd`", both rounded to the second significant digit of `sd`."""
    sd_text = format_number(sd, 2)
    decimals = len(sd_text.partition(".")[2])
    value_text = format_fixed(value, f".{decimals}f") if sd else format_number(value)
    return replace_minus_signs(f"{value_text} ± {sd_text}")


def format_interval(lower: Any, upper: Any, format_spec: str = ".2f") -> str:
    """Return "`lower` to `upper`". One missing limit is shown as "not reached"."""
    if pd.isna(lower) and pd.isna(upper):
        return ""
    limits = (format_fixed(limit, format_spec) or "not reached" for limit in (lower, upper))
    return replace_minus_signs(" to ".join(limits))


def format_estimate(row: Any, column: str = "value", format_spec: str = ".2f") -> str:
    """Return `row[column]`, followed by the row's `lower` and `upper` limits in brackets."""
    value = replace_minus_signs(format_fixed(row[column], format_spec))
    interval = format_interval(row["lower"], row["upper"], format_spec)
    return _attach_value(f"{value} ({interval})" if interval else value, row[column])


def format_ratio(value: Any) -> str:
    """Return a hazard ratio to two decimals, or the bound it exceeds outside [0.01, 100]."""
    text = ">100" if value > 100 else "<0.01" if value < 0.01 else format_fixed(value)
    return _attach_value(text, value)


def format_ratio_interval(row: Any) -> str:
    if pd.isna(row["lower"]):
        return ""
    return f"{format_ratio(row['lower'])} to {format_ratio(row['upper'])}"


def format_ratio_estimate(row: Any, column: str = "hazard_ratio") -> str:
    """Return the ratio `row[column]`, followed by the row's interval in brackets."""
    return _attach_value(f"{format_ratio(row[column])} ({format_ratio_interval(row)})", row[column])


def format_p_value(p: Any) -> str:
    return _attach_value("<0.001" if p < 0.001 else format_fixed(p, ".3f" if p < 0.1 else ".2f"), p)


def format_p_clause(p: float) -> str:
    """Return "p = <value>" or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {format_p_value(p)}"


def format_count(count: float, noun: str) -> str:
    """Return `count` and the singular `noun`, with a plural s unless `count` is 1."""
    return f"{count:.0f} {noun}" + ("" if count == 1 else "s")


def format_event_count(count: float, outcome: str) -> str:
    return format_count(count, "death" if outcome == "survival" else "event")


def format_list(items: Iterable[str], conjunction: str = "and") -> str:
    """Return `items` as an English list, such as "a, b and c"."""
    *leading, last = list(items) or [""]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def capitalise_first(text: str) -> str:
    """Return `text` with its first letter in upper case if it is ASCII, so λ stays λ."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def get_first_sentence(text: str) -> str:
    return text.partition(". ")[0].rstrip(".") + "."


def split_terms(cell: Any) -> list[str]:
    """Return the column names in a `terms`, `strata` or `adjusted_for` table `cell`."""
    return format_text(cell).split(" + ") if format_text(cell) else []


def format_term_labels(cell: Any) -> str:
    """Return the labels of the terms in `cell` (see `split_terms`) as an English list."""
    return format_list(map(get_term_label, split_terms(cell)))
