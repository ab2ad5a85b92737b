"""The patient flow and the tables of excluded scans."""

import pandas as pd

from gliomorph.core.text_format import (
    capitalise_first,
    format_count,
    format_event_count,
    format_list,
    format_text,
)
from gliomorph.report import validation
from gliomorph.report.baseline_table import build_baseline_table
from gliomorph.report.blocks import (
    FlowStep,
    ReportTable,
    Section,
    build_table,
)
from gliomorph.report.selection import describe_selection
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.subjects import select_first_scans

MAX_EXPANDED_ROWS = 10


def _format_reason(reason: str) -> str:
    """Return `reason` with the subgroup's config key replaced by plain text."""
    return reason.replace("`statistics.subgroup`", "the subgroup")


def build_flow_steps(study: StudyResults) -> list[FlowStep]:
    """Return the steps of `flow.tsv` that precede the individual Cox models."""
    flow = study.tables["flow"]
    return [
        FlowStep(
            format_count(row["n"], row["unit"].removesuffix("s")),
            "found" if pd.isna(row["after"]) else row["step"],
            f"{row['left_out']} left out: {_format_reason(row['reasons'])}"
            if row["left_out"]
            else "",
        )
        for row in flow[flow["model"].isna()].to_dict("records")
    ]


def _build_model_size_table(study: StudyResults) -> ReportTable:
    """Return the patient count and exclusions of each Cox model."""
    flow, rows = study.tables["flow"], []
    for row in flow.dropna(subset=["model", "terms"]).to_dict("records"):
        rows.append(
            {
                "Terms": capitalise_first(study.format_terms(row["terms"])),
                "Outcome": row["outcome"] if len(study.outcomes) > 1 else "",
                "Patients": str(row["n"]),
                "Left out": format_text(row["reasons"]),
            }
        )
    return build_table(
        "model-sizes", "Patients in each Cox model", rows, is_collapsed=True, drop_duplicates=True
    )


def _get_validation_exclusions(study: StudyResults) -> pd.DataFrame:
    """Return the patients excluded from validation. Those without an outcome are in `left_out`."""
    if "validation_subjects" not in study.tables or not any(
        validation.iterate_validated_models(study)
    ):
        return pd.DataFrame()
    rows = study.tables["validation_subjects"].dropna(subset=["left_out", "time"])
    return rows.assign(step="validation", reason=rows["left_out"])


def _build_exclusion_table(study: StudyResults) -> ReportTable:
    """Return each exclusion and its reason. A missing term is listed once for all Cox models."""
    excluded, flow = study.tables["left_out"], study.tables["flow"]
    is_model_step = excluded["step"].isin(flow["step"][flow["model"].notna()])
    excluded = excluded.assign(
        step=excluded["step"].astype(object).mask(is_model_step, "Cox models with that term")
    )
    rows = [
        {
            "Scan": row["subject"],
            "Patient": "" if row["patient"] == row["subject"] else row["patient"],
            "Step": row["step"],
            "Reason": _format_reason(format_text(row["reason"])),
        }
        for part in (excluded, _get_validation_exclusions(study))
        for row in part.to_dict("records")
    ]
    return build_table(
        "excluded",
        "Everyone left out",
        rows,
        is_collapsed=len(rows) > MAX_EXPANDED_ROWS,
        drop_duplicates=True,
    )


def _build_unmatched_table(study: StudyResults) -> ReportTable:
    """Return the IDs that occur only in the scans or only in the clinical table."""
    rows = [
        {"Missing from the": str(side), "Count": str(len(ids)), "IDs": ", ".join(ids)}
        for side, ids in study.tables["unmatched_ids"].groupby("missing_from")["subject"]
    ]
    return build_table("unmatched", "IDs without a match", rows, is_collapsed=True)


def build_cohort_tables(study: StudyResults) -> list[ReportTable]:
    """Return the non-empty tables of the Cohort section."""
    return [
        item
        for item in (
            _build_exclusion_table(study),
            _build_unmatched_table(study),
            _build_model_size_table(study),
        )
        if item.rows
    ]


def _describe_empty_cohort(study: StudyResults) -> str:
    """Return why no scan has shape measures, and the setting that may change that."""
    reasons = study.subjects["reason"].value_counts()
    text = f"The {study.region_label} could not be measured in any scan."
    if len(reasons):
        text += (
            f" The commonest reason ({reasons.iloc[0]} of {len(study.subjects)}): "
            f"{reasons.index[0]}."
        )
    if (study.subjects["status"] == "no_mask").all():
        return f"{text} Give each scan a mask, or set `segmentation.command`."
    return f"{text} Check `labels`, or choose another `tumour.region`, such as `whole`."


def _describe_cohort(study: StudyResults) -> str:
    """Return the sentence that counts the analysed patients, scans and deaths."""
    subjects, subgroup = study.subjects, study.settings.statistics.subgroup
    count = int(subjects["in_statistics"].sum())
    if subjects["df"].isna().all():
        return _describe_empty_cohort(study)
    text = f"The {study.region_label} was analysed in {format_count(count, 'patient')}"
    if subgroup:
        text += " with " + format_list(f"{k} {format_list(v, 'or')}" for k, v in subgroup.items())
    if count < len(subjects):
        text += f", out of {format_count(len(subjects), 'scan')}"
    counts = study.tables["baseline"].query("group == 'all'").set_index("variable")["n"]
    if (other_count := len(select_first_scans(subjects)) - count) > 0:
        text += f", and other regions in {other_count} more"
    if "survival_events" in counts:
        deaths = format_event_count(counts["survival_events"], "survival")
        text += f"; survival is known for {counts['survival_days']:.0f}, with {deaths}"
    return f"{text}."


def build_section(study: StudyResults) -> Section:
    """Return the patient flow, the patients' characteristics and everyone who was excluded."""
    has_cohort = study.subjects["in_statistics"].sum() > 1
    differences = list(describe_selection(study))
    caveat = " Those left out differ from them: see the caveats." if differences else ""
    return Section(
        "cohort",
        "Cohort",
        _describe_cohort(study) + caveat,
        cautions=differences,
        flow=[*build_flow_steps(study), *validation.build_flow_steps(study)],
        tables=[
            *([build_baseline_table(study)] if has_cohort else []),
            *build_cohort_tables(study),
        ],
    )
