from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from voxlib import GaussianHMM, GaussianMixture, InputError, load_model, save_model
from voxlib.features.sequences import voiced_sequences
from voxlib.models import hmm as hmm_module
from voxlib.models.classifiers import hmm_classifier

both_topologies = pytest.mark.parametrize("make_hmm", [GaussianHMM, GaussianHMM.left_to_right])


def make_sequences(seed, n=300):
    rng = np.random.default_rng(seed)
    return voiced_sequences(
        [np.sin(np.arange(n)[:, None] / [5, 9]) + rng.normal(0, 0.3, (n, 2))], 4
    )


def compute_log_joint(state, sequence):
    """(frames, components) of log(weight × density), by SciPy."""
    densities = stats.norm.logpdf(sequence[:, None], state.means, np.sqrt(state.variances))
    return np.log(state.weights) + densities.sum(axis=2)


def score_all_paths(model, sequence):
    log_b = np.array(
        [logsumexp(compute_log_joint(state, sequence), axis=1) for state in model.states]
    )
    paths = np.array(list(product(range(model.n_states), repeat=len(sequence))))
    with np.errstate(divide="ignore"):
        initial = np.log(model.starts)[paths[:, 0]]
        transitions = np.log(model.transitions)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, initial + transitions + log_b[paths, range(len(sequence))].sum(axis=1)


def make_unit_states(*means):
    return [GaussianMixture.from_parameters([1], [[mean]], [[1]]) for mean in means]


def assert_brute_force_agrees(model, x, rel=1e-6):
    for sequence, score, best in zip(x, model.score_samples(x), model.decode(x), strict=True):
        paths, scores = score_all_paths(model, sequence)
        assert score == pytest.approx(logsumexp(scores), rel=rel)
        assert scores[(paths == best).all(axis=1)][0] == pytest.approx(scores.max(), rel=rel)


@both_topologies
def test_scores_and_best_paths_match_brute_force(make_hmm):
    assert_brute_force_agrees(
        make_hmm(3, 2, n_iter=3).fit(make_sequences(0)), make_sequences(1, 20).to_array()
    )


@both_topologies
def test_a_step_with_mixtures_matches_brute_force(make_hmm, monkeypatch):
    monkeypatch.setattr(hmm_module, "CHUNK_SEQUENCES", 7)
    sequences = make_sequences(0, 60)
    model, x = make_hmm(3, 2, n_iter=1).fit(sequences), sequences.to_array()
    starts, transitions = (
        hmm_module.PSEUDO_COUNT * (p > 0) for p in (model.starts, model.transitions)
    )
    gamma, log_likelihoods = np.zeros((3, *x.shape[:2])), []
    for index, sequence in enumerate(x):
        paths, scores = score_all_paths(model, sequence)
        log_likelihoods.append(logsumexp(scores))
        for path, posterior in zip(paths, softmax(scores), strict=True):
            starts[path[0]] += posterior
            np.add.at(transitions, (path[:-1], path[1:]), posterior)
            gamma[path, index, range(len(path))] += posterior
    frames = np.concatenate(x)
    state_responsibilities = [
        occupancy.reshape(-1, 1) * softmax(compute_log_joint(state, frames), axis=1)
        for occupancy, state in zip(gamma, model.states, strict=True)
    ]

    assert model.step(sequences) == pytest.approx(np.mean(log_likelihoods))
    assert_allclose(model.starts, starts / starts.sum(), atol=1e-8)
    assert_allclose(
        model.transitions, transitions / transitions.sum(axis=1, keepdims=True), atol=1e-8
    )
    for state, responsibilities in zip(model.states, state_responsibilities, strict=True):
        means = np.array([np.average(frames, 0, w) for w in responsibilities.T])
        variances = [
            np.average((frames - m) ** 2, 0, w)
            for m, w in zip(means, responsibilities.T, strict=True)
        ]
        assert_allclose(
            state.weights, responsibilities.sum(axis=0) / responsibilities.sum(), atol=1e-8
        )
        assert_allclose(state.means, means, atol=1e-8)
        assert_allclose(state.variances, variances, atol=1e-8)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rare", [0, 1e-200, 1e-30, 1e-11, 2e-10, 1e-4])
@pytest.mark.parametrize("distance", [10, 45, 300])
def test_an_unlikely_state_does_not_underflow_before_a_rare_transition(rare, distance, dtype):
    states = make_unit_states(0, distance)
    x = distance * np.array(list(product([0, 1], repeat=5)), dtype)[:, :, None]
    for starts, transitions in (
        ([1 - rare, rare], [[0.5, 0.5], [rare, 1 - rare]]),
        ([1 - rare, rare], [[0.5, 0.5], [0.5, 0.5]]),
        ([0.5, 0.5], [[1 - rare, rare], [rare, 1 - rare]]),
    ):
        assert_brute_force_agrees(GaussianHMM.from_parameters(starts, transitions, states), x, 5e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_left_to_right_model_recovers_the_order_of_its_states(dtype):
    rng = np.random.default_rng(0)
    paths = np.cumsum(rng.random((400, 12)) < 0.25, axis=1)
    paths = (paths - paths[:, :1]).clip(0, 2)
    x = (np.array([8, -8, 0])[paths] + rng.normal(size=paths.shape))[:, :, None].astype(dtype)
    model = GaussianHMM.left_to_right(3, 1).fit(x)
    assert model.starts.tolist() == [1, 0, 0]
    assert (model.transitions > 0).tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 1]]
    assert_allclose(np.diag(model.transitions), [0.75, 0.75, 1], atol=0.04)
    assert_allclose([state.means[0, 0] for state in model.states], [8, -8, 0], atol=0.1)
    assert np.mean(model.decode(x) == paths) > 0.999
    assert np.diff(model.history).min() > -1e-3


