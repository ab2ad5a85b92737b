"""One Cox model: its fit, Firth's fit under separation, and the proportional-hazards test."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import Z_95
from gliomorph.statistics.survival.design_matrix import CoxDesign
from gliomorph.statistics.survival.partial_likelihood import PartialLikelihood, RiskSets

MIN_EVENTS_PER_TERM = 3
MAX_HAZARD_RATIO = 100  # A larger ratio is determined by very few patients.
MAX_ITERATIONS = 200
MAX_STEP = 5.0  # Of one coefficient in one iteration.
CONVERGENCE_TOLERANCE = 1e-11  # Of the Newton decrement.
RANK_TOLERANCE = 1e-9  # Of an eigenvalue of the information, per event.
DIVERGENCE_STEP = 1e-2  # A coefficient with a larger Newton step at convergence has no maximum.


def _compute_objective(likelihood: PartialLikelihood, penalised: bool) -> float:
    """Return the log likelihood, plus Firth's penalty if `penalised`; -inf if it is singular."""
    if not np.isfinite(likelihood.value):
        return -np.inf
    sign, log_determinant = np.linalg.slogdet(likelihood.information)
    return likelihood.value + penalised * log_determinant / 2 if sign > 0 else -np.inf


def _maximise_likelihood(
    start: PartialLikelihood, penalised: bool, fixed_index: int | None = None
) -> tuple[PartialLikelihood, Array]:
    """Run Newton's method with step halving. Return the last iterate and the step from it.

    The coefficient at `fixed_index` keeps its value in `start`.
    """
    likelihood, objective = start, _compute_objective(start, penalised)
    if not np.isfinite(objective):
        raise NotEstimable("the fit does not converge")
    free = np.arange(len(start.coefficients)) != fixed_index
    step = np.zeros(len(free))
    for _ in range(MAX_ITERATIONS):
        score = likelihood.residuals.sum(axis=0)
        if penalised:
            score += likelihood.compute_firth_gradient()
        step[free] = np.linalg.lstsq(likelihood.information[free][:, free], score[free])[0]
        if (decrement := score @ step) < CONVERGENCE_TOLERANCE:
            break
        for scale in min(1, MAX_STEP / np.abs(step).max()) * 0.5 ** np.arange(20):
            trial = PartialLikelihood(start.risk_sets, likelihood.coefficients + scale * step)
            trial_objective = _compute_objective(trial, penalised)
            if trial_objective > objective + 0.1 * scale * decrement:
                likelihood, objective = trial, trial_objective
                break
        else:
            break
    return likelihood, step


@dataclass(frozen=True)
class CoxFit:
    """`likelihood` is at the maximum, over `fitted_columns`: a full-rank subset of `columns`."""

    likelihood: PartialLikelihood
    columns: pd.Index
    fitted_columns: pd.Index
    collinear: Sequence[str]  # Columns whose coefficients the data do not determine.
    separated: Sequence[str]  # Columns without a finite maximum. With any, the fit is Firth's.

    @cached_property
    def coefficients(self) -> pd.Series:
        """The log hazard ratios. Collinear columns get one of the equivalent solutions."""
        values = pd.Series(self.likelihood.coefficients, self.fitted_columns)
        return values.reindex(self.columns, fill_value=0.0)

    @cached_property
    def standard_errors(self) -> pd.Series:
        """NaN for collinear columns."""
        variances = np.diag(np.linalg.inv(self.likelihood.information))
        errors = pd.Series(np.sqrt(variances), self.fitted_columns).reindex(self.columns)
        return errors.mask(self.columns.isin(self.collinear))

    def compute_likelihood_ratio(self, column: str, value: float = 0) -> float:
        """Return chi-squared for `column`'s coefficient = `value`, penalised in a Firth fit."""
        index, penalised = self.fitted_columns.tolist().index(column), bool(self.separated)
        coefficients = self.likelihood.coefficients.copy()
        coefficients[index] = value
        start = PartialLikelihood(self.likelihood.risk_sets, coefficients)
        restricted, _ = _maximise_likelihood(start, penalised, index)
        maximum = _compute_objective(self.likelihood, penalised)
        return max(2 * (maximum - _compute_objective(restricted, penalised)), 0)

    def _find_profile_limit(self, column: str, direction: int) -> float:
        """Return the lower (`direction` -1) or upper (1) 95% profile likelihood limit."""

        def compute_excess(value: float) -> float:
            return float(np.sqrt(self.compute_likelihood_ratio(column, value)) - Z_95)

        inner, step = self.coefficients[column], direction * self.standard_errors[column]
        while compute_excess(inner + step) < 0:
            inner += step
        return float(optimize.brentq(compute_excess, inner, inner + step, xtol=1e-6))

    def compute_inference(self, column: str) -> tuple[float, float, float]:
        """Return (lower, upper, p) of a coefficient: profile likelihood if separated, else Wald."""
        if column in self.separated:
            p = special.chdtrc(1, self.compute_likelihood_ratio(column))
            return self._find_profile_limit(column, -1), self._find_profile_limit(column, 1), p
        value, error = self.coefficients[column], self.standard_errors[column]
        return value - Z_95 * error, value + Z_95 * error, 2 * special.ndtr(-abs(value / error))

    @cached_property
    def _time_interaction(self) -> tuple[Array, Array]:
        """The efficient score and information of x·g(t), with g = 1 − Kaplan-Meier before t."""
        likelihood, sets = self.likelihood, self.likelihood.risk_sets
        times, time_indices, counts = np.unique(
            sets.time[sets.event], return_inverse=True, return_counts=True
        )
        at_risk = len(sets.time) - np.searchsorted(np.sort(sets.time), times)
        transformed = 1 - np.r_[1, np.cumprod(1 - counts / at_risk)][time_indices, None]
        transformed -= transformed.mean()
        cross = likelihood.sum_covariances(transformed)
        projection = np.linalg.solve(likelihood.information, cross).T
        score = (transformed * likelihood.residuals).sum(axis=0)
        return (
            score - projection @ likelihood.residuals.sum(axis=0),
            likelihood.sum_covariances(transformed**2) - projection @ cross,
        )

    def test_proportional_hazards(self, columns: Sequence[str]) -> float:
        """Return p of the score test that the hazard ratios of `columns` are constant in time.

        It is the test of `cox.zph` in R's survival 3. NaN if event times cannot show a trend.
        """
        selected = self.fitted_columns.isin(columns)
        score, information = self._time_interaction
        score, information = score[selected], information[selected][:, selected]
        if not selected.any() or np.linalg.eigvalsh(information)[0] < RANK_TOLERANCE:
            return np.nan
        return float(special.chdtrc(len(score), score @ np.linalg.solve(information, score)))


