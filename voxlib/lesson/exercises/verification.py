"""Exercise checks for notebook 05."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from voxlib.experiments.verification import VerificationResults, verification_experiment
from voxlib.features.cog import cog_ratio
from voxlib.lesson.marking import IncorrectAnswerError, check_answer, is_close
from voxlib.models.mixture import GaussianMixture
from voxlib.systems.verifier import System, gmm_ubm


def timid(
    answer: Any, *, ubm: GaussianMixture, enrolment: np.ndarray, test: np.ndarray, relevance: float
) -> None:
    """Check exercise 1: the LLR of `test` after MAP adaptation with a relevance factor of 1,000."""

    def compute_joint(frames: np.ndarray, means: np.ndarray) -> np.ndarray:
        components = zip(means, ubm.variances, strict=True)
        densities = [stats.multivariate_normal.pdf(frames, *component) for component in components]
        return ubm.weights * np.column_stack(densities)

    def compute_llr(frames: np.ndarray, relevance: float) -> float:
        posteriors = compute_joint(enrolment, ubm.means)
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        counts = posteriors.sum(axis=0)[:, None]
        adapted_means = (posteriors.T @ enrolment + relevance * ubm.means) / (counts + relevance)
        speaker_likelihoods = compute_joint(frames, adapted_means).sum(axis=1)
        return np.log(speaker_likelihoods / compute_joint(frames, ubm.means).sum(axis=1)).mean()

    check_answer(
        answer,
        lambda: compute_llr(test, 1000),
        hint="Pass 1000 as the second argument of ubm.adapt, and score `test` with that model.",
        known_errors={
            "That is the score at the notebook's relevance. Adapt again, with 1000.": lambda: (
                compute_llr(test, relevance)
            ),
            "That scores the enrolment itself. Score `test`.": lambda: compute_llr(enrolment, 1000),
            "Take the mean over frames, not the sum.": lambda: len(test) * compute_llr(test, 1000),
        },
        tolerance=1e-2,
    )


def fixed(answer: Any, *, trials: pd.DataFrame) -> None:
    """Check exercise 2: the threshold for 1% false alarms, and its miss rate at high effort."""

    def get_sorted_scores(effort: str, *, target: bool) -> np.ndarray:
        rows = trials[(trials["system"] == "mfcc") & (trials["effort"] == effort)]
        return np.sort(rows["score"][rows["target"] == target])

    def is_quantile(threshold: float, effort: str, probability: float) -> bool:
        """Accept any interpolation method: all lie between the neighbouring order statistics."""
        nontarget_scores = get_sorted_scores(effort, target=False)
        index = int(probability * (len(nontarget_scores) - 1))
        neighbours = nontarget_scores[index : index + 3]
        return neighbours[0] - 1e-6 <= threshold <= neighbours[-1] + 1e-6

    def extract_miss_rate(pair: Any) -> float:
        threshold, miss_rate = pair
        if is_quantile(threshold, "normal", 0.99):
            return miss_rate
        if is_quantile(threshold, "normal", 0.01):
            hint = "That threshold accepts 99%: scores above it are accepted."
        elif is_quantile(threshold, "high", 0.99):
            hint = "That threshold is from high effort. Set it at normal effort."
        else:
            hint = "The threshold comes first, and 99% of normal-effort impostors score below it."
        raise IncorrectAnswerError(f"Not yet. {hint}")

    def compute_miss_rate(effort: str) -> float:
        target_scores = get_sorted_scores(effort, target=True)
        return np.searchsorted(target_scores, answer[0]) / len(target_scores)

    check_answer(
        answer,
        lambda: compute_miss_rate("high"),
        extract_value=extract_miss_rate,
        hint="Give the pair (threshold, proportion of high-effort targets that score below it).",
        known_errors={
            "That is the proportion accepted. A miss scores below the threshold.": lambda: (
                1 - compute_miss_rate("high")
            ),
            "Give a fraction, not a percentage.": lambda: 100 * compute_miss_rate("high"),
            "That is the miss rate at normal effort. Use `targets`.": lambda: compute_miss_rate(
                "normal"
            ),
        },
    )


def study(
    answer: Any,
    *,
    recordings: pd.DataFrame,
    systems: Mapping[str, System],
    n_components: int,
    options: Mapping[str, Any],
    setup: Mapping[str, Any],
) -> None:
    """Check exercise 3: the scores of `moved`, a COG system with other bands, and of the fusion."""

    def extract_scores(results: VerificationResults) -> dict[str, np.ndarray]:
        scores = {name: get_system_scores(results, name) for name in ("cog", "moved", "three")}
        if is_close(scores["moved"], scores["cog"], 1e-6):
            raise IncorrectAnswerError(
                "Not yet. `moved` scores as `cog` does. Pass it mid_band and high_band."
            )
        return scores

    def fuse_systems(*names: str) -> dict[str, np.ndarray]:
        extractor = partial(cog_ratio, mid_band=(300, 1200), high_band=(1200, 3400))
        subsystems = {name: systems[name] for name in ("mfcc", "cog")}
        subsystems["moved"] = gmm_ubm(extractor, n_components, **options)
        results = verification_experiment(recordings, subsystems, to_fuse=subsystems, **setup)
        return extract_scores(results.fuse("three", names))

    check_answer(
        answer,
        lambda: fuse_systems("mfcc", "cog", "moved"),
        extract_value=extract_scores,
        hint="Keep what .fuse returns. Check the bands, `cog_components`, `options` and `setup`.",
        known_errors={
            "`three` omits `moved`. Fuse all three.": lambda: fuse_systems("mfcc", "cog"),
            "`three` omits `cog`. Fuse all three.": lambda: fuse_systems("mfcc", "moved"),
        },
    )


def get_system_scores(results: VerificationResults, system: str) -> np.ndarray:
    """Return the scores of `system`, sorted by trial so that two runs are comparable."""
    rows = results.scores[results.scores["system"] == system]
    if rows.empty:
        raise IncorrectAnswerError(f"Not yet. Your results have no system named `{system}`.")
    return rows.sort_values(["effort", "half", "model_speaker", "test_speaker"])["score"].to_numpy()
