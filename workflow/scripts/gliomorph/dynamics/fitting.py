"""Section 2.5: fitting the Neural ODE."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
import torch._dynamo  # Optimisers would import it later, once in every forked job.
from torch import Tensor

from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.errors import InputError
from gliomorph.core.trajectory_stacks import select_held_out, shuffle_after_first
from gliomorph.dynamics.ensemble import Ensemble, fit_scaler_and_pca
from gliomorph.dynamics.field import VectorField, draw_initial_parameters
from gliomorph.dynamics.kernels.dopri5 import integrate_with_vjp
from gliomorph.dynamics.kernels.field_vjp import FieldWithVjp
from gliomorph.settings import Settings
from gliomorph.settings.model import OdeSettings

log = logging.getLogger(__name__)
CHUNK_SIZE = 512  # Subjects integrated at a time. Their gradients are summed, which bounds memory.
PENALTY_POINTS = 256  # The penalty is a mean over observed states; each epoch samples this many.


def compute_penalty(divergence: Tensor, settings: OdeSettings) -> Tensor:
    """Return each member's weighted penalty on `divergence` (members, points).

    It is the mean of Tr(J)², as in the paper, or of max(Tr J + margin, 0)² for "contraction".
    """
    if settings.penalty == "contraction":
        divergence = torch.relu(divergence + settings.contraction_margin)
    return settings.penalty_weight * divergence.square().mean(dim=-1)


def select_training_set(
    stack: Mapping[str, Array],
    reference: Mapping[str, Array],
    settings: Settings,
    shuffled: bool,
    patients: Mapping[str, str] | None,
) -> tuple[Array, Array]:
    """Return the trajectories of `stack` to fit, and those of `reference` that set the scaler.

    Mirror copies count as trajectories. `shuffled` permutes all frames but the first. With
    `patients`, a map from subject to patient, the held-out patients are dropped.
    """
    if not (subjects := stack["subject"].tolist()):
        raise InputError(
            "No scan has both images and a region to analyse: results/cohort.tsv says why."
        )
    train_mask = np.ones(len(subjects), bool)
    if patients:
        train_mask = ~select_held_out(
            [patients[s] for s in subjects], settings.reliability.holdout, settings.seed
        )
    copies, scaler = (
        s.get("copies", s["latents"][:, None])[train_mask] for s in (stack, reference)
    )
    latents = np.concatenate(copies)
    if shuffled:
        latents = shuffle_after_first(
            latents, np.repeat(subjects, copies.shape[1]).tolist(), settings.seed
        )
    return latents, np.concatenate(scaler)


def build_loss_table(errors: Array) -> pd.DataFrame:
    """Return each epoch's mean, lowest and highest value of `errors` (epochs, members)."""
    curves = {
        "error": errors.mean(axis=1),
        "lowest": errors.min(axis=1),
        "highest": errors.max(axis=1),
    }
    return pd.DataFrame({"epoch": np.arange(len(errors)) + 1} | curves)


@torch.inference_mode()
def _add_gradient(
    field: FieldWithVjp, observed: Tensor, times: Tensor, settings: OdeSettings, atol: float
) -> Tensor:
    """Add the gradient of the trajectory error to the parameters of `field`.

    Returns that error: each member's mean squared error on `observed` (frames, subjects, d).
    """
    squared_errors = torch.zeros(settings.members)
    for chunk in observed[:, None].tensor_split(-(-observed.shape[1] // CHUNK_SIZE), dim=2):
        start = chunk[0].expand(settings.members, -1, -1)
        predicted, backward = integrate_with_vjp(field, start, times, settings.tolerance, atol)
        residual = predicted.sub_(chunk)
        squared_errors += torch.linalg.vector_norm(residual, dim=(2, 3)).square().sum(dim=0)
        backward(residual.mul_(2 / observed.numel()))
    return squared_errors / observed.numel()


def fit_ensemble(
    latents: Array, reference: Array, settings: OdeSettings, *key: object
) -> tuple[Ensemble, Array]:
    """Fit all members to `latents` (subjects, frames, d), scaled as `reference` is.

    `key` seeds the fit. Also returns each epoch's trajectory error (epochs, members). Members
    share the solver's steps and nothing else: the losses are summed, and Adam acts per weight.
    """
    key = (*key, settings.seed)
    _, frames, size = latents.shape
    parameters = draw_initial_parameters(settings.members, size, settings.hidden, *key)
    # Starting from f = 0 keeps the random first Jacobian out of λ, and ends in a better fit.
    for output_layer in parameters[-2:]:
        output_layer.zero_()
    ensemble = Ensemble(parameters, *fit_scaler_and_pca(reference, settings.scaling))
    observed = ensemble.standardise_latents(latents).float().transpose(0, 1).contiguous()
    states = observed.view(-1, size)
    times = torch.linspace(0, settings.time_span, frames)
    atol = settings.tolerance * (float(states.var(dim=0).mean().sqrt()) or 1.0)
    optimiser = torch.optim.Adam(
        [parameter.requires_grad_() for parameter in parameters], settings.learning_rate, fused=True
    )
    rng, field, errors = create_rng(*key, "penalty"), FieldWithVjp(parameters), []
    for epoch in range(1, settings.epochs + 1):
        optimiser.zero_grad(set_to_none=False)
        sample = states[rng.integers(len(states), size=(settings.members, PENALTY_POINTS))]
        compute_penalty(
            VectorField(parameters).compute_divergence(sample), settings
        ).sum().backward()
        errors.append(_add_gradient(field, observed, times, settings, atol))
        optimiser.step()
        if not all(parameter.isfinite().all() for parameter in parameters):
            raise InputError(
                f"Neural ODE training diverged at epoch {epoch}. "
                f"Lower `ode.learning_rate` (currently {settings.learning_rate:g})."
            )
        if epoch % 100 == 0:
            log.info("epoch %d/%d, error %.4f", epoch, settings.epochs, errors[-1].mean())
    for parameter in parameters:
        parameter.requires_grad_(False)
    return ensemble, torch.stack(errors).numpy()
