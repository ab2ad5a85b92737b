import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from gliomorph.cohort.scan import Scan
from gliomorph.growth import scans
from gliomorph.growth.domain import Domain, ObservedTumour
from gliomorph.growth.frames import compute_twin_divergence, generate_growth_frames
from gliomorph.growth.intervals import align_raw_visits, assess_interval
from gliomorph.growth.model import GrowthModel, compute_dice
from gliomorph.growth.repeats import redraw_contours, thicken_slices
from gliomorph.growth.scans import FitStatus, GrowthScan, fit_scan, parse_model
from gliomorph.imaging import atlas
from gliomorph.settings import Settings
from gliomorph.settings.inputs import LabelSettings
from gliomorph.statistics import growth

LABELS = LabelSettings(enhancing=4, necrosis=1, oedema=2, ignore=5)
AFFINE = np.diag([2.0, 2, 2, 1])


@pytest.fixture(autouse=True)
def limit_seed_count(monkeypatch):
    fit = scans.fit_growth_model
    monkeypatch.setattr(scans, "fit_growth_model", lambda tumour: fit(tumour, 1))


def create_labels(core_mm, whole_mm, centre=(20, 20, 20)):
    offsets = np.indices((40, 40, 40)) - np.reshape(centre, (3, 1, 1, 1))
    distances = 2 * np.linalg.norm(offsets, axis=0)
    return np.select([distances < core_mm, distances < whole_mm], [4, 2]).astype(np.uint8)


def write_scan(directory, values, name="first", affine=AFFINE, labels=LABELS):
    nib.Nifti1Image(values, affine).to_filename(path := directory / f"{name}.nii")
    return Scan(name, name, {"mask": str(path)}, labels)


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        (create_labels(0, 0), LABELS, FitStatus.TOO_SMALL),
        (create_labels(0, 20), LABELS, FitStatus.TOO_SMALL),
        (create_labels(9, 9), LABELS, FitStatus.LENGTH_OUT_OF_RANGE),
        (create_labels(12, 12), LabelSettings(enhancing=4), FitStatus.TISSUE_NOT_LABELLED),
        (create_labels(12, 18) * 3, LABELS, FitStatus.INVALID_SCAN),
    ],
)
def test_fit_scan_unidentified_length_gives_status_and_no_model(tmp_path, values, labels, expected):
    record = fit_scan(write_scan(tmp_path, values, labels=labels), False, Settings())
    assert record["status"] == expected
    assert record["note"] and "infiltration_length_mm" not in record
    assert parse_model(record) is None


def test_density_map_thresholds_reproduce_both_contours(tmp_path):
    values = create_labels(13, 20, centre=(14, 22, 25))
    scan = write_scan(tmp_path, values)
    model = parse_model(fit_scan(scan, False, Settings()))
    tumour = GrowthScan.from_scan(scan, False, Settings()).build_tumour()
    density = scans.compute_density_map(model, tumour)
    assert compute_dice(density > 0.65, values == 4) > 0.93
    assert compute_dice(density > 0.25, values > 0) > 0.93


def test_growth_scan_cavity_comes_from_ignored_label_or_necrosis(tmp_path):
    values = create_labels(13, 20)
    values[19:21, 19:21, 19:21], values[17, 20, 20] = 5, 1
    scan = write_scan(tmp_path, values)
    for has_cavity_in_necrosis, cavity_values in ((False, [5]), (True, [1, 5])):
        tumour = GrowthScan.from_scan(scan, has_cavity_in_necrosis, Settings()).build_tumour()
        assert np.array_equal(tumour.cavity, np.isin(values, cavity_values))
        assert not (tumour.whole & tumour.cavity).any()
    values[values == 0] = 5  # Healthy tissue, which is too large for a cavity.
    scan = write_scan(tmp_path, values)
    assert GrowthScan.from_scan(scan, False, Settings()).build_tumour().cavity is None


def test_growth_scan_brats_file_has_atlas_anatomy_in_same_orientation(tmp_path):
    ventricles = atlas.load_ventricles().astype(np.uint8)
    scan = write_scan(tmp_path, 2 * ventricles[::-1, ::-1], affine=atlas.BRATS_AFFINE)
    tumour = GrowthScan.from_scan(scan, False, Settings()).build_tumour()
    assert np.median(tumour.diffusivity[tumour.whole]) == 0
    assert tumour.compute_diffusivity(tumour.box)[tumour.whole[tumour.box]].min() > 0
    settings = Settings().apply_overrides({"growth": {"anatomy": "uniform"}})
    assert not GrowthScan.from_scan(scan, False, settings).uses_atlas
    assert not scans.is_in_atlas_space(np.roll(ventricles, 100, axis=0), atlas.ATLAS_AFFINE)


@pytest.mark.parametrize("perturb", [redraw_contours, thicken_slices])
def test_perturbed_mask_differs_but_keeps_its_position(tmp_path, perturb):
    values = create_labels(13, 20, centre=(11, 22, 27))
    scan = GrowthScan.from_scan(write_scan(tmp_path, values), False, Settings())
    perturbed = perturb(scan, np.random.default_rng(0)).build_tumour()
    assert 0.7 < compute_dice(perturbed.whole, values > 0) < 0.99


