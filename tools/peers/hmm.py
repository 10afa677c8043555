# /// script
# dependencies = ["hmmlearn", "threadpoolctl"]
# ///
"""hmmlearn's GMM-HMM, timed in its own process on one thread.

`parameters` maps `GMMHMM`'s fitted attributes to their values. `sequences` has the shape
(sequences, frames, features). Each time is the minimum of `repeats` runs after one warm-up run.
"""

import logging
import time

import numpy as np
from hmmlearn.base import ConvergenceMonitor
from hmmlearn.hmm import GMMHMM
from threadpoolctl import threadpool_limits

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
threadpool_limits(1)

type Parameters = dict[str, np.ndarray]


def time_scoring(
    parameters: Parameters, sequences: np.ndarray, repeats: int
) -> tuple[float, float]:
    """Return the seconds to score `sequences`, and their mean log likelihood."""
    model, inputs = _build_model(parameters), _flatten_sequences(sequences)
    end_times = []
    for _ in range(repeats + 1):
        log_likelihood = model.score(*inputs)
        end_times.append(time.perf_counter())
    return np.diff(end_times).min(), log_likelihood / len(sequences)


def time_training_step(
    parameters: Parameters, sequences: np.ndarray, repeats: int
) -> tuple[float, np.ndarray]:
    """Return the seconds of one Baum-Welch step, and the means after the first step.

    `fit` always starts with k-means, which is no part of a step. So the clock is read in the
    convergence monitor, which `fit` calls at the end of each step.
    """
    model, end_times, means = _build_model(parameters), [], []

    class TimingMonitor(ConvergenceMonitor):
        def report(self, log_prob: float) -> None:
            super().report(log_prob)
            means.append(model.means_.copy())
            end_times.append(time.perf_counter())

    model.n_iter = repeats + 1
    model.monitor_ = TimingMonitor(tol=-np.inf, n_iter=model.n_iter, verbose=False)
    model.fit(*_flatten_sequences(sequences))
    return np.diff(end_times).min(), means[0]


def _build_model(parameters: Parameters) -> GMMHMM:
    model = GMMHMM(*parameters["weights_"].shape, covariance_type="diag", init_params="")
    for name, value in parameters.items():
        setattr(model, name, value)
    return model


def _flatten_sequences(sequences: np.ndarray) -> tuple[np.ndarray, list[int]]:
    return np.concatenate(sequences), [*map(len, sequences)]
