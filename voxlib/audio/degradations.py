"""Noise, reverberation and channel effects for data augmentation.

An SNR is relative to the power of the whole recording, pauses included.
"""

import zlib
from collections.abc import Callable

import numpy as np
from scipy import signal

from voxlib.audio.channel import GSM_RATE, apply_gsm_codec, random_microphone, resample

Degradation = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]  # (y, sr, rng) to y


def mix_at_snr(y: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Add `noise` to `y`, scaled to a signal-to-noise ratio of `snr_db`."""
    return y + noise * (y.std() / noise.std() / 10 ** (snr_db / 20))


def add_white_noise(y: np.ndarray, sr: int, rng: np.random.Generator, snr: float = 0) -> np.ndarray:
    """Add white Gaussian noise at a signal-to-noise ratio of `snr` dB."""
    return mix_at_snr(y, rng.normal(size=len(y)), snr)


def add_reverberation(y: np.ndarray, sr: int, rng: np.random.Generator) -> np.ndarray:
    """Convolve with a random impulse response: RT60 0.5 s, direct-to-reverberant ratio 0 dB."""
    impulse_response = rng.normal(size=sr // 2) * np.logspace(0, -3, sr // 2)
    impulse_response /= np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    return signal.fftconvolve(y, impulse_response)[: len(y)]


def simulate_mobile_phone(y: np.ndarray, sr: int, rng: np.random.Generator) -> np.ndarray:
    """Apply the GSM codec, and resample back to `sr`."""
    return resample(apply_gsm_codec(y, sr=sr)[0], sr=GSM_RATE, to=sr)


def simulate_room_and_microphone(y: np.ndarray, sr: int, rng: np.random.Generator) -> np.ndarray:
    """Add reverberation at a random gain, then apply a random microphone response."""
    reverberant = y + rng.uniform(0.3, 1) * (add_reverberation(y, sr, rng) - y)
    return random_microphone(reverberant, sr=sr, seed=int(rng.integers(10**6)))


def apply_gsm_or_noise(y: np.ndarray, sr: int, rng: np.random.Generator) -> np.ndarray:
    """Apply either the GSM codec or white noise at 10 dB SNR, with equal probability."""
    return (
        simulate_mobile_phone(y, sr, rng) if rng.random() < 0.5 else add_white_noise(y, sr, rng, 10)
    )


def extract_degraded_features(
    y: np.ndarray, *, sr: int, by: tuple[Degradation, ...], features: Callable[..., np.ndarray]
) -> np.ndarray:
    """Apply the degradations `by` in order, seeded by a checksum of `y`, and extract `features`."""
    rng = np.random.default_rng(zlib.crc32(y.tobytes()))
    for degradation in by:
        y = degradation(y, sr, rng)
    return features(y, sr=sr)
