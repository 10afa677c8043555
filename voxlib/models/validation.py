"""Validation of the arrays that the models are given."""

import numpy as np
from numpy.typing import ArrayLike

from voxlib.errors import InputError


def check_frames(x: ArrayLike) -> np.ndarray:
    """`x` as a finite (n_frames, n_features) array. float32 is kept; other types become float64."""
    # scikit-learn's estimator checks expect the phrases of its own messages.
    frames = np.asarray(x)
    if frames.ndim != 2:
        raise InputError(
            f"x must have shape (frames, features), not {frames.shape}. Reshape your data with "
            "x[:, None] for one feature, or use x.toarray() for a sparse matrix."
        )
    if not frames.shape[1]:
        raise InputError(
            f"x has 0 feature(s) (shape={frames.shape}) while a minimum of 1 is required."
        )
    if frames.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass magnitudes, np.abs(x).")
    if frames.dtype != np.float32:
        frames = frames.astype(np.float64, copy=False)
    if not np.isfinite(frames.sum()):
        raise InputError("x contains NaN or infinite values. Keep only voiced or speech frames.")
    return frames


def check_probabilities(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A copy of `values`, which must have `shape` and be a distribution along the last axis."""
    probabilities = np.array(values, float)
    if probabilities.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {probabilities.shape}.")
    totals = probabilities.sum(axis=-1)
    if not ((probabilities >= 0).all() and np.allclose(totals, 1, atol=1e-4)):
        raise InputError(
            f"{name} must be non-negative probabilities that sum to 1 along the last axis. The "
            f"minimum is {probabilities.min(initial=np.inf)}, and they sum to {totals}."
        )
    return probabilities
