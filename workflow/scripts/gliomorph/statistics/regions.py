"""The tables of shape measures: a row per subject and region, and a row per subject."""

import pandas as pd

from gliomorph.cohort.checks.scan_status import MEASURED_STATUSES
from gliomorph.cohort.tissue import REGIONS, TISSUES
from gliomorph.core.flags import Flag, FlagKind, append_flags
from gliomorph.settings import Settings
from gliomorph.shape.specks import list_speck_flags
from gliomorph.statistics.regimes import classify_regimes

VALID_STATUSES = (*MEASURED_STATUSES, "empty_region", "too_small")
STATUS_COLUMNS = ["status", "reason", "flags", "flag_kinds"]
# A tissue that is absent from this many masks, and present in none, counts as not segmented.
# Gliomas often lack enhancement or necrosis, so those need more masks.
MIN_MASKS_FOR_ABSENCE = {"oedema": 2, "enhancing": 10, "necrosis": 10}


def select_measured_subjects(table: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` whose subject's main region is measured, in `cohort`'s order."""
    return cohort.loc[cohort["status"].isin(MEASURED_STATUSES), ["subject"]].merge(
        table, on="subject"
    )


def find_unsegmented_regions(regions: pd.DataFrame) -> dict[str, str]:
    """Return a reason for each region that includes a labelled tissue which no mask contains."""
    reasons: dict[str, str] = {}
    for tissue, bit in TISSUES.items():
        volumes = regions.loc[regions["region"] == tissue, "volume_ml"].dropna()
        if len(volumes) >= MIN_MASKS_FOR_ABSENCE[tissue] and not volumes.any():
            reason = (
                f"none of the {len(volumes)} masks has {tissue}, so it seems not to be outlined"
            )
            reasons |= {str(region): reason for region, bits in REGIONS.items() if bits & bit}
    return reasons


def build_region_table(
    cohort: pd.DataFrame, measured: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """Return a row per subject and region. `tumour.region` takes its status from `cohort`."""
    measured = measured[
        measured["subject"].isin(cohort["subject"][cohort["status"].isin(VALID_STATUSES)])
    ]
    value_columns = [
        str(name) for name in measured if name not in ("subject", "region", *STATUS_COLUMNS)
    ]
    rows = cohort[["subject", *STATUS_COLUMNS]].merge(
        pd.DataFrame({"region": [*REGIONS]}), how="cross"
    )
    table = rows[["subject", "region"]].merge(measured, how="left", on=["subject", "region"])
    table = table.assign(flags=rows["flags"], flag_kinds=rows["flag_kinds"])
    table = table.astype(dict.fromkeys(STATUS_COLUMNS, object))

    is_region_measured, is_subject_measured = (
        table["status"].isin(MEASURED_STATUSES),
        rows["status"].isin(MEASURED_STATUSES),
    )
    uses_cohort_status = table["status"].isna() | is_region_measured & is_subject_measured
    table.loc[uses_cohort_status, STATUS_COLUMNS] = rows.loc[uses_cohort_status, STATUS_COLUMNS]
    table.loc[is_region_measured & ~is_subject_measured, ["status", "reason"]] = (
        "mask_only",
        "shape measures only",
    )

    for region, reason in find_unsegmented_regions(measured).items():
        is_unavailable = (table["region"] == region) & table["volume_ml"].notna()
        if region == settings.tumour.region:  # Keep the main region, with a flag.
            flag = Flag(FlagKind.TISSUE_NOT_SEGMENTED, reason)
            table = append_flags(
                table,
                ([flag] if flagged else [] for flagged in is_unavailable & is_region_measured),
            )
            is_unavailable &= ~is_region_measured
        table[value_columns] = table[value_columns].mask(is_unavailable)
        table.loc[is_unavailable, ["status", "reason"]] = "unavailable", reason

    table = append_flags(table, map(list_speck_flags, table.to_dict("records")))
    regimes = classify_regimes(table["lambda_direct"], settings.lyapunov.band)
    table.insert([*table].index("lambda_direct") + 1, "regime_direct", regimes)
    return table


def build_shape_table(regions: pd.DataFrame, cohort: pd.DataFrame, region: str) -> pd.DataFrame:
    """Return each subject's row of `region`. Its volume is missing if the region is empty."""
    table = regions[regions["region"] == region].reset_index(drop=True)
    volumes = table["volume_ml"].where(table["volume_ml"] > 0)
    return table.assign(volume_ml=volumes, status=cohort["status"], reason=cohort["reason"])
