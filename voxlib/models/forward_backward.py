"""The forward-backward algorithm, in the notation of Rabiner's tutorial (1989). See notebook 12.

    pi(i)        P(the first state is i)
    a(i, j)      P(the next state is j | the state is i)
    b_t(j)       the density of frame t in state j
    alpha_t(i)   P(the frames up to t, and state i at t)
    beta_t(i)    P(the frames after t | state i at t)
    gamma_t(i)   P(state i at t | all the frames)
    xi_t(i, j)   P(state i at t and j next | all the frames)

Sequences overlap, so `log_b` is (states, frames), and `index` holds the frame index of each
(step, sequence).

In a fully connected model, a state whose alpha underflows relative to the best state's can be
ignored, because the best state reaches every other in one step. Such models use scaled
probabilities. Otherwise that state may lie on the only valid path, so the sums use the log domain.
"""

from typing import NamedTuple

import numpy as np

from voxlib.models import kernels
lazy from voxlib.models import hmm_backend

MIN_PROBABILITY = 1e-10  # a smaller initial or transition probability selects the log domain
LOG_ALPHA_FLOOR = -35.0  # well below log(MIN_PROBABILITY)
LOG_B_FLOOR = -60.0  # well below twice that: a path can enter the best state and return


class Posteriors(NamedTuple):
    """gamma (states, steps, sequences); xi summed over steps and sequences; each log P(frames)."""

    gamma: np.ndarray
    xi: np.ndarray
    log_likelihoods: np.ndarray


def forward_backward(
    pi: np.ndarray, a: np.ndarray, log_b: np.ndarray, index: np.ndarray
) -> Posteriors:
    """The E step of Baum-Welch: the posterior probabilities of states and transitions."""
    algorithm = _run_scaled if _is_fully_connected(pi, a) else _run_in_log_domain
    return algorithm(pi, a, log_b, index)


def compute_log_likelihoods(
    pi: np.ndarray, a: np.ndarray, log_b: np.ndarray, index: np.ndarray
) -> np.ndarray:
    """log P(frames) of each sequence: the sum of its last alpha over the states."""
    if _is_fully_connected(pi, a):
        log_alpha, log_scales = _compute_scaled_log_alpha(pi, a, log_b, index)
        return kernels.log_sum_exp(log_alpha[-1].T.copy()) + log_scales
    return np.logaddexp.reduce(_compute_log_alpha(_log(pi), _log(a), log_b[:, index])[:, -1])


def viterbi(pi: np.ndarray, a: np.ndarray, log_b: np.ndarray, index: np.ndarray) -> np.ndarray:
    """(sequences, steps): the most likely path. It only adds logarithms, so cannot underflow."""
    return hmm_backend.viterbi(_log(pi), _log(a), kernels.gather_frames(log_b.astype(float), index))


def _run_in_log_domain(
    pi: np.ndarray, a: np.ndarray, log_b: np.ndarray, index: np.ndarray
) -> Posteriors:
    log_a, log_b = _log(a), log_b[:, index]
    log_alpha, log_beta = (
        _compute_log_alpha(_log(pi), log_a, log_b),
        _compute_log_beta(log_a, log_b),
    )
    log_p = np.logaddexp.reduce(log_alpha[:, -1])
    gamma = np.exp(log_alpha + log_beta - log_p)
    xi = np.zeros_like(a)
    for t in range(len(index) - 1):
        log_xi = log_alpha[:, None, t] + log_a[..., None] + log_b[:, t + 1] + log_beta[:, t + 1]
        xi += np.exp(log_xi - log_p).sum(axis=2)
    return Posteriors(gamma, xi, log_p)


def _compute_log_alpha(log_pi: np.ndarray, log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """alpha_t(j) = b_t(j) × the sum over i of alpha_t-1(i) a(i, j).

    pomegranate computes this sum in the linear domain, where an unlikely state underflows.
    """
    log_alpha = np.empty(log_b.shape)
    log_alpha[:, 0] = log_pi[:, None] + log_b[:, 0]
    for t in range(1, log_b.shape[1]):
        log_terms = log_alpha[:, None, t - 1] + log_a[..., None]
        log_alpha[:, t] = log_b[:, t] + np.logaddexp.reduce(log_terms, axis=0)
    return log_alpha


def _compute_log_beta(log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """beta_t(i) = the sum over j of a(i, j) b_t+1(j) beta_t+1(j), and 1 at the last step."""
    log_beta = np.zeros(log_b.shape)
    for t in reversed(range(log_b.shape[1] - 1)):
        log_terms = log_a[..., None] + log_b[:, t + 1] + log_beta[:, t + 1]
        log_beta[:, t] = np.logaddexp.reduce(log_terms, axis=1)
    return log_beta


def _run_scaled(pi: np.ndarray, a: np.ndarray, log_b: np.ndarray, index: np.ndarray) -> Posteriors:
    """`_run_in_log_domain` in probabilities, with alpha and beta rescaled at each step.

    pomegranate's own `forward_backward` keeps xi for every sequence, and only the sum is needed.
    """
    log_alpha, log_scales = _compute_scaled_log_alpha(pi, a, log_b, index)
    log_alpha, log_maxima = kernels.subtract_maximum(log_alpha, LOG_ALPHA_FLOOR)
    alpha = np.exp(log_alpha, out=log_alpha)
    p = alpha[:, -1].sum(axis=0)

    xi, a = np.zeros_like(a), a.astype(alpha.dtype)
    gamma = alpha  # each step of alpha is overwritten once it has been used
    gamma[:, -1] /= p  # the last beta is 1
    for t in reversed(range(len(index) - 1)):
        # gamma_t+1 is (alpha_t @ a) b beta, so this is b_t+1 beta_t+1, on the scale of alpha_t.
        b_beta = gamma[:, t + 1] / (a.T @ alpha[:, t])
        xi += a * (alpha[:, t] @ b_beta.T)
        beta = a @ b_beta
        np.multiply(alpha[:, t], beta, out=gamma[:, t])
    return Posteriors(gamma, xi, np.log(p) + log_maxima[-1] + log_scales)


def _compute_scaled_log_alpha(
    pi: np.ndarray, a: np.ndarray, log_b: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(steps, sequences, states) of log alpha by pomegranate, and each sequence's log scale factor.

    Each frame's maximum log b is subtracted first, which preserves float32 precision.
    """
    maxima = log_b.max(axis=0)
    relative = kernels.gather_frames((log_b - maxima).clip(LOG_B_FLOOR, 0), index)
    log_alpha = hmm_backend.forward(np.log(pi), np.log(a), relative)
    return log_alpha, maxima.astype(float).take(index).sum(axis=0)


def _is_fully_connected(pi: np.ndarray, a: np.ndarray) -> bool:
    return min(pi.min(), a.min()) >= MIN_PROBABILITY


def _log(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
