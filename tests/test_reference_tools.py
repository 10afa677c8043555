"""The lookup of stored peer results, and the error when a peer's environment cannot be built."""

import subprocess
import sys

import numpy as np
import pytest

from tools import references

SIGNAL = np.random.default_rng(0).normal(0, 0.02, 16000)
ARGUMENTS = {
    "signal": SIGNAL,
    "sr": 16000,
    "text": "points\n0.52\n250.0001\n",
    "model": b"weights",
    "tiers": {"a": [(0, 1, "x")], "b": []},
}


@pytest.fixture
def look_up(tmp_path, monkeypatch):
    """Record one call on `ARGUMENTS`. Return a function that repeats it with some replaced."""
    monkeypatch.setattr(references, "REFERENCE_DIRECTORY", tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv(references.RECORDING_VARIABLE, str(tmp_path))
        patch.setattr(references, "call_peer", lambda *arguments: np.array([1.5, 2]))
        references.get_reference("peer.function", *ARGUMENTS.values())
    return lambda change: references.get_reference("peer.function", *(ARGUMENTS | change).values())


@pytest.mark.parametrize(
    "change",
    [
        {"signal": SIGNAL.astype("f4")},
        {"signal": SIGNAL + 2**-15 * (np.arange(len(SIGNAL)) % 500 == 0)},
        {"text": "points\n0.52\n250\n"},
    ],
)
def test_rounding_differences_match_stored_inputs(look_up, change):
    assert look_up(change) == [1.5, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"signal": 1.01 * SIGNAL},
        {"signal": -SIGNAL},
        {"signal": np.roll(SIGNAL, 1)},
        {"signal": np.append(SIGNAL, 0)},
        {"signal": SIGNAL + 0.01 * (np.arange(len(SIGNAL)) == 9000)},
        {"sr": 16001},
        {"text": "points\n0.53\n250.0001\n"},
        {"text": "points\n0.52 250.0001\n"},
        {"model": b"other weights"},
        {"tiers": {"b": [], "a": [(0, 1, "x")]}},
    ],
)
def test_changed_input_raises_and_names_the_tool(look_up, change):
    with pytest.raises(LookupError, match=r"python tools/references\.py"):
        look_up(change)


def test_unavailable_peer_environment_raises_with_hint(root, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    code = "from tools.peers import call_peer; call_peer('praat.track_pitch')"
    result = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert "PeerError: Could not start tools/peers/praat.py in its Python 3.14" in result.stderr
