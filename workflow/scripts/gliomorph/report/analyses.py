"""The analyses that appear on the pages, in display order.

To add one, write its builders in a module of its own, list them here, and add the files that they
read to the inputs in `rules/report.smk`. A builder returns None if the study lacks its tables.
"""

from collections.abc import Callable, Sequence

from gliomorph.report import (
    cohort,
    comparison,
    follow_up,
    growth,
    lesions,
    location,
    prediction,
    preparation,
    reliability,
    survival,
    validation_section,
)
from gliomorph.report.blocks import Block, Section
from gliomorph.report.study_results import StudyResults

SectionBuilder = Callable[[StudyResults], Section | None]
BlockBuilder = Callable[[StudyResults, str], Block | None]

SECTION_BUILDERS: Sequence[SectionBuilder] = (
    cohort.build_section,
    preparation.build_section,
    validation_section.build_section,
    survival.build_section,
    prediction.build_section,
    follow_up.build_section,
    lesions.build_section,
    growth.build_section,
    location.build_section,
    reliability.build_section,
    comparison.build_section,
)
# These are called with a scan's ID, and appear below its pictures on the patient page.
SCAN_BLOCK_BUILDERS: Sequence[BlockBuilder] = (location.build_scan_block, growth.build_scan_block)
# These are called with a patient's ID, and appear once on the patient page.
PATIENT_BLOCK_BUILDERS: Sequence[BlockBuilder] = (
    lesions.build_patient_block,
    prediction.build_patient_block,
)
# These are called with a scan's ID, and appear in the report's scan viewer.
QC_BLOCK_BUILDERS: Sequence[BlockBuilder] = (preparation.build_qc_block,)


def build_sections(study: StudyResults) -> list[Section]:
    """Return the sections that apply to `study`. A table of volumes has follow-up alone."""
    builders = SECTION_BUILDERS if study.has_scans else [follow_up.build_section]
    return [section for build in builders if (section := build(study))]


def build_blocks(builders: Sequence[BlockBuilder], study: StudyResults, key: str) -> list[Block]:
    """Return the blocks that `builders` have for the scan or patient with the ID `key`."""
    return [block for build in builders if (block := build(study, key))]
