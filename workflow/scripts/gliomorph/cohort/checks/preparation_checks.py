"""The check of a scan whose files were written by preparation or segmentation."""

from collections.abc import Sequence
from dataclasses import replace

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.checks.scan_loading import check_scan
from gliomorph.cohort.scan import Scan


def check_scan_with_upstream(
    scan: Scan, upstream: Sequence[ScanCheckResult], spacing_mm: float
) -> ScanCheckResult:
    """Return `check_scan(scan, spacing_mm)`, merged with the results of the jobs that made `scan`.

    An upstream problem is returned as it is, since the files are then placeholders. Upstream
    volumes take precedence: they are those of the user's mask, on which shape is measured.
    """
    if failed := next((result for result in upstream if result.problem), None):
        return failed
    if (check := check_scan(scan, spacing_mm)).problem:
        return check
    for result in upstream:
        check = replace(check, flags=list(dict.fromkeys([*result.flags, *check.flags])))
        if result.volumes_ml:
            vanishing = list(dict.fromkeys([*result.vanishing, *check.vanishing]))
            check = replace(
                check,
                volumes_ml=result.volumes_ml,
                vanishing=vanishing,
                fingerprint=result.fingerprint,
            )
    return check
