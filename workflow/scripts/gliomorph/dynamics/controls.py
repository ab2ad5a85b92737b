"""Control exponents: alternative explanations of λ, and its agreement with encoded twins."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from torch import Tensor

from gliomorph.core.arrays import Array
from gliomorph.core.tables import concatenate_tables
from gliomorph.core.trajectory_stacks import get_initial_latents
from gliomorph.dynamics.ensemble import Ensemble, simulate_trajectories
from gliomorph.dynamics.field import draw_initial_parameters
from gliomorph.dynamics.scoring import score_states
from gliomorph.generators.frames import reorder_frames
from gliomorph.settings import Settings


def compute_twin_divergence(ensemble: Ensemble, twins: Array, span: float) -> dict[str, Array]:
    """Return each subject's twin divergence rate, as encoded and as the ODE predicts it.

    `twins` is (subjects, 2, 1 + twins, d): the region and its twins, in the first and last frame.
    `span` is the time between those frames.
    """
    first, last = ensemble.standardise_latents(twins).unbind(dim=1)
    simulated = simulate_trajectories(ensemble.build_field(), first.flatten(0, 1), span, 24)[
        :, :, -1
    ]

    def compute_log_distance(z: Tensor) -> Tensor:
        distance = (z[..., 1:, :] - z[..., :1, :]).norm(dim=-1).sum(dim=-1)
        return distance.where(distance > 0, np.nan).log()

    ends = {
        "measured": compute_log_distance(last),
        "predicted": compute_log_distance(simulated.unflatten(1, first.shape[:2])).mean(dim=0),
    }
    return {
        f"twins_{name}": ((end - compute_log_distance(first)) / span).numpy()
        for name, end in ends.items()
    }


def score_controls(
    ensemble: Ensemble,
    shuffled: Ensemble | None,
    stack: Mapping[str, Array],
    displaced: Mapping[str, Array],
    settings: Settings,
    paper: bool,
) -> pd.DataFrame:
    """Return λ for each subject and `control`.

    The displaced copies are always scored. A `shuffled` fit adds the untrained and shuffle-trained
    controls, and `paper` adds the shuffled start and the paper's estimator.
    """
    displaced_subjects = displaced["subject"].tolist()
    controls = {
        f"displaced_{copy}": (ensemble, latents, displaced_subjects, copy)
        for copy, latents in enumerate(displaced["latents"].swapaxes(0, 1), start=1)
    }
    subjects, latents = stack["subject"].tolist(), stack["latents"]
    if shuffled:
        random_parameters = draw_initial_parameters(
            *shuffled.parameters[0].shape, settings.seed, "untrained"
        )
        controls["untrained"] = (
            replace(ensemble, parameters=random_parameters),
            get_initial_latents(stack),
            subjects,
            0,
        )
        controls["shuffle_trained"] = shuffled, get_initial_latents(stack), subjects, 0
    if paper:
        starts = [
            reorder_frames("shuffle", z, s, settings.seed)[0]
            for z, s in zip(latents, subjects, strict=True)
        ]
        controls["shuffled_start"] = ensemble, np.stack(starts), subjects, 0
    tables = []
    for name, (fitted, first, ids, copy) in controls.items():
        # Each copy gets its own perturbation direction, as a new scan would. With one shared
        # direction, its noise would appear as a repeatable difference between subjects.
        copy_settings = settings.model_copy(update={"seed": settings.seed + copy})
        scores = score_states(fitted, first, ids, copy_settings, paper)
        tables.append(scores.filter(["subject", "lambda", "lambda_paper"]).assign(control=name))
    if "twins" in displaced:
        rates = compute_twin_divergence(ensemble, displaced["twins"], settings.ode.time_span)
        tables += [
            pd.DataFrame({"subject": displaced_subjects, "lambda": v, "control": k})
            for k, v in rates.items()
        ]
    return concatenate_tables(tables)
