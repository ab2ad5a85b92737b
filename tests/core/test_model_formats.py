"""Every released format of the saved model reproduces its stored scores."""

import numpy as np
import pytest

from cohort_factories import create_cohort
from gliomorph import api
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.files import read_json
from gliomorph.core.saved_model import FORMAT
from gliomorph.statistics.reference_cohort import build_reference_table
from gliomorph.statistics.survival.external_validation import validate_saved_models
from helpers import AFFINE, BRATS_LABELS, ROOT

DATA = ROOT / "tests/data"


@pytest.mark.parametrize("number", [3, 8])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_score_scan_stored_model_reproduces_stored_scores(version, number):
    expected = read_json(DATA / f"scores-format-{version}.json")[str(number)]
    images = generate_phantom(number, 4.0, 0)
    mask, model = images.pop("seg"), api.open_model(DATA / f"model-format-{version}")
    actual = api.score_scan(
        model, **images, mask=mask, labels=BRATS_LABELS, affine=AFFINE, subject="N"
    )
    for name, value in expected.items():
        # Another processor rounds the images differently.
        is_image_derived = name.startswith(("lambda", "latent")) and not name.endswith("percentile")
        # From format 3, percentiles are interpolated, so they follow that rounding too.
        is_interpolated = version >= 3 and name in ("lambda_percentile", "lambda_paper_percentile")
        tolerance = 2e-2 if is_interpolated else 2e-3 if is_image_derived else 1e-6
        assert actual[name] == pytest.approx(value, rel=tolerance), name
    assert {name for name in actual if name.endswith("_percentile")} <= set(expected)
    assert [verdict["part"] for verdict in model.verdicts] == ["autoencoder", "flow"]
    mask_scores = api.score_mask(model, mask, BRATS_LABELS, AFFINE)
    assert mask_scores["roughness_percentile"] == actual["roughness_percentile"]


def test_score_mask_stored_predictors_reproduce_stored_predictions():
    mask, model = generate_phantom(3, 4.0, 0)["seg"], DATA / "model-format-3"
    actual = api.score_mask(model, mask, BRATS_LABELS, AFFINE, clinical={"age": 60})["predictions"]
    assert actual["idh"]["full"]["probability"] == pytest.approx(0.529215, rel=1e-4)
    expected_survival = {12: 0.636305, 24: 0.197951}
    assert actual["survival"]["full"]["survival"] == pytest.approx(expected_survival, rel=1e-4)


def test_validation_format_2_risks_equal_stored_linear_predictor():
    saved, table = api.open_model(DATA / "model-format-2").survival, create_cohort(8)
    _, patient_risks = validate_saved_models(table, saved)
    for model in saved["models"]:
        scaled = [(table[c["term"]] - c["mean"]) / c["sd"] for c in model["codings"]]
        risk = patient_risks["risk"][patient_risks["model"] == model["name"]]
        np.testing.assert_allclose(risk, np.dot(model["weights"], scaled))
    assert len(saved["models"]) == 3


@pytest.mark.parametrize(("version", "scan_count"), [(1, 3), (2, 16)])
def test_open_model_older_format_uses_embedded_cohort(version, scan_count):
    model = api.open_model(DATA / f"model-format-{version}")
    expected = {"model_scan_count": scan_count, "overlap_checked": True, "reference_grades": {}}
    assert model.report_fields == expected
    assert len(build_reference_table(model)) == scan_count
    assert model.training_cohort.has_patient("SYNTHETIC_002") == (version == 2)
    assert not model.training_cohort.has_patient("Synthetic_999")
