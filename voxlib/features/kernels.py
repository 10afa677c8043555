"""Compiled inner loops of the spectral features. Each docstring gives the equivalent expression.

Loops run over slices that start at 0, or over unsigned indices, because Numba vectorises only
where it can prove that no index is negative.
"""

import numpy as np
from numba import njit


@njit(cache=True)
def extract_windowed_frames(
    samples: np.ndarray, starts: np.ndarray, window: np.ndarray, n_fft: int
) -> np.ndarray:
    """`samples[start : start + len(window)] * window` for each start, zero-padded to `n_fft`."""
    frames = np.empty((len(starts), n_fft), np.float32)
    for i in range(len(starts)):
        source, target = samples[starts[i] :], frames[i]
        for j in range(len(window)):
            target[j] = source[j] * window[j]
        target[len(window) :] = 0
    return frames


@njit(cache=True, fastmath=True)
def extract_centred_frames(
    samples: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`frame - weights @ frame` for the frame at each start. `weights` sum to 1."""
    frames = np.empty((len(starts), len(weights)), np.float32)
    for i in range(len(starts)):
        source, target = samples[starts[i] :], frames[i]
        first, mean = source[0], np.float32(0)  # relative to `first`, a constant gives exactly 0
        for j in range(len(weights)):
            mean += (source[j] - first) * weights[j]
        for j in range(len(weights)):
            target[j] = source[j] - (first + mean)
    return frames


@njit(cache=True, fastmath=True)
def sum_band_powers(interleaved: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """`abs(spectra) ** 2 @ bands.T`, where `interleaved` is `spectra.view(float32)`.

    Bands are narrow, so skipping their zeros is faster than a matrix product. A row's result does
    not depend on the batch size.
    """
    bounds = np.zeros((len(bands), 2), np.uint64)
    for k, weights in enumerate(bands):
        low, high = 0, len(weights)
        while low < high and weights[low] == 0:
            low += 1
        while low < high and weights[high - 1] == 0:
            high -= 1
        bounds[k] = low, high
    sums = np.empty((len(interleaved), len(bands)), np.float32)
    power = np.empty(bands.shape[1], np.float32)
    for i in range(len(interleaved)):
        row = interleaved[i]
        for j in range(len(power)):
            power[j] = row[2 * j] ** 2 + row[2 * j + 1] ** 2
        for k in range(len(bands)):
            total = np.float32(0)
            for j in range(bounds[k, 0], bounds[k, 1]):
                total += power[j] * bands[k, j]
            sums[i, k] = total
    return sums


@njit(cache=True, fastmath=True)
def compute_power_and_zcr(frames: np.ndarray) -> np.ndarray:
    """Rows of `mean(frame ** 2)` and `count_nonzero(diff(frame < 0)) / len(frame)`."""
    out, size = np.zeros((len(frames), 2), np.float32), frames.shape[1]
    for i in range(len(frames)):
        frame = frames[i]
        energy, crossings = frame[0] * frame[0], np.float32(0)
        for j in range(size - 1):
            energy += frame[j + 1] * frame[j + 1]
            crossings += np.float32((frame[j] < 0) != (frame[j + 1] < 0))
        out[i, 0], out[i, 1] = energy / size, crossings / size
    return out


@njit(cache=True, fastmath=True)
def fill_deltas(out: np.ndarray, n_features: int) -> None:
    """Fill each group of `n_features` columns after the first from the preceding group x.

    Row i is `(x[i + 1] - x[i - 1] + 2 * (x[i + 2] - x[i - 2])) / 10`, with edge padding.
    """
    last = len(out) - 1
    for offset in range(0, out.shape[1] - n_features, n_features):
        for i in range(len(out)):
            previous2, previous1 = out[max(i - 2, 0), offset:], out[max(i - 1, 0), offset:]
            next1, next2 = out[min(i + 1, last), offset:], out[min(i + 2, last), offset:]
            target = out[i, offset + n_features :]
            for j in range(n_features):
                target[j] = 0.1 * (next1[j] - previous1[j]) + 0.2 * (next2[j] - previous2[j])
