"""Which scans are prepared or segmented, and the files that replace theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gliomorph.cohort.scan import CHANNELS, MASK_ROLES, Scan
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.settings import Settings
from gliomorph.settings.inputs import LabelSettings

PREPARED_DIRECTORY = "results/prepared"
PREPARED_LABELS = {"necrosis": 1, "oedema": 2, "enhancing": 4}  # As in BraTS 2020.


@dataclass(frozen=True)
class PreparationPlan:
    """Each mapping is by file stem. All are empty for a study of segmented, aligned scans."""

    raw_scans: dict[str, Scan] = field(default_factory=dict)  # The inputs of `prepare_scan`.
    unsegmented_scans: dict[str, Scan] = field(default_factory=dict)  # Those of `segment_scan`.
    aligned_scans: dict[str, Scan] = field(default_factory=dict)  # Replace the study's scans.


def get_prepared_path(scan: Scan, name: str) -> str:
    return f"{PREPARED_DIRECTORY}/{scan.stem}/{name}.nii.gz"


def _describe_prepared_scan(scan: Scan) -> Scan:
    """Return the scan whose files `prepare_scan` writes for the raw `scan`."""
    files = {channel: get_prepared_path(scan, channel) for channel in CHANNELS}
    files["brain_mask"] = get_prepared_path(scan, "brain")
    labels = scan.labels
    if scan.has_mask:
        files["mask"] = get_prepared_path(scan, "mask")
        if tissues := scan.tissue_labels:
            values = {name: v for name, v in PREPARED_LABELS.items() if getattr(tissues, name)}
            labels = LabelSettings.model_validate(values)
    return replace(scan, files=files, labels=labels, volumes={}, problems=(), problem_paths=())


def _add_automatic_mask(scan: Scan, settings: Settings) -> Scan:
    if not (labels := settings.segmentation.labels or scan.labels):
        raise InputError(
            "The values that `segmentation.command` writes have no known meaning. Set "
            "`segmentation.labels`, such as {enhancing: 3, necrosis: 1, oedema: 2}."
        )
    files = scan.files | {"mask": get_prepared_path(scan, "mask")}
    scheme = "segmentation.labels" if settings.segmentation.labels else scan.scheme
    return replace(scan, files=files, labels=labels, scheme=scheme)


def _drop_images(scan: Scan, skipped_inputs: list[SkippedInput]) -> Scan:
    """Return the raw `scan` without its images, which are too few to prepare."""
    missing = ", ".join(channel for channel in CHANNELS if channel not in scan.files)
    reason = f"preparation needs four sequences, and {scan.subject} has no {missing}"
    images = (path for role, path in scan.files.items() if role not in MASK_ROLES)
    skipped_inputs += [SkippedInput("image", path, reason) for path in images]
    return replace(scan, files=scan.select_mask().files, volumes={})


def plan_preparation(
    scans: Sequence[Scan], settings: Settings, skipped_inputs: list[SkippedInput]
) -> tuple[list[Scan], PreparationPlan]:
    """Return `scans` with the paths of their automatic masks added, and the plan."""
    planned_scans, plan = [], PreparationPlan()
    for scan in scans:
        # The synthetic cohort's DICOM series are aligned already.
        is_raw = settings.raw or (settings.data is not None and scan.has_dicom_images)
        aligned = scan
        if is_raw and scan.has_images:
            plan.raw_scans[scan.stem] = scan.strip_metadata()
            aligned = plan.aligned_scans[scan.stem] = _describe_prepared_scan(scan)
        elif is_raw and scan.has_mask and len(scan.files.keys() - MASK_ROLES) > 1:
            scan = _drop_images(scan, skipped_inputs)
        if settings.segmentation.command and scan.has_images and not scan.has_mask:
            plan.unsegmented_scans[scan.stem] = replace(aligned.strip_metadata(), labels=None)
            plan.aligned_scans[scan.stem] = _add_automatic_mask(aligned, settings)
            scan = _add_automatic_mask(scan, settings)
        planned_scans.append(scan)
    return planned_scans, plan
