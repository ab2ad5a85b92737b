"""The table of the patients' characteristics, from `baseline.tsv`."""

import pandas as pd

from gliomorph.core.model_terms import get_term_label, is_measure
from gliomorph.core.text_format import (
    capitalise_first,
    format_estimate,
    format_number,
)
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.report.blocks import (
    ReportTable,
    Row,
    build_table,
)
from gliomorph.report.measure_labels import (
    get_measure_title,
)
from gliomorph.report.study_results import StudyResults


def _format_baseline_row(row: Row) -> tuple[str, str]:
    """Return the label and the formatted value of a `row` of `baseline.tsv`."""
    name = row["variable"]
    if name == "patients":
        return "Patients", f"{row['n']:.0f}"
    if pd.notna(row["percent"]):
        kind = (
            "Deaths"
            if name == "survival_events"
            else get_term_label(name).replace("_events", " events")
        )
        level = f": {row['level']}" if pd.notna(row["level"]) else ""
        return capitalise_first(kind + level), f"{row['n']:.0f} ({row['percent']:.0f}%)"
    if name.endswith("_days") and not name.startswith("clinical_"):
        months = {key: row[key] / DAYS_PER_MONTH for key in ("median", "lower", "upper")}
        kind = capitalise_first(name.removesuffix("_days").replace("follow_up", "follow-up"))
        value = format_estimate(months, "median", ".1f") if pd.notna(row["median"]) else ""
        return f"{kind}, median months (95% interval)", value or "not reached"
    q1, median, q3 = (format_number(row[k]).replace("-", "−") for k in ("q1", "median", "q3"))
    kind = get_measure_title(name) if is_measure(name) else capitalise_first(get_term_label(name))
    return kind, f"{median} ({q1} to {q3})" if median else ""


def build_baseline_table(study: StudyResults) -> ReportTable:
    """Return the patients' characteristics, with one column per group."""
    rows: dict[str, dict[str, str]] = {}
    missing, levels = {}, set()
    for row in study.tables["baseline"].astype({"level": object}).to_dict("records"):
        name, value = _format_baseline_row(row)
        rows.setdefault(name, {"Characteristic": name})[capitalise_first(row["group"])] = value
        levels |= {name} if pd.notna(row["level"]) else set()
        if row["group"] == "all" and row["missing"] > 0:
            missing[name] = f"{row['missing']:.0f}"
    population = "with known survival" if study.has_values("survival_days") else "analysed"
    note = (
        f"The patients {population}, at their first scan. Values are n (%) or median (quartiles)."
    )
    groups = dict.fromkeys(rows["Patients"], "0")  # A level that nobody in a group has.
    table_rows = (
        (groups if name in levels else {}) | row | {"Missing": missing.get(name, "")}
        for name, row in rows.items()
    )
    return build_table("baseline", "Baseline characteristics", table_rows, note)
