"""Exercise checks for notebook 07."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from voxlib.experiments.extraction import load_clips
from voxlib.experiments.utterances import HANDCRAFTED, UtteranceResults, utterance_experiment
from voxlib.features.prosody import prosodic_features
from voxlib.lesson.marking import IncorrectAnswerError, check_answer
from voxlib.warping import Normaliser, unchanged, warp, zscore


def standardised(answer: Any, *, recordings: pd.DataFrame, n_jobs: int) -> None:
    """Check exercise 1: the predictions of `handcrafted` with z-score normalisation."""
    emotions = pd.Index(recordings["emotion"].unique())

    def extract_predictions(results: UtteranceResults, name: str = "zscore") -> np.ndarray:
        table = results.predictions
        rows = table[(table["system"] == "handcrafted") & (table["normalisation"] == name)]
        if rows.empty:
            raise IncorrectAnswerError(
                "Not yet. Name the system `handcrafted`, and the normaliser `zscore`."
            )
        return emotions.get_indexer(rows["predicted"])

    def predict_emotions(name: str, normaliser: Normaliser) -> np.ndarray:
        systems, normalisers = {"handcrafted": HANDCRAFTED}, {name: normaliser}
        results = utterance_experiment(recordings, systems, normalisers=normalisers, n_jobs=n_jobs)
        return extract_predictions(results, name)

    check_answer(
        answer,
        lambda: predict_emotions("zscore", zscore),
        extract_value=extract_predictions,
        hint="Keep what utterance_experiment returns for all of `recordings`.",
        known_errors={
            "Those are warping's predictions. Pass voxlib.zscore.": lambda: predict_emotions(
                "warp", warp
            ),
            "Nothing was normalised. Pass voxlib.zscore.": lambda: predict_emotions(
                "none", unchanged
            ),
        },
    )


def cross_validated(answer: Any, *, seed: int) -> None:
    """Check exercise 2: a cross-validation function, on imbalanced synthetic classes and folds."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, 240, p=[0.6, 0.25, 0.15])
    x, labels = rng.normal(classes[:, None], 1, (240, 3)), np.array(["a", "b", "c"])[classes]
    # The last fold is a tenth the size of the first, and has no sample of class "c".
    folds = np.where(classes == 2, rng.choice(2, 240), rng.choice(3, 240, p=[0.65, 0.29, 0.06]))

    @cache
    def predict_labels() -> np.ndarray:
        return cross_val_predict(KNeighborsClassifier(1), x, labels, cv=PredefinedSplit(folds))

    def average_fold_uars() -> float:
        is_correct = pd.Series(predict_labels() == labels)
        return is_correct.groupby([folds, labels]).mean().groupby(level=0).mean().mean()

    check_answer(
        answer,
        lambda: balanced_accuracy_score(labels, predict_labels()),
        extract_value=lambda function: function(KNeighborsClassifier(1), x, labels, folds),
        hint="For each fold, fit `model` to the other folds and predict this one. Return one UAR.",
        known_errors={
            "Your model was trained on the rows that it predicts. Hold the fold out.": lambda: 1,
            "That is the accuracy. Use `uar`.": lambda: np.mean(predict_labels() == labels),
            "That is the mean UAR of the folds. Take one UAR of all rows.": average_fold_uars,
        },
        tolerance=1e-6,
    )


def eight_numbers(answer: Any, *, recordings: pd.DataFrame, sr: int) -> None:
    """Check exercise 3: an extractor of prosodic statistics, on three recordings and silence."""

    @cache
    def load_signals() -> list[np.ndarray]:
        return [y for y, _ in load_clips(recordings.tail(3), sr)]

    def split_columns(vectors: list[Any]) -> dict[int, np.ndarray]:
        """The statistics have different units, so each column needs a separate tolerance."""
        return dict(enumerate(np.transpose(vectors)))

    def run_extractor(extractor: Callable[..., np.ndarray]) -> dict[int, np.ndarray]:
        vectors = [extractor(y.copy(), sr=sr) for y in load_signals()]
        if any(np.shape(vector) != (8,) for vector in vectors):
            raise IncorrectAnswerError(
                "Not yet. Return eight numbers, with shape (8,): reduce over axis 0."
            )
        if not np.isfinite(vectors).all():
            raise IncorrectAnswerError(
                "Not yet. The pitch of an unvoiced frame is NaN. Drop those frames."
            )
        if not np.array_equal(extractor(np.zeros(sr, np.float32), sr=sr), np.zeros(8)):
            raise IncorrectAnswerError(
                "Not yet. Return eight zeros for a clip with no voiced frame."
            )
        return split_columns(vectors)

    def compute_statistics(power: int = 1, *, voiced_only: bool = True) -> dict[int, np.ndarray]:
        tables = [pd.DataFrame(prosodic_features(y, sr=sr)) for y in load_signals()]
        tables = [table.dropna() if voiced_only else table for table in tables]
        return split_columns([np.nan_to_num([*t.mean(), *t.std(ddof=0) ** power]) for t in tables])

    check_answer(
        answer,
        compute_statistics,
        extract_value=run_extractor,
        hint="Return the four means and then the four standard deviations, over voiced frames.",
        known_errors={
            "Unvoiced frames are in three of your features. Drop whole rows.": lambda: (
                compute_statistics(voiced_only=False)
            ),
            "Those are variances. Give standard deviations.": lambda: compute_statistics(power=2),
        },
        tolerance=2e-2,  # accepts ddof=1
    )
