"""The lock on a study's directory."""

import json
import os
import subprocess
import sys

import pytest

from gliomorph.core.errors import InputError
from gliomorph.pipeline.cache import lock


def test_lock_directory_existing_lock_blocks_only_while_owner_lives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "from gliomorph.pipeline.cache.lock import *\n"
        "with lock_directory(): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        with (
            pytest.raises(InputError, match=f"Process {other.pid} is running"),
            lock.lock_directory(),
        ):
            pass
        other.kill()
    [path] = lock.LOCKS_DIRECTORY.iterdir()
    owner = json.loads(path.read_text())
    path.write_text(json.dumps(owner | {"host": "another"}))
    with pytest.raises(InputError, match=r"another.*--unlock"), lock.lock_directory():
        pass
    path.write_text(json.dumps(owner | {"pid": os.getppid()}))  # A reused pid.
    (lock.LOCKS_DIRECTORY / "0.output.lock").touch()
    with lock.lock_directory():
        assert len(list(lock.LOCKS_DIRECTORY.iterdir())) == 1
