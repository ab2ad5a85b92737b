"""The server process from which local jobs are forked. It exits when its stdin closes."""

import ast
import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn


def _preload_imports(script: str) -> None:
    """Run the top-level `from` imports of `script`. Errors are ignored: the job reports them."""
    with suppress(Exception):
        for node in ast.parse(Path(script).read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and node.module:
                __import__(node.module, fromlist=[alias.name for alias in node.names])
    gc.freeze()  # Garbage collection in a fork would trigger copy-on-write of these objects.


def _exit_on_disconnect(client: socket.socket) -> None:
    """Block until `client` disconnects, then terminate this process."""
    client.recv(1)
    os._exit(1)


def _run_script(
    request: dict[str, Any], file_descriptors: list[int], client: socket.socket
) -> NoReturn:
    """Run the script of `request` in this fork, send its exit code to `client`, and exit.

    `file_descriptors` are the client's stdout and stderr.
    """
    exit_code = 1
    try:
        for target_descriptor, descriptor in enumerate(
            [os.open(os.devnull, os.O_RDONLY), *file_descriptors]
        ):
            os.dup2(descriptor, target_descriptor)
        os.chdir(request["directory"])
        os.environ.clear()
        os.environ.update(request["environment"])
        threading.Thread(target=_exit_on_disconnect, args=[client], daemon=True).start()
        runpy.run_path(request["script"], run_name="__main__")
        exit_code = 0
    except SystemExit as exit_request:
        exit_code = int(bool(exit_request.code))
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            client.send(bytes([exit_code]))
        os._exit(exit_code)


def _reap_children(flags: int) -> None:
    """Collect exited forks with `os.waitpid(-1, flags)`, which adds their CPU time to the run's."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, flags)[0]:
            pass


def serve_requests(listener: socket.socket, preloads: list[tuple[str, list[str]]]) -> None:
    """Fork per request on `listener` until stdin closes.

    When idle, import the libraries of each (script, rules) of `preloads` whose rules have all
    started a job. An import blocks the server, so an earlier one would delay those very jobs.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    started_rules: set[str] = set()
    while True:
        preload = next((entry for entry in preloads if started_rules.issuperset(entry[1])), None)
        readable = select.select([listener, sys.stdin], [], [], 0 if preload else None)[0]
        if sys.stdin in readable:
            break
        if preload and not readable:
            preloads.remove(preload)
            _preload_imports(preload[0])
            continue
        client, _ = listener.accept()
        with client, client.makefile("rb") as reader:
            _, file_descriptors, _, _ = socket.recv_fds(client, 1, 2)
            if (line := reader.readline()).endswith(b"\n"):  # Unless the job was just cancelled.
                request = json.loads(line)
                started_rules.add(request["rule"])
                _preload_imports(request["script"])
                if not os.fork():
                    listener.close()
                    _run_script(request, file_descriptors, client)
        for descriptor in file_descriptors:
            os.close(descriptor)
        _reap_children(os.WNOHANG)
    _reap_children(0)


if __name__ == "__main__":
    serve_requests(socket.socket(fileno=int(sys.argv[1])), json.loads(sys.argv[2]))
    os._exit(0)  # Skips the slow interpreter shutdown.
