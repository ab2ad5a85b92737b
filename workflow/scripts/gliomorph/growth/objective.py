"""The mismatch between a growth model and a scan's two contours, and its minimisation."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from gliomorph.core.arrays import Array
from gliomorph.growth.domain import Domain
from gliomorph.growth.model import CORE_DENSITY, SEED_SIGMA_MM, WHOLE_DENSITY, GrowthModel
from gliomorph.growth.solver import AdjointSolver, count_steps

MIN_LENGTH_MM, MAX_LENGTH_MM = 0.5, 20.0
MAX_STORED_CELLS = 1e8  # Of all steps of one solve, at 4 bytes each.
CONTOUR_WEIGHTS = {CORE_DENSITY: 0.4, WHOLE_DENSITY: 0.6}
CONTOUR_WIDTH = 0.03  # Of the sigmoid that replaces a density threshold.
# The optimiser's units: a step of 1 in any parameter changes the loss by a similar amount.
LENGTH_UNIT, DURATION_UNIT, POSITION_UNIT_MM, WEIGHT_UNIT = 0.3, 0.06, 5.0, 1.5
# At a fixed tumour size, the duration is roughly proportional to this power of the length.
DURATION_EXPONENT = -0.4


class ContourObjective:
    """The loss is 1 minus the weighted soft Dice coefficient of the core and the whole tumour."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.solver = domain, AdjointSolver(domain.medium)
        tumour = domain.tumour
        self.targets = {
            CORE_DENSITY: domain.average_voxels(tumour.core[domain.box]),
            WHOLE_DENSITY: domain.average_voxels(tumour.whole[domain.box]),
        }

    def compute_loss(self, density: Array) -> tuple[float, Array]:
        """Return the loss and its gradient with respect to `density`."""
        loss, gradient = 0.0, np.zeros_like(density)
        for threshold, target in self.targets.items():
            tangent = np.tanh((density - threshold) / (2 * CONTOUR_WIDTH))
            predicted = self.domain.tissue_fraction * (1 + tangent) / 2
            norm = float(np.vdot(predicted, predicted) + np.vdot(target, target))
            dice = 2 * float(np.vdot(predicted, target)) / norm
            loss += (1 - dice) * CONTOUR_WEIGHTS[threshold]
            gradient += (
                (dice * predicted - target)
                * predicted
                * (1 - tangent)
                * (CONTOUR_WEIGHTS[threshold] / norm)
            )
        return loss, gradient / CONTOUR_WIDTH

    def evaluate_parameters(self, parameters: Array) -> tuple[float, Array]:
        """Return the loss and its gradient for `parameters`, in the units of `encode_model`."""
        model, domain = decode_model(parameters), self.domain
        initial = model.compute_initial_density(domain)
        density = self.solver.solve_density(initial, model.length_mm, model.duration)
        loss, density_gradient = self.compute_loss(density)
        adjoint, length_gradient, duration_gradient = self.solver.compute_gradients(
            density_gradient
        )
        adjoint = adjoint * (domain.diffusivity > 0)
        x, y, z = model.compute_seed_profiles(domain)
        over_z, over_x = np.tensordot(z, adjoint, (1, 2)), np.tensordot(x, adjoint, (1, 0))
        marginals = [  # Of adjoint × seed, as (seeds, cells) for each axis.
            np.einsum("kxy,kx,ky->kx", over_z, x, y),
            np.einsum("kxy,kx,ky->ky", over_z, x, y),
            np.einsum("kyz,ky,kz->kz", over_x, y, z),
        ]
        weights, totals = model.seed_weights, marginals[0].sum(axis=1)
        moments = np.transpose([marginals[a] @ domain.axes[a] for a in range(3)])
        moments -= totals[:, None] * model.seed_positions
        return loss, np.r_[
            (length_gradient + DURATION_EXPONENT * duration_gradient) * LENGTH_UNIT,
            duration_gradient * DURATION_UNIT,
            np.ravel(weights[:, None] * moments) * POSITION_UNIT_MM / SEED_SIGMA_MM**2,
            weights * (totals - weights @ totals) * WEIGHT_UNIT,
        ]

    def optimise_model(self, model: GrowthModel, max_solves: int) -> tuple[float, GrowthModel]:
        """Return the loss and the model after L-BFGS from `model`."""
        start = encode_model(model)
        # The bounds on length and duration also bound the step count, and with it the memory.
        step_count = count_steps(model.length_mm, self.domain.spacing_mm, model.duration)
        headroom = np.sqrt(MAX_STORED_CELLS / (step_count * self.domain.diffusivity.size))
        factors = np.array([0.4, np.clip(headroom, 1, 1.7)])
        lengths = np.clip(model.length_mm * factors, MIN_LENGTH_MM, MAX_LENGTH_MM)
        lower, upper = start - 8, start + 8
        lower[0], upper[0] = np.log(lengths) / LENGTH_UNIT
        result = minimize(
            # The factor makes the first step, which has no curvature estimate, of order 1.
            lambda parameters: tuple(20 * value for value in self.evaluate_parameters(parameters)),
            start,
            method="L-BFGS-B",
            jac=True,
            bounds=np.c_[lower, upper],
            options={"maxfun": max_solves, "maxls": 5, "ftol": 5e-4},
        )
        return float(result.fun) / 20, decode_model(result.x)


def encode_model(model: GrowthModel) -> Array:
    log_length = np.log(model.length_mm)
    return np.r_[
        log_length / LENGTH_UNIT,
        (np.log(model.duration) - DURATION_EXPONENT * log_length) / DURATION_UNIT,
        model.seed_positions.ravel() / POSITION_UNIT_MM,
        np.log(model.seed_weights) / WEIGHT_UNIT,
    ]


def decode_model(parameters: Array) -> GrowthModel:
    log_length, seed_count = parameters[0] * LENGTH_UNIT, (len(parameters) - 2) // 4
    return GrowthModel(
        float(np.exp(log_length)),
        float(np.exp(parameters[1] * DURATION_UNIT + DURATION_EXPONENT * log_length)),
        parameters[2:-seed_count].reshape(-1, 3) * POSITION_UNIT_MM,
        softmax(parameters[-seed_count:] * WEIGHT_UNIT),
    )
