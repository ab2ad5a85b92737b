"""The stratified Cox partial likelihood with Efron's ties, and its derivatives.

After one sort, every quantity is a cumulative sum, so the cost is linear in the patient count.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gliomorph.core.arrays import Array


def _accumulate_segments(values: Array, starts: Array, step: int) -> Array:
    """Cumulative sums that restart at each index in `starts`. `step` -1 sums from the end.

    Differences of one global sum would cancel where hazards differ by orders of magnitude.
    """
    sums = np.empty_like(values)
    for start, stop in zip(starts.tolist(), [*starts[1:].tolist(), len(values)], strict=True):
        values[start:stop][::step].cumsum(axis=0, out=sums[start:stop][::step])
    return sums


class RiskSets:
    """Patients sorted by stratum and descending time, with one risk set per event."""

    def __init__(self, time: Array, event: Array, stratum: Array, x: Array) -> None:
        order = np.lexsort((event, -time, stratum))
        self.time, self.event, stratum = time[order], event[order], stratum[order]
        is_stratum_start = np.diff(stratum, prepend=stratum[0] - 1) != 0
        self.stratum_starts = np.flatnonzero(is_stratum_start)
        self.stratum = is_stratum_start.cumsum() - 1
        means = np.add.reduceat(x[order], self.stratum_starts) / np.bincount(self.stratum)[:, None]
        self.x = x[order] - means[self.stratum]  # Centring does not change the likelihood.

        self.event_indices = np.flatnonzero(self.event)
        time_group = (is_stratum_start | (np.diff(self.time, prepend=np.nan) != 0)).cumsum()
        _, self._tie_starts, self._tie_group, tie_counts = np.unique(
            time_group[self.event], return_index=True, return_inverse=True, return_counts=True
        )
        # Censored patients precede the events of their time, so the last tied event ends the set.
        self._set_ends = self.event_indices[self._tie_starts + tie_counts - 1]
        tie_rank = np.arange(len(self.event_indices)) - self._tie_starts[self._tie_group]
        self._efron_fraction = (tie_rank / tie_counts[self._tie_group])[:, None]

    def sum_over_patients(self, values: Array) -> Array:
        """Sum `values` (patients, k) over each event's risk set, giving (events, k)."""
        at_risk = _accumulate_segments(values, self.stratum_starts, 1)[self._set_ends]
        tied = np.add.reduceat(values[self.event], self._tie_starts)
        return at_risk[self._tie_group] - self._efron_fraction * tied[self._tie_group]

    def sum_over_events(self, values: Array) -> Array:
        """Apply the transpose of `sum_over_patients` to `values` (events, k)."""
        increments = np.zeros((len(self.time), values.shape[1]))
        increments[self._set_ends] = np.add.reduceat(values, self._tie_starts)
        sums = _accumulate_segments(increments, self.stratum_starts, -1)
        tied = np.add.reduceat(self._efron_fraction * values, self._tie_starts)
        sums[self.event] -= tied[self._tie_group]
        return sums


@dataclass(frozen=True)
class PartialLikelihood:
    """The likelihood at one vector of `coefficients`."""

    risk_sets: RiskSets
    coefficients: Array

    @cached_property
    def log_hazard(self) -> Array:
        """(patients, 1), at most 0 in each stratum so that `exp` cannot overflow."""
        sets = self.risk_sets
        values = sets.x @ self.coefficients
        return (values - np.maximum.reduceat(values, sets.stratum_starts)[sets.stratum])[:, None]

    @cached_property
    def hazard(self) -> Array:
        return np.exp(self.log_hazard)

    @cached_property
    def total_hazard(self) -> Array:
        return self.risk_sets.sum_over_patients(self.hazard)

    @cached_property
    def value(self) -> float:
        """The log likelihood, or -inf where a risk set's hazard underflows."""
        if self.total_hazard.min() < 1e-250:
            return -np.inf
        return float((self.log_hazard[self.risk_sets.event] - np.log(self.total_hazard)).sum())

    @cached_property
    def means(self) -> Array:
        """(events, columns): the hazard-weighted mean of `x` in each risk set."""
        return self.risk_sets.sum_over_patients(self.hazard * self.risk_sets.x) / self.total_hazard

    @cached_property
    def residuals(self) -> Array:
        """(events, columns). They sum to the score."""
        return self.risk_sets.x[self.risk_sets.event] - self.means

    @cached_property
    def information(self) -> Array:
        return self.sum_covariances(np.ones_like(self.total_hazard))

    @cached_property
    def expected_events(self) -> Array:
        """(patients,): each patient's cumulative hazard at their time."""
        return self._distribute_events(np.ones_like(self.total_hazard))[:, 0]

    def _distribute_events(self, values: Array) -> Array:
        """Sum `values` (events, k) per patient, weighted by their fraction of each set's hazard."""
        return self.hazard * self.risk_sets.sum_over_events(values / self.total_hazard)

    def sum_covariances(self, event_weights: Array) -> Array:
        """Sum the risk sets' covariance matrices of `x`, with `event_weights` (events, 1)."""
        x, means = self.risk_sets.x, self.means
        return x.T @ (self._distribute_events(event_weights) * x) - means.T @ (
            event_weights * means
        )

    def compute_firth_gradient(self) -> Array:
        """Return the gradient of ½ log det(information) with respect to `coefficients`."""
        x, means, inverse = self.risk_sets.x, self.means, np.linalg.inv(self.information)
        norms, directions = ((x @ inverse) * x).sum(axis=1, keepdims=True), means @ inverse
        mean_norms = self.risk_sets.sum_over_patients(self.hazard * norms) / self.total_hazard
        patient_weights = norms * self._distribute_events(np.ones_like(mean_norms))
        patient_weights -= 2 * (x * self._distribute_events(directions)).sum(axis=1, keepdims=True)
        event_weights = mean_norms - 2 * (means * directions).sum(axis=1, keepdims=True)
        return ((patient_weights * x).sum(axis=0) - (event_weights * means).sum(axis=0)) / 2
