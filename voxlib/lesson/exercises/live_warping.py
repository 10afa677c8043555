"""Exercise checks for notebook 06."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax

from voxlib.lesson.marking import check_answer
from voxlib.systems.likeness import Likeness
from voxlib.systems.live_warping import MIN_QUANTILE, WINDOW_FRAMES, LiveWarper, Reference
from voxlib.warping import unchanged, warp, zscore


def stubborn(answer: Any, *, reference: Reference, frames: np.ndarray) -> None:
    """Check exercise 1: the mean absolute error (MAE) of pitch warped by the prior CDF alone."""

    def compute_errors() -> np.ndarray:
        log_likelihoods = Likeness(reference.voices, reference.owners).push(frames)
        frame_counts = np.arange(len(frames))[:, None] + WINDOW_FRAMES
        weights = softmax(reference.sharpness * log_likelihoods / frame_counts, axis=1)
        quantiles = reference.cdfs[:, 0, np.searchsorted(reference.edges[0], frames[:, 0])]
        prior_quantiles = np.sum(weights * quantiles.T, axis=1)
        return ndtri(prior_quantiles.clip(MIN_QUANTILE, 1 - MIN_QUANTILE)) - warp(frames[:, 0])

    check_answer(
        answer,
        lambda: np.abs(compute_errors()).mean(),
        hint="Push `frames` through a LiveWarper of the new reference, and compare column 0.",
        known_errors={
            "That is the original reference's error. Use what `replace` returns.": lambda: (
                _compute_live_mae(reference, frames)
            ),
            "Errors of opposite sign cancel. Take absolute values first.": lambda: (
                compute_errors().mean()
            ),
        },
    )


def sees_ahead(answer: Any, *, reference: Reference, frames: np.ndarray) -> None:
    """Check exercise 2: a causality test, on causal and non-causal normalisers."""
    x = frames[:400].astype(float)
    causal: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda x: LiveWarper(reference).push(x),
        unchanged,
        lambda x: x - x[0],
    ]
    noncausal: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda x: x - x.mean(axis=0),
        lambda x: np.column_stack([x[:, :-1], zscore(x[:, -1])]),  # look-ahead in one feature
        lambda x: np.vstack([x[1:], 0 * x[:1]]),  # look-ahead of one frame
    ]
    expected = np.repeat([False, True], [len(causal), len(noncausal)])
    check_answer(
        answer,
        lambda: expected,
        extract_value=lambda test: [
            bool(test(normaliser, x.copy())) for normaliser in causal + noncausal
        ],
        hint="Compare normalise(x[:half]) with normalise(x)[:half], in every frame and feature.",
        known_errors={
            "The result is inverted: return True if the two differ.": lambda: ~expected,
            "Yours never finds a difference. Truncate x before you normalise it, too.": lambda: (
                0 * expected
            ),
            "One changed value is enough, in any frame or feature.": lambda: [0, 0, 0, 1, 0, 0],
            "Compare every feature, and not the pitch alone.": lambda: [0, 0, 0, 1, 0, 1],
        },
    )


def after_change(
    answer: Any, *, reference: Reference, frames: np.ndarray, others: Mapping[str, np.ndarray]
) -> None:
    """Check exercise 3: the pitch MAE after adapting to the speaker furthest in median pitch."""
    median_f0 = np.median(frames[:, 0])
    nearest_first = sorted(others.values(), key=lambda x: abs(np.median(x[:, 0]) - median_f0))
    check_answer(
        answer,
        lambda: _compute_live_mae(reference, frames, nearest_first[-1]),
        hint="Push the other speaker and then `frames`, and compare column 0 of the second result.",
        known_errors={
            "That warper has adapted to no other speaker. Use one warper for both.": lambda: (
                _compute_live_mae(reference, frames)
            ),
            "That follows the nearest speaker. Take the furthest.": lambda: _compute_live_mae(
                reference, frames, nearest_first[0]
            ),
        },
    )


def _compute_live_mae(reference: Reference, frames: np.ndarray, *preceding: np.ndarray) -> float:
    """Return the pitch MAE of live against offline warping, with `preceding` pushed first."""
    warped = LiveWarper(reference).push(np.concatenate([*preceding, frames]))
    return np.abs(warped[-len(frames) :, 0] - warp(frames[:, 0])).mean()
