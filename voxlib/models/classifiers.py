"""Sequence classifiers for `emotion_experiment`. Explained in notebook 03.

A classifier is any function that takes one `Sequences` for each class and returns a scorer. The
scorer maps `Sequences` to (n_sequences, n_classes) log likelihoods.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy from sklearn.base import clone

from voxlib.features.sequences import Sequences
from voxlib.models.hmm import GaussianHMM
from voxlib.models.mixture import GaussianMixture

Scorer = Callable[[Sequences], np.ndarray]
Classifier = Callable[[Sequence[Sequences]], Scorer]


@dataclass
class PerClassScorer:
    """A scorer with one generative model for each class."""

    models: list[Any]

    def __call__(self, sequences: Sequences) -> np.ndarray:
        return np.column_stack([model.score_samples(sequences) for model in self.models])


def hmm_classifier(
    n_states: int = 4,
    n_mixtures: int = 4,
    *,
    n_iter: int = 15,
    seed: int = 0,
    left_to_right: bool = False,
) -> Classifier:
    """Make the classifier of Sethu et al.: one HMM for each emotion.

    Parameters
    ----------
    n_states, n_mixtures, n_iter, seed : int
        The parameters of each `GaussianHMM`.
    left_to_right : bool
        Use the left-to-right topology instead of the ergodic one.

    Returns
    -------
    callable
        The `classifier` argument of an experiment. For a `Pipeline`, use `HMMClassifier`.

    Examples
    --------
    >>> from voxlib.features.sequences import voiced_sequences
    >>> rng = np.random.default_rng(0)
    >>> classes = [voiced_sequences([rng.normal(mean, 1, (50, 2))]) for mean in (0, 3)]
    >>> hmm_classifier(2, 1)(classes)(classes[0]).shape
    (41, 2)
    """
    return partial(
        _train_hmms,
        n_states=n_states,
        n_mixtures=n_mixtures,
        n_iter=n_iter,
        seed=seed,
        topology="left_to_right" if left_to_right else "ergodic",
    )


def mixture_classifier(n_components: int = 16, *, seed: int = 0) -> Classifier:
    """Make a classifier with one `GaussianMixture` for each emotion. It ignores frame order.

    Parameters
    ----------
    n_components, seed : int
        The parameters of each `GaussianMixture`.

    Returns
    -------
    callable
        The `classifier` argument of an experiment.

    Examples
    --------
    >>> from voxlib.features.sequences import voiced_sequences
    >>> classes = [voiced_sequences([np.arange(20.0)[:, None] + mean]) for mean in (0, 50)]
    >>> mixture_classifier(1)(classes)(classes[1]).argmax(axis=1).min().item()
    1
    """
    return partial(_train_mixtures, n_components=n_components, seed=seed)


def sklearn_classifier(estimator: Any) -> Classifier:
    """Adapt a scikit-learn classifier. A sample is one sequence, with its frames concatenated.

    Parameters
    ----------
    estimator : scikit-learn classifier
        It is cloned, and fitted to (n_sequences, length × n_features).

    Returns
    -------
    callable
        The `classifier` argument of an experiment.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from voxlib.features.sequences import voiced_sequences
    >>> classes = [voiced_sequences([np.arange(20.0)[:, None] + mean]) for mean in (0, 50)]
    >>> sklearn_classifier(GaussianNB())(classes)(classes[1]).shape
    (11, 2)
    """
    return partial(_train_estimator, estimator)


def _train_hmms(classes: Sequence[Sequences], **params: Any) -> Scorer:
    return PerClassScorer([GaussianHMM(**params).fit(sequences) for sequences in classes])


def _train_mixtures(classes: Sequence[Sequences], **params: Any) -> Scorer:
    mixtures = [GaussianMixture(**params).fit(sequences.frames) for sequences in classes]
    return partial(_score_with_mixtures, mixtures)


def _score_with_mixtures(mixtures: Sequence[GaussianMixture], x: Sequences) -> np.ndarray:
    return np.column_stack([gmm.score_samples(x.frames)[x.index].sum(axis=1) for gmm in mixtures])


def _train_estimator(estimator: Any, classes: Sequence[Sequences]) -> Scorer:
    labels = np.repeat(np.arange(len(classes)), [len(sequences) for sequences in classes])
    x = np.concatenate([_flatten_sequences(sequences) for sequences in classes])
    return partial(_score_with_estimator, clone(estimator).fit(x, labels), len(classes))


def _score_with_estimator(estimator: Any, n_classes: int, x: Sequences) -> np.ndarray:
    if hasattr(estimator, "predict_proba"):
        return np.log(np.maximum(estimator.predict_proba(_flatten_sequences(x)), 1e-12))
    return np.eye(n_classes)[estimator.predict(_flatten_sequences(x))]


def _flatten_sequences(sequences: Sequences) -> np.ndarray:
    return sequences.to_array().reshape(len(sequences), -1)
