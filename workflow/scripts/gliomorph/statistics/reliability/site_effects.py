"""The fraction of each measure's variance due to site, and its removal by ComBat."""

import numpy as np
import pandas as pd
from scipy import stats

from gliomorph.core.arrays import Array
from gliomorph.core.errors import NotEstimable
from gliomorph.core.measures import RANKED_MEASURES
from gliomorph.core.model_terms import is_measure
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.estimates import REASON_COLUMN, format_not_estimable, require_variation
from gliomorph.statistics.reliability.combat import MIN_SITE_SIZE, apply_combat, fit_combat

COLUMNS = (
    *("measure", "adjusted_for", "share", "p", "sites", "n"),
    *("share_after_combat", "confounded_with", "note", REASON_COLUMN),
)


def _fit_residual_squares(y: Array, design: pd.DataFrame) -> tuple[float, int]:
    """Regress `y` on `design`; return the residual sum of squares and degrees of freedom."""
    x = np.column_stack(
        [np.ones(len(y)), pd.get_dummies(design, dtype=float) if design.size else design]
    )
    weights, _, rank, _ = np.linalg.lstsq(x, y)
    return float(np.square(y - x @ weights).sum()), len(y) - int(rank)


def estimate_site_fraction(
    table: pd.DataFrame, measure: str, covariates: list[str]
) -> dict[str, float]:
    """Return the adjusted partial R² (`share`) of site for `measure`, given `covariates`.

    `p` is that of the F test.
    """
    complete_rows = table.dropna(subset=[measure, "site", *covariates])
    if (site_count := complete_rows["site"].nunique()) < 2:
        raise NotEstimable(f"needs two sites with values, has {site_count}")
    require_variation(y := complete_rows[measure].to_numpy(float))
    (reduced_squares, reduced_freedom), (full_squares, full_freedom) = (
        _fit_residual_squares(y, complete_rows[names])
        for names in (covariates, [*covariates, "site"])
    )
    if full_freedom < 3 or reduced_freedom == full_freedom:
        raise NotEstimable("too few patients share a site, or sites follow the grade")
    ratio = (
        (reduced_squares - full_squares)
        / (reduced_freedom - full_freedom)
        / max(full_squares / full_freedom, 1e-300)
    )
    fraction = max(1 - (full_squares / full_freedom) / (reduced_squares / reduced_freedom), 0)
    return {
        "share": fraction,
        "p": stats.f.sf(ratio, reduced_freedom - full_freedom, full_freedom),
        "sites": site_count,
        "n": len(y),
    }


def _list_case_mix_columns(table: pd.DataFrame) -> list[str]:
    """Return those of age and grade that vary in `table`."""
    return [name for name in ("age", "grade") if table[name].nunique() > 1]


def _list_site_measures(settings: StatisticsSettings) -> list[str]:
    """Return the measures that are tested for site effects and harmonised."""
    named = [
        *settings.terms,
        "log_volume",
        *(name for name in RANKED_MEASURES if name != "volume_ml"),
    ]
    return [name for name in dict.fromkeys(named) if is_measure(name)]


def build_site_table(
    patients: pd.DataFrame, harmonised: pd.DataFrame, settings: StatisticsSettings
) -> pd.DataFrame:
    """Return `sites.tsv`: each measure's site effect, unadjusted and adjusted for age and grade."""
    rows = []
    adjusted, confounded = _run_combat(patients, settings)
    for measure in (name for name in _list_site_measures(settings) if patients[name].notna().any()):
        is_adjusted = settings.combat and adjusted[measure].notna().any()
        variables = confounded.get(measure, ())
        combat_note = (
            _format_combat_note(patients[measure], adjusted[measure], variables)
            if settings.combat
            else ""
        )
        for covariates in (
            ([], case_mix) if (case_mix := _list_case_mix_columns(patients)) else ([],)
        ):
            row: dict[str, object] = {"measure": measure, "adjusted_for": " + ".join(covariates)}
            notes = [combat_note]
            try:
                row |= estimate_site_fraction(patients, measure, covariates)
                if is_adjusted:
                    row["share_after_combat"] = estimate_site_fraction(
                        harmonised, measure, covariates
                    )["share"]
            except NotEstimable as reason:
                notes.insert(0, format_not_estimable(reason))
                row[REASON_COLUMN] = str(reason)
            row["confounded_with"] = " + ".join(variables) or None
            rows.append(row | {"note": "; ".join(filter(None, notes)) or None})
    return pd.DataFrame(rows, columns=COLUMNS)


def _format_combat_note(raw: pd.Series, adjusted: pd.Series, variables: tuple[str, ...]) -> str:
    """Return why values of one measure were not harmonised, or "" if all were."""
    if variables:
        return f"ComBat was not applied: site is confounded with {' and '.join(variables)}"
    if adjusted.isna().all():
        return f"ComBat was not applied: it needs two sites with {MIN_SITE_SIZE} varying values"
    if count := raw.count() - adjusted.count():
        return f"{count} patients without a site of {MIN_SITE_SIZE} or more keep their values"
    return ""


def _encode_case_mix(table: pd.DataFrame, train_mask: Array) -> dict[str, pd.DataFrame]:
    """Return the covariates. A missing age is the training median; a missing grade is a level."""
    age = table[["age"]].astype(float)
    has_age = age["age"][train_mask].notna().any()
    grade = table["grade"].astype(object).fillna("missing").astype(str)
    levels = sorted(set(grade[train_mask]))[1:]
    return {
        "age": age.fillna(age[train_mask].median()) if has_age else age[[]],
        "grade": pd.DataFrame({f"grade {x}": grade == x for x in levels}, table.index, dtype=float),
    }


def _run_combat(
    table: pd.DataFrame, settings: StatisticsSettings, train_mask: Array | None = None
) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """Return the adjusted measures (NaN where not adjusted) and `CombatModel.confounded`."""
    if not settings.combat:
        return table[[]], {}
    train_mask = np.ones(len(table), bool) if train_mask is None else train_mask
    features, sites = table[_list_site_measures(settings)].astype(float), table["site"]
    covariates = _encode_case_mix(table, train_mask)
    model = fit_combat(
        features[train_mask],
        sites[train_mask],
        {name: columns[train_mask] for name, columns in covariates.items()},
    )
    return apply_combat(model, features, sites, covariates), model.confounded


def list_harmonised_measures(patients: pd.DataFrame, settings: StatisticsSettings) -> list[str]:
    """Return the measures that `harmonise_sites` adjusts when fitted to all of `patients`."""
    return list(_run_combat(patients, settings)[0].dropna(axis=1, how="all").columns)


def describe_confounding(patients: pd.DataFrame, settings: StatisticsSettings) -> str:
    """Return a table note that names the measures which confounding left unadjusted, or ""."""
    adjusted, confounded = _run_combat(patients, settings)
    if not confounded:
        return ""
    scope = f" to {', '.join(confounded)}" if adjusted.notna().any(axis=None) else ""
    variables = " and ".join(sorted(set().union(*confounded.values())))
    return f"ComBat was not applied{scope}: site is confounded with {variables}"


def harmonise_sites(
    table: pd.DataFrame, settings: StatisticsSettings, train_mask: Array | None = None
) -> pd.DataFrame:
    """Return `table` after ComBat, fitted to the `train_mask` rows and preserving age and grade.

    Values that ComBat cannot adjust are returned unchanged; `build_site_table` gives the reason.
    """
    adjusted = _run_combat(table, settings, train_mask)[0].dropna(axis=1, how="all")
    return table.assign(
        **{name: adjusted[name].fillna(table[name].astype(float)) for name in adjusted.columns}
    )
