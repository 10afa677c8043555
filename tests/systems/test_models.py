import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlib
from voxlib.audio.channel import apply_gsm_codec
from voxlib.corpora import synthetic as synthetic_module
from voxlib.experiments.own_recordings import (
    check_speakers,
    emotion_training_rows,
    held_out_cllr,
    posteriors_over_time,
    split_for_enrolment,
)
from voxlib.experiments.screening import screen
from voxlib.experiments.training import train_emotion_model, train_speaker_model
from voxlib.features.vad.detector import SpeechMaskStream
from voxlib.features.vad.energy import extract_speech_frames

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def model(synthetic):
    return train_emotion_model(
        synthetic.query("speaker > 's04'"), emotions=["neutral", "anger"], n_jobs=1
    )


def load_recordings(corpus, query):
    return [voxlib.load_audio(path) for path in corpus.query(query)["path"]]


@pytest.mark.parametrize("warping", ["live", "nearest"])
@pytest.mark.parametrize(("size", "sr"), [(97, 16000), (1600, 16000), (5000, 44100)])
def test_posteriors_are_independent_of_chunk_size(model, small_corpus, size, sr, warping):
    y = np.concatenate([voxlib.load_audio(path, sr)[0] for path in small_corpus["path"][2:6]])
    stream = model.stream(sr=sr, warping=warping)
    chunks = [stream.push(y[i : i + size]) for i in range(0, len(y), size)]
    streamed = pd.concat([*chunks, stream.push(y[:0], last=True)])
    assert len(streamed) > 50
    pd.testing.assert_frame_equal(streamed, model.over_time(y, sr=sr, warping=warping), atol=1e-4)


def test_single_clip_of_unseen_speaker_is_classified(get_real_corpus):
    corpus = get_real_corpus("emodb").query("emotion in ['neutral', 'anger']")
    model, unseen = (
        train_emotion_model(corpus.query("speaker > '10'")),
        corpus.query("speaker <= '10'"),
    )
    predicted = [
        model.over_time(y, sr=sr).mean().idxmax()
        for y, sr in map(voxlib.load_audio, unseen["path"])
    ]
    assert (unseen["emotion"] == predicted).groupby(unseen["emotion"]).mean().min() > 0.75


def test_posteriors_are_cached(model, small_corpus, monkeypatch):
    y, sr = voxlib.load_audio(small_corpus["path"][0])
    expected = model.over_time(y, sr=sr, warping="nearest")
    posteriors_over_time(model, y, sr=sr, warping="nearest")
    assert len(posteriors_over_time(model, y[:8000], sr=sr, warping="nearest")) < len(expected)
    monkeypatch.delattr(type(model), "over_time")
    cached = posteriors_over_time(model, y, sr=sr, warping="nearest")
    pd.testing.assert_frame_equal(cached, expected, atol=1e-5)


def test_too_low_sample_rate_is_rejected(model):
    with pytest.raises(voxlib.InputError, match="sr=8000"):
        model.stream(sr=8000)


def test_saved_emotion_model_scores_identically(model, small_corpus, tmp_path):
    voxlib.save_model(model, tmp_path / "model")
    y, sr = voxlib.load_audio(small_corpus["path"][0])
    loaded = voxlib.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(
        loaded.over_time(y, sr=sr), model.over_time(y, sr=sr), check_exact=True
    )
    assert loaded.pitch_settings["threshold"] == 0.55


@pytest.mark.parametrize("treat_as_real", [False, True])
def test_speaker_models_verify_and_reload(
    synthetic, small_corpus, tmp_path, monkeypatch, treat_as_real
):
    if treat_as_real:
        monkeypatch.setattr(synthetic_module, "is_synthetic", lambda path: False)
    model = train_speaker_model(synthetic, exclude=small_corpus, n_jobs=1)
    model.enrol("s01", load_recordings(small_corpus, "speaker == 's01' and effort == 'normal'"))
    voxlib.save_model(model, tmp_path / "m.npz")
    target, nontarget = (
        load_recordings(small_corpus, f"speaker == '{s}' and effort == 'high'")
        for s in ("s01", "s03")
    )
    assert model.compare("s01", target) == voxlib.load_model(tmp_path / "m.npz").compare(
        "s01", target
    )
    assert model.compare("s01", target).score > model.compare("s01", nontarget).score
    assert not model.compare("s01", target).calibrated
    assert model.can_be_calibrated is treat_as_real
    trials = check_speakers(model, screen(small_corpus, n_jobs=1).usable)
    assert not trials["calibrated"].any() and np.isfinite(held_out_cllr(model, trials))
    voxlib.save_model(model.recalibrated(trials["score"], trials["target"]), tmp_path / "m.npz")
    assert voxlib.load_model(tmp_path / "m.npz").compare("s01", target).calibrated is treat_as_real
    assert not model.calibrated
    with pytest.raises(voxlib.InputError, match="of speech"):
        model.compare("s01", [(np.zeros(16000), 16000)])
    with pytest.raises(voxlib.InputError, match="four speakers besides"):
        train_speaker_model(synthetic, exclude=synthetic, n_jobs=1)


