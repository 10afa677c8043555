"""The handcrafted utterance vector: statistics, then dynamic features. See notebook 07."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from voxlib.features.cepstra import HOP
from voxlib.features.statistics import Descriptors, compute_statistics, extract_descriptors
from voxlib.features.vad.energy import detect_active_frames

DYNAMIC_RANGE_DB = 60  # below the 95th percentile of the level; anything lower is background noise
MODULATION_EDGES_HZ = np.array([0, 2, 4, 8, 16, 32, 51])  # the syllable rate is about 4 Hz
N_F0_CONTOUR_FEATURES = 20


def handcrafted_features(y: ArrayLike, *, sr: int) -> np.ndarray:
    """Compute a gain-invariant feature vector of an utterance, without a pretrained model.

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        At least 0.04 s of mono floating-point samples.
    sr : int
        Sample rate in Hz.

    Returns
    -------
    np.ndarray, shape (640,)
        The 400 `utterance_statistics`, then 240 dynamic features: the modulation spectrum,
        percentiles, covariance, deltas and time course of the mel bands, and the F0 contour.

    Examples
    --------
    >>> handcrafted_features(np.random.default_rng(0).normal(size=16000), sr=16000).shape
    (640,)
    """
    descriptors = extract_descriptors(y, sr=sr)
    level = descriptors.level - np.percentile(descriptors.level, 95)
    first, last = np.flatnonzero(detect_active_frames(level))[[0, -1]]
    frames = np.arange(first, max(last + 1, first + 3)).clip(max=len(level) - 1)
    mel = descriptors.mel - (descriptors.level - level)[:, None]
    mel = np.maximum(mel[frames], -DYNAMIC_RANGE_DB)
    narrow_bands, bands = (mel.reshape(len(mel), n, -1).mean(axis=2, dtype=float) for n in (16, 8))
    weights = 10 ** (level[frames] / 40) + 1e-9  # the square root of the amplitude
    thirds = zip(np.array_split(bands, 3), np.array_split(weights, 3), strict=True)
    features: list[ArrayLike] = [
        compute_statistics(descriptors),
        _compute_modulation_spectrum(bands),
        np.percentile(narrow_bands, [5, 25, 50, 75, 95], axis=0),
        _compute_log_covariance(bands, weights),
        _compute_delta_statistics(bands),
        [np.average(third, axis=0, weights=third_weights) for third, third_weights in thirds],
        _compute_f0_contour_features(descriptors),
    ]
    return np.concatenate(features, axis=None, dtype=np.float32)


def _compute_modulation_spectrum(bands: np.ndarray) -> np.ndarray:
    """The log power of each band's envelope in each range of `MODULATION_EDGES_HZ`."""
    n_frames, n_fft = len(bands), fft.next_fast_len(max(256, len(bands)), real=True)
    windowed = (bands - bands.mean(axis=0)) * np.hanning(n_frames + 2)[1:-1, None]
    power = np.abs(fft.rfft(windowed, n_fft, axis=0)) ** 2 / n_frames
    edge_bins = np.searchsorted(fft.rfftfreq(n_fft, HOP), MODULATION_EDGES_HZ[1:-1])
    return np.log([bins.mean(axis=0) + 1e-3 for bins in np.split(power, edge_bins)])


def _compute_log_covariance(bands: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The upper triangle of the matrix logarithm of the bands' weighted covariance."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov(bands.T, aweights=weights, bias=True))
    log_covariance = (eigenvectors * np.log(eigenvalues + 0.01)) @ eigenvectors.T
    return log_covariance[np.triu_indices(bands.shape[1])]


def _compute_delta_statistics(bands: np.ndarray) -> np.ndarray:
    """The 5th and 95th percentiles, mean magnitude and skewness of each band's delta."""
    delta = bands[2:] - bands[:-2]
    skewness = np.mean(delta**3, axis=0) / (np.mean(delta**2, axis=0) + 1e-3) ** 1.5
    return np.vstack([np.percentile(delta, [5, 95], axis=0), np.abs(delta).mean(axis=0), skewness])


def _compute_f0_contour_features(descriptors: Descriptors) -> np.ndarray:
    """F0's range, step sizes and time course, the voiced runs, and F0's correlation with level."""
    semitones = 12 * np.log2(descriptors.pitch.f0.astype(float))
    voiced, steps = np.isfinite(semitones), np.abs(np.diff(semitones))
    if np.isfinite(steps).sum() < 5:
        return np.zeros(N_F0_CONTOUR_FEATURES)
    f0, level = semitones[voiced] - np.median(semitones[voiced]), descriptors.level[voiced]
    run_lengths = np.diff(np.flatnonzero(np.diff(voiced, prepend=False, append=False)))
    voiced_lengths, unvoiced_lengths = run_lengths[::2], run_lengths[1::2]
    correlation = np.cov(f0, level)[0, 1] / (f0.std() * level.std() + 1e-3)
    return np.r_[
        np.percentile(f0, [2, 10, 25, 75, 90, 98]),
        np.log(np.nanpercentile(steps, [25, 50, 75, 90]) + 0.01),
        [fifth.mean() for fifth in np.array_split(f0, 5)],
        f0.argmax() / len(f0),
        np.log([voiced_lengths.max(), 1 + unvoiced_lengths.sum(), voiced_lengths.sum()]),
        correlation,
    ]
