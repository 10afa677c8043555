"""Sethu et al.'s system as two steps of a scikit-learn `Pipeline`. A sample is one utterance.

The speaker ids are a column of `X`. scikit-learn then splits them together with the features, and
they reach `predict` under any scorer, which routed metadata such as `groups` does not.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from voxlib.errors import InputError, require_count, require_equal_lengths
from voxlib.features.sequences import voiced_sequences
from voxlib.models.classifiers import PerClassScorer
from voxlib.models.hmm import GaussianHMM
from voxlib.models.topology import Topology
from voxlib.warping import Normaliser, normalise_speakers, warp


class SpeakerWarper(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Warp each speaker's features onto N(0, 1), as a scikit-learn transformer.

    The transformer is stateless. `transform` ranks a speaker's features among all of that speaker's
    rows in `X`, and uses no label and no other speaker. Unseen speakers therefore need no fitting,
    but all utterances of a speaker must be passed in one call.

    Parameters
    ----------
    normaliser : callable
        Maps one speaker's (n_frames, n_features) to the same shape.
    min_utterances : int
        A speaker with fewer rows in `X` raises `InputError`. Warping one utterance by itself would
        remove its emotion along with its speaker.

    Examples
    --------
    >>> pitch = [[100], [120], [200], [240]]
    >>> X = pd.DataFrame({"speaker": ["ana", "ana", "ben", "ben"], "features": pitch})
    >>> SpeakerWarper().fit_transform(X).ravel().round(1)
    array([-0.7,  0.7, -0.7,  0.7], dtype=float32)
    """

    def __init__(self, normaliser: Normaliser = warp, *, min_utterances: int = 2) -> None:
        self.normaliser, self.min_utterances = normaliser, min_utterances

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        """Validate `X` and record its number of features. `y` is ignored."""
        clips, _ = _check_table(X)
        self.n_features_in_ = clips[0].shape[1]
        return self

    def transform(self, X: pd.DataFrame) -> list[np.ndarray] | np.ndarray:
        """Normalise the utterances of each speaker together.

        Parameters
        ----------
        X : DataFrame
            One row an utterance, with the columns `speaker` and `features`. Other columns are
            ignored. Each `features` cell has shape (n_frames, n_features), or (n_features,).

        Returns
        -------
        list of ndarray, or ndarray of shape (n_utterances, n_features)
            A list for frames, in which a frame with any NaN is all NaN. An array for vectors.
        """
        clips, are_vectors = _check_table(X)
        _check_feature_count(self, clips)
        require_count("min_utterances", self.min_utterances)
        for speaker, count in Counter(X["speaker"].dropna()).items():
            if count < self.min_utterances:
                raise InputError(
                    f"X has {count} utterance(s) of speaker {speaker!r}, and min_utterances is "
                    f"{self.min_utterances}. Pass all utterances of a speaker in one call."
                )
        normalised = normalise_speakers(clips, X["speaker"], self.normaliser)
        return np.concatenate(normalised) if are_vectors else normalised

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class HMMClassifier(ClassifierMixin, BaseEstimator):
    """Classify utterances with one `GaussianHMM` for each class, as a scikit-learn classifier.

    `X` is a list with one (n_frames, n_features) array an utterance, in which unvoiced frames
    contain NaN. The prediction is the class whose HMM gives the utterance's voiced sequences the
    highest total log likelihood, so the class priors are equal.

    Parameters
    ----------
    n_states, n_mixtures, n_iter, seed, topology
        The parameters of each `GaussianHMM`.
    sequence_length : int
        Number of consecutive voiced frames in a sequence.

    Attributes
    ----------
    classes_ : ndarray, shape (n_classes,)
    models_ : list of GaussianHMM
        In the order of `classes_`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(mean, 1, (50, 2)) for mean in (0, 3, 0, 3)]
    >>> HMMClassifier(2, 1).fit(X[:2], ["neutral", "anger"]).predict(X[2:]).tolist()
    ['neutral', 'anger']
    """

    def __init__(
        self,
        n_states: int = 4,
        n_mixtures: int = 4,
        *,
        n_iter: int = 15,
        seed: int = 0,
        topology: Topology = "ergodic",
        sequence_length: int = 10,
    ) -> None:
        self.n_states, self.n_mixtures, self.n_iter, self.seed = n_states, n_mixtures, n_iter, seed
        self.topology, self.sequence_length = topology, sequence_length

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        """Fit an HMM to the voiced sequences of each class. `y` has one label an utterance."""
        clips, labels = _check_clips(X), column_or_1d(y, warn=True)
        require_equal_lengths(X=clips, y=labels)
        if pd.isna(labels).any():
            raise InputError(f"y[{pd.isna(labels).argmax()}] is missing. Drop unlabelled rows.")
        check_classification_targets(labels)
        hmm_params = self.get_params()
        sequence_length = hmm_params.pop("sequence_length")
        classes, models = np.unique(labels), []
        for label in classes:
            sequences = voiced_sequences(list(compress(clips, labels == label)), sequence_length)
            try:
                models.append(GaussianHMM(**hmm_params).fit(sequences))
            except InputError as error:
                raise InputError(f"Cannot fit the HMM of class {label}: {error}") from error
        self.classes_, self.models_, self.n_features_in_ = classes, models, clips[0].shape[1]
        return self

    def decision_function(self, X: Iterable[ArrayLike]) -> np.ndarray:
        """(n_utterances, n_classes) of mean log likelihoods of a sequence, in nats.

        With two classes, the result is (n_utterances,): that of `classes_[1]` minus the other's.
        """
        scores = self._compute_mean_log_likelihoods(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Iterable[ArrayLike]) -> np.ndarray:
        """(n_utterances,): the most likely class. Every utterance needs a voiced sequence."""
        class_indices = self._compute_mean_log_likelihoods(X).argmax(axis=1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _compute_mean_log_likelihoods(self, X: Iterable[ArrayLike]) -> np.ndarray:
        check_is_fitted(self)
        clips = _check_clips(X)
        _check_feature_count(self, clips)
        sequences = voiced_sequences(clips, self.sequence_length)
        counts = np.bincount(sequences.clips, minlength=len(clips))
        if not counts.all():
            raise InputError(
                f"X[{counts.argmin()}] has no run of sequence_length={self.sequence_length} voiced "
                "frames. Lower sequence_length, or keep only the utterances for which "
                "voxlib.features.sequences.sequence_starts is not empty."
            )
        totals = np.zeros((len(clips), len(self.classes_)))
        np.add.at(totals, sequences.clips, PerClassScorer(self.models_)(sequences))
        return totals / counts[:, None]


def _check_table(X: pd.DataFrame) -> tuple[list[np.ndarray], bool]:
    """The clips in `X["features"]`, and whether they are vectors, which become one-frame clips."""
    if not {"speaker", "features"} <= set(getattr(X, "columns", ())):
        raise InputError(
            "X must be a DataFrame with the columns 'speaker' and 'features', one row an "
            "utterance. Build it with corpus.assign(features=clips)."
        )
    are_vectors = {np.ndim(cell) for cell in X["features"]} == {1}
    return _check_clips([cell] if are_vectors else cell for cell in X["features"]), are_vectors


def _check_clips(utterances: Iterable[ArrayLike]) -> list[np.ndarray]:
    """A non-empty list of float (n_frames, n_features) arrays, with equal n_features."""
    if isinstance(utterances, pd.DataFrame):
        raise InputError("X is a DataFrame. Pass X['features'], or start with a SpeakerWarper.")
    clips = []
    for index, utterance in enumerate(utterances):
        try:
            clips.append(
                check_array(
                    utterance, dtype=["f8", "f4"], ensure_all_finite=False, ensure_min_samples=0
                )
            )
        except ValueError as error:
            raise InputError(f"Utterance {index} of X is invalid: {error}") from error
    if not clips:
        raise InputError("X must have at least 1 utterance, and is empty.")
    if len(feature_counts := sorted({clip.shape[1] for clip in clips})) > 1:
        raise InputError(f"All utterances of X must have one n_features, not {feature_counts}.")
    return clips


def _check_feature_count(estimator: BaseEstimator, clips: list[np.ndarray]) -> None:
    n_features = clips[0].shape[1]
    if n_features != (expected := getattr(estimator, "n_features_in_", n_features)):
        raise InputError(
            f"X has {n_features} features, but {type(estimator).__name__} is expecting {expected} "
            "features as input."
        )
