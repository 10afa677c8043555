import subprocess
import sys
from itertools import product

import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import argrelmin

import voxlib
from tools.peers import call_peer
from tools.references import get_reference
from voxlib.audio.synthesis import STYLES, Voice, synthesise_speech
from voxlib.features.pitch import PitchTracker
from voxlib.features.pitch.voicing import Candidates, ViterbiDecoder
from voxlib.features.pitch.yin import OCTAVE_COST, find_period_candidates
from voxlib.features.prosody import ProsodyStream
from voxlib.files import get_data_directory


def synthesise_utterance(pitch=120, style="neutral", sr=16000):
    return synthesise_speech(
        "asie ou", Voice(pitch), STYLES[style], sr=sr, rng=np.random.default_rng(1)
    )


def get_nearest_f0(times, f0, query_times):
    return np.nan_to_num(f0)[np.abs(times - query_times[:, None]).argmin(axis=1)]


def find_gross_errors(estimated, expected):
    return np.abs(estimated - expected) > 0.2 * expected


@pytest.mark.parametrize("sr", [8000, 11025, 14400, 44100])
@pytest.mark.parametrize("hz", [62, 110, 333, 590])
def test_tones_within_ten_cents(make_tone, hz, sr):
    f0 = voxlib.yin(make_tone(hz, sr) + 0.3, sr=sr).f0[1:-2]
    assert np.abs(1200 * np.log2(f0 / hz)).max() < 10


def test_tone_is_voiced_and_silence_and_noise_are_not(make_tone):
    noise = np.random.default_rng(0).normal(0, 0.3, 8000)
    times, f0, _ = voxlib.yin(
        np.concatenate([np.zeros(8000), make_tone(200, seconds=0.5), noise]), sr=16000
    )
    assert np.isfinite(f0[np.abs(times - 0.75) < 0.23]).all()
    assert np.isnan(f0[np.abs(times - 0.75) > 0.27]).all()


@pytest.mark.parametrize("snr", [60, 10])
@pytest.mark.parametrize(("pitch", "style"), [(85, "sadness"), (120, "neutral"), (240, "anger")])
def test_matches_synthesiser_f0(pitch, style, snr):
    y, true_f0 = synthesise_utterance(pitch, style)
    y = y + np.random.default_rng(0).normal(0, y.std() * 10 ** (-snr / 20), len(y))
    times, f0, _ = voxlib.yin(y, sr=16000)
    expected = true_f0[(times * 16000).astype(int)]
    assert find_gross_errors(np.nan_to_num(f0), np.nan_to_num(expected)).mean() < 0.08
    assert np.nanmedian(np.abs(1200 * np.log2(f0 / expected))) < 10


def test_matches_librosa_in_voiced_frames():
    y, _ = synthesise_utterance()
    expected = librosa.yin(
        y, sr=16000, fmin=60, fmax=600, frame_length=640, hop_length=160, center=False
    )
    assert np.nanmedian(np.abs(voxlib.yin(y, sr=16000).f0 / expected - 1)) < 0.01


@pytest.mark.parametrize("sr", [8000, 16000, 44100])
@pytest.mark.parametrize(("pitch", "style"), [(85, "sadness"), (120, "neutral"), (240, "anger")])
def test_matches_praat_on_synthetic_speech(pitch, style, sr):
    y, _ = synthesise_utterance(pitch, style, sr)
    times, expected = np.array(get_reference("praat.track_pitch", y, sr, 60, 600))
    actual = get_nearest_f0(*voxlib.yin(y, sr=sr)[:2], times)
    voiced = (actual > 0) & (expected > 0)
    assert find_gross_errors(actual, expected).mean() < 0.08
    assert np.median(np.abs(1200 * np.log2(actual[voiced] / expected[voiced]))) < 10


