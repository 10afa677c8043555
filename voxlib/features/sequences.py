"""Overlapping runs of voiced frames, stored without duplicating the frames. See notebook 01."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxlib.errors import require_count


@dataclass(frozen=True)
class Sequences:
    """Sequence i is `frames[starts[i] : starts[i] + length]`, from the clip at index `clips[i]`.

    Indexing selects from `to_array()`, so scikit-learn's cross-validation can split the sequences.
    """

    frames: np.ndarray
    starts: np.ndarray
    clips: np.ndarray
    length: int

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, key: int | slice | np.ndarray) -> np.ndarray:
        return self.frames[np.add.outer(self.starts[key], np.arange(self.length))]

    @property
    def index(self) -> np.ndarray:
        """(n_sequences, length): the row of `frames` at each step of each sequence."""
        return self.starts[:, None] + np.arange(self.length)

    def to_array(self) -> np.ndarray:
        """(n_sequences, length, n_features), with a copy of a frame for each of its sequences."""
        return self[:]


def voiced(x: np.ndarray) -> np.ndarray:
    """The voicing mask of (n_frames, n_features): True where every feature is finite."""
    return np.isfinite(x).all(axis=1)


def sequence_starts(x: np.ndarray, length: int = 10) -> np.ndarray:
    """The start index of every run of `length` voiced frames in (n_frames, n_features).

    >>> sequence_starts(np.array([[1], [2], [3], [np.nan], [4]]), 2).tolist()
    [0, 1]
    """
    require_count("sequence_length", length)
    voiced_counts = np.concatenate([[0], np.cumsum(voiced(x))])
    return np.flatnonzero(voiced_counts[length:] - voiced_counts[:-length] == length)


def voiced_sequences(clips: Sequence[np.ndarray], length: int = 10) -> Sequences:
    """Extract every run of `length` voiced frames that lies within one clip.

    Parameters
    ----------
    clips : sequence of ndarray, each of shape (n_frames, n_features)
        A frame with any NaN is unvoiced.
    length : int
        Number of frames in a sequence. Consecutive sequences overlap by all but one.

    Returns
    -------
    Sequences

    Examples
    --------
    >>> voiced_sequences([np.zeros((4, 2)), np.zeros((3, 2))], 3).clips.tolist()
    [0, 0, 1]
    """
    separator = np.full((1, clips[0].shape[1]), np.nan, np.result_type(clips[0], np.float32))
    frames = np.concatenate([part for clip in clips for part in (clip, separator)])
    starts = sequence_starts(frames, length)
    clip_indices = np.searchsorted(np.cumsum([len(clip) + 1 for clip in clips]), starts, "right")
    is_used = np.zeros(len(frames), bool)
    for step in range(length):
        is_used[starts + step] = True
    return Sequences(frames[is_used], np.cumsum(is_used)[starts] - 1, clip_indices, length)
