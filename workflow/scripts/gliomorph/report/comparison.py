"""The tables that compare this study with the paper's claims and numbers."""

import pandas as pd

from gliomorph.core.text_format import format_number, format_text
from gliomorph.report.blocks import (
    ReportTable,
    Section,
    build_table,
)
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.paper.paper_claims import MIN_PATIENTS, evaluate_claims
from gliomorph.statistics.paper.paper_comparison import NOT_COMPARED

AVERAGED_HEADING = "Here, its recipe averaged"
INTRODUCTION = (
    "gliomorph implements a published method, which was applied to the enhancing tumour in BraTS "
    "2020. Only a run on all of those scans is a replication. This section follows the paper in "
    "pooling grades and in adjusting little, so it can disagree with the findings above, which "
    "are the ones to use. “Averaged” removes the chance of the paper's single box grid, fit and "
    "direction. Nothing was tuned toward the paper's numbers."
)


def _format_value(value: float) -> str:
    """Return `value` as an integer, in scientific notation if below 1e-4, or to three digits."""
    if pd.notna(value) and float(value).is_integer():
        return f"{value:.0f}"
    return f"{value:.1e}" if abs(value) < 1e-4 else format_number(value)


def build_comparison_tables(study: StudyResults) -> list[ReportTable]:
    """Return the comparison tables, or none under a saved model or with too few patients."""
    if study.saved_model or study.subjects["in_statistics"].sum() < MIN_PATIENTS:
        return []
    comparison = study.tables["paper_comparison"]
    claims = [
        {
            "The paper's claim": claim["claim"],
            "In the paper": claim["paper"],
            "Here, by its recipe": claim["ours_paper_estimator"],
            AVERAGED_HEADING: claim["ours_averaged"],
        }
        for claim in evaluate_claims(comparison)
    ]
    compared = comparison[comparison["verdict"] != NOT_COMPARED]
    numbers = [
        {
            "Result": row["label"],
            "Section": row["section"],
            "Paper": _format_value(row["paper"]),
            "Here, by its recipe": _format_value(row["ours_paper_estimator"]),
            AVERAGED_HEADING: _format_value(row["ours_averaged"]),
            "Verdict": row["verdict"],
            "Close means": row["criterion"],
            "Why it may differ": format_text(row["reason_for_difference"]),
        }
        for row in compared.to_dict("records")
    ]
    close_count = (compared["verdict"] == "close").sum()
    note = (
        f"Of the paper's {len(comparison)} numbers, this study has {len(compared)}. Close by the "
        f"paper's recipe: {close_count}. The limits for “close” are conventions, and no test."
    )
    tables = [
        build_table("claims", "Its main claims", claims),
        build_table("comparison", "Each of its numbers", numbers, note, is_collapsed=True),
    ]
    return [item for item in tables if item.rows]


def build_section(study: StudyResults) -> Section | None:
    """Return the comparison with the paper, if the study allows one."""
    if not (tables := build_comparison_tables(study)):
        return None
    paragraphs = [INTRODUCTION]
    if study.has_values("lambda_native"):
        paragraphs.append(
            "In these tables, λ is λ (paper) by its recipe, and λ (paper's trajectories) when "
            "averaged. Neither is the λ (ODE) of the other sections."
        )
    return Section("paper", "The paper", paragraphs=paragraphs, tables=tables)
