"""External validation: evaluate a saved model's Cox models on other patients, without refitting."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gliomorph.core.errors import NotEstimable
from gliomorph.core.flags import FlagKind, deserialise_flags
from gliomorph.core.model_terms import get_term_label
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import (
    REASON_COLUMN,
    Z_95,
    Estimate,
    describe_not_estimable,
    select_complete_cases,
)
from gliomorph.statistics.survival import cox_fit, kaplan_meier
from gliomorph.statistics.survival.concordance import Concordance, compute_concordance
from gliomorph.statistics.survival.design_matrix import (
    UNKNOWN,
    CoxDesign,
    get_stratum_names,
    iterate_outcomes,
)
from gliomorph.statistics.survival.level_matching import match_levels
from gliomorph.statistics.survival.risk_models import (
    POOLED_STRATUM,
    REFERENCE_MODEL,
    RiskModel,
    read_risk_models,
)

COLUMNS = (
    *("outcome", "model", "statistic", "value", "lower", "upper", "p", "n", "events"),
    *("terms", "strata", "note", "months", REASON_COLUMN),
)
PATIENT_COLUMNS = (
    "subject",
    "patient",
    "outcome",
    "model",
    "risk",
    "risk_group",
    "time",
    "event",
    "left_out",
)
MIN_EVENTS = 5
TRAINING_PATIENT_REASON = "the model was trained on this patient"
StatisticFunction = Callable[[], Estimate]


def find_training_patients(patients: pd.DataFrame) -> pd.Series:
    """Return a mask of the `patients` that are flagged as in the saved model's training cohort."""
    flags_by_row = (deserialise_flags(row, "model_flags") for row in patients.to_dict("records"))
    is_flagged = [
        any(flag.kind == FlagKind.IN_TRAINING_COHORT for flag in flags) for flags in flags_by_row
    ]
    return pd.Series(is_flagged, patients.index, bool)


def _score_patients(
    model: RiskModel, table: pd.DataFrame, is_training_patient: pd.Series
) -> pd.DataFrame:
    """Add each patient's `risk`, `risk_group`, `stratum` and exclusion reason (`left_out`)."""
    risk, stratum = model.predict_risk(table), get_stratum_names(table, model.strata)
    reason = pd.Series(None, table.index, object)
    for coding in model.codings:
        values, name = (
            table.reindex(columns=[coding.term])[coding.term],
            get_term_label(coding.term),
        )
        is_unknown = coding.encode_values(values).isna().any(axis=1) & values.notna()
        reason[is_unknown] = [
            f"the saved model has no level {level!r} of {name}" for level in values[is_unknown]
        ]
        reason[values.isna()] = (
            f"the {name} column is missing or empty" if values.isna().all() else f"no {name} value"
        )
    reason[table["time"].isna()] = f"no {model.outcome} time or status"
    reason[is_training_patient] = TRAINING_PATIENT_REASON
    group = np.where(risk > model.cut, "high", "low")
    return table.assign(
        risk=risk,
        risk_group=pd.Series(group, table.index).where(risk.notna()),
        stratum=stratum.where(
            stratum.isin(list(model.baselines)) & (stratum != UNKNOWN), POOLED_STRATUM
        ),
        left_out=reason,
    )


def _describe_pooled_baseline(model: RiskModel, rows: pd.DataFrame) -> Estimate:
    """Return the count of `rows` that get a stratified model's pooled baseline, and the causes."""
    pooled = rows[rows["stratum"] == POOLED_STRATUM].reindex(columns=list(model.strata))
    if pooled.empty:
        return {"value": 0, "note": ""}
    is_missing = pooled.isna().any(axis=1)
    names, causes = [get_term_label(term) for term in model.strata], []
    if missing_count := is_missing.sum():
        causes.append(f"{missing_count} of {len(rows)} patients have no {' or '.join(names)}")
    if unknown_count := (~is_missing).sum():
        levels = ", ".join(sorted(set(get_stratum_names(pooled[~is_missing], model.strata))))
        causes.append(
            f"{unknown_count} of {len(rows)} patients have a {' and '.join(names)} for which the "
            f"saved model has no baseline ({levels})"
        )
    return {"value": len(pooled), "note": f"{', and '.join(causes)} and get the pooled baseline"}


