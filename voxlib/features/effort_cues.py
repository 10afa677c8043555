"""Per-clip means of features that vocal effort may change. See notebooks 04 and 08."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from voxlib.features.cepstra import mfcc
from voxlib.features.cog import HIGH_BAND, MID_BAND, Band, centre_of_gravity
from voxlib.features.prosody import prosodic_features
from voxlib.features.speech import frame_level
from voxlib.features.vad.energy import detect_speech

CUES = (
    *("level", "pitch", "tilt", "COG", "mid COG", "high COG", "COG ratio"),
    *(f"c{index}" for index in range(1, 16)),
)
_EDGES_HZ = (300, 800, 1200, 1700, 2200, 2600, 3000, 3400)
BAND_EDGES = tuple(combinations(_EDGES_HZ, 3))  # (low, split, high), including `PAPER_EDGES`
PAPER_EDGES = (*MID_BAND, HIGH_BAND[1])


def effort_cues(
    y: np.ndarray, *, sr: int, mid_band: Band = MID_BAND, high_band: Band = HIGH_BAND
) -> np.ndarray:
    """The mean over a clip's speech of each feature in `CUES`, or NaN without voiced speech.

    Level and spectral tilt are in dB, COGs in Hz, and pitch in semitones above 100 Hz.
    """
    is_speech, prosody = detect_speech(y, sr=sr), prosodic_features(y, sr=sr)
    prosody = prosody[np.isfinite(prosody[:, 0])]
    if not is_speech.any() or not len(prosody):
        return np.full(len(CUES), np.nan)
    cogs = centre_of_gravity(y, sr=sr, bands=[(0, sr / 2), mid_band, high_band])
    spectral = np.column_stack([cogs, cogs[:, 2] / cogs[:, 1], mfcc(y, sr=sr, order=0)])
    level = frame_level(y, sr=sr)[is_speech].mean()
    pitch, tilt = np.mean(12 * np.log2(prosody[:, 0] / 100)), prosody[:, 3].mean()
    return np.array([level, pitch, tilt, *spectral[is_speech].mean(axis=0)])


def compute_band_ratios(
    y: np.ndarray, *, sr: int, edges: Sequence[Band] = BAND_EDGES
) -> np.ndarray:
    """The mean COG ratio over a clip's speech frames for each (low, split, high) in Hz."""
    bands = [band for low, split, high in edges for band in ((low, split), (split, high))]
    cogs = centre_of_gravity(y, sr=sr, bands=bands)[detect_speech(y, sr=sr)]
    return (cogs[:, 1::2] / cogs[:, ::2]).mean(axis=0) if len(cogs) else np.full(len(edges), np.nan)
