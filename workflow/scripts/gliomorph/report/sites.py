"""Findings on differences between sites and on ComBat, from `sites.tsv`."""

from collections.abc import Iterator

import pandas as pd

from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import (
    format_count,
    format_fixed,
    format_list,
    format_p_value,
    format_term_labels,
)
from gliomorph.report.blocks import (
    ReportTable,
    build_table,
)
from gliomorph.report.measure_labels import (
    get_measure_title,
)
from gliomorph.report.study_results import StudyResults


def describe_skipped_combat(sites: pd.DataFrame) -> list[str]:
    """Return one finding per set of covariates that is confounded with site."""
    findings = []
    is_partial = sites["share_after_combat"].notna().any()
    for variables, rows in sites.groupby("confounded_with"):
        measures = format_list(get_term_label(name) for name in rows["measure"].unique())
        findings.append(
            f"ComBat was not applied{f' to {measures}' if is_partial else ''}, because site is "
            f"confounded with {format_term_labels(variables)}. Removing differences between sites "
            "would "
            "also change those between patients, so the measured values are used. Make `site` a "
            "stratum, or choose comparable patients with `statistics.subgroup`."
        )
    return findings


def describe_site_effects(study: StudyResults) -> Iterator[str]:
    """Yield the measures that differ between sites.

    The estimate adjusted for age and grade is used, because sites treat different patients.
    """
    table = study.tables["sites"].dropna(subset="share").drop_duplicates("measure", keep="last")
    if table.empty:
        return
    covariates = format_term_labels(table["adjusted_for"].iloc[0])
    prefix = f"{format_count(table['sites'].max(), 'site')} took part. "
    prefix += f"Allowing for {covariates}, site" if covariates else "Site"
    significant = table[table["p"] < 0.05].to_dict("records")
    if not significant:
        yield f"{prefix} made no detectable difference to any measure."
        return
    fractions = format_list(
        f"{row['share']:.0%} of {get_term_label(row['measure'])}" for row in significant
    )
    alternative = "" if study.settings.statistics.combat else " or set `statistics.combat`"
    remedy = (
        "The Cox models of this cohort use values harmonised by ComBat."
        if study.is_harmonised
        else f"To allow for it, make `site` a stratum{alternative}."
    )
    yield f"{prefix} explains {fractions} (p < 0.05, not adjusted for {len(table)} tests). {remedy}"


def build_site_table(study: StudyResults) -> ReportTable:
    """Return the fraction of each measure's variance that site explains."""
    rows = [
        {
            "Measure": get_measure_title(row["measure"]),
            "Allowing for": format_term_labels(row["adjusted_for"]) or "nothing",
            "Share that is site": f"{row['share']:.0%}",
            "p": format_p_value(row["p"]),
            "After ComBat": format_fixed(row["share_after_combat"], ".0%"),
            "Patients": f"{row['n']:.0f}",
        }
        for row in study.tables["sites"].dropna(subset="share").to_dict("records")
    ]
    return build_table(
        "sites", "Differences between sites", rows, is_collapsed=True, context_column="Allowing for"
    )
