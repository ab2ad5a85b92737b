"""The agreement of λ between runs that differ only in `ode.seed`, and the coverage of `lambda_se`.

Usage: python -m benchmarks.repeatability LATENTS.npz [SEEDS]

Subjects share their fits and so their errors. With more than two seeds, it averages over all pairs.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import stats

from gliomorph.core.files import read_arrays
from gliomorph.core.malloc_tuning import tune_child_allocators
from gliomorph.core.torch_device import initialise_torch
from gliomorph.dynamics.fitting import fit_ensemble
from gliomorph.dynamics.scoring import score_states
from gliomorph.settings import Settings


def fit_and_score(path: str, seed: int) -> pd.DataFrame:
    """Fit an ensemble to the latents in `path` with `ode.seed = seed`, and return its scores."""
    initialise_torch()
    latents, settings = (
        read_arrays(path)["latents"],
        Settings().apply_overrides({"ode": {"seed": seed}}),
    )
    ensemble, _ = fit_ensemble(latents, latents, settings.ode, settings.seed, "morph")
    return score_states(ensemble, latents[:, 0], list(map(str, range(len(latents)))), settings)


def compare_scores(a: pd.DataFrame, b: pd.DataFrame) -> dict[str, float]:
    """Return the correlations of two score tables, and the coverage of their intervals.

    Both runs are uncertain, so the interval is that of their difference.
    """
    errors = (a["lambda"] - b["lambda"]).abs() / np.hypot(a["lambda_se"], b["lambda_se"])
    limits = {level: stats.t.ppf(0.5 + level / 200, 2 * a["members"] - 2) for level in (68, 95)}
    return {
        "r": a["lambda"].corr(b["lambda"]),
        "r_paper_same_direction": a["lambda_paper"].corr(b["lambda_paper"]),
        "r_paper_new_direction": a["lambda_paper"].corr(b["lambda_paper_redrawn"]),
        **{f"coverage_{level}": (errors <= limit).mean() for level, limit in limits.items()},
    }


if __name__ == "__main__":
    tune_child_allocators()
    seeds = range(int(sys.argv[2]) if sys.argv[2:] else 2)
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        pairs = combinations(pool.map(partial(fit_and_score, sys.argv[1]), seeds), 2)
        print(pd.DataFrame([compare_scores(*pair) for pair in pairs]).mean().round(3).to_string())
