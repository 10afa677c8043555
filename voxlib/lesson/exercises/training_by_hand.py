"""Exercise checks for notebook 12."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from voxlib.lesson.marking import check_answer
from voxlib.models.forward_backward import forward_backward
from voxlib.models.hmm import GaussianHMM


def hard_means(answer: Any) -> None:
    """Check exercise 1: the means after a hard-EM step, with unequal weights and variances."""
    x = np.random.default_rng(0).normal(200, 50, 500)
    parameters = np.array([[0.6, 0.1, 0.3], [150, 200, 260], [900, 100, 2500]])
    weights, means, variances = parameters
    squared_distances = (x[:, None] - means) ** 2
    log_densities = -0.5 * (squared_distances / variances + np.log(variances))

    def update_means(scores: np.ndarray) -> np.ndarray:
        assignments = scores.argmax(axis=1)
        return np.bincount(assignments, x) / np.bincount(assignments)

    responsibilities = softmax(log_densities + np.log(weights), axis=1)
    check_answer(
        answer,
        lambda: update_means(responsibilities),
        extract_value=lambda function: function(x.copy(), *parameters.copy()),
        hint="Return only the new means: for each Gaussian, the mean of the values assigned to it.",
        known_errors={
            "Those are soft EM's means. Assign each value wholly to one Gaussian.": lambda: (
                x @ responsibilities / responsibilities.sum(axis=0)
            ),
            "The nearest mean need not have the largest responsibility (share).": lambda: (
                update_means(-squared_distances)
            ),
            "The responsibilities (shares) depend on the weights too.": lambda: update_means(
                log_densities
            ),
        },
    )


def changes(answer: Any, *, hmm: GaussianHMM, x: np.ndarray) -> None:
    """Check exercise 2: the expected number of state changes per sequence of `x`."""
    n_sequences, n_frames, n_features = x.shape

    def compute_expected() -> float:
        log_b = np.array([state.score_samples(x.reshape(-1, n_features)) for state in hmm.states])
        frame_indices = np.arange(n_sequences * n_frames).reshape(n_sequences, n_frames).T
        transition_counts = forward_backward(hmm.starts, hmm.transitions, log_b, frame_indices).xi
        return n_frames - 1 - np.trace(transition_counts) / n_sequences

    check_answer(
        answer,
        compute_expected,
        hint="Sum the expected transitions (`moves`) between different states, "
        "and divide by the number of sequences.",
        known_errors={
            "That is the total. Divide by the number of sequences.": lambda: (
                n_sequences * compute_expected()
            ),
            "The diagonal counts self-transitions. Sum the other entries.": lambda: (
                n_frames - 1 - compute_expected()
            ),
            "That counts the Viterbi path alone. Use `moves`, which weights every path.": lambda: (
                np.count_nonzero(np.diff(hmm.decode(x))) / n_sequences
            ),
        },
    )


def long_score(answer: Any) -> None:
    """Check exercise 3: the forward algorithm, on a sequence whose likelihood underflows."""
    rng = np.random.default_rng(0)
    pi, a = np.array([0.7, 0.2, 0.1]), rng.dirichlet(np.ones(3), 3)
    b = rng.uniform(0.001, 0.2, (1000, 3))

    def run_forward(a: np.ndarray, reduce: Callable = np.logaddexp.reduce) -> float:
        log_alpha = np.log(pi * b[0])
        for densities in b[1:]:
            log_alpha = np.log(densities) + reduce(log_alpha[:, None] + np.log(a), axis=0)
        return reduce(log_alpha)

    def call_answer(function: Callable) -> Any:
        with np.errstate(all="ignore"):
            return function(pi.copy(), a.copy(), b.copy())

    check_answer(
        answer,
        lambda: run_forward(a),
        extract_value=call_answer,
        tolerance=1e-6,
        hint="Divide alpha by its sum at every frame, and add up the logarithms of those sums.",
        known_errors={
            "Alpha has underflowed to 0. Rescale it at every frame.": lambda: -np.inf,
            "`transitions` is transposed: each row is a previous state.": lambda: run_forward(a.T),
            "That is the Viterbi path alone. Sum over all paths.": lambda: run_forward(a, np.max),
            "The first frame's sum is missing.": lambda: run_forward(a) - np.log(pi @ b[0]),
        },
    )
