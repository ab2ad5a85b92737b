"""Cox models as stored in a saved model: complete for prediction, with no patient-level data."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import get_term_label
from gliomorph.core.training_cohort import MIN_GROUP_SIZE
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.settings import Settings
from gliomorph.statistics.survival import cox_fit
from gliomorph.statistics.survival.cox_table import (
    build_cox_rows,
    get_joint_models,
    list_adjusted_terms,
)
from gliomorph.statistics.survival.design_matrix import UNKNOWN, Coding, CoxDesign, iterate_outcomes

CALIBRATION_MONTHS = (6, 12, 18, 24)  # Time points of the baseline hazards.
REFERENCE_MODEL = "reference"  # The model without any measure but volume.
POOLED_STRATUM = ""  # The baseline for patients whose stratum the model does not know.


@dataclass(frozen=True)
class RiskModel:
    """One saved Cox model. The field names are keys of `survival.json`."""

    outcome: str
    name: str
    codings: Sequence[Coding]
    weights: Sequence[float]  # Log hazard ratios, in the order of the codings' columns.
    strata: Sequence[str]
    baselines: Mapping[str, Sequence[float | None]]  # Stratum -> cumulative hazards.
    cut: float  # The median risk of the patients that it was fitted to, to two decimals.
    n: int
    events: int

    @classmethod
    def from_design(cls, outcome: str, name: str, design: CoxDesign) -> "RiskModel":
        """Fit `design`, and keep only numbers that rest on `MIN_GROUP_SIZE` patients or more."""
        fitted_weights = _fit_weights(design)
        codings, weights, offset = _coarsen_codings(design, fitted_weights)
        risk = design.x.to_numpy() @ fitted_weights - offset
        members = {
            stratum: (design.stratum == stratum).to_numpy()
            for stratum, patient_count in sorted(design.stratum.value_counts().items(), key=str)
            if patient_count >= MIN_GROUP_SIZE and stratum != UNKNOWN
        }
        days = np.multiply(CALIBRATION_MONTHS, DAYS_PER_MONTH)
        baselines = {
            str(stratum): estimate_baseline_hazard(
                design.time[rows], design.event[rows], risk[rows], days
            )
            for stratum, rows in (members | {POOLED_STRATUM: np.ones(len(risk), bool)}).items()
        }
        # The exact median of an odd number of risks is one patient's risk.
        fitted = codings, weights, design.strata, baselines, round(float(np.median(risk)), 2)
        return cls(outcome, name, *fitted, design.sample_size["n"], design.sample_size["events"])

    @property
    def stratum_levels(self) -> dict[str, set[str]]:
        """The levels of each column in `strata` that occur in the keys of `baselines`."""
        keys = [key.split(", ") if self.strata[1:] else [key] for key in self.baselines if key]
        keys = [key for key in keys if len(key) == len(self.strata)]
        return {
            term: {key[index] for key in keys} - {UNKNOWN} for index, term in enumerate(self.strata)
        }

    @property
    def terms(self) -> list[str]:
        return [coding.term for coding in self.codings]

    def predict_risk(self, table: pd.DataFrame) -> pd.Series:
        """Return each row's log hazard relative to the baseline; NaN if a term is missing."""
        table = table.reindex(columns=self.terms)
        return (
            pd.concat([coding.encode_values(table[coding.term]) for coding in self.codings], axis=1)
            @ self.weights
        )


def _select_term_columns(design: CoxDesign, coding: Coding) -> Array:
    """Return the indices of the columns of `design.x` that belong to `coding`."""
    widths = [max(len(each.levels) - 1, 1) for each in design.codings]
    index = design.codings.index(coding)
    return sum(widths[:index]) + np.arange(widths[index])


def _fit_weights(design: CoxDesign) -> Array:
    """Return the log hazard ratios. Errors are published, so they name terms and never levels."""
    if (patient_count := design.sample_size["n"]) < MIN_GROUP_SIZE:
        raise NotEstimable(f"it needs {MIN_GROUP_SIZE} patients, and has {patient_count}")
    if not design.codings:
        raise NotEstimable("no term varies")
    weights = cox_fit.fit_log_hazard_ratios(design)
    finite_columns = {row["term"] for row in build_cox_rows(design) if "hazard_ratio" in row}
    if infinite_terms := [
        get_term_label(coding.term)
        for coding in design.codings
        if not finite_columns.issuperset(design.x.columns[_select_term_columns(design, coding)])
    ]:
        raise NotEstimable(f"there is no finite hazard ratio for {', '.join(infinite_terms)}")
    return weights


