"""Conversion of the `data` setting to a list of scans, from names alone, opening no image."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from gliomorph.cohort.discovery.file_listing import UNREADABLE, list_files, list_sibling_images
from gliomorph.cohort.discovery.layout_warnings import LayoutWarning, find_layout_warnings
from gliomorph.cohort.discovery.layouts import LAYOUTS, match_layout
from gliomorph.cohort.discovery.nnunet import match_nnunet_layout
from gliomorph.cohort.discovery.sample_sheet import read_sample_sheet
from gliomorph.cohort.discovery.sample_sheet_draft import DicomExportError, UnknownLayoutError
from gliomorph.cohort.scan import IMAGE_SUFFIX_PATTERN, Scan
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.readers.images.dicom.detection import is_dicom_file
from gliomorph.readers.tables.cell_normalisation import clean_text
from gliomorph.settings import Settings

__all__ = ["find_scans", "find_tables", "list_files"]

SURVIVAL_TABLES = ("survival_info.csv", "survival_data.csv")
LABELS_HELP = (
    "Mask values mean different things in different data sets, so they are never guessed from "
    "file names. Set `labels`: BraTS 2020's would be "
    "'labels={enhancing: 4, necrosis: 1, oedema: 2}'. If the masks have the values of the data "
    "set whose file names they have, its `layout` will do, such as layout=brats2020."
)


def _assign_labels(scan: Scan, layout: str, settings: Settings) -> Scan:
    """Return `scan` with `settings.labels`, the labels of `layout` if they apply, or none."""
    if settings.labels:
        return replace(scan, labels=settings.labels, scheme="labels")
    # No layout has the paediatric labels, which differ between editions.
    is_declared = settings.layout and not scan.subject.startswith("BraTS-PED")
    is_certain = is_declared or re.fullmatch(LAYOUTS[layout].ids, scan.subject)
    return scan if is_certain else replace(scan, labels=None)


def _match_layouts(
    paths: list[str], images: list[str], directory: Path, settings: Settings
) -> list[Scan]:
    """Return the scans of the single layout that matches `images`, the image files among `paths`.

    Raise UnknownLayoutError if no layout or several match.
    """
    description_paths = [Path(path) for path in paths if path.endswith("/dataset.json")]
    has_nnunet_paths = any(re.search("/(images|labels)T[rs]/", path) for path in images)
    if description_paths and has_nnunet_paths and settings.layout in (None, "nnunet"):
        if len(description_paths) > 1:
            raise InputError(
                f"Found {description_paths[0]} and {description_paths[1]}. Point `data` at one."
            )
        return match_nnunet_layout(description_paths[0], images, settings.labels)
    scans_by_layout, unmatched_paths = dict[str, list[Scan]](), images
    for name in LAYOUTS:
        if settings.layout in (None, name):
            scans, unmatched_paths = match_layout(name, unmatched_paths)
            scans_by_layout |= {name: scans} if scans else {}
    if len(scans_by_layout) > 1:
        counts = ", ".join(
            f"{name} ({len(scans)} scans)" for name, scans in scans_by_layout.items()
        )
        raise UnknownLayoutError(
            f"{directory} mixes layouts: {counts}. `layout` chooses one.", images
        )
    if not scans_by_layout and any(map(is_dicom_file, paths)):
        raise DicomExportError(directory, paths)
    if not scans_by_layout:
        examples = ", ".join(os.path.relpath(path, directory) for path in (images or paths)[:5])
        raise UnknownLayoutError(
            f"No {settings.layout or 'known'} layout fits {directory}. It has {len(images)} image "
            f"files among {len(paths)}{examples and ', such as ' + examples}.",
            images,
        )
    [(name, scans)] = scans_by_layout.items()
    return [_assign_labels(scan, name, settings) for scan in scans]


def _add_problem(scan: Scan, warning: LayoutWarning) -> Scan:
    """Return `scan` with `warning` appended to its problems."""
    paths = (*scan.problem_paths, *warning.paths)
    return replace(scan, problems=(*scan.problems, warning.text), problem_paths=paths)


def _find_directory_scans(
    paths: list[str], directory: Path, settings: Settings, skipped_inputs: list[SkippedInput]
) -> list[Scan]:
    """Return the scans among `paths`, the files of `directory`; the rest go to `skipped_inputs`."""
    if settings.on_invalid == "stop" and (
        unreadable := [u for u in skipped_inputs if u.kind == UNREADABLE]
    ):
        heading = "These may hide scans. Fix them, or set `on_invalid=exclude`:"
        raise InputError("\n  ".join([heading, *(f"{u.name} {u.reason}" for u in unreadable)]))
    images = [path for path in paths if re.search(IMAGE_SUFFIX_PATTERN, path)]
    scans = _match_layouts(paths, images, directory, settings)
    used_paths = {path for scan in scans for path in scan.files.values()}
    unused_paths = [path for path in images if path not in used_paths]
    skipped_inputs += [
        SkippedInput("image", path, "the layout takes no file from it") for path in unused_paths
    ]
    skipped_inputs += [
        SkippedInput(
            "file", path, "is neither an image in a known format nor a table that is named"
        )
        for path in paths
        if not re.search(IMAGE_SUFFIX_PATTERN, path) and not path.endswith("/dataset.json")
    ]
    warnings = find_layout_warnings(scans, unused_paths)
    if warnings and (settings.on_invalid == "stop" or len(warnings) == len(scans)):
        examples = "; ".join(list(dict.fromkeys(warning.text for warning in warnings.values()))[:3])
        raise UnknownLayoutError(
            f"The file names in {directory} fit a layout only in part: {examples}.", images
        )
    return [_add_problem(s, warnings[s.subject]) if s.subject in warnings else s for s in scans]


def _find_sheet_scans(
    sheet: Path, settings: Settings, skipped_inputs: list[SkippedInput]
) -> list[Scan]:
    """Return the scans of the sample sheet; unlisted sibling images go to `skipped_inputs`."""
    labels, scheme = settings.labels, "labels"
    if not labels and settings.layout in LAYOUTS:
        labels, scheme = LAYOUTS[settings.layout].labels, f"layout {settings.layout}"
    scans = read_sample_sheet(sheet, labels, scheme, skipped_inputs)
    listed_paths = {path for scan in scans for path in (*scan.files.values(), scan.mask_2) if path}
    skipped_inputs += [
        SkippedInput("image", path, "is not in the sample sheet")
        for path in list_sibling_images(listed_paths)
    ]
    return scans


def find_scans(
    source: Path,
    settings: Settings,
    paths: list[str] | None = None,
    skipped_inputs: list[SkippedInput] | None = None,
) -> list[Scan]:
    """Return the scans of `source`, a directory or a sample sheet, sorted by subject.

    `paths`, if given, replaces the directory listing. Unused inputs go to `skipped_inputs`.
    """
    skipped_inputs = [] if skipped_inputs is None else skipped_inputs
    if paths is not None or source.is_dir():
        scans = _find_directory_scans(
            list_files(source, skipped_inputs) if paths is None else paths,
            source,
            settings,
            skipped_inputs,
        )
    elif source.is_file():
        scans = _find_sheet_scans(source, settings, skipped_inputs)
    else:
        raise InputError(f"`data` names {source}, which does not exist.")
    if not scans:
        raise InputError(f"{source} lists no scans.")
    unlabelled = [scan for scan in scans if "mask" in scan.files and not scan.labels]
    if unlabelled and settings.on_invalid == "stop":
        raise InputError(f"Found masks such as {unlabelled[0].files['mask']}. {LABELS_HELP}")
    _validate_ids(scans, source)
    return sorted(scans, key=lambda scan: scan.subject)


def _validate_ids(scans: list[Scan], source: Path) -> None:
    """Raise InputError for IDs that are duplicated or unsafe, and for undated repeat visits."""
    # Some file systems ignore case.
    counts = Counter(clean_text(scan.subject).casefold() for scan in scans)
    visits = Counter(scan.patient for scan in scans)
    spellings = Counter(patient.casefold() for patient in visits)
    problems = []
    for scan in scans:
        if spellings[scan.patient.casefold()] > 1 and scan.patient != scan.subject:
            problems.append(f"the patient {scan.patient!r} is also written in another case")
        if counts[clean_text(scan.subject).casefold()] > 1:
            problems.append(f"{scan.subject!r} appears more than once")
        for name in {scan.subject, scan.patient}:
            if name[0] in "=+-@" or not name.isprintable():
                problems.append(f"{name!r} starts like a formula or has control characters")
        if any(set("{}") & set(path) for path in (*scan.list_files(), scan.mask_2)):
            problems.append(f"{scan.subject!r} has a path with braces, which Snakemake cannot use")
        if len(scan.stem) > 200:
            problems.append(f"{scan.subject[:40]!r}… is too long for a file name")
        if source.is_file() and visits[scan.patient] > 1 and scan.day is None:
            problems.append(f"{scan.subject!r} is one of several visits, so it needs a `day`")
    if problems:
        raise InputError("\n  ".join([f"Change these IDs in {source}:", *sorted(set(problems))]))


def find_tables(paths: list[str], settings: Settings) -> tuple[Path | None, list[Path]]:
    """Return the clinical table (`settings.clinical` or one in `paths`) and the grade tables."""
    grades = [Path(path) for path in paths if path.endswith("name_mapping.csv")]
    if settings.clinical:
        table = Path(settings.clinical).expanduser().resolve()
        if not table.is_file():
            raise InputError(f"`clinical` names {table}, which is not a file.")
        return table, grades
    tables = [Path(path) for path in paths if path.endswith(SURVIVAL_TABLES)]
    if len(tables) > 1:
        raise InputError(f"Found {' and '.join(map(str, tables))}. Choose one with `clinical`.")
    return (tables[0] if tables else None), grades
