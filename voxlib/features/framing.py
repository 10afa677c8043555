"""Input validation, and the frame grid that all features share. Explained in notebook 01."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from voxlib.errors import InputError

# Frame lengths and hops are whole samples at this rate, so frame times do not depend on `sr`.
# The pitch tracker resamples to it.
ANALYSIS_RATE = 8000
BATCH_FRAMES = 512
CHUNK_SECONDS = 10


def check_signal(y: ArrayLike) -> np.ndarray:
    """Return `y` as an array. Raise `InputError` unless it is one channel of finite floats."""
    signal = np.asarray(y)
    if signal.ndim != 1:
        raise InputError(f"y must be one channel, got shape {signal.shape}. Average the channels.")
    if signal.dtype.kind != "f":
        raise InputError(
            f"y must contain floats, got {signal.dtype}. Divide by full scale (32768 for 16 bits)."
        )
    if not math.isfinite(signal.sum()):
        raise InputError("y contains NaN or infinite samples. Remove them or reload the recording.")
    return signal


def iter_chunks(y: np.ndarray, sr: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield (`CHUNK_SECONDS` of `y`, is_last) at least once, to bound a stream's memory use."""
    size = CHUNK_SECONDS * int(sr)
    for start in range(0, max(len(y), 1), size):
        yield y[start : start + size], start + size >= len(y)


class Framing:
    """A grid of overlapping frames, without padding.

    Parameters
    ----------
    sr : int
        Sample rate in Hz, at least 1000.
    frame_length, hop : float
        Frame length and interval between frames, in seconds. Both are rounded to 1/8000 s.

    Attributes
    ----------
    size : int
        Frame length in samples at `sr`.
    analysis_size, analysis_hop : int
        Frame length and hop in samples at `ANALYSIS_RATE`.

    Examples
    --------
    >>> framing = Framing(sr=16000, frame_length=0.04, hop=0.01)
    >>> framing.size, framing.count(16000), framing.times(0, 2).tolist()
    (640, 97, [0.02, 0.03])
    """

    def __init__(self, *, sr: int, frame_length: float, hop: float) -> None:
        check_sample_rate(sr)
        if not 0.001 <= hop <= frame_length <= 1:
            raise InputError(
                "Expected 0.001 <= hop <= frame_length <= 1, in seconds, got "
                f"frame_length={frame_length} and hop={hop}."
            )
        self.sr = int(sr)
        self.analysis_size = round(frame_length * ANALYSIS_RATE)
        self.analysis_hop = round(hop * ANALYSIS_RATE)
        self.size = self.analysis_size * self.sr // ANALYSIS_RATE

    def count(self, n_samples: int) -> int:
        """The number of complete frames in `n_samples`."""
        last_start = (n_samples - self.size + 1) * ANALYSIS_RATE - 1
        return max(0, last_start // (self.analysis_hop * self.sr) + 1)

    def starts(self, first: int, stop: int) -> np.ndarray:
        """The index of the first sample of each frame in `range(first, stop)`."""
        return np.arange(first, stop) * (self.analysis_hop * self.sr) // ANALYSIS_RATE

    def times(self, first: int, stop: int) -> np.ndarray:
        """The centre of each frame in `range(first, stop)`, in seconds."""
        return (np.arange(first, stop) * self.analysis_hop + self.analysis_size / 2) / ANALYSIS_RATE

    def batches(self, y: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield (frame indices, float32 samples, frame starts in those) for each 512 frames."""
        n_frames = self.count(len(y))
        for first in range(0, n_frames, BATCH_FRAMES):
            stop = min(first + BATCH_FRAMES, n_frames)
            starts = self.starts(first, stop)
            samples = np.ascontiguousarray(y[starts[0] : starts[-1] + self.size], np.float32)
            yield slice(first, stop), samples, starts - starts[0]


def check_sample_rate(sr: int) -> None:
    """Raise `InputError` unless `sr` is an integer of at least 1000."""
    if not sr >= 1000 or sr != int(sr):
        raise InputError(f"sr must be an integer of at least 1000 Hz, got {sr}.")
