"""Exercise checks for notebook 08."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cosine
from scipy.special import log_expit

from voxlib.experiments.verification import VerificationResults, verification_experiment
from voxlib.lesson.exercises.verification import get_system_scores
from voxlib.lesson.marking import IncorrectAnswerError, check_answer
from voxlib.systems.supervector import supervector_system


def lax(answer: Any, *, points: np.ndarray) -> None:
    """Check exercise 1: the mean within-speaker cosine after WCCN with a regularisation of 100."""

    def apply_wccn(regularisation: float) -> np.ndarray:
        differences = points[:, 1] - points[:, 0]
        scatter = differences.T @ differences
        covariance = np.eye(2) + scatter / np.diag(scatter).mean() / regularisation
        # Every square root of the inverse covariance gives the same norms and angles.
        return points @ np.linalg.cholesky(np.linalg.inv(covariance))

    def compute_cosines(regularisation: float) -> list[float]:
        return [1 - cosine(*pair) for pair in apply_wccn(regularisation)]

    check_answer(
        answer,
        lambda: np.mean(compute_cosines(100)),
        hint="Whitener.apply gives unit vectors, so the dot product of two rows is their cosine.",
        known_errors={
            "That is with the tolerance of 0.01. Use 100.": lambda: np.mean(compute_cosines(0.01)),
            "That is with a tolerance of 1. Keep what with_tolerance returns.": lambda: np.mean(
                compute_cosines(1)
            ),
            "Those are the eight cosines. Give their mean.": lambda: compute_cosines(100),
            "Those are dot products. Normalise each point to length 1 first.": lambda: np.mean(
                [first @ second for first, second in apply_wccn(100)]
            ),
        },
    )


def changes(answer: Any, *, true: np.ndarray, false: np.ndarray) -> None:
    """Check exercise 2: the changes in EER and Cllr when every score is multiplied by 5.

    `true` holds the target scores, and `false` the non-target scores.
    """

    def compute_cllr(scale: float) -> float:
        return -(log_expit(scale * true).mean() + log_expit(-scale * false).mean()) / np.log(4)

    cllr_change = compute_cllr(5) - compute_cllr(1)
    check_answer(
        answer,
        lambda: (0, cllr_change),
        hint="Multiply both `true` and `false`, and give each metric's new value minus its old.",
        known_errors={
            "Give the change in EER first.": lambda: (cllr_change, 0),
            "The sign is reversed. Give new minus old.": lambda: (0, -cllr_change),
        },
    )


def small(
    answer: Any,
    *,
    recordings: pd.DataFrame,
    results: VerificationResults,
    codec: str,
    seed: int,
    n_jobs: int,
) -> None:
    """Check exercise 3: the scores of the system `few`, on any six speakers of each sex."""

    def get_speaker_sexes(run: VerificationResults) -> pd.Series:
        return run.scores.groupby("test_speaker")["test_sex"].first()

    def extract_scores(run: VerificationResults) -> np.ndarray:
        scores = get_system_scores(run, "few")
        expected_counts = get_speaker_sexes(results).value_counts().clip(upper=6)
        if get_speaker_sexes(run).value_counts().to_dict() != expected_counts.to_dict():
            counts = " and ".join(f"{n} {sex}" for sex, n in expected_counts.sort_index().items())
            raise IncorrectAnswerError(
                f"Not yet. Keep {counts} speakers, with all their recordings."
            )
        return scores

    def compute_scores() -> np.ndarray:
        subset = recordings[recordings["speaker"].isin(get_speaker_sexes(answer).index)]
        systems = {"few": supervector_system(copies=0, seed=seed)}
        run = verification_experiment(subset, systems, codec=codec, n_jobs=n_jobs)
        return get_system_scores(run, "few")

    check_answer(
        answer,
        compute_scores,
        extract_value=extract_scores,
        hint="Keep the result of supervector_system(copies=0, seed=seed), run with this `codec`.",
    )
