"""Time the interactive commands on two cores, beside those of an earlier commit."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cohort import write_cohort
from gliomorph.cli.main import WORKFLOW_ROOT
from gliomorph.core.files import read_json, write_json

COMMAND = "import sys; from gliomorph.cli.main import main; sys.exit(main())"
SCORE = """
import sys, time
from pathlib import Path
from gliomorph.api import open_model, score_scan
model, start = open_model(sys.argv[1]), time.perf_counter()
for folder in filter(Path.is_dir, Path(sys.argv[2]).iterdir()):
    files = {path.name.split("_")[-1].split(".")[0]: path for path in folder.iterdir()}
    labels = {"enhancing": 4, "necrosis": 1, "oedema": 2}
    score_scan(model, mask=files.pop("seg"), **files, labels=labels)
print(time.perf_counter() - start)
"""
Times = dict[str, float]
Rows = Iterator[tuple[str, Times, Times | None]]  # A label, current and baseline times.


@dataclass(frozen=True)
class Checkout:
    """A source tree, and the directory in which its commands run."""

    root: Path
    work_directory: Path

    def run_python(self, code: str, *arguments: object) -> str:
        """Run the Python `code` with this checkout's library, and return its standard output."""
        self.work_directory.mkdir(exist_ok=True)
        environment = os.environ | {"PYTHONPATH": str(self.root / "workflow" / "scripts")}
        command = [sys.executable, "-c", code, *map(str, arguments)]
        process = subprocess.run(
            command, cwd=self.work_directory, env=environment, capture_output=True, text=True
        )
        if process.returncode:
            sys.exit(f"{self.root}: {command[3:]} failed:\n{process.stdout}{process.stderr}")
        return process.stdout

    def time_command(self, *arguments: object) -> Times:
        """Return the wall and CPU seconds of `gliomorph *arguments`, including child processes."""
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        self.run_python(COMMAND, *arguments, *([] if arguments[0] == "status" else ["--cores", 2]))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return {"wall_s": time.perf_counter() - start, "cpu_s": sum(after[:2]) - sum(before[:2])}


def time_demo(current: Checkout, baseline: Checkout, _: Path, scale: int) -> Rows:
    """Time the demo with `20 * scale` scans and 10 epochs in both checkouts."""
    command, size = ("demo", "--out", f"demo_{scale}", "--config"), f"subjects: {20 * scale}"
    shared_settings = f"synthetic={{{size}, mask_only: 0, visits: 0}}", "autoencoder={epochs: 10}"
    current_times, before = (
        current.time_command(*command, *shared_settings),
        baseline.time_command(*command, f"synthetic={{{size}}}", shared_settings[1]),
    )
    yield f"demo, {20 * scale} scans", current_times, before


def time_masks(current: Checkout, _: Checkout, data: Path, scale: int) -> Rows:
    """Time a study of `369 * scale` masks, its no-op rerun and its status."""
    count, out = 369 * scale, f"masks_{scale}"
    write_cohort(
        data, cohort := current.work_directory.parent / out, count, mask_fraction=1, images=False
    )
    yield f"{count} masks to the report", current.time_command("run", cohort, "--out", out), None
    yield f"{count} masks, nothing to do", current.time_command("run", cohort, "--out", out), None
    yield f"{count} masks, status", current.time_command("status", out), None


def time_patients(current: Checkout, baseline: Checkout, data: Path, scale: int) -> Rows:
    """Time the scoring of `scale` new scans, with a full-size model of each checkout.

    The baseline has no patient pages, and builds its report instead.
    """
    write_cohort(data, cohort := current.work_directory.parent / "training", 8)
    write_cohort(
        data, new := current.work_directory.parent / f"new_{scale}", scale, mask_fraction=1
    )
    (new / "survival_info.csv").unlink()
    short = "autoencoder={epochs: 1%s}", "ode={epochs: 20}"
    model, commands, calls = "training/results/model", [], []
    pages = [f"results/patients/{directory.name}.html" for directory in new.iterdir()]
    for checkout, extra_settings, targets in (
        (current, ", min_steps: 0", pages),
        (baseline, "", []),
    ):
        target = "results/model/model.json", "--config", short[0] % extra_settings, short[1]
        checkout.time_command("run", cohort, "--out", "training", *target)
        setting = "--config", f"model={checkout.work_directory / model}"
        commands.append(checkout.time_command("run", new, "--out", new.name, *targets, *setting))
        calls.append({"wall_s": float(checkout.run_python(SCORE, model, new))})
    yield f"{scale} new, to their pages", commands[0], commands[1]
    yield f"{scale} new, from Python", calls[0], calls[1]


def time_finished_study(current: Checkout, baseline: Checkout, study: Path) -> Rows:
    """Time a no-op run and the status of `study`, beside the baseline's dry run."""
    data = read_json(study / "results" / "run.json")["source"]["data"]
    dry = baseline.time_command("run", data, "--out", "dry", "--dry-run")
    yield "finished study, nothing to do", current.time_command("run", data, "--out", study), dry
    yield "finished study, status", current.time_command("status", study), dry


def main() -> None:
    groups = {"demo": time_demo, "masks": time_masks, "patients": time_patients}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a few BraTS 2020 subjects and their survival table"
    )
    parser.add_argument("--against", default="8bf680a", help="a commit of this repository")
    parser.add_argument("--only", nargs="*", choices=groups, default=list(groups))
    parser.add_argument("--scale", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--study", type=Path, help="a directory with a finished study")
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as name:
        temporary_directory, data = Path(name), options.data.resolve()
        current, baseline = (
            Checkout(WORKFLOW_ROOT, temporary_directory / "now"),
            Checkout(temporary_directory / "code", temporary_directory / "then"),
        )
        subprocess.run(["git", "clone", "-q", WORKFLOW_ROOT, baseline.root], check=True)
        subprocess.run(["git", "-C", baseline.root, "checkout", "-q", options.against], check=True)
        row_iterators = [
            groups[g](current, baseline, data, scale)
            for scale in options.scale
            for g in options.only
        ]
        row_iterators += (
            [time_finished_study(current, baseline, options.study.resolve())]
            if options.study
            else []
        )
        for label, current_times, before in (row for rows in row_iterators for row in rows):
            results[label] = {"now": current_times, options.against: before}
            cells = (
                f"{unit} {value:.1f}" + (f" (was {before[unit]:.1f})" if before else "")
                for unit, value in current_times.items()
            )
            print(f"{label:32}", *cells, sep="  ", flush=True)
    write_json("results/benchmark_commands.json", results)


if __name__ == "__main__":
    main()
