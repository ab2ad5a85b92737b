"""Parametric empirical Bayes ComBat (Johnson et al. 2007; Fortin et al. 2018).

A feature is modelled as covariate effects plus a shift and a variance ratio per site. Each site's
priors are pooled over features. Missing values are omitted from the fit and stay missing.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg

from gliomorph.core.arrays import Array
from gliomorph.statistics.estimates import has_variation

MIN_SITE_SIZE = 3  # Values that a site needs for its own mean and variance.
MAX_SITE_R_SQUARED = 0.8  # Of a covariate on site: a variance inflation factor of 5.
MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class CombatModel:
    """Fitted parameters. Each frame has one column per feature that could be fitted."""

    slopes: pd.DataFrame  # One row per covariate column.
    intercepts: pd.Series
    shifts: pd.DataFrame  # One row per site, in feature units; NaN where a site has too few values.
    scales: pd.DataFrame  # Site SD divided by pooled SD, laid out like `shifts`.
    confounded: dict[str, tuple[str, ...]]  # Unfitted feature -> covariates confounded with site.


def _subtract_site_means(values: Array, site_codes: Array) -> Array:
    """Centre each column of `values` (patients, k) within each site."""
    is_member = site_codes[:, None] == np.unique(site_codes)
    return values - is_member @ (is_member.T @ values / is_member.sum(axis=0)[:, None])


def _is_confounded(design: Array, site_codes: Array) -> bool:
    """Return True if site explains over `MAX_SITE_R_SQUARED` of any contrast of `design`.

    An R² of 1 means that the joint design of sites and covariates is rank deficient.
    """
    basis = linalg.orth(design - design.mean(axis=0), rcond=1e-9)
    if not basis.size:
        return False
    within_fraction = linalg.svdvals(_subtract_site_means(basis, site_codes)).min() ** 2
    return bool(1 - within_fraction > MAX_SITE_R_SQUARED)


def _shrink_site_effects(means: Array, variances: Array, counts: Array) -> tuple[Array, Array]:
    """Return one site's posterior shifts and variances, given those of its standardised features.

    The priors are normal and inverse gamma, matched to the moments over features. They need two
    features; a single feature keeps its direct estimates.
    """
    squares = (counts - 1) * variances
    variances = np.where(variances > 1e-12, variances, 1.0)  # A constant is shifted, not scaled.
    if len(means) < 2:
        return means, variances
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    mean_variance, variance_of_variances = variances.mean(), variances.var(ddof=1)
    shifts = means
    for _ in range(MAX_ITERATIONS):
        previous = np.r_[shifts, variances]
        weight = counts * prior_variance / (counts * prior_variance + variances)
        shifts = prior_mean + weight * (means - prior_mean)
        half_squares = (squares + counts * (means - shifts) ** 2) / 2
        # Numerator and denominator are multiplied by `spread`, which may be zero.
        variances = (variance_of_variances * (half_squares + mean_variance) + mean_variance**3) / (
            variance_of_variances * (counts / 2 + 1) + mean_variance**2
        )
        if np.allclose(np.r_[shifts, variances], previous, rtol=0, atol=1e-10):
            break
    return shifts, variances


def _group_by_usable_rows(values: Array, site_codes: Array) -> Iterator[tuple[Array, Array]]:
    """Yield (row mask, column indices) for the columns of `values` that share their usable rows.

    A row is usable if it has a value, and a site with `MIN_SITE_SIZE` values in that column.
    """
    is_usable = np.isfinite(values) & (site_codes >= 0)[:, None]
    for code in np.unique(site_codes):
        is_usable[site_codes == code] &= is_usable[site_codes == code].sum(axis=0) >= MIN_SITE_SIZE
    groups: dict[bytes, list[int]] = defaultdict(list)
    for index, rows in enumerate(is_usable.T):
        groups[rows.tobytes()].append(index)
    for indices in groups.values():
        yield is_usable[:, indices[0]], np.array(indices)


def fit_combat(
    features: pd.DataFrame, sites: pd.Series, covariates: dict[str, pd.DataFrame]
) -> CombatModel:
    """Fit ComBat. `covariates` maps each preserved variable to its complete numeric columns.

    A feature is not fitted if it has fewer than two sites of `MIN_SITE_SIZE` values, has no
    residual variance, or has covariates that are confounded with site among its rows.
    """
    design = _join_covariates(covariates, features.index)
    x, values = design.to_numpy(float), features.to_numpy(float)
    site_codes, site_names = pd.factorize(sites, sort=True)
    slopes = np.zeros((x.shape[1], values.shape[1]))
    intercepts, pooled_sds = np.full((2, values.shape[1]), np.nan)
    standardised = np.full(values.shape, np.nan)
    confounded: dict[int, tuple[str, ...]] = {}
    for rows, indices in _group_by_usable_rows(values, site_codes):
        codes, y = site_codes[rows], values[np.ix_(rows, indices)]
        if len(set(codes)) < 2:
            continue
        is_varying = np.array([has_variation(column) for column in y.T])
        indices, y = indices[is_varying], y[:, is_varying]
        if _is_confounded(x[rows], codes):
            variables = tuple(
                variable
                for variable, columns in covariates.items()
                if _is_confounded(columns.to_numpy(float)[rows], codes)
            )
            confounded |= dict.fromkeys(indices.tolist(), variables or tuple(covariates))
            continue
        within_x, within_y = (_subtract_site_means(each, codes) for each in (x[rows], y))
        slopes[:, indices] = np.linalg.lstsq(within_x, within_y, rcond=1e-9)[0]
        sds = np.std(within_y - within_x @ slopes[:, indices], axis=0)
        pooled_sds[indices] = np.where(sds < 1e-7 * y.std(axis=0), np.nan, sds)
        adjusted = y - x[rows] @ slopes[:, indices]
        intercepts[indices] = adjusted.mean(axis=0)
        standardised[np.ix_(rows, indices)] = (adjusted - intercepts[indices]) / pooled_sds[indices]

    shifts, scales = np.full((2, len(site_names), values.shape[1]), np.nan)
    for code in range(len(site_names)):
        counts = np.isfinite(standardised[site_codes == code]).sum(axis=0)
        has_values = counts > 0
        site_values = standardised[np.ix_(site_codes == code, has_values)]
        if has_values.any():
            shift, variance = _shrink_site_effects(
                np.nanmean(site_values, axis=0),
                np.nanvar(site_values, axis=0, ddof=1),
                counts[has_values],
            )
            shifts[code, has_values] = shift * pooled_sds[has_values]
            scales[code, has_values] = np.sqrt(variance)
    is_fitted = np.isfinite(pooled_sds)
    names = features.columns[is_fitted]
    return CombatModel(
        pd.DataFrame(slopes[:, is_fitted], design.columns, names),
        pd.Series(intercepts[is_fitted], names),
        pd.DataFrame(shifts[:, is_fitted], site_names, names),
        pd.DataFrame(scales[:, is_fitted], site_names, names),
        {features.columns[index]: confounded[index] for index in sorted(confounded)},
    )


def _join_covariates(covariates: dict[str, pd.DataFrame], index: pd.Index) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(index=index), *covariates.values()], axis=1)


def apply_combat(
    model: CombatModel,
    features: pd.DataFrame,
    sites: pd.Series,
    covariates: dict[str, pd.DataFrame],
) -> pd.DataFrame:
    """Return the harmonised `features`, with NaN where `model` lacks the site or the feature."""
    design = _join_covariates(covariates, features.index)[model.slopes.index]
    expected = design.astype(float) @ model.slopes + model.intercepts
    shifts, scales = (
        frame.reindex(sites).set_axis(features.index) for frame in (model.shifts, model.scales)
    )
    harmonised: pd.DataFrame = expected + (features - expected - shifts) / scales
    return harmonised[features.columns]
