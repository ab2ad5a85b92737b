"""The quality-control table of the prepared scans."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.scan import CHANNELS
from gliomorph.core.flags import FlagKind, serialise_flags

COLUMNS = [
    *("subject", "status", "reason", "brain_method", "brain_ml", "atlas_dice"),
    *(
        f"{channel}_{metric}"
        for metric in ("edge_agreement", "motion_mm", "coverage", "slice_mm")
        for channel in CHANNELS
    ),
    *("native_sequence", "mask_contrast", "mask_in_brain", "mask_volume_change"),
    *("flags", "flag_kinds"),
]
FLAG_KINDS = (FlagKind.PREPARATION, FlagKind.THICK_SLICES, FlagKind.AUTOMATIC_MASK)


def tabulate_preparation(
    rows: Iterable[Mapping[str, Any]], checks: Iterable[ScanCheckResult]
) -> pd.DataFrame:
    """Return the metrics in `rows`, with each subject's status and flags from `checks`."""
    check_by_subject, records = {check.subject: check for check in checks}, []
    for row in rows:
        check = check_by_subject[row["subject"]]
        flags = serialise_flags(flag for flag in check.flags if flag.kind in FLAG_KINDS)
        status = "invalid" if check.problem else "prepared"
        records.append({**row, "status": status, "reason": check.problem, **flags})
    return pd.DataFrame(records, columns=COLUMNS)
