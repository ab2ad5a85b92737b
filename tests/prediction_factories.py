"""Synthetic inputs of a prediction study."""

import numpy as np
import pandas as pd

from cohort_factories import create_cohort
from gliomorph.cohort.tissue import REGIONS
from gliomorph.settings import parse_settings
from gliomorph.statistics.prediction.predictors import build_predictor_table

IDH_TARGET = {"column": "IDH", "positive": "mutant"}


def create_inputs(patient_count, seed=0, **columns):
    """Return (subjects, regions). IDH and survival depend on age and on the core's sphericity."""
    rng, subjects = np.random.default_rng(seed + 1000), create_cohort(patient_count, seed)
    regions = subjects[["subject"]].merge(pd.DataFrame({"region": list(REGIONS)}), how="cross")
    regions = regions.assign(
        volume_ml=rng.lognormal(2, 1, len(regions)),
        df=rng.normal(2, 0.2, len(regions)),
        sphericity=rng.normal(0.6, 0.1, len(regions)),
    )
    sphericity = regions["sphericity"][regions["region"] == "core"].to_numpy()
    risk = (subjects["age"] - 60) / 15 - (sphericity - 0.6) / 0.05
    subjects = subjects.assign(
        clinical_IDH=np.where(rng.logistic(size=patient_count) > 1.5 * risk, "Mutant", "WT"),
        survival_days=subjects["survival_days"] / np.exp(0.7 * risk),
    )
    return subjects.assign(**columns), regions


def create_table(patient_count, seed=0, **columns):
    return build_predictor_table(*create_inputs(patient_count, seed, **columns), {})


def create_prediction_settings(combat=False, **targets):
    """Return settings for `targets`, with few folds so that tests are quick."""
    prediction = {"targets": targets, "folds": 3, "repeats": 1, "months": [12]}
    return parse_settings({"prediction": prediction, "statistics": {"combat": combat}})
