"""A run that is killed at any stage and resumed gives the same results."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from helpers import build_snakemake_command, read_result_tables, run_snakemake, write_cohort


@pytest.mark.slow
def test_run_killed_and_resumed_on_one_core_equals_uninterrupted_run(tmp_path):
    data = write_cohort(tmp_path / "data", [1, 2, 3])
    config = [
        f"data={data}",
        "autoencoder={epochs: 40, threads: 2}",
        "ode={epochs: 30}",
        "checkpoint_seconds=0",
    ]
    uninterrupted, killed = tmp_path / "calm", tmp_path / "killed"
    run_snakemake(uninterrupted, "phase_map", config=config)
    trigger_patterns = (
        "work/volumes/S0.npz",
        "work/checkpoints/main/[!.]*",
        "latents/morph/S?.npz",
        "logs/fit_ode/*",
    )
    for pattern in trigger_patterns:
        argv = build_snakemake_command(killed, "phase_map", config=config, cores=1)
        process = subprocess.Popen(argv, start_new_session=True, stderr=subprocess.DEVNULL)
        while not list(killed.glob(f"results/{pattern}")):
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if "checkpoints" in pattern:
            reseeded = shutil.copytree(killed, tmp_path / "other")
            output = run_snakemake(
                reseeded, "results/work/autoencoder/main.safetensors", config=[*config, "seed=1"]
            )
            assert "training on 3 scans" in output
            assert "resuming" not in output
    run_snakemake(killed, "phase_map", config=config, cores=1)
    assert "resuming at step" in (killed / "results/logs/train_autoencoder/main.log").read_text()
    assert read_result_tables(killed) == read_result_tables(uninterrupted)
