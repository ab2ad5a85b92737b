"""The follow-up summary table: growth, agreement with ratings, and forecast errors."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from gliomorph.core.arrays import Array, create_rng
from gliomorph.readers.tables.cell_normalisation import normalise_header
from gliomorph.statistics.estimates import Estimate, ResultTable, describe_not_estimable
from gliomorph.statistics.follow_up.forecast import MIN_PATIENTS, ODE_METHOD, compute_gain_p_value
from gliomorph.statistics.follow_up.response import RESPONSE_CLASSES

BOOTSTRAP_DRAW_COUNT = 1000
MIN_BOOTSTRAP_PATIENTS = 5  # For an interval over patients.
METHOD_COLUMNS = {"last_value": "last_ml"} | {
    m: f"{m}_ml" for m in ("linear", "neural_ode", "forecast")
}
_RATING_SYNONYMS = (
    "pd progression progressivedisease increased",
    "sd stable stabledisease unchanged",
    "pr cr partialresponse completeresponse response decreased",
)
RATING_LEVELS = {
    word: level for level, names in enumerate(_RATING_SYNONYMS) for word in names.split()
}
Formula = Callable[[Array], Array]


@lru_cache(maxsize=2)
def _draw_bootstrap_counts(patient_count: int, seed: int) -> Array:
    """Return how often each patient occurs in each resample, as uint8 (draws, patients)."""
    rng, probabilities = create_rng(seed, "follow-up"), np.full(patient_count, 1 / patient_count)
    return np.array(
        [
            rng.multinomial(patient_count, probabilities).astype(np.uint8)
            for _ in range(BOOTSTRAP_DRAW_COUNT)
        ]
    )


def _add_bootstrap_estimate(
    results: ResultTable, name: str, formula: Formula, terms: Array, patients: pd.Series, seed: int
) -> None:
    """Add `formula` of the column sums of `terms` (rows, k) to `results` under `name`.

    The 95% interval comes from a bootstrap over `patients`, which has one ID per row.
    """
    totals = pd.DataFrame(terms).groupby(patients.to_numpy()).sum().to_numpy(float)
    patient_count = len(totals)
    blocks = np.array_split(
        _draw_bootstrap_counts(patient_count, seed), 50
    )  # Bounds the float copies.
    resampled = np.concatenate([block @ totals for block in blocks])
    with np.errstate(divide="ignore", invalid="ignore"):
        value, draws = formula(totals.sum(axis=0)), formula(resampled.T)

    estimate: Estimate = {"value": float(value), "n": len(terms)}
    if not np.isfinite(value):
        estimate = describe_not_estimable("there is nothing to compare with")
    elif patient_count >= MIN_BOOTSTRAP_PATIENTS:
        estimate["lower"], estimate["upper"] = np.quantile(
            draws[np.isfinite(draws)], [0.025, 0.975]
        )
    results.add_row(name, lambda: estimate)


def _add_value(results: ResultTable, name: str, value: float | None, note: str = "") -> None:
    """Add a row with `value` and `note`, and no interval, to `results`."""
    results.add_row(name, lambda: {"value": value, "note": note})


def _compute_kappa(cells: Array) -> Array:
    """Return Cohen's κ of the 3 x 3 confusion matrix that is flattened along axis 0 of `cells`."""
    table = cells.reshape(3, 3, *cells.shape[1:]) / cells.sum(axis=0)
    chance = (table.sum(axis=0) * table.sum(axis=1)).sum(axis=0)
    return (np.trace(table) - chance) / (1 - chance)


def _add_rating_agreement(results: ResultTable, visits: pd.DataFrame, seed: int) -> None:
    """Add the agreement between the `rating` and `response` columns of `visits` to `results`.

    Three classes are used, because ratings of change do not distinguish partial from complete
    response.
    """
    rated = visits.dropna(subset="rating")
    rating_levels = rated["rating"].map(
        lambda rating: RATING_LEVELS.get(normalise_header(str(rating)))
    )
    response_levels = rated["response"].map(
        lambda name: RATING_LEVELS.get(normalise_header(str(name)))
    )
    unrecognised_ratings = rated["rating"][rating_levels.isna()].astype(str)
    _add_value(
        results,
        "ratings_not_of_response",
        len(unrecognised_ratings),
        ", ".join(sorted(set(unrecognised_ratings))[:12]),
    )
    _add_value(
        results, "ratings_without_class", (rating_levels.notna() & response_levels.isna()).sum()
    )
    if not (has_both := rating_levels.notna() & response_levels.notna()).any():
        return
    cells = np.eye(9)[(3 * rating_levels[has_both] + response_levels[has_both]).to_numpy(int)]
    formulas: dict[str, Formula] = {
        "rating_agreement": lambda c: c[::4].sum(axis=0) / c.sum(axis=0),
        "rating_kappa": _compute_kappa,
        "progression_sensitivity": lambda c: c[0] / c[:3].sum(axis=0),
        "progression_specificity": lambda c: 1 - (c[3] + c[6]) / c[3:].sum(axis=0),
    }
    for name, formula in formulas.items():
        _add_bootstrap_estimate(results, name, formula, cells, rated["patient"][has_both], seed)


