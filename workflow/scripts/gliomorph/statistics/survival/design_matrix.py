"""The design matrix and outcome arrays of a Cox model, from a table of patients."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.core.model_terms import STANDARD_CLINICAL_COLUMNS, get_column_name, get_term_label
from gliomorph.readers.tables.levels import normalise_level
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import has_variation

UNKNOWN = "unknown"
NO_VALUES = "it has no values"  # A value of `dropped`.
_UNINFORMATIVE = re.compile(r"n/?a|unk(nown)?|not? .*|indeterminate|missing|other", re.IGNORECASE)


def iterate_outcomes(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each outcome's name, and `table` with that outcome as `time` and `event`."""
    yield "survival", table.assign(time=table["survival_days"])
    for name in (c.removesuffix("_event") for c in table.columns if c.endswith("_event")):
        if f"{name}_days" in table and not name.startswith("clinical_"):
            yield name, table.assign(time=table[f"{name}_days"], event=table[f"{name}_event"])


def format_level(value: object) -> str:
    """Return `value` as a level name. The code 1 gives "1", also in a floating-point column."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def format_levels(values: pd.Series) -> pd.Series:
    """Apply `format_level` to `values`, keeping missing values."""
    return values.astype(object).map(format_level, na_action="ignore").astype(object)


def _get_sort_key(level: str) -> tuple[float, str]:
    """Return a sort key: numbers by value, then text, ignoring case.

    It is not `normalise_level`, which would sort `IV` as 4 and so change reference levels.
    """
    if re.fullmatch(r"-?\d+(\.\d*)?", level):
        return float(level), ""
    return np.inf, level.casefold()


@dataclass(frozen=True)
class Coding:
    """The encoding of one term: a standardised number, or indicators against `levels[0]`."""

    term: str
    mean: float = 0
    sd: float = 1
    levels: Sequence[str] = ()

    @classmethod
    def from_values(cls, term: str, values: pd.Series, reference_levels: Sequence[str]) -> "Coding":
        """Build the coding of `values`. The first level is one of `reference_levels`, if present.

        The order depends on level names alone, so the reference is the same in any cohort.
        """
        if pd.api.types.is_numeric_dtype(values):
            return cls(term, float(values.mean()), float(values.std()))
        reference_keys = [normalise_level(name) for name in reference_levels]

        def get_level_order(level: str) -> tuple[object, ...]:
            return (
                normalise_level(level) not in reference_keys,
                bool(_UNINFORMATIVE.fullmatch(level)),
                _get_sort_key(level),
                level,
            )

        return cls(term, levels=sorted(set(format_levels(values)), key=get_level_order))

    @property
    def column_names(self) -> list[str]:
        if not self.levels:
            return [self.term]
        return [f"{self.term}: {level} vs {self.levels[0]}" for level in self.levels[1:]]

    def encode_values(self, values: pd.Series) -> pd.DataFrame:
        """Return the design columns for `values`. An unknown level gives missing values."""
        if not self.levels:
            return pd.DataFrame(
                {self.term: (pd.to_numeric(values, errors="coerce") - self.mean) / self.sd}
            )
        texts = format_levels(values)
        indicators = {
            name: texts == level
            for name, level in zip(self.column_names, self.levels[1:], strict=True)
        }
        return pd.DataFrame(indicators, dtype=float).where(texts.isin(self.levels) & values.notna())


def get_stratum_names(table: pd.DataFrame, strata: Sequence[str]) -> pd.Series:
    """Return each row's values in the `strata` columns, joined by commas; missing is UNKNOWN."""
    values = table.reindex(columns=list(strata))
    values = values.astype(str).where(values.notna(), UNKNOWN)
    return pd.Series([", ".join(row) for row in values.to_numpy()], table.index, object)


