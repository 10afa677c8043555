"""Call the reference implementations that have no wheel for Python 3.15, in Python 3.14.

Each peer is a module of this package that declares its dependencies as inline script metadata, and
cannot import voxlib. On first use, uv builds its environment from the pins in requirements.txt, and
caches it. One worker process per peer then serves pickled calls over its stdin and stdout.
"""

import atexit
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

PYTHON_VERSION = "3.14"
DIRECTORY = Path(__file__).resolve().parent
PINS = DIRECTORY / "requirements.txt"


class PeerError(RuntimeError):
    """A peer's environment could not be built, or its function failed."""


def call_peer(function_name: str, *arguments: object) -> Any:
    """Return the result of `function_name`, such as "praat.track_pitch", on `arguments`."""
    peer, _, function = function_name.partition(".")
    worker = _start_worker(peer)
    assert worker.stdin and worker.stdout
    pickle.dump((function, arguments), worker.stdin)
    worker.stdin.flush()
    result, traceback = pickle.load(worker.stdout)
    if traceback:
        raise PeerError(f"{function_name} failed in Python {PYTHON_VERSION}:\n{traceback}")
    return result


@cache
def _start_worker(peer: str) -> subprocess.Popen[bytes]:
    script = str(DIRECTORY / f"{peer}.py")
    command = [sys.executable, "-m", "uv", "tool", "run", "--python", PYTHON_VERSION]
    command += ["--with-requirements", script, "--constraints", PINS.name]
    command += ["python", "-I", "worker.py", script]
    worker = subprocess.Popen(command, cwd=DIRECTORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert worker.stdout
    if worker.stdout.readline() != b"ready\n":
        worker.communicate()
        raise PeerError(
            f"Could not start tools/peers/{peer}.py in its Python {PYTHON_VERSION} environment; "
            f"the cause is on stderr. uv needs Python {PYTHON_VERSION} (installed or downloadable) "
            "and access to a package index (UV_DEFAULT_INDEX selects one). hmmlearn also needs a "
            "C++ compiler."
        )
    atexit.register(worker.communicate)  # closes stdin, which ends the worker
    return worker
