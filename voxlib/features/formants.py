"""Formant frequencies by linear predictive coding (LPC). Explained in notebook 04."""

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import solve_toeplitz

from voxlib.audio.channel import resample
from voxlib.features.cepstra import FRAME_LENGTH, HOP
from voxlib.features.framing import Framing, check_signal

RATE = 8000
LPC_ORDER = 10  # two coefficients for each of four resonances, and two for the source's tilt
PRE_EMPHASIS = 0.97
MIN_FREQUENCY_HZ, MAX_BANDWIDTH_HZ = 200, 700  # a lower or wider pole only models the tilt
N_FORMANTS = 3


def formants(y: ArrayLike, *, sr: int) -> np.ndarray:
    """Estimate the first three formants from the poles of an LPC model of 0 to 4 kHz.

    Frames are analysed independently, and the values are meaningful only in vowels. If a formant
    is missed, the next one takes its column. At a high F0, estimates are biased towards harmonics.

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        Mono floating-point samples.
    sr : int
        Sample rate in Hz.

    Returns
    -------
    np.ndarray, shape (n_frames, 3)
        F1, F2 and F3 in Hz for each frame of `mfcc`, or NaN for those not found.

    Examples
    --------
    >>> from scipy import signal
    >>> vowel = signal.lfilter(*signal.iirpeak(700, 10, fs=8000), np.arange(8000) % 80 == 0)
    >>> round(float(np.median(formants(vowel, sr=8000)[:, 0])), -2)
    700.0
    """
    signal = check_signal(y)
    n_frames = Framing(sr=sr, frame_length=FRAME_LENGTH, hop=HOP).count(len(signal))
    framing = Framing(sr=RATE, frame_length=FRAME_LENGTH, hop=HOP)
    frequencies = np.full((n_frames, N_FORMANTS), np.nan)
    # Resampling can shorten the last frame by one sample, so the end is padded too.
    resampled = np.pad(resample(signal.astype(float), sr=sr, to=RATE), 1)
    emphasised = resampled[1:] - PRE_EMPHASIS * resampled[:-1]
    window = np.hamming(framing.size)
    for row, start in zip(frequencies, framing.starts(0, n_frames), strict=True):
        frame = emphasised[start : start + framing.size] * window
        if frame @ frame > 0:
            resonances = _find_resonances(_compute_lpc(frame))[:N_FORMANTS]
            row[: len(resonances)] = resonances
    return frequencies


def _compute_lpc(frame: np.ndarray) -> np.ndarray:
    """The prediction coefficients, by the autocorrelation method."""
    autocorrelation = np.correlate(np.pad(frame, (0, LPC_ORDER)), frame)
    return solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])


def _find_resonances(coefficients: np.ndarray) -> np.ndarray:
    """The frequencies in Hz of the poles that qualify as formants, in increasing order."""
    poles = np.roots(np.append(1, -coefficients))
    poles = poles[poles.imag > 0]
    frequencies = np.angle(poles) * RATE / (2 * np.pi)
    bandwidths = -np.log(np.abs(poles)) * RATE / np.pi
    return np.sort(frequencies[(frequencies > MIN_FREQUENCY_HZ) & (bandwidths < MAX_BANDWIDTH_HZ)])
