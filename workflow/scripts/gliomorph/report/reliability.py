"""The Reliability section: repeatability, site effects, the exponents and the networks."""

from collections.abc import Iterator

import pandas as pd

from gliomorph.core.model_terms import get_term_label
from gliomorph.core.text_format import (
    capitalise_first,
    format_count,
    format_estimate,
    format_list,
)
from gliomorph.report.blocks import (
    ReportTable,
    Section,
    build_table,
)
from gliomorph.report.measure_labels import (
    get_measure_title,
)
from gliomorph.report.measure_reliability import (
    MIN_TWIN_CORRELATION,
    REGIME_LABELS,
    TEST_DESCRIPTIONS,
    VERDICT_LABELS,
    recommend_exponent,
    summarise_reliability,
)
from gliomorph.report.sites import build_site_table, describe_site_effects, describe_skipped_combat
from gliomorph.report.study_results import StudyResults
from gliomorph.statistics.regimes import DOMINANT_FRACTION, ESTIMATORS, REGIMES
from gliomorph.statistics.reliability.repeatability import (
    MIN_SECOND_MASK_PAIRS,
    MIN_TEST_PAIRS,
    VERDICT_THRESHOLDS,
)


def describe_repeatability(study: StudyResults) -> Iterator[str]:
    """Yield the number of measures per repeatability class, and how the classes are defined."""
    table = study.repeatability[study.repeatability["n"] >= MIN_TEST_PAIRS]
    if table.empty:
        return
    counts = table["verdict"].value_counts()
    totals = format_list(f"{name} for {counts[name]}" for name in VERDICT_LABELS if name in counts)
    yield (
        f"Each mask was altered and measured again. Of {len(table)} measures, repeatability is "
        f"{totals}. A verdict names the classes that the ICC's 95% interval spans: good from "
        f"{VERDICT_THRESHOLDS['good']}, and fragile under {VERDICT_THRESHOLDS['moderate']}. "
        "The table Repeatability has each measure."
    )
    if (table["test"] == "contour").any():
        yield (
            f"Real second segmentations of {MIN_SECOND_MASK_PAIRS} patients, as `mask_2` in a "
            "sample sheet, "
            "would replace the simulated ones, which are often harsher."
        )


def _describe_twin_prediction(study: StudyResults) -> Iterator[str]:
    """Yield whether the Neural ODE predicts the measured divergence of twins."""
    row = study.get_result("reliability", "twins_predicted_r", "both")
    if pd.isna(row["value"]):
        return
    if row["n"] < MIN_TEST_PAIRS:
        verdict = "There are too few tumours to say whether the Neural ODE predicts"
    else:
        verdict = (
            "The Neural ODE "
            f"{'predicts' if row['value'] >= MIN_TWIN_CORRELATION else 'does not predict'}"
        )
    yield (
        f"{verdict} how twins (slightly altered copies of a mask) really drift apart: r = "
        f"{row['value']:.2f} over {format_count(row['n'], 'tumour')}, where {MIN_TWIN_CORRELATION} "
        "is needed."
    )


def _describe_regimes(study: StudyResults) -> Iterator[str]:
    """Yield the fraction of tumours in each regime, if more than one tumour has an exponent."""
    estimator = study.settings.estimator
    if not (count := study.get_result("phase", "lambda_count", estimator)["value"]) > 1:
        return
    fractions = {
        name: study.get_result("phase", f"share_{name}", estimator)["value"] for name in REGIMES
    }
    distribution = format_list(f"{REGIME_LABELS[k]} in {v:.0%}" for k, v in fractions.items())
    yield (
        f"By {get_term_label(ESTIMATORS[estimator].exponent)}, a small change {distribution} of "
        f"{count:.0f} tumours. "
        "The paper calls these stable, metastable and unstable. They describe a simulation, and "
        "say nothing of a patient's condition or of how fast a tumour grows."
        + (
            " Nearly all tumours are in one class."
            if max(fractions.values()) > DOMINANT_FRACTION
            else ""
        )
    )


def describe_exponents(study: StudyResults) -> Iterator[str]:
    """Yield the detailed findings on regimes, twins and the uncertainty of λ (ODE)."""
    yield from _describe_regimes(study)
    yield from _describe_twin_prediction(study)
    if study.has_values("lambda"):
        yield (
            "λ (ODE) has no interval, because training the autoencoder again moves it more than "
            "the spread of its fits suggests. Compare it only between scans scored by one model."
        )


def describe_networks(study: StudyResults) -> Iterator[str]:
    """Yield the training verdicts of both networks, and the number of recurrent attractors."""
    prefix = "In the study that made it: " if study.saved_model else ""
    yield from (prefix + sentence for sentence in study.tables["verdicts"]["text"])
    if "attractors" not in study.tables:
        return
    table = study.tables["attractors"]
    attractors = table[table["kind"] == "attractor"]
    recurrent = attractors[
        attractors["within_data"].astype(bool) & (attractors["recurrence"] > 0.5)
    ]
    definition = "An attractor is a state that the simulated tumours settle into."
    if recurrent.empty:
        yield f"{definition} None lies within the data and recurs in most fits."
    else:
        names = {"squared_trace": "the paper's penalty", "contraction": "the contraction penalty"}
        counts = [
            f"{n} under {names[str(k)]}" for k, n in recurrent["penalty"].value_counts().items()
        ]
        yield f"{definition} Within the data and in most fits, there are {format_list(counts)}."


def build_repeatability_table(study: StudyResults) -> ReportTable:
    """Return each measure's ICC per perturbation test, and the verdict of its worst test."""
    rows, results = [], study.tables["repeatability"].dropna(subset="icc")
    for name, worst in study.repeatability.iterrows():
        row = {"Measure": get_measure_title(str(name))} | {
            capitalise_first(test): "" for test in TEST_DESCRIPTIONS.values()
        }
        for test in results[results["measure"] == name].to_dict("records"):
            row[capitalise_first(TEST_DESCRIPTIONS[test["test"]])] = format_estimate(test, "icc")
        verdict = worst["verdict"] if worst["n"] >= MIN_TEST_PAIRS else "too few to say"
        rows.append(row | {"Verdict": verdict, "Patients": f"{worst['n']:.0f}"})
    note = (
        "The intraclass correlation (ICC) between a mask and an altered copy, with its 95% "
        "interval: 1 is perfect agreement. The worst test's interval decides the verdict."
    )
    return build_table("repeatability", "Repeatability", rows, note, is_collapsed=True)


def build_section(study: StudyResults) -> Section:
    """Return the section. It has no headline, because the findings table has the verdicts."""
    return Section(
        "reliability",
        "Reliability",
        cautions=[
            *describe_skipped_combat(study.tables["sites"]),
            *summarise_reliability(study),
            *recommend_exponent(study),
        ],
        paragraphs=[
            *describe_repeatability(study),
            *describe_site_effects(study),
            *describe_exponents(study),
            *describe_networks(study),
        ],
        tables=[build_repeatability_table(study), build_site_table(study)],
        figures=("repeatability", "df_volume", "reliability", "training_loss"),
    )
