"""A Neural ODE over real time, on the logarithms of region volumes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torchdiffeq import odeint

from gliomorph.core.arrays import Array, create_rng
from gliomorph.dynamics.field import VectorField, draw_initial_parameters

HIDDEN_SIZE = 16
EPOCHS = 120
MAX_FULL_BATCH = 512  # Up to this many intervals, every training step uses all of them.
BATCH_SIZE = 128  # Intervals per step beyond that, so training time and memory stay constant.
ADAM_OPTIONS: dict[str, Any] = {
    "lr": 0.01,
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}
WEIGHT_PENALTY = 2.0  # On the squared weights, against the sum of the intervals' errors.
RK4_STEPS = 3  # Of RK4. They are fixed, so that one patient's forecast cannot affect another's.
TIME_SCALE_DAYS = 90.0


def integrate_volumes(
    field: VectorField, start: Tensor, context: Tensor, days: Tensor, steps: int
) -> Tensor:
    """Return z at `days`, where dz/dt = f(z, context, u) / (t + 90 days).

    Here u = log(1 + t / 90 days). Each row is solved in u, scaled to end at 1, so that a week and
    three years share the same RK4 `steps`.
    """
    span = torch.log1p(days / TIME_SCALE_DAYS)[None, :, None].expand(field.members, -1, -1)
    member_context = context.expand(field.members, -1, -1)

    def compute_derivative(fraction: Tensor, z: Tensor) -> Tensor:
        return span * field(torch.cat([z / 2 - 1, member_context, fraction * span], dim=-1))

    grid = torch.linspace(0, 1, steps + 1)
    return odeint(compute_derivative, start.expand(field.members, -1, -1), grid, method="rk4")[-1]


def predict_volumes(
    start: Array, context: Array, days: Array, end: Array, train_mask: Array, seed: int
) -> Array:
    """Fit one member per row of `train_mask`, and return its forecasts (members, rows, regions).

    `start` and `end` are log volumes (rows, regions), `days` apart; NaN in `end` is not fitted.
    `train_mask` (members, rows) selects each member's training rows. Members are independent.
    """
    z, context_tensor, time, target = (
        torch.tensor(np.nan_to_num(values), dtype=torch.float32)
        for values in (start, context, days, end)
    )
    weight = torch.from_numpy(train_mask[:, :, None] & np.isfinite(end)).float()
    regions = z.shape[1]
    parameters = draw_initial_parameters(
        len(train_mask), regions + context_tensor.shape[1] + 1, HIDDEN_SIZE, seed, "forecast"
    )
    # From f = 0, the fit starts as the last value and leaves it only on evidence.
    parameters[-2:] = [torch.zeros_like(p[..., :regions]) for p in parameters[-2:]]
    parameters = [p.requires_grad_() for p in parameters]
    # Functional Adam: `torch.optim.Adam` imports torch._dynamo, which takes longer than this fit.
    means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
    step_counts = [torch.zeros(()) for _ in parameters]
    train_rows = weight.any(dim=2).any(dim=0).nonzero()[:, 0]
    batch_size = len(train_rows) if len(train_rows) <= MAX_FULL_BATCH else BATCH_SIZE
    rng = create_rng(seed, "forecast", "batches")
    weight *= len(train_rows) / batch_size  # Keeps the balance of the errors and `WEIGHT_PENALTY`.
    for _ in range(EPOCHS):
        rows = train_rows[np.sort(rng.choice(len(train_rows), batch_size, replace=False))]
        ends = integrate_volumes(
            VectorField(parameters), z[rows], context_tensor[rows], time[rows], RK4_STEPS
        )
        errors = torch.nn.functional.smooth_l1_loss(
            ends, target[rows].expand_as(ends), reduction="none", beta=0.05
        )
        squared_norm = sum(weights.square().sum() for weights in parameters[::2])
        loss = (errors * weight[:, rows]).sum() + WEIGHT_PENALTY * squared_norm
        gradients = list(torch.autograd.grad(loss, parameters))
        with torch.no_grad():
            adam(parameters, gradients, means, squares, [], step_counts, **ADAM_OPTIONS)
    with torch.no_grad():
        batches = zip(
            *(values.split(MAX_FULL_BATCH) for values in (z, context_tensor, time)), strict=True
        )
        ends = torch.cat(
            [
                integrate_volumes(VectorField(parameters), batch[0], batch[1], batch[2], RK4_STEPS)
                for batch in batches
            ],
            dim=1,
        )
    return ends.clamp(min=0).double().numpy()
