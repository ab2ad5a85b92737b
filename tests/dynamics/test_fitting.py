"""The penalty and the training set of an ODE fit."""

import numpy as np
import pandas as pd
import pytest
import torch

from gliomorph.dynamics import prediction_error
from gliomorph.dynamics.fitting import compute_penalty, select_training_set
from gliomorph.dynamics.prediction_error import compute_holdout_errors
from gliomorph.settings import Settings


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("contraction", [0, 0, 0.5, 2, 4.5]), ("squared_trace", [4.5, 2, 0.5, 0, 0.5])],
)
def test_compute_penalty_known_traces_equal_closed_form(kind, expected):
    changes = {"penalty": kind, "contraction_margin": 2, "penalty_weight": 0.5}
    traces = torch.tensor([-3.0, -2, -1, 0, 1])[:, None]
    assert (
        compute_penalty(traces, Settings().apply_overrides({"ode": changes}).ode).tolist()
        == expected
    )


def test_holdout_fit_and_its_evaluation_use_disjoint_patients(monkeypatch):
    subjects, settings = np.arange(16).astype(str), Settings()
    patients = {subject: f"P{int(subject) % 8}" for subject in subjects}
    stack = {"subject": subjects, "latents": np.arange(16.0).repeat(6).reshape(16, 3, 2)}
    trajectories, scaler_input = select_training_set(stack, stack, settings, False, patients)
    monkeypatch.setattr(
        prediction_error,
        "compute_trajectory_errors",
        lambda fit, trained_on, latent_sets, names, span: pd.DataFrame({"subject": names}),
    )
    evaluated = set(compute_holdout_errors(None, stack, patients, settings)["subject"].astype(int))
    assert len(evaluated) == 4
    assert set(trajectories[:, 0, 0]) == set(scaler_input[:, 0, 0]) == set(range(16)) - evaluated
