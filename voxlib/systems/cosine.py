"""Cosine scoring of speaker embeddings and supervectors. Explained in notebooks 08 and 10."""

from collections.abc import Callable

import numpy as np

from voxlib.features.speaker_network.embeddings import normalise_length
lazy from voxlib.models.supervectors import normalise_scores


def score_cosine(
    tests: np.ndarray,
    models: np.ndarray,
    normalise: Callable[[np.ndarray], np.ndarray] = normalise_length,
    *,
    paired: bool = False,
    cohort: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Return the (n_tests, n_models) cosine similarities, or with `paired` only their diagonal.

    `normalise` maps rows to unit length, as `Whitener.apply` does after WCCN. `cohort` applies
    adaptive S-norm to the matrix. It is (impostor vectors, mask of those that can act as models).

    >>> score_cosine(np.array([[3.0, 4.0]]), np.array([[2.0, 0.0], [0.0, -1.0]])).tolist()
    [[0.6, -0.8]]
    """
    tests, models = normalise(tests), normalise(models)
    if paired:
        return np.sum(tests * models, axis=1)
    scores = tests @ models.T
    if cohort is None:
        return scores
    impostors, is_model = normalise(cohort[0]), cohort[1]
    return normalise_scores(scores, tests @ impostors[is_model].T, models @ impostors.T)
