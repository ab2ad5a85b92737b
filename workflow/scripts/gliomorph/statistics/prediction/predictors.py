"""The candidate predictors of each patient, and their encoding as numeric columns."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.core.model_terms import (
    REGIONAL_TERMS,
    get_column_name,
    is_measure,
)
from gliomorph.readers.tables.levels import normalise_level
from gliomorph.settings.prediction import PREDICTOR_GROUPS, TargetSettings
from gliomorph.statistics.prediction.dataset import EncodedColumn
from gliomorph.statistics.prediction.labels import VOLUME_TERMS
from gliomorph.statistics.subjects import add_log_volume
from gliomorph.statistics.survival.design_matrix import format_levels

# Of the regions that nearly every glioma has. Transforms of sphericity and volume are omitted.
SHAPE_TERMS = tuple(
    f"{region}_{measure}"
    for region in ("whole", "core")
    for measure in (
        *("df", "lacunarity", "roughness", "lambda_direct", "sphericity", "surface_to_volume"),
        *("solidity", "elongation", "flatness", "max_diameter_mm", "largest_share"),
    )
)
METADATA_COLUMNS = ("subject", "status", "reason", "note", "flags", "flag_kinds")


class PredictorTable(NamedTuple):
    """One scan per patient, and the columns of each group of predictors."""

    patients: pd.DataFrame  # `left_out` is the reason why a patient cannot be used, if any.
    terms_by_group: Mapping[str, Sequence[str]]


def build_regional_columns(regions: pd.DataFrame) -> pd.DataFrame:
    """Return every regional term and `VOLUME_TERMS` by subject, from rows of `regions.tsv`."""
    regions = add_log_volume(regions).set_index(["region", "subject"])
    regions["log1p_volume"] = np.log1p(regions["volume_ml"].astype(float))
    sources = REGIONAL_TERMS | {term: (name, "log1p_volume") for term, name in VOLUME_TERMS.items()}
    columns = {
        term: regions[measure][region].astype(float)
        for term, (region, measure) in sources.items()
        if measure in regions
    }
    return pd.DataFrame(columns).reindex(columns=list(sources))


def build_predictor_table(
    subjects: pd.DataFrame, regions: pd.DataFrame, feature_tables: Mapping[str, pd.DataFrame]
) -> PredictorTable:
    """Join the predictors to each patient's earliest scan in which any region is measured.

    A tumour without enhancement therefore counts, whatever `tumour.region` is. `feature_tables`
    maps group names to tables with a `subject` column.
    """
    terms_by_group, tables = {"shape": list(SHAPE_TERMS)}, [build_regional_columns(regions)]
    for group, table in feature_tables.items():
        features = table.set_index("subject").drop(columns=list(METADATA_COLUMNS), errors="ignore")
        tables.append(features)
        terms_by_group[group] = list(features.dropna(axis=1, how="all").columns)
    scans = add_log_volume(subjects)
    for table in tables:
        scans = scans.drop(columns=table.columns, errors="ignore").join(table, on="subject")
    is_measured = scans["subject"].isin(regions["subject"][regions["df"].notna()])
    reasons = np.select(
        [~scans["in_subgroup"], ~is_measured],
        ["outside `statistics.subgroup`", "no tumour region was measured"],
        "",
    )
    scans = scans.copy().assign(
        left_out=pd.Series(reasons, scans.index, object).replace({"": None})
    )
    order = np.lexsort((scans["visit"], scans["left_out"].notna()))
    patients = scans.iloc[order].drop_duplicates("patient").sort_values("patient")
    return PredictorTable(patients.reset_index(drop=True), terms_by_group)


def list_baseline_terms(target: TargetSettings) -> list[str]:
    """Return age, the volumes of all regions, and `target.covariates`."""
    return list(dict.fromkeys(["age", *VOLUME_TERMS, *map(get_column_name, target.covariates)]))


def list_candidate_terms(target: TargetSettings, table: PredictorTable) -> list[str]:
    """Return the terms that `target.predictors` adds to the baseline.

    Raise InputError for a name that is not an available group, a measure or a feature column.
    """
    features = [term for terms in table.terms_by_group.values() for term in terms]
    terms: list[str] = []
    for name in target.predictors or table.terms_by_group:
        if name in table.terms_by_group:
            terms += table.terms_by_group[name]
        elif name in features or is_measure(name):
            terms.append(name)
        elif name in PREDICTOR_GROUPS:
            raise InputError(
                f"`predictors` names the group {name}, which this study does not have."
            )
        else:
            suggestions = get_close_matches(name, [*features, *REGIONAL_TERMS, *PREDICTOR_GROUPS])
            raise InputError(
                f"`predictors` names {name}, which is no group, measure or feature column"
                + (f" (similar: {', '.join(suggestions)})" if suggestions else "")
                + ". Columns of the clinical table belong under `covariates`."
            )
    return list(dict.fromkeys(terms))


def list_encoded_columns(
    patients: pd.DataFrame, terms: Sequence[str], categorical_terms: frozenset[str]
) -> list[EncodedColumn]:
    """Return a column per numeric term, and an indicator per level of any other.

    The penalty makes a reference level unnecessary, so no column depends on the other patients.
    """
    columns = []
    for term in terms:
        values = patients[term].dropna().infer_objects()
        if values.empty or (
            pd.api.types.is_numeric_dtype(values) and term not in categorical_terms
        ):
            columns.append(EncodedColumn(term))
        else:
            levels = {normalise_level(name): name for name in sorted(set(format_levels(values)))}
            columns += [EncodedColumn(term, level) for level in levels.values()]
    return columns


def encode_columns(patients: pd.DataFrame, columns: Sequence[EncodedColumn]) -> Array:
    """Return the values of `columns` as (patients, columns), with NaN if missing or infinite."""
    x = np.full((len(patients), len(columns)), np.nan)
    for index, (term, level) in enumerate(columns):
        if term not in patients:
            continue
        values = patients[term]
        if level is not None:
            keys = format_levels(values).map(normalise_level, na_action="ignore")
            values = (keys == normalise_level(level)).where(values.notna())
        x[:, index] = values.astype(float)
    return np.where(np.isfinite(x), x, np.nan)
