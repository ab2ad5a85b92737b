"""Synthetic studies for the report tests: random measures passed through the real statistics."""

import re
from dataclasses import replace
from functools import cache
from html import unescape

import numpy as np
import pandas as pd
from scipy import stats

from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.files import write_arrays
from gliomorph.core.flags import Flag, FlagKind, serialise_flags
from gliomorph.core.measures import MEASURES, RANKED_MEASURES
from gliomorph.report.study_results import StudyResults
from gliomorph.settings import parse_settings
from gliomorph.shape.measures import DETAIL_COLUMNS, MASK_MEASURE_NAMES
from gliomorph.statistics import subjects as per_subject
from gliomorph.statistics.follow_up.analysis import tabulate_visits
from gliomorph.statistics.follow_up.visit_changes import build_visit_table
from gliomorph.statistics.paper.paper_comparison import compare_with_paper
from gliomorph.statistics.paper.phase import summarise_phase
from gliomorph.statistics.reference_cohort import TRAINING_FLAG_TEXT
from gliomorph.statistics.reliability.exponent_controls import (
    build_exponent_table,
    summarise_reliability,
)
from gliomorph.statistics.reliability.model_verdicts import build_verdict_table
from gliomorph.statistics.reliability.repeatability import (
    build_repeatability_table,
    build_uncertainty_table,
)
from gliomorph.statistics.reliability.site_effects import build_site_table, harmonise_sites
from gliomorph.statistics.survival.added_value import build_added_value_table
from gliomorph.statistics.survival.cox_table import build_cox_table
from gliomorph.statistics.survival.external_validation import validate_saved_models
from gliomorph.statistics.survival.patient_characteristics import build_baseline_table
from gliomorph.statistics.survival.patient_flow import build_patient_flow
from gliomorph.statistics.survival.risk_models import build_survival_file
from gliomorph.statistics.survival.selection_bias import compare_excluded_patients

CLINICAL_COLUMNS = [
    "patient",
    "visit",
    "day",
    "survival_days",
    "event",
    "age",
    "resection",
    "grade",
]
CLINICAL_COLUMNS += ["site", "note"]


def create_scan_table(scan_count, seed=0, model=False, **columns):
    """Return `scan_count` rows whose measures are independent of each other and of survival."""
    rng = np.random.default_rng(seed)
    names = [f"Scan{i:03d}" for i in range(scan_count)]
    table = pd.DataFrame(
        np.nan,
        range(scan_count),
        [*MASK_MEASURE_NAMES, *DETAIL_COLUMNS, *per_subject.MODEL_SCORE_COLUMNS, *CLINICAL_COLUMNS],
    )
    measure_names = [
        name for name in RANKED_MEASURES if model or MEASURES[name].requirement == "mask"
    ]
    values = {
        name: rng.normal(0 if "lambda" in name else 1.9, 0.1, scan_count) for name in measure_names
    }
    values |= {
        "subject": names,
        "patient": columns.get("subject", names),
        "visit": 1,
        "status": "included" if model else "mask_only",
        "reason": None,
        "flags": None,
        "volume_ml": rng.lognormal(2, 1, scan_count),
        "lambda_direct_se": 0.002,
        "lambda_se": 0.004 if model else np.nan,
        "age": rng.normal(60, 10, scan_count),
        "survival_days": rng.exponential(400, scan_count),
        "event": (rng.random(scan_count) < 0.85).astype(int),
    }
    return table.assign(**values | columns)


def add_survival_effect(table, column, hazard_ratio):
    """Return `table` with survival times scaled to `hazard_ratio` per SD of `column`."""
    return table.assign(
        survival_days=table["survival_days"] / hazard_ratio ** stats.zscore(table[column])
    )


def _generate_repeats(shape, noise):
    """Yield copies with noise of `noise` times each measure's SD: an ICC of 2 / (2 + noise²)."""
    rng, measured = np.random.default_rng(1), shape.dropna(subset="df")
    names = [name for name in RANKED_MEASURES if name in MASK_MEASURE_NAMES]
    for test in ("contour", "shift", "thick_slices"):
        copy = measured[["subject", *names]].assign(test=test, draw=0, note="")
        for name in names:
            draws = rng.normal(0, noise.get((name, test), 0.1), len(copy))
            if name == "volume_ml":
                copy[name] *= np.exp(draws)
            else:
                copy[name] += draws * np.nan_to_num(copy[name].std(), nan=0.1)
        yield copy


