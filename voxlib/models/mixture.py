"""The diagonal Gaussian mixture of HMM states, background models and speaker models.

Explained in notebooks 03, 05 and 12. Equation numbers are those of Reynolds, Quatieri and Dunn
(2000).
"""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from voxlib.errors import InputError, require_count
from voxlib.models import kernels
from voxlib.models.estimator import DensityEstimator
from voxlib.models.gaussian import (
    SufficientStatistics,
    accumulate_sufficient_statistics,
    compute_log_gaussian_density,
    compute_responsibilities,
    expand_log_gaussian_density,
)
from voxlib.models.validation import check_frames, check_probabilities

CHUNK_ELEMENTS = 2**18  # components × frames in one chunk; sized for the CPU cache


class GaussianMixture(DensityEstimator):
    """A Gaussian mixture model (GMM) with diagonal covariances, as a scikit-learn estimator.

    The density is p(x) = Σ_i w_i N(x; mean_i, diag(var_i)).

    Parameters
    ----------
    n_components : int
        Number of Gaussians.
    n_iter : int
        Number of EM iterations. There is no early stopping.
    seed : int
        Seed of the k-means++ initialisation.
    variance_floor : float
        Lower bound of each variance, as a proportion of that feature's variance in the data.

    Attributes
    ----------
    weights : ndarray, shape (n_components,)
    means, variances : ndarray, shape (n_components, n_features)
    history : list of float
        Mean log likelihood of a frame before each iteration of `fit`, in nats.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal([0, 10], 1, (500, 2))
    >>> GaussianMixture(1).fit(x).means.round().astype(int).tolist()
    [[0, 10]]
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    history: list[float]
    centre: np.ndarray  # with `scale`, standardises the frames in the design matrix
    scale: np.ndarray

    def __init__(
        self, n_components: int, *, n_iter: int = 20, seed: int = 0, variance_floor: float = 1e-3
    ) -> None:
        self.n_components, self.n_iter, self.seed = n_components, n_iter, seed
        self.variance_floor = variance_floor

    @classmethod
    def from_parameters(cls, weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> Self:
        """Build a fitted mixture from its parameters.

        Parameters
        ----------
        weights : array_like, shape (n_components,)
            Non-negative, with sum 1.
        means, variances : array_like, shape (n_components, n_features)
            Finite, and the variances positive.
        """
        means, variances = np.array(means, float), np.array(variances, float)
        if means.ndim != 2 or not means.size or variances.shape != means.shape:
            raise InputError(
                "means and variances must both have shape (n_components, n_features), not "
                f"{means.shape} and {variances.shape}. For one feature, pass means[:, None]."
            )
        if not np.isfinite(means).all():
            raise InputError(f"means must be finite, not {means[~np.isfinite(means)][0]}.")
        if (invalid := variances[~(np.isfinite(variances) & (variances > 0))]).size:
            raise InputError(f"variances must be finite and above 0, not {invalid[0]}.")
        mixture = cls(len(means))
        mixture.weights = check_probabilities("weights", weights, means.shape[:1])
        mixture.means, mixture.variances, mixture.history = means, variances, []
        mixture.centre = mixture.weights @ means
        mixture.scale = np.sqrt(mixture.weights @ (variances + (means - mixture.centre) ** 2))
        return mixture

    @property
    def n_features_in_(self) -> int:
        """Number of features of the fitted model."""
        return len(self.centre)

    def fit(self, x: ArrayLike, y: object = None) -> Self:
        """Estimate the parameters by `n_iter` iterations of expectation-maximisation (EM).

        Parameters
        ----------
        x : array_like, shape (n_frames, n_features)
            Finite values. float32 is processed in float32, and any other type in float64.
        y : ignored
        """
        require_count("n_components", self.n_components)
        require_count("n_iter", self.n_iter, 0)
        if not self.variance_floor > 0:
            raise InputError(f"variance_floor must be above 0, not {self.variance_floor}.")
        frames = check_frames(x)
        self.initialise(frames)
        self.history = [self._run_em_iteration(frames) for _ in range(self.n_iter)]
        return self

    def step(self, frames: ArrayLike) -> float:
        """Run one EM iteration, and return the mean log likelihood of `frames` before it."""
        frames = check_frames(frames)
        if not len(frames):
            raise InputError("An EM iteration needs at least 1 frame, and frames has 0.")
        return self._run_em_iteration(frames)

    def _run_em_iteration(self, frames: np.ndarray) -> float:
        statistics, log_likelihood = self.e_step(frames)
        self.m_step(statistics)
        return log_likelihood / len(frames)

    def e_step(self, frames: np.ndarray) -> tuple[SufficientStatistics, float]:
        """The E step: the sufficient statistics of `frames`, and their total log likelihood."""
        coefficients = self.compute_coefficients(frames.dtype)
        totals, log_likelihood = np.zeros(coefficients.shape), 0.0
        for design in self.iter_design_matrices(frames):
            log_joint = compute_log_gaussian_density(design, coefficients)
            responsibilities, log_likelihoods = compute_responsibilities(log_joint)
            accumulate_sufficient_statistics(totals, responsibilities, design)
            log_likelihood += float(log_likelihoods.sum(dtype=float))
        return SufficientStatistics.from_totals(totals), log_likelihood

    def m_step(self, statistics: SufficientStatistics) -> None:
        """The M step: maximum-likelihood parameters. An empty component gets the data's mean."""
        counts = statistics.counts + 1e-30
        means = statistics.sums / counts
        variances = np.maximum(statistics.squares / counts - means**2, self.variance_floor)
        self.weights = counts[:, 0] / counts.sum()
        self.means, self.variances = self.centre + means * self.scale, variances * self.scale**2

    def adapt(self, x: ArrayLike, relevance: float = 16) -> Self:
        """Adapt the means to `x` by maximum a posteriori (MAP) estimation.

        With n_i a component's count and E_i(x) its mean of `x`, equations 14 and 12 are

            alpha_i = n_i / (n_i + relevance)
            adapted mean_i = alpha_i E_i(x) + (1 - alpha_i) mean_i

        Parameters
        ----------
        x : array_like, shape (n_frames, n_features)
        relevance : float
            The relevance factor, in frames: the count at which alpha is ½.

        Returns
        -------
        GaussianMixture
            A copy with the adapted means. This model is unchanged.

        Examples
        --------
        >>> ubm = GaussianMixture.from_parameters([1], [[0]], [[1]])
        >>> ubm.adapt(np.full((16, 1), 2), relevance=16).means.tolist()
        [[1.0]]
        """
        if not relevance > 0:
            raise InputError(f"relevance must be above 0, not {relevance}. The usual value is 16.")
        statistics, _ = self.e_step(check_frames(x))
        counts = statistics.counts  # equation 8
        data_means = self.centre + self.scale * statistics.sums / (counts + 1e-30)  # equation 9
        alpha = counts / (counts + relevance)  # equation 14
        adapted = copy(self)
        adapted.means = alpha * data_means + (1 - alpha) * self.means  # equation 12
        return adapted

    def score_samples(self, x: ArrayLike) -> np.ndarray:
        """(n_frames,): the log likelihood, log p(x), of each row of (n_frames, n_features)."""
        frames = check_frames(x)
        coefficients = self.compute_coefficients(frames.dtype)
        log_likelihoods = [
            kernels.log_sum_exp(compute_log_gaussian_density(design, coefficients))
            for design in self.iter_design_matrices(frames)
        ]
        return np.concatenate([np.zeros(0), *log_likelihoods])

    def powers(self, frames: np.ndarray) -> np.ndarray:
        """The design matrix: a row [z², z, 1] for each standardised frame z."""
        if frames.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frames.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        centre, inverse_scale = self.centre.astype(float), (1 / self.scale).astype(frames.dtype)
        return kernels.build_design_matrix(np.ascontiguousarray(frames), centre, inverse_scale)

    def iter_design_matrices(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the design matrix of `frames` in chunks, which bounds the memory of each step."""
        chunk_size = max(1, CHUNK_ELEMENTS // max(len(self.weights), 2 * self.n_features_in_ + 1))
        for start in range(0, len(frames), chunk_size):
            yield self.powers(frames[start : start + chunk_size])

    def compute_coefficients(self, dtype: DTypeLike = float) -> np.ndarray:
        """Each component's coefficients of the design matrix in its log Gaussian density."""
        self._require_fitted()
        return expand_log_gaussian_density(
            self.weights, self.means, self.variances, self.centre, self.scale
        ).astype(dtype, copy=False)

    def initialise(self, frames: np.ndarray, scaling_frames: np.ndarray | None = None) -> Self:
        """Initialise by k-means++. `scaling_frames`, or else `frames`, set `centre` and `scale`."""
        if len(frames) < self.n_components:
            raise InputError(
                f"n_components={self.n_components} needs at least as many frames, and x has "
                f"{len(frames)}. Use fewer components, or more speech."
            )
        self.centre, self.scale = _compute_mean_and_std(
            frames if scaling_frames is None else scaling_frames
        )
        rng = np.random.default_rng(self.seed)
        sample_size = min(len(frames), max(2000, 10 * self.n_components))
        design = self.powers(frames[rng.choice(len(frames), sample_size, replace=False)])
        z = design[:, frames.shape[1] : -1]
        labels = k_means_plus_plus(z, self.n_components, self.seed)
        totals = [np.bincount(labels, column, self.n_components) for column in design.T]
        squares, sums, counts = SufficientStatistics.from_totals(np.column_stack(totals))
        # One pseudo-observation in each cluster, with the cluster's mean and the global variance,
        # keeps the variance of a small cluster away from 0.
        means = (sums + 1e-9) / np.maximum(counts, 1)
        variance = (z**2).mean(axis=0, dtype=float)
        self.m_step(SufficientStatistics(squares + means**2 + variance, sums + means, counts + 1))
        self.history = []
        return self


def _compute_mean_and_std(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In float64, without a float64 copy of all `frames`. A constant feature gets a std of 1."""
    mean = frames.mean(axis=0, dtype=float)
    chunks = np.array_split(frames, 1 + frames.size // CHUNK_ELEMENTS)
    std = np.sqrt(sum(((chunk - mean) ** 2).sum(axis=0) for chunk in chunks) / len(frames))
    return mean, np.where(std > 1e-12 * np.abs(mean), std, 1.0)


def k_means_plus_plus(x: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """The cluster label of each standardised row, for centres chosen by greedy k-means++.

    The centres are those of `sklearn.cluster.kmeans_plusplus`, which would take longer than the
    ten EM iterations that follow it in `benchmarks/models.py`.
    """
    # |a - b|² = |a|² - 2 a·b + |b|², so `left[i] @ right[j]` is the squared distance of two rows.
    x = x.astype(float)
    squares, ones = (x**2).sum(axis=1), np.ones(len(x))
    left, right = np.column_stack([-2 * x, squares, ones]), np.column_stack([x, ones, squares])
    right_float32, tolerance = np.ascontiguousarray(right.T, np.float32), 1e-5 * squares.max()

    rng, n_candidates = np.random.RandomState(seed), 2 + int(np.log(n_clusters))
    labels = np.zeros(len(x), int)
    min_distances = (right @ left[int(rng.uniform() * len(x))]).clip(0)
    for label in range(1, n_clusters):
        # Sample candidates in proportion to their squared distance from the nearest centre.
        candidates = left[kernels.sample_indices(min_distances, rng.uniform(size=n_candidates))]
        # Few rows are near a candidate. Find them in float32, and recompute only those in float64.
        approximate = (candidates.astype("f4") @ right_float32).min(axis=0)
        near = np.flatnonzero(approximate < min_distances + tolerance)
        distances = np.minimum(candidates @ right.take(near, axis=0).T, min_distances[near])
        best = distances[distances.sum(axis=1).argmin()].clip(0)
        labels[near[best < min_distances[near] - 1e-12]] = label  # a tie keeps the earlier centre
        min_distances[near] = best
    return labels
