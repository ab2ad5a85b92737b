"""The follow-up analysis from visits to tables, shared by the workflow and the API."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gliomorph.cohort.volume_table import read_volume_table
from gliomorph.core.arrays import Array
from gliomorph.settings import Settings, parse_settings
from gliomorph.statistics.follow_up.forecast import forecast_volumes, list_forecasts
from gliomorph.statistics.follow_up.forecast_intervals import build_forecast_intervals
from gliomorph.statistics.follow_up.summary import summarise_follow_up
from gliomorph.statistics.follow_up.visit_changes import analyse_visits


class FollowUpTables(NamedTuple):
    """The tables of these names in `results/tables/`."""

    follow_up: pd.DataFrame
    forecast: pd.DataFrame
    forecast_held_out: pd.DataFrame
    follow_up_summary: pd.DataFrame


def _predict_with_ode(*arguments: Any) -> Array:
    """Call the Neural ODE forecaster, imported lazily so that small cohorts never load torch."""
    from gliomorph.dynamics.forecast import predict_volumes

    return predict_volumes(*arguments)


def tabulate_visits(
    visits: pd.DataFrame,
    settings: Settings,
    unused_columns: Sequence[str] = (),
    table_warnings: Sequence[str] = (),
) -> FollowUpTables:
    """Return the follow-up tables of `visits`, which has one row per visit and region.

    `unused_columns` and `table_warnings` describe the input table, and are added to the summary.
    """
    follow_up_settings, seed = settings.follow_up, settings.seed
    table = analyse_visits(visits, follow_up_settings)
    future_forecasts, held_out = forecast_volumes(
        build_forecast_intervals(table, follow_up_settings.horizon_days, seed),
        _predict_with_ode,
        seed,
    )
    summary = summarise_follow_up(
        table,
        future_forecasts,
        held_out,
        unused_columns,
        follow_up_settings.region,
        seed,
        table_warnings,
    )
    return FollowUpTables(
        table, list_forecasts(table, future_forecasts, summary), held_out, summary
    )


def tabulate_volumes(path: str | Path, settings: Settings) -> FollowUpTables:
    """Return the follow-up tables of the volume table at `path`."""
    table_warnings: list[str] = []
    rows, unused_columns = read_volume_table(
        Path(path).expanduser(), settings.follow_up, table_warnings
    )
    return tabulate_visits(pd.DataFrame(rows), settings, unused_columns, table_warnings)


def follow_volumes(path: str | Path, seed: int = 0, **settings: Any) -> FollowUpTables:
    """Return growth, response classes and forecasts for the volume table at `path`.

    `settings` are the keys of the config's `follow_up` section, such as `surgery="never"`.
    """
    return tabulate_volumes(path, parse_settings({"seed": seed, "follow_up": settings}))
