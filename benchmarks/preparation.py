"""From four raw series to a prepared scan, beside SimpleITK doing the same four registrations."""

import resource
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from nibabel.affines import from_matvec

from benchmarks.motion import acquire_slices, add_skull, draw_motion, get_centre
from benchmarks.timing import SETTINGS, Result, build_result_row, run_in_subprocess, time_call
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_loading import read_role
from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.cohort.synthetic.dicom_writer import write_dicom_series
from gliomorph.core.arrays import Array, create_rng
from gliomorph.core.files import read_json
from gliomorph.imaging.atlas import ATLAS_AFFINE, ATLAS_SHAPE, load_brain_mask, load_t1
from gliomorph.imaging.brain_extraction import extract_brain
from gliomorph.imaging.preparation import (
    REFERENCE,
    compute_dice,
    register_sequences,
    register_to_atlas,
)
from gliomorph.imaging.preparation_files import write_prepared_scan
from gliomorph.imaging.registration import RADIUS_MM, measure_displacement, sample_interior
from gliomorph.imaging.resampling import resample_image, resample_isotropic
from gliomorph.readers.images.image import Image

# How much worse than the better SimpleITK setting ours may be.
ERROR_TOLERANCE_MM, DICE_TOLERANCE = 0.1, 0.005


def convert_to_itk(image: Image) -> Any:
    """The image keeps its RAS coordinates, so ITK's transforms are in RAS too."""
    converted = sitk.GetImageFromArray(image.values.T.astype(np.float32))
    zooms = np.linalg.norm(image.affine[:3, :3], axis=0)
    converted.SetSpacing(zooms.tolist())
    converted.SetDirection((image.affine[:3, :3] / zooms).ravel().tolist())
    converted.SetOrigin(image.affine[:3, 3].tolist())
    return converted


def register_with_itk(fixed: Image, moving: Image, is_tuned: bool) -> Array:
    """Mattes mutual information on three levels, as in SimpleITK's registration tutorial.

    The tuned setting works at 2 mm, starts from the centres of mass and adapts its step.
    """
    if is_tuned:
        fixed, moving = (resample_isotropic(image, 2) for image in (fixed, moving))
    pair, method = (convert_to_itk(fixed), convert_to_itk(moving)), sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32 if is_tuned else 50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    modes = sitk.CenteredTransformInitializerFilter
    if is_tuned:
        mode = modes.MOMENTS
        method.SetMetricSamplingPercentagePerLevel([0.5, 0.1, 0.03], seed=1)
        method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 100, 0.7, 1e-10)
        method.SetOptimizerScales([RADIUS_MM**2] * 3 + [1] * 3)
        method.SetSmoothingSigmasPerLevel([4, 2, 0])
    else:
        mode = modes.GEOMETRY
        method.SetMetricSamplingPercentage(0.01, seed=1)
        method.SetOptimizerAsGradientDescent(1, 100, 1e-6, 10)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetSmoothingSigmasPerLevel([2, 1, 0])
    transform = sitk.Euler3DTransform(
        sitk.CenteredTransformInitializer(*pair, sitk.Euler3DTransform(), mode)
    )
    method.SetInitialTransform(transform)
    method.Execute(*pair)
    rotation = np.reshape(transform.GetMatrix(), (3, 3))
    return from_matvec(rotation, np.array(transform.TransformPoint((0, 0, 0))))


