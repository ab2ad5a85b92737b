"""Findings of the Cox models, which name the terms and strata that were actually fitted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gliomorph.core.model_terms import is_model_measure
from gliomorph.core.text_format import (
    capitalise_first,
    format_count,
    format_estimate,
    format_event_count,
    format_list,
    format_p_clause,
    format_ratio,
    format_ratio_interval,
    format_text,
)
from gliomorph.report.blocks import Section, Verdict
from gliomorph.report.cox_tables import (
    ALPHA,
    build_cox_tables,
    list_cautions,
)
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.estimates import REASON_COLUMN

MISSING_IMAGES = "it needs T1, T1ce, T2 and FLAIR, which no patient has"
NOT_DETECTED = "Not detected"
MAX_QUOTED_RATIOS = 2  # The headline only names the measures if more are significant.
FIGURES = (
    "cox_forest",
    "kaplan_meier",
    "fig7_df_survival",
    "fig8_kaplan_meier",
    "fig9_survival_map",
)


@dataclass(frozen=True)
class MeasureTest:
    """The likelihood ratio test and the `adjusted` Cox row of one measure and outcome."""

    name: str
    outcome: str
    likelihood_ratio: Any
    cox: Any
    detectable_ratio: float
    concordance_gain: Any
    covariates: str
    conditions: str
    global_p: float  # Of proportional hazards in the whole model.

    @property
    def is_estimable(self) -> bool:
        return bool(pd.notna(self.likelihood_ratio["value"]) and pd.notna(self.cox["hazard_ratio"]))

    @property
    def is_significant(self) -> bool:
        return self.is_estimable and bool(self.likelihood_ratio["p_fdr"] < ALPHA)

    @property
    def adjustment(self) -> str:
        return (f" beyond {self.covariates}" if self.covariates else "") + self.conditions

    @property
    def reason(self) -> str:
        if not self.cox["n"]:
            return "no patient has both a value and that outcome"
        return format_text(self.likelihood_ratio[REASON_COLUMN]) or format_text(
            self.cox[REASON_COLUMN]
        )


def _format_hazard_ratio(row: Any) -> str:
    ratio, interval = format_ratio(row["hazard_ratio"]), format_ratio_interval(row)
    return f"hazard ratio {ratio} per SD, 95% interval {interval}"


def _format_direction(row: Any) -> str:
    return f"higher values, {'higher' if row['hazard_ratio'] > 1 else 'lower'} risk"


def _append_cautions(detail: str, row: Any) -> str:
    """Return `detail` followed by each caveat of the Cox `row` as a sentence."""
    return detail + "".join(f" {capitalise_first(caution)}." for caution in list_cautions(row))


def format_sample_size(row: Any) -> str:
    """Return the patient and event counts of a `row` of `cox.tsv`."""
    return (
        f"{format_count(row['n'], 'patient')}, {format_event_count(row['events'], row['outcome'])}"
    )


def collect_measure_tests(study: StudyResults, outcome: str) -> dict[str, MeasureTest]:
    """Return the test of each measure that has an `adjusted` model for `outcome`, by column."""
    cox, results = study.select_model_rows("cox"), {}
    cox = cox[(cox["outcome"] == outcome) & (cox["model"] == "adjusted")].set_index(
        "term", drop=False
    )
    for term in study.settings.statistics.tested_measures:
        if term not in cox.index:
            continue
        ratio, detectable, gain = (
            study.get_result("added_value", f"{term}_{name}", study.model_estimator, outcome)
            for name in ("likelihood_ratio", "detectable_hazard_ratio", "concordance_gain")
        )
        adjustment = (
            study.format_terms(ratio["adjusted_for"]),
            study.format_conditions(ratio["strata"]),
        )
        global_p = cox["p_proportional_hazards"][cox["is_global"] & (cox["measure"] == term)].min()
        results[study.resolve_column(term)] = MeasureTest(
            study.get_term_label(term),
            outcome,
            ratio,
            cox.loc[term],
            detectable["value"],
            gain,
            *adjustment,
            global_p,
        )
    return results


def is_estimate_unstable(row: Any) -> bool:
    """Return True if the fitted `row` has a note: too few events, or (near) separation."""
    return bool(pd.notna(row["note"]))


def _build_significant_verdict(row: Any, detail: str) -> Verdict:
    """Return the verdict for a significant Cox `row`, with its cautions appended to `detail`."""
    kind, answer = ("moderate", "Perhaps") if is_estimate_unstable(row) else ("found", "Yes")
    return Verdict(kind, f"{answer}: {_format_direction(row)}", _append_cautions(detail, row))


def assess_survival_test(test: MeasureTest) -> Verdict:
    """Return whether the measure of `test` predicts its outcome, as a verdict."""
    if not test.is_estimable:
        return Verdict("unknown", "Cannot be tested", f"The model is not estimable: {test.reason}.")
    detail = f"Adjusted {format_p_clause(test.likelihood_ratio['p_fdr'])}"
    if test.is_significant:
        return _build_significant_verdict(test.cox, f"{detail}.")
    return Verdict("unknown", NOT_DETECTED, _append_cautions(f"{detail}.", test.cox))


def assess_volume(study: StudyResults) -> tuple[Verdict, Any] | None:
    """Return the verdict and Cox row of log volume alone, or None if it was not fitted.

    Volume is the covariate of the other measures, so it is reported unadjusted.
    """
    rows = study.select_model_rows("cox").query("model == 'univariable' and term == 'log_volume'")
    rows = rows[rows["outcome"] == "survival"].dropna(subset="hazard_ratio")
    if rows.empty:
        return None
    row = rows.iloc[0]
    detail = (
        f"As log volume by itself{study.format_conditions(row['strata'])}: "
        f"{format_p_clause(row['p'])}."
    )
    return (
        _build_significant_verdict(row, detail)
        if row["p"] < ALPHA
        else Verdict("unknown", NOT_DETECTED, _append_cautions(detail, row))
    ), row


def _format_detection_limit(limit: float) -> str:
    return "of any size" if limit > 100 else f"under {limit:.1f}"


def _describe_effect(name: str, adjustment: str, row: Any) -> str:
    """Return the clause that `name` predicts the outcome of the Cox `row`, with its caveats."""
    numbers = "; ".join(
        [
            _format_hazard_ratio(row),
            _format_direction(row),
            format_sample_size(row),
            *list_cautions(row),
        ]
    )
    verb = "may predict" if is_estimate_unstable(row) else "predicted"
    caveat = ", but that rests on too few patients to rely on" * is_estimate_unstable(row)
    return f"{name} {verb} {row['outcome']}{adjustment} ({numbers}){caveat}"


def _iterate_outcome_claims(study: StudyResults, outcome: str) -> Iterator[str]:
    """Yield a clause per result for `outcome`: volume, significant measures, then the others."""
    tests = [test for test in collect_measure_tests(study, outcome).values() if test.is_estimable]
    volume = assess_volume(study) if outcome == "survival" else None
    if volume and (row := volume[1])["p"] < ALPHA:
        yield _describe_effect(
            "log volume", f" by itself{study.format_conditions(row['strata'])}", row
        )
    significant = [test for test in tests if test.is_significant]
    if len(significant) > MAX_QUOTED_RATIOS:
        names = format_list(test.name for test in significant)
        verb = (
            "may predict" if any(is_estimate_unstable(t.cox) for t in significant) else "predicted"
        )
        yield f"{names} each {verb} {outcome} in its adjusted model; the Cox table has the caveats"
    else:
        yield from (_describe_effect(t.name, t.adjustment, t.cox) for t in significant)
    undetected: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        if not test.is_significant:
            undetected[test.adjustment].append(test.name)
    for adjustment, group in undetected.items():
        yield f"{format_list(group)} did not detectably predict {outcome}{adjustment}"
    if undetected:
        yield "that does not rule out an effect: see the caveats"


def summarise_outcome(study: StudyResults, outcome: str) -> str:
    """Return the sentences on what predicts `outcome`, or "" if nothing could be tested."""
    claims = list(_iterate_outcome_claims(study, outcome))
    if claims and study.saved_model:
        claims[0] = f"refitted on this cohort, {claims[0]}"
    return " ".join(f"{capitalise_first(claim)}." for claim in claims)


def _describe_test_limits(study: StudyResults, outcome: str) -> Iterator[str]:
    """Yield the effects on `outcome` that could be missed, and the measures that lack a test."""
    tests = collect_measure_tests(study, outcome)
    if limits := [
        f"{_format_detection_limit(test.detectable_ratio)} for {test.name}"
        for test in tests.values()
        if test.is_estimable and not test.is_significant
    ]:
        yield f"The tests of {outcome} could miss a hazard ratio per SD {format_list(limits)}."
    untested: dict[str, list[str]] = defaultdict(list)
    for term in study.settings.statistics.measures:
        if study.resolve_column(term) not in tests:
            reason = MISSING_IMAGES if is_model_measure(term) else "no patient has a value"
            untested[reason].append(study.get_term_label(term))
    for test in tests.values():
        if not test.is_estimable:
            untested[test.reason].append(test.name)
    for reason, names in untested.items():
        yield f"{capitalise_first(format_list(names))} could not be tested for {outcome}: {reason}."


def describe_survival(study: StudyResults) -> Iterator[str]:
    """Yield the estimate, concordance gain, power and caveats of each estimable test."""
    for outcome in study.outcomes:
        for test in collect_measure_tests(study, outcome).values():
            if not test.is_estimable:
                continue
            claim = "added" if test.is_significant else "added nothing detectable"
            text = (
                f"For {outcome}, {test.name} "
                f"{claim}{f' to {test.covariates}' if test.covariates else ''}"
                f"{test.conditions} ({_format_hazard_ratio(test.cox)}; adjusted "
                f"{format_p_clause(test.likelihood_ratio['p_fdr'])}; "
                f"{format_sample_size(test.cox)})."
            )
            if pd.notna(test.concordance_gain["value"]):
                text += (
                    " Held-out patients were ranked "
                    f"{_format_gain_direction(test.concordance_gain)} with it: concordance "
                    f"changed by {format_estimate(test.concordance_gain, format_spec='.3f')}."
                )
            text += (
                " The smallest detectable ratio (80% power) is "
                f"{format_ratio(test.detectable_ratio)}."
            )
            caveats = list_cautions(test.cox)
            if test.global_p < ALPHA:
                p = format_p_clause(test.global_p)
                caveats.append(f"the model as a whole fails the test of proportional hazards ({p})")
            if caveats:
                text += f" Caution: {'; '.join(caveats)}."
            yield text


def _format_gain_direction(gain: Any) -> str:
    return "better" if gain["lower"] > 0 else "worse" if gain["upper"] < 0 else "no better"


def build_section(study: StudyResults) -> Section | None:
    """Return the Cox results. The first outcome gives the headline."""
    if not study.outcomes:
        return None
    headline, *further = (summarise_outcome(study, outcome) for outcome in study.outcomes)
    limits = [text for name in study.outcomes for text in _describe_test_limits(study, name)]
    return Section(
        "survival",
        "Survival, refitted" if study.saved_model else "Survival",
        headline,
        cautions=[*filter(None, further), *limits],
        paragraphs=list(describe_survival(study)),
        tables=list(build_cox_tables(study)),
        figures=FIGURES,
    )
