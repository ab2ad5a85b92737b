"""Kaplan-Meier curves and log-rank tests of the low and high groups of a measure."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from scipy import stats

from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import get_term_label
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import Estimate, ResultTable, select_complete_cases
from gliomorph.statistics.survival import cox_fit
from gliomorph.statistics.survival.cox_table import estimate_hazard_ratio
from gliomorph.statistics.survival.design_matrix import CoxDesign

SPLITS = {"quartiles": {"Q1": 0.25, "Q4": 0.75}, "median": {"low": 0.5, "high": 0.5}}
MAX_IMBALANCE = 0.1  # The total variation distance between the groups' stratum distributions.


def compute_survival_curve(rows: pd.DataFrame) -> pd.DataFrame:
    """Return survival by day, with its 95% interval and counts, from `time` and `event`."""
    fit = KaplanMeierFitter().fit(rows["time"], rows["event"])
    table = pd.concat([fit.survival_function_, fit.confidence_interval_], axis=1)
    table.columns = pd.Index(["survival", "lower", "upper"])
    return table.join(fit.event_table[["at_risk", "observed", "censored"]]).rename_axis("day")


def estimate_median_survival(rows: pd.DataFrame) -> Estimate:
    """Return the first day on which survival is at most 0.5, and likewise its 95% limits."""
    select_complete_cases(rows["time"], rows["event"], min_count=1)
    rows = rows.dropna(subset=["time", "event"])
    # A product of fractions that is exactly one half can round to either side of it.
    reached = compute_survival_curve(rows)[["survival", "lower", "upper"]] <= 0.5 + 1e-9
    value, lower, upper = (reached.index[reached[name]].min() for name in reached)
    if np.isnan(value):
        raise NotEstimable("survival stays above one half")
    return {"value": value, "lower": lower, "upper": upper, "n": len(rows)}


def compute_logrank_test(design: CoxDesign) -> Estimate:
    """Return the stratified log-rank test between the two levels of `design`'s only column."""
    if not design.terms:
        raise NotEstimable("one of the groups is empty")
    in_second_group = design.x.iloc[:, 0].to_numpy() > 0
    counts = pd.DataFrame(
        {
            "all": 1,
            "marked": in_second_group,
            "deaths": design.event,
            "marked_deaths": in_second_group & design.event,
        }
    )
    counts = counts.groupby([design.stratum_codes, -design.time]).sum()
    at_risk = counts.groupby(level=0).cumsum()
    count, deaths, fraction = at_risk["all"], counts["deaths"], at_risk["marked"] / at_risk["all"]
    excess = (counts["marked_deaths"] - deaths * fraction).sum()
    variance = (
        deaths * fraction * (1 - fraction) * (count - deaths) / (count - 1).clip(lower=1)
    ).sum()
    if not variance:
        raise NotEstimable("there are no deaths while both groups are at risk")
    statistic = excess**2 / variance
    note = f"within each {' and '.join(design.strata)}" if design.strata else ""
    return {
        "value": statistic,
        "n": len(in_second_group),
        "p": stats.chi2.sf(statistic, 1),
        "note": note,
    }


def estimate_group_hazard_ratio(design: CoxDesign) -> Estimate:
    """Fit `design` and return the hazard ratio of its first column."""
    if design.dropped:
        raise NotEstimable(next(iter(design.dropped.values())))
    estimate = estimate_hazard_ratio(design, cox_fit.fit_cox_model(design), design.x.columns[0])
    return estimate | {"n": len(design.time)}


def select_stratified_patients(
    table: pd.DataFrame, measure: str, settings: StatisticsSettings
) -> tuple[pd.DataFrame, list[str]]:
    """Return the patients who have `measure`, with their `stratum`, and the stratum columns."""
    table = table.dropna(subset=measure)
    design = CoxDesign.from_table(table, [], settings)
    patients = table.loc[design.stratum.index].assign(stratum=design.stratum)
    select_complete_cases(patients[measure], min_count=8)
    return patients, design.strata if design.stratum.nunique() > 1 else []


