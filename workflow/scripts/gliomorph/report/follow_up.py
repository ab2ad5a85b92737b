"""The Follow-up section and its findings, from `follow_up_summary.tsv`."""

from collections.abc import Iterator

import pandas as pd

from gliomorph.core.text_format import (
    capitalise_first,
    format_count,
    format_estimate,
    format_fixed,
    format_number,
    format_text,
)
from gliomorph.report.blocks import (
    Method,
    ReportTable,
    Section,
    build_table,
)
from gliomorph.report.references import REFERENCES
from gliomorph.report.study_results import StudyResults
from gliomorph.settings.follow_up import FollowUpSettings
from gliomorph.statistics.follow_up.forecast import LAST_VALUE_METHOD, ODE_METHOD
from gliomorph.statistics.follow_up.response import RESPONSE_CLASSES

# The forecaster has its own name, because "the Neural ODE" is the model behind λ (ODE).
METHOD_LABELS = {ODE_METHOD: "the volume forecaster", LAST_VALUE_METHOD: "the last value"}
MAX_PATIENT_ROWS = 2000


def _format_statistic(rows: pd.DataFrame, name: str, format_spec: str) -> str:
    """Return statistic `name` of `rows` in `format_spec`, with its 95% interval if it has one."""
    value, low, high = (rows[column][name] for column in ("value", "lower", "upper"))
    interval = (
        "" if pd.isna(low) else f" (95% interval {low:{format_spec}} to {high:{format_spec}})"
    )
    return f"{value:{format_spec}}{interval}"


def _describe_cautions(rows: pd.DataFrame) -> Iterator[str]:
    """Yield the problems in the cohort's `rows` that bias the follow-up results."""
    values, notes = rows["value"], rows["note"]
    if values["intervals_unclear"]:
        yield (
            f"Large falls that may be response or surgery: {values['intervals_unclear']:.0f}. "
            "They are left out, and later visits get a class only if it holds either way, so "
            "responses are missed and growth is overstated. Set `follow_up.surgery` to `never` "
            "or to the days of surgery, or add a `surgery` column."
        )
    if "visits_with_cavity" in values:
        yield (
            "LUMIERE labels the resection cavity as necrosis. Visits after surgery whose necrosis, "
            f"core or whole volume therefore includes it: {values['visits_with_cavity']:.0f}. "
            "The growth and forecasts of those regions are not of tumour alone."
        )
    if "table_warnings" in values:
        yield notes["table_warnings"]


def _describe_cohort(rows: pd.DataFrame, has_lesions: bool = False) -> Iterator[str]:
    """Yield the visit counts, exclusions and response classes in the cohort's `rows`."""
    values, notes = rows["value"], rows["note"]
    yield (
        f"Intervals between visits that were compared: {values['intervals_followed']:.0f}. "
        f"Left out because they cross surgery: {values['intervals_across_surgery']:.0f}."
    )
    if values["unused_columns"]:
        yield f"These columns of the visit table were not used: {notes['unused_columns']}."
    if values["classified"]:
        basis = "volume and new lesions" if has_lesions else "volume alone"
        counts = ", ".join(
            f"{name} {values[name.replace(' ', '_')]:.0f}" for name in RESPONSE_CLASSES
        )
        yield (
            f"The visits' classes by {notes['classified']} {basis} are: {counts}. "
            "This is not a RANO assessment."
        )
    else:
        yield f"No visit has a response class: no two {notes['classified']} volumes are comparable."
    if "rating_agreement" in values:
        kappa = f", with a κ of {_format_statistic(rows, 'rating_kappa', '.2f')}."
        yield (
            f"The class agrees with the table's rating at {values['rating_agreement']:.0%} of the "
            "visits that have both" + (kappa if pd.notna(values["rating_kappa"]) else ".")
        )


def _summarise_forecast(region: str, rows: pd.DataFrame) -> str:
    """Return how the volume forecaster did for `region`, or "" if it was not fitted."""
    values = rows["value"]
    if pd.isna(values.get("error_neural_ode")):
        return ""
    error, last_value, linear = (
        values[f"error_{k}"] for k in ("neural_ode", "last_value", "linear")
    )
    verb = "beat" if values.get("uses_neural_ode") else "did not detectably beat"
    rival = "a linear model did better" if linear < error else "a linear model did no better"
    return (
        f"For the next {region} volume, the volume forecaster {verb} the last value on held-out "
        f"patients (error {error:.2f} against {last_value:.2f}); {rival} ({linear:.2f})."
    )


