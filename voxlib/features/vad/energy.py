"""Energy-based voice activity detection. Explained in notebook 05."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from voxlib.errors import InputError
from voxlib.features.cepstra import FRAME_LENGTH, HOP
from voxlib.features.framing import check_signal
from voxlib.features.spectrum import POWER_FLOOR, power_to_db
from voxlib.features.speech import frame_level

SPEECH_RANGE_DB = 30.0
MIN_SNR_DB = 6.0
PADDING_DB = 60.0  # frames further below the peak level are padding, not the noise floor
EDGE_FRAMES = 3  # the number of frames that overlap an onset or an offset
ACTIVE_RANGE_DB = 40


def detect_speech(y: ArrayLike, *, sr: int) -> np.ndarray:
    """Find the frames within 30 dB of the peak level and at least 6 dB above the noise floor.

    The peak level is the 99th percentile of `frame_level`, and the noise floor the 5th. Digital
    silence is excluded from both, so a stationary sound has no speech frames even if it is
    zero-padded or switched on and off.

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        Mono floating-point samples.
    sr : int
        Sample rate in Hz.

    Returns
    -------
    np.ndarray of bool, shape (n_frames,)
        True for each frame of `mfcc` that is speech.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=16000) * np.repeat([0, 0.01, 0.3, 1], 4000)
    >>> detect_speech(y, sr=8000)[[25, 75, 125, 175]].tolist()
    [False, False, True, True]
    """
    signal = check_signal(y)
    levels = frame_level(signal - signal.mean() if len(signal) else signal, sr=sr)
    has_signal = levels > power_to_db(np.array(2 * POWER_FLOOR))
    if not has_signal.any():
        return has_signal
    peak_level = np.percentile(levels[has_signal], 99)
    in_range = levels > peak_level - SPEECH_RANGE_DB
    if _is_stationary(levels[_erode_mask(in_range)]):
        return np.zeros(len(levels), bool)
    unpadded = levels[_erode_mask(has_signal & (levels > peak_level - PADDING_DB))]
    noise_floor = np.percentile(unpadded, 5) if len(unpadded) else np.inf
    return in_range & (levels > noise_floor + MIN_SNR_DB)


def detect_active_frames(levels: np.ndarray) -> np.ndarray:
    """A mask of the `levels` within `ACTIVE_RANGE_DB` of their maximum, so never all False."""
    return levels >= levels.max() - ACTIVE_RANGE_DB


def extract_speech_frames(
    y: ArrayLike, *, sr: int, features: Callable[..., np.ndarray], subtract_mean: bool = False
) -> np.ndarray:
    """The finite rows of `features(y, sr=sr)` that `detect_speech` selects."""
    rows, is_speech = np.asarray(features(y, sr=sr)), detect_speech(y, sr=sr)
    if rows.ndim != 2 or len(rows) != len(is_speech):
        raise InputError(
            f"The features have shape {rows.shape}, but the clip has {len(is_speech)} frames. "
            f"Return one row for each frame of {FRAME_LENGTH} s every {HOP} s, as voxlib.mfcc does."
        )
    rows = rows[is_speech & np.isfinite(rows).all(axis=1)]
    return rows - rows.mean(axis=0) if subtract_mean and len(rows) else rows


def _erode_mask(mask: np.ndarray) -> np.ndarray:
    """Clear each element that is within `EDGE_FRAMES` of a False one."""
    return sliding_window_view(np.pad(mask, EDGE_FRAMES, "edge"), 2 * EDGE_FRAMES + 1).min(axis=1)


def _is_stationary(levels: np.ndarray) -> bool:
    return not len(levels) or np.ptp(np.percentile(levels, [5, 99])) < MIN_SNR_DB
