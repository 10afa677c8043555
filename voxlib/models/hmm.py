"""A hidden Markov model with Gaussian-mixture states, on pomegranate. See notebooks 03 and 12."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.utils import Tags

from voxlib.errors import InputError, require_count
from voxlib.features.sequences import Sequences
from voxlib.models import kernels
from voxlib.models.estimator import DensityEstimator
from voxlib.models.forward_backward import compute_log_likelihoods, forward_backward, viterbi
from voxlib.models.gaussian import SufficientStatistics, compute_log_gaussian_density
from voxlib.models.mixture import GaussianMixture, k_means_plus_plus
from voxlib.models.topology import Topology, build_masks, infer_topology
from voxlib.models.validation import check_frames, check_probabilities
from voxlib.warping import zscore
lazy from voxlib.models import hmm_backend

CHUNK_SEQUENCES = 16384
PSEUDO_COUNT = 1e-3  # keeps allowed transitions above 0, and an unvisited state's row normalisable
INITIAL_SELF_LOOP = 0.7


class _Emissions(NamedTuple):
    log_b: np.ndarray  # (states, frames): the log emission densities
    joint: np.ndarray  # (components, states, frames): proportional to w N(x) within each state
    designs: list[np.ndarray]  # each state's design matrix


class _ExpectedCounts(NamedTuple):
    starts: np.ndarray
    transitions: np.ndarray
    states: list[SufficientStatistics]


class GaussianHMM(DensityEstimator):
    """A hidden Markov model (HMM) with Gaussian-mixture emissions, as a scikit-learn estimator.

    A sample is one sequence, which may end in any state. Every method that takes sequences accepts
    `Sequences`, or a finite array of shape (n_sequences, length, n_features).

    Parameters
    ----------
    n_states : int
    n_mixtures : int
        Number of diagonal Gaussians in each state.
    n_iter : int
        Number of Baum-Welch iterations. There is no early stopping.
    seed : int
        Seed of the initialisation.
    topology : {"ergodic", "left_to_right"} or pair of boolean arrays
        "ergodic" allows every initial state and transition. "left_to_right" starts in state 0, and
        stays or advances by one. A pair of masks, of shapes (n_states,) and (n_states, n_states),
        gives the allowed initial states and transitions.

    Attributes
    ----------
    starts : ndarray, shape (n_states,)
        Initial state probabilities.
    transitions : ndarray, shape (n_states, n_states)
        Transition probabilities, from the row's state to the column's.
    states : list of GaussianMixture
        Emission densities.
    history : list of float
        Mean log likelihood of a sequence before each iteration of `fit`, in nats.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(200, 10, 2))
    >>> GaussianHMM(2, 1, n_iter=3).fit(x).score_samples(x).shape
    (200,)
    """

    starts: np.ndarray
    transitions: np.ndarray
    states: list[GaussianMixture]
    history: list[float]

    def __init__(
        self,
        n_states: int = 4,
        n_mixtures: int = 4,
        *,
        n_iter: int = 15,
        seed: int = 0,
        topology: Topology = "ergodic",
    ) -> None:
        self.n_states, self.n_mixtures, self.n_iter, self.seed = n_states, n_mixtures, n_iter, seed
        self.topology = topology

    @classmethod
    def left_to_right(
        cls, n_states: int = 4, n_mixtures: int = 4, *, n_iter: int = 15, seed: int = 0
    ) -> Self:
        """An unfitted HMM with `topology="left_to_right"`."""
        return cls(n_states, n_mixtures, n_iter=n_iter, seed=seed, topology="left_to_right")

    @classmethod
    def from_parameters(
        cls, starts: ArrayLike, transitions: ArrayLike, states: Sequence[GaussianMixture]
    ) -> Self:
        """Build a fitted HMM from its parameters. Their zeros become its `topology`.

        Parameters
        ----------
        starts : array_like, shape (n_states,)
        transitions : array_like, shape (n_states, n_states)
        states : sequence of GaussianMixture
            Fitted, with equal numbers of components and of features.
        """
        shapes = {state.means.shape if hasattr(state, "means") else () for state in states}
        if len(shapes) != 1 or () in shapes:
            raise InputError(
                "states must be fitted mixtures with equal numbers of components and of features. "
                f"Their means have shapes {sorted(shapes)}."
            )
        n_states = len(states)
        starts = check_probabilities("starts", starts, (n_states,))
        transitions = check_probabilities("transitions", transitions, (n_states, n_states))
        hmm = cls(n_states, len(states[0].weights), topology=infer_topology(starts, transitions))
        hmm.starts, hmm.transitions, hmm.history = starts, transitions, []
        hmm.states = [copy(state) for state in states]  # `states` may repeat one object
        return hmm

    @property
    def n_features_in_(self) -> int:
        """Number of features of the fitted model."""
        return self.states[0].n_features_in_

    def fit(self, x: Sequences | ArrayLike, y: object = None) -> Self:
        """Estimate the parameters from the sequences `x` by Baum-Welch. `y` is ignored."""
        require_count("n_states", self.n_states)
        require_count("n_mixtures", self.n_mixtures)
        require_count("n_iter", self.n_iter, 0)
        sequences = _check_sequences(x)
        self._initialise(sequences)
        self.history = [self._run_baum_welch_iteration(sequences) for _ in range(self.n_iter)]
        return self

    def step(self, sequences: Sequences | ArrayLike) -> float:
        """Run one Baum-Welch iteration, and return the mean log likelihood before it."""
        self._require_fitted()
        return self._run_baum_welch_iteration(_check_sequences(sequences))

    def _run_baum_welch_iteration(self, sequences: Sequences) -> float:
        if not len(sequences):
            raise InputError("A Baum-Welch iteration needs at least 1 sequence, and has none.")
        counts, log_likelihood = self._e_step(sequences)
        self._m_step(counts)
        return log_likelihood / len(sequences)

    def _e_step(self, sequences: Sequences) -> tuple[_ExpectedCounts, float]:
        """The expected counts under the current parameters, and the total log likelihood."""
        start_counts = PSEUDO_COUNT * (self.starts > 0)
        transition_counts = PSEUDO_COUNT * (self.transitions > 0)
        totals = [np.zeros((len(s.weights), 2 * s.n_features_in_ + 1)) for s in self.states]
        log_likelihood = 0.0
        for index, frames in _iter_chunks(sequences):
            # 1. The log Gaussian densities, summed into each state's emission density b.
            log_b, joint, designs = self._compute_emissions(frames)
            # 2. The posteriors of the states (gamma) and of the transitions (xi).
            gamma, xi, scores = forward_backward(self.starts, self.transitions, log_b, index)
            start_counts += gamma[:, 0].sum(axis=1, dtype=float)
            transition_counts += xi
            log_likelihood += float(scores.sum())
            # 3. The responsibilities: gamma × w N(x) / b. Sequences overlap, so a frame's gammas
            # are summed first, and the frame is processed once.
            occupancy = kernels.sum_by_frame(gamma, index, len(frames))
            responsibilities = np.multiply(joint, occupancy / joint.sum(axis=0), out=joint)
            # 4. The sufficient statistics of each state's Gaussians.
            for k, design in enumerate(designs):
                totals[k] += responsibilities[:, k] @ design
        statistics = [SufficientStatistics.from_totals(total) for total in totals]
        return _ExpectedCounts(start_counts, transition_counts, statistics), log_likelihood

    def _m_step(self, counts: _ExpectedCounts) -> None:
        """Re-estimate every parameter from its expected counts."""
        self.starts = _normalise_rows(counts.starts)
        self.transitions = _normalise_rows(counts.transitions)
        for state, statistics in zip(self.states, counts.states, strict=True):
            if statistics.counts.sum() > 1e-20:  # an unreachable state keeps its parameters
                state.m_step(statistics)

    def score_samples(self, x: Sequences | ArrayLike) -> np.ndarray:
        """(n_sequences,): the log likelihood of each sequence, by the forward algorithm."""
        self._require_fitted()
        log_likelihoods = [
            compute_log_likelihoods(
                self.starts, self.transitions, self._compute_emissions(frames).log_b, index
            )
            for index, frames in _iter_chunks(_check_sequences(x))
        ]
        return np.concatenate([np.zeros(0), *log_likelihoods])

    def decode(self, x: Sequences | ArrayLike) -> np.ndarray:
        """(n_sequences, length): the most likely state path, by the Viterbi algorithm."""
        self._require_fitted()
        sequences = _check_sequences(x)
        paths = [
            viterbi(self.starts, self.transitions, self._compute_emissions(frames).log_b, index)
            for index, frames in _iter_chunks(sequences)
        ]
        return np.concatenate([np.zeros((0, sequences.length), int), *paths])

    def to_pomegranate(self) -> hmm_backend.DenseHMM:
        """The same model as a pomegranate `DenseHMM`, which takes float32.

        If a transition has probability 0, its forward algorithm can underflow and score too low.
        """
        self._require_fitted()
        return hmm_backend.build_dense_hmm(self.starts, self.transitions, self.states)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _compute_emissions(self, frames: np.ndarray) -> _Emissions:
        first = self.states[0]
        shared = first.powers(frames)  # states that were fitted together share a design matrix
        designs = [
            shared if _has_same_scaling(state, first) else state.powers(frames)
            for state in self.states
        ]
        joint = np.empty((len(first.weights), len(self.states), len(frames)), frames.dtype)
        for k, state in enumerate(self.states):
            coefficients = state.compute_coefficients(frames.dtype)
            compute_log_gaussian_density(designs[k], coefficients, out=joint[:, k])
        log_b = kernels.log_sum_exp(joint)  # also exponentiates `joint` in place
        return _Emissions(log_b, joint, designs)

    def _initialise(self, sequences: Sequences) -> None:
        """Initialise each state from a subset of the frames, and the probabilities by topology."""
        n_states, frames = self.n_states, sequences.frames
        if len(frames) < n_states * self.n_mixtures:
            raise InputError(
                f"n_states={n_states} and n_mixtures={self.n_mixtures} need at least "
                f"{n_states * self.n_mixtures} frames, and x has {len(frames)}. Use a smaller "
                "model, or more speech."
            )
        start_mask, transition_mask = build_masks(self.topology, n_states)
        uniform = _normalise_rows(transition_mask)
        self.starts = _normalise_rows(start_mask)
        self.transitions = _normalise_rows(
            transition_mask
            * (INITIAL_SELF_LOOP * np.eye(n_states) + (1 - INITIAL_SELF_LOOP) * uniform)
        )

        rng = np.random.default_rng(self.seed)
        sample = frames[rng.permutation(len(frames))[: max(2000, 50 * n_states)]]
        if n_states > 1 and not np.tril(transition_mask, -1).any():
            # No backward transition: segment every sequence uniformly among the ordered states.
            segments = np.array_split(sequences.index, n_states, axis=1)
            subsets = [frames[np.unique(segment)] for segment in segments]
        else:
            labels = k_means_plus_plus(zscore(sample), n_states, self.seed)
            subsets = [sample[labels == k] for k in range(n_states)]
        self.states = [
            GaussianMixture(self.n_mixtures, seed=self.seed).initialise(
                subset if len(subset) >= self.n_mixtures else frames, scaling_frames=sample
            )
            for subset in subsets
        ]


def _normalise_rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _has_same_scaling(a: GaussianMixture, b: GaussianMixture) -> bool:
    return a is b or ((a.centre == b.centre) & (a.scale == b.scale)).all()


def _check_sequences(x: Sequences | ArrayLike) -> Sequences:
    if isinstance(x, Sequences):
        return Sequences(check_frames(x.frames), x.starts, x.clips, x.length)
    array = np.asarray(x)
    if array.ndim != 3 or not array.shape[1]:
        raise InputError(
            f"x must have shape (sequences, length, features), not {array.shape}. "
            "For one sequence, pass x[None]."
        )
    n_sequences, length, n_features = array.shape
    indices = np.arange(n_sequences)
    frames = check_frames(array.reshape(n_sequences * length, n_features))
    return Sequences(frames, indices * length, indices, length)


def _iter_chunks(sequences: Sequences) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a (steps, sequences) index array, and the frames that it indexes."""
    n_chunks = -(-len(sequences) // CHUNK_SEQUENCES)
    for starts in np.array_split(sequences.starts, n_chunks) if n_chunks else ():
        first, stop = starts.min(), starts.max() + sequences.length
        yield starts - first + np.arange(sequences.length)[:, None], sequences.frames[first:stop]
