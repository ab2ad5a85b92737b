"""The tables that a prediction study writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gliomorph.settings.prediction import TargetSettings
from gliomorph.statistics.estimates import REASON_COLUMN, Estimate
from gliomorph.statistics.prediction.curves import CURVE_COLUMNS, build_curve_rows
from gliomorph.statistics.prediction.diagnostics import COEFFICIENT_COLUMNS
from gliomorph.statistics.prediction.evaluation import (
    PERFORMANCE_COLUMNS,
    Evaluation,
    build_performance_rows,
)
from gliomorph.statistics.prediction.labels import EvaluationName, ModelName
from gliomorph.statistics.prediction.training import Predictions

TARGET_COLUMNS = (
    *("target", "kind", "column", "positive", "negative", "subgroup", "covariates", "groups"),
    *("n", "events", "left_out", "reasons", "external_n", "external_events", "absent_terms"),
    *("baseline_parameters", "full_parameters", "selected_parameters"),
    *("baseline_required_n", "full_required_n", "site_fraction", "site_p", "is_site_confounded"),
    *("folds", "repeats", "uses_combat", "baseline_penalty", "full_penalty", REASON_COLUMN),
)
SUBJECT_COLUMNS = (
    *("subject", "patient", "target", "model", "evaluation", "months", "risk", "probability"),
    *("time", "event", "imputed", "left_out"),
)
TABLE_COLUMNS: dict[str, Sequence[str]] = {
    "prediction": PERFORMANCE_COLUMNS,
    "prediction_targets": TARGET_COLUMNS,
    "prediction_curves": CURVE_COLUMNS,
    "prediction_coefficients": COEFFICIENT_COLUMNS,
    "prediction_subjects": SUBJECT_COLUMNS,
}


@dataclass(frozen=True)
class TargetResults:
    """Accumulates one target's rows of each table in `TABLE_COLUMNS`."""

    summary: Estimate = field(default_factory=dict)
    performance: list[Estimate] = field(default_factory=list)
    curves: list[Estimate] = field(default_factory=list)
    coefficients: list[Estimate] = field(default_factory=list)
    subjects: list[Estimate] = field(default_factory=list)

    def add_evaluation(self, evaluation: Evaluation) -> None:
        """Add the metrics of `evaluation`, and its curves unless it is the apparent one."""
        self.performance.extend(build_performance_rows(evaluation))
        if evaluation.name != EvaluationName.APPARENT:
            self.curves.extend(build_curve_rows(evaluation))

    def add_patients(self, patients: pd.DataFrame, **cells: Any) -> None:
        """Add a row per row of `patients`. Each of `cells` is a scalar or has a value per row."""
        table = patients[["subject", "patient", "time", "event", "left_out"]].assign(**cells)
        self.subjects.extend({str(k): v for k, v in r.items()} for r in table.to_dict("records"))

    def add_predictions(
        self,
        patients: pd.DataFrame,
        evaluation: Evaluation,
        model: ModelName,
        repeats: Sequence[Predictions],
        imputed_terms: Sequence[Sequence[str]],
    ) -> None:
        """Add each patient's prediction at each time point, averaged over `repeats`."""
        risk, probability = (np.mean(values, axis=0) for values in zip(*repeats, strict=True))
        for index, month in enumerate(evaluation.time_points):
            self.add_patients(
                patients,
                model=model,
                evaluation=evaluation.name,
                months=month,
                risk=risk,
                probability=probability[:, index],
                imputed=[" + ".join(terms) for terms in imputed_terms],
            )


def describe_target(target: TargetSettings) -> Estimate:
    """Return the cells of `prediction_targets.tsv` that restate the settings of `target`."""
    subgroup = (f"{term} {' or '.join(levels)}" for term, levels in target.subgroup.items())
    return {
        "kind": "binary" if target.positive else "survival",
        "column": target.column,
        "subgroup": ", ".join(subgroup),
        "covariates": " + ".join(target.covariates),
    }


def describe_patients(patients: pd.DataFrame) -> Estimate:
    """Return the exclusions and class levels of the labelled `patients`. These are not saved."""
    reasons, included = patients["left_out"].value_counts(), patients[patients["left_out"].isna()]
    positive, negative = (
        " or ".join(sorted(set(included["level"][included["event"] == value].dropna())))
        for value in (1, 0)
    )
    return {
        "positive": positive,
        "negative": negative,
        "left_out": int(reasons.sum()),
        "reasons": "; ".join(f"{reason} ({count})" for reason, count in reasons.items()),
    }


def build_tables(results_by_target: Mapping[str, TargetResults]) -> dict[str, pd.DataFrame]:
    """Return each table of `TABLE_COLUMNS`, by name."""
    rows: dict[str, list[Estimate]] = {name: [] for name in TABLE_COLUMNS}
    for target, results in results_by_target.items():
        for name, target_rows in {
            "prediction": results.performance,
            "prediction_targets": [results.summary],
            "prediction_curves": results.curves,
            "prediction_coefficients": results.coefficients,
            "prediction_subjects": results.subjects,
        }.items():
            rows[name] += [row | {"target": target} for row in target_rows]
    return {name: pd.DataFrame(rows[name], columns=list(TABLE_COLUMNS[name])) for name in rows}
