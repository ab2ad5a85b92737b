"""The paper's main claims, and whether this run's results support each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd

from gliomorph.core.text_format import format_p_clause

MIN_PATIENTS = 10  # No claim is evaluated in a smaller cohort.
CHANCE_COLUMNS = {
    "ours_paper_estimator": "chance_paper_estimator",
    "ours_averaged": "chance_averaged",
}


class PaperClaim(NamedTuple):
    """A claim, the `statistics` that test it, their format `template`, and the predicate."""

    text: str
    statistics: tuple[str, ...]
    template: str
    is_supported: Callable[..., bool]
    subtracts_chance: bool = False  # If True, the predicate receives value minus chance.


CLAIMS = (
    PaperClaim(
        "The autoencoder preserves DF (r ≥ 0.9, which matching the volume alone can also give)",
        ("r_df_reconstructed",),
        "r = {:.2f}",
        lambda r: r >= 0.9,
    ),
    PaperClaim(
        "DF averages about 1.88 (within 0.1)",
        ("df_mean",),
        "{:.2f}",
        lambda df: abs(df - 1.88) <= 0.1,
    ),
    PaperClaim(
        "Most tumours have a DF of 1.85 to 2.00 and a λ of −0.02 to 0.01 (the densest point)",
        ("kde_peak_df", "kde_peak_lambda"),
        "DF {:.2f}, λ {:.3f}",
        lambda df, lam: 1.85 <= df <= 2 and -0.02 <= lam <= 0.01,
    ),
    PaperClaim(
        "Tumours fall into three regimes of λ (at least 10% in each)",
        ("share_stable", "share_metastable", "share_unstable"),
        "{:.0%}, {:.0%}, {:.0%}",
        lambda *shares: min(shares) >= 0.1,
    ),
    PaperClaim(
        "DF and λ are largely independent (|r| < 0.3)",
        ("r_df_lambda",),
        "r = {:.2f}",
        lambda r: abs(r) < 0.3,
    ),
    PaperClaim(
        "Regimes survive 2% noise in the mask (10 points more often than by chance)",
        ("noise2_regime_kept",),
        "{:.0%} kept",
        lambda lead: lead >= 0.1,
        subtracts_chance=True,
    ),
    PaperClaim(
        "The ODE predicts another kind of trajectory better than shuffled frames",
        ("morph_on_sdf_gain_over_shuffle_p",),
        "{}",
        lambda p: p < 0.05,
    ),
    PaperClaim(
        "A higher DF goes with shorter survival, when nothing is adjusted for",
        ("univariable_df", "univariable_df_p"),
        "hazard ratio {:.2f}, {}",
        lambda ratio, p: ratio > 1 and p < 0.05,
    ),
    PaperClaim(
        "λ shows no association with survival",
        ("univariable_lambda", "univariable_lambda_p"),
        "hazard ratio {:.2f}, {}",
        lambda _, p: p >= 0.05,
    ),
)


def _format_claim_values(claim: PaperClaim, values: pd.Series) -> str:
    """Fill `claim.template` with `values`. A final p-value is formatted as in "p = 0.03"."""
    if not claim.statistics[-1].endswith("_p"):
        return claim.template.format(*values)
    *estimates, p = values
    return claim.template.format(*estimates, format_p_clause(p))


def evaluate_claims(comparison: pd.DataFrame) -> Iterator[dict[str, str]]:
    """Yield a row for each claim that `comparison` (`paper_comparison.tsv`) has the values for."""
    table = comparison.set_index("statistic")
    for claim in CLAIMS:
        rows, verdicts = table.loc[list(claim.statistics)], {}
        for name, chance in CHANCE_COLUMNS.items():
            if rows[name].notna().all():
                is_supported = claim.is_supported(
                    *(rows[name] - (rows[chance] if claim.subtracts_chance else 0))
                )
                numbers = _format_claim_values(claim, rows[name])
                numbers += (
                    f", {rows[chance].iloc[0]:.0%} by chance" if claim.subtracts_chance else ""
                )
                verdicts[name] = f"{'Seen' if is_supported else 'Not seen'}: {numbers}"
        if verdicts:
            labels = {"claim": claim.text, "paper": _format_claim_values(claim, rows["paper"])}
            yield labels | dict.fromkeys(CHANCE_COLUMNS, "") | verdicts
