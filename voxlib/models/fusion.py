"""Linear logistic fusion and calibration, as in Brümmer's FoCal. Explained in notebook 05."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.linear_model import LogisticRegression

from voxlib.errors import InputError, require_equal_lengths


@dataclass
class LinearFusion:
    """Score fusion: `scores @ weights + offset` is a log-likelihood ratio (LLR), in nats.

    With the scores of one system, this is calibration.

    Parameters
    ----------
    weights : ndarray, shape (n_systems,)
    offset : float

    Examples
    --------
    >>> fusion = LinearFusion.fit([[2], [1], [0], [1], [-1], [0]], [1, 1, 1, 0, 0, 0])
    >>> round(abs(float(fusion.apply([[0.5]])[0])), 3)
    0.0
    """

    weights: np.ndarray
    offset: float

    @classmethod
    def fit(
        cls, scores: ArrayLike, is_target: ArrayLike, prior: float = 0.5, shares: ArrayLike = 1
    ) -> Self:
        """Estimate the weights and offset by prior-weighted logistic regression.

        Parameters
        ----------
        scores : array_like, shape (n_trials, n_systems)
        is_target : array_like of bool, shape (n_trials,)
        prior : float
            Total weight of the target trials, between 0 and 1 exclusive.
        shares : float or array_like, shape (n_trials,)
            Sample weights, normalised separately for targets and non-targets.
        """
        x, target = np.asarray(scores, float), np.asarray(is_target, bool)
        sample_weight = np.asarray(shares, float)
        if sample_weight.size == 1:
            sample_weight = np.broadcast_to(sample_weight, target.shape)
        require_equal_lengths(scores=x, is_target=target, shares=sample_weight)
        if not 0 < prior < 1:
            raise InputError(f"prior must lie between 0 and 1, not {prior}.")
        if target.all() or not target.any():
            raise InputError("Fusion needs target and non-target trials. Add more speakers.")
        class_sizes = np.where(target, target.sum(), (~target).sum())
        class_totals = np.where(target, sample_weight[target].sum(), sample_weight[~target].sum())
        sample_weight = np.where(target, prior, 1 - prior) * sample_weight / class_totals
        # Platt's label smoothing: n trials support odds of about n to 1 at most. Without it,
        # separable scores would get infinite weights.
        smoothing = 1 / (class_sizes + 2)
        mean, std = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-12)
        model = LogisticRegression(alpha=1e-6, tol=1e-8, max_iter=1000).fit(
            np.tile((x - mean) / std, (2, 1)),
            np.concatenate([target, ~target]),
            sample_weight=np.tile(sample_weight, 2) * np.concatenate([1 - smoothing, smoothing]),
        )
        weights, prior_log_odds = model.coef_[0] / std, np.log(prior / (1 - prior))
        return cls(weights, float(model.intercept_[0] - weights @ mean - prior_log_odds))

    def apply(self, scores: ArrayLike) -> np.ndarray:
        """(n_trials,): the LLR of each row of (n_trials, n_systems) scores."""
        return np.asarray(scores, float) @ self.weights + self.offset
