"""The subjects and file paths of the synthetic cohort, computed without generating it."""

from dataclasses import replace
from pathlib import Path

from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.settings import SyntheticSettings
from gliomorph.settings.inputs import LabelSettings

VISIT_DAYS = 90
SEGMENT_NAMES = {4: "Enhancing tumour", 1: "Necrosis", 2: "Oedema"}  # By BraTS value.


def format_subject_name(number: int) -> str:
    """Return the ID of the synthetic subject `number`, counted from 1."""
    return f"Synthetic_{number:03d}"


def has_mask(number: int) -> bool:
    """Return True if subject `number` has a mask. One in twelve has none."""
    return number % 12 != 7


def has_enhancement(number: int) -> bool:
    """Return True if subject `number` has enhancing tumour. One in twelve has none."""
    return number % 12 != 11


def get_site(number: int) -> str:
    """Return the site of subject `number`. Sites have no effect, as results should confirm."""
    return "ABC"[number % 3]


def list_extra_masks(directory: Path, settings: SyntheticSettings) -> dict[int, dict[str, str]]:
    """Return, by subject number, the paths of the second mask (`again`) and visits (`day<n>`)."""
    paths_by_number = {}
    for number in filter(has_mask, range(1, settings.subjects + settings.mask_only + 1)):
        visits = range(number <= settings.subjects, settings.visits + 1)
        names = ["again", *(f"day{visit * VISIT_DAYS}" for visit in visits)]
        paths_by_number[number] = {
            n: str(directory / "further" / f"{format_subject_name(number)}_{n}.nii.gz")
            for n in names
        }
    return paths_by_number


def list_dicom_files(directory: Path, number: int | str) -> dict[str, str]:
    """Return by role the paths of subject `number` in the synthetic DICOM export."""
    roles = (*CHANNELS, "mask")
    return {role: str(directory / "dicom" / str(number) / f"{role}.dcm") for role in roles}


def _use_dicom_files(scan: Scan, directory: Path, number: int) -> Scan:
    """Return `scan` with the DICOM files of subject `number`, whose segments have names."""
    values = {"enhancing": 4, "necrosis": 1, "oedema": 2}  # The second mask is still a NIfTI file.
    labels = {tissue: [value, SEGMENT_NAMES[value]] for tissue, value in values.items()}
    return replace(
        scan,
        files=list_dicom_files(directory, number),
        labels=LabelSettings.model_validate(labels | {"ignore": "*"}),
        scheme="the synthetic DICOM export",
    )


def add_extra_masks(scans: list[Scan], directory: Path, settings: SyntheticSettings) -> list[Scan]:
    """Return `scans` with sites, second masks, later visits and the mask-only patients added.

    The first visits of the first `settings.dicom` subjects are read from the DICOM export.
    """
    scans_by_number = {int(scan.subject.rpartition("_")[2]): scan for scan in scans}
    masks, all_scans = list_extra_masks(directory, settings), []
    for number in sorted({*scans_by_number, *masks}):
        mask_paths, name = masks.get(number, {}), format_subject_name(number)
        scan = scans_by_number.get(number) or replace(
            scans[0], subject=name, patient=name, files={"mask": mask_paths["day0"]}
        )
        scan = replace(scan, site=get_site(number), day=0)
        first_scan = replace(scan, mask_2=mask_paths.get("again", ""))
        is_dicom = number <= min(settings.dicom, settings.subjects)
        all_scans.append(
            _use_dicom_files(first_scan, directory, number) if is_dicom else first_scan
        )
        for day in (visit * VISIT_DAYS for visit in range(1, settings.visits + 1) if mask_paths):
            visit_scan = replace(
                scan, subject=f"{name}_day{day}", files={"mask": mask_paths[f"day{day}"]}
            )
            all_scans.append(replace(visit_scan, visit=day, day=day, follow_up=True))
    return all_scans


def list_synthetic_files(directory: Path, count: int) -> list[str]:
    """Return the paths of the survival table and `count` subjects' files, in the BraTS layout."""
    paths = [str(directory / "survival_info.csv")]
    for number in range(1, count + 1):
        name = format_subject_name(number)
        suffixes = (*CHANNELS, "seg") if has_mask(number) else CHANNELS
        paths += [str(directory / name / f"{name}_{suffix}.nii.gz") for suffix in suffixes]
    return paths
