"""A run that is interrupted, killed or refused by Slurm reports the cause, and leaves no job."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from cli_helpers import GLIOMORPH_ARGV, run_gliomorph
from gliomorph.pipeline.cache import lock
from helpers import write_subject

# Blocks the job in `collect_checks`, after its start and before it reads a mask.
PAUSE_HOOK = """
import os, sys, time

def pause_job(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".digests/collect_checks/.partial.job.json"):
        with open({pid_path!r} + ".new", "w") as file:
            file.write(str(os.getpid()))
        os.replace({pid_path!r} + ".new", {pid_path!r})
        while not os.path.exists({resume_path!r}):
            time.sleep(0.02)

sys.addaudithook(pause_job)
"""


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_terminated(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def argv(tmp_path, phantom_volumes):
    write_subject(tmp_path / "scans", "BraTS20_Training_001", {"seg": phantom_volumes["seg"]})
    return ["run", tmp_path / "scans", "--out", tmp_path / "study", "results/cohort.tsv"]


@contextmanager
def start_paused_run(argv, directory):
    """Yield the run's process, once its first job is paused."""
    pid_path, resume_path = directory / "pid", directory / "resume"
    hook = PAUSE_HOOK.format(pid_path=str(pid_path), resume_path=str(resume_path))
    (directory / "sitecustomize.py").write_text(hook)
    python_path = os.pathsep.join(filter(None, [str(directory), os.getenv("PYTHONPATH")]))
    with subprocess.Popen(
        [*GLIOMORPH_ARGV, *argv],
        env=os.environ | {"PYTHONPATH": python_path},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: pid_path.exists() or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.slow
def test_run_parent_killed_leaves_no_process(argv, tmp_path):
    with start_paused_run(argv, tmp_path) as process:
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert int((tmp_path / "pid").read_text()) in {child.pid for child in descendants}
        process.kill()
        wait_until(lambda: all(map(is_terminated, descendants)), timeout=30)


@pytest.mark.slow
def test_run_ctrl_c_reports_interrupt(argv, tmp_path):
    with start_paused_run(argv, tmp_path) as process:
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[1]
    assert "Ctrl-C" in output.splitlines()[-1]
    assert "memory" not in output


@pytest.mark.slow
def test_run_mask_replaced_then_restored_keeps_no_result_from_it(argv, tmp_path, phantom_volumes):
    mask = tmp_path / "scans/BraTS20_Training_001/BraTS20_Training_001_seg.nii.gz"
    original = mask.read_bytes()
    with start_paused_run(argv, tmp_path) as process:
        write_subject(
            tmp_path / "scans", "BraTS20_Training_001", {"seg": phantom_volumes["seg"] * 0}
        )
        (tmp_path / "resume").touch()
        output = process.communicate(timeout=120)[1]
    assert "001_seg.nii.gz changed during the run" in output.splitlines()[-1]
    mask.write_bytes(original)
    run_gliomorph(*argv)
    assert "mask_only" in (tmp_path / "study/results/cohort.tsv").read_text()


def test_is_run_alive_on_other_host_follows_lock_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lock.lock_directory():
        monkeypatch.setattr(lock.platform, "node", lambda: "compute-node")
        assert lock.is_run_alive()
        next(lock.LOCKS_DIRECTORY.iterdir()).unlink()
        assert not lock.is_run_alive()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_run_sbatch_refuses_group_reports_its_message(tmp_path):
    scripts = dict.fromkeys(("sacct", "sacctmgr", "scancel", "scontrol", "squeue", "srun"), "true")
    scripts["sinfo"] = "echo 'cpu*'"
    scripts["sbatch"] = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    output = run_gliomorph(
        *("demo", "--out", tmp_path / "study", "results/work/checks.json", "--profile", "slurm"),
        *("--retries", 0, "--slurm-init-seconds-before-status-checks", 1),
        *("--config", "synthetic={subjects: 1, mask_only: 0, visits: 0, dicom: 0}"),
        env=os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        expect_success=False,
    )
    assert "Error in group" in next(tmp_path.glob("study/**/*.gliomorph.log")).read_text()
    assert "QOSMaxSubmitJobPerUserLimit" in output.splitlines()[-1]
    assert "memory" not in output
