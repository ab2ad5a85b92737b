"""The patient flow and the baseline table."""

import numpy as np
import pytest

from cohort_factories import (
    create_cohort,
    index_result_rows,
)
from gliomorph.settings import Settings
from gliomorph.settings.statistics import StatisticsSettings
from gliomorph.statistics.survival.cox_table import build_cox_table
from gliomorph.statistics.survival.patient_characteristics import build_baseline_table
from gliomorph.statistics.survival.patient_flow import build_patient_flow


def test_baseline_table_small_cohort_matches_manual_values():
    table = create_cohort(
        5,
        age=[40, 50, 60, None, 99],
        resection=["GTR", "GTR", "STR", None, "STR"],
        survival_days=[10, 20, 30, 40, None],
        event=[1, 0, 1, 1, None],
    )
    actual = (
        build_baseline_table(table, StatisticsSettings())
        .fillna({"level": ""})
        .set_index(["variable", "level"])
    )
    assert actual.loc[("age", ""), ["n", "median", "q1", "q3", "missing"]].tolist() == [
        3,
        50,
        45,
        55,
        1,
    ]
    assert actual.loc[("resection", "GTR"), ["n", "percent"]].tolist() == pytest.approx(
        [2, 200 / 3]
    )
    assert (actual["n"]["patients", ""], actual["n"]["survival_events", ""]) == (4, 3)
    assert actual["median"]["survival_days", ""] == 30


@pytest.mark.parametrize("seed", range(4))
def test_patient_flow_missing_values_counts_add_up_to_each_model(seed):
    rng, table = np.random.default_rng(seed), create_cohort(50, seed)
    for column in ("df", "age", "survival_days", "lambda_direct"):
        table[column] = table[column].mask(rng.random(50) < 0.15)
    table = table.assign(
        patient=rng.integers(40, size=50).astype(str),
        in_subgroup=rng.random(50) < 0.9,
        reason="no region",
        visit=lambda t: t.groupby("patient").cumcount() + 1,
    )
    visit = ["earliest", "latest"][seed % 2]
    usable = table[table["df"].notna() & table["in_subgroup"]]
    table["in_statistics"] = table.index.isin(
        usable.drop_duplicates("patient", keep=["first", "last"][seed % 2]).index
    )
    settings = Settings().apply_overrides(
        {
            "statistics": {
                "subgroup": {"site": "A"},
                "visit": visit,
                "measures": ["df", "lambda_direct"],
            }
        }
    )
    flow, left_out = build_patient_flow(table, settings, has_clinical_table=True)
    sizes = flow.set_index("step")["n"]
    assert (sizes[flow["after"][1:]].to_numpy() == (flow["n"] + flow["left_out"])[1:]).all()
    assert left_out["reason"].notna().all()
    assert (
        left_out["step"].value_counts().to_dict()
        == flow.set_index("step").query("left_out > 0")["left_out"].to_dict()
    )
    models = index_result_rows(
        build_cox_table(usable.drop_duplicates("patient"), settings), "model", "terms"
    )["n"]
    assert (
        flow.dropna(subset="model").set_index(["model", "terms"])["n"].to_dict() == models.to_dict()
    )
