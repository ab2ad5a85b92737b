"""Section 2.5: how well a fit predicts trajectories, beside two predictions that need no fit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array
from gliomorph.core.trajectory_stacks import select_held_out, shuffle_after_first
from gliomorph.dynamics.ensemble import Ensemble, simulate_trajectories
from gliomorph.settings import Settings

CHUNK_SIZE = 512


def compute_trajectory_errors(
    ensemble: Ensemble,
    trained_on: Array,
    latent_sets: Mapping[str, Array],
    subjects: Array,
    span: float,
) -> pd.DataFrame:
    """Return the prediction errors of each subject in each of `latent_sets`.

    `mse` is the members' mean. `mse_stay` predicts no change from frame 0, and `mse_drift` the mean
    displacement of the trajectories `trained_on`.
    """
    training = ensemble.standardise_latents(trained_on)
    drift = (training - training[:, :1]).mean(dim=0)
    tables = []
    for name, latents in latent_sets.items():
        observed = ensemble.standardise_latents(latents)
        errors = [
            (simulate_trajectories(ensemble.build_field(), z[:, 0], span, len(drift)) - z)
            .square()
            .mean(dim=(0, 2, 3))
            for z in observed.split(CHUNK_SIZE)
        ]
        displacement = observed - observed[:, :1]
        columns = {
            "subject": subjects,
            "evaluated_on": name,
            "mse": np.concatenate([error.numpy() for error in errors]),
            "mse_stay": displacement.square().mean(dim=(1, 2)).numpy(),
            "mse_drift": (displacement - drift).square().mean(dim=(1, 2)).numpy(),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def compute_cross_generator_errors(
    fits: Mapping[str, Ensemble], stacks: Mapping[str, Mapping[str, Array]], settings: Settings
) -> pd.DataFrame:
    """Return the errors of each fit on every generator, and on fitted ones with shuffled frames."""
    subjects, span = stacks["morph"]["subject"], settings.ode.time_span
    latent_sets = {name: stack["latents"] for name, stack in stacks.items()}
    for name in fits:
        latent_sets[f"{name}_reordered"] = shuffle_after_first(
            latent_sets[name], subjects.tolist(), settings.seed
        )
    return pd.concat(
        compute_trajectory_errors(fit, latent_sets[name], latent_sets, subjects, span).assign(
            trained_on=name
        )
        for name, fit in fits.items()
    )


def compute_holdout_errors(
    fit: Ensemble, stack: Mapping[str, Array], patients: Mapping[str, str], settings: Settings
) -> pd.DataFrame:
    """Return the errors of `fit` on the held-out patients. A cohort of one patient has none."""
    subjects, latents = stack["subject"], stack["latents"]
    holdout_mask = select_held_out(
        [patients[s] for s in subjects], settings.reliability.holdout, settings.seed
    )
    if not holdout_mask.any():
        return pd.DataFrame(columns=["subject", "mse", "mse_stay", "mse_drift"])
    latent_sets, span = {"steady": latents[holdout_mask]}, settings.ode.time_span
    return compute_trajectory_errors(
        fit, latents[~holdout_mask], latent_sets, subjects[holdout_mask], span
    ).assign(trained_on="holdout")
