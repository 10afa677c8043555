import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.models.mixture import GaussianMixture
from voxlib.systems.likeness import MIN_RELATIVE_LOG_LIKELIHOOD, VoiceBank
from voxlib.systems.live_warping import LiveWarper, NearestWarper, Reference


def simulate_clips(offset, emotions, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal([offset + 4 * emotion, 4 * emotion], 1, (200, 2)) for emotion in emotions]


@pytest.fixture(scope="module")
def reference():
    emotions = [0, 1] * 4
    speech = [clip for k in range(6) for clip in simulate_clips(2 * k, emotions, k)]
    return Reference.fit(speech, np.repeat(list("abcdef"), 8), emotions * 6)


@given(st.lists(st.integers(0, 800), max_size=8), st.sampled_from([LiveWarper, NearestWarper]))
def test_warping_is_causal_and_independent_of_chunking(reference, boundaries, warper_class):
    x = np.concatenate(simulate_clips(3, [0, 1, 1, 0]))
    x[::7, 0] = np.nan
    warper = warper_class(reference)
    chunks = [warper.push(chunk) for chunk in np.split(x, sorted(boundaries))]
    np.testing.assert_allclose(np.concatenate(chunks), warper_class(reference).push(x), atol=1e-6)


@pytest.mark.parametrize("offset", [3, 18])
def test_live_warping_converges_to_offline_warping_in_bounded_memory(reference, offset):
    x, warper = np.concatenate(simulate_clips(offset, [0, 1] * 400)), LiveWarper(reference)
    first = warper.push(x[:10])
    size = len(pickle.dumps(warper))
    assert np.abs(np.vstack([first, warper.push(x[10:])]) - voxlib.warp(x))[-4000:].mean() < 0.12
    assert len(pickle.dumps(warper)) < size + 100


def test_guard_preserves_offset_of_single_emotion_speaker(reference):
    x = np.concatenate(simulate_clips(4, [1] * 100))
    assert LiveWarper(reference).push(x)[-1000:].mean() > 0.6
    assert LiveWarper(reference, guard=False).push(x)[-1000:].mean() < 0.2


def test_nearest_warper_selects_matching_speaker_in_any_emotion(reference):
    matching, x = (
        np.concatenate(simulate_clips(4, [0, 1] * 4, seed=2)),
        np.concatenate(simulate_clips(4, [1] * 3, seed=9)),
    )
    expected = np.interp(x[:, 0], np.sort(matching[:, 0]), np.sort(voxlib.warp(matching[:, 0])))
    assert np.abs(NearestWarper(reference).push(x)[100:, 0] - expected[100:]).mean() < 0.05


def test_joint_gmm_scores_equal_individual_scores():
    rng = np.random.default_rng(0)
    gmms = [
        GaussianMixture(size).fit(rng.normal(shift, 1 + shift, (50, 3)))
        for shift, size in enumerate([2, 1, 2])
    ]
    frames = rng.normal(1, 3, (40, 3))
    individual = np.column_stack([gmm.score_samples(frames) for gmm in gmms])
    expected = np.maximum(
        individual - individual.max(axis=1, keepdims=True), MIN_RELATIVE_LOG_LIKELIHOOD
    )
    np.testing.assert_allclose(VoiceBank(gmms).scores(frames), expected, atol=1e-9)