def test_left_to_right_classifier_separates_rising_from_falling_and_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    clips = list(np.linspace(-2, 2, 8)[:, None] + rng.normal(0, 0.3, (60, 8, 1)))
    rising, falling = (
        voiced_sequences([clip[::direction] for clip in clips], 8) for direction in (1, -1)
    )
    scorer = hmm_classifier(3, 1, left_to_right=True)([rising, falling])
    assert not scorer(rising).argmax(axis=1).any() and scorer(falling).argmax(axis=1).all()
    save_model(scorer.models[0], tmp_path / "hmm.npz")
    loaded = load_model(tmp_path / "hmm.npz")
    assert loaded.starts.tolist() == [1, 0, 0]
    assert_allclose(loaded.score_samples(falling), scorer(falling)[:, 0])


def test_training_keeps_any_pattern_of_zeros():
    ring = np.array([[0, 1, 0], [0, 0.5, 0.5], [1, 0, 0]])
    model = GaussianHMM.from_parameters([0.5, 0, 0.5], ring, make_unit_states(-1, 0, 1))
    for train in (model.step, model.fit):
        train(make_sequences(0).to_array()[:, :, :1])
        assert ((model.transitions > 0) == (ring > 0)).all() and model.starts[1] == 0


def test_an_unreachable_state_is_unchanged_even_if_it_repeats_an_object():
    model = GaussianHMM.from_parameters([1, 0], np.eye(2), make_unit_states(5) * 2)
    model.step(np.array([[[1.0], [3.0]]]))
    assert [state.means[0, 0] for state in model.states] == pytest.approx([2, 5])


def test_step_gives_the_same_result_for_an_array_and_for_sequences():
    first, second = (GaussianHMM(2, 2, n_iter=0).fit(make_sequences(0)) for _ in range(2))
    assert first.step(make_sequences(1)) == pytest.approx(second.step(make_sequences(1).to_array()))
    assert_allclose(first.transitions, second.transitions)


@both_topologies
def test_unfitted_models_and_invalid_sequences_raise(make_hmm):
    model, x = make_hmm(2, 1), make_sequences(0).to_array()
    for call in (model.step, model.score_samples, model.decode, lambda _: model.to_pomegranate()):
        with pytest.raises(InputError, match=r"Call fit"):
            call(x)
    model.fit(x)
    for invalid, message in ((x[0], r"x\[None\]"), (x[:0], "none"), (x[:, :, :1], "2 features")):
        with pytest.raises(InputError, match=message):
            model.step(invalid)
    assert model.decode(x[:0]).shape == (0, 4)


@pytest.mark.parametrize(
    ("starts", "transitions", "states", "message"),
    [
        ([1], np.eye(2), make_unit_states(0, 1), "starts must have shape"),
        ([1, 0], [[1, 0], [0, 0]], make_unit_states(0, 1), "sum to 1"),
        ([2, -1], np.eye(2), make_unit_states(0, 1), "starts must be non-negative"),
        ([1], [[1]], [GaussianMixture(1)], "fitted mixtures"),
    ],
)
def test_invalid_parameters_raise(starts, transitions, states, message):
    with pytest.raises(InputError, match=message):
        GaussianHMM.from_parameters(starts, transitions, states)


def test_threads_do_not_share_a_pomegranate_model():
    models, x = (
        [GaussianHMM(3, 1, n_iter=k).fit(make_sequences(k)) for k in range(4)] * 25,
        make_sequences(9),
    )
    with ThreadPoolExecutor(4) as pool:
        concurrent_scores = list(pool.map(lambda model: model.score_samples(x), models))
    assert_allclose(concurrent_scores, [model.score_samples(x) for model in models])


@pytest.mark.parametrize("n_mixtures", [1, 3])
def test_pomegranate_gives_the_same_scores(n_mixtures):
    x = make_sequences(0).to_array().astype("f4")
    model = GaussianHMM(4, n_mixtures, n_iter=4).fit(x)
    assert_allclose(
        model.to_pomegranate().log_probability(torch.from_numpy(x)),
        model.score_samples(x),
        atol=1e-3,
    )


def test_no_end_probability_is_added():
    states = [GaussianMixture.from_parameters([1], [[0]], [[1]])] * 2
    model = GaussianHMM.from_parameters([0.5, 0.5], np.full((2, 2), 0.5), states)
    assert model.score_samples(np.zeros((1, 3, 1)))[0] == pytest.approx(-2.7568, abs=1e-4)
    assert model.to_pomegranate().log_probability(torch.zeros(1, 3, 1)).item() == pytest.approx(
        -2.7568, abs=1e-4
    )


def test_a_state_entered_only_at_the_end_keeps_a_normalised_transition_row():
    x = np.random.default_rng(0).normal(size=(50, 5, 1)).astype("f4")
    x[:, -1] += 1000
    model = GaussianHMM(2, 1).fit(x)
    assert_allclose(model.transitions.sum(axis=1), 1)
    assert np.isfinite(model.score_samples(x[:, ::-1] * 50)).all()


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 3))
def test_likelihood_never_decreases(seed, n_states, n_mixtures):
    model = GaussianHMM(n_states, n_mixtures, n_iter=5, seed=seed).fit(make_sequences(seed, 80))
    assert np.diff(model.history).min() > -1e-3  # the pseudo-counts cost a little


def test_sequences_of_one_frame():
    x = make_sequences(0).frames[:, None]
    model = GaussianHMM(2, 2).fit(x)
    expected = logsumexp(
        [s.score_samples(x[:, 0]) for s in model.states], axis=0, b=model.starts[:, None]
    )
    assert_allclose(model.score_samples(x), expected)
