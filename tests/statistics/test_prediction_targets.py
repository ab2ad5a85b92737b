"""Which patients, classes and predictors a prediction target gets."""

import numpy as np
import pandas as pd
import pytest

from gliomorph.core.errors import InputError
from gliomorph.settings.prediction import TargetSettings
from gliomorph.statistics.prediction.development import develop_predictors
from gliomorph.statistics.prediction.predictors import (
    build_predictor_table,
    encode_columns,
    list_candidate_terms,
    list_encoded_columns,
)
from gliomorph.statistics.prediction.targets import label_patients
from prediction_factories import IDH_TARGET, create_inputs, create_prediction_settings, create_table


def test_predictor_table_keeps_non_enhancing_tumours_and_one_scan_per_patient():
    subjects, regions = create_inputs(5, patient=list("aabcd"), visit=[2, 1, 1, 1, 1])
    subjects.loc[2, "df"], subjects.loc[4, "in_subgroup"] = np.nan, False
    is_empty = (regions["subject"] == "s0_2") & (regions["region"] == "enhancing")
    regions.loc[is_empty | (regions["subject"] == "s0_3"), ["volume_ml", "df"]] = 0, np.nan
    actual = build_predictor_table(subjects, regions, {}).patients
    assert actual["subject"].tolist() == ["s0_1", "s0_2", "s0_3", "s0_4"]
    assert actual["left_out"].notna().tolist() == [False, False, True, True]
    assert actual["enhancing_log1p_volume"][1] == 0


@pytest.mark.parametrize(
    ("values", "levels", "expected"),
    [
        (["Mutant", "WT", "NOS", None], {"positive": "mutant"}, [1, 0, None, None]),
        (["G4", "G2", "G3", "G4"], {"positive": "IV"}, [1, 0, 0, 1]),
        ([1.0, 0.0, np.nan, 1.0], {"positive": 1}, [1, 0, None, 1]),
        (["Yes", "No", "No", "Yes"], {"positive": True}, [1, 0, 0, 1]),
        (["+", "-", "-", "+"], {"positive": "+"}, [1, 0, 0, 1]),
        (["a", "b", "c", "d"], {"positive": ["a", "b"], "negative": "c"}, [1, 1, 0, None]),
    ],
)
def test_label_patients_level_spellings_give_classes_or_reasons(values, levels, expected):
    target = TargetSettings(column="X", **levels)
    actual = label_patients("x", target, create_table(4, clinical_X=values).patients)
    np.testing.assert_array_equal(actual["event"], np.array(expected, float))
    assert actual["left_out"].notna().tolist() == [value is None for value in expected]


def test_label_patients_subgroup_excludes_other_and_missing_levels():
    target = TargetSettings(column="survival", subgroup={"grade": 4})
    actual = label_patients("x", target, create_table(3, grade=["G4", "G2", None]).patients)
    assert actual["left_out"].dropna().tolist() == [
        "grade is outside the target's `subgroup`",
        "no grade value",
    ]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"column": "IDH", "positive": "mutated"}, "asks for IDH = 'mutated'.*'Mutant', 'WT'"),
        ({"column": "IDH"}, "has no `positive`.*This study has: survival"),
        ({"column": "resection", "positive": "GTR"}, "has 'STR', 'biopsy'.*`negative`"),
        (IDH_TARGET | {"covariates": "idh"}, "its own `column`"),
        (IDH_TARGET | {"predictors": "core_sfericity"}, "similar: core_sphericity"),
        (IDH_TARGET | {"predictors": "location"}, "which this study does not have"),
        (IDH_TARGET | {"subgroup": {"grade": 4}}, "no value in that column"),
    ],
)
def test_develop_predictors_invalid_target_raises_and_names_cause(target, message):
    table = create_table(30, resection=["GTR", "STR", "biopsy"] * 10)
    with pytest.raises(InputError, match=message):
        develop_predictors(table, create_prediction_settings(x=target))


def test_feature_table_joins_by_subject_with_levels_and_infinite_values():
    subjects, regions = create_inputs(4)
    features = pd.DataFrame(
        {"subject": ["s0_2", "s0_0", "s0_1"], "side": ["left", "Left", "right"], "note": "text"}
    ).assign(entropy=[2, 0, np.inf], empty=np.nan)
    table = build_predictor_table(subjects, regions, {"table": features})
    terms = list_candidate_terms(TargetSettings(predictors="table"), table)
    columns = list_encoded_columns(table.patients, terms, frozenset())
    assert columns == [("side", "left"), ("side", "right"), ("entropy", None)]
    expected = [[1, 0, 0], [0, 1, np.nan], [1, 0, 2], [np.nan] * 3]
    np.testing.assert_array_equal(encode_columns(table.patients, columns), expected)
