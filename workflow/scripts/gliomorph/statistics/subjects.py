"""The per-subject table, and the selection of scans for the statistics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gliomorph.core.errors import InputError
from gliomorph.core.measures import MEASURES, RANKED_MEASURES
from gliomorph.core.model_terms import REGIONAL_TERMS, get_column_name
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.settings import Settings
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.regimes import add_regime_columns

MODEL_SCORE_COLUMNS = (
    *(name for name, measure in MEASURES.items() if measure.requirement == "model"),
    *("lambda_se", "empty_frames", "clipped_frames"),
)
LEADING_COLUMNS = (
    *(
        "subject",
        "patient",
        "status",
        "region",
        *RANKED_MEASURES,
        "regime",
        "regime_direct",
        "regime_paper",
    ),
    *("survival_days", "event", "survival_category", "age", "resection", "grade"),
)


def categorise_survival(
    days: pd.Series, event: pd.Series, settings: StatisticsSettings
) -> pd.Series:
    """Return "short", "middle" or "long", or "" if censored before `settings.long_months`."""
    months, died = days.astype(float) / DAYS_PER_MONTH, event == 1
    cases = [months >= settings.long_months, died & (months <= settings.short_months), died]
    return pd.Series(np.select(cases, ["long", "short", "middle"], ""), index=days.index)


def _is_in_subgroup(table: pd.DataFrame, subgroup: Mapping[str, Sequence[str]]) -> pd.Series:
    """Return a mask of the rows that have one of the listed levels in every `subgroup` column."""
    is_selected = pd.Series(True, index=table.index)
    for name, levels in subgroup.items():
        texts = table[get_column_name(name)].map(
            lambda value: f"{value:g}" if isinstance(value, float) else str(value)
        )
        if unknown := {level.casefold() for level in levels} - set(texts.str.casefold()):
            raise InputError(
                f"`statistics.subgroup` asks for {name} = {', '.join(sorted(unknown))}, "
                f"but the scans have: {', '.join(sorted(set(texts))[:12])}."
            )
        is_selected &= texts.str.casefold().isin([level.casefold() for level in levels])
    return is_selected


def join_exponents(steady: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """Merge the scores of the fits to the `steady` and to the `paper` trajectories, by subject."""
    paper_columns = [
        "subject",
        "lambda_native",
        "lambda_paper",
        "lambda_slope",
        "empty_frames",
        "clipped_frames",
    ]
    paper = paper.rename(columns={"lambda": "lambda_native"}).reindex(columns=paper_columns)
    steady = steady.reindex(
        columns=["subject", *(name for name in MODEL_SCORE_COLUMNS if name not in paper_columns)]
    )
    return steady.merge(paper, on="subject").astype(
        dict.fromkeys(MODEL_SCORE_COLUMNS, float) | {"subject": str}
    )


def join_subjects(
    shape: pd.DataFrame, scores: pd.DataFrame, clinical: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """Merge the three tables by subject, and add the regimes and the `in_*` selection columns."""
    table = shape.merge(scores, how="left", on="subject")
    table = add_regime_columns(table, settings.lyapunov, settings.estimator)
    table = table.merge(clinical, how="left", on="subject")
    table["survival_category"] = categorise_survival(
        table["survival_days"], table["event"], settings.statistics
    )
    table["in_subgroup"] = _is_in_subgroup(table, settings.statistics.subgroup)
    candidates = table[table["df"].notna() & table["in_subgroup"]]
    keep: Any = {"earliest": "first", "latest": "last"}[settings.statistics.visit]
    selected = candidates.sort_values("visit").drop_duplicates("patient", keep=keep)
    table["in_statistics"] = table.index.isin(selected.index)
    table["in_survival"] = table.index.isin(
        candidates.dropna(subset=["survival_days", "event"]).index
    )
    return table[[*LEADING_COLUMNS, *(name for name in table if name not in LEADING_COLUMNS)]]


def add_regional_columns(
    table: pd.DataFrame, regions: pd.DataFrame, terms: Iterable[str]
) -> pd.DataFrame:
    """Add a column for each of `terms` that names a region, such as `core_sphericity`."""
    regions = add_log_volume(regions).set_index("subject")
    for term in terms:
        if term in REGIONAL_TERMS:
            region, name = REGIONAL_TERMS[term]
            table = table.assign(
                **{term: table["subject"].map(regions[name][regions["region"] == region])}
            )
    return table


def add_log_volume(table: pd.DataFrame) -> pd.DataFrame:
    """Add `log_volume`, which is missing where `volume_ml` is not positive."""
    volume = table["volume_ml"].astype(float)
    return table.assign(log_volume=np.log(volume.where(volume > 0)))


def select_repeated_scans(subjects: pd.DataFrame) -> pd.DataFrame:
    """Return the scans of patients who have several, sorted by patient and visit."""
    columns = ["patient", "visit", "day", "subject", "status", *RANKED_MEASURES, "lambda_se"]
    table = subjects[subjects.duplicated("patient", keep=False)].sort_values(["patient", "visit"])
    table = table[columns]
    # An empty region has a volume of 0, though its shape measures are missing.
    return table.assign(volume_ml=table["volume_ml"].mask(table["status"] == "empty_region", 0))


def select_analysed_scans(subjects: pd.DataFrame) -> pd.DataFrame:
    """Return the rows marked `in_statistics`: one scan per patient."""
    return subjects[subjects["in_statistics"]]


def select_first_scans(subjects: pd.DataFrame) -> pd.DataFrame:
    """Return each patient's earliest measurable scan, regardless of `statistics.visit`.

    A patient without the main region in any scan gets the earliest scan that has a value in a
    column such as `core_sphericity`, with the main region's measures missing.
    """
    has_other_region = subjects.filter(items=list(REGIONAL_TERMS)).notna().any(axis=1)
    scans = subjects[(subjects["df"].notna() | has_other_region) & subjects["in_subgroup"]]
    order = np.lexsort((scans["visit"], scans["df"].isna()))
    patients = scans.iloc[order].drop_duplicates("patient").sort_index()
    measures = patients.filter(items=list(MEASURES)).where(patients["df"].notna(), axis=0)
    return add_log_volume(patients.assign(**{name: measures[name] for name in measures.columns}))


def iterate_grade_groups(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield ("all", `table`), then each grade's name and rows if there are several grades."""
    yield "all", table
    if table["grade"].nunique() > 1:
        for grade, rows in table.groupby("grade"):
            yield f"grade {grade}", rows