def _find_independent_columns(information: Array) -> tuple[Array, Array]:
    """Return the indices of a full-rank subset, and a mask of the linearly dependent columns."""
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    null_space = eigenvectors[:, eigenvalues < RANK_TOLERANCE]
    pivots = linalg.qr(information, mode="r", pivoting=True)[-1]
    rank = len(information) - null_space.shape[1]
    return np.sort(pivots[:rank]), np.linalg.norm(null_space, axis=1) > 1e-4


def fit_cox_model(design: CoxDesign) -> CoxFit:
    """Fit `design` by maximum likelihood, or with Firth's penalty if a coefficient diverges."""
    column_count, event_count = design.x.shape[1], design.sample_size["events"]
    if not event_count:
        raise NotEstimable("there are no deaths")
    if not np.ptp(design.time):
        raise NotEstimable("all times are equal")
    if not column_count:
        raise NotEstimable("no term varies")
    if event_count < MIN_EVENTS_PER_TERM * column_count:
        raise NotEstimable(f"{event_count} deaths are too few for {column_count} terms")

    x, outcome = design.x.to_numpy(float), (design.time, design.event, design.stratum_codes)
    start = PartialLikelihood(RiskSets(*outcome, x), np.zeros(column_count))
    indices, is_collinear = _find_independent_columns(start.information / event_count)
    if not len(indices):
        raise NotEstimable("no term varies among the patients at risk in any stratum")
    if len(indices) < column_count:
        start = PartialLikelihood(RiskSets(*outcome, x[:, indices]), np.zeros(len(indices)))
    columns = design.x.columns[indices]

    likelihood, step = _maximise_likelihood(start, penalised=False)
    if separated := columns[np.abs(step) > DIVERGENCE_STEP].tolist():
        likelihood, step = _maximise_likelihood(start, penalised=True)
        is_extreme = np.abs(likelihood.coefficients) > np.log(MAX_HAZARD_RATIO)
        is_continuous = design.x[columns].nunique().to_numpy() > 2
        if (failed := (np.abs(step) > DIVERGENCE_STEP) | (is_extreme & is_continuous)).any():
            terms = design.format_terms(columns[failed])
            raise NotEstimable(
                f"the outcomes are perfectly ordered by {terms}, so there is no finite hazard ratio"
            )
    collinear = design.x.columns[is_collinear].tolist()
    return CoxFit(likelihood, design.x.columns, columns, collinear, separated)


def fit_log_hazard_ratios(design: CoxDesign) -> Array:
    """Return one log hazard ratio per column of `design.x`, which may have no columns."""
    return fit_cox_model(design).coefficients.to_numpy() if design.x.shape[1] else np.zeros(0)
