"""Synthetic patient tables with planted effects."""

import numpy as np
import pandas as pd
from scipy import stats

from gliomorph.core.measures import RANKED_MEASURES
from gliomorph.settings import Settings
from gliomorph.statistics.subjects import select_first_scans


def create_cohort(patient_count, seed=0, **columns):
    """Return `patient_count` patients whose measures and survival are all independent."""
    rng, names = np.random.default_rng(seed), [f"s{seed}_{i}" for i in range(patient_count)]
    random_columns = {
        "df": rng.normal(1.9, 0.2, patient_count),
        "lambda": rng.normal(0, 0.05, patient_count),
        "roughness": rng.random(patient_count),
        "volume_ml": rng.lognormal(2, 1, patient_count),
        "age": rng.normal(60, 10, patient_count),
        "resection": rng.choice(["GTR", "STR", "NA"], patient_count),
        "survival_days": rng.exponential(400, patient_count),
        "event": (rng.random(patient_count) < 0.85).astype(int),
    }
    other_measures = {
        name: rng.normal(0, 0.05, patient_count) for name in (*RANKED_MEASURES, "lambda_native")
    }
    constant_columns = {"subject": names, "patient": names, "status": "included", "visit": 1}
    constant_columns |= {"in_statistics": True, "in_subgroup": True, "lambda_direct_se": 0.001}
    empty_columns = dict.fromkeys(
        ["grade", "site", "survival_category", "note", "reason", "model_flags"]
    )
    return select_first_scans(
        pd.DataFrame(constant_columns | empty_columns | other_measures | random_columns | columns)
    )


def plant_survival_effect(table, values, log_hazard):
    """Scale survival times so that one SD of `values` adds `log_hazard`."""
    return table.assign(
        survival_days=table["survival_days"] / np.exp(log_hazard * stats.zscore(values))
    )


def index_result_rows(table, *index, estimator="averaged"):
    """Return the rows of group "all" and `estimator`, indexed by the `index` columns."""
    is_selected = table["estimator"].isin([estimator, "both"]) & (table["group"] == "all")
    return table[is_selected].set_index(list(index)).sort_index()


def create_statistics_settings(**statistics):
    return Settings().apply_overrides({"statistics": statistics})
