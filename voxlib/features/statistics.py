"""Named features: 400 statistics of an utterance, and the rows of `voxlib features`.

The statistics are also the first part of `handcrafted_features`. See notebook 07.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from voxlib.errors import InputError
from voxlib.features.cepstra import append_deltas, log_mel, make_dct_matrix, mfcc
from voxlib.features.cog import cog_ratio
from voxlib.features.framing import BATCH_FRAMES, Framing
from voxlib.features.pitch.yin import FRAME_LENGTH, HOP, Pitch, yin
from voxlib.features.prosody import prosodic_features
from voxlib.features.spectrum import power_to_db
from voxlib.features.vad.energy import detect_active_frames

N_MELS, N_CEPSTRA = 32, 16  # in the statistics
N_FRAME_MFCC = 15  # in `FRAME_COLUMNS`
QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


class Descriptors(NamedTuple):
    """Frame-level descriptors: pitch, and the (n_frames, N_MELS) mel spectrum and level in dB."""

    pitch: Pitch
    mel: np.ndarray
    level: np.ndarray


def utterance_statistics(y: ArrayLike, *, sr: int) -> np.ndarray:
    """Compute gain-invariant statistics of pitch, aperiodicity, level, spectrum and rhythm.

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        At least 0.04 s of mono floating-point samples.
    sr : int
        Sample rate in Hz.

    Returns
    -------
    np.ndarray, shape (400,)
        The statistics, in the order of `statistic_names()`.

    Examples
    --------
    >>> utterance_statistics(np.random.default_rng(0).normal(size=16000), sr=16000).shape
    (400,)
    """
    return compute_statistics(extract_descriptors(y, sr=sr))


def statistic_names() -> list[str]:
    """The name of each element of `utterance_statistics`, ending in its unit if it has one.

    >>> names = statistic_names()
    >>> len(names), names[0], names[-1]
    (400, 'pitch_mean_st', 'voiced_run_mean_frames')
    """
    cepstra = [(f"cepstrum_{k:02}", "_db") for k in range(1, N_CEPSTRA + 1)]
    contours = [("pitch", "_st"), ("log_aperiodicity", ""), ("level", "_db"), *cepstra]
    with_deltas = contours + [(f"{name}_delta", f"{unit}_per_frame") for name, unit in contours]
    bands = [(f"mel_{k:02}", "_db") for k in range(1, N_MELS + 1)]
    percentiles = [f"p{round(100 * quantile):02}" for quantile in QUANTILES]

    def format_names(columns: list[tuple[str, str]], *statistics: str) -> list[str]:
        return [f"{name}_{statistic}{unit}" for statistic in statistics for name, unit in columns]

    return [
        *format_names(with_deltas, "mean", "sd"),
        *(name for column in with_deltas for name in format_names([column], *percentiles)),
        *format_names(contours[1:], "unvoiced_mean", "unvoiced_sd"),
        *format_names(bands, "mean", "sd"),
        *format_names(contours, "roughness"),
        *format_names(contours[:3], "tilt", "arch", "wave"),
        *("voiced_share", "speech_share", "voicing_onsets_per_frame", "pitch_rising_share"),
        *("speech_span_log_frames", "voiced_run_mean_frames"),
    ]


FRAME_COLUMNS = (
    *("pitch_hz", "energy_db", "zcr_per_sample", "slope_db", "cog_ratio"),
    *(f"mfcc_{k:02}_db" for k in range(1, N_FRAME_MFCC + 1)),
)
RECORDING_COLUMNS = ("pitch_median_hz", *statistic_names())
_VOICED_SHARE, _MEDIAN_PITCH = map(RECORDING_COLUMNS.index, ("voiced_share", "pitch_p50_st"))
_IS_PITCH_COLUMN = [name.startswith("pitch") for name in RECORDING_COLUMNS]


def extract_recording_features(y: np.ndarray, *, sr: int) -> np.ndarray:
    """One row of `RECORDING_COLUMNS`. The pitch columns are NaN if no frame is voiced."""
    row = np.insert(utterance_statistics(y, sr=sr), 0, 0)
    row[0] = 100 * 2 ** (row[_MEDIAN_PITCH] / 12)
    if not row[_VOICED_SHARE]:
        row[_IS_PITCH_COLUMN] = np.nan  # the statistics contain placeholders for classifiers
    return row[None]


def extract_frame_features(y: np.ndarray, *, sr: int) -> np.ndarray:
    """A row of `FRAME_COLUMNS` for each frame of `yin`. Pitch is NaN in unvoiced frames."""
    return np.hstack(
        [
            prosodic_features(y, sr=sr),
            cog_ratio(y, sr=sr, frame_length=FRAME_LENGTH, hop=HOP)[:, :1],
            mfcc(y, sr=sr, n_mfcc=N_FRAME_MFCC, order=0, frame_length=FRAME_LENGTH, hop=HOP),
        ]
    )


def get_frame_times(n_frames: int, *, sr: int) -> np.ndarray:
    """The centre of each row of `extract_frame_features`, in seconds."""
    return Framing(sr=sr, frame_length=FRAME_LENGTH, hop=HOP).times(0, n_frames)


def extract_descriptors(y: ArrayLike, *, sr: int) -> Descriptors:
    """The descriptors of each frame of `yin`."""
    pitch = yin(y, sr=sr)
    if not len(pitch.f0):
        raise InputError(
            f"The recording is shorter than one frame of {FRAME_LENGTH} s. Use a longer one."
        )
    mel = log_mel(y, sr=sr, n_mels=N_MELS)[1 : len(pitch.f0) + 1]  # the nearest frame centres
    level = power_to_db(np.exp(mel * np.float32(np.log(10) / 10)).sum(axis=1))
    return Descriptors(pitch, mel, level)


def compute_statistics(descriptors: Descriptors) -> np.ndarray:
    """`utterance_statistics` from an utterance's descriptors."""
    pitch, mel, level = descriptors
    is_speech, has_f0 = detect_active_frames(level), np.isfinite(pitch.f0)
    # A whisper has no voiced frames, and a hum no unvoiced ones. All speech frames are used then.
    voiced, unvoiced = (mask if mask.any() else is_speech for mask in (has_f0, is_speech & ~has_f0))
    semitones = 12 * np.log2(pitch.f0[has_f0] / 100) if has_f0.any() else np.zeros(1)
    f0 = np.interp(np.arange(len(level)), np.flatnonzero(voiced)[: len(semitones)], semitones)

    mel_moments = _compute_mean_and_std(mel[voiced] - level[voiced, None])
    cepstra = mel @ make_dct_matrix(N_MELS, N_CEPSTRA)
    contours = np.column_stack(
        [f0, np.log(pitch.aperiodicity + 0.01), level - level[is_speech].mean(), cepstra]
    )
    n_contours, roughness = contours.shape[1], _compute_roughness(contours, voiced)
    with_deltas = append_deltas(contours, order=1)
    del cepstra, contours  # reduces the peak memory of a long recording
    statistics = [
        *_compute_mean_and_std(with_deltas[voiced]),
        _compute_quantiles(with_deltas[voiced]),
        *_compute_mean_and_std(with_deltas[unvoiced, 1:n_contours]),
        *mel_moments,
        roughness,
        _compute_shape_coefficients(with_deltas[voiced, :3]),
        _compute_rhythm_features(has_f0, is_speech, with_deltas[voiced, n_contours]),
    ]
    return np.concatenate(statistics, axis=None, dtype=np.float32)


