"""Exercise checks for notebook 10."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, cosine

from voxlib.features.speaker_network.embeddings import Network
from voxlib.lesson.marking import check_answer
from voxlib.metrics.detection import eer


def half_cosine(answer: Any, *, y: np.ndarray, sr: int, network: Network) -> None:
    """Check exercise 1: the cosine similarity of the speaker embeddings of the halves of `y`."""

    def compute_similarity(first: np.ndarray, second: np.ndarray) -> float:
        return 1 - cosine(network(first, sr=sr), network(second, sr=sr))

    first, second = y[: len(y) // 2], y[len(y) // 2 :]
    check_answer(
        answer,
        lambda: compute_similarity(first, second),
        hint="Split y at len(y) // 2, and compare the embedding vectors of the two halves.",
        known_errors={
            "That is the dot product. Divide by both norms.": lambda: np.dot(
                network(first, sr=sr), network(second, sr=sr)
            ),
            "That compares a half with the whole.": lambda: compute_similarity(first, y),
        },
        tolerance=0.005,
    )


def without(answer: Any, *, vectors: np.ndarray) -> None:
    """Check exercise 2: nuisance projection and length normalisation of embeddings (`vectors`)."""
    direction = np.random.default_rng(0).normal(size=vectors.shape[1])
    direction /= np.linalg.norm(direction)
    embeddings = vectors[:7] / 2 + np.outer(np.linspace(0.2, 0.9, len(vectors[:7])), direction)
    projected = embeddings @ (np.eye(len(direction)) - np.outer(direction, direction))
    check_answer(
        answer,
        lambda: projected / np.sqrt(np.sum(projected**2, axis=1))[:, None],
        hint="Subtract each row's projection: its dot product with `direction`, times `direction`.",
        known_errors={
            "Now normalise each row to length 1.": lambda: projected,
            "Divide each row by its own norm: pass an axis to np.linalg.norm.": lambda: (
                projected / np.linalg.norm(projected)
            ),
        },
        extract_value=lambda function: function(embeddings.copy(), direction.copy()),
    )


def clip_eer(answer: Any, *, vectors: np.ndarray, rows: pd.DataFrame) -> None:
    """Check exercise 3: the EER of same-sex, single-clip trials enrolled at normal effort."""
    speakers, is_normal = rows["speaker"].to_numpy(), (rows["effort"] == "normal").to_numpy()

    def compute_eer(trial_mask: np.ndarray) -> float:
        scores = 1 - cdist(vectors, vectors, "cosine")
        is_target = np.equal.outer(speakers, speakers)
        return eer(scores[trial_mask & is_target], scores[trial_mask & ~is_target])

    off_diagonal = ~np.eye(len(rows), dtype=bool)
    same_sex = np.equal.outer(rows["sex"].to_numpy(), rows["sex"].to_numpy())
    is_trial = off_diagonal & np.outer(is_normal, np.ones_like(is_normal))
    check_answer(
        answer,
        lambda: compute_eer(is_trial & same_sex),
        hint="Pair each normal-effort (calm) clip with every other clip of the same sex, "
        "and give a fraction.",
        known_errors={
            "Use only pairs of the same sex.": lambda: compute_eer(is_trial),
            "A clip is being compared with itself.": lambda: compute_eer(
                (is_trial | ~off_diagonal & is_normal) & same_sex
            ),
            "Give a fraction, not a percentage.": lambda: 100 * compute_eer(is_trial & same_sex),
        },
        tolerance=0.01,
    )
