"""Rendering of the study report as one self-contained HTML page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gliomorph.report import findings, scan_images, scans
from gliomorph.report.analyses import build_sections
from gliomorph.report.blocks import Section
from gliomorph.report.methods import build_methods_context
from gliomorph.report.references import Citations
from gliomorph.report.study_results import StudyResults
from gliomorph.report.templating import load_template


class ReportFigure(NamedTuple):
    """A figure as the report embeds it. `source` is a data URI."""

    name: str
    title: str
    caption: str
    source: str
    width_mm: int


def _load_figure(name: str, png_path: str) -> ReportFigure:
    """Return the figure at `png_path`, with the title, caption and notes in its .txt file."""
    title, *lines = Path(png_path).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return ReportFigure(name, title, " ".join(lines), *scan_images.encode_figure(png_path))


def _select_visible_sections(sections: list[Section], figure_names: list[str]) -> list[Section]:
    """Return the `sections` that have a body, and one more for the figures that none shows."""
    visible = [section for section in sections if section.has_body]
    shown_names = {name for section in visible for name in section.figures}
    if other_names := [name for name in figure_names if name not in shown_names]:
        visible.append(Section("figures", "Further figures", figures=other_names))
    return visible


def _build_scan_context(study: StudyResults) -> dict[str, Any]:
    """Return the template variables that only a study of scans has."""
    cards = scans.build_cards(study)
    return {
        "measures": findings.build_measure_rows(study),
        "measures_note": findings.describe_hazard_ratio_models(study),
        "map": scans.build_map_data(study, cards),
        "cards": cards,
        "scan_table": scans.build_scan_table(study, cards),
        "box_count_plots": scans.build_box_count_plots(study),
        "flag_kinds": list(dict.fromkeys(flag.kind for card in cards for flag in card.flags)),
        **build_methods_context(study),
    }


def render_report(study: StudyResults, figures: Mapping[str, str]) -> str:
    """Return the report's HTML. `figures` maps names in the figure registry to PNG paths."""
    sections = build_sections(study)
    headlines, cautions = findings.split_findings(sections)
    return load_template("index.html").render(
        _build_scan_context(study)
        if study.has_scans
        else dict.fromkeys(("measures", "map", "cards")),
        study=study,
        settings=study.settings,
        headlines=headlines,
        cautions=cautions,
        sections=_select_visible_sections(sections, list(figures)),
        figures={name: _load_figure(name, path) for name, path in figures.items()},
        methods=[method for section in sections for method in section.methods],
        citations=Citations(),
    )
