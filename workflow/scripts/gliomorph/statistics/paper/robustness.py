"""Robustness of λ to radius, reversal, noise and band width (paper sections 2.6 and 2.8)."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from gliomorph.core.arrays import create_rng
from gliomorph.generators.names import get_noise_generators, get_radius_generators
from gliomorph.settings import Settings
from gliomorph.statistics.estimates import (
    Estimate,
    ResultTable,
    estimate_pearson_r,
    estimate_regime_agreement,
    select_complete_cases,
)
from gliomorph.statistics.regimes import ODE_ESTIMATORS, classify_regimes
from gliomorph.statistics.subjects import iterate_grade_groups, select_analysed_scans

EPSILON = 1e-8
PERMUTATION_COUNT = 200
BANDS = (0.005, 0.0075, 0.01, 0.015, 0.02)


def build_generator_table(
    fits: Mapping[str, pd.DataFrame], subjects: pd.DataFrame, noisy: pd.DataFrame, band: float
) -> pd.DataFrame:
    """Return a row per subject and generator in `fits`.

    DF comes from `noisy` for the noise generators, which change the mask, else from `subjects`.
    """
    columns = ["subject", "lambda", "lambda_se", "lambda_paper", "deformation", "arc_length"]
    tables = []
    for name, scores in fits.items():
        shape = noisy[noisy["generator"] == name] if name.startswith("noise") else subjects
        table = scores[[*columns, "empty_frames", "clipped_frames"]].merge(
            shape[["subject", "df", "df_paper"]], on="subject"
        )
        table.insert(1, "generator", name)
        tables.append(table)
    grid = pd.concat(tables)
    for suffix in ("", "_paper"):
        lam = grid[f"lambda{suffix}"]
        grid[f"lambda{suffix}_d"] = lam / (grid["deformation"] + EPSILON)
        grid[f"lambda{suffix}_L"] = lam / (grid["arc_length"] + EPSILON)
        grid[f"regime{suffix}"] = classify_regimes(lam, band)
    return grid.merge(subjects[["subject", "in_statistics"]], on="subject")


def estimate_ratio_correlation(
    first_fit: pd.DataFrame, second_fit: pd.DataFrame, numerator: str, denominator: str, seed: int
) -> Estimate:
    """Return Pearson's r of `numerator` / `denominator` (column names) between two fits.

    `chance` is the mean r when the numerators are permuted among subjects.
    """
    x, y, u, v = select_complete_cases(
        first_fit[numerator],
        second_fit[numerator],
        first_fit[denominator] + EPSILON,
        second_fit[denominator] + EPSILON,
        min_count=3,
    )
    estimate, rng = estimate_pearson_r(x / u, y / v), create_rng(seed, "permutation")
    permuted = [
        np.corrcoef(rng.permutation(x) / u, rng.permutation(y) / v)[0, 1]
        for _ in range(PERMUTATION_COUNT)
    ]
    return estimate | {"chance": np.mean(permuted)}


def summarise_robustness(
    grid: pd.DataFrame,
    morph: pd.DataFrame,
    controls: pd.DataFrame,
    subjects: pd.DataFrame,
    settings: Settings,
) -> pd.DataFrame:
    """Return `robustness.tsv`: the agreement of λ and its regime between generators and bands.

    `grid` is the result of `build_generator_table`.
    """
    results, band = ResultTable(), settings.lyapunov.band
    radii = get_radius_generators(settings.generators)
    for group, table in iterate_grade_groups(select_analysed_scans(subjects)):
        ids = table["subject"]
        fits = {g: rows.set_index("subject").reindex(ids) for g, rows in grid.groupby("generator")}
        shuffled_start = (
            controls[controls["control"] == "shuffled_start"].set_index("subject").reindex(ids)
        )
        for name, (df, lam) in ODE_ESTIMATORS.items():
            estimator_results, base = results.create_view(name, group), fits["morph"]

            for a, b in combinations(radii, 2):
                pair = f"{radii[a]}_{radii[b]}"
                estimator_results.add_row(
                    f"radius_r_{pair}", estimate_pearson_r, fits[a][lam], fits[b][lam]
                )
                for label, denominator in (("d", "deformation"), ("L", "arc_length")):
                    arguments = fits[a], fits[b], lam, denominator, settings.seed
                    estimator_results.add_row(
                        f"radius_r_{label}_{pair}", estimate_ratio_correlation, *arguments
                    )
            if len(radii) > 1:
                estimator_results.add_row(
                    "radius_regime_kept",
                    estimate_regime_agreement,
                    [fits[g][lam] for g in radii],
                    band,
                )
                spread = np.ptp([fits[g][df] for g in radii], axis=0)
                estimator_results.add_summaries("radius_df_range", spread, "max")
                estimator_results.rows[-1].setdefault(
                    "note", "zero by construction: all radii start from one mask"
                )

            reversed_exponent = fits["reverse"][lam]
            estimator_results.add_row(
                "reverse_regime_kept_sign_aware",
                estimate_regime_agreement,
                [base[lam], -reversed_exponent],
                band,
            )
            estimator_results.add_row(
                "reverse_r_negated", estimate_pearson_r, base[lam], -reversed_exponent
            )
            estimator_results.add_row(
                "reverse_r_magnitude", estimate_pearson_r, base[lam].abs(), reversed_exponent.abs()
            )

            noises = get_noise_generators(settings.generators)
            others = {g: fits[g][lam] for g in ("reverse", *noises)} | {
                "shuffled_start": shuffled_start[lam]
            }
            if name == "paper":
                others["redrawn"] = morph.set_index("subject").reindex(ids)["lambda_paper_redrawn"]
            for other, values in others.items():
                estimator_results.add_summaries(
                    f"{other}_abs_change", (values - base[lam]).abs(), "mean"
                )
                estimator_results.add_row(
                    f"{other}_regime_kept", estimate_regime_agreement, [base[lam], values], band
                )
                estimator_results.add_row(f"{other}_r", estimate_pearson_r, base[lam], values)
            for noise in noises:
                change = 100 * (fits[noise][df] / base[df] - 1).abs()
                estimator_results.add_summaries(f"{noise}_df_change_percent", change, "mean")

            for other_band in BANDS:
                estimator_results.add_row(
                    f"band_{other_band:g}_regime_kept",
                    estimate_regime_agreement,
                    [base[lam]] * 2,
                    [band, other_band],
                )
            estimator_results.add_row(
                "band_sweep_regime_kept",
                estimate_regime_agreement,
                [base[lam]] * 2,
                [BANDS[0], BANDS[-1]],
            )
    return results.build_frame()
