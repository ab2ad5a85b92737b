"""Cross-validated Neural ODEs of the generator `growth`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.errors import InputError
from gliomorph.dynamics.fitting import fit_ensemble
from gliomorph.dynamics.prediction_error import compute_trajectory_errors
from gliomorph.dynamics.scoring import score_states
from gliomorph.settings import Settings

FOLD_COUNT = 4


def cross_validate_generator(
    stack: Mapping[str, Array], patients: Mapping[str, str], settings: Settings
) -> pd.DataFrame:
    """Return each scan's errors and λ under an ensemble that was fitted without its patient.

    `patients` maps subject to patient.
    """
    subjects = stack["subject"]
    patient_ids = np.array([patients[subject] for subject in subjects])
    if len(unique_ids := np.unique(patient_ids)) < FOLD_COUNT:
        raise InputError(
            f"The generator `growth` needs {FOLD_COUNT} patients with images and a growth model, "
            f"and there are {len(unique_ids)}. See results/tables/growth_model.tsv."
        )
    order, tables = create_rng(settings.seed, "growth folds").permutation(unique_ids), []
    for fold in range(FOLD_COUNT):
        is_held_out = np.isin(patient_ids, order[fold::FOLD_COUNT])
        training, held_out = (
            np.concatenate(stack["copies"][~is_held_out]),
            stack["copies"][is_held_out],
        )
        ensemble, _ = fit_ensemble(training, training, settings.ode, settings.seed, "growth")
        names, latent_sets = subjects[is_held_out], {"growth": held_out[:, 0]}
        errors = compute_trajectory_errors(
            ensemble, training, latent_sets, names, settings.ode.time_span
        )
        scores = score_states(ensemble, held_out[:, :, 0], names.tolist(), settings, paper=False)
        columns = {name: stack[name][is_held_out] for name in ("twin_divergence", "volume_ml")}
        columns |= {"lambda": scores["lambda"].to_numpy(), "patient": patient_ids[is_held_out]}
        tables.append(errors.drop(columns="evaluated_on").assign(fold=fold, **columns))
    return pd.concat(tables).sort_values("subject")