def _compute_mean_and_std(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = np.full(len(x), 1 / len(x), np.float32)
    mean = weights @ x
    deviations = x - mean
    return mean, np.sqrt(weights @ np.square(deviations, out=deviations))


def _compute_quantiles(x: np.ndarray) -> np.ndarray:
    """Nearest-rank `QUANTILES` of each column. On short clips a sort beats `np.quantile`."""
    return np.sort(x.T)[:, np.rint(QUANTILES * (len(x) - 1)).astype(int)]


def _compute_roughness(x: np.ndarray, voiced: np.ndarray) -> np.ndarray:
    """The mean absolute second difference of each column over the voiced frames."""
    total = np.zeros(x.shape[1])
    for first in range(0, len(x), BATCH_FRAMES):
        rows = slice(first, first + BATCH_FRAMES + 2)
        total += np.abs(np.diff(x[rows], 2, axis=0))[voiced[rows][1:-1]].sum(axis=0)
    return total / voiced.sum()


def _compute_shape_coefficients(x: np.ndarray) -> np.ndarray:
    """DCT coefficients 1 to 3 of each column over time: its "tilt", "arch" and "wave"."""
    basis = np.cos(np.outer([1, 2, 3], np.pi * (np.arange(len(x)) + 0.5) / len(x)))
    return basis @ x / len(x)


def _compute_rhythm_features(
    voiced: np.ndarray, is_speech: np.ndarray, f0_delta: np.ndarray
) -> np.ndarray:
    """The last six of `statistic_names`."""
    first, last = np.flatnonzero(is_speech)[[0, -1]]
    n_frames = last - first + 1
    n_onsets = np.count_nonzero(voiced[1:] > voiced[:-1]) + voiced[0]
    rates = [voiced.sum() / n_frames, is_speech.sum() / n_frames, n_onsets / n_frames]
    mean_run_length = voiced.sum() / max(n_onsets, 1)
    return np.array([*rates, (f0_delta > 0).mean(), np.log(n_frames), mean_run_length])
