"""The workflow on a real single-node Slurm with two fake GPUs."""

import os
import re
import subprocess
import tempfile
import time
from itertools import combinations

import pytest

from helpers import ROOT, build_snakemake_command, read_result_tables, run_command, run_snakemake

pytestmark = pytest.mark.slurm
SLURM_SCRIPT = str(ROOT / "tests/local-slurm")


@pytest.fixture
def cluster(request):
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)  # munged requires a world-accessible socket path.
        environment = os.environ | {"LOCAL_SLURM_DIR": f"{directory}/state"}
        environment |= getattr(request, "param", {})
        run_command([SLURM_SCRIPT, "start"], env=environment)
        yield environment
        run_command([SLURM_SCRIPT, "stop"], env=environment)


def build_slurm_argv(directory, *arguments, config=()):
    polling_options = [
        "--seconds-between-status-checks",
        "1",
        "--slurm-init-seconds-before-status-checks",
        "1",
    ]
    config = ["slurm={partition: cpu, gpu_partition: gpu}", *config]
    profile = ["--profile", ROOT / "profiles/slurm"]
    return [
        SLURM_SCRIPT,
        "exec",
        *build_snakemake_command(directory, *arguments, *profile, *polling_options, config=config),
    ]


def list_cluster_jobs(cluster):
    lines = run_command(
        [SLURM_SCRIPT, "exec", "scontrol", "--oneliner", "show", "jobs"], env=cluster
    ).splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


def test_slurm_run_after_scancel_equals_local_run(cluster, tmp_path):
    config = ["autoencoder={epochs: 100}", "checkpoint_seconds=0"]
    directory, log = tmp_path / "slurm", tmp_path / "log"
    with open(log, "w") as output:
        process = subprocess.Popen(
            build_slurm_argv(directory, config=config), env=cluster, stderr=output
        )
        while not list(directory.glob("results/work/checkpoints/main/[!.]*")):
            assert process.poll() is None, log.read_text()[-6000:]
            time.sleep(0.05)
        run_command([SLURM_SCRIPT, "exec", "scancel", "--partition=gpu"], env=cluster)
        assert process.wait(1200) == 0, log.read_text()[-6000:]
    assert "resuming at step" in (directory / "results/logs/train_autoencoder/main.log").read_text()

    jobs = list_cluster_jobs(cluster)
    for job in jobs:
        expects_gpu = bool(re.search("train_autoencoder|encode_|measure_fidelity", job["Comment"]))
        assert ("gpu" in job.get("TresPerJob", "")) == (job["Partition"] == "gpu") == expects_gpu, (
            job
        )
    assert len([job for job in jobs if "encode_morph" in job["Comment"]]) == 1
    assert any(
        max(a["StartTime"], b["StartTime"]) < min(a["EndTime"], b["EndTime"])
        for a, b in combinations(jobs, 2)
    )
    run_snakemake(tmp_path / "local", config=config)
    assert read_result_tables(directory) == read_result_tables(tmp_path / "local")


@pytest.mark.parametrize("cluster", [{"LOCAL_SLURM_JOB_AGE": "3"}], indirect=True)
def test_slurm_run_short_min_job_age_completes(cluster, tmp_path):
    """The polling intervals grow as 1, 11, 21 and 31 s, and the job ends early in the last."""

    def run_on_cluster(*argv):
        return run_command([SLURM_SCRIPT, "exec", *argv], env=cluster)

    run_on_cluster("scontrol", "update", "PartitionName=cpu", "State=DOWN")
    argv = build_slurm_argv(tmp_path, "results/tables/ball_curve.tsv")
    process = subprocess.Popen(argv, env=cluster, stderr=subprocess.DEVNULL)
    try:
        while not run_on_cluster("squeue", "--noheader"):
            assert process.poll() is None
            time.sleep(0.2)
        time.sleep(32)
        run_on_cluster("scontrol", "update", "PartitionName=cpu", "State=UP")
        assert process.wait(90) == 0
    finally:
        process.kill()
    assert (tmp_path / "results/tables/ball_curve.tsv").exists()