def create_study(table, clinical=True, noise=None, metadata=None, **config):
    """Return the results of analysing the scans in `table` with the settings in `config`."""
    table = table.copy()
    is_mask_only = table["lambda"].isna().all()
    settings = parse_settings({"estimator": "direct" if is_mask_only else "averaged"} | config)
    if not clinical:
        table[["survival_days", "event", "age"]] = np.nan
    scores = table[["subject", *per_subject.MODEL_SCORE_COLUMNS]]
    shape = table.drop(columns=[*per_subject.MODEL_SCORE_COLUMNS, *CLINICAL_COLUMNS]).assign(
        region="enhancing"
    )
    subjects = per_subject.join_subjects(
        shape, scores, table[["subject", *CLINICAL_COLUMNS]], settings
    )
    patients, statistics = per_subject.select_first_scans(subjects), settings.statistics
    harmonised, repeats = (
        harmonise_sites(patients, statistics),
        pd.concat(_generate_repeats(shape, noise or {})),
    )
    flow, left_out = build_patient_flow(subjects, settings, clinical)
    tables = {
        "subjects": subjects,
        "regions": shape,
        "flow": flow,
        "left_out": left_out,
        "selection": compare_excluded_patients(subjects, statistics),
        "baseline": build_baseline_table(patients, statistics),
        "sites": build_site_table(patients, harmonised, statistics),
        "phase": summarise_phase(subjects, settings.lyapunov.band),
        "reliability": summarise_reliability(build_exponent_table(subjects), None),
        "repeatability": build_repeatability_table(
            shape, repeats, dict(zip(table["subject"], table["patient"], strict=True))
        ),
        "uncertainty": build_uncertainty_table(shape, repeats),
        "verdicts": build_verdict_table([]),
        "reference": pd.DataFrame(columns=RANKED_MEASURES),
        "box_counts": pd.DataFrame(columns=["subject", "size", "count"]),
        "unmatched_ids": pd.DataFrame(columns=["subject", "missing_from"]),
    }
    tables["paper_comparison"] = compare_with_paper({"phase": tables["phase"]})
    if clinical:
        tables["cox"] = build_cox_table(harmonised, settings)
        tables["added_value"] = build_added_value_table(patients, settings)
    if table["patient"].duplicated().any():
        visits = build_visit_table(shape, subjects, {}, settings)
        tables |= tabulate_visits(visits, settings)._asdict()
    tables = {name: simulate_tsv_round_trip(frame) for name, frame in tables.items()}
    return StudyResults(tables, settings, **{"name": "my study"} | (metadata or {}))


def create_validated_study(table, training_table, **config):
    """Return a study of `table` under the Cox models and percentiles of `training_table`."""
    run = create_study(table, metadata={"saved_model": True}, **config)
    flag = serialise_flags([Flag(FlagKind.IN_TRAINING_COHORT, TRAINING_FLAG_TEXT)], "model_flags")
    is_shared = run.subjects["patient"].isin(training_table["patient"])
    subjects = run.subjects.assign(**{k: is_shared.map({True: text}) for k, text in flag.items()})
    saved = build_survival_file(per_subject.add_log_volume(training_table), run.settings)
    summary, patient_rows = validate_saved_models(per_subject.select_first_scans(subjects), saved)
    subjects["df_percentile"] = stats.percentileofscore(training_table["df"], subjects["df"])
    tables = {
        "validation": simulate_tsv_round_trip(summary),
        "validation_subjects": simulate_tsv_round_trip(patient_rows),
    }
    tables |= {"subjects": subjects, "reference": training_table[list(RANKED_MEASURES)]}
    return replace(run, tables={**run.tables, **tables})


def simulate_tsv_round_trip(table):
    """Return `table` with empty strings as missing values, as reading it from a file gives."""
    return table.mask(table.astype(object) == "").infer_objects()


@cache
def create_tissue_slice():
    """Return 128 x 128 tissue codes: an off-centre enhancing ring within irregular oedema."""
    y, x = np.indices((128, 128))
    radius = np.hypot(y - 40, x - 90)
    irregular_radius = radius + 2 * np.sin(9 * np.arctan2(y - 40, x - 90))
    return np.select([radius < 6, radius < 11, irregular_radius < 20], [2, 1, 4]).astype(np.uint8)


def write_preview(path):
    """Write a preview at the default grid size, with noise so it compresses like a real scan."""
    brain = np.hypot(*np.indices((128, 128)) - 64) < 52
    grey = np.random.default_rng(0).normal(110, 15, (3, 128, 128)) * brain + 60 * (
        create_tissue_slice() == 1
    )
    frames = np.packbits(np.stack([create_tissue_slice() == 1] * 24), axis=-1)
    planes = {"t1ce": grey.astype(np.uint8), "tissue": np.stack([create_tissue_slice()] * 3)}
    write_arrays(path, planes | {"frames": frames})
    return str(path)


def add_previews(study, directory):
    """Return `study` with one MRI preview, written to `directory`, for all of its scans."""
    path = write_preview(directory / "preview.npz")
    return replace(
        study, previews={encode_file_stem(name): path for name in study.subjects["subject"]}
    )


def extract_text(page):
    """Return the text of the HTML `page`, without its styles and scripts."""
    page = re.sub(r"<(style|script).*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def replace_tables(study, **tables):
    return replace(study, tables={**study.tables, **tables})