def _split_summary(summary: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return the cohort's rows of `summary`, and each region's, all indexed by statistic."""
    groups = {
        str(k): rows for k, rows in summary.set_index("statistic").groupby("group", sort=False)
    }
    return groups.pop("all"), groups


def _build_headline(cohort: pd.DataFrame, regions: dict[str, pd.DataFrame]) -> str:
    """Return the size of the follow-up, and the forecast result of the classed region."""
    values, region = cohort["value"], cohort["note"]["classified"]
    size = (
        f"{format_count(values['visits'], 'visit')} of "
        f"{format_count(values['patients'], 'patient')}"
    )
    forecast = _summarise_forecast(region, regions[region]) if region in regions else ""
    return f"Follow-up covers {size}. {forecast}".strip()


def describe_follow_up(summary: pd.DataFrame) -> list[str]:
    """Return all findings in `summary` as sentences, for a text file."""
    cohort, regions = _split_summary(summary)
    return [
        _build_headline(cohort, regions),
        *_describe_cautions(cohort),
        *_describe_cohort(cohort),
    ]


def _build_forecast_table(regions: dict[str, pd.DataFrame]) -> ReportTable:
    """Return each region's forecast method, held-out errors and interval coverage."""
    table_rows = [
        {
            "Region": capitalise_first(region),
            "Forecast by": METHOD_LABELS[
                ODE_METHOD if rows["value"]["uses_neural_ode"] else LAST_VALUE_METHOD
            ],
            "Held-out patients": format_fixed(rows["value"]["held_out_patients"], ".0f"),
            "Last value": format_fixed(rows["value"]["error_last_value"]),
            "Linear model": format_fixed(rows["value"]["error_linear"]),
            "Volume forecaster": format_fixed(rows["value"]["error_neural_ode"]),
            "Within the 90% interval": format_estimate(rows.loc["coverage"], format_spec=".0%"),
            "Why this method": format_text(rows["note"]["uses_neural_ode"]),
        }
        for region, rows in regions.items()
        if "uses_neural_ode" in rows.index
    ]
    note = (
        "Errors are the mean absolute error of log(1 + ml) at the next visit. The volume "
        "forecaster is a neural ODE of volumes over real time, and takes no part in any λ."
    )
    if len({row["Why this method"] for row in table_rows}) == 1:  # State a shared reason once.
        reason, *_ = [row.pop("Why this method") for row in table_rows]
        note += f" {capitalise_first(reason)}."
    return build_table("forecasts", "Forecasts of the next volume", table_rows, note)


def _build_patient_table(follow_up: pd.DataFrame, region: str) -> ReportTable:
    """Return the latest visit of each patient with several, for at most `MAX_PATIENT_ROWS`."""
    visits = follow_up[follow_up["region"] == region]
    latest = visits[visits.duplicated("patient")].drop_duplicates("patient", keep="last")
    rows = [
        {
            "Patient": row["patient"],
            "Visit": format_fixed(row["visit"], ".0f"),
            "Day": format_fixed(row["day"], ".0f"),
            "Volume (ml)": format_number(row["volume_ml"]),
            "Change (ml)": format_number(row["change_ml"]),
            "Class": format_text(row["response"]),
            "Note": format_text(row["note"]),
        }
        for row in latest.head(MAX_PATIENT_ROWS).to_dict("records")
    ]
    note = f"Of the {region} region. `follow_up.tsv` has every visit and region."
    if len(latest) > len(rows):
        note += f" These are the first {len(rows)} of {len(latest)} patients."
    return build_table(
        "latest-visits", "Each patient's latest visit", rows, note, is_collapsed=True
    )


def _describe_methods(settings: FollowUpSettings) -> list[Method]:
    baseline = ""
    if isinstance(settings.baseline_visit, dict):
        baseline = " The baseline was set for each patient."
    elif settings.baseline_visit != 1:
        baseline = f" The baseline was visit {settings.baseline_visit}."
    response = (
        "Between visits, intervals that cross surgery were left out. Where surgery was not "
        f"recorded, a fall of {settings.response_percent:g}% or more was also left out, and later "
        "visits were classed only if the class was the same with and without surgery there."
        f"{baseline} The {settings.region} volume was classed as progression from "
        f"{settings.progression_percent:g}% above its nadir, and as response from "
        f"{settings.response_percent:g}% below its baseline, where it had at least "
        f"{settings.measurable_ml:g} ml. This is not a RANO assessment; modified RANO uses 40% "
        "and 65%."
    )
    forecast = (
        "The next volume was forecast by the volume forecaster, a neural ODE over real time, where "
        "that beat the last value on held-out patients, and otherwise by the last value."
    )
    return [Method(response, [REFERENCES["rano"]]), Method(forecast, [REFERENCES["ode"]])]


def build_section(study: StudyResults) -> Section | None:
    """Return the response classes and forecasts, if any patient has several visits."""
    if "follow_up_summary" not in study.tables:
        return None
    cohort, regions = _split_summary(study.tables["follow_up_summary"])
    return Section(
        "follow-up",
        "Follow-up",
        _build_headline(cohort, regions),
        cautions=list(_describe_cautions(cohort)),
        paragraphs=list(_describe_cohort(cohort, "alignment" in study.tables["follow_up"])),
        tables=[
            _build_forecast_table(regions),
            _build_patient_table(study.tables["follow_up"], cohort["note"]["classified"]),
        ],
        figures=("follow_up", "visits"),
        methods=_describe_methods(study.settings.follow_up),
    )
