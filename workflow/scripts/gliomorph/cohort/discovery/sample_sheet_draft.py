"""A draft sample sheet inferred from file names. The user corrects it before any run."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gliomorph.cohort.discovery.file_listing import find_unused_path
from gliomorph.cohort.discovery.name_inference import (
    guess_patient,
    guess_role_with_directory,
    guess_structure,
    guess_subjects,
)
from gliomorph.cohort.scan import ROLES, STRUCTURES
from gliomorph.core.errors import InputError
from gliomorph.core.files import write_text

DRAFT_FILE = "draft_sheet.csv"


class UnknownLayoutError(InputError):
    """File names do not determine the files' roles. `draft` is a CSV sample sheet to correct."""

    def __init__(self, cause: str, images: Sequence[str] = ()) -> None:
        advice = "List your files in a sample sheet and point `data` at it: see docs/inputs.md."
        super().__init__(f"{cause} {advice}")
        self.draft = draft_sample_sheet(images) if images else ""

    def write_draft(self, directory: Path) -> str:
        """Write the draft to a new file in `directory`. Return a message, or "" without a draft."""
        if not self.draft:
            return ""
        write_text(sheet_path := find_unused_path(directory / DRAFT_FILE), self.draft)
        return f"A draft sample sheet, to correct before use, is {sheet_path}"


class DicomExportError(UnknownLayoutError):
    """`data` is a DICOM export. Its headers are read only when the draft is written."""

    def __init__(self, directory: Path, paths: Sequence[str]) -> None:
        InputError.__init__(
            self,
            f"{directory} holds DICOM files, so a run needs a sample sheet that says which series "
            "is which. `gliomorph check` on this directory drafts one: see docs/inputs.md.",
        )
        self.draft, self._paths = "", paths

    def write_draft(self, directory: Path) -> str:
        """Write the draft, the series table and the pseudonym key. Return their summary."""
        from gliomorph.cohort.dicom_export.draft import write_export_draft

        return write_export_draft(self._paths, find_unused_path(directory / DRAFT_FILE))


def format_csv(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    """Return `rows` as CSV text with a header of `columns`."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def draft_sample_sheet(images: Iterable[str]) -> str:
    """Return a CSV sample sheet that lists every path in `images`.

    A file of unknown role, or a second file for one role, goes in the `unplaced` column.
    """
    paths = sorted(map(os.path.abspath, images))
    subjects = guess_subjects(paths)
    rows: dict[str, dict[str, str]] = {}
    for path in paths:
        subject, role = subjects[path], guess_role_with_directory(path)
        role = (guess_structure(path) if role in (None, "mask") else None) or role
        row = rows.setdefault(
            subject, {"subject": subject, "patient": guess_patient(subject, path)}
        )
        if role and role not in row:
            row[role] = path
        else:
            row["unplaced"] = f"{row.get('unplaced', '')} {path}".strip()
    structures = [tissue for tissue in STRUCTURES if any(tissue in row for row in rows.values())]
    return format_csv(rows.values(), ["subject", "patient", "day", *ROLES, *structures, "unplaced"])