def _add_forecast_errors(results: ResultTable, held_out: pd.DataFrame, seed: int) -> None:
    """Add each method's held-out error, its gain over the last value, and coverage to `results`.

    The error is the mean absolute error of log(1 + ml), and the gain is its relative reduction.
    """
    observed, patients = held_out["observed_ml"].to_numpy(float), held_out["patient"]
    errors = {
        name: abs(np.log1p(held_out[column].to_numpy(float)) - np.log1p(observed))
        for name, column in METHOD_COLUMNS.items()
    }
    for name, values in errors.items():
        if not len(values) or np.isnan(values).any():
            reason = f"needs {MIN_PATIENTS} patients with" if len(values) else "no patient has"
            results.add_row(f"error_{name}", describe_not_estimable, f"{reason} a timed interval")
            continue
        gains, is_challenger = errors["last_value"] - values, name != "last_value"
        p = compute_gain_p_value(gains, patients) if is_challenger and gains.any() else None
        results.add_row(f"error_{name}", dict, {"value": values.mean(), "n": len(values), "p": p})
        if is_challenger:
            terms = np.column_stack([gains, errors["last_value"]])
            _add_bootstrap_estimate(
                results, f"gain_{name}", lambda s: s[0] / s[1], terms, patients, seed
            )
    bounded = held_out.dropna(subset="high_ml")
    if bounded.empty:
        results.add_row("coverage", describe_not_estimable, "needs intervals of other patients")
        return
    covered = bounded["observed_ml"].between(bounded["low_ml"], bounded["high_ml"])
    terms = np.column_stack([covered, np.ones(len(covered))])
    _add_bootstrap_estimate(
        results, "coverage", lambda s: s[0] / s[1], terms, bounded["patient"], seed
    )
    results.add_summaries("interval_width_ml", bounded["high_ml"] - bounded["low_ml"], "median")


def summarise_follow_up(
    follow_up: pd.DataFrame,
    future_forecasts: pd.DataFrame,
    held_out: pd.DataFrame,
    unused_columns: Sequence[str],
    region: str,
    seed: int,
    table_warnings: Sequence[str] = (),
) -> pd.DataFrame:
    """Return `follow_up_summary.tsv` from the visit table and both forecast tables.

    `region` determined the response class. `unused_columns` are the input table's other columns.
    """
    results, visits = ResultTable(), follow_up[follow_up["region"] == region]
    _add_value(results, "patients", visits["patient"].nunique())
    _add_value(results, "visits", len(visits))
    for name, surgery in (("followed", "no"), ("across_surgery", "yes"), ("unclear", "possible")):
        _add_value(results, f"intervals_{name}", (visits["surgery"] == surgery).sum())
    if "includes_cavity" in follow_up:
        flagged = follow_up[follow_up["includes_cavity"]].drop_duplicates(["patient", "visit"])
        _add_value(results, "visits_with_cavity", len(flagged))
    if "alignment" in visits:
        counts = {
            "intervals_aligned": visits["gained_ml"].notna(),
            "intervals_not_aligned": visits["alignment"].notna() & visits["gained_ml"].isna(),
            "intervals_shift_suspected": visits["suspected_shift_mm"].notna(),
            "visits_with_new_lesion": visits["new_measurable_ml"] > 0,
        }
        for name, is_counted in counts.items():
            _add_value(results, name, is_counted.sum())
    if table_warnings:
        _add_value(results, "table_warnings", len(table_warnings), " ".join(table_warnings))
    _add_value(results, "unused_columns", len(unused_columns), ", ".join(unused_columns))
    _add_value(results, "classified", visits["response"].count(), region)
    for name in RESPONSE_CLASSES:
        _add_value(results, name.replace(" ", "_"), (visits["response"] == name).sum())
    if visits["rating"].notna().any():
        _add_rating_agreement(results, visits, seed)
    for region_name, rows in follow_up.dropna(subset="volume_ml").groupby("region", sort=False):
        region_results = results.create_view("both", str(region_name))
        for column in ("growth_rate_per_day", "doubling_days"):
            region_results.add_summaries(column, rows[column], "median", "q1", "q3")
        if len(region_forecasts := future_forecasts[future_forecasts["region"] == region_name]):
            _add_value(
                region_results,
                "uses_neural_ode",
                int(region_forecasts["method"].iloc[0] == ODE_METHOD),
                region_forecasts["note"].iloc[0],
            )
        region_held_out = held_out[held_out["region"] == region_name]
        _add_value(region_results, "held_out_patients", region_held_out["patient"].nunique())
        _add_forecast_errors(region_results, region_held_out, seed)
    return results.build_frame()
