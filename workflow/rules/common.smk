# The planned study, and the helper functions of all rules.

import math
import os
import re
import shutil
import sys
from pathlib import Path

# Prepend this workflow's library to the import path of every job, so that no installed copy shadows it.
SCRIPTS = str(ROOT / "workflow" / "scripts")
sys.path.insert(0, SCRIPTS)
os.environ.update(PYTHONPATH=os.pathsep.join(filter(None, [SCRIPTS, os.getenv("PYTHONPATH")])))

from gliomorph.pipeline.snakemake_adapter.internals import (
    INTERNALS,
    require_internals,
    exit_with_error,
)

require_internals(INTERNALS)  # Before the adapter's other modules import them.

from gliomorph.cohort.synthetic.file_plan import has_mask
from gliomorph.core.errors import InputError
from gliomorph.figures.registry import FORMATS, list_available_figures
from gliomorph.pipeline.runtime.gpu_sharing import count_gpu_slots
from gliomorph.core.malloc_tuning import tune_child_allocators
from gliomorph.pipeline.planning.path_checks import open_study
from gliomorph.pipeline.snakemake_adapter.config import get_overrides, is_conda_enabled
from gliomorph.pipeline.snakemake_adapter.patches import install_patches
from gliomorph.pipeline.snakemake_adapter.scheduler import tune_scheduler
from gliomorph.settings import select_settings

tune_child_allocators()

try:
    STUDY = open_study(config, get_overrides(workflow))
except InputError as error:
    exit_with_error(error)

SETTINGS, MODEL, CAPABILITIES = STUDY.settings, STUDY.model, STUDY.capabilities
RAW_SCANS, UNSEGMENTED_SCANS = STUDY.preparation.raw_scans, STUDY.preparation.unsegmented_scans
# A raw scan appears with its prepared files in the ALIGNED lists and in SCANS_WITH_IMAGES, and with
# the user's mask, whose own voxels the shape measures need, in MASK_SCANS.
ALIGNED_SCANS = [STUDY.preparation.aligned_scans.get(scan.stem, scan) for scan in STUDY.scans]
ALIGNED_MASK_SCANS = [scan.select_mask() for scan in ALIGNED_SCANS if scan.has_mask]
SCANS_WITH_IMAGES = {scan.stem: scan.strip_metadata() for scan in ALIGNED_SCANS if scan.has_images}
SCANS_WITHOUT_IMAGES = [scan.strip_metadata() for scan in STUDY.scans if not scan.has_images]
MASK_SCANS = [scan.select_mask() for scan in STUDY.scans if scan.has_mask]
SEGMENTED_STEMS = [stem for stem, scan in SCANS_WITH_IMAGES.items() if scan.has_mask]
SUBJECTS = [scan.subject for scan in SCANS_WITH_IMAGES.values()]
PATIENT_BY_SUBJECT = {scan.subject: scan.patient for scan in STUDY.scans}

CHECKS_FILE = "results/work/checks.json"
VOLUME_FILES = [f"results/work/volumes/{stem}.npz" for stem in SCANS_WITH_IMAGES]
CPU_ENV = str(ROOT / "envs" / "cpu.yaml")
GPU_ENV = str(ROOT / "envs" / "cuda.yaml") if SETTINGS.device == "cuda" else CPU_ENV
HAS_DRIVER = shutil.which("nvidia-smi") is not None
USES_CONDA = is_conda_enabled(workflow)
# Under conda, only `device: cuda` gets a torch that can use a GPU.
REQUESTS_GPU = SETTINGS.device == "cuda" or (SETTINGS.device == "auto" and not USES_CONDA)


def declare_settings(*keys):
    """Return the settings named by `keys`: the only ones that the rule's job may read."""
    return select_settings(SETTINGS, *keys)


def build_alternation(names):
    """Return a regular expression that matches exactly the `names`."""
    return "|".join(map(re.escape, names)) or "(?!)"


def list_scan_files(scans):
    """Return the existing and the generated files of `scans`. The check job reports the others."""
    paths = dict.fromkeys(path for scan in scans for path in scan.list_files())
    return [path for path in paths if path.startswith("results/") or os.path.exists(path)]


def list_tables(*names, requires=""):
    """Return the paths of the named tables, or none if a capability in `requires` is absent."""
    return [f"results/tables/{name}.tsv" for name in names if set(requires.split()) <= CAPABILITIES]


def list_figures(*names, formats=FORMATS):
    """Return the paths of the figures that this study can draw: those in `names`, or all."""
    selected = [name for name in list_available_figures(CAPABILITIES) if not names or name in names]
    return [f"results/figures/{name}.{suffix}" for name in selected for suffix in formats]


def require_capability(capability, message, files):
    """Return an input function for `files` that exits with `message` without `capability`."""

    def get_files(wildcards):
        if capability not in CAPABILITIES:
            exit_with_error(message)
        return files

    return get_files


def require_masks(files):
    """Return an input function for `files` that exits if the study is a table of volumes."""
    return lambda wildcards: (
        files if STUDY.scans else exit_with_error("A visit table has no masks.")
    )


def build_resources(mem_mb, minutes, seconds_per_scan=0, gpu=False, grouped=False):
    """Return a rule's resources. Memory and run time are multiplied by the attempt number."""
    minutes += seconds_per_scan * len(STUDY.scans) / 60
    scale = max(SETTINGS.preprocess.grid / 128, 1) ** 3
    gpu = gpu and REQUESTS_GPU
    slurm = SETTINGS.slurm
    resources = {
        "mem_mb": lambda wildcards, attempt: round(mem_mb * scale * attempt),
        "runtime": lambda wildcards, attempt: math.ceil(minutes * scale * attempt),
        "gpu": 1 if gpu else None,
        "slot": 1 if grouped else None,
        "slurm_account": slurm.account,
        "slurm_partition": gpu and slurm.gpu_partition or slurm.partition,
    }
    return {name: value for name, value in resources.items() if value}


def check_cuda_driver():
    if workflow.local_exec and SETTINGS.device == "cuda" and not HAS_DRIVER:
        exit_with_error(
            "`device: cuda` is set, but this machine has no NVIDIA driver. Set `device=cpu`."
        )


def get_gpu_slots():
    """Local GPU jobs share the card within its memory, unless `--resources gpu=N` sets the count."""
    is_local_gpu = REQUESTS_GPU and HAS_DRIVER and workflow.local_exec
    return count_gpu_slots(SETTINGS.preprocess.grid) if is_local_gpu else 0


def get_exclusive_gpu_resources():
    """Return `gpu` for a job that must not share a local card. Snakemake caps it at the slots."""
    if not REQUESTS_GPU:
        return {}
    return {"gpu": lambda wildcards: 1000 if HAS_DRIVER and workflow.local_exec else 1}


def register_handlers():
    workflow.onstart(lambda log: tune_scheduler(workflow, get_gpu_slots()))
