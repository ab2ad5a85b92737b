"""Input paths can hold patients' names, so they reach the logs but no page or table."""

import numpy as np
import pytest

from cli_helpers import run_gliomorph
from gliomorph.cohort.checks.scan_loading import check_scan
from gliomorph.cohort.redaction import redact_skipped_inputs
from gliomorph.cohort.scan import Scan
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from gliomorph.core.tables import read_table
from gliomorph.pipeline.planning.study import plan_study
from gliomorph.settings.inputs import LabelSettings
from helpers import BRATS_LABELS, TINY_CONFIG, save_nifti

NAME = "Quillfeather"
CUBE = np.pad(np.full((3, 3, 3), 4, "u1"), 2)


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha", "txt"])
@pytest.mark.parametrize("fault", ["garbage", "empty", "missing", "link", "directory"])
def test_check_scan_unreadable_file_is_named_by_role(tmp_path, suffix, fault):
    path = tmp_path / f"{NAME}'s  \\ scans" / f"{NAME}.{suffix}"
    path.parent.mkdir()
    if fault == "link":
        path.symlink_to(f"{NAME}_moved")
    elif fault == "directory":
        path.mkdir()
    elif fault != "missing":
        path.write_text(NAME * 99 * (fault == "garbage"))
    check = check_scan(Scan("S", "S", {"mask": str(path)}, LabelSettings(**BRATS_LABELS)), 4)
    assert check.problem.startswith("the mask file ")
    assert NAME not in check.problem
    assert str(path) in check.problem_with_paths


def test_redaction_directory_layout_lists_every_file_without_its_path(tmp_path, caplog):
    root = tmp_path / NAME
    for name in ("S1_seg.nii", "S1_seg.nii.gz", "S2_seg.nii", f"S2_{NAME}_t1Gd.nii", "S3_seg.nii"):
        save_nifti(root / f"{NAME}{name[1]}" / name, CUBE)
    (root / f"{NAME}.pdf").touch()
    (root / f"{NAME}_link").symlink_to(f"{NAME}_moved")
    (root / f"{NAME}_same").symlink_to(f"{NAME}3")
    study = plan_study({"data": str(root), "labels": BRATS_LABELS, "on_invalid": "exclude"}, {})
    problems = [check_scan(scan, 4).problem for scan in study.scans]
    with caplog.at_level("INFO", "gliomorph"):
        entries = redact_skipped_inputs(study.skipped_inputs, study.scans, {})
    assert list(map(bool, problems)) == [True, True, False]
    assert NAME not in str([problems, entries])
    assert len({entry.name for entry in entries}) == 5
    assert "image 2 (named like a t1ce in the directory of S2)" in [e.name for e in entries]
    assert f"image 2: {root}/{NAME}2/S2_{NAME}_t1Gd.nii" in caplog.text


@pytest.mark.slow
def test_run_with_name_in_every_path_writes_it_to_logs_only(tmp_path):
    root, rows = tmp_path / f"{NAME}_data", ["subject,mask,mask_2,notes"]
    for index in range(5):
        path = save_nifti(
            root / f"{NAME}{index}" / f"{NAME}.nii.gz", generate_phantom(index, 4.0, 0)["seg"]
        )
        rows.append(f"S{index},{path},{root / f'{NAME}_second.nii' if index == 0 else ''},")
    path.write_text("damaged")
    save_nifti(path.with_name(f"{NAME}_flair.nii"), CUBE)
    (sheet := root / f"{NAME}.csv").write_text("\n".join(["A title", *rows]))
    (clinical := root / f"{NAME}_outcomes.csv").write_text(
        "A title\nID,OS,extra\n" + "".join(f"S{i},{100 + 37 * i},x\n" for i in range(6))
    )
    config = [f"labels={BRATS_LABELS}", "on_invalid=exclude", f"clinical={clinical}"]
    config.append("clinical_columns={id: ID, time: OS, unit: days, all_died: true}")
    output_directory = tmp_path / f"{NAME}_study"
    options = [
        "--out",
        output_directory,
        "--cores",
        1,
        "--configfile",
        TINY_CONFIG,
        "--config",
        *config,
    ]
    run_gliomorph("run", sheet, *options)

    results = output_directory / "results"
    suffixes = (".tsv", ".html", ".txt", ".svg", ".pdf", ".png")
    published = [p for p in results.rglob("*") if p.suffix in suffixes or p.parent.name == "model"]
    assert {"index.html", "S4.html", "unused.tsv", "findings.txt"} <= {p.name for p in published}
    assert [path for path in published if NAME.encode() in path.read_bytes()] == []
    assert "The mask file is damaged" in (results / "patients/S4.html").read_text()
    assert "Thick slices" in (results / "report/index.html").read_text()
    assert {"scan", "second mask", "image"} <= set(
        read_table(results / "tables/unused.tsv")["kind"]
    )
    log_text = (results / "logs/summarise_cohort.log").read_text()
    assert all(f"{NAME}{end}" in log_text for end in (".nii.gz", "_second.nii", "_flair.nii"))