def test_troughs_match_yin_paper_steps():
    t = np.arange(400)
    x = np.sin(t / 3.1) + 0.5 * np.sin(t / 1.55) + np.random.default_rng(0).normal(0, 0.05, 400)
    lags = np.arange(122)
    d = np.array([np.sum((x[:200:2] - x[lag : lag + 200 : 2]) ** 2) for lag in lags])
    cumulative_mean = np.cumsum(d) / np.maximum(lags, 1)
    candidates = []
    for lag in argrelmin(d)[0]:
        parabola = np.polynomial.Polynomial.fit(lags[lag - 1 : lag + 2], d[lag - 1 : lag + 2], 2)
        (period,) = parabola.deriv().roots()
        cmndf_value = parabola(period) / cumulative_mean[lag]
        candidates.append((cmndf_value + OCTAVE_COST * np.log2(period / 13), period, cmndf_value))
    costs, periods, cmndf_values = np.transpose(sorted(candidates)[:4])
    troughs = find_period_candidates(
        x.astype("f4"), n_frames=1, frame_size=200, hop_size=200, min_lag=13.0, max_lag=120
    )
    assert len(candidates) > 4 and periods[0] == pytest.approx(2 * np.pi * 3.1, rel=0.01)
    np.testing.assert_allclose(
        np.concatenate(troughs), [np.log2(periods), cmndf_values, costs], atol=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_path_search_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    log_lags, costs = rng.uniform(5, 6, (5, 4)), rng.uniform(0, 1, (5, 5))

    def compute_cost(path):
        voiced = np.array(path) < 4
        jumps = np.abs(np.diff(log_lags[range(5), np.minimum(path, 3)]))[voiced[1:] & voiced[:-1]]
        return costs[range(5), path].sum() + 0.4 * jumps.sum() + 0.2 * np.diff(voiced).sum()

    search = ViterbiDecoder(hop=0.01, smoothing=1)
    costs[0, :4] += 10  # the first frame is unvoiced, so nothing before it matters
    best = min(product(range(5), repeat=5), key=compute_cost)
    search.extend(Candidates(log_lags, costs[:, :4], costs[:, :4]), costs[:, 4])
    expected = [2 ** log_lags[i, k] if k < 4 else np.nan for i, k in enumerate(best)]
    np.testing.assert_allclose(search.finalise(last=True)[0], expected)


@given(st.lists(st.integers(0, 30000), max_size=25), st.sampled_from([8000, 16000, 22050]))
def test_track_is_invariant_to_chunking(split_indices, sr):
    y, _ = synthesise_utterance(sr=sr)
    tracker = PitchTracker(sr=sr)
    outputs = [tracker.push(chunk) for chunk in np.split(y, sorted(split_indices))]
    streamed = np.hstack([*outputs, tracker.push(y[:0], last=True)])
    np.testing.assert_array_equal(streamed, voxlib.yin(y, sr=sr, causal=True))


@pytest.mark.parametrize("n_chunks", [1, 7, 300])
def test_streamed_prosody_equals_causal_prosody(n_chunks):
    y, stream = synthesise_utterance()[0], ProsodyStream(sr=16000)
    rows = [*map(stream.push, np.array_split(y, n_chunks)), stream.push(y[:0], last=True)]
    expected = voxlib.prosodic_features(y, sr=16000, causal=True)
    np.testing.assert_array_equal(np.concatenate(rows), expected)


def test_stream_latency_is_at_most_100_ms(make_tone):
    tracker = PitchTracker(sr=16000)
    for k, chunk in enumerate(np.split(make_tone(200), 100)):
        times = tracker.push(chunk).times
        assert k < 12 or (k + 1) * 0.01 - times[0] <= 0.1 + 1e-9


def test_voicing_is_invariant_to_gain_and_recovers_after_noise_burst():
    y, _ = synthesise_utterance()
    np.testing.assert_allclose(voxlib.yin(y / 1024, sr=16000).f0, voxlib.yin(y, sr=16000).f0)
    repeated = np.tile(y, 40)
    repeated[:800] = np.random.default_rng(0).normal(0, 1, 800)
    assert np.isfinite(voxlib.yin(repeated, sr=16000).f0[-1000:]).mean() > 0.6


def test_invalid_arguments_raise_with_hint(make_tone):
    with pytest.raises(voxlib.InputError, match=r"at least 0\.04 s"):
        voxlib.yin(make_tone(200), sr=16000, frame_length=0.02, fmin=50)
    with pytest.raises(voxlib.InputError, match="in seconds"):
        voxlib.yin(make_tone(200), sr=16000, frame_length=640, hop=160)
    for invalid_signal, message in (
        (np.zeros((9, 2)), "one channel"),
        (np.zeros(9, int), "floats"),
        ([np.nan], "NaN"),
    ):
        with pytest.raises(voxlib.InputError, match=message):
            voxlib.yin(invalid_signal, sr=16000)


def test_features_do_not_import_pytorch():
    calls = "voxlib.prosodic_features(y, sr=8000), voxlib.mfcc(y, sr=8000), voxlib.load_corpus"
    code = (
        f"import sys, numpy, voxlib; y = numpy.ones(800); {calls}; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_more_errors_than_praat_against_laryngograph():
    paths = sorted(get_data_directory().glob("ptdb-tug/mic_*.wav"))
    if not paths:
        pytest.skip(f"ptdb-tug is not under {get_data_directory()}")
    voxlib_errors = praat_errors = 0
    for path in paths:
        y, sr = voxlib.load_audio(path)
        expected = np.loadtxt(path.with_name(f"ref{path.stem[3:]}.f0"))[:, 0]
        times = 0.02 + 0.01 * np.arange(len(expected))
        voxlib_errors += find_gross_errors(
            get_nearest_f0(*voxlib.yin(y, sr=sr)[:2], times), expected
        ).sum()
        praat_errors += find_gross_errors(
            get_nearest_f0(*call_peer("praat.track_pitch", y, sr, 60, 600), times), expected
        ).sum()
    assert voxlib_errors <= praat_errors


def test_matches_praat_on_real_angry_speech(get_real_corpus):
    disagreements = []
    for path in get_real_corpus("emodb").query("emotion == 'anger'")["path"][::4]:
        y, sr = voxlib.load_audio(path)
        times, expected = call_peer("praat.track_pitch", y, sr, 60, 600)
        disagreements += list(
            find_gross_errors(get_nearest_f0(*voxlib.yin(y, sr=sr)[:2], times), expected)
        )
    assert np.mean(disagreements) < 0.08