def _coarsen_codings(design: CoxDesign, weights: Array) -> tuple[list[Coding], list[float], float]:
    """Return publishable codings, their weights, and the constant by which they lower each risk.

    A level with under `MIN_GROUP_SIZE` patients is omitted. A numeric term's mean and SD are
    rounded, because the exact means of two models whose patients differ by one would reveal that
    patient's value. The weights compensate, so predicted survival is unchanged.
    """
    codings, new_weights, offset = [], list[float](), 0.0
    for coding in design.codings:
        indices = _select_term_columns(design, coding)
        values, term_weights = design.x.to_numpy()[:, indices], weights[indices]
        if coding.levels:
            counts = np.r_[len(values) - values.sum(), values.sum(axis=0)]
            common_indices = np.flatnonzero(counts >= MIN_GROUP_SIZE).tolist()
            is_publishable = len(common_indices) > 1
        else:
            mode_count = int(np.unique(values, return_counts=True)[1].max())
            is_publishable = mode_count == 1 or len(values) - mode_count >= MIN_GROUP_SIZE
        if not is_publishable:
            raise NotEstimable(
                f"the hazard ratio for {get_term_label(coding.term)} would describe fewer than "
                f"{MIN_GROUP_SIZE} patients"
            )
        if coding.levels:
            base_effect, *effects = np.r_[0, term_weights][common_indices].tolist()
            codings.append(replace(coding, levels=[coding.levels[i] for i in common_indices]))
            new_weights += [effect - base_effect for effect in effects]
            offset += base_effect
        else:
            sd = float(f"{coding.sd:.1g}")
            mean = float(f"{round(coding.mean / sd) * sd:.10g}")
            codings.append(replace(coding, mean=mean, sd=sd))
            new_weights.append(float(term_weights[0]) * sd / coding.sd)
            offset += float(term_weights[0]) * (mean - coding.mean) / coding.sd
    return codings, new_weights, offset


def estimate_baseline_hazard(
    time: Array, event: Array, risk: Array, days: Iterable[float]
) -> list[float | None]:
    """Return Breslow's cumulative baseline hazard at `days`, given the log hazards `risk`.

    A value is None if that time is after the last follow-up and the last time is censored.
    """
    increments = np.array([1 / np.exp(risk[time >= t]).sum() for t in time[event]])
    is_last_censored = not event[time == time.max()].all()
    return [
        None
        if is_last_censored and day > time.max()
        else float(increments[time[event] <= day].sum())
        for day in days
    ]


def _iterate_saved_models(settings: Settings) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and terms of each model to save."""
    statistics = settings.statistics
    yield REFERENCE_MODEL, list_adjusted_terms("age", statistics)
    for measure in statistics.tested_measures:
        yield f"adjusted_{measure}", list_adjusted_terms(measure, statistics)
    yield from get_joint_models(settings).items()


def build_survival_file(patients: pd.DataFrame, settings: Settings) -> dict[str, Any]:
    """Return the content of `survival.json`: the Cox models, and those that cannot be saved."""
    models, unfitted = [], []
    for outcome, table in iterate_outcomes(patients):
        for name, terms in _iterate_saved_models(settings):
            design = CoxDesign.from_table(table, terms, settings.statistics)
            try:
                if name.startswith("adjusted_") and terms[0] in design.dropped:
                    raise NotEstimable(design.dropped[terms[0]])
                models.append(asdict(RiskModel.from_design(outcome, name, design)))
            except NotEstimable as reason:
                unfitted.append({"outcome": outcome, "model": name, "reason": str(reason)})
    return {"months": CALIBRATION_MONTHS, "models": models, "unfitted": unfitted}


def read_risk_models(survival_file: Mapping[str, Any]) -> list[RiskModel]:
    """Return the models of a parsed `survival.json`."""
    return [
        RiskModel(**model | {"codings": [Coding(**coding) for coding in model["codings"]]})
        for model in survival_file["models"]
    ]
