"""A speaker network as a `System` for the verification experiment. Explained in notebook 10."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from voxlib.features.speaker_network import require_network, speaker_vector
from voxlib.features.speaker_network.embeddings import (
    Network,
    compute_unit_embedding,
    normalise_length,
)
from voxlib.models.supervectors import Whitener
from voxlib.systems.cosine import score_cosine
from voxlib.systems.supervector import group_clips, subtract_speaker_means
from voxlib.systems.trial_scoring import Speech
from voxlib.systems.verifier import System


@dataclass(frozen=True)
class VectorScorer:
    """A `TrialScorer` of cosines between mean embeddings, after WCCN if there is a `whitener`."""

    whitener: Whitener | None = None

    def __call__(self, enrolments: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        normalise = self.whitener.apply if self.whitener else normalise_length
        return score_cosine(_average_embeddings(tests), _average_embeddings(enrolments), normalise)


def network_system(network: Network = speaker_vector) -> System:
    """Build a system that scores speaker embeddings by cosine similarity, with no training.

    Parameters
    ----------
    network : callable
        `network(y, sr=sr)` returns one embedding for a clip. The default is CAM++.

    Returns
    -------
    System

    Examples
    --------
    >>> from voxlib.features.speaker_network import cepstral_vector
    >>> y = np.random.default_rng(0).normal(size=8000)
    >>> network_system(cepstral_vector).features(y, sr=8000).shape
    (1, 60)
    """
    return System(_build_front_end(network), _skip_training)


def whitened_system(
    network: Network = speaker_vector, *, tolerance: float = 1.0, copies: int = 1
) -> System:
    """Build `network_system` with within-class covariance normalisation (WCCN) before the cosine.

    Parameters
    ----------
    network : callable
        `network(y, sr=sr)` returns one embedding for a clip. The default is CAM++.
    tolerance : float
        Regularisation of WCCN. A direction whose within-speaker variance is v times the mean is
        scaled by 1 / sqrt(1 + v / tolerance).
    copies : int
        Augmentations of each development clip, each through a simulated microphone.

    Returns
    -------
    System
    """
    return System(_build_front_end(network), partial(_train_wccn, tolerance), copies)


def _extract_embedding(y: np.ndarray, *, sr: int, network: Network) -> np.ndarray:
    """Return a whole clip's unit-length embedding, with the shape (1, embedding_size)."""
    return compute_unit_embedding(y, sr, network)[None].astype(np.float32)


def _build_front_end(network: Network) -> partial[np.ndarray]:
    if network is speaker_vector:
        require_network()  # in the main process, to fail early and to record the provenance
    return partial(_extract_embedding, network=network)


def _skip_training(speech: Speech) -> VectorScorer:
    return VectorScorer()


def _train_wccn(tolerance: float, speech: Speech) -> VectorScorer:
    groups, grouped_clips = group_clips(speech)
    embeddings = _average_embeddings([np.concatenate(clips) for clips in grouped_clips])
    deviations = subtract_speaker_means(embeddings, groups["speaker"])
    return VectorScorer(Whitener.fit(embeddings.mean(axis=0), deviations).with_tolerance(tolerance))


def _average_embeddings(recordings: Sequence[np.ndarray]) -> np.ndarray:
    return normalise_length(np.array([rows.mean(axis=0, dtype=float) for rows in recordings]))
