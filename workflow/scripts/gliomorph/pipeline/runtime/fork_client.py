"""Runs local jobs as forks of a server process that has already imported their libraries.

Importing torch, pandas or matplotlib takes longer than most jobs do. Snakemake still starts a
process for each job. That process sends its script, directory, environment, stdout and stderr to
the server, and exits with the fork's exit code. Without a server, as on a cluster, it runs the
script itself.
"""

import json
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

SERVER_ADDRESS_VARIABLE = "GLIOMORPH_WARM"
# Libraries size their thread pools when they load, so only jobs of one thread can be forks.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


def format_preamble(rule_name: str) -> str:
    """Return the line that hands a job of `rule_name` to the server.

    It precedes Snakemake's preamble in the job's script, because that preamble takes 0.1 s.
    """
    return (
        f"import sys; sys.path.append({os.path.abspath(f'{__file__}/../../../..')!a}); "
        "from gliomorph.pipeline.runtime.fork_client import delegate_to_fork_server; "
        f"delegate_to_fork_server({rule_name!a})\n"
    )


@contextmanager
def run_fork_server(preloads: Iterable[tuple[str, list[str]]]) -> Iterator[None]:
    """Run a fork server for the jobs that this process starts.

    Each of `preloads` is a script, and the rules that must have started a job before the server
    imports that script's libraries.
    """
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        if len(socket_path := os.path.join(directory, "jobs")) > 100:  # The AF_UNIX path limit.
            yield
            return
        listener.bind(socket_path)
        listener.listen(socket.SOMAXCONN)
        argv = [
            sys.executable,
            "-P",
            "-m",
            "gliomorph.pipeline.runtime.fork_server",
            str(listener.fileno()),
            json.dumps(list(preloads)),
        ]
        environment, inherited_descriptors = (
            os.environ | SINGLE_THREAD_ENVIRONMENT,
            [listener.fileno()],
        )
        with subprocess.Popen(
            argv, stdin=subprocess.PIPE, env=environment, pass_fds=inherited_descriptors
        ):
            listener.close()
            os.environ[SERVER_ADDRESS_VARIABLE] = json.dumps([sys.executable, socket_path])
            try:
                yield
            finally:
                del os.environ[SERVER_ADDRESS_VARIABLE]


def delegate_to_fork_server(rule_name: str) -> None:
    """Run this job's script in the fork server, and exit with its exit code.

    Return without effect if there is no server, or the job needs another interpreter or several
    threads.
    """
    executable, socket_path = json.loads(os.environ.pop(SERVER_ADDRESS_VARIABLE, "[null, null]"))
    if executable != sys.executable or os.getenv("OMP_NUM_THREADS") != "1":
        return
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(socket_path)
            socket.send_fds(server, [b"\n"], [1, 2])
        except OSError:
            return
        request = {
            "rule": rule_name,
            "script": sys.argv[0],
            "directory": os.getcwd(),
            "environment": dict(os.environ),
        }
        server.sendall(json.dumps(request).encode() + b"\n")
        response = server.recv(1)
    if not response:
        print("Error: The job's process was terminated.", file=sys.stderr, flush=True)
    os._exit(response[0] if response else 137)
