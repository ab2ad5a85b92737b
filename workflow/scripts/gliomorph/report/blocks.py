"""The content types that an analysis contributes to the report and the patient pages.

All text is plain, and is escaped when it is rendered. Backticks mark settings and file names.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from PIL import Image

from gliomorph.core.arrays import Array
from gliomorph.report.scan_images import encode_data_uri

Row = Mapping[Any, Any]


class ReportTable(NamedTuple):
    """A table of formatted cells. `id` is its HTML ID and the stem of its download.

    The first column names each row: it stays in view while a narrow screen scrolls the others.
    """

    id: str
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    is_collapsed: bool = False
    context_column: str = ""  # Shown with the first column there, if that alone is ambiguous.


def build_table(
    table_id: str,
    title: str,
    rows: Iterable[Mapping[str, str]],
    note: str = "",
    is_collapsed: bool = False,
    drop_duplicates: bool = False,
    context_column: str = "",
) -> ReportTable:
    """Return a table of `rows`, which map headings to cells, without entirely empty columns."""
    rows = list(rows)
    headings = dict.fromkeys(heading for row in rows for heading in row)
    columns = [heading for heading in headings if any(row.get(heading) for row in rows)]
    cells = [[row.get(heading, "") for heading in columns] for row in rows]
    if drop_duplicates:
        cells = [list(row) for row in dict.fromkeys(map(tuple, cells))]
    return ReportTable(table_id, title, columns, cells, note, is_collapsed, context_column)


class Verdict(NamedTuple):
    """A badge with `label`, and the evidence or caveat that stands beside it in `detail`."""

    kind: str  # Its CSS class: good, moderate, fragile, found or unknown.
    label: str
    detail: str = ""


class Picture(NamedTuple):
    """An embedded image. `legend` maps labels to CSS colours."""

    source: str  # A data URI.
    caption: str
    legend: Mapping[str, str] = {}

    @classmethod
    def from_array(cls, pixels: Array, caption: str, legend: Mapping[str, str] = {}) -> Self:
        """Encode uint8 `pixels` of shape (height, width) or (height, width, 3)."""
        return cls(encode_data_uri(Image.fromarray(pixels), "webp", 90), caption, legend)


class Method(NamedTuple):
    """A paragraph of the methods text. The numbers of its `references` are appended to it."""

    text: str
    references: Sequence[str] = ()  # Full citations.


class FlowStep(NamedTuple):
    """One box of a flow diagram: its count, its name, and a description of its exclusions."""

    count_text: str
    name: str
    exclusions: str


class Block(NamedTuple):
    """A few lines on one scan or patient. `title` is run in before the first paragraph."""

    title: str
    paragraphs: Sequence[str] = ()
    table: ReportTable | None = None
    pictures: Sequence[Picture] = ()


class Section(NamedTuple):
    """One analysis in the report. It has a heading and a navigation link if it `has_body`."""

    id: str
    title: str
    headline: str = ""  # Its main result and that result's caveat, for the first screen.
    cautions: Sequence[str] = ()  # Further sentences for the findings and the terminal.
    flow: Sequence[FlowStep] = ()
    paragraphs: Sequence[str] = ()
    tables: Sequence[ReportTable] = ()
    pictures: Sequence[Picture] = ()
    figures: Sequence[str] = ()  # Names in the figure registry. Those not drawn are skipped.
    methods: Sequence[Method] = ()

    @property
    def has_body(self) -> bool:
        has_rows = any(table.rows for table in self.tables)
        return bool(self.flow or self.paragraphs or self.pictures or has_rows)
