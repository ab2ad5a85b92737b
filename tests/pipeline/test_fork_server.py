import os
import subprocess
import sys
import time

import pytest

from gliomorph.pipeline.runtime.fork_client import (
    SINGLE_THREAD_ENVIRONMENT,
    format_preamble,
    run_fork_server,
)

LIBRARY = """
from pathlib import Path
with Path(__file__).with_name("imports").open("a") as file:
    file.write("x")
"""


def wait_for_file(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("threads", "expected_imports"), [("1", "x"), ("2", "xxx")])
def test_fork_server_single_threaded_jobs_import_library_once(
    tmp_path, monkeypatch, threads, expected_imports
):
    (tmp_path / "library.py").write_text(LIBRARY)
    script, import_log = tmp_path / "job.py", tmp_path / "imports"
    script.write_text(
        format_preamble("job") + "from library import Path\nprint(Path.cwd())\nsys.exit(1)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with run_fork_server([(str(script), [])]):
        wait_for_file(import_log)
        environment = os.environ | dict.fromkeys(SINGLE_THREAD_ENVIRONMENT, threads)
        for directory in tmp_path, tmp_path.parent:
            job = subprocess.run(
                [sys.executable, script], cwd=directory, env=environment, capture_output=True
            )
            assert (job.returncode, job.stdout.decode()) == (1, f"{directory}\n")
    assert import_log.read_text() == expected_imports


def test_fork_server_downstream_library_is_preloaded_after_upstream_job_starts(
    tmp_path, monkeypatch
):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "downstream.py").write_text("from library import Path")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def run_job(rule_name):
        (script := tmp_path / "job.py").write_text(format_preamble(rule_name))
        environment = os.environ | SINGLE_THREAD_ENVIRONMENT
        subprocess.run([sys.executable, script], env=environment, check=True)

    with run_fork_server([(str(tmp_path / "downstream.py"), ["upstream"])]):
        run_job("unrelated")
        run_job("unrelated")
        assert not (tmp_path / "imports").exists()
        run_job("upstream")
        wait_for_file(tmp_path / "imports")
