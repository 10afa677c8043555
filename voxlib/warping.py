"""Speaker normalisation from all of a speaker's data, offline. Explained in notebook 02."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
lazy import pandas as pd
lazy from scipy import stats

from voxlib.errors import InputError, require_equal_lengths

Normaliser = Callable[[np.ndarray], np.ndarray]


def warp(x: ArrayLike, beta: float = 0.5) -> np.ndarray:
    """Feature warping: map each column onto N(0, 1) by its ranks.

    The value of rank R among N, where the largest has rank 1, becomes Φ⁻¹((N + beta - R) / N), with
    Φ the standard normal distribution function: equation 3 of Sethu et al.

    Parameters
    ----------
    x : array_like, shape (n_frames,) or (n_frames, n_features)
        One speaker's features. Ties get their mean rank, and NaN is not ranked.
    beta : float
        Offset of the rank, between 0 and 1 exclusive.

    Returns
    -------
    ndarray, shape of `x`
        Warped values in standard deviations, and NaN where `x` is NaN.

    Examples
    --------
    >>> warp([0, 0, 0, 0, 100, 110, 120, 130]).round(2).tolist()
    [-0.67, -0.67, -0.67, -0.67, 0.16, 0.49, 0.89, 1.53]
    """
    if not 0 < beta < 1:
        raise InputError(f"beta must lie between 0 and 1, not {beta}. The usual value is 0.5.")
    values = _check_columns(x)
    n = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    rank = stats.rankdata(-values, axis=0, nan_policy="omit")
    quantile = (n + beta - rank) / n
    return ndtri(quantile).reshape(np.shape(x))


def zscore(x: ArrayLike) -> np.ndarray:
    """Mean and variance normalisation: give each column mean 0 and variance 1.

    Parameters
    ----------
    x : array_like, shape (n_frames,) or (n_frames, n_features)

    Returns
    -------
    ndarray, shape of `x`
        (x - mean) / std over the finite values. A constant column becomes 0, and NaN stays NaN.

    Examples
    --------
    >>> zscore([1, 3]).tolist()
    [-1.0, 1.0]
    """
    values = _check_columns(x)
    is_finite = np.isfinite(values)
    n = np.maximum(is_finite.sum(axis=0), 1)
    deviations = np.where(is_finite, values - values.sum(axis=0, where=is_finite) / n, np.nan)
    std = np.sqrt((deviations**2).sum(axis=0, where=is_finite) / n)
    return (deviations / np.where(std > 1e-12, std, np.inf)).reshape(np.shape(x))


def unchanged(x: np.ndarray) -> np.ndarray:
    """The identity normaliser, which is the baseline."""
    return x


NORMALISERS: dict[str, Normaliser] = {"none": unchanged, "zscore": zscore, "warp": warp}


def normalise_speakers(
    clips: Sequence[np.ndarray], speakers: Iterable[Hashable], normaliser: Normaliser
) -> list[np.ndarray]:
    """Apply `normaliser` to the concatenated clips of each speaker.

    Parameters
    ----------
    clips : sequence of ndarray, each of shape (n_frames, n_features)
    speakers : iterable
        The speaker id of each clip. A missing id raises `InputError`.
    normaliser : callable
        Maps one speaker's finite (n_frames, n_features) to the same shape, as `warp` does.

    Returns
    -------
    list of ndarray
        float32, in the order and shapes of `clips`. A frame with any non-finite value is all NaN.

    Examples
    --------
    >>> clips = [np.array([[1.0]]), np.array([[50.0], [70.0]]), np.array([[3.0]])]
    >>> [clip.ravel().tolist() for clip in normalise_speakers(clips, ["a", "b", "a"], zscore)]
    [[-1.0], [-1.0, 1.0], [1.0]]
    """
    normalised, speakers = list(clips), check_speaker_ids(speakers)
    require_equal_lengths(clips=normalised, speakers=speakers)
    indices_by_speaker: dict[Hashable, list[int]] = {}
    for index, speaker in enumerate(speakers):
        indices_by_speaker.setdefault(speaker, []).append(index)
    for speaker, indices in indices_by_speaker.items():
        speaker_clips = [normalised[i] for i in indices]
        frames = np.concatenate(speaker_clips)
        is_finite = np.isfinite(frames).all(axis=1)
        out = np.full(frames.shape, np.nan, np.float32)
        if is_finite.any():
            result = np.asarray(normaliser(frames[is_finite]))
            if result.shape != frames[is_finite].shape or not np.isfinite(result).all():
                raise InputError(
                    f"The normaliser must return finite values of shape {frames[is_finite].shape}, "
                    f"and did not for speaker {speaker}. Check it for a division by zero."
                )
            out[is_finite] = result
        boundaries = np.cumsum([len(clip) for clip in speaker_clips])[:-1]
        for i, clip in zip(indices, np.split(out, boundaries), strict=True):
            normalised[i] = clip
    return normalised


def check_speaker_ids(speakers: Iterable[Any]) -> list[Any]:
    """`speakers` as a list. Raises `InputError` if an id is None, NaN or `pd.NA`."""
    ids = list(speakers)
    if (is_missing := pd.Series(ids, dtype=object).isna()).any():
        raise InputError(
            f"The speaker id is missing in {is_missing.sum()} of {len(ids)} rows, first at index "
            f"{is_missing.argmax()}. Fill in the ids, or drop those rows."
        )
    return ids


def _check_columns(x: ArrayLike) -> np.ndarray:
    values = np.asarray(x, float)
    if values.ndim not in (1, 2):
        raise InputError(f"x must have shape (frames,) or (frames, features), not {values.shape}.")
    return values[:, None] if values.ndim == 1 else values