def test_assess_interval_shifted_visit_is_scored_through_its_transform(tmp_path):
    first = write_scan(tmp_path, create_labels(10, 16))
    second = write_scan(tmp_path, create_labels(13, 20, centre=(25, 20, 20)), "second")
    sources = {"first": (first, False), "second": (second, False)}
    records = {"first": fit_scan(first, False, Settings()), "second": {"status": "fitted"}}
    transform = nib.affines.from_matvec(np.eye(3), [-10, 0, 0])
    interval = {"previous_subject": "first", "subject": "second", "interval_days": 50}
    interval |= {"surgery": "no", "is_aligned": True}
    interval["transform"] = " ".join(map(str, transform.ravel()))

    def assess_changed_interval(**changes):
        return assess_interval(interval | changes, records, sources, Settings())

    row = assess_changed_interval()
    assert min(row["dice_whole_model"], row["dice_whole_dilation"]) > 0.93
    assert row["front_speed_mm_per_day"] == pytest.approx(3.5 / 50, rel=0.5)
    assert (
        assess_changed_interval(**align_raw_visits(interval, ["first", "second"]))[
            "dice_whole_model"
        ]
        < 0.8
    )
    assert (
        assess_changed_interval(**align_raw_visits(interval, ["first"]))["outline_status"]
        == "not_aligned"
    )
    assert assess_changed_interval(surgery="yes") == {
        "rate_status": "surgery",
        "outline_status": "surgery",
    }
    expected = {"rate_status": "days_unknown", "outline_status": "not_aligned"}
    assert assess_changed_interval(interval_days=np.nan, is_aligned=False) == expected


def test_growth_frames_are_nested_and_start_at_fitted_contour():
    whole = np.ones((40, 40, 40), bool)
    domain = Domain(ObservedTumour(whole, whole, np.full(3, 2.0)), 2, 0)
    model = GrowthModel(2.5, 6.5, np.array([[36.0, 40, 44]]), np.ones(1))
    frames = np.array(generate_growth_frames(model, domain, 0.25, 5, domain.axes))
    assert np.array_equal(frames[0], model.solve_density(domain) > 0.25)
    assert (frames[1:] >= frames[:-1]).all()
    assert (np.diff(frames.sum(axis=(1, 2, 3))) > 0).all()
    # Diffusion smooths the noise, so twins separate less than the contour's area grows.
    area_growth = 2 / 3 * np.log(frames[-1].sum() / frames[0].sum())
    assert -2 < compute_twin_divergence(model, domain, 0.25, np.random.default_rng(0)) < area_growth


def test_model_table_mixed_anatomies_keep_only_commonest():
    records = [
        {"subject": str(index), "anatomy": name, "status": "fitted", "infiltration_length_mm": 2.0}
        | {"note": ""}
        for index, name in enumerate(["atlas", "uniform", "atlas"])
    ]
    table = growth.build_model_table(records)
    assert table["infiltration_length_mm"].isna().tolist() == [False, True, False]
    assert table["status"][1] == "other_anatomy"


@pytest.mark.parametrize(
    ("gain", "patient_count", "expected"),
    [(0.05, 12, "model"), (0.002, 12, "dilation"), (0.05, 2, "dilation")],
)
def test_summarise_outlines_prefers_model_only_if_it_wins_over_patients(
    gain, patient_count, expected
):
    values = {"model": 0.7 + gain + np.repeat([-0.02, 0.02], 6), "last_mask": 0.6, "dilation": 0.7}
    columns = {
        f"{metric}_{method}": values.get(method, 0.9)
        for metric, baselines in growth.BASELINES.items()
        for method in ("model", *baselines)
    }
    table = growth.summarise_outlines(
        pd.DataFrame(columns).assign(patient=np.arange(12) % patient_count)
    )
    assert table["preferred"].tolist() == [expected] * 4 + ["margin"]


def test_list_intervals_skipped_visit_keeps_its_surgery():
    visits = pd.DataFrame({"subject": list("abcd"), "visit": range(4), "day": [0, 30, 90, 100]})
    visits = visits.assign(patient="p", region="enhancing", volume_ml=5.0)
    visits["operated"] = [None, True, False, False]
    alignments = pd.DataFrame({"previous_subject": ["a", "c"], "subject": ["c", "d"]})
    intervals = growth.list_intervals(visits, alignments, Settings().follow_up)
    assert [(row["interval_days"], row["surgery"]) for row in intervals] == [
        (90, "yes"),
        (10, "no"),
    ]


def test_partial_r_shared_covariate_is_removed():
    covariate, first, second = np.random.default_rng(0).standard_normal((3, 2000))
    x, y = 3 * covariate + first, 3 * covariate + 0.6 * first + 0.8 * second
    assert growth.estimate_partial_r(x, y, covariate)["value"] == pytest.approx(0.6, abs=0.05)
