"""Speaker normalisation of an emotion classifier's scores. Explained in notebook 09.

This applies Sethu et al.'s idea to scores. It assumes that the speaker expresses every emotion:
subtracting the mean of a speaker who is always angry removes the anger. The adaptation weight is
therefore high only where the speaker's scores vary as those of all the emotions do.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import softmax

MIN_CLIPS = 4
SUFFICIENT_LOG_VARIANCE = 0.4  # as a fraction of the training speakers' log variance ratio
MAJORITY_RANGE = (0.6, 0.8)  # the weight falls to 0 over this proportion of clips in one emotion
STD_RATIO_RANGE = (0.6, 0.8)  # it rises from 0 over this ratio of the minimum std to the mean std
INVERSE_TEMPERATURE, N_ITER = 10, 3  # for estimating the speaker's class distribution


@dataclass(frozen=True)
class SpeakerAdapter:
    """The covariance of a speaker's scores within one emotion, and in total over all emotions.

    Scores sum to 0, so both matrices omit the last emotion.
    """

    within_covariance: np.ndarray
    total_covariance: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, speakers: np.ndarray) -> Self:
        """Estimate both covariances from the training speakers' (n_clips, n_emotions) scores."""
        table = pd.DataFrame(scores[:, :-1])
        has_several_emotions = pd.Series(labels).groupby(speakers).transform("nunique") > 1
        if has_several_emotions.any():
            speaker_means = table.groupby(speakers).transform("mean")
            overall_mean = table[has_several_emotions].mean()
            table -= speaker_means.where(has_several_emotions, overall_mean, axis=1)
        class_means = table.groupby(labels).mean()
        within = (table - class_means.loc[labels].to_numpy()).cov().to_numpy()
        within = within + 1e-6 * np.eye(len(within))
        return cls(within, within + class_means.cov(ddof=0).to_numpy())

    def adapt_scores(self, scores: np.ndarray) -> tuple[np.ndarray, float]:
        """Centre one speaker's scores and equalise their stds. Also return the weight applied."""
        if not (weight := self._compute_weight(scores)):
            return scores, 0.0
        centre = scores.mean(axis=0)
        for _ in range(N_ITER):  # a class-balanced mean, which the majority emotion cannot dominate
            posteriors = softmax(INVERSE_TEMPERATURE * (scores - weight * centre), axis=1)
            sample_weight = posteriors @ (1 / (posteriors.mean(axis=0) + 0.05))
            centre = np.average(scores, axis=0, weights=sample_weight)
        stds = scores.std(axis=0) + 1e-6
        return (scores - weight * centre) * (stds.mean() / stds) ** weight, weight

    def _compute_weight(self, scores: np.ndarray) -> float:
        """The adaptation weight, from 0 to 1: the confidence that `scores` cover every emotion."""
        if (n_clips := len(scores)) < MIN_CLIPS:
            return 0.0
        observed = self._compute_log_variance_ratio(np.atleast_2d(np.cov(scores[:, :-1].T)))
        expected = self._compute_log_variance_ratio(self.total_covariance)
        variance_factor = np.clip(observed / max(SUFFICIENT_LOG_VARIANCE * expected, 1e-6), 0, 1)
        majority = np.bincount(scores.argmax(axis=1)).max() / n_clips
        balance_factor = np.interp(majority, MAJORITY_RANGE, (1, 0))
        # The score of an emotion that the speaker never expresses has a low variance.
        expected_stds = np.sqrt([*np.diag(self.total_covariance), self.total_covariance.sum()])
        relative_stds = scores.std(axis=0) / expected_stds + 1e-9
        std_ratio = relative_stds.min() / relative_stds.mean()
        coverage_factor = np.interp(std_ratio, STD_RATIO_RANGE, (0, 1))
        return float(variance_factor * balance_factor * coverage_factor * n_clips / (n_clips + 1))

    def _compute_log_variance_ratio(self, covariance: np.ndarray) -> float:
        """The mean log of the top 75% of generalised eigenvalues: about 0 for a single emotion."""
        eigenvalues = linalg.eigvalsh(covariance, self.within_covariance)
        largest = eigenvalues[-round(0.75 * len(covariance)) :]
        return float(np.log(np.maximum(largest, 1e-6)).mean())
