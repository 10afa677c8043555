"""The HMM against pomegranate and hmmlearn, and the Gaussian mixture against scikit-learn."""

import warnings
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn import mixture as sklearn_mixture
from sklearn.exceptions import ConvergenceWarning

import voxlib
from benchmarks.timing import report_comparison, time_tasks
from tools.peers import call_peer
from voxlib.experiments.extraction import extract
from voxlib.features.sequences import Sequences, voiced_sequences
from voxlib.models.mixture import GaussianMixture
from voxlib.models.ubm import SpeakerScorer

TOLERANCE = 0.01


def run_benchmark(corpus: pd.DataFrame) -> None:
    clips = extract(corpus, voxlib.prosodic_features, sr=16000, n_jobs=1)
    voiced = voiced_sequences(clips)
    frames = voxlib.warp(voiced.frames[: voiced.starts[4999] + 10]).astype("f4")
    sequences = Sequences(frames, voiced.starts[:5000], voiced.clips[:5000], 10)
    hmm = voxlib.GaussianHMM(n_iter=3).fit(sequences)
    _compare_hmm_scoring(hmm, sequences)
    _compare_baum_welch_step(hmm, sequences)

    cepstra = np.concatenate(extract(corpus, voxlib.mfcc, sr=16000, n_jobs=1))
    ubm = GaussianMixture(1024, n_iter=2).fit(cepstra[:30000])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _compare_em_step(ubm, cepstra[:30000])
        _compare_speaker_scoring(ubm, cepstra)
        _compare_mixture_fit(cepstra[:15000])


def _compare_hmm_scoring(hmm: voxlib.GaussianHMM, sequences: Sequences) -> None:
    title, x, repeats = "Scoring 5,000 sequences", sequences.to_array(), 2
    times, (actual, expected) = time_tasks(
        partial(hmm.score_samples, sequences),
        partial(hmm.to_pomegranate().log_probability, torch.from_numpy(x)),
        repeats=repeats,
    )
    report_comparison(title, "pomegranate", times, abs(actual - expected.numpy()).max(), TOLERANCE)
    peer_time, expected = call_peer("hmm.time_scoring", _get_hmmlearn_parameters(hmm), x, repeats)
    difference = abs(actual.mean() - expected)
    report_comparison(title, "hmmlearn", [times[0], peer_time], difference, TOLERANCE)


def _compare_baum_welch_step(hmm: voxlib.GaussianHMM, sequences: Sequences) -> None:
    title, x, repeats = "A Baum-Welch step, 5,000 sequences", sequences.to_array(), 5
    model, peer_model, tensor = deepcopy(hmm), hmm.to_pomegranate(), torch.from_numpy(x)

    def step_voxlib() -> np.ndarray:
        model.step(sequences)
        return np.array([state.means for state in model.states])

    def step_pomegranate() -> np.ndarray:
        peer_model.summarize(tensor)
        peer_model.from_summaries()
        states = peer_model.distributions
        return np.array([[normal.means for normal in state.distributions] for state in states])

    times, (actual, expected) = time_tasks(step_voxlib, step_pomegranate, repeats=repeats)
    report_comparison(title, "pomegranate", times, abs(actual - expected).max(), TOLERANCE)
    parameters = _get_hmmlearn_parameters(hmm)
    peer_time, expected = call_peer("hmm.time_training_step", parameters, x, repeats)
    difference = abs(actual - expected).max()
    report_comparison(title, "hmmlearn", [times[0], peer_time], difference, TOLERANCE)


def _get_hmmlearn_parameters(hmm: voxlib.GaussianHMM) -> dict[str, np.ndarray]:
    return {
        "startprob_": hmm.starts,
        "transmat_": hmm.transitions,
        "weights_": np.array([state.weights for state in hmm.states]),
        "means_": np.array([state.means for state in hmm.states]),
        "covars_": np.array([state.variances for state in hmm.states]),
    }


def _compare_em_step(ubm: GaussianMixture, x: np.ndarray) -> None:
    model = deepcopy(ubm)

    def step_voxlib() -> np.ndarray:
        model.step(x)
        return model.means

    def fit_sklearn(step_count: int) -> np.ndarray:
        peer_model = sklearn_mixture.GaussianMixture(
            ubm.n_components,
            covariance_type="diag",
            max_iter=step_count,
            tol=0,
            weights_init=ubm.weights.astype("f4"),
            means_init=ubm.means.astype("f4"),
            precisions_init=1 / ubm.variances.astype("f4"),
        )
        return peer_model.fit(x).means_

    design_matrix, coefficients = ubm.powers(x), ubm.compute_coefficients().astype("f4")
    (voxlib_time, one_step_time, three_step_time, product_time), (actual, expected, *_) = (
        time_tasks(
            step_voxlib,
            partial(fit_sklearn, 1),
            partial(fit_sklearn, 3),
            lambda: [
                (coefficients @ chunk.T) @ chunk for chunk in np.array_split(design_matrix, 30)
            ],
        )
    )
    # The subtraction removes fit()'s validation and final E step, which are no part of a step.
    peer_time = (three_step_time - one_step_time) / 2
    title = "An EM step, 30,000 × 45, 1,024 components"
    difference = abs((actual - expected) / ubm.scale).max()
    report_comparison(title, "scikit-learn", [voxlib_time, peer_time], difference, TOLERANCE)
    cells = f"{1000 * product_time:.1f} ms | | {peer_time / product_time:.1f} ×"
    print(f"| Its two dense matrix products alone | scikit-learn | {cells} | |")


def _compare_speaker_scoring(ubm: GaussianMixture, frames: np.ndarray) -> None:
    speakers = [ubm.adapt(chunk) for chunk in np.array_split(frames[:45000], 45)]
    scorer, x = SpeakerScorer(ubm, speakers), frames[-1200:]
    peer_ubm, *peer_speakers = map(_convert_to_sklearn, [ubm, *speakers])
    times, (actual, expected) = time_tasks(
        lambda: scorer.score(x),
        lambda: np.array([model.score(x) for model in peer_speakers]) - peer_ubm.score(x),
    )
    title = "Scoring a 12 s test against 45 models"
    report_comparison(title, "scikit-learn", times, abs(actual - expected).max(), TOLERANCE)


def _compare_mixture_fit(x: np.ndarray) -> None:
    peer_model = sklearn_mixture.GaussianMixture(
        1024,
        covariance_type="diag",
        max_iter=10,
        tol=0,
        init_params="random_from_data",
        random_state=0,
    )
    times, (model, _) = time_tasks(
        lambda: GaussianMixture(1024, n_iter=10).fit(x), lambda: peer_model.fit(x), repeats=3
    )
    # The initialisations differ, so the check is that voxlib's median log likelihood is no lower.
    # scikit-learn's mean is inflated by components that collapse onto one frame.
    deficit = max(0, np.median(peer_model.score_samples(x)) - np.median(model.score_samples(x)))
    title = "A whole fit of ten steps, 15,000 × 45, 1,024 components"
    report_comparison(title, "scikit-learn", times, deficit, TOLERANCE)


def _convert_to_sklearn(mixture: GaussianMixture) -> sklearn_mixture.GaussianMixture:
    model = sklearn_mixture.GaussianMixture(mixture.n_components, covariance_type="diag")
    model.weights_, model.means_ = mixture.weights.astype("f4"), mixture.means.astype("f4")
    model.covariances_ = mixture.variances.astype("f4")
    model.precisions_cholesky_ = model.covariances_**-0.5
    return model
