"""Harrell's C, with per-patient influence values for its confidence interval."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.statistics.estimates import Z_95, Estimate

EVENT_CHUNK_SIZE = 256  # Keeps memory linear in the patient count.


@dataclass(frozen=True)
class Concordance:
    """A concordance and its influence values (patients,). Differences are paired."""

    value: float
    influence: Array

    def __sub__(self, other: "Concordance") -> "Concordance":
        return Concordance(self.value - other.value, self.influence - other.influence)

    def compute_estimate(self, min_value: float = 0) -> Estimate:
        """Return the value and its infinitesimal jackknife 95% interval in [`min_value`, 1]."""
        half_width = Z_95 * np.linalg.norm(self.influence)
        lower, upper = max(self.value - half_width, min_value), min(self.value + half_width, 1)
        return {"value": self.value, "lower": lower, "upper": upper, "n": len(self.influence)}


def compute_concordance(
    time: Array, event: Array, rankings: Iterable[tuple[Array, Array]], weights: Array | None = None
) -> Concordance:
    """Return the fraction of comparable pairs in which the higher risk has the earlier event.

    Each ranking is a (risk, block) pair of (patients,) arrays, where a block is a stratum or a
    fold. Only patients of one block are compared, tied risks count half, and the pairs of all
    `rankings` are pooled. A pair has the product of its patients' `weights`, 1 by default.
    """
    concordant_counts, pair_counts = np.zeros(len(time)), np.zeros(len(time))
    for risk, block in rankings:
        order = np.argsort(block, kind="stable")
        sorted_blocks, events = block[order], order[event[order]]
        for offset in range(0, len(events), EVENT_CHUNK_SIZE):
            event_indices = events[offset : offset + EVENT_CHUNK_SIZE]
            start = np.searchsorted(sorted_blocks, block[event_indices[0]])
            other_indices = order[
                start : np.searchsorted(sorted_blocks, block[event_indices[-1]], "right")
            ]
            time_difference = time[other_indices] - time[event_indices, None]
            is_later = (time_difference > 0) | ((time_difference == 0) & ~event[other_indices])
            pair_weights = is_later & (block[other_indices] == block[event_indices, None])
            if weights is not None:
                pair_weights = pair_weights * np.outer(
                    weights[event_indices], weights[other_indices]
                )
            concordant = (
                pair_weights * (1 + np.sign(risk[event_indices, None] - risk[other_indices])) / 2
            )
            for total, counts in ((pair_counts, pair_weights), (concordant_counts, concordant)):
                total[other_indices] += counts.sum(axis=0)
                total[event_indices] += counts.sum(axis=1)
    if not pair_counts.any():
        raise NotEstimable("no two patients' outcomes can be compared")
    value = concordant_counts.sum() / pair_counts.sum()
    return Concordance(
        float(value), (concordant_counts - value * pair_counts) / (pair_counts.sum() / 2)
    )
