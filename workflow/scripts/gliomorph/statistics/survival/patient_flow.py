"""The patient flow: the count at each selection step, and every exclusion with its reason."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gliomorph.core.model_terms import get_column_name, get_term_label, is_model_measure
from gliomorph.settings import Settings
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.cox_table import iterate_planned_models
from gliomorph.statistics.survival.design_matrix import CoxDesign, iterate_outcomes

COLUMNS = ("step", "after", "unit", "n", "left_out", "reasons", "outcome", "model", "terms")
EXCLUSION_COLUMNS = ("subject", "patient", "step", "reason")
Row = dict[str, object]


class PatientFlow:
    """Accumulates the rows of `flow.tsv` and `left_out.tsv`."""

    def __init__(self) -> None:
        self.steps: list[Row] = []
        self.exclusions: list[Row] = []

    def record_step(
        self,
        name: str,
        previous_step: str,
        unit: str,
        table: pd.DataFrame,
        reasons: pd.Series,
        **labels: str,
    ) -> pd.DataFrame:
        """Record step `name`, and return the rows of `table` that have no entry in `reasons`."""
        excluded = table.assign(reason=reasons, step=name).dropna(subset="reason")
        counts = "; ".join(
            f"{reason} ({count})" for reason, count in excluded["reason"].value_counts().items()
        )
        sizes = {"n": len(table) - len(excluded), "left_out": len(excluded), "reasons": counts}
        self.steps.append({"step": name, "after": previous_step, "unit": unit} | sizes | labels)
        self.exclusions += [
            dict(zip(EXCLUSION_COLUMNS, row, strict=True))
            for row in excluded[list(EXCLUSION_COLUMNS)].to_numpy()
        ]
        return table.drop(excluded.index)


def _assign_reason(is_excluded: pd.Series, reason: str | pd.Series) -> pd.Series:
    """Return `reason` where `is_excluded` is True, and missing values elsewhere."""
    return pd.Series(reason, is_excluded.index, object).where(is_excluded)


def _describe_missing_values(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Return, per row, a reason that names its missing `columns`, or None."""
    missing = table[list(columns)].isna()
    reasons = []
    for status, row in zip(table["status"], missing.to_numpy(), strict=True):
        terms = list(missing.columns[row])
        names = " and ".join(map(get_term_label, terms))
        if terms and status == "mask_only" and all(map(is_model_measure, terms)):
            reasons.append(f"no images, from which to compute {names}")
        else:
            reasons.append(f"no value for {names}" if terms else "")
    return pd.Series([reason or None for reason in reasons], table.index, object)


def _iterate_model_exclusions(
    table: pd.DataFrame, settings: Settings
) -> Iterator[tuple[str, CoxDesign, pd.Series]]:
    """Yield each planned Cox model's name, design and per-patient exclusion reasons."""
    strata = [get_column_name(name) for name in settings.statistics.strata]
    for model, terms, _ in iterate_planned_models(settings):
        design = CoxDesign.from_table(table, terms, settings.statistics)
        used_terms = [
            term
            for term in dict.fromkeys([*terms, *strata])
            if table[term].notna().any() or term in strata
        ]
        if terms[0] in used_terms:
            yield model, design, _describe_missing_values(table, used_terms)


def build_patient_flow(
    subjects: pd.DataFrame, settings: Settings, has_clinical_table: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of steps, each `after` an earlier one, and the table of exclusions.

    The outcome and model steps are included only if `has_clinical_table`.
    """
    flow, table = PatientFlow(), subjects
    flow.record_step("scans found", "", "scans", table, pd.Series(dtype=object))
    reason_texts = table["status"].str.replace("_", " ")
    table = flow.record_step(
        "region measured",
        "scans found",
        "scans",
        table,
        _assign_reason(table["df"].isna(), reason_texts),
    )
    for row, detail in zip(flow.exclusions, subjects["reason"][subjects["df"].isna()], strict=True):
        row["reason"] = detail
    last_step = "region measured"
    if settings.statistics.subgroup:
        subgroup_reasons = _assign_reason(~table["in_subgroup"], "outside `statistics.subgroup`")
        table, last_step = (
            flow.record_step("in the subgroup", last_step, "scans", table, subgroup_reasons),
            "in the subgroup",
        )
    visit_reasons = _assign_reason(
        ~table["in_statistics"], f"not the patient's {settings.statistics.visit} measurable scan"
    )
    flow.record_step("one scan per patient", last_step, "patients", table, visit_reasons)
    if not has_clinical_table:
        return pd.DataFrame(flow.steps, columns=COLUMNS), pd.DataFrame(
            flow.exclusions, columns=EXCLUSION_COLUMNS
        )

    first_visits, start_step = select_first_scans(subjects), "one scan per patient"
    if first_visits["df"].isna().any():
        scan_reasons = np.select(
            [~subjects["in_subgroup"], subjects["patient"].isin(first_visits["patient"])],
            ["outside `statistics.subgroup`", "not the patient's earliest measurable scan"],
            "none of the regions was measured",
        )
        is_unused = ~subjects.index.to_series().isin(first_visits.index)
        start_step = "first scan with any region that a model uses"
        unused_reasons = _assign_reason(is_unused, pd.Series(scan_reasons, subjects.index))
        flow.record_step(start_step, "scans found", "patients", subjects, unused_reasons)
    elif settings.statistics.visit != "earliest":
        later_reasons = _assign_reason(
            pd.Series(~table.index.isin(first_visits.index), table.index),
            "not the patient's earliest measurable scan",
        )
        flow.record_step(
            start_step := "first scan per patient", last_step, "patients", table, later_reasons
        )
    for outcome, outcome_table in iterate_outcomes(first_visits):
        has_note = outcome_table["note"].notna() & outcome_table["survival_days"].isna()
        reason_texts = (
            outcome_table["note"].astype(object).where(has_note, f"no {outcome} time or status")
        )
        reasons = _assign_reason(outcome_table["time"].isna(), reason_texts)
        outcome_table = flow.record_step(
            outcome_step := f"{outcome} known",
            start_step,
            "patients",
            outcome_table,
            reasons,
            outcome=outcome,
        )
        for model, design, missing_reasons in _iterate_model_exclusions(outcome_table, settings):
            terms = " + ".join(design.terms)
            flow.record_step(
                f"{outcome}, {model}: {terms}",
                outcome_step,
                "patients",
                outcome_table,
                missing_reasons,
                outcome=outcome,
                model=model,
                terms=terms,
            )
    return pd.DataFrame(flow.steps, columns=COLUMNS), pd.DataFrame(
        flow.exclusions, columns=EXCLUSION_COLUMNS
    )
