"""Time each stage beside the plain transcription, check that they agree, and write the ratios."""

import argparse
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks import encoding, ode, preparation, preprocessing, shape, training
from benchmarks.timing import SETTINGS, Result, run_in_subprocess
from gliomorph.cohort.checks.scan_loading import check_scan
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.cohort.synthetic.file_plan import list_synthetic_files
from gliomorph.cohort.synthetic.phantoms import write_phantom
from gliomorph.core.arrays import Array
from gliomorph.core.files import read_arrays, read_json, write_json
from gliomorph.imaging.volume import Volume
from gliomorph.pipeline.planning.variants import build_study_fits

STAGES = ("preprocess", "autoencoder", "encode", "ode", "shape", "prepare")
SCANS, TRAJECTORIES, PLAIN_FITS, SAMPLE = 494, 357, 8, 12


def read_study_cost(path: Path) -> tuple[float, int]:
    """Return the CPU seconds and the tumour count of the full-size run in the run.json `path`."""
    run = read_json(path)
    seconds = run.get("last_command", {}).get("cpu_s", 0)
    is_complete = run["finished"] and seconds >= sum(
        rule["cpu_s"] for rule in run["rules"].values()
    )
    if not is_complete or run["rules"].get("preprocess_scan", {}).get("jobs") != SCANS:
        sys.exit(f"{path} is not from one local command that ran all {SCANS} scans from the start.")
    return seconds, len(read_arrays(path.parent / "work/stacks/morph.npz")["subject"])


def project_whole_study(rows: dict[str, Result], measured: float | None, tumours: int) -> Result:
    """Return the row of a whole study, projected from the stages' `rows`.

    Ours is `measured` instead, if that is given.
    """
    # The ODE stage times one member at `ode.epochs`, and some fits have fewer epochs.
    fit_settings = [fit.settings.ode for fit in build_study_fits(SETTINGS).values()]
    members = sum(fit.members * fit.epochs for fit in fit_settings) / SETTINGS.ode.epochs
    counts = {
        "preprocess": SCANS,
        "autoencoder": SCANS * 20 / 2,
        "encode": tumours,
        "shape": tumours * 4,
    }
    plain, tuned, ours = (
        sum(
            rows[stage][implementation] * count for stage, count in (counts | {"ode": fits}).items()
        )
        for implementation, fits in (
            ("plain_s", PLAIN_FITS),
            ("tuned_s", PLAIN_FITS),
            ("ours_s", members),
        )
    )
    unit = "CPU s; all projected from the stages, so ours lacks extras and overhead"
    if measured:
        ours, unit = (
            measured,
            "CPU s; plain and tuned projected from the stages, ours a real run's total",
        )
    seconds = {"unit": unit, "plain_s": plain, "tuned_s": tuned, "ours_s": ours}
    return seconds | {"ratio": plain / ours, "ratio_tuned": tuned / ours}


def _write_phantoms(directory: Path) -> None:
    """Write four full-size synthetic scans to `directory`."""
    paths = list_synthetic_files(directory, 4)
    for number in range(1, 5):
        write_phantom(
            number, [path for path in paths if f"_{number:03d}_" in Path(path).name], 1.0, 0
        )


def _load_latents(path: Path | None, volumes: list[Volume]) -> Array:
    """Return the latents in the .npz file `path` or, without one, trajectories of `volumes`."""
    return (
        read_arrays(path)["latents"]
        if path
        else run_in_subprocess(ode.create_benchmark_latents, volumes, TRAJECTORIES)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a directory of scans; default: full-size phantoms"
    )
    parser.add_argument("--latents", type=Path, help="an .npz with `latents` for the ODE stage")
    parser.add_argument("--study", type=Path, help="the run.json of a run at the paper's size")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--stage", nargs="+", choices=STAGES, help="default: all of them")
    options = parser.parse_args()
    cost = read_study_cost(options.study) if options.study else (None, TRAJECTORIES)
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not options.data:
            _write_phantoms(Path(temporary_directory))
        scans = find_scans((options.data or Path(temporary_directory)).resolve(), SETTINGS)[
            : SAMPLE + 4
        ]
        usable = [
            s
            for s in scans
            if get_scan_status(check_scan(s, 1.5), SETTINGS.tumour)[0] == "included"
        ]
        if len(usable) < 2:
            sys.exit("The benchmark needs two scans with images and an enhancing tumour.")
        ours = run_in_subprocess(preprocessing.time_our_preprocessing, usable[:SAMPLE])
        volumes = ours["volumes"]
        stages: dict[str, Callable[[], Result]] = {
            "preprocess": lambda: preprocessing.benchmark_preprocessing(usable[:SAMPLE], ours),
            "autoencoder": lambda: training.benchmark_training(volumes[:2], options.device),
            "encode": lambda: encoding.benchmark_encoding(volumes, options.device),
            "ode": lambda: ode.benchmark_ode(_load_latents(options.latents, volumes)),
            "shape": lambda: run_in_subprocess(shape.benchmark_box_counting, volumes),
            "prepare": lambda: preparation.benchmark_preparation(usable[:2]),
        }
        rows = {stage: stages[stage]() for stage in options.stage or STAGES}
    if len(rows) == len(STAGES):
        machine = f"{platform.machine()}, {options.device}, one thread, torch {torch.__version__}"
        rows["whole"] = project_whole_study(rows, *cost) | {"machine": machine}
    write_json("results/benchmark.json", rows)
    for stage, row in rows.items():
        verdict = "" if row.get("agree", True) else "  DISAGREE"
        ratios = (
            f"{implementation} {row[f'{implementation}_s'] / row['ours_s']:5.1f}x"
            for implementation in ("plain", "tuned")
        )
        print(f"{stage:12}", *ratios, f"ours {row['ours_s']:8.3f} {row['unit']}{verdict}", sep="  ")
    return not all(row.get("agree", True) for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
