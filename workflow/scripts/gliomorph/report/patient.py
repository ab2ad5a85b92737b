"""Rendering of one A4 page per patient, which contains no other patient's ID."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.flags import Flag, FlagKind, deserialise_flags, escape_separator
from gliomorph.core.text_format import capitalise_first, format_fixed, format_number
from gliomorph.report import analyses, scan_images
from gliomorph.report.blocks import Block, ReportTable, Row, build_table
from gliomorph.report.flags import collect_flags
from gliomorph.report.patient_measures import ScanAssessor, ScanMeasure
from gliomorph.report.patient_visits import build_visit_history
from gliomorph.report.study_results import StudyResults, get_region_label
from gliomorph.report.templating import load_template

CHANGE_MAPS_PATH = "work/change_maps.npz"


class ScanPanel(NamedTuple):
    """One scan's part of a patient page."""

    heading: str
    visit_label: str
    model_flags: list[Flag]
    views: list[scan_images.SliceView]
    change_map: scan_images.SliceView | None
    regions: ReportTable
    blocks: list[Block]
    measures: list[ScanMeasure]
    notes: list[str]


def _build_region_table(region_rows: list[Row]) -> ReportTable:
    """Return the size of each region in one scan's rows of `regions.tsv`."""
    rows = [
        {
            "Region": capitalise_first(get_region_label(row["region"])),
            "Volume (ml)": format_number(row["volume_ml"]) or "not outlined",
            "Largest diameter (mm)": format_fixed(row["max_diameter_mm"], ".0f")
            or ("too small" if row["volume_ml"] > 0 else "–"),
            "Lesions": format_fixed(row["lesions"], ".0f") or "–",
        }
        for row in region_rows
    ]
    has_volumes = any(pd.notna(row["volume_ml"]) for row in region_rows)
    return build_table("", "Regions", rows if has_volumes else [])


def _redact_flag(flag: Flag, other_ids: set[str]) -> str:
    """Return the text of `flag` with each of `other_ids` replaced by "another scan".

    Only free text can name a scan. An ID such as `4` is a mere number, except in a duplicate flag.
    """
    text = flag.text
    if flag.kind not in (FlagKind.DUPLICATE_MASK, FlagKind.NOT_MEASURED, FlagKind.OTHER):
        return text
    spellings = other_ids | {escape_separator(name) for name in other_ids}
    for name in sorted((name for name in spellings if name in text), key=len, reverse=True):
        if flag.kind == FlagKind.DUPLICATE_MASK or not name.isdigit():
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "another scan", text)
    return text


def _format_visit_numbers(numbers: list[int], visit_count: int) -> str:
    if visit_count == 1:
        return ""
    if len(numbers) == visit_count:
        return " (every visit)"
    return f" (visit{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))})"


def _describe_flags(rows: list[Row], other_ids: set[str]) -> Iterator[tuple[FlagKind, str]]:
    """Yield each flag kind of the visits in `rows`, with each distinct text and its visits."""
    visits: dict[FlagKind, dict[str, list[int]]] = {}
    for number, row in enumerate(rows, 1):
        for flag in dict.fromkeys(collect_flags(row)):
            text = _redact_flag(flag, other_ids)
            visits.setdefault(flag.kind, {}).setdefault(text, []).append(number)
    for kind, numbers_by_text in visits.items():
        description = "; ".join(
            text.rstrip(".") + _format_visit_numbers(numbers, len(rows))
            for text, numbers in numbers_by_text.items()
        )
        yield kind, capitalise_first(description) + "." * (not description.endswith("?"))


def _format_visit_label(number: int, row: Row) -> str:
    return f"Visit {number}" + ("" if pd.isna(row["day"]) else f", day {row['day']:.0f}")


class PatientPageRenderer:
    """Renders patient pages, and holds the lookups that all of them share."""

    def __init__(self, study: StudyResults) -> None:
        self.study, self.assessor = study, ScanAssessor(study)
        self.ids = {*study.subjects["subject"], *study.subjects["patient"]}
        self.regions = study.group_rows("regions", "subject")
        self.follow_up = study.group_rows("follow_up", "patient")
        self.forecasts = study.group_rows("forecast", "patient")
        self.change_maps = study.read_arrays(CHANGE_MAPS_PATH)

    def _build_panels(self, rows: list[Row]) -> Iterator[ScanPanel]:
        """Yield a panel for each of one patient's `rows`, with all pictures at one scale."""
        study, spacing = self.study, self.study.settings.preprocess.spacing_mm
        planes = [study.read_planes(row["subject"]) for row in rows]
        change_maps = [
            self.change_maps.get(f"of_{encode_file_stem(row['subject'])}") for row in rows
        ]
        label_maps = [plane.labels for scan_planes in planes for plane in scan_planes]
        label_maps += [labels for labels in change_maps if labels is not None]
        width = scan_images.compute_view_width(label_maps, spacing)
        for index, (row, change_map) in enumerate(zip(rows, change_maps, strict=True)):
            subject, visit_label = row["subject"], _format_visit_label(index + 1, row)
            yield ScanPanel(
                heading=f"{visit_label}: scan {subject}" if len(rows) > 1 else "The tumour",
                visit_label=visit_label,
                model_flags=deserialise_flags(row, "model_flags"),
                views=scan_images.build_views(planes[index], width, spacing),
                change_map=None
                if change_map is None
                else scan_images.build_change_view(change_map, width, spacing),
                regions=_build_region_table(self.regions.get(subject, [])),
                blocks=analyses.build_blocks(analyses.SCAN_BLOCK_BUILDERS, study, subject),
                measures=self.assessor.build_measures(row),
                notes=self.assessor.build_notes(row, is_first_visit=index == 0),
            )

    def render_page(self, patient: str, rows: list[Row]) -> str:
        """Return the page of `patient`, whose rows of `subjects.tsv` are `rows`.

        Without a visit in its URL, the page shows the latest scan that has shape measures.
        """
        study, rows = self.study, sorted(rows, key=lambda row: row["visit"])
        own_ids = {patient, *(row["subject"] for row in rows)}
        region = study.settings.follow_up.region
        return load_template("patient.html").render(
            study=study,
            patient=patient,
            scans=list(self._build_panels(rows)),
            default_index=max(range(len(rows)), key=lambda i: (pd.notna(rows[i]["df"]), i)),
            blocks=analyses.build_blocks(analyses.PATIENT_BLOCK_BUILDERS, study, patient),
            follow_up_region=get_region_label(region),
            history=build_visit_history(
                self.follow_up.get(patient, []), self.forecasts.get(patient, []), region
            ),
            flags=list(_describe_flags(rows, self.ids - own_ids)),
        )


def render_patient_pages(study: StudyResults) -> Iterator[tuple[str, str]]:
    """Yield the ID and the HTML page of each patient."""
    renderer = PatientPageRenderer(study)
    for patient, rows in study.group_rows("subjects", "patient").items():
        yield patient, renderer.render_page(patient, rows)
