"""A prediction study from masks and a table without survival times, and its saved model."""

import pytest

from gliomorph import api
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.tables import read_table
from helpers import BRATS_LABELS, run_snakemake, write_subject


def write_study(directory, numbers):
    """Write masks and a table in which younger patients are mutant. Return the config."""
    rows = [f"P{n},{30 + n * 7 % 40},{'Mutant' if n * 7 % 40 < 20 else 'WT'}" for n in numbers]
    for number in numbers:
        write_subject(directory, f"P{number}", {"seg": generate_phantom(number, 4.0, 0)["seg"]})
    (directory / "table.csv").write_text("\n".join(["ID,Age,IDH", *rows]))
    clinical = [f"clinical={directory / 'table.csv'}", "clinical_columns={id: ID}"]
    return [f"data={directory}", "layout=brats2020", *clinical]


@pytest.mark.slow
def test_prediction_saved_model_gives_same_probability_in_workflow_and_api(tmp_path):
    config = write_study(tmp_path / "first", range(1, 29))
    config.append("prediction={targets: {idh: {column: IDH, positive: Mutant}}, repeats: 1}")
    run_snakemake(tmp_path / "a", "results/model/model.json", config=config)
    results = read_table(tmp_path / "a/results/tables/prediction.tsv")
    auc = results.query("evaluation == 'cross_validation' and metric == 'auc'").set_index("model")
    assert auc["value"]["baseline"] > 0.8

    model = tmp_path / "a/results/model"
    config = [*write_study(tmp_path / "second", [28, 30]), f"model={model}"]
    run_snakemake(tmp_path / "b", "results/tables/prediction.tsv", config=config)
    rows = read_table(tmp_path / "b/results/tables/prediction_subjects.tsv")
    rows = rows[rows["model"] == "full"].set_index("subject")
    assert rows["left_out"].dropna().to_dict() == {"P28": "the model was trained on this patient"}
    mask = tmp_path / "second/P30/P30_seg.nii.gz"
    actual = api.score_mask(model, mask, BRATS_LABELS, clinical={"Age": 40})["predictions"]["idh"]
    assert actual["full"]["probability"] == pytest.approx(rows["probability"]["P30"], abs=1e-5)
    assert actual["full"]["performance"]["value"] == pytest.approx(auc["value"]["full"])
    without_age = api.score_mask(model, mask, BRATS_LABELS)["predictions"]["idh"]
    assert "age" in without_age["baseline"]["imputed"]
