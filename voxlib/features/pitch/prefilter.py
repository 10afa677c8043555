"""The filters that precede YIN. Explained in notebook 01.

`LowPassResampler` removes the upper harmonics and converts to the analysis rate.
`FundamentalFilter` restores a fundamental that a telephone removed or that rumble masks.
"""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from voxlib.features.framing import ANALYSIS_RATE

CUTOFF_HZ = 1500.0  # higher harmonics contribute more noise than periodicity
FILTER_SECONDS = 0.002  # the length of the low-pass filter

CROSSOVER_HZ = 300.0  # high-pass cutoff for the harmonics, and low-pass cutoff for their envelope
ENVELOPE_GAIN = 1.5
RUMBLE_CUTOFF_RATIO = 1.25  # times fmin; voices that low have strong harmonics, and lose little
DENORMAL_OFFSET = 1e-15  # keeps the filter states from decaying to slow subnormal numbers
ZERO_TOLERANCE = 1e-12  # smaller outputs are the rounding error of digital silence

type Biquad = tuple[float, float, float, float]  # b0 (which equals b2), b1, a1, a2


class LowPassResampler:
    """Low-pass filters a stream at `sr` and resamples it to `ANALYSIS_RATE`.

    The first sample is subtracted and both ends are edge-padded, so a DC offset has no effect.
    """

    def __init__(self, sr: int) -> None:
        self._sr, self._taps = sr, _design_polyphase_taps(sr)
        self._buffer, self._n_discarded = np.zeros(0, np.float32), 0
        self._first_sample = 0.0

    @property
    def n_samples(self) -> int:
        """The number of input samples so far."""
        return self._n_discarded + len(self._buffer)

    def count_input_samples(self, n_outputs: int) -> int:
        """The number of input samples that `n_outputs` output samples depend on."""
        return n_outputs * self._sr // ANALYSIS_RATE + self._taps.shape[1]

    def push(self, y: np.ndarray) -> None:
        """Append input samples."""
        if len(y) and not self.n_samples:
            self._first_sample = float(y[0])
        buffer = np.empty(len(self._buffer) + len(y), np.float32)
        buffer[: len(self._buffer)] = self._buffer
        np.subtract(y, self._first_sample, out=buffer[len(self._buffer) :])
        self._buffer = buffer

    def read(self, first: int, count: int, *, n_consumed: int) -> np.ndarray:
        """`count` output samples from index `first`. The first `n_consumed` cannot be reread."""
        n_phases, n_taps = self._taps.shape
        step = self._sr * n_phases // ANALYSIS_RATE
        start, phase = divmod(first * step, n_phases)
        start -= n_taps // 2 - 1 + self._n_discarded
        size = self.count_input_samples(count) + 2
        available = self._buffer[max(start, 0) : start + size]
        padded, left = np.empty(size, np.float32), max(-start, 0)
        right = left + len(available)
        padded[:left], padded[left:right], padded[right:] = 0, available, self._buffer[-1]
        n_obsolete = max(0, start + n_consumed * self._sr // ANALYSIS_RATE - 1)
        self._buffer = self._buffer[n_obsolete:]
        self._n_discarded += n_obsolete
        return apply_polyphase_filter(padded, self._taps, phase, step, count)


@lru_cache(maxsize=8)
def _design_polyphase_taps(sr: int) -> np.ndarray:
    """(n_phases, n_taps): a windowed sinc for each fractional position of an output sample.

    A general-purpose resampler would exceed the tracker's latency.
    """
    n_phases = ANALYSIS_RATE // math.gcd(sr, ANALYSIS_RATE)
    half_size = 4 * math.ceil(FILTER_SECONDS * sr / 8)
    offsets = np.arange(1 - half_size, half_size + 1) - np.arange(n_phases)[:, None] / n_phases
    window = np.cos(np.pi * offsets / half_size / 2) ** 2
    taps = np.sinc(2 * min(CUTOFF_HZ, sr / 2) * offsets / sr) * window
    return (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


@njit(cache=True, fastmath=True)
def apply_polyphase_filter(
    y: np.ndarray, taps: np.ndarray, first_phase: int, step: int, count: int
) -> np.ndarray:
    """`y[start : start + n_taps] @ taps[phase]` for each i in `range(count)`.

    Here `start, phase = divmod(first_phase + i * step, n_phases)`.
    """
    n_phases, n_taps = taps.shape
    out = np.empty(count, np.float32)
    for first in range(min(n_phases, count)):
        start, phase = divmod(first_phase + first * step, n_phases)
        weights, outputs = taps[phase], out[first::n_phases]
        last = len(outputs) - 1
        # Four outputs share each load of a tap. The last is repeated to complete a group of four.
        for i0 in range(0, last + 1, 4):
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            start0, start1 = np.uint64(start + i0 * step), np.uint64(start + i1 * step)
            start2, start3 = np.uint64(start + i2 * step), np.uint64(start + i3 * step)
            sum0 = sum1 = sum2 = sum3 = np.float32(0)
            for j in range(np.uint64(n_taps)):
                sum0 += y[start0 + j] * weights[j]
                sum1 += y[start1 + j] * weights[j]
                sum2 += y[start2 + j] * weights[j]
                sum3 += y[start3 + j] * weights[j]
            outputs[i0], outputs[i1], outputs[i2], outputs[i3] = sum0, sum1, sum2, sum3
    return out


class FundamentalFilter:
    """Adds the envelope of the harmonics, which repeats at F0, and removes rumble below `fmin`."""

    def __init__(self, fmin: float) -> None:
        self._biquads = (
            _design_butterworth(CROSSOVER_HZ, high_pass=True),
            _design_butterworth(CROSSOVER_HZ, high_pass=False),
            _design_butterworth(RUMBLE_CUTOFF_RATIO * fmin, high_pass=True),
        )
        self._state = np.zeros(6)

    def apply(self, x: np.ndarray, *, n_consumed: int) -> None:
        """Filter `x` in place. The next call's `x` starts `n_consumed` samples after this one."""
        _restore_fundamental(x[:n_consumed], self._state, *self._biquads)
        _restore_fundamental(x[n_consumed:], self._state.copy(), *self._biquads)


@lru_cache(maxsize=8)
def _design_butterworth(cutoff_hz: float, *, high_pass: bool) -> Biquad:
    """The coefficients of `scipy.signal.butter(2, cutoff_hz)`, whose module is slow to import."""
    k = math.tan(math.pi * cutoff_hz / ANALYSIS_RATE)
    a0, a1, a2 = k**2 + math.sqrt(2) * k + 1, 2 * (k**2 - 1), k**2 - math.sqrt(2) * k + 1
    b0, b1 = (1.0, -2.0) if high_pass else (k**2, 2 * k**2)
    return b0 / a0, b1 / a0, a1 / a0, a2 / a0


@njit(cache=True, fastmath={"contract"})
def _restore_fundamental(
    x: np.ndarray, state: np.ndarray, high_pass: Biquad, low_pass: Biquad, rumble_filter: Biquad
) -> None:
    """`x[:] = rumble_filter(x + ENVELOPE_GAIN * low_pass(abs(high_pass(x))))`. Updates `state`."""
    state0, state1, state2 = (state[0], state[1]), (state[2], state[3]), (state[4], state[5])
    for i in range(len(x)):
        harmonics, state0 = _step_biquad(high_pass, state0, x[i] + DENORMAL_OFFSET)
        envelope, state1 = _step_biquad(low_pass, state1, abs(harmonics) + DENORMAL_OFFSET)
        out, state2 = _step_biquad(rumble_filter, state2, x[i] + ENVELOPE_GAIN * envelope)
        x[i] = out if abs(out) > ZERO_TOLERANCE else 0.0
    for k, value in enumerate(state0 + state1 + state2):
        state[k] = value


@njit(inline="always")
def _step_biquad(
    biquad: Biquad, state: tuple[float, float], sample: float
) -> tuple[float, tuple[float, float]]:
    """Filter one sample in transposed direct form II. Returns the output and the new state."""
    b0, b1, a1, a2 = biquad
    out = b0 * sample + state[0]
    return out, (b1 * sample + state[1] - a1 * out, b0 * sample - a2 * out)
