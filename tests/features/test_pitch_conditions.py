"""Pitch and prosody under hum, DC offset, reverberation and filtering, and on hum-like tones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import voxlib
from tools.peers import call_peer
from voxlib.audio.synthesis import STYLES, Voice, synthesise_speech
from voxlib.features.pitch import PitchTracker
from voxlib.features.pitch.prefilter import FundamentalFilter

SR = 16000
SENTENCE = synthesise_speech(
    "asie ou", Voice(140), STYLES["anger"], sr=SR, rng=np.random.default_rng(1)
)[0]
parametrize_causal = pytest.mark.parametrize("causal", [False, True])


def make_tone(hz, seconds, harmonics=1, vibrato=0.0):
    t = np.arange(round(seconds * SR)) / SR
    phase = 2 * np.pi * np.cumsum(hz * (1 + vibrato * np.sin(2 * np.pi * 5.5 * t))) / SR
    return sum(np.sin(k * phase + k**2) / k for k in range(1, harmonics + 1))


def make_silence(seconds):
    return np.zeros(round(seconds * SR))


def add_hum(y, hz, amplitude, harmonics=1):
    return y + amplitude * make_tone(hz, len(y) / SR, harmonics)


def track_pitch(y, **settings):
    return np.nan_to_num(voxlib.yin(y, sr=SR, **settings).f0)


def find_gross_errors(estimated, expected):
    return np.abs(estimated - expected) > 0.2 * expected


def add_reverberation(y):
    response = np.random.default_rng(0).normal(size=SR // 2) * np.logspace(0, -3, SR // 2)
    response[0] = np.linalg.norm(response)
    return signal.fftconvolve(y, response / response[0])[: len(y)]


@parametrize_causal
@pytest.mark.parametrize(("hz", "harmonics"), [(120, 1), (50, 5), (60.1, 5), (300, 1), (137, 3)])
def test_stationary_hum_is_unvoiced_throughout_long_silence(hz, harmonics, causal):
    y = add_hum(np.concatenate([0.3 * make_tone(200, 1), make_silence(20)]), hz, 0.003, harmonics)
    assert np.count_nonzero(track_pitch(y, causal=causal)) == pytest.approx(100, abs=3)


@pytest.mark.parametrize("hz", [50, 60, 100, 120, 150, 180, 240, 99.8])
@pytest.mark.parametrize("leading_seconds", [0.3, 12])
def test_hum_at_20_db_snr_changes_few_frames(hz, leading_seconds):
    y = np.concatenate([make_silence(leading_seconds), SENTENCE, make_silence(1), SENTENCE])
    noisy = add_hum(y, hz, 0.12 * SENTENCE.std(), harmonics=5)
    assert find_gross_errors(track_pitch(noisy), track_pitch(y)).sum() <= 0.12 * np.count_nonzero(
        track_pitch(y)
    )


@pytest.mark.parametrize("padding_seconds", [0, 0.5])
@pytest.mark.parametrize(("hz", "harmonics"), [(120, 1), (100, 5), (60, 5), (50, 5), (180, 1)])
def test_causal_tracker_ignores_leading_low_level_hum(hz, harmonics, padding_seconds):
    y = np.concatenate([make_silence(8), SENTENCE])
    clean, noisy = (
        track_pitch(np.concatenate([make_silence(padding_seconds), z]), causal=True)
        for z in (y, add_hum(y, hz, 0.001, harmonics))
    )
    assert find_gross_errors(noisy, clean).sum() <= 5  # too few for a sequence


def test_low_level_hum_does_not_change_emotion_probabilities(root):
    model = voxlib.load_model(root / "tests/systems/format_1/emotion.npz")
    y = np.concatenate([make_silence(8), SENTENCE])
    clean, noisy = (model.over_time(z, sr=SR).mean() for z in (y, add_hum(y, 120, 0.001)))
    np.testing.assert_allclose(noisy, clean, atol=0.05)


@parametrize_causal
@pytest.mark.parametrize(("hz", "vibrato"), [(100, 0), (120, 0), (200, 0), (220, 0.03)])
def test_sustained_tone_stays_voiced(hz, vibrato, causal):
    y = np.concatenate([make_silence(0.5), 0.1 * make_tone(hz, 12, 6, vibrato)])
    assert not find_gross_errors(track_pitch(add_hum(y, 50, 0.001), causal=causal)[55:], hz).any()


@parametrize_causal
@pytest.mark.parametrize(("hz", "vibrato"), [(110, 0), (220, 0), (440, 0), (120, 0.03)])
def test_low_level_tone_after_loud_tone_stays_voiced(hz, vibrato, causal):
    y = np.concatenate([0.3 * make_tone(170, 1, 6), 0.02 * make_tone(hz, 6, 6, vibrato)])
    assert not find_gross_errors(track_pitch(y, causal=causal)[130:], hz).any()


@pytest.mark.parametrize("hz", [85, 110, 200, 300])
def test_low_level_tone_away_from_mains_frequencies_is_voiced(hz):
    assert not find_gross_errors(track_pitch(1e-4 * make_tone(hz, 2, 3)), hz).any()


def test_low_level_tone_is_voiced_again_after_noise_burst():
    y = np.concatenate([np.random.default_rng(0).normal(0, 1, 800), 0.006 * make_tone(220, 15)])
    assert not find_gross_errors(track_pitch(y)[-200:], 220).any()


@given(st.floats(-0.5, 0.5), st.floats(-60, 10), st.booleans(), st.booleans())
def test_prosody_is_invariant_to_offset_and_gain_changes_only_energy(
    offset, gain_db, use_speech, causal
):
    y = np.pad(SENTENCE, 2000) if use_speech else 0.02 * np.sin(np.arange(SR) / 9)
    expected = voxlib.prosodic_features(y, sr=SR, causal=causal)
    shifted = voxlib.prosodic_features(y + offset, sr=SR, causal=causal)
    scaled = voxlib.prosodic_features(y * 10 ** (gain_db / 20), sr=SR, causal=causal)
    voiced = np.isfinite(expected[:, 0])
    np.testing.assert_allclose(shifted, expected, atol=0.01)
    np.testing.assert_allclose(shifted[:, 2], expected[:, 2], atol=2.5 / 640)
    np.testing.assert_allclose(scaled[:, 0], expected[:, 0], atol=0.01)
    np.testing.assert_allclose(scaled[voiced] - [0, gain_db, 0, 0], expected[voiced], atol=0.01)


def test_fundamental_filter_matches_scipy_butterworth():
    def apply_butterworth(x, hz, kind):
        return signal.lfilter(*signal.butter(2, hz, kind, fs=8000), x)

    x = np.random.default_rng(0).normal(size=900).astype("f4")
    envelope = apply_butterworth(np.abs(apply_butterworth(x, 300, "high")), 300, "low")
    expected = apply_butterworth(x + 1.5 * envelope, 75, "high")
    stream, first, second = FundamentalFilter(60), x[:500].copy(), x[400:].copy()
    stream.apply(first, n_consumed=400)
    stream.apply(second, n_consumed=0)
    np.testing.assert_allclose(np.concatenate([first[:400], second]), expected, atol=1e-5)


@given(st.lists(st.integers(0, 7 * SR), max_size=12))
def test_track_is_invariant_to_chunking_under_hum_and_reverberation(split_indices):
    y = add_hum(add_reverberation(np.resize(np.pad(SENTENCE, (0, 6000)), 7 * SR)), 100, 0.003, 5)
    tracker = PitchTracker(sr=SR)
    outputs = [tracker.push(chunk) for chunk in np.split(y, sorted(split_indices))]
    streamed = np.hstack([*outputs, tracker.push(y[:0], last=True)])
    np.testing.assert_array_equal(streamed, voxlib.yin(y, sr=SR, causal=True))


def apply_telephone_band(y):
    return signal.sosfilt(signal.butter(4, (300, 3400), "bandpass", fs=SR, output="sos"), y)


def add_low_frequency_noise(y):
    noise = signal.lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=len(y)))
    return y + noise * y.std() / noise.std() / 10 ** (5 / 20)


def add_loud_hum(y):
    return add_hum(y, 100, 0.12 * y.std(), harmonics=5)


@pytest.mark.parametrize(
    "degrade", [add_reverberation, apply_telephone_band, add_low_frequency_noise, add_loud_hum]
)
def test_degraded_real_speech_has_no_more_errors_than_with_praat(get_real_corpus, degrade):
    def track_pitch_with_praat(y):
        return call_peer("praat.track_pitch", y, SR, 60, 600)[1]

    clips = [
        voxlib.load_audio(path)[0].astype(float) for path in get_real_corpus("emodb")["path"][::20]
    ]
    voxlib_errors, praat_errors = (
        sum(find_gross_errors(track(degrade(y)), track(y)).sum() for y in clips)
        for track in (track_pitch, track_pitch_with_praat)
    )
    assert voxlib_errors <= praat_errors
