"""A source-filter synthesiser. It gives tests a ground truth, and is no evidence about speech."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

VOWEL_FORMANTS = {
    "a": (730, 1150, 2450, 3400),
    "e": (480, 1850, 2500, 3450),
    "i": (300, 2200, 2950, 3600),
    "o": (500, 880, 2420, 3300),
    "u": (330, 900, 2250, 3250),
}
FORMANT_BANDWIDTHS = (80, 100, 140, 200)
CLOSURE_FORMANTS = (250, 1500, 2500, 3400)  # Hz, at the boundary between two vowels
JITTER = 0.005  # relative standard deviation of each pitch period


@dataclass(frozen=True)
class Voice:
    """A speaker: mean F0 in Hz (`pitch`), a scale factor per formant (`tract`), and spectral tilt.

    Harmonic k has amplitude k ** -`tilt`. `breath` is the standard deviation of the aspiration
    noise. `creak`, from 0 to 1, increases the jitter at the end of each vowel.
    """

    pitch: float = 120.0
    tract: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    tilt: float = 1.0
    breath: float = 0.02
    creak: float = 0.0


@dataclass(frozen=True)
class Style:
    """A speaking style: F0 offset and range in semitones, level, tilt offset and relative rate."""

    pitch: float = 0.0
    pitch_range: float = 1.5
    level_db: float = 0.0
    tilt: float = 0.0
    speaking_rate: float = 1.0


STYLES = {
    "neutral": Style(),
    "anger": Style(pitch=7, pitch_range=3, level_db=12, tilt=-0.45, speaking_rate=1.1),
    "happiness": Style(pitch=6, pitch_range=4.5, level_db=7, tilt=-0.2, speaking_rate=1.05),
    "sadness": Style(pitch=-2.5, pitch_range=0.7, level_db=-5, tilt=0.3, speaking_rate=0.85),
    "boredom": Style(pitch=-1, pitch_range=2, level_db=-1.5, tilt=0.1, speaking_rate=0.9),
}


def synthesise_vowel(
    f0: np.ndarray, name: str, voice: Voice, *, sr: int, tilt: float, rng: np.random.Generator
) -> np.ndarray:
    """Synthesise the vowel `name` at unit power. `f0` is the contour in Hz, one per sample."""
    position = np.linspace(-1, 1, len(f0))
    period_indices = (np.cumsum(f0) / sr).astype(int)
    jitter = JITTER + 0.25 * voice.creak * np.maximum(position, 0) ** 2
    jittered_f0 = f0 * np.exp(jitter * rng.normal(size=period_indices[-1] + 1)[period_indices])
    harmonics = np.arange(1, int(min(0.45 * sr, 5000) / f0.max()) + 1)
    sinusoids = np.sin(np.outer(harmonics, 2 * np.pi * np.cumsum(jittered_f0) / sr))
    y = harmonics ** -(voice.tilt + tilt) @ sinusoids + rng.normal(0, voice.breath, len(f0))
    for k, (target, closure) in enumerate(zip(VOWEL_FORMANTS[name], CLOSURE_FORMANTS, strict=True)):
        formant = voice.tract[k] * (target + (closure - target) * position**4)
        # A time-varying resonator: demodulate to 0 Hz, low-pass filter, and remodulate.
        carrier = np.exp(2j * np.pi * np.cumsum(formant) / sr)
        pole = np.exp(-np.pi * FORMANT_BANDWIDTHS[k] / sr)
        y = (carrier * signal.lfilter([1], [1, -pole], y / carrier)).imag
    return y / y.std()


def synthesise_speech(
    text: str, voice: Voice, style: Style, *, sr: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Synthesise `text`, which consists of vowels, `s` for a fricative and space for a pause.

    Returns the samples, and the ground-truth F0 in Hz at each sample (NaN where unvoiced).
    """
    semitones, gain_db = style.pitch + rng.normal(0, 0.8), style.level_db + rng.normal(0, 1.5)
    segments, f0_segments = [], []
    for phone in f" {text} ":
        mean_duration = 0.2 if phone in VOWEL_FORMANTS else 0.09
        n_samples = round(sr * mean_duration * rng.uniform(0.85, 1.15) / style.speaking_rate)
        if phone in VOWEL_FORMANTS:
            start_semitones, end_semitones = rng.uniform(-1, 1, 2) * style.pitch_range
            contour = semitones + np.linspace(start_semitones, end_semitones, n_samples)
            f0 = voice.pitch * 2 ** (contour / 12)
            y = synthesise_vowel(
                f0, phone, voice, sr=sr, tilt=style.tilt + rng.normal(0, 0.08), rng=rng
            )
        else:
            f0 = np.full(n_samples, np.nan)
            y = np.diff(rng.normal(size=n_samples + 1)) * (0.15 if phone == "s" else 0)
        segments.append(y * signal.windows.tukey(n_samples, 0.3) * 10 ** (rng.normal(0, 1.5) / 20))
        f0_segments.append(f0)
    y = np.concatenate(segments) * 0.02 * 10 ** (gain_db / 20)
    return (y + rng.normal(0, 2e-4, len(y))).astype(np.float32), np.concatenate(f0_segments)