def test_recalibration_removes_offset_and_zeroes_reversed_scores():
    model, target = voxlib.load_model(FORMAT_1 / "speaker.npz"), np.arange(20000) % 2 == 0
    true_llrs = np.random.default_rng(0).normal(np.where(target, 2, -2), 2)
    local = model.recalibrated(3 * true_llrs + 9, target).local
    assert local.apply([[9], [12]]) == pytest.approx([0, 1], abs=0.05)
    assert model.recalibrated(-true_llrs, target).local.apply([[5]]) == [0]


def test_format_1_speaker_model_is_uncalibrated():
    model = voxlib.load_model(FORMAT_1 / "speaker.npz")
    assert model.can_be_calibrated and not model.calibrated


@pytest.mark.parametrize("name", [7, np.int64(7), "7"])
def test_numeric_speaker_name_survives_saving(small_corpus, tmp_path, name):
    model, recordings = (
        voxlib.load_model(FORMAT_1 / "speaker.npz"),
        [voxlib.load_audio(small_corpus["path"][0])],
    )
    model.enrol(name, recordings)
    voxlib.save_model(model, tmp_path / "m.npz")
    loaded = voxlib.load_model(tmp_path / "m.npz")
    assert (
        loaded.compare(name, recordings)
        == loaded.compare(7, recordings)
        == model.compare("7", recordings)
    )


@pytest.mark.parametrize(
    ("y", "cause"),
    [(np.ones((900, 2)), "one channel"), (np.ones((2, 900)), "one channel"), ([np.nan], "NaN")],
)
def test_enrolment_rejects_invalid_signal(y, cause):
    with pytest.raises(voxlib.InputError, match=cause):
        voxlib.load_model(FORMAT_1 / "speaker.npz").enrol("ana", [(y, 16000)])


def test_format_1_models_load_with_unchanged_scores(monkeypatch):
    """The files were trained on the synthetic voices. Never regenerate them: migrate instead."""
    t = np.arange(32000) / 16000
    y = np.sin(2 * np.pi * (120 * t + 30 * t**2)) ** 7 * np.sin(2 * np.pi * t) ** 2 / 4
    y += np.sin(1e4 * t**2) / 300
    # The signal is not speech, so bypass the VAD, which format 1 predates.
    monkeypatch.setattr(
        SpeechMaskStream, "read_mask", lambda self, times: np.ones(len(times), bool)
    )
    stream = voxlib.load_model(FORMAT_1 / "emotion.npz").stream(sr=16000)
    emotions = stream.push(y, last=True).mean().tolist()
    verifier = voxlib.load_model(FORMAT_1 / "speaker.npz")
    extract_mfcc = partial(voxlib.mfcc, **verifier.mfcc_settings)
    (score,) = verifier.score_features(
        [extract_speech_frames(apply_gsm_codec(y, sr=16000)[0], sr=8000, features=extract_mfcc)]
    )[0]
    assert [*emotions, score] == pytest.approx(
        json.loads((FORMAT_1 / "expected.json").read_text()), abs=0.01
    )


def test_unreadable_model_file_error_names_cause(tmp_path):
    np.savez(tmp_path / "newer.npz", description=json.dumps({"format_version": 99}))
    np.savez(tmp_path / "pickled.npz", description=np.array({"a": 1}))
    (tmp_path / "truncated.npz").write_bytes((FORMAT_1 / "emotion.npz").read_bytes()[:900])
    for name, cause in (
        ("newer", "Upgrade"),
        ("pickled", "not a voxlib"),
        ("truncated", "damaged"),
        ("absent", "cannot be opened"),
    ):
        with pytest.raises(voxlib.InputError, match=f"{name}.*{cause}"):
            voxlib.load_model(tmp_path / f"{name}.npz")


def test_questioned_clip_is_excluded_from_enrolment(small_corpus, tmp_path):
    rows = screen(small_corpus.query("speaker == 's01' and effort == 'normal'"), n_jobs=1).usable
    enrolment, _ = split_for_enrolment(rows, shutil.copy(rows["path"][0], tmp_path))
    assert enrolment["path"].tolist() == rows["path"][1:].tolist()
    segments = screen(rows[["path", "speaker"]].assign(end=0.9), n_jobs=1).usable
    assert len(split_for_enrolment(segments, segments["path"][0])[0]) == 3
    assert [len(part) for part in split_for_enrolment(rows)] == [3, 1]


def test_example_speaker_is_held_out_or_a_note_warns(small_corpus):
    training, _, notes = emotion_training_rows(small_corpus, keep_out=["s01"])
    assert "s01" not in set(training["speaker"]) and not notes
    _, _, notes = emotion_training_rows(small_corpus.query("speaker <= 's02'"), keep_out=["s01"])
    assert "overestimates" in notes[0]


def test_loading_speaker_model_does_not_import_pytorch():
    code = "import sys, voxlib; voxlib.load_model(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, FORMAT_1 / "speaker.npz"]).returncode == 0
