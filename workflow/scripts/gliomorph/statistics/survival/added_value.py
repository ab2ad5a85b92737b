"""Test whether a measure improves a Cox model of age, volume and the covariates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import stats

from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.errors import NotEstimable
from gliomorph.core.model_terms import get_column_name
from gliomorph.settings import Settings
from gliomorph.statistics.estimates import Z_95, Estimate, ResultTable
from gliomorph.statistics.reliability.site_effects import harmonise_sites, list_harmonised_measures
from gliomorph.statistics.survival import cox_fit
from gliomorph.statistics.survival.concordance import Concordance, compute_concordance
from gliomorph.statistics.survival.cox_table import (
    add_fdr_column,
    iterate_analyses,
    list_adjusted_terms,
)
from gliomorph.statistics.survival.design_matrix import CoxDesign

FOLD_COUNT, REPEAT_COUNT = 5, 3
POWER = 0.8
DesignRefitter = Callable[[CoxDesign, Array], CoxDesign]  # (design, train_mask) -> refitted design.


def _require_term(design: CoxDesign, measure: str) -> None:
    """Raise NotEstimable if `measure` was dropped from `design`."""
    if measure in design.dropped:
        raise NotEstimable(design.dropped[measure])


def _test_likelihood_ratio(design: CoxDesign, measure: str) -> Estimate:
    """Return the chi-squared statistic and p for removing `measure` from `design`."""
    _require_term(design, measure)
    model = cox_fit.fit_cox_model(design)
    if measure in model.collinear:
        raise NotEstimable("it is collinear with other terms or with the strata")
    statistic = model.compute_likelihood_ratio(measure)
    return {"value": statistic, "n": len(design.time), "p": stats.chi2.sf(statistic, 1)}


def _estimate_detectable_ratio(design: CoxDesign, measure: str) -> Estimate:
    """Return the hazard ratio per SD of `measure` that the events detect with 80% power.

    The formula is that of Hsieh and Lavori (2000).
    """
    _require_term(design, measure)
    cox_fit.fit_cox_model(design)
    error = np.sqrt(design.compute_variance_inflation()[measure] / design.sample_size["events"])
    return {"value": np.exp((Z_95 + stats.norm.ppf(POWER)) * error), "n": len(design.time)}


def cross_validate_design(
    design: CoxDesign, seed: int, refit_design: DesignRefitter | None, dropped_terms: Sequence[str]
) -> list[Concordance]:
    """Return Harrell's C on held-out folds of `design`, then without each of `dropped_terms`.

    All use the same folds. `refit_design(design, train_mask)` repeats any preprocessing on the
    training rows alone.
    """
    for term in dropped_terms:
        _require_term(design, term)
    if (events := design.sample_size["events"]) < 4 * FOLD_COUNT:
        raise NotEstimable(f"cross-validation needs {4 * FOLD_COUNT} deaths, has {events}")
    risks, blocks = np.zeros((1 + len(dropped_terms), REPEAT_COUNT, len(design.time))), []
    for repeat in range(REPEAT_COUNT):
        draws = [create_rng(seed, "fold", repeat, subject).random() for subject in design.x.index]
        folds = (
            np.lexsort(np.array([draws, design.event, design.stratum_codes])).argsort() % FOLD_COUNT
        )
        blocks.append(design.stratum_codes * FOLD_COUNT + folds)
        for fold in range(FOLD_COUNT):
            train_mask = folds != fold
            full_design = refit_design(design, train_mask) if refit_design else design
            for risk, model in zip(
                risks[:, repeat],
                (full_design, *map(full_design.drop_term, dropped_terms)),
                strict=True,
            ):
                train_design = model.select_rows(train_mask)
                # A rare level can be absent from the training rows.
                varying_columns = train_design.x.columns[train_design.x.nunique() > 1]
                weights = cox_fit.fit_log_hazard_ratios(
                    replace(train_design, x=train_design.x[varying_columns])
                )
                risk[~train_mask] = (
                    model.x.loc[~train_mask, varying_columns].to_numpy(float) @ weights
                )
    return [
        compute_concordance(design.time, design.event, zip(risk, blocks, strict=True))
        for risk in risks
    ]


def _harmonise_design(
    table: pd.DataFrame, settings: Settings, design: CoxDesign, train_mask: Array
) -> CoxDesign:
    """Return `design` with its columns harmonised by a ComBat fit to the `train_mask` rows."""
    table = harmonise_sites(table.loc[design.x.index], settings.statistics, train_mask)
    return replace(
        design,
        x=pd.concat(
            [coding.encode_values(table[coding.term]) for coding in design.codings], axis=1
        ),
    )


def _add_measure_rows(
    results: ResultTable,
    design: CoxDesign,
    measure: str,
    seed: int,
    refit_design: DesignRefitter | None,
) -> None:
    """Add the likelihood-ratio, concordance and power rows of `measure` to `results`."""
    get_concordances = cache(lambda: cross_validate_design(design, seed, refit_design, [measure]))
    first_index = len(results.rows)
    results.add_row(f"{measure}_likelihood_ratio", _test_likelihood_ratio, design, measure)
    results.add_row(f"{measure}_concordance_with", lambda: get_concordances()[0].compute_estimate())
    results.add_row(
        f"{measure}_concordance_without", lambda: get_concordances()[1].compute_estimate()
    )
    results.add_row(
        f"{measure}_concordance_gain",
        lambda: (get_concordances()[0] - get_concordances()[1]).compute_estimate(-1),
    )
    results.add_row(
        f"{measure}_detectable_hazard_ratio", _estimate_detectable_ratio, design, measure
    )
    other_terms = " + ".join(term for term in design.terms if term != measure)
    for row in results.rows[first_index:]:
        row |= {
            "measure": measure,
            "adjusted_for": other_terms,
            "strata": " + ".join(design.strata),
        }
        row["events"] = design.sample_size["events"]


def build_added_value_table(patients: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return `added_value.tsv`. With ComBat, each fold is harmonised by its training rows."""
    tables, statistics = [], settings.statistics
    harmonised = harmonise_sites(patients, statistics)
    harmonised_measures = list_harmonised_measures(patients, statistics)
    for (labels, raw_table), (_, table) in zip(
        iterate_analyses(patients), iterate_analyses(harmonised), strict=True
    ):
        results = ResultTable().create_view(labels["estimator"], labels["group"])
        for measure in statistics.tested_measures:
            design = CoxDesign.from_table(
                table, list_adjusted_terms(measure, statistics), statistics
            )
            is_harmonised = measure in harmonised_measures
            refit_design = (
                partial(_harmonise_design, raw_table, settings) if is_harmonised else None
            )
            _add_measure_rows(results, design, measure, settings.seed, refit_design)
        extra_columns = "measure", "events", "adjusted_for", "strata"
        tables.append(results.build_frame(*extra_columns).assign(outcome=labels["outcome"]))
    combined = pd.concat(tables, ignore_index=True)
    return add_fdr_column(
        combined, ["outcome", "group", "estimator"], combined["statistic"].notna()
    )


def _estimate_model_concordance(
    design: CoxDesign, seed: int, refit_design: DesignRefitter | None
) -> Estimate:
    if not design.terms:
        raise NotEstimable("no term varies")
    return cross_validate_design(design, seed, refit_design, [])[0].compute_estimate()


def build_model_concordance_table(patients: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return `model_concordance.tsv`: the cross-validated C of each of `statistics.models`."""
    results, statistics = ResultTable(), settings.statistics
    for labels, table in iterate_analyses(patients):
        refit_design = partial(_harmonise_design, table, settings) if statistics.combat else None
        for model, terms in statistics.models.items():
            design = CoxDesign.from_table(table, list(map(get_column_name, terms)), statistics)
            arguments = design, settings.seed, refit_design
            results.add_row("concordance", _estimate_model_concordance, *arguments)
            results.rows[-1] |= labels | design.sample_size | {"model": model}
            results.rows[-1]["terms"] = " + ".join(design.terms)
            results.rows[-1]["strata"] = " + ".join(design.strata)
    return results.build_frame("outcome", "model", "events", "terms", "strata")
