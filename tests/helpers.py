"""Writing small scans, and running the workflow as a user does."""

import re
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

from gliomorph.cohort.synthetic.phantoms import generate_phantom

ROOT = Path(__file__).parents[1]
TINY_CONFIG = ROOT / "tests" / "tiny.yaml"
AFFINE = np.diag([-4.0, -4, 4, 1])
BRATS_LABELS = {"enhancing": 4, "necrosis": 1, "oedema": 2}


def save_nifti(path, values, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(values, affine).to_filename(path)
    return path


def write_subject(directory, name, volumes):
    return {
        s: save_nifti(directory / name / f"{name}_{s}.nii.gz", values)
        for s, values in volumes.items()
    }


def write_cohort(directory, numbers, alive=False, name="S{}"):
    """Write one phantom per entry of `numbers`, and a survival table. Return `directory`."""
    rows = ["Brats20ID,Age,Survival_days,Extent_of_Resection"]
    for index, number in enumerate(numbers):
        write_subject(directory, name.format(index), generate_phantom(number, 4.0, 0))
        days = 100 + 137 * (index * 5 % 7)
        time = f"ALIVE ({days} days later)" if alive else days
        rows.append(f"{name.format(index)},{40 + 3 * index},{time},GTR")
    (directory / "survival_info.csv").write_text("\n".join(rows) + "\n")
    return directory


def build_snakemake_command(directory, *arguments, config=(), cores=2, root=ROOT):
    argv = [sys.executable, "-m", "snakemake", *arguments, "--cores", cores]
    argv += [
        "--snakefile",
        root / "Snakefile",
        "--directory",
        directory,
        "--configfile",
        TINY_CONFIG,
    ]
    return [str(word) for word in argv + (["--config", *config] if config else [])]


def run_command(argv, expect_success=True, **options):
    process = subprocess.run(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=1500, **options
    )
    assert (process.returncode == 0) == expect_success, process.stdout[-6000:]
    return process.stdout


def run_snakemake(directory, *arguments, expect_success=True, **options):
    return run_command(build_snakemake_command(directory, *arguments, **options), expect_success)


def count_planned_jobs(directory, *arguments, **options):
    """Return the number of jobs per rule that a dry run lists."""
    output = run_snakemake(directory, *arguments, "--dry-run", "--quiet", "rules", **options)
    counts = re.findall(r"^(\w+) +(\d+)$", output, re.MULTILINE)
    return {rule: int(count) for rule, count in counts if rule not in ("total", "all")}


def read_result_tables(directory):
    results = directory / "results"
    paths = [*results.glob("*.tsv"), *results.glob("tables/**/*.tsv")]
    return {str(path.relative_to(results)): path.read_bytes() for path in paths}
