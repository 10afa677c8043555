from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.features.encoder import compute_phonetic_residuals, encoder_folder
from voxlib.features.movement import handcrafted_features
from voxlib.features.utterance_vectors import (
    N_FEATURES_BY_SYSTEM,
    get_feature_extractor,
)
from voxlib.features.vad.segments import MAX_UTTERANCE_SECONDS, group_utterances
from voxlib.inference.training import _fit_ridge
from voxlib.inference.training_examples import RESIDUAL, Examples
from voxlib.systems.speaker_adaptation import SpeakerAdapter


def simulate_scores(labels, offset, rng):
    scores = np.eye(4)[labels] + offset + rng.normal(0, 0.2, (len(labels), 4))
    return scores - scores.mean(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def adapter():
    rng, labels, speakers = np.random.default_rng(0), np.arange(400) % 4, np.arange(400) // 40
    offsets = rng.normal(0, 0.3, (10, 4))[speakers]
    return SpeakerAdapter.fit(simulate_scores(labels, offsets, rng), labels, speakers)


@pytest.mark.parametrize("counts", [[10, 10, 10, 10], [16, 14, 5, 5]])
def test_adaptation_removes_speaker_bias(adapter, counts):
    labels = np.repeat(np.arange(4), counts)
    scores = simulate_scores(labels, [0, 0, 0.8, 0], np.random.default_rng(1))
    adapted, _ = adapter.adapt_scores(scores)
    assert np.mean(scores.argmax(axis=1) == labels) < 0.85
    assert np.mean(adapted.argmax(axis=1) == labels) >= 0.95


@given(st.integers(0, 10**6), st.integers(1, 60))
def test_adaptation_keeps_labels_with_one_emotion_or_few_clips(adapter, seed, n):
    rng = np.random.default_rng(seed)
    scores = simulate_scores(rng.integers(4, size=n) if n < 4 else np.full(n, seed % 4), 0, rng)
    assert (adapter.adapt_scores(scores)[0].argmax(axis=1) == scores.argmax(axis=1)).all()


@pytest.mark.parametrize("present", [[0, 1], [0, 1, 2]])
def test_adaptation_does_not_predict_absent_emotions(adapter, present):
    labels = np.repeat(present, 30)
    adapted, _ = adapter.adapt_scores(simulate_scores(labels, 0, np.random.default_rng(2)))
    assert np.mean(adapted.argmax(axis=1) == labels) > 0.97


@given(st.lists(st.floats(0.05, 40), min_size=2, max_size=20))
def test_segments_cover_all_speech_in_order_within_max_duration(lengths):
    intervals = np.cumsum(lengths)[: len(lengths) // 2 * 2].reshape(-1, 2)
    segments = [*group_utterances(intervals)]
    assert np.diff(np.vstack(segments)).sum() == pytest.approx(np.diff(intervals).sum())
    assert (np.diff(np.vstack(segments).ravel()) >= 0).all() and max(
        map(np.ptp, segments)
    ) <= MAX_UTTERANCE_SECONDS


@given(st.integers(640, 4000), st.sampled_from([0.0, 1.0]), st.floats(0.05, 20))
def test_handcrafted_features_are_finite_and_gain_invariant(n, amplitude, gain):
    y = amplitude * np.sin(np.arange(n) ** 1.1 / 30) + np.random.default_rng(n).normal(0, 0.01, n)
    features = handcrafted_features(y, sr=16000)
    assert features.shape == (640,) and np.isfinite(features).all()
    np.testing.assert_allclose(handcrafted_features(gain * y, sr=16000), features, atol=0.05)


def make_chirp():
    t = np.arange(32000) / 16000
    y = np.sin(2 * np.pi * (120 * t + 30 * t**2)) ** 7 * np.sin(2 * np.pi * t) ** 2 / 4
    return y + np.sin(1e4 * t**2) / 300


@pytest.mark.parametrize(("name", "score"), [("labeller", 0.108), ("encoder_labeller", 0.597)])
def test_format_2_labeller_loads_with_unchanged_scores(name, score):
    """The files were trained on synthetic voices. Never regenerate them: migrate instead."""
    model = voxlib.load_model(Path(__file__).parent / f"format_2/{name}.npz")
    assert model.emotions == ["anger", "neutral"] and list(model.held_out_metrics) == ["speakers"]
    if model.system == "encoder" and not encoder_folder():
        pytest.skip("the encoder has not been downloaded")
    scores = model.compute_scores(get_feature_extractor(model.system)(make_chirp(), sr=16000))
    assert scores == pytest.approx([-score, score], abs=0.01)


def test_phonetic_residuals_have_zero_weighted_mean(small_corpus):
    if not (directory := encoder_folder()):
        pytest.skip("the encoder has not been downloaded")
    y = np.concatenate([voxlib.load_audio(path)[0] for path in small_corpus["path"][:8]])
    residuals = compute_phonetic_residuals(y, sr=16000, directory=directory, precision="float32")
    assert residuals.shape == (
        18,
        N_FEATURES_BY_SYSTEM["encoder"],
    )  # 3 s is 150 frames: six of 9, twelve of 8
    np.testing.assert_allclose(([9] * 6 + [8] * 12) @ residuals, 0, atol=1e-3)
    assert np.linalg.norm(residuals, axis=1).min() > 0.1


def test_ridge_suppresses_features_that_vary_with_phonetic_content():
    """Both features separate the emotions, but the second also varies between phones."""
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    rows = pd.DataFrame({"emotion": np.array(["anger", "neutral"])[labels]})
    rows = rows.assign(path="", corpus="one", speaker=np.arange(200) // 50, augmentation=0)
    clips = Examples(rows, labels[:, None] + rng.normal(0, 0.3, (200, 2)))
    with_residuals = Examples(
        pd.concat([rows, rows.assign(augmentation=RESIDUAL)], ignore_index=True),
        np.vstack([clips.vectors, rng.normal(0, [0.01, 3], (200, 2))]),
    )
    baseline, regularised = (
        _fit_ridge(examples, "encoder").weights[:, 1] for examples in (clips, with_residuals)
    )
    assert baseline[1] > 0.7 * baseline[0] and abs(regularised[1]) < 0.05 * regularised[0]


def test_held_out_uar_is_near_chance_with_shuffled_labels(synthetic):
    rows = synthetic.query("speaker <= 's08'").dropna(subset="effort")
    flipped = rows["speaker"].isin(["s01", "s02", "s05", "s06"])
    rows["emotion"] = np.where(flipped == (rows["emotion"] == "anger"), "anger", "neutral")
    model, _ = voxlib.train_labeller(rows, system="handcrafted", n_jobs=1)
    assert model.figures.loc["speakers", "UAR alone"] < 0.6
