"""The models' front ends use speech only, independently of gain, DC offset and other sounds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import voxlib
from voxlib.experiments.extraction import load_clips
from voxlib.experiments.screening import screen
from voxlib.experiments.speech_survey import bisect_speech, find_non_speech, survey_speech
from voxlib.experiments.training import train_emotion_model, train_speaker_model
from voxlib.features.prosody import SpeechProsodyStream, extract_speech_prosody

SR = 16000
FORMAT_1 = Path(__file__).parent / "format_1"
RINGING = 0.2 * np.sin(2 * np.pi * np.outer(np.arange(4 * SR) / SR, [440, 480])).sum(axis=1)


@pytest.fixture(scope="module")
def clips(small_corpus):
    """Three clips: a neutral man, an angry woman, and another neutral man."""
    paths = small_corpus.groupby(["speaker", "emotion"])["path"].first()
    keys = ("s01", "neutral"), ("s02", "anger"), ("s03", "neutral")
    return [voxlib.load_audio(paths[key])[0] for key in keys]


@pytest.fixture(scope="module")
def recogniser(small_corpus):
    return train_emotion_model(small_corpus, n_jobs=1)


@pytest.fixture(scope="module", params=["new", "format 1"])
def verifier(request, small_corpus):
    if request.param == "new":
        return train_speaker_model(small_corpus, n_jobs=1)
    return voxlib.load_model(FORMAT_1 / "speaker.npz")


def score_pair(verifier, enrolment, questioned):
    verifier.enrolled.clear()
    verifier.enrol("ana", [(enrolment, SR)])
    return verifier.compare("ana", [(questioned, SR)]).score


def test_recording_without_speech_is_rejected(verifier, recogniser, non_speech):
    with pytest.raises(voxlib.InputError, match=r"0\.00 s of speech"):
        verifier.enrol("ana", [(non_speech, SR)])
    with pytest.raises(voxlib.InputError, match="no speech"):
        recogniser.over_time(non_speech, sr=SR)
    assert recogniser.stream(sr=SR).push(non_speech, last=True).empty


@pytest.mark.parametrize(("gain", "offset"), [(0.03, 0), (1e-5, 0), (300, 0), (1, 0.03), (0.1, -1)])
def test_scores_are_invariant_to_gain_and_dc_offset(verifier, recogniser, clips, gain, offset):
    changed = [y.astype(float) * gain + offset for y in clips]
    assert score_pair(verifier, *changed[::2]) == pytest.approx(
        score_pair(verifier, *clips[::2]), abs=1e-3
    )
    posteriors = [recogniser.over_time(y, sr=SR) for y in (clips[1], changed[1])]
    pd.testing.assert_frame_equal(*posteriors, atol=1e-3)


def test_shared_ringing_tone_does_not_raise_nontarget_score_pair(verifier, clips):
    enrolment, _, impostor = clips
    baseline, target = (
        score_pair(verifier, enrolment, impostor),
        score_pair(verifier, enrolment, enrolment),
    )
    with_tone = score_pair(verifier, np.append(RINGING, enrolment), np.append(RINGING, impostor))
    assert abs(with_tone - baseline) < 0.15 * (target - baseline)


@pytest.mark.parametrize("hz", [50, 120])
def test_hum_in_a_pause_does_not_change_prediction(recogniser, clips, hz):
    y = np.pad(clips[1], (8 * SR, 0))
    with_hum = recogniser.over_time(
        y + 0.001 * np.sin(2 * np.pi * hz * np.arange(len(y)) / SR), sr=SR
    )
    assert with_hum.index.min() > 8 and with_hum.mean().idxmax() == "anger"
    assert with_hum.mean()["anger"] == pytest.approx(
        recogniser.over_time(y, sr=SR).mean()["anger"], abs=0.05
    )


@pytest.mark.parametrize("size", [331, 10**6])
def test_loud_tone_does_not_mask_following_quiet_speech(clips, size):
    y, stream = np.append(RINGING, clips[0] / 10), SpeechProsodyStream(sr=SR)
    rows = [stream.push(y[i : i + size], last=i + size >= len(y)) for i in range(0, len(y), size)]
    np.testing.assert_allclose(
        np.concatenate(rows), unchunked := extract_speech_prosody(y, sr=SR), atol=1e-3
    )
    after_tone, baseline = (
        x[np.isfinite(x[:, 0])] for x in (unchunked, extract_speech_prosody(clips[0], sr=SR))
    )
    assert np.isnan(unchunked[:398, 0]).all() and len(after_tone) > 0.7 * len(baseline)
    assert after_tone[:, 1].mean() == pytest.approx(baseline[:, 1].mean(), abs=1.5)


def test_stream_latency_is_at_most_100_ms(recogniser, clips):
    stream, y = recogniser.stream(sr=SR), clips[1][: SR * 3 // 4]
    pushed = {(i + 80) / SR: stream.push(y[i : i + 80]) for i in range(0, len(y), 80)}
    assert 0 < max(now - rows.index[0] for now, rows in pushed.items() if len(rows)) < 0.1001


def test_chunking_long_speech_preserves_frame_count(verifier, clips, monkeypatch):
    recording = [(np.tile(clips[0], 6), SR)]
    unchunked = verifier.extract_features(recording)
    monkeypatch.setattr("voxlib.features.stretches.MAX_CHUNK_SECONDS", 2)
    assert len(verifier.extract_features(recording)) == pytest.approx(len(unchunked), rel=0.05)


def test_telephone_filter_barely_shifts_mfcc_of_real_speech(get_real_corpus, small_corpus):
    model, paths = (
        train_speaker_model(small_corpus, n_jobs=1),
        get_real_corpus("emodb").groupby("speaker")["path"],
    )
    band_pass = signal.butter(4, (300, 3400), "bandpass", fs=SR, output="sos")
    signals = [voxlib.load_audio(path)[0] for path in paths.first()]
    direct, telephone = (
        np.array([model.extract_features([(apply_channel(y), SR)]).mean(axis=0) for y in signals])
        for apply_channel in (np.asarray, lambda y: signal.sosfilt(band_pass, y))
    )
    between_speaker_std = np.linalg.norm(direct.std(axis=0))
    assert np.linalg.norm((telephone - direct).mean(axis=0)) < 0.25 * between_speaker_std


def test_survey_lists_non_speech_segments(write_audio, clips):
    call = write_audio("call.wav", np.concatenate([RINGING, *clips, np.zeros(2 * SR)]))
    paths = [str(call), str(write_audio("tone.wav", RINGING))]
    usable = screen(pd.DataFrame({"path": paths, "speaker": "ana", "start": 1.0}), n_jobs=1).usable
    rows, left_out, non_speech = survey_speech(usable, n_jobs=1)
    assert [*rows["path"], *left_out["path"]] == paths
    end = 4 + sum(map(len, clips)) / SR
    expected = np.array([[1, 4], [end, end + 2]])
    assert non_speech[["start", "end"]].to_numpy() == pytest.approx(expected, abs=0.3)
    first, second = load_clips(bisect_speech(rows))
    assert len(first[0]) / SR == pytest.approx(3 + (end - 4) / 2, abs=0.5)
    assert (len(first[0]) + len(second[0])) / SR == pytest.approx(end + 1, abs=0.01)
    with pytest.raises(voxlib.InputError, match=r"tone\.wav holds no speech"):
        find_non_speech(paths[1])
