"""Whole-recording features: the summary that screening uses, and the raw samples."""

import hashlib

import numpy as np

SUMMARY_DTYPE = np.dtype([("duration", "f8"), ("sr", "i8"), ("span", "f8"), ("digest", "U32")])


def summarise_audio(y: np.ndarray, *, sr: int) -> np.ndarray:
    """Return a record of duration (s), sample rate, peak-to-peak amplitude and SHA-256 prefix."""
    summariser = Summariser(sr)
    summariser.add(y)
    return summariser.get_result()


class Summariser:
    """Computes the summary record incrementally, without storing the samples."""

    def __init__(self, sr: int) -> None:
        self._sr, self._n_samples, self._digest = sr, 0, hashlib.sha256()
        self._minimum, self._maximum = np.inf, -np.inf

    def add(self, y: np.ndarray) -> None:
        """Update the summary with the next block."""
        self._n_samples += len(y)
        self._digest.update(y.data)
        self._minimum, self._maximum = y.min(initial=self._minimum), y.max(initial=self._maximum)

    def get_result(self) -> np.ndarray:
        """Return the summary record of all blocks so far."""
        peak_to_peak = max(0.0, self._maximum - self._minimum)
        digest = self._digest.hexdigest()[:32]
        return np.array((self._n_samples / self._sr, self._sr, peak_to_peak, digest), SUMMARY_DTYPE)


def get_samples(y: np.ndarray, *, sr: int) -> np.ndarray:
    """Return `y` unchanged: the identity feature, with which extraction yields raw audio."""
    return y