def _compute_risk_concordance(rows: pd.DataFrame, risk_column: str = "risk") -> Concordance:
    """Return Harrell's C of `risk_column` within the strata of `rows`."""
    if (event_count := int(rows["event"].sum())) < MIN_EVENTS:
        raise NotEstimable(f"needs {MIN_EVENTS} events among new patients, has {event_count}")
    ranking = rows[risk_column].to_numpy(float), pd.factorize(rows["stratum"])[0]
    return compute_concordance(
        rows["time"].to_numpy(float), rows["event"].to_numpy(bool), [ranking]
    )


def _build_design(rows: pd.DataFrame, term: str) -> CoxDesign:
    """Return the one-term design of `rows`, stratified by their `stratum` column."""
    design = CoxDesign.from_table(rows.assign(grade=None), [term], StatisticsSettings())
    return replace(design, stratum=rows["stratum"])


def _estimate_calibration_slope(rows: pd.DataFrame) -> Estimate:
    """Return the Cox coefficient of `risk`: 1 if calibrated, under 1 if risks are too extreme."""
    model, scale = cox_fit.fit_cox_model(_build_design(rows, "risk")), rows["risk"].std()
    value, error = model.coefficients.iloc[0] / scale, model.standard_errors.iloc[0] / scale
    return {"value": value, "lower": value - Z_95 * error, "upper": value + Z_95 * error}


def _estimate_observed_survival(rows: pd.DataFrame, months: int) -> Estimate:
    """Return the Kaplan-Meier survival of `rows` at `months`, with its 95% interval."""
    select_complete_cases(rows["time"], min_count=1)
    steps, day = kaplan_meier.compute_survival_curve(rows), months * DAYS_PER_MONTH
    if day > steps.index[-1] and steps["survival"].iloc[-1] > 0:
        raise NotEstimable("no patient was followed so long")
    step = steps.loc[:day].iloc[-1]
    return {"value": step["survival"], "lower": step["lower"], "upper": step["upper"]}


def _estimate_predicted_survival(
    model: RiskModel, rows: pd.DataFrame, month_index: int
) -> Estimate:
    """Return the mean predicted survival of `rows` at the time point `month_index`."""
    select_complete_cases(rows["risk"], min_count=1)
    baseline = np.array([model.baselines[name][month_index] for name in rows["stratum"]], float)
    if np.isnan(baseline).any():
        raise NotEstimable("the model's patients were not followed so long")
    note = _describe_pooled_baseline(model, rows)["note"]
    return {"value": np.exp(-baseline * np.exp(rows["risk"])).mean(), "note": note}


def _plan_statistics(
    model: RiskModel, rows: pd.DataFrame, months: list[int]
) -> dict[str, tuple[pd.DataFrame, StatisticFunction]]:
    """Return, by statistic name, its patients and the function that estimates it."""
    plan: dict[str, tuple[pd.DataFrame, StatisticFunction]] = {
        "concordance": (rows, lambda: _compute_risk_concordance(rows).compute_estimate()),
        "calibration_slope": (rows, partial(_estimate_calibration_slope, rows)),
        "pooled_baseline": (rows, partial(_describe_pooled_baseline, model, rows)),
    }
    if model.name != REFERENCE_MODEL and "reference_risk" in rows:
        paired_rows = rows.dropna(subset="reference_risk")
        plan["concordance_gain"] = (
            paired_rows,
            lambda: (
                _compute_risk_concordance(paired_rows)
                - _compute_risk_concordance(paired_rows, "reference_risk")
            ).compute_estimate(-1),
        )
    grouped_rows = rows.assign(side=rows["risk_group"].map({"low": "a", "high": "b"}))
    plan["high_risk_hazard_ratio"] = (
        rows,
        lambda: kaplan_meier.estimate_group_hazard_ratio(_build_design(grouped_rows, "side")),
    )
    for name in ("", "low", "high"):
        members, prefix = (
            (rows[rows["risk_group"] == name], f"{name}_risk_") if name else (rows, "")
        )
        plan[f"{prefix}median_days"] = (
            members,
            partial(kaplan_meier.estimate_median_survival, members),
        )
        for index, month in enumerate(months):
            plan[f"{prefix}observed_{month}_months"] = (
                members,
                partial(_estimate_observed_survival, members, month),
            )
            plan[f"{prefix}predicted_{month}_months"] = (
                members,
                partial(_estimate_predicted_survival, model, members, index),
            )
    return plan


