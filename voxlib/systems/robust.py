"""`robust`: supervector scores, tuned and calibrated on development speakers. See notebook 08."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
lazy from sklearn.linear_model import LogisticRegression

from voxlib.cache.calls import cached
from voxlib.metrics.detection import min_cllr
from voxlib.metrics.trial_schema import has_both_classes, split_scores
from voxlib.models.fusion import LinearFusion
from voxlib.systems.supervector import (
    SupervectorScorer,
    group_clips,
    supervector_system,
    train_supervectors,
)
from voxlib.systems.trial_scoring import (
    Speech,
    score_trials,
    select_calibration_trials,
    split_development,
)
from voxlib.systems.verifier import System

TOLERANCE_GRID = (0.3, 1.0, 3.0)  # WCCN regularisation
INNER_FOLDS = 3
MIN_COHORT_SPEAKERS = 24  # with fewer, S-norm adds more noise than it removes
SHORT_TEST_CLIPS = (1, 3)  # calibration uses tests of this many clips, besides full-length ones


@dataclass(frozen=True)
class EffortEstimator:
    """A logistic regression on a recording's mean frame, which is independent of its level."""

    weights: np.ndarray
    offset: float

    def __call__(self, recordings: Sequence[np.ndarray]) -> np.ndarray:
        """Return each recording's probability of high effort."""
        return expit(_average_frames(recordings) @ self.weights + self.offset)


@dataclass(frozen=True)
class RobustScorer:
    """Natural-log likelihood ratios, calibrated for each test's estimated effort and its length."""

    supervector_scorer: SupervectorScorer
    effort_estimator: EffortEstimator
    calibration: LinearFusion
    frame_range: np.ndarray  # the minimum and maximum frame count of the calibration's tests

    @property
    def settings(self) -> dict[str, float]:
        return {"tolerance": self.supervector_scorer.subsystems[0].whitener.tolerance}

    def __call__(self, enrolments: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        scores = self.supervector_scorer(enrolments, tests)
        n_frames = np.clip([len(frames) for frames in tests], *self.frame_range)
        terms = _stack_terms(scores, self.effort_estimator(tests)[:, None], n_frames[:, None])
        return self.calibration.apply(terms)


def robust_system(*, subtract_mean: bool = False, copies: int = 2, **options: Any) -> System:
    """Build `supervector_system` with tuned WCCN, calibrated to natural-log likelihood ratios.

    This is the last step of notebook 08's ablation. The calibration is
    LLR = w1 × score + w2 × P(high effort) + w3 / sqrt(n_frames) + offset.

    Parameters
    ----------
    subtract_mean : bool
        Subtract each clip's mean frame (cepstral mean subtraction).
    copies : int
        Augmentations of each development clip, each through a simulated microphone.
    **options
        Passed to `train_supervectors`, except `tolerance`, which cross-validation selects.

    Returns
    -------
    System

    Examples
    --------
    >>> systems = {"robust": robust_system(), "small": robust_system(sizes=[4], copies=0)}
    """
    system = supervector_system(subtract_mean=subtract_mean, copies=copies)
    return replace(system, train=partial(train_robust, **options))


@cached
def train_robust(speech: Speech, **options: Any) -> RobustScorer:
    """Select the tolerance and calibrate by cross-validation, then train on all of `speech`."""
    n_speakers = speech.rows["speaker"][~speech.rows["background"]].nunique()
    options.setdefault("cohort", n_speakers >= MIN_COHORT_SPEAKERS)
    folds = [
        (train_supervectors(training, **options), _train_effort_estimator(training), held_out)
        for training, held_out in split_development(speech, INNER_FOLDS)
    ]

    def score_held_out(tolerance: float, max_clips: int | None) -> pd.DataFrame:
        tables = [
            score_trials(scorer.with_tolerance(tolerance), held_out, max_clips, p_high=estimator)
            for scorer, estimator, held_out in folds
        ]
        return select_calibration_trials(pd.concat(tables, ignore_index=True))

    full_length = {tolerance: score_held_out(tolerance, None) for tolerance in TOLERANCE_GRID}
    best = min(full_length, key=lambda tolerance: _sum_min_cllr(full_length[tolerance]))
    trials = pd.concat([full_length[best], *(score_held_out(best, n) for n in SHORT_TEST_CLIPS)])
    scores, p_high = trials["score"].to_numpy(float), trials["p_high"].to_numpy(float)
    n_frames = trials["test_frames"].to_numpy(int)
    return RobustScorer(
        train_supervectors(speech, tolerance=best, **options),
        _train_effort_estimator(speech),
        LinearFusion.fit(_stack_terms(scores, p_high, n_frames), trials["target"]),
        np.array([n_frames.min(), n_frames.max()]),
    )


def _stack_terms(scores: np.ndarray, p_high: np.ndarray, n_frames: np.ndarray) -> np.ndarray:
    """Stack the calibration's inputs on a last axis: the score and two quality measures."""
    return np.stack(np.broadcast_arrays(scores, p_high, n_frames**-0.5), axis=-1)


def _sum_min_cllr(trials: pd.DataFrame) -> float:
    subsets = (subset for _, subset in trials.groupby("effort"))
    return sum(min_cllr(*split_scores(subset)) for subset in subsets if has_both_classes(subset))


def _train_effort_estimator(speech: Speech) -> EffortEstimator:
    groups, grouped_clips = group_clips(speech.where(speech.rows["effort"] != "other"))
    means = _average_frames(map(np.concatenate, grouped_clips))
    if groups["effort"].nunique() < 2:  # one class: every probability is 0.5
        return EffortEstimator(np.zeros(means.shape[1]), 0.0)
    centre, scale = means.mean(axis=0), np.maximum(means.std(axis=0), 1e-6)
    model = LogisticRegression(alpha=10.0, class_weight="balanced", max_iter=1000)
    model.fit((means - centre) / scale, groups["effort"] == "high")
    weights = model.coef_[0] / scale
    return EffortEstimator(weights, float(model.intercept_[0] - weights @ centre))


def _average_frames(recordings: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([frames.mean(axis=0, dtype=float) for frames in recordings])