@dataclass(frozen=True)
class GroupSplit:
    """A low and a high group of a measure, at prespecified quantiles.

    Each stratum is cut at its own quantiles, so both groups have the same mix of strata. Their
    pooled curves then show the comparison that the stratified test makes.
    """

    cuts: dict[str, float]  # NaN if stratified.
    groups: dict[str, pd.DataFrame]
    strata: list[str]
    unsplit_count: int  # Patients of strata in which one group would be empty.

    @classmethod
    def from_measure(
        cls, table: pd.DataFrame, measure: str, kind: str, settings: StatisticsSettings
    ) -> "GroupSplit":
        """Split `table` by `measure` at the quantiles `SPLITS[kind]` of each stratum."""
        patients, strata = select_stratified_patients(table, measure, settings)
        values, stratum = patients[measure].astype(float), patients["stratum"]
        low, high = (
            values.groupby(stratum).transform("quantile", fraction)
            for fraction in SPLITS[kind].values()
        )
        is_low = values <= low
        is_high = (values >= high) & ~is_low & ((kind != "quartiles") | (high - low >= 1e-7))
        is_split = is_high.groupby(stratum).transform("any")
        if not is_split.any():
            raise NotEstimable("too many patients have the same value")
        if not patients["event"].any():
            raise NotEstimable("there are no deaths")
        groups = patients[is_low & is_split], patients[is_high]
        low_mix, high_mix = (rows["stratum"].value_counts(normalize=True) for rows in groups)
        if (low_mix - high_mix).abs().sum() / 2 > MAX_IMBALANCE:
            raise NotEstimable(
                "tied values or small strata give the two groups different mixes of "
                + " and ".join(map(get_term_label, strata))
            )
        cuts = [np.nan if strata else float(cut.iloc[0]) for cut in (low, high)]
        return cls(
            dict(zip(SPLITS[kind], cuts, strict=True)),
            dict(zip(SPLITS[kind], groups, strict=True)),
            strata,
            int((~is_split).sum()),
        )

    def get_cut(self, name: str) -> Estimate:
        """Return the cut-point of group `name`; a stratified split has no single one."""
        if self.strata:
            raise NotEstimable(f"each {' and '.join(map(get_term_label, self.strata))} has its own")
        return {"value": self.cuts[name]}

    def build_design(self) -> CoxDesign:
        """Return the design that compares the high group with the low group."""
        patients = pd.concat(
            rows.assign(side=side) for side, rows in zip("ab", self.groups.values(), strict=True)
        )
        design = CoxDesign.from_table(patients.assign(grade=None), ["side"], StatisticsSettings())
        return replace(design, stratum=patients["stratum"], strata=self.strata)

    def test_logrank(self) -> Estimate:
        estimate = compute_logrank_test(self.build_design())
        if self.unsplit_count:
            estimate["note"] += f"; left out, in strata that cannot be split: {self.unsplit_count}"
        return estimate

    def compute_curves(self) -> pd.DataFrame:
        """Return both groups' Kaplan-Meier curves in one table."""
        return pd.concat(
            compute_survival_curve(rows).reset_index().assign(quartile=name, cut=self.cuts[name])
            for name, rows in self.groups.items()
        ).assign(strata=" + ".join(self.strata))


def compare_groups(
    results: ResultTable,
    table: pd.DataFrame,
    measure: str,
    kind: str,
    settings: StatisticsSettings,
    prefix: str,
) -> None:
    """Add the cut-points, medians, log-rank test and hazard ratio of `measure` to `results`.

    `kind` is a key of `SPLITS`, and `prefix` starts each statistic's name.
    """

    @cache
    def get_split() -> GroupSplit:
        return GroupSplit.from_measure(table, measure, kind, settings)

    for name in SPLITS[kind]:
        results.add_row(f"{prefix}cut_{name}", lambda group: get_split().get_cut(group), name)
        results.add_row(
            f"{prefix}median_survival_{name}",
            lambda group: estimate_median_survival(get_split().groups[group]),
            name,
        )
    results.add_row(f"{prefix}logrank", lambda: get_split().test_logrank())
    results.add_row(
        f"{prefix}hazard_ratio", lambda: estimate_group_hazard_ratio(get_split().build_design())
    )
