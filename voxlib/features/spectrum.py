"""Weighted sums of short-time power spectra, the basis of the spectral features."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import fft

from voxlib.features import kernels
from voxlib.features.framing import Framing

POWER_FLOOR = 1e-12  # -120 dB, below any recording's noise; keeps digital silence finite


def fft_size(framing: Framing) -> int:
    """The FFT length: the smallest power of two that is at least the frame size."""
    return 1 << (framing.size - 1).bit_length()


def make_band_mask(frequencies: np.ndarray, low: float, high: float) -> np.ndarray:
    """Float32 weights of 1 where `low <= frequencies < high`, and 0 elsewhere."""
    return ((frequencies >= low) & (frequencies < high)).astype(np.float32)


def compute_spectral_features(
    y: np.ndarray,
    framing: Framing,
    weights: np.ndarray,
    transform: Callable[[np.ndarray], np.ndarray],
    n_features: int,
    order: int = 0,
) -> np.ndarray:
    """`transform(power_spectra @ weights)` of Hamming-windowed frames, with deltas up to `order`.

    `weights` is (n_bins, n_bands). `transform` maps each batch of frames to `n_features` columns.
    """
    features = np.empty((framing.count(len(y)), (order + 1) * n_features), np.float32)
    window, n_fft = _make_hamming_window(framing.size), fft_size(framing)
    bands = np.ascontiguousarray(weights.T)
    for rows, samples, starts in framing.batches(y):
        frames = kernels.extract_windowed_frames(samples, starts, window, n_fft)
        features[rows, :n_features] = transform(compute_band_powers(frames, bands))
        del frames  # or two batches would be in memory at once
    kernels.fill_deltas(features, n_features)
    return features


def compute_band_powers(frames: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(n_frames, n_bands): each float32 frame's power spectrum, weighted by each row of `bands`."""
    return kernels.sum_band_powers(fft.rfft(frames).view(np.float32), bands)


def power_to_db(power: np.ndarray) -> np.ndarray:
    """`10 * log10(power)`, and at least -120."""
    return np.log(np.maximum(power, POWER_FLOOR)) * np.float32(10 / np.log(10))


@lru_cache(maxsize=8)
def _make_hamming_window(size: int) -> np.ndarray:
    return np.hamming(size).astype(np.float32)
