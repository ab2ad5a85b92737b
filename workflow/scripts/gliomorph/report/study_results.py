"""The result tables and images of a study, as input to its pages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.arrays import Array
from gliomorph.core.files import read_arrays
from gliomorph.core.model_terms import get_term_label
from gliomorph.core.tables import concatenate_tables, read_table
from gliomorph.core.text_format import format_list, format_term_labels, split_terms
from gliomorph.report.blocks import Row
from gliomorph.report.scan_images import Plane
from gliomorph.settings import Settings
from gliomorph.statistics.estimates import COLUMNS, REASON_COLUMN
from gliomorph.statistics.lookup import get_result_row
from gliomorph.statistics.regimes import ESTIMATORS
from gliomorph.statistics.reliability.repeatability import build_repeatability_verdicts

REGION_LABELS = {"enhancing": "enhancing tumour", "core": "tumour core", "whole": "whole tumour"}


def get_region_label(region: str) -> str:
    return REGION_LABELS.get(region, region)


@dataclass(frozen=True)
class StudyResults:
    """The results that a report or patient page is rendered from."""

    tables: Mapping[str, pd.DataFrame]  # By file name. A study has only those that apply to it.
    settings: Settings
    name: str = ""  # Of the data set.
    watermark: str = ""
    saved_model: bool = False
    model_scan_count: int = 0  # Scans behind the saved model's percentiles.
    reference_grades: Mapping[str, int] = field(default_factory=dict)  # Their count by grade.
    overlap_checked: bool = True  # Whether the saved model's training cohort was available.
    previews: Mapping[str, str] = field(default_factory=dict)  # File stem -> path.
    silhouettes: Mapping[str, Array] = field(default_factory=dict)
    array_paths: Mapping[str, str] = field(default_factory=dict)  # By path under results/.
    creation_date: date = field(default_factory=date.today)

    @classmethod
    def from_files(
        cls,
        tables: Iterable[str],
        previews: Iterable[str],
        silhouettes: str,
        settings: Settings,
        arrays: Iterable[str] = (),
        **metadata: Any,
    ) -> Self:
        """Read the `tables` and `silhouettes` files. A table of volumes has no `silhouettes`.

        `previews` and `arrays` are paths of .npz files that are read on demand.
        """
        return cls(
            {Path(path).stem: read_table(path) for path in tables},
            settings,
            previews={Path(path).stem: path for path in previews},
            silhouettes=read_arrays(silhouettes) if silhouettes else {},
            array_paths={path.rpartition("results/")[2]: path for path in map(str, arrays)},
            **metadata,
        )

    @property
    def has_scans(self) -> bool:
        """False for a study of a table of volumes, which has only the follow-up tables."""
        return "subjects" in self.tables

    @property
    def subjects(self) -> pd.DataFrame:
        return self.tables["subjects"]

    @property
    def reference_count(self) -> int:
        """The saved model's scan count. The `reference` table is empty without its cohort."""
        return self.model_scan_count or len(self.tables["reference"])

    @property
    def region_label(self) -> str:
        return get_region_label(self.settings.tumour.region)

    def has_values(self, column: str) -> bool:
        """Return True if any scan has a value in `column`. `log_volume` refers to `volume_ml`."""
        column = "volume_ml" if column == "log_volume" else column
        return column in self.subjects and bool(self.subjects[column].notna().any())

    def get_result(
        self, table: str, statistic: str, estimator: str, outcome: str = "survival"
    ) -> Any:
        """Return the row of `table` for `statistic`, or a row of NaN if the study has none."""
        try:
            return get_result_row(self.tables[table], statistic, estimator, outcome=outcome)
        except (KeyError, IndexError):
            return pd.Series(np.nan, [*COLUMNS, REASON_COLUMN])

    def read_preview(self, subject: str) -> dict[str, Array]:
        """Return the preview arrays of scan `subject`, or an empty dict if it has no images."""
        path = self.previews.get(encode_file_stem(subject))
        return read_arrays(path) if path else {}

    def read_planes(self, subject: str) -> list[Plane]:
        """Return three planes of scan `subject`, or one if it has only a mask, or none."""
        if preview := self.read_preview(subject):
            return list(map(Plane, preview["tissue"], preview["t1ce"]))
        silhouette = self.silhouettes.get(f"of_{encode_file_stem(subject)}")
        return [] if silhouette is None else [Plane(silhouette)]

    @cached_property
    def _read_array_file(self) -> Callable[[str], dict[str, Array]]:
        """A file that holds all scans' arrays is requested once per scan, so reads are cached."""
        return lru_cache(maxsize=8)(read_arrays)

    def read_arrays(self, relative_path: str) -> Mapping[str, Array]:
        """Return the arrays in results/`relative_path`, or none if that is not a rule input."""
        path = self.array_paths.get(relative_path)
        return self._read_array_file(path) if path else {}

    def group_rows(self, table: str, column: str) -> dict[str, list[Row]]:
        """Return the rows of `table` by their value in `column`. An absent table has no rows."""
        groups: dict[str, list[Row]] = {}
        for row in self.tables[table].to_dict("records") if table in self.tables else ():
            groups.setdefault(row[column], []).append(row)
        return groups

    @property
    def model_estimator(self) -> str:
        """The estimator of the Cox models, in which the direct exponent is a separate term."""
        return "paper" if self.settings.estimator == "paper" else "averaged"

    def resolve_column(self, term: str) -> str:
        """Return the column of the Cox `term`: `df` and `lambda` follow the estimator."""
        df, exponent = ESTIMATORS[self.model_estimator]
        return {"df": df, "lambda": exponent}.get(term, term)

    def get_term_label(self, term: str) -> str:
        return get_term_label(self.resolve_column(term))

    def format_terms(self, joined: Any) -> str:
        """Return the labels of the terms in the `joined` table cell, as an English list."""
        return format_list(map(self.get_term_label, split_terms(joined)))

    def select_model_rows(self, table: str) -> pd.DataFrame:
        """Return the rows of `cox` or `added_value` for all patients under `model_estimator`."""
        rows = self.tables[table]
        return rows[(rows["group"] == "all") & (rows["estimator"] == self.model_estimator)]

    @property
    def outcomes(self) -> Sequence[str]:
        return list(self.tables["cox"]["outcome"].unique()) if "cox" in self.tables else []

    @cached_property
    def is_harmonised(self) -> bool:
        """Whether ComBat changed any value. It does not without two sufficiently large sites."""
        sites = self.tables["sites"].dropna(subset="share_after_combat")
        return bool((sites["share_after_combat"] != sites["share"]).any())

    @cached_property
    def repeatability(self) -> pd.DataFrame:
        names = [name for name in ("repeatability", "growth_repeatability") if name in self.tables]
        table = concatenate_tables(self.tables[name] for name in names)
        return build_repeatability_verdicts(table).set_index("measure")

    def format_conditions(self, strata: Any) -> str:
        """Return the clauses on `strata` and ComBat for a Cox result, each after a comma."""
        stratified = f", stratified by {format_term_labels(strata)}" if split_terms(strata) else ""
        return stratified + (", with sites harmonised by ComBat" if self.is_harmonised else "")
