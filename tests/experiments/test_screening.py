import numpy as np
import pandas as pd
import pytest
import soxr

import voxlib
from voxlib.audio import reading
from voxlib.experiments.extraction import extract
from voxlib.experiments.screening import common_rate, hash_corpus, screen


def test_every_unusable_row_is_listed_with_its_reason(write_audio, tmp_path):
    good, conflicting = np.random.default_rng(0).integers(-999, 999, (2, 16000), np.int16)
    (tmp_path / "empty.wav").touch()
    cases = [
        (write_audio("good.wav", good), "a", None, None, None),
        (write_audio("copy.flac", good), "a", None, None, "duplicate"),
        (write_audio("conflict1.wav", conflicting), "a", None, None, "another label"),
        (write_audio("conflict2.wav", conflicting), "b", None, None, "another label"),
        (write_audio("silent.wav", np.zeros(9000)), "a", None, None, "silent"),
        (write_audio("short.wav", good[:99]), "a", None, None, "too short"),
        (write_audio("low_rate.wav", sr=4000), "a", None, None, "at least 8000"),
        (tmp_path / "empty.wav", "a", None, None, "empty"),
        (tmp_path / "absent.wav", "a", None, None, "cannot be opened"),
        (write_audio("long.wav"), "b", 0, 0.1, None),
        (tmp_path / "long.wav", "b", 0.05, 0.15, "overlaps"),
        (tmp_path / "long.wav", "b", 0.1, 0.2, None),
        (tmp_path / "long.wav", "b", 0.2, 9, "past its end"),
    ]
    corpus = pd.DataFrame(cases, columns=["path", "speaker", "start", "end", "cause"])
    usable, left_out = screen(corpus, n_jobs=1)
    assert len(usable) == 3 and usable["cause"].isna().all()
    for reason, cause in zip(left_out["reason"], corpus["cause"].dropna(), strict=True):
        assert cause in reason
    with pytest.raises(voxlib.InputError, match=r"None of .* silent"):
        screen(corpus[4:5], n_jobs=1)


def test_a_mixed_sample_rate_leaves_no_trace_in_the_features(write_audio):
    wideband = np.random.default_rng(0).normal(0, 0.1, 96000)
    spectrum = np.fft.rfft(wideband)[:16001] / 3  # an ideal converter to 16 kHz
    paths = [
        write_audio("48.wav", wideband, 48000),
        write_audio("16.wav", np.fft.irfft(spectrum)),
        write_audio("22.wav", soxr.resample(wideband, 48000, 22050), 22050),
    ]
    usable = screen(pd.DataFrame({"path": paths, "speaker": "a"}), n_jobs=1).usable
    means = [x.mean(axis=0) for x in extract(usable, voxlib.mfcc, sr=common_rate(usable), n_jobs=1)]
    assert np.ptp(means, axis=0).max() < 0.01


def test_existing_probe_columns_are_recomputed(small_corpus):
    stale = small_corpus.assign(digest="same", sr="1", reason="user text", microphone="USB")
    usable, left_out = screen(stale, n_jobs=1)
    assert len(usable) == len(small_corpus) and left_out.empty and set(usable["sr"]) == {16000}


def test_the_corpus_digest_depends_on_labels_and_not_on_row_order(small_corpus):
    usable = screen(small_corpus, n_jobs=1).usable
    assert (
        hash_corpus(usable) == hash_corpus(usable[::-1]) != hash_corpus(usable.assign(emotion="x"))
    )


def test_audio_is_screened_once_until_it_changes(write_audio, monkeypatch, no_cache):
    decoded_paths, decode = [], reading.open_audio_track
    monkeypatch.setattr(
        reading, "open_audio_track", lambda p, **k: decoded_paths.append(p) or decode(p, **k)
    )
    corpus = pd.DataFrame(
        {"path": [write_audio("once.wav"), write_audio("twice.wav")], "speaker": "a"}
    )
    usable = screen(corpus, n_jobs=1).usable
    pd.testing.assert_frame_equal(screen(usable, n_jobs=1).usable, usable)
    assert len(decoded_paths) == 2
    write_audio("twice.wav", np.zeros(1234))
    assert screen(usable, n_jobs=1).left_out["reason"].str.startswith("silent").tolist() == [True]
    assert len(decoded_paths) == 3
