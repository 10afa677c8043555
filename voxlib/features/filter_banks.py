"""Kaldi's log mel filter banks, the input of the speaker network. Explained in notebook 10."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

RATE = 16000
FRAME_SIZE, HOP_SIZE, N_FFT = 400, 160, 512  # samples
N_BANDS, MIN_FREQUENCY_HZ = 80, 20
PRE_EMPHASIS = 0.97
_MEL_EDGES = np.linspace(np.log1p(MIN_FREQUENCY_HZ / 700), np.log1p(RATE / 2 / 700), N_BANDS + 2)
CENTRE_FREQUENCIES = 700 * np.expm1(_MEL_EDGES[1:-1])  # Hz


def log_filter_banks(y: np.ndarray) -> np.ndarray:
    """Compute Kaldi's `fbank` features, with 25 ms frames every 10 ms and no dither.

    Parameters
    ----------
    y : np.ndarray, shape (n_samples,)
        At least 400 mono samples at 16 kHz.

    Returns
    -------
    np.ndarray, shape (n_frames, 80)
        The natural logarithm of the power in each mel band.

    Examples
    --------
    >>> log_filter_banks(np.ones(16000)).shape
    (98, 80)
    """
    frames = sliding_window_view(y.astype(np.float32), FRAME_SIZE)[::HOP_SIZE]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames[:, 1:] -= PRE_EMPHASIS * frames[:, :-1]
    window, filters = _make_window_and_filters()
    power = np.abs(fft.rfft(frames * window, N_FFT)) ** 2
    return np.log(np.maximum(power @ filters, np.finfo(np.float32).eps))


@cache
def _make_window_and_filters() -> tuple[np.ndarray, np.ndarray]:
    """The Povey window, and filters that are triangular in mels (those of `mfcc` are so in Hz)."""
    mels = np.log1p(fft.rfftfreq(N_FFT, 1 / RATE) / 700)
    triangles = [np.interp(mels, _MEL_EDGES[i : i + 3], [0, 1, 0]) for i in range(N_BANDS)]
    return (np.hanning(FRAME_SIZE) ** 0.85).astype(np.float32), np.array(triangles, np.float32).T
