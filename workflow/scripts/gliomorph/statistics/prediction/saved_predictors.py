"""`prediction.json`, the part of a saved model that holds its predictors and their performance.

It has no IDs, no exact means, and no level or coefficient of fewer than `MIN_GROUP_SIZE` patients:
`Standardiser` removes those columns and rounds the means before any fit. The cross-validation
therefore includes the cost of those rules.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.model_terms import get_column_name
from gliomorph.settings.prediction import TargetSettings
from gliomorph.statistics.estimates import REASON_COLUMN, Estimate
from gliomorph.statistics.prediction.dataset import (
    EncodedColumn,
    PredictionDataset,
    TargetValues,
    list_selected_terms,
)
from gliomorph.statistics.prediction.labels import EvaluationName, ModelName, get_main_metric
from gliomorph.statistics.prediction.predictors import build_regional_columns, encode_columns
from gliomorph.statistics.prediction.preprocessing import Standardiser
from gliomorph.statistics.prediction.training import FittedModel, Predictions
from gliomorph.statistics.subjects import add_log_volume
from gliomorph.statistics.survival.level_matching import match_categories, match_numbers


def convert_to_json(row: Estimate) -> Estimate:
    """Return the cells of `row` that are not missing, as built-in types."""
    return {key: np.asarray(cell).item() for key, cell in row.items() if pd.notna(cell)}


def serialise_model(columns: Sequence[EncodedColumn], fit: FittedModel) -> dict[str, Any]:
    """Return `fit` in raw units: risk = intercept + sum of weight * (value - centre).

    Only selected terms are kept, each with all of its levels that were not removed.
    """
    standardiser, hazards = fit.standardiser, fit.cumulative_hazards
    weights = fit.coefficients * standardiser.inverse_scales
    selected_terms = set(list_selected_terms(columns, weights != 0))
    return {
        "columns": [
            columns[index]._asdict()
            | {"centre": float(standardiser.centres[index]), "weight": float(weights[index])}
            for index in np.flatnonzero(standardiser.inverse_scales).tolist()
            if columns[index].term in selected_terms
        ],
        "intercept": fit.intercept,
        "cumulative_hazards": None
        if hazards is None
        else [None if np.isnan(value) else value for value in hazards.tolist()],
        "penalty": fit.penalty,
    }


@dataclass(frozen=True)
class SavedPredictor:
    """One model of `prediction.json`. It applies no ComBat, as at any site that it has not seen."""

    columns: Sequence[EncodedColumn]
    fit: FittedModel

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        columns, hazards = content["columns"], content["cumulative_hazards"]
        centres, weights = (np.array([c[key] for c in columns]) for key in ("centre", "weight"))
        fit = FittedModel(
            Standardiser(centres, np.ones(len(columns))),
            weights,
            content["intercept"],
            None if hazards is None else np.array(hazards, float),
            content["penalty"],
        )
        return cls([EncodedColumn(column["term"], column["level"]) for column in columns], fit)

    def _match_spelling(self, patients: pd.DataFrame, covariates: Sequence[str]) -> pd.DataFrame:
        """Raise InputError for text in a numeric term, or an ambiguous level of a covariate."""
        levels_by_term: dict[str, list[str]] = defaultdict(list)
        for term, level in self.columns:
            levels_by_term[term] += [] if level is None else [level]
        table = patients.reindex(columns=list(levels_by_term))
        for term, levels in levels_by_term.items():
            if not levels:
                table[term] = match_numbers(term, table[term])
            elif term in map(get_column_name, covariates):
                table[term] = match_categories(term, table[term], levels)
        return table

    def predict_patients(
        self, patients: pd.DataFrame, covariates: Sequence[str]
    ) -> tuple[Predictions, list[list[str]]]:
        """Return the predictions for `patients`, and each patient's imputed terms."""
        x = encode_columns(self._match_spelling(patients, covariates), self.columns)
        no_columns, no_events = np.zeros(len(self.columns), bool), np.zeros(len(x), bool)
        sites: Array = np.full(len(x), None)
        dataset = PredictionDataset(
            x, self.columns, no_columns, no_columns, sites, TargetValues(no_events)
        )
        imputed_terms = [list_selected_terms(self.columns, row) for row in np.isnan(x)]
        return self.fit.predict_rows(dataset), imputed_terms


@dataclass(frozen=True)
class SavedTarget:
    """One target of `prediction.json`. `models` is empty if they were not estimable."""

    settings: TargetSettings
    models: Mapping[ModelName, SavedPredictor]
    summary: (
        Estimate  # Its row of `prediction_targets.tsv`, without counts of exclusions or levels.
    )
    performance: Sequence[Estimate]  # Its rows of `prediction.tsv`.

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        models = {
            ModelName(name): SavedPredictor.from_json(model)
            for name, model in content["models"].items()
        }
        settings = TargetSettings(**content["settings"])
        return cls(settings, models, content["summary"], content["performance"])

    def get_validated_performance(self, model: ModelName) -> Estimate:
        """Return the cross-validated AUC or concordance of `model`, with its interval and `n`."""
        key = model, EvaluationName.CROSS_VALIDATION, get_main_metric(bool(self.settings.positive))
        [row] = (r for r in self.performance if (r["model"], r["evaluation"], r["metric"]) == key)
        return {name: row.get(name) for name in ("metric", "value", "lower", "upper", "n")}


def read_saved_targets(prediction_file: Mapping[str, Any]) -> dict[str, SavedTarget]:
    """Return the targets of a parsed `prediction.json`, by name."""
    return {name: SavedTarget.from_json(each) for name, each in prediction_file["targets"].items()}


def predict_scan(
    prediction_file: Mapping[str, Any],
    values: Mapping[str, Any],
    region_rows: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    """Return each target's predictions for one scan, by target and then by model.

    `values` maps columns such as `age` to the scan's values, and `region_rows` are its rows of
    `regions.tsv`. The result is empty if no region is measured.
    """
    regions = pd.DataFrame(region_rows).assign(subject="scan")
    if "df" not in regions or regions["df"].isna().all():
        return {}
    patient = pd.DataFrame([dict(values) | build_regional_columns(regions).iloc[0].to_dict()])
    patient = add_log_volume(patient) if "volume_ml" in patient else patient
    results: dict[str, Any] = {}
    for name, target in read_saved_targets(prediction_file).items():
        results[name] = {} if target.models else {REASON_COLUMN: target.summary[REASON_COLUMN]}
        for model, predictor in target.models.items():
            predictions, [imputed] = predictor.predict_patients(patient, target.settings.covariates)
            [probabilities] = predictions.probability
            if target.settings.positive:
                result: Estimate = {"probability": float(probabilities[0])}
            else:
                survival = zip(prediction_file["months"], (1 - probabilities).tolist(), strict=True)
                result = {"survival": dict(survival)}
            performance = target.get_validated_performance(model)
            results[name][str(model)] = result | {"imputed": imputed, "performance": performance}
    return results
