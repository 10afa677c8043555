"""GMM supervectors, WCCN and score normalisation. Explained in notebook 08."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from voxlib.errors import InputError
from voxlib.models.mixture import GaussianMixture

RELEVANCE = 16
MAX_EIGENVECTORS = 400  # the remaining eigenvalues are too small to affect the result


def supervectors(ubm: GaussianMixture, recordings: Iterable[np.ndarray]) -> np.ndarray:
    """Compute the GMM mean supervector of each recording.

    Parameters
    ----------
    ubm : GaussianMixture
    recordings : iterable of ndarray, each of shape (n_frames, n_features)

    Returns
    -------
    ndarray, shape (n_recordings, n_components × n_features)
        sqrt(w_i) (adapted mean_i - mean_i) / std_i, concatenated over the components i.

    Examples
    --------
    >>> ubm = GaussianMixture.from_parameters([1], [[0]], [[4]])
    >>> supervectors(ubm, [np.full((16, 1), 2)]).tolist()
    [[0.5]]
    """
    scale = np.sqrt(ubm.weights[:, None] / ubm.variances)
    shifts = [(ubm.adapt(frames, RELEVANCE).means - ubm.means) * scale for frames in recordings]
    return np.array(shifts, np.float32).reshape(len(shifts), -1)


@dataclass(frozen=True)
class Whitener:
    """Regularised within-class covariance normalisation (WCCN), with speakers as the classes.

    Each eigenvector of the within-speaker covariance is scaled by
    1 / sqrt(1 + eigenvalue / tolerance).

    Parameters
    ----------
    centre : ndarray, shape (n_features,)
        The global mean.
    directions : ndarray, shape (n_eigenvectors, n_features)
        The eigenvectors.
    spreads : ndarray, shape (n_eigenvectors,)
        The eigenvalues, divided by the mean of all n_features eigenvalues.
    tolerance : float
        The regularisation. Infinity disables WCCN.

    Examples
    --------
    >>> wccn = Whitener.fit(np.zeros(2), np.array([[1.0, 0], [-1, 0]]))
    >>> wccn.apply(np.array([[1.0, 1]])).round(2).tolist()
    [[0.5, 0.87]]
    """

    centre: np.ndarray
    directions: np.ndarray
    spreads: np.ndarray
    tolerance: float = 1.0

    @classmethod
    def fit(cls, centre: np.ndarray, deviations: np.ndarray) -> Self:
        """Estimate from `deviations`: (n_vectors, n_features), each minus its speaker's mean."""
        n_vectors, n_features = deviations.shape
        # The two Gram matrices have the same non-zero eigenvalues, so decompose the smaller.
        is_wide = n_vectors < n_features
        gram = deviations @ deviations.T if is_wide else deviations.T @ deviations
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        kept = np.flatnonzero(eigenvalues > 1e-5 * eigenvalues[-1] + 1e-12)[-MAX_EIGENVECTORS:]
        basis = eigenvectors[:, kept].T
        if is_wide:
            basis = basis @ deviations / np.sqrt(eigenvalues[kept, None])
        return cls(centre, basis, eigenvalues[kept] * n_features / max(eigenvalues.sum(), 1e-12))

    def with_tolerance(self, tolerance: float) -> Self:
        """A copy with another regularisation. A smaller `tolerance` normalises more strongly."""
        return replace(self, tolerance=tolerance)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """Centre, whiten and length-normalise each row, so that dot products are cosines."""
        centred = vectors - self.centre
        attenuation = 1 - (1 + self.spreads / self.tolerance) ** -0.5
        whitened = centred - (centred @ self.directions.T * attenuation) @ self.directions
        return whitened / np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True), 1e-12)


def normalise_scores(
    scores: np.ndarray, test_cohort: np.ndarray, model_cohort: np.ndarray
) -> np.ndarray:
    """Adaptive symmetric score normalisation (S-norm), on the top half of each side's cohort.

    Parameters
    ----------
    scores : ndarray, shape (n_tests, n_models)
    test_cohort : ndarray, shape (n_tests, n_impostors)
    model_cohort : ndarray, shape (n_models, n_impostors)
        The scores of each test, and of each model, against the impostor cohort.

    Returns
    -------
    ndarray, shape (n_tests, n_models)
        The mean of each score's z-scores under its test's cohort and its model's cohort.
    """
    if scores.shape != (expected := (len(test_cohort), len(model_cohort))):
        raise InputError(
            f"scores must have shape (len(test_cohort), len(model_cohort)), {expected}, "
            f"not {scores.shape}."
        )
    return (_standardise(scores, test_cohort) + _standardise(scores.T, model_cohort).T) / 2


def _standardise(scores: np.ndarray, cohort_scores: np.ndarray) -> np.ndarray:
    top = np.sort(cohort_scores, axis=1)[:, cohort_scores.shape[1] // 2 :]
    std = np.maximum(top.std(axis=1, keepdims=True), 1e-3)
    return (scores - top.mean(axis=1, keepdims=True)) / std
