"""Exercise checks for notebook 03. Each reruns the experiment, which a correct answer cached."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from voxlib.experiments.emotion import EmotionResults
from voxlib.experiments.extraction import Features
from voxlib.features.prosody import NAMES
from voxlib.lesson.marking import IncorrectAnswerError, check_answer
from voxlib.models.classifiers import mixture_classifier

ExperimentRunner = Callable[..., EmotionResults]


def shorter(answer: Any, *, rerun: ExperimentRunner, task: str, sequence_length: int) -> None:
    """Check exercise 1: the results with half of `sequence_length`, rounded up."""

    @cache
    def compute_expected() -> dict[str, pd.Series]:
        return _get_speaker_metrics(rerun(sequence_length=(sequence_length + 1) // 2), task)

    def extract_metrics(results: Any) -> dict[str, pd.Series]:
        metrics = _get_speaker_metrics(results, task)
        count, expected_count = metrics["sequences"].sum(), compute_expected()["sequences"].sum()
        if count != expected_count:
            problem = "too long" if count < expected_count else "too short"
            raise IncorrectAnswerError(
                f"Not yet. Your sequences are {problem}. Check sequence_length."
            )
        return metrics

    check_answer(
        answer,
        compute_expected,
        extract_value=extract_metrics,
        hint="Call rerun, and change nothing but sequence_length.",
    )


def orderless(
    answer: Any, *, rerun: ExperimentRunner, task: str, n_states: int, n_mixtures: int, seed: int
) -> None:
    """Check exercise 2: the results with a GMM in place of each HMM."""
    extract_metrics = partial(_get_speaker_metrics, task=task)

    def evaluate_gmm(n_components: int, seed: int) -> dict[str, pd.Series]:
        return extract_metrics(rerun(classifier=mixture_classifier(n_components, seed=seed)))

    check_answer(
        answer,
        lambda: evaluate_gmm(n_states * n_mixtures, seed),
        extract_value=extract_metrics,
        hint="Call rerun with a mixture_classifier of n_states * n_mixtures Gaussians.",
        known_errors={
            "That is the HMM's result. Pass classifier.": lambda: extract_metrics(rerun()),
            "That is the number of Gaussians in one state. Multiply by n_states.": lambda: (
                evaluate_gmm(n_mixtures, seed)
            ),
            "Pass the notebook's seed to the classifier.": lambda: evaluate_gmm(
                n_states * n_mixtures, 0
            ),
        },
    )


def without(answer: Any, *, rerun: ExperimentRunner, features: Features) -> None:
    """Check exercise 3: a feature ablation, as the mean accuracy without each feature."""

    @cache
    def evaluate_without(name: str, voiced_only: bool = True) -> pd.Series:
        extractor = partial(_drop_feature, features=features, name=name, voiced_only=voiced_only)
        return rerun(features=extractor).accuracy.mean(numeric_only=True)

    def run_ablation(metric: str = "sequence_accuracy") -> dict[str, float]:
        return {name: evaluate_without(name)[metric] for name in NAMES}

    def validate_accuracies(mapping: Any) -> dict[str, float]:
        accuracies = dict(mapping)
        if set(accuracies) != set(NAMES):
            raise IncorrectAnswerError(f"Not yet. The keys must be {', '.join(NAMES)}.")
        if not all(0 <= value <= 1 for value in accuracies.values()):
            raise IncorrectAnswerError("Not yet. Each value is an accuracy, from 0 to 1.")
        return accuracies

    check_answer(
        answer,
        run_ablation,
        extract_value=validate_accuracies,
        tolerance=3e-3,
        hint="For each name, rerun without that column and take the mean of sequence_accuracy.",
        known_errors={
            "That is utterance accuracy. Take sequence_accuracy.": lambda: run_ablation(
                "utterance_accuracy"
            ),
            "All four runs lack the last feature. Bind the column with partial.": lambda: (
                dict.fromkeys(NAMES, run_ablation()[NAMES[-1]])
            ),
            "Without pitch, nothing marks the unvoiced frames. Set them to NaN first.": lambda: (
                run_ablation() | {"pitch": evaluate_without("pitch", False)["sequence_accuracy"]}
            ),
        },
    )


def _get_speaker_metrics(results: Any, task: str) -> dict[str, pd.Series]:
    """Return each speaker's sequence count and accuracy with warping, ignoring other runs."""
    if not isinstance(results, EmotionResults):
        raise IncorrectAnswerError(
            "Not yet. Give the whole result of rerun, not a table or a number from it."
        )
    metrics = ("sequences", "sequence_accuracy")
    return {metric: results.by_speaker(task, metric)["warp"] for metric in metrics}


def _drop_feature(
    y: np.ndarray, *, sr: int, features: Features, name: str, voiced_only: bool
) -> np.ndarray:
    frames = features(y, sr=sr)
    remaining = frames[:, [column != name for column in NAMES]]
    return np.where(np.isnan(frames[:, :1]), np.nan, remaining) if voiced_only else remaining