def validate_saved_models(
    patients: pd.DataFrame, survival_file: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the statistics per model, and each patient's risk or exclusion reason.

    `survival_file` is the parsed `survival.json` of the saved model, or None.
    """
    if not survival_file:
        row = describe_not_estimable(
            "the saved model has no Cox models; make one from a study with outcomes"
        )
        return pd.DataFrame([row], columns=COLUMNS), pd.DataFrame(columns=PATIENT_COLUMNS)
    training_mask, models = find_training_patients(patients), read_risk_models(survival_file)
    patients = match_levels(patients, models)
    tables, rows, scored = dict(iterate_outcomes(patients)), [], []
    for model in models:
        table = tables.get(model.outcome, patients.assign(time=np.nan, event=np.nan))
        for reference in (
            candidate
            for candidate in models
            if (candidate.outcome, candidate.name) == (model.outcome, REFERENCE_MODEL)
        ):
            table = table.assign(reference_risk=reference.predict_risk(table))
        table = _score_patients(model, table, training_mask).assign(
            outcome=model.outcome, model=model.name
        )
        scored.append(table[list(PATIENT_COLUMNS)])
        labels = {"outcome": model.outcome, "model": model.name, "terms": " + ".join(model.terms)}
        labels["strata"] = " + ".join(model.strata)
        event_noun = "deaths" if model.outcome == "survival" else "events"
        cohort_size = f"{len(table)} patients ({table['event'].sum():.0f} {event_noun})"
        reasons = table["left_out"].value_counts()
        exclusions = "; ".join(f"{reason_text} ({count})" for reason_text, count in reasons.items())
        rows.append(
            labels
            | {"statistic": "left_out", "value": reasons.sum(), "n": len(table), "note": exclusions}
        )
        for name, (members, compute) in _plan_statistics(
            model, table[table["left_out"].isna()], survival_file["months"]
        ).items():
            try:
                if len(table) and reasons.sum() == len(table):
                    raise NotEstimable(f"none of the {cohort_size} can be scored: {exclusions}")
                estimate = compute()
            except NotEstimable as reason:
                estimate = describe_not_estimable(reason)
            rows.append(
                labels
                | estimate
                | {"statistic": name, "n": len(members), "events": members["event"].sum()}
            )
    for item in survival_file["unfitted"]:
        labels = {"outcome": item["outcome"], "model": item["model"]}
        estimate = describe_not_estimable(f"it was not saved: {item['reason']}")
        rows.append(labels | {"statistic": "concordance"} | estimate)
        rows.append(labels | {"statistic": "not_saved", "note": item["reason"]})
    patient_table = pd.concat(scored) if scored else pd.DataFrame(columns=PATIENT_COLUMNS)
    summary = pd.DataFrame(rows, columns=COLUMNS)
    months_by_statistic = {
        f"{group}{kind}_{month}_months": month
        for group, kind, month in product(
            ("", "low_risk_", "high_risk_"), ("observed", "predicted"), survival_file["months"]
        )
    }
    return summary.assign(months=summary["statistic"].map(months_by_statistic)), patient_table
