"""The HMM's recursions, run by pomegranate.

Importing this takes seconds, because it loads PyTorch, so other modules import it lazily.
"""

import sys
import threading
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module

import numpy as np
import torch
lazy from pomegranate.distributions import Normal
lazy from pomegranate.gmm import GeneralMixtureModel
lazy from pomegranate.hmm import DenseHMM

from voxlib.models.mixture import GaussianMixture


def _import_pomegranate() -> None:
    """Import pomegranate with its import of apricot made lazy.

    Importing apricot compiles Numba functions for 5 s. Only an initialisation method that voxlib
    does not use needs them, and it still works: the import is resolved on first use.
    """
    mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, imported, names: imported == "apricot")
    sys.set_lazy_imports("all")
    try:
        import_module("pomegranate.hmm")
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(import_filter)


_import_pomegranate()


def forward(log_pi: np.ndarray, log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """log alpha, from `log_b`. Both are (steps, sequences, states)."""
    model, emissions = _prepare_model(log_pi, log_a, log_b)
    with torch.inference_mode():
        return model.forward(emissions=emissions).numpy().swapaxes(0, 1)


def viterbi(log_pi: np.ndarray, log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """(sequences, steps): the most likely paths, from (steps, sequences, states) of `log_b`."""
    model, emissions = _prepare_model(log_pi, log_a, log_b)
    with torch.inference_mode():
        return model.viterbi(emissions=emissions).numpy()


def build_dense_hmm(
    starts: np.ndarray, transitions: np.ndarray, states: Sequence[GaussianMixture]
) -> DenseHMM:
    """A pomegranate model with these parameters, in float32."""
    distributions = []
    for state in states:
        components = [
            Normal(mean.astype("f4"), variance.astype("f4"), covariance_type="diag")
            for mean, variance in zip(state.means, state.variances, strict=True)
        ]
        priors = state.weights.astype("f4")
        distributions.append(
            GeneralMixtureModel(components, priors=priors) if components[1:] else components[0]
        )
    # Unless `ends` is all 1, pomegranate multiplies each likelihood by an end probability.
    edges, starts = transitions.astype("f4"), starts.astype("f4")
    return DenseHMM(distributions, edges=edges, starts=starts, ends=np.ones_like(starts))


def _prepare_model(
    log_pi: np.ndarray, log_a: np.ndarray, log_b: np.ndarray
) -> tuple[DenseHMM, torch.Tensor]:
    """A model with these initial and transition probabilities, and `log_b` as its `emissions`.

    Without precomputed emissions, pomegranate would evaluate a frame once for each sequence.
    """
    emissions = torch.from_numpy(log_b.swapaxes(0, 1))
    model = _get_template_hmm(len(log_pi), emissions.dtype, threading.get_ident())
    model.starts.copy_(torch.from_numpy(log_pi))
    model.edges.copy_(torch.from_numpy(log_a))
    return model, emissions


@lru_cache(maxsize=64)
def _get_template_hmm(n_states: int, dtype: torch.dtype, thread_id: int) -> DenseHMM:
    """Construction costs as much as a forward pass, so each thread reuses one mutable model."""
    uniform = np.full((n_states, n_states), 1 / n_states)
    state = GaussianMixture.from_parameters([1], [[0]], [[1]])
    with torch.inference_mode(False):  # inference tensors are read-only outside that mode
        return build_dense_hmm(uniform[0], uniform, [state] * n_states).to(dtype)