@dataclass(frozen=True)
class CoxDesign:
    """The outcome, strata and design matrix `x` of the patients who have every term."""

    time: Array
    event: Array
    stratum: pd.Series
    x: pd.DataFrame
    codings: list[Coding]
    strata: list[str]
    dropped: Mapping[str, str]  # term -> reason

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, terms: Sequence[str], settings: StatisticsSettings
    ) -> "CoxDesign":
        """Build the design of `terms` from the complete rows of `table`.

        Grade becomes a stratum if it varies and is neither a term nor a stratum already.
        """
        terms, strata = (
            list(dict.fromkeys(terms)),
            [get_column_name(name) for name in settings.strata],
        )
        complete_rows = table.dropna(subset=["time", "event"])
        dropped = {term: NO_VALUES for term in terms if complete_rows[term].isna().all()}
        dropped |= {term: "it is a stratum" for term in terms if term in strata}
        complete_rows = complete_rows.dropna(
            subset=[*(candidate for candidate in terms if candidate not in dropped), *strata]
        )
        if complete_rows["grade"].nunique() > 1 and "grade" not in (*terms, *strata):
            strata.append("grade")
        reference_levels = {
            get_column_name(name): levels for name, levels in settings.reference_levels.items()
        }
        codings = []
        for term in (term for term in terms if term not in dropped):
            values = complete_rows[term]
            if term in settings.categorical_columns:
                values = format_levels(values)
            is_numeric = pd.api.types.is_numeric_dtype(values)
            if values.nunique() < 2 or (is_numeric and not has_variation(values.to_numpy(float))):
                dropped[term] = "it does not vary"
            else:
                codings.append(Coding.from_values(term, values, reference_levels.get(term, ())))
        x = pd.concat(
            [
                complete_rows[[]],
                *(coding.encode_values(complete_rows[coding.term]) for coding in codings),
            ],
            axis=1,
        )
        time, event = complete_rows["time"].to_numpy(float), complete_rows["event"].to_numpy(bool)
        return cls(
            time, event, get_stratum_names(complete_rows, strata), x, codings, strata, dropped
        )

    @property
    def terms(self) -> list[str]:
        return [coding.term for coding in self.codings]

    @property
    def sample_size(self) -> dict[str, int]:
        return {"n": len(self.time), "events": int(self.event.sum())}

    @cached_property
    def stratum_codes(self) -> Array:
        """The strata as integer codes that do not depend on their names."""
        return pd.factorize(self.stratum)[0]

    def format_terms(self, columns: Collection[str]) -> str:
        """Return the labels of the terms of `columns`, without levels: saved models publish it."""
        owners = (c for c in self.codings if not set(c.column_names).isdisjoint(columns))
        return " and ".join(get_term_label(coding.term) for coding in owners)

    def compute_variance_inflation(self) -> pd.Series:
        """Return the variance inflation factor of each column of `x`."""
        return pd.Series(np.diag(np.linalg.pinv(self.x.corr().to_numpy())), self.x.columns)

    def drop_term(self, measure: str) -> "CoxDesign":
        """Return the design without the numeric term `measure`."""
        codings = [coding for coding in self.codings if coding.term != measure]
        return replace(self, x=self.x.drop(columns=measure), codings=codings)

    def select_rows(self, row_mask: Array) -> "CoxDesign":
        """Return the design of the patients in the boolean `row_mask`, with the same codings."""
        return replace(
            self,
            time=self.time[row_mask],
            event=self.event[row_mask],
            stratum=self.stratum[row_mask],
            x=self.x[row_mask],
        )


def validate_model_terms(table: pd.DataFrame, settings: StatisticsSettings) -> None:
    """Raise InputError if `settings` names an empty column, an unused term or an absent level."""
    columns = map(get_column_name, (*settings.covariates, *settings.strata))
    if empty_columns := [name for name in columns if table[name].isna().all()]:
        raise InputError(
            f"`statistics` names {', '.join(empty_columns)}, which no scan has a value for."
        )
    for name in settings.categorical:
        if get_column_name(name) not in {
            *STANDARD_CLINICAL_COLUMNS,
            *map(get_column_name, settings.terms),
        }:
            raise InputError(
                f"`statistics.categorical` names {name}, which is no term of any model. "
                "Add it to `statistics.covariates`, spelled the same."
            )
    for name, levels in settings.reference_levels.items():
        actual_levels = set(
            format_levels(table.reindex(columns=[get_column_name(name)]).iloc[:, 0]).dropna()
        )
        if not set(map(normalise_level, levels)) & set(map(normalise_level, actual_levels)):
            raise InputError(
                f"`statistics.reference_levels` asks for {name} = {', '.join(levels)}, but the "
                f"models' terms have: {', '.join(sorted(actual_levels)[:12]) or 'no such column'}."
            )
