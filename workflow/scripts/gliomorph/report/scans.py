"""Each scan's table row, card and point on the map."""

from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.flags import Flag
from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import (
    capitalise_first,
    format_fixed,
    format_text,
)
from gliomorph.readers.tables.units import DAYS_PER_MONTH
from gliomorph.report import analyses, scan_images
from gliomorph.report.blocks import (
    Block,
    ReportTable,
    Row,
    build_table,
)
from gliomorph.report.flags import FLAG_DESCRIPTIONS, collect_flags
from gliomorph.report.measure_labels import (
    format_measure,
    get_measure_title,
)
from gliomorph.report.measure_reliability import (
    REGIME_LABELS,
    assess_reliability,
    list_displayed_measures,
)
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.regimes import ESTIMATORS

COLOUR_COLUMNS = ("grade", "site", "resection", "survival_category")


class ScanCard(NamedTuple):
    """The flags, images and formatted values of one `row` of `subjects.tsv`."""

    row: Row
    flags: list[Flag]
    views: list[scan_images.SliceView]
    strip: str
    values: list[str]
    blocks: list[Block]
    page_url: str

    @property
    def search_text(self) -> str:
        flag_names = (FLAG_DESCRIPTIONS[flag.kind].name for flag in self.flags)
        flag_texts = (flag.text for flag in self.flags)
        return "\n".join([self.row["subject"], self.row["patient"], *flag_names, *flag_texts])


def list_main_measures(study: StudyResults) -> list[str]:
    """Return the columns that the cards and the scan table show."""
    names = [
        "volume_ml",
        study.resolve_column("df"),
        "roughness",
        "lambda_direct",
        study.resolve_column("lambda"),
    ]
    return [name for name in names if study.has_values(name)]


def _format_card_values(row: Row, names: list[str]) -> list[str]:
    """Return the labelled values of the measures in `names`, or none for an unmeasured `row`."""
    return [
        f"{value} ml" if name == "volume_ml" else f"{get_term_label(name)} {value}"
        for name in names
        if pd.notna(row["df"]) and (value := format_measure(name, row[name]))
    ]


def build_cards(study: StudyResults) -> list[ScanCard]:
    """Return a card per row of `subjects.tsv`. The cards of one patient share a scale."""
    names, spacing = list_main_measures(study), study.settings.preprocess.spacing_mm
    cards = {}
    for patient, rows in study.group_rows("subjects", "patient").items():
        planes = {row["subject"]: study.read_planes(row["subject"]) for row in rows}
        label_maps = (plane.labels for scan_planes in planes.values() for plane in scan_planes)
        width = scan_images.compute_view_width(label_maps, spacing)
        for number, row in enumerate(sorted(rows, key=lambda row: row["visit"]), 1):
            subject = row["subject"]
            cards[subject] = ScanCard(
                row,
                collect_flags(row),
                scan_images.build_views(planes[subject], width, spacing),
                scan_images.encode_frame_strip(study.read_preview(subject)),
                _format_card_values(row, names),
                analyses.build_blocks(analyses.QC_BLOCK_BUILDERS, study, subject),
                f"../patients/{quote(encode_file_stem(patient))}.html#visit-{number}",
            )
    return [cards[subject] for subject in study.subjects["subject"]]


def build_box_count_plots(study: StudyResults) -> dict[Any, Any]:
    """Return the box count plot of each scan, by scan ID."""
    return {
        subject: scan_images.compute_box_count_plot(
            rows["size"].to_numpy(), rows["count"].to_numpy()
        )
        for subject, rows in study.tables["box_counts"].groupby("subject")
    }


def build_scan_table(study: StudyResults, scan_cards: list[ScanCard]) -> ReportTable:
    """Return the quality control table, with one row per element of `scan_cards`."""
    rows, names = [], list_main_measures(study)
    for row, flags in ((item.row, item.flags) for item in scan_cards):
        rows.append(
            {
                "Scan": row["subject"],
                "Patient": "" if row["patient"] == row["subject"] else row["patient"],
                **{get_measure_title(name): format_measure(name, row[name]) for name in names},
                "DF percentile": format_fixed(row.get("df_percentile"), ".0f"),
                "Grade": format_text(row["grade"]),
                "Survival (months)": format_fixed(row["survival_days"] / DAYS_PER_MONTH, ".1f"),
                "Died": {1: "yes", 0: "no"}.get(row["event"], ""),
                "Flags": "; ".join(
                    dict.fromkeys(FLAG_DESCRIPTIONS[flag.kind].name for flag in flags)
                ),
            }
        )
    return build_table("subjects", "Scans", rows, "`subjects.tsv` has every measure.")


def _to_json_values(column: pd.Series) -> list[Any]:
    """Return `column` as a list, with None for missing values."""
    return column.astype(object).where(column.notna(), None).tolist()


def build_map_data(study: StudyResults, scan_cards: list[ScanCard]) -> dict[str, Any] | None:
    """Return the map's axes and colours with one value per card, or None for a single tumour.

    The initial y axis is the study's exponent, or the next measure if that one is not reliable.
    """
    subjects, reference = study.subjects, study.tables["reference"]
    if subjects["df"].count() + len(reference) < 2 or not study.has_values("df"):
        return None
    df, exponent = ESTIMATORS[study.settings.estimator]
    names = [
        n
        for n in (df, *list_displayed_measures(study), "age")
        if n in subjects and study.has_values(n)
    ]
    verdicts = {name: assess_reliability(study, name) for name in names if name != "age"}
    caveats = {
        name: f"{get_measure_title(name)} is rated “{verdict.label.lower()}” in this study."
        for name, verdict in verdicts.items()
        if verdict.kind == "fragile"
    }
    candidates = [n for n in (exponent, "lambda_direct", "roughness", *names[1:]) if n in verdicts]
    y_name = next((name for name in candidates if name not in caveats), "volume_ml")
    axes = {
        name: {
            "label": get_measure_title(name),
            "values": _to_json_values(subjects[name].where(subjects["df"].notna()).round(5)),
            "reference": _to_json_values(reference[name].astype(float).round(5))
            if name in reference
            else [],
            "caveat": caveats.get(name, ""),
            "band": study.settings.lyapunov.band if name.startswith("lambda") else None,
        }
        for name in names
    }
    colours = {}
    for name in filter(study.has_values, COLOUR_COLUMNS):
        colours[capitalise_first(name.replace("_", " "))] = _to_json_values(subjects[name])
    if study.has_values(exponent):
        change = subjects["regime"].map(REGIME_LABELS)
        colours[f"A small change, by {get_term_label(exponent)}"] = _to_json_values(change)
    colours["Flagged"] = ["flagged" if item.flags else "not flagged" for item in scan_cards]
    return {
        "axes": list(axes.values()),
        "y_index": list(axes).index(y_name),
        "colours": [{"label": name, "values": values} for name, values in colours.items()],
    }
