"""Resampling, and simulation of codecs and microphones. Explained in notebooks 05 and 08."""

import io
import zlib
from functools import lru_cache

import numpy as np
lazy import soundfile
lazy import soxr
lazy from scipy import fft, signal

from voxlib.errors import make_unknown_name_error, require_count

GSM_RATE = 8000
CODECS = ("gsm", "none")


def resample(y: np.ndarray, *, sr: int, to: int) -> np.ndarray:
    """Resample a signal with soxr's high-quality filter.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        The signal.
    sr : int
        Sample rate of `y` in Hz.
    to : int
        Target sample rate in Hz.

    Returns
    -------
    ndarray of shape (about n_samples * to / sr,)
        The resampled signal, or `y` itself if the rates are equal.

    Examples
    --------
    >>> resample(np.zeros(48000), sr=48000, to=16000).shape
    (16000,)
    """
    require_count("The sample rate", to)
    return y if sr == to else soxr.resample(y, sr, to)


class Resampler:
    """A streaming resampler from `sr` to `to` Hz. `quality` is a soxr quality preset.

    The first sample is subtracted from the signal. soxr zero-pads both ends, which would turn a
    DC offset into a step transient.
    """

    def __init__(self, *, sr: int, to: int, quality: str = "HQ") -> None:
        self._stream = soxr.ResampleStream(sr, to, 1, quality=quality) if sr != to else None
        self._dc_offset: float | None = None

    def push(self, y: np.ndarray, *, last: bool = False) -> np.ndarray:
        """Resample a chunk, and return the output available so far. `last` flushes the stream."""
        if self._dc_offset is None and len(y):
            self._dc_offset = float(y[0])
        y = (y - (self._dc_offset or 0)).astype(np.float32)
        return self._stream.resample_chunk(y, last) if self._stream else y


def apply_band_pass(y: np.ndarray, *, sr: int, low: float, high: float) -> np.ndarray:
    """Apply a Butterworth band-pass filter from `low` to `high` Hz, of order 10 at each edge."""
    return signal.sosfilt(_design_band_pass(sr, low, high), y)


def apply_gsm_codec(y: np.ndarray, *, sr: int) -> tuple[np.ndarray, int]:
    """Encode and decode with the GSM 06.10 mobile-phone codec. Returns (samples, 8000).

    >>> y, sr = apply_gsm_codec(np.zeros(16000), sr=16000)
    >>> len(y), sr
    (8000, 8000)
    """
    narrowband = resample(y, sr=sr, to=GSM_RATE)
    # libsndfile does not clip: samples beyond full scale overflow and change sign.
    narrowband = narrowband / max(1.0, np.abs(narrowband).max(initial=0) / 0.999)
    encoded = io.BytesIO()
    soundfile.write(encoded, narrowband, GSM_RATE, format="WAV", subtype="GSM610")
    encoded.seek(0)
    return soundfile.read(encoded, frames=len(narrowband), dtype="float32")[0], GSM_RATE


def transmit(y: np.ndarray, *, sr: int, codec: str) -> tuple[np.ndarray, int]:
    """Simulate a transmission channel by encoding and decoding a signal.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        The signal, with full scale at ±1. A higher peak is scaled down before encoding.
    sr : int
        Sample rate of `y` in Hz.
    codec : {"gsm", "none"}
        "gsm" resamples to 8 kHz and applies the GSM 06.10 codec. "none" returns `y` unchanged.

    Returns
    -------
    y : ndarray of shape (n_output_samples,)
        The decoded signal.
    sr : int
        Its sample rate in Hz.

    Examples
    --------
    >>> y, sr = transmit(np.zeros(16000), sr=16000, codec="gsm")
    >>> y.shape, sr
    ((8000,), 8000)
    """
    if codec not in CODECS:
        raise make_unknown_name_error("codec", codec, CODECS)
    return apply_gsm_codec(y, sr=sr) if codec == "gsm" else (y, sr)


def random_microphone(y: np.ndarray, *, sr: int, seed: int) -> np.ndarray:
    """Simulate a microphone with a random frequency response, gain and noise.

    The response is smooth and within ±6 dB, the gain is within ±10 dB, and white noise is added
    at 20 dB SNR.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        The signal.
    sr : int
        Sample rate of `y` in Hz.
    seed : int
        Determines the response and the gain. The noise depends on both `seed` and `y`.

    Returns
    -------
    ndarray of shape (n_samples,)
        The filtered, noisy signal.

    Examples
    --------
    >>> y = np.sin(2 * np.pi * 200 * np.arange(16000) / 16000)
    >>> random_microphone(y, sr=16000, seed=0).shape
    (16000,)
    """
    rng = np.random.default_rng(seed)
    n_fft = fft.next_fast_len(len(y), real=True)
    # Six cosine terms over 0 to 4 kHz, so that the full ±6 dB occurs within the telephone band.
    frequencies = np.linspace(0, sr / 2, 257)
    ripple = np.cos(np.outer(frequencies / 4000, np.pi * np.arange(1, 7))) @ rng.normal(size=6)
    gain_db = 6 * ripple / np.abs(ripple).max() + rng.uniform(-10, 10)
    response = 10 ** (np.interp(fft.rfftfreq(n_fft, 1 / sr), frequencies, gain_db) / 20)
    filtered = fft.irfft(fft.rfft(y, n_fft) * response.astype(np.float32), n_fft)[: len(y)]
    noise_rng = np.random.default_rng([seed, zlib.crc32(y.tobytes())])
    return filtered + 0.1 * filtered.std() * noise_rng.standard_normal(len(y), dtype=np.float32)


@lru_cache(maxsize=8)
def _design_band_pass(sr: int, low: float, high: float) -> np.ndarray:
    return signal.butter(10, (low, high), "bandpass", fs=sr, output="sos")