def time_registrations(
    contestant: str, images: Mapping[str, Image], brain: Image, motions: Mapping[str, Array]
) -> Result:
    """Return the CPU seconds, the largest error between two sequences, and the atlas Dice."""
    reference, atlas = images[REFERENCE], Image(load_t1(), ATLAS_AFFINE)

    def register_scan() -> tuple[dict[str, Array], Array]:
        if contestant == "ours":
            transforms, _ = register_sequences(images, REFERENCE, brain)
            return transforms, register_to_atlas(reference, brain)
        is_tuned = contestant == "tuned"
        transforms = {
            name: np.eye(4) if name == REFERENCE else register_with_itk(reference, image, is_tuned)
            for name, image in images.items()
        }
        stripped = Image(reference.values * brain.values, reference.affine)
        return transforms, register_with_itk(atlas, stripped, is_tuned)

    seconds, (transforms, to_reference) = time_call(register_scan)
    inside = resample_image(brain, ATLAS_SHAPE, ATLAS_AFFINE, to_reference, order=0)
    residuals = [np.linalg.solve(motions[name], matrix) for name, matrix in transforms.items()]
    points = sample_interior(brain)
    errors = [measure_displacement(*pair, points) for pair in combinations(residuals, 2)]
    return {
        "seconds": seconds,
        "error_mm": max(errors),
        "dice": compute_dice(inside, load_brain_mask()),
    }


def time_whole_job(scan: Scan, output_directory: Path) -> Result:
    """Prepare `scan`, and return this process's CPU seconds, with imports, and peak memory."""
    names = {name: f"{name}.nii.gz" for name in (*CHANNELS, "brain")}
    names |= {f"{channel}_transform": f"{channel}.tfm" for channel in CHANNELS}
    names |= {"overlays": "o.webp", "arrays": "a.npz", "metrics": "m.json", "check": "c.json"}
    outputs = {key: str(output_directory / name) for key, name in names.items()}
    write_prepared_scan(scan, outputs, {}, SETTINGS.preprocess.spacing_mm)
    seconds, peak_rss = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": seconds,
        "peak_mb": peak_rss >> (20 if sys.platform == "darwin" else 10),
        "brain_method": read_json(outputs["metrics"]).get("brain_method"),
        "problem": read_checks(outputs["check"])[0].problem,
    }


def _measure_whole_job(images: Mapping[str, Image]) -> Result:
    """Write `images` with a skull as DICOM series, and time their preparation in a new process."""
    with tempfile.TemporaryDirectory() as directory:
        files = {name: f"{directory}/{name}" for name in images}
        for name, image in images.items():
            write_dicom_series(files[name], add_skull(image).values, image.affine, name)
        return run_in_subprocess(time_whole_job, Scan("raw", "raw", files), Path(directory))


def benchmark_preparation(scans: Sequence[Scan]) -> Result:
    """Return the mean cost and accuracy of the four registrations on moved copies of `scans`.

    `whole_job` is the cost of the first scan from DICOM to results/prepared, with brain extraction.
    """
    trials: dict[str, list[Result]] = {"plain": [], "tuned": [], "ours": []}
    for index, scan in enumerate(scans):
        aligned = {channel: read_role(scan, channel) for channel in CHANNELS}
        centre, rng = get_centre(aligned[REFERENCE]), create_rng("motion", index)
        motions = {name: draw_motion(centre, rng) for name in aligned}
        images = {name: acquire_slices(aligned[name], motions[name], centre) for name in aligned}
        brain, _ = extract_brain(images[REFERENCE])
        for name, results in trials.items():
            results.append(run_in_subprocess(time_registrations, name, images, brain, motions))
        if index == 0:
            job = _measure_whole_job(images)
    means = {
        name: {key: float(np.mean([trial[key] for trial in results])) for key in results[0]}
        for name, results in trials.items()
    }
    plain, tuned, ours = means.values()
    is_accurate = all(
        ours["error_mm"] < other["error_mm"] + ERROR_TOLERANCE_MM
        and ours["dice"] > other["dice"] - DICE_TOLERANCE
        for other in (plain, tuned)
    )
    return build_result_row(
        "CPU s per subject for four registrations",
        plain,
        tuned,
        ours | {"floor_s": None},
        is_accurate and not job["problem"],
        error_mm={name: mean["error_mm"] for name, mean in means.items()},
        atlas_dice={name: mean["dice"] for name, mean in means.items()},
        whole_job=job,
    )
