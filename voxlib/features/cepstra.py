"""Mel spectra, mel-frequency cepstral coefficients and deltas. Explained in notebook 04."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from voxlib.errors import InputError, require_count
from voxlib.features import kernels
from voxlib.features.framing import Framing, check_signal
from voxlib.features.spectrum import compute_spectral_features, fft_size, power_to_db

FRAME_LENGTH, HOP = 0.025, 0.01  # seconds; shared by all features of the verification systems


def mfcc(
    y: ArrayLike,
    *,
    sr: int,
    n_mfcc: int = 15,
    n_mels: int = 26,
    order: int = 2,
    frame_length: float = FRAME_LENGTH,
    hop: float = HOP,
    fmin: float = 0,
    fmax: float | None = None,
) -> np.ndarray:
    """Compute mel-frequency cepstral coefficients (MFCCs) and their deltas.

    The coefficients are the orthonormal DCT-II of the log mel spectrum in dB. Coefficient 0, the
    level, is omitted. No mean is subtracted.

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        Mono floating-point samples.
    sr : int
        Sample rate in Hz.
    n_mfcc : int
        Number of coefficients, from coefficient 1. Must be less than `n_mels`.
    n_mels : int
        Number of mel bands.
    order : int
        0 for no deltas, 1 to append deltas, 2 to append deltas and double deltas.
    frame_length, hop : float
        Length of the Hamming window and interval between frames, in seconds. With
        `frame_length=0.04`, the rows align with those of `prosodic_features`.
    fmin, fmax : float
        Range of the mel bands in Hz. `fmax` defaults to `sr / 2`.

    Returns
    -------
    np.ndarray, shape (n_frames, n_mfcc * (order + 1))
        The coefficients, followed by each order of deltas.

    Examples
    --------
    >>> mfcc(np.random.default_rng(0).normal(size=8000), sr=8000).shape
    (98, 45)
    """
    framing = Framing(sr=sr, frame_length=frame_length, hop=hop)
    dct = make_dct_matrix(n_mels, n_mfcc)
    filters = mel_filters(framing.sr, fft_size(framing), n_mels, fmin, fmax)
    return compute_spectral_features(
        check_signal(y), framing, filters, lambda power: power_to_db(power) @ dct, n_mfcc, order
    )


def log_mel(
    y: ArrayLike, *, sr: int, n_mels: int = 26, frame_length: float = FRAME_LENGTH, hop: float = HOP
) -> np.ndarray:
    """(n_frames, n_mels): the mel power spectrum in dB, from 0 Hz to `sr / 2`."""
    require_count("n_mels", n_mels, 2)
    framing = Framing(sr=sr, frame_length=frame_length, hop=hop)
    filters = mel_filters(framing.sr, fft_size(framing), n_mels)
    return compute_spectral_features(check_signal(y), framing, filters, power_to_db, n_mels)


@lru_cache(maxsize=16)
def mel_filters(
    sr: int, n_fft: int, n_mels: int, fmin: float = 0, fmax: float | None = None
) -> np.ndarray:
    """(n_bins, n_mels): the triangular filters of `librosa.filters.mel(htk=True, norm=None).T`.

    Importing librosa's takes longer than computing the MFCCs of all EmoDB, as
    `benchmarks/features.py` shows.
    """
    fmax = sr / 2 if fmax is None else fmax
    if not 0 <= fmin < fmax <= sr / 2:
        raise InputError(f"Expected 0 <= fmin < fmax <= {sr / 2}, got fmin={fmin} and fmax={fmax}.")
    edges = (700 + fmin) * ((700 + fmax) / (700 + fmin)) ** np.linspace(0, 1, n_mels + 2) - 700
    frequencies = fft.rfftfreq(n_fft, 1 / sr)
    triangles = [np.interp(frequencies, edges[i : i + 3], [0, 1, 0]) for i in range(n_mels)]
    return np.array(triangles, np.float32).T


@lru_cache(maxsize=16)
def make_dct_matrix(n_mels: int, n_mfcc: int) -> np.ndarray:
    """(n_mels, n_mfcc): maps a log mel spectrum to cepstral coefficients 1 to `n_mfcc`."""
    require_count("n_mfcc", n_mfcc)
    if n_mfcc >= n_mels:
        raise InputError(f"n_mfcc={n_mfcc} requires n_mels of at least {n_mfcc + 1}, got {n_mels}.")
    return fft.dct(np.eye(n_mels, dtype=np.float32), norm="ortho")[:, 1 : n_mfcc + 1].copy()


def append_deltas(x: np.ndarray, order: int = 2) -> np.ndarray:
    """Append deltas up to `order`: regression slopes over five frames, with edge padding.

    >>> append_deltas(np.arange(9.0)[:, None])[4].tolist()
    [4.0, 1.0, 0.0]
    """
    n_features = x.shape[1]
    features = np.empty((len(x), (order + 1) * n_features), np.float32)
    features[:, :n_features] = x
    kernels.fill_deltas(features, n_features)
    return features
