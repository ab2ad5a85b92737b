"""The finding that excluded patients differ from included ones."""

from collections.abc import Iterator
from typing import Any

from gliomorph.core.model_terms import get_term_label, get_volume_term
from gliomorph.core.text_format import format_count, format_number
from gliomorph.report.cox_tables import ALPHA
from gliomorph.report.study_results import StudyResults


def _format_difference(row: Any) -> str:
    """Return the values of the excluded and the included group in a `row` of `selection.tsv`."""
    groups = [(row[f"{name}_value"], row[f"{name}_n"]) for name in ("left_out", "kept")]
    if row["statistic"] == "median":
        medians = " against ".join(format_number(value) for value, _ in groups)
        return f"median {get_term_label(row['variable'])} {medians}"
    counts = " against ".join(f"{value:.0f} of {count:.0f}" for value, count in groups)
    if row["statistic"] == "deaths":
        return f"survival (deaths in {counts})"
    return f"{get_term_label(row['variable'])} {row['level']} in {counts}"


def describe_selection(study: StudyResults) -> Iterator[str]:
    """Yield one sentence per region and set of variables with a significant difference.

    It gives each variable's most significant level. `selection.tsv` has the other levels.
    """
    if "selection" not in study.tables:
        return
    table, described = study.tables["selection"], set()
    for measure, rows in table[table["p_fdr"] < ALPHA].groupby("measure", sort=False):
        key = get_volume_term(str(measure)), frozenset(rows["variable"])
        if key in described:
            continue
        described.add(key)
        strongest = rows.sort_values("p", kind="stable").drop_duplicates("variable")
        differences = "; ".join(map(_format_difference, strongest.to_dict("records")))
        excluded_count, included_count = rows[["left_out", "kept"]].iloc[0]
        yield (
            f"Those left out of the analysis of {get_term_label(str(measure))} "
            f"({format_count(excluded_count, 'patient')}) differ from the {included_count} kept: "
            f"{differences}. "
            "The results may not hold for patients like them."
        )
