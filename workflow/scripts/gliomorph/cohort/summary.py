"""The cohort summary: counts of inputs found and used, and the reason for each skipped one."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.checks.scan_status import (
    MEASURED_STATUSES,
    collect_scan_flags,
    get_scan_status,
)
from gliomorph.cohort.clinical.patient_matching import Row
from gliomorph.cohort.discovery.layouts import has_cavity_in_necrosis
from gliomorph.cohort.redaction import PATH_KINDS
from gliomorph.cohort.scan import Scan
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.settings.shape import TumourSettings

MAX_EXAMPLE_COUNT = 3
_HEADINGS = {
    "flag": "Flags on scans",
    "scan": "Scans not measured",
    "second mask": "Second masks not used",
    "patient": "Patients not measured",
    "survival": "Measured patients without survival",
    "clinical table": "The clinical table is refused",
    "ID": "IDs of the clinical table without a scan",
    "image": "Image files not used",
    "unreadable": "Folders and links that could not be read",
    "cell": "Table cells to check",
}


def _find_skipped_patients(
    scans: Sequence[Scan], measured_subjects: set[str], clinical: Sequence[Row]
) -> list[SkippedInput]:
    """Return an entry for each patient who has no scan in `measured_subjects`, or no survival."""
    subjects_by_patient, rows = defaultdict(list), {row["subject"]: row for row in clinical}
    for scan in scans:
        subjects_by_patient[scan.patient].append(scan.subject)
    skipped_inputs = []
    for patient, subjects in subjects_by_patient.items():
        if measured_subjects.isdisjoint(subjects):
            skipped_inputs.append(
                SkippedInput("patient", patient, "none of their scans is measured")
            )
        elif rows:
            first_row = min((rows[subject] for subject in subjects), key=lambda row: row["visit"])
            if first_row["event"] is None or first_row["subject"] not in measured_subjects:
                reason = first_row["note"] or "their first scan is not measured"
                skipped_inputs.append(SkippedInput("survival", patient, reason))
    return skipped_inputs


def _format_skipped_inputs(skipped_inputs: Sequence[SkippedInput]) -> list[str]:
    """Return summary lines that group `skipped_inputs` by kind and reason, with examples."""
    kinds: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for kind, name, reason in skipped_inputs:
        kinds[kind][reason].append(name)
    lines = []
    for kind, reasons in kinds.items():
        heading = _HEADINGS.get(kind, f"{kind.capitalize()}s not used")
        lines.append(f"{heading}: {sum(map(len, reasons.values()))}")
        example_count = 4 * MAX_EXAMPLE_COUNT if kind == "column" else MAX_EXAMPLE_COUNT
        for reason, names in list(reasons.items())[: 2 * MAX_EXAMPLE_COUNT]:
            suffix = f" and {len(names) - example_count} more" if len(names) > example_count else ""
            lines.append(f"  {', '.join(names[:example_count])}{suffix}: {reason}")
        lines += ["  …"] if len(reasons) > 2 * MAX_EXAMPLE_COUNT else []
    return lines


def summarise_cohort(
    scans: Sequence[Scan],
    checks: Sequence[ScanCheckResult],
    clinical: Sequence[Row],
    settings: TumourSettings,
    other_skipped_inputs: Sequence[SkippedInput],
) -> tuple[str, list[SkippedInput]]:
    """Return the summary text and all skipped inputs, including `other_skipped_inputs`.

    `clinical` has one row per scan, and is empty if there is no usable clinical table.
    """
    statuses = {check.subject: get_scan_status(check, settings) for check in checks}
    measured = {
        subject
        for subject, (status_name, _) in statuses.items()
        if status_name in MEASURED_STATUSES
    }
    skipped_inputs = [
        SkippedInput("scan", s, ": ".join(statuses[s])) for s in statuses if s not in measured
    ]
    skipped_inputs += [*_find_skipped_patients(scans, measured, clinical), *other_skipped_inputs]
    counts = Counter(status_name for status_name, _ in statuses.values())
    patients = {scan.patient for scan in scans if scan.subject in measured}
    lines = [
        f"Scans: {len(scans)} found, {len(measured)} measured "
        f"({', '.join(f'{count} {status_name}' for status_name, count in counts.most_common())})",
        f"Patients: {len({scan.patient for scan in scans})} found, {len(patients)} measured",
    ]
    if clinical:
        events = [
            r["event"] for r in clinical if r["subject"] in measured and r["event"] is not None
        ]
        deaths = sum(events)
        lines.append(
            f"Survival: {len(events)} patients ({deaths} died, {len(events) - deaths} censored)"
        )
    schemes = {scan.scheme: scan.labels for scan in scans if "mask" in scan.files and scan.labels}
    for scheme, labels in schemes.items():
        descriptions = [
            f"{t} {', '.join(map(str, v))}" for t, v in labels.model_dump().items() if v
        ]
        lines.append(f"Mask values, from {scheme}: {'; '.join(descriptions)}")
    flags_by_subject = collect_scan_flags(
        checks, {s.subject for s in scans if has_cavity_in_necrosis(s)}
    )
    flagged = [
        SkippedInput("flag", s, flag.text)
        for s, subject_flags in flags_by_subject.items()
        for flag in subject_flags
    ]
    lines += _format_skipped_inputs([*flagged, *skipped_inputs])
    lines += (
        ["The full lists are in cohort.tsv and tables/unused.tsv."]
        if skipped_inputs or flagged
        else []
    )
    if counts["invalid"] or any(
        entry.kind in (*PATH_KINDS, "second mask") for entry in skipped_inputs
    ):
        lines.append("The paths of these files are in logs/summarise_cohort.log.")
    return "\n".join(lines) + "\n", skipped_inputs
