"""The draft sample sheet of a DICOM export, with its series table and pseudonymous links."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from gliomorph.cohort.dicom_export.inventory import DicomSeries, PatientIdentity, list_series
from gliomorph.cohort.dicom_export.proposal import StudyProposal, propose_roles
from gliomorph.cohort.dicom_export.pseudonyms import assign_pseudonyms
from gliomorph.cohort.discovery.file_listing import find_unused_path
from gliomorph.cohort.discovery.sample_sheet import QUESTIONS_COLUMN
from gliomorph.cohort.discovery.sample_sheet_draft import format_csv
from gliomorph.cohort.scan import CHANNELS
from gliomorph.core.errors import InputError
from gliomorph.core.files import write_text
from gliomorph.core.tables import Row, write_table

KEY_FILE = "pseudonym_key.tsv"
SHEET_COLUMNS = ["subject", "patient", "day", *CHANNELS, "mask", QUESTIONS_COLUMN]
SERIES_COLUMNS = [
    "subject",
    "series",
    "description",
    "slices",
    "role",
    "reason",
    "segments",
    "path",
]
_MAX_PRINTED_SUBJECTS = 5


class DraftVisit(NamedTuple):
    """One study of one patient. `day` is None if it has no date, or no series to use."""

    subject: str
    patient: str
    day: int | None
    series: list[DicomSeries]
    proposal: StudyProposal


def _group_studies(patient_series: Sequence[DicomSeries]) -> list[list[DicomSeries]]:
    """Return one patient's series by study, in date order.

    Planning systems can save a mask in a new study, so it joins the images that it refers to.
    """
    images = [series for series in patient_series if not series.is_mask]
    studies = defaultdict(list)
    for series in sorted(patient_series, key=lambda s: (s.is_mask, s.number, s.echo_ms, s.paths)):
        study_uid = series.study_uid
        if series.is_mask:
            sources = [image for image in images if image.series_uid == series.series_uid] or [
                image
                for image in images
                if series.frame_uid and image.frame_uid == series.frame_uid
            ]
            source_studies = {image.study_uid for image in sources}
            study_uid = source_studies.pop() if len(source_studies) == 1 else study_uid
        studies[study_uid].append(series)
    return sorted(studies.values(), key=lambda s: (s[0].study_date or date.max, s[0].start_time))


def _plan_visits(
    patient: str, patient_series: Sequence[DicomSeries], has_shared_id: bool
) -> Iterator[DraftVisit]:
    """Yield a visit for each study of `patient`. Days count from the first study that is used."""
    studies = _group_studies(patient_series)
    proposals = list(map(propose_roles, studies))
    dates = {
        index: study[0].study_date
        for index, study in enumerate(studies)
        if proposals[index].selected or proposals[index].questions
    }
    first_date = min(filter(None, dates.values()), default=None)
    for index, (study, proposal) in enumerate(zip(studies, proposals, strict=True)):
        if index not in dates:
            yield DraftVisit(f"{patient}_unused{index + 1}", patient, None, study, proposal)
            continue
        study_date = dates[index]
        day = (study_date - first_date).days if study_date and first_date else None
        if list(dates.values()).count(study_date) > 1 or (len(dates) > 1 and not study_date):
            proposal.questions.append("on which day is this visit? Its date is missing or repeated")
        if has_shared_id:
            proposal.questions.append("is this patient also another? They share a hospital ID")
        if len(dates) > 1 and not study[0].patient.patient_id:
            proposal.questions.append("are these visits of one patient? They have no hospital ID")
        yield DraftVisit(
            f"{patient}_v{list(dates).index(index) + 1}", patient, day, study, proposal
        )


def _link_series(series: DicomSeries, parent: Path) -> Path:
    """Link the files of `series` in a new directory of `parent`; return it, or a mask's link.

    The links give each series a directory of its own, whose path identifies no patient.
    """
    directory = find_unused_path(parent / f"series{series.number:03d}")
    directory.mkdir(parents=True)
    for number, path in enumerate(series.paths, start=1):
        (directory / f"{number:04d}.dcm").symlink_to(path)
    return directory / "0001.dcm" if series.is_mask else directory


def _write_visit(visit: DraftVisit, link_directory: Path) -> tuple[Row, list[Row]]:
    """Link the MR series and masks of `visit`. Return its sheet row and its series table rows."""
    roles = {index: role for role, index in visit.proposal.selected.items()}
    sheet_row: Row = {"subject": visit.subject, "patient": visit.patient, "day": visit.day}
    sheet_row[QUESTIONS_COLUMN] = "; ".join(visit.proposal.questions)
    series_rows = []
    for index, series in enumerate(visit.series):
        is_linked = series.is_mask or (series.modality == "MR" and not series.is_localiser)
        path = str(_link_series(series, link_directory / visit.subject)) if is_linked else ""
        if index in roles:
            sheet_row[roles[index]] = path
        values = (visit.subject, str(series.number), series.description, str(series.slice_count))
        choice = (roles.get(index, "unused"), visit.proposal.reasons[index])
        details = ("; ".join(series.segment_names), path)
        series_rows.append(dict(zip(SERIES_COLUMNS, (*values, *choice, *details), strict=True)))
    return sheet_row, series_rows


def _describe_visit(visit: DraftVisit) -> Iterator[str]:
    """Yield the lines that show the proposal for `visit`, without text from its headers."""
    yield f"{visit.subject}:"
    for role, index in visit.proposal.selected.items():
        yield f"  {role}: series {visit.series[index].number} ({visit.proposal.reasons[index]})"
    yield from (f"  to decide: {question}" for question in visit.proposal.questions)


def write_export_draft(paths: Sequence[str], sheet_path: Path) -> str:
    """Write a draft sheet for the files `paths` of an export, and return a summary for the user.

    The pseudonym key, and a new directory of links with `series.tsv`, are written beside the sheet.
    """
    all_series, skipped_files = list_series(paths)
    if not all_series:
        raise InputError(
            f"None of the {len(skipped_files)} files is a readable DICOM image or mask."
        )
    series_by_patient = defaultdict[PatientIdentity, list[DicomSeries]](list)
    for series in all_series:
        series_by_patient[series.patient].append(series)
    key_path = sheet_path.with_name(KEY_FILE)
    pseudonyms = assign_pseudonyms(series_by_patient, key_path)
    id_counts = Counter(identity.patient_id for identity in pseudonyms if identity.patient_id)
    link_directory = find_unused_path(sheet_path.absolute().with_name("dicom_series"))
    visits, sheet_rows, series_rows = [], [], []
    for identity in sorted(pseudonyms, key=pseudonyms.__getitem__):
        has_shared_id = id_counts[identity.patient_id] > 1
        for visit in _plan_visits(pseudonyms[identity], series_by_patient[identity], has_shared_id):
            sheet_row, visit_rows = _write_visit(visit, link_directory)
            series_rows += visit_rows
            if visit.proposal.selected or visit.proposal.questions:
                visits.append(visit)
                sheet_rows.append(sheet_row)
    series_rows += [{"role": "unused", "reason": r, "path": p} for p, r in skipped_files.items()]
    write_table(link_directory / "series.tsv", series_rows, SERIES_COLUMNS)
    write_text(sheet_path, format_csv(sheet_rows, SHEET_COLUMNS))
    used_count = sum(len(visit.proposal.selected) for visit in visits)
    question_count = sum(bool(visit.proposal.questions) for visit in visits)
    return "\n".join(
        [
            *(line for visit in visits[:_MAX_PRINTED_SUBJECTS] for line in _describe_visit(visit)),
            *["…"] * (len(visits) > _MAX_PRINTED_SUBJECTS),
            f"Patients: {len(pseudonyms)}. Visits: {len(visits)}, of which {question_count} have "
            f"a question in `{QUESTIONS_COLUMN}`. Series: {len(all_series)} found, {used_count} "
            f"proposed. Files in no series: {len(skipped_files)}.",
            f"Every series is listed with a reason in {link_directory / 'series.tsv'}",
            f"The pseudonym key is {key_path}. Both files identify patients: do not share them.",
            f"A draft sample sheet, to correct before use, is {sheet_path}",
        ]
    )
