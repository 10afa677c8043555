"""Stored results of the peers in tools/peers, for tests on synthetic inputs.

Usage: python tools/references.py
Runs each test file that calls `get_reference` against the live peers, and replaces
tests/references/ if they all pass. It has one JSON Lines file per function, and one line per call.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tools.peers import call_peer

ROOT = Path(__file__).resolve().parent.parent
REFERENCE_DIRECTORY = ROOT / "tests" / "references"
RECORDING_VARIABLE = "VOXLIB_RECORD_REFERENCES"  # names the staging directory while recording
SIGNAL_TOLERANCE = 1e-5  # RMS difference between signals; a third of a 16-bit quantisation step
DECIMAL_TOLERANCE = 1e-4  # relative difference between decimal numbers in a text
DECIMAL = re.compile(r"\d+(?:\.\d+)?")  # rounding can turn 250.0001 into 250


def get_reference(function_name: str, *arguments: object) -> Any:
    """Return the stored result of `call_peer(function_name, *arguments)`, as JSON types."""
    staging_directory = os.environ.get(RECORDING_VARIABLE)
    path = Path(staging_directory or REFERENCE_DIRECTORY, f"{function_name}.jsonl")
    inputs = json.loads(json.dumps(arguments, default=_compute_fingerprint))
    for record in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        if _match_inputs(inputs, record["inputs"]):
            return record["result"]
    if not staging_directory:
        raise LookupError(
            f"tests/references/{path.name} has no result for these inputs: they changed after it "
            "was written. If that is intended, run `python tools/references.py`. Inputs: "
            f"{inputs!r:.300}"
        )
    record = {"inputs": inputs, "result": call_peer(function_name, *arguments)}
    line = json.dumps(record, default=lambda array: array.round(6).tolist())
    with path.open("a", newline="\n") as file:
        print(line, file=file)
    return json.loads(line)["result"]


def _compute_fingerprint(value: np.ndarray | bytes) -> dict[str, object]:
    """Return the digest of bytes, or the length of a signal and its projections on 8 chirps.

    Unlike a digest, a projection tolerates rounding. A chirp is broadband and has unit norm, so a
    projection changes by about the RMS of any change to the signal.
    """
    if isinstance(value, bytes):
        return {"sha256": hashlib.sha256(value).hexdigest()}
    cycles = np.outer(np.arange(1, 9), np.arange(len(value)) ** 2) % 1009 / 1009
    chirps = np.cos(2 * np.pi * cycles) * np.sqrt(2 / len(value))
    return {"sample_count": len(value), "projections": (chirps @ value).round(8).tolist()}


def _match_inputs(actual: Any, stored: Any) -> bool:
    """Test for equality, except for rounding in signals and in the decimal numbers of a text."""
    match actual, stored:
        case {"projections": first}, {"projections": second}:
            same_length = actual["sample_count"] == stored["sample_count"]
            return same_length and np.allclose(first, second, rtol=0, atol=SIGNAL_TOLERANCE)
        case list(), list():
            return len(actual) == len(stored) and all(
                map(_match_inputs, actual, stored, strict=True)
            )
        case dict(), dict():
            return _match_inputs([*map(list, actual.items())], [*map(list, stored.items())])
        case str(), str() if DECIMAL.split(actual) == DECIMAL.split(stored):
            first, second = (np.array(DECIMAL.findall(text), float) for text in (actual, stored))
            return np.allclose(first, second, rtol=DECIMAL_TOLERANCE, atol=0)
    return actual == stored


def write_references() -> None:
    test_paths = [
        path
        for path in sorted(ROOT.glob("tests/*/test_*.py"))
        if "get_reference(" in path.read_text("utf-8")
    ]
    with tempfile.TemporaryDirectory() as staging_directory:
        environment = os.environ | {RECORDING_VARIABLE: staging_directory}
        command = [sys.executable, "-m", "pytest", "--quiet", "--exitfirst", *map(str, test_paths)]
        if subprocess.call(command, cwd=ROOT, env=environment):
            sys.exit("A test failed against the live peers. tests/references/ is unchanged.")
        REFERENCE_DIRECTORY.mkdir(exist_ok=True)
        for path in REFERENCE_DIRECTORY.glob("*.jsonl"):
            path.unlink()
        for path in Path(staging_directory).iterdir():
            shutil.copyfile(path, REFERENCE_DIRECTORY / path.name)


if __name__ == "__main__":
    write_references()
