"""The inclusion status and flags of each scan, and the rejection of invalid cohorts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.core.errors import InputError
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.settings.shape import TumourSettings

MEASURED_STATUSES = ("included", "mask_only")


def get_scan_status(check: ScanCheckResult, settings: TumourSettings) -> tuple[str, str]:
    """Return the status (such as "included" or "too_small") and its reason, for `check`."""
    if check.problem:
        return "invalid", check.problem
    if not check.volumes_ml:
        return "no_mask", "no mask: the scan can only train the autoencoder"
    volume = check.volumes_ml[settings.region]
    if volume == 0:
        return "empty_region", f"the mask has no {settings.region} region"
    if volume < settings.min_volume_ml - 1e-9:
        limit = settings.min_volume_ml
        return "too_small", f"the {settings.region} region has {volume:.3g} ml, under {limit:g}"
    if settings.region in check.vanishing:
        return "too_small", f"the {settings.region} region vanishes at `preprocess.spacing_mm`"
    if not check.has_images:
        return "mask_only", f"no {', '.join(check.missing or ['images'])}: shape measures only"
    return "included", ""


def collect_scan_flags(
    checks: Sequence[ScanCheckResult], cavity_subjects: Collection[str] = ()
) -> dict[str, list[Flag]]:
    """Return each subject's flags: those in its check, and one if another has the same mask.

    `cavity_subjects` are the scans whose necrosis label includes the resection cavity.
    """
    subjects_by_fingerprint = defaultdict(list)
    for check in checks:
        subjects_by_fingerprint[check.fingerprint].append(check.subject)
    flags_by_subject = {check.subject: list(check.flags) for check in checks}
    for subjects in (
        group
        for fingerprint, group in subjects_by_fingerprint.items()
        if fingerprint and len(group) > 1
    ):
        for subject in subjects:
            duplicate = next(other for other in subjects if other != subject)
            text = f"the mask is identical to that of {duplicate}"
            flags_by_subject[subject].append(Flag(FlagKind.DUPLICATE_MASK, text))
    for check in checks:
        if check.subject in cavity_subjects and check.volumes_ml.get("necrosis"):
            text = "necrosis, core and whole include the resection cavity"
            flags_by_subject[check.subject].append(Flag(FlagKind.CAVITY_IN_NECROSIS, text))
    return flags_by_subject


def reject_invalid_scans(checks: Iterable[ScanCheckResult], noun: str = "scans") -> None:
    """Raise InputError that lists every problem in `checks`. `noun` names what was checked."""
    if problems := [f"{c.subject}: {c.problem_with_paths}" for c in checks if c.problem]:
        heading = f"Invalid {noun}: {len(problems)}. Fix them, or set `on_invalid=exclude`."
        raise InputError("\n  ".join([heading, *problems]))


def validate_cohort(checks: Sequence[ScanCheckResult], on_invalid: str) -> None:
    """Raise InputError if any scan is invalid and `on_invalid` is "stop", or if all are invalid."""
    if on_invalid == "stop":
        reject_invalid_scans(checks)
    elif checks and all(check.problem for check in checks):
        problems = (f"{check.subject}: {check.problem_with_paths}" for check in checks)
        raise InputError("\n  ".join(["Every scan is invalid.", *problems]))
