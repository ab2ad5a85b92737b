"""One scan's measures for its patient page: value, uncertainty, percentile and verdict."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gliomorph.core.flags import FlagKind
from gliomorph.core.measures import MEASURES
from gliomorph.core.model_terms import is_model_measure
from gliomorph.core.text_format import (
    format_count,
    format_fixed,
    format_list,
    format_with_uncertainty,
    get_first_sentence,
    replace_minus_signs,
)
from gliomorph.report.blocks import Row, Verdict
from gliomorph.report.flags import collect_flags
from gliomorph.report.measure_labels import (
    format_measure,
    get_measure_description,
    get_measure_title,
)
from gliomorph.report.measure_reliability import assess_reliability, list_displayed_measures
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.reliability.repeatability import MIN_TEST_PAIRS, classify_agreement
from gliomorph.statistics.subjects import select_analysed_scans

VERDICT_LABELS = {"good": "Precise", "moderate": "Approximate", "fragile": "Unreliable"}
# Volumes span orders of magnitude, so the cohort's SD would pass any error of a small tumour.
MAX_RELATIVE_VOLUME_SD = {"good": 0.1, "moderate": 0.3, "fragile": np.inf}
DF_COLUMNS = ("df", "df_paper")
MODEL_COLUMNS = tuple(filter(is_model_measure, MEASURES))
# A flag kind, the measures that it affects, their best possible verdict, and the reason.
FLAG_LIMITS = (
    (FlagKind.TOO_FEW_SCALES, DF_COLUMNS, "fragile", "too small for DF"),
    (FlagKind.THICK_SLICES, DF_COLUMNS, "moderate", "lowered by thick slices"),
    (FlagKind.OUT_OF_DISTRIBUTION, MODEL_COLUMNS, "fragile", "unlike the training scans"),
    (FlagKind.ATLAS_MISMATCH, MODEL_COLUMNS, "fragile", "in another space than the model"),
    (FlagKind.EMPTY_FRAMES, ("lambda_paper",), "fragile", "vanishes in the simulation"),
    (FlagKind.TISSUE_NOT_SEGMENTED, tuple(MEASURES), "moderate", "a tissue is not outlined"),
    (FlagKind.LABEL_NOT_ENHANCING, tuple(MEASURES), "moderate", "the label may be wrong"),
)


class ScanMeasure(NamedTuple):
    """One row of the measures table. `value` includes the uncertainty."""

    name: str
    title: str
    meaning: str
    value: str
    percentile: str
    verdict: Verdict


def _apply_limit(verdict: Verdict, best_kind: str, reason: str) -> Verdict:
    """Return `verdict` with `reason` added, and lowered to `best_kind` if it is better."""
    detail = "; ".join(filter(None, [verdict.detail, reason]))
    if verdict.kind == "good" or (best_kind == "fragile" and verdict.kind != "fragile"):
        return Verdict(best_kind, VERDICT_LABELS[best_kind], detail)
    return verdict._replace(detail=detail)


class ScanAssessor:
    """Compares scans with the study's patients, or with the saved model's reference scans."""

    def __init__(self, study: StudyResults) -> None:
        self.study = study
        self.cohort = (
            study.tables["reference"]
            if study.saved_model
            else select_analysed_scans(study.subjects)
        )
        self.study_verdicts = {
            name: assess_reliability(study, name)
            for name in list_displayed_measures(study)
            if name in MEASURES and (name != "lambda_paper" or study.model_estimator == "paper")
        }
        self.cohort_values = {
            name: self.cohort[name].dropna().to_numpy(float)
            for name in self.study_verdicts
            if name in self.cohort and self.cohort[name].count() >= MIN_TEST_PAIRS
        }
        self.uncertainty = study.tables["uncertainty"].set_index("subject").to_dict("index")
        self.cohort_description = self._describe_cohort()

    def _describe_cohort(self) -> str:
        """Return the size and the grades of the cohort behind the percentiles, as a noun phrase."""
        if self.study.saved_model:
            size, grades = self.study.reference_count, dict(self.study.reference_grades)
            text = f"the {format_count(size, 'scan')} that the saved model was made from"
        else:
            size = len(self.cohort)
            grades = {str(k): n for k, n in self.cohort["grade"].value_counts().items()}
            text = f"this study's {format_count(size, 'patient')}"
        counts = [f"{count} of grade {grade}" for grade, count in sorted(grades.items())]
        if counts and (other_count := size - sum(grades.values())):
            counts.append(f"{other_count} of another or unknown grade")
        return f"{text} ({format_list(counts) or 'grades not recorded'})"

    def _format_percentile(self, row: Row, name: str) -> str:
        if self.study.saved_model:
            return format_fixed(row.get(f"{name}_percentile"), ".0f")
        if name not in self.cohort_values:
            return ""
        values = self.cohort_values[name]  # A tie counts as half.
        return f"{50 * (np.mean(values < row[name]) + np.mean(values <= row[name])):.0f}"

    def _assess_precision(self, name: str, value: float, sd: float) -> Verdict:
        """Return the verdict on a `value` of measure `name` whose own uncertainty is `sd`.

        1 - sd² / (the cohort's variance) is the ICC if every scan were this uncertain.
        """
        if pd.isna(sd):
            return Verdict("unknown", "Not assessed", "no uncertainty is known")
        if name == "volume_ml":
            kind = next(k for k, limit in MAX_RELATIVE_VOLUME_SD.items() if sd <= limit * value)
        elif name in self.cohort_values and (variance := self.cohort_values[name].var(ddof=1)):
            kind = classify_agreement(1 - sd**2 / variance)
        else:
            return Verdict("unknown", "Not assessed", "no cohort to compare with")
        return Verdict(kind, VERDICT_LABELS[kind])

    def _assess_measure(self, row: Row, name: str, sd: float) -> Verdict:
        """Return the verdict on measure `name` in `row`, limited by the study and by its flags."""
        study_verdict = self.study_verdicts[name]
        if is_model_measure(name):
            verdict = study_verdict._replace(detail="")
        else:
            verdict = self._assess_precision(name, row[name], sd)
            if study_verdict.kind == "fragile" and verdict.kind == "good":
                reason = f"{study_verdict.label.lower()} across the study"
                verdict = _apply_limit(verdict, "moderate", reason)
            has_second_masks = (self.study.repeatability["test"] == "mask_2").any()
            if has_second_masks and study_verdict.kind == "good" and verdict.kind != "good":
                verdict = verdict._replace(detail="in simulation; it repeats well on second masks")
        flag_kinds = {flag.kind for flag in collect_flags(row)}
        for flag_kind, names, best_kind, reason in FLAG_LIMITS:
            if flag_kind in flag_kinds and name in names:
                verdict = _apply_limit(verdict, best_kind, reason)
        return verdict

    def build_measures(self, row: Row) -> list[ScanMeasure]:
        """Return the measures that have a value in a `row` of `subjects.tsv`."""
        measures: list[ScanMeasure] = []
        uncertainty = self.uncertainty.get(row["subject"], {})
        for name in self.study_verdicts:
            if pd.isna(row[name]) or (name == "volume_ml" and pd.isna(row["df"])):
                continue
            sd = uncertainty.get(f"{name}_sd", np.nan)
            value = replace_minus_signs(format_measure(name, row[name]))
            measures.append(
                ScanMeasure(
                    name,
                    get_measure_title(name),
                    get_measure_description(name),
                    value if pd.isna(sd) else format_with_uncertainty(row[name], sd),
                    self._format_percentile(row, name),
                    self._assess_measure(row, name, sd),
                )
            )
        return measures

    def build_notes(self, row: Row, is_first_visit: bool) -> list[str]:
        """Return the sentences that explain the measures table of `row`."""
        notes = [
            "± is one standard deviation (SD), over simulated re-segmentation (which errs on the "
            "harsh side), another position and thicker slices. Precise: it is under half the SD "
            "between patients, or under 10% of a volume. Unreliable: it is over 0.7 of that SD, or "
            "over 30% of a volume."
        ]
        if any(self._format_percentile(row, name) for name in self.study_verdicts):
            notes.append(f"Percentiles are among {self.cohort_description}.")
            is_later = not is_first_visit and self.study.settings.statistics.visit == "earliest"
            if is_later and not self.study.saved_model:
                notes.append("This later visit is ranked among their first scans.")
        else:
            notes.append(f"Percentiles need {MIN_TEST_PAIRS} patients to compare with.")
        notes.append("λ describes a simulation, not a growth rate or the patient's condition.")
        if pd.notna(row["lambda"]):
            notes.append("λ (ODE) has no known uncertainty, so its verdict is the whole study's.")
            notes += map(get_first_sentence, self.study.tables["verdicts"]["text"])
        return notes
