"""The running log likelihood of a stream under each training speaker. Explained in notebook 06."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from voxlib.errors import InputError, require_equal_lengths
from voxlib.models.gaussian import compute_log_gaussian_density
from voxlib.models.kernels import log_sum_exp
from voxlib.models.mixture import GaussianMixture

SMOOTHING_FRAMES = 50  # time constant of the moving average: the assumed duration of an emotion
MIN_RELATIVE_LOG_LIKELIHOOD = -10.0  # limits the effect of an outlier, such as an octave error


class VoiceBank:
    """The speaker-emotion GMMs, stacked into one mixture so that one product scores them all."""

    def __init__(self, voices: Sequence[GaussianMixture]) -> None:
        self._n_components, self._n_gmms = max(len(gmm.weights) for gmm in voices), len(voices)
        # A smaller GMM is padded by repeating its components.
        padded = [(gmm, np.arange(self._n_components) % len(gmm.weights)) for gmm in voices]
        weights, means, variances = (
            np.stack([getattr(gmm, name)[components] for gmm, components in padded], axis=1)
            for name in ("weights", "means", "variances")
        )
        weights = weights / weights.sum(axis=0) / len(voices)
        self._stacked = GaussianMixture.from_parameters(
            weights.ravel(), np.concatenate(means), np.concatenate(variances)
        )
        self._coefficients = self._stacked.compute_coefficients()

    def scores(self, frames: np.ndarray) -> np.ndarray:
        """(n_frames, n_gmms): each log likelihood minus the frame's maximum, with a floor."""
        scores, start = np.empty((len(frames), self._n_gmms)), 0
        # In float64, the result does not depend on how a stream is divided into chunks.
        for design in self._stacked.iter_design_matrices(frames.astype(float)):
            log_joint = compute_log_gaussian_density(design, self._coefficients)
            log_likelihoods = log_sum_exp(log_joint.reshape(self._n_components, self._n_gmms, -1))
            relative = log_likelihoods - log_likelihoods.max(axis=0)
            scores[start : start + len(design)] = relative.clip(MIN_RELATIVE_LOG_LIKELIHOOD, 0).T
            start += len(design)
        return scores


class Likeness:
    """Each training speaker's cumulative log likelihood of a stream, maximised over emotions.

    `voices` are the speaker-emotion GMMs, and `owners` is the speaker index of each.
    """

    def __init__(self, voices: Sequence[GaussianMixture], owners: np.ndarray) -> None:
        require_equal_lengths(voices=voices, owners=owners)
        self._gmms, self._speaker_indices = voices, owners
        self._bank: VoiceBank | None = None
        self._averages, self._totals = np.zeros(len(voices)), np.zeros(owners.max() + 1)

    def push(self, frames: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """(n_frames, n_speakers) of totals. `scores` are `VoiceBank.scores(frames)`, if known."""
        if scores is None:
            self._bank = self._bank or VoiceBank(self._gmms)
            scores = self._bank.scores(frames)
        if scores.shape != (expected := (len(frames), len(self._gmms))):
            raise InputError(
                f"scores must have shape (frames, voices), {expected}, not {scores.shape}."
            )
        return _accumulate_scores(scores, self._speaker_indices, self._averages, self._totals)


@njit(cache=True)
def _accumulate_scores(
    scores: np.ndarray, speaker_indices: np.ndarray, averages: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Add each speaker's highest moving average to their total. Updates `averages` and `totals`."""
    out = np.full((len(scores), len(totals)), -np.inf)
    for i in range(len(out)):
        for gmm in range(len(speaker_indices)):
            averages[gmm] += (scores[i, gmm] - averages[gmm]) / SMOOTHING_FRAMES
        for gmm in range(len(speaker_indices)):
            out[i, speaker_indices[gmm]] = max(out[i, speaker_indices[gmm]], averages[gmm])
        for speaker in range(len(totals)):
            totals[speaker] += out[i, speaker]
            out[i, speaker] = totals[speaker]
    return out
