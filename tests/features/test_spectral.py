import tracemalloc

import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.features.cepstra import append_deltas
from voxlib.features.cog import centre_of_gravity
from voxlib.features.encoder import compute_layer_statistics, encoder_folder
from voxlib.features.prosody import extract_speech_prosody
from voxlib.features.sequences import voiced_sequences
from voxlib.features.statistics import utterance_statistics
from voxlib.features.vad.energy import detect_speech

NOISE = np.random.default_rng(0).normal(0, 0.1, 16000 * 6).astype("f4")


def compute_power_spectra(y, size, n_fft, window):
    padded = np.pad(y, ((n_fft - size) // 2, (n_fft - size) // 2))
    options = {"n_fft": n_fft, "win_length": size, "hop_length": 160, "center": False}
    return np.abs(librosa.stft(padded, window=window, **options)) ** 2


def test_energy_zcr_and_slope_match_librosa():
    actual = voxlib.prosodic_features(NOISE, sr=16000)
    frames = librosa.util.frame(NOISE, frame_length=640, hop_length=160)
    frames = frames - np.average(frames, axis=0, weights=np.hanning(640))
    concatenated, no_overlap = frames.T.ravel(), {"hop_length": 640, "center": False}
    power = np.abs(librosa.stft(concatenated, n_fft=640, window="boxcar", **no_overlap)) ** 2
    frequencies = librosa.fft_frequencies(sr=16000, n_fft=640)
    rms = librosa.feature.rms(y=concatenated, frame_length=640, **no_overlap)[0]
    zcr = librosa.feature.zero_crossing_rate(concatenated, frame_length=640, **no_overlap)[0]
    np.testing.assert_allclose(actual[:, 1], 20 * np.log10(rms), atol=1e-3)
    np.testing.assert_allclose(actual[:, 2], zcr, atol=1e-6)
    np.testing.assert_allclose(
        actual[:, 3],
        10 * np.log10(power[frequencies < 1000].sum(0) / power[frequencies >= 2000].sum(0)),
        atol=1e-3,
    )


def test_mfcc_matches_librosa():
    power = compute_power_spectra(NOISE, 400, 512, np.hamming(400))
    mel = librosa.feature.melspectrogram(S=power, sr=16000, n_mels=26, htk=True, norm=None)
    static = librosa.feature.mfcc(S=librosa.power_to_db(mel, top_db=None), n_mfcc=16)[1:]
    delta = librosa.feature.delta(static, width=5, mode="nearest")
    expected = np.vstack([static, delta, librosa.feature.delta(delta, width=5, mode="nearest")]).T
    np.testing.assert_allclose(voxlib.mfcc(NOISE, sr=16000), expected, atol=1e-3)


def test_cog_matches_librosas_centroid_and_a_closed_form(make_tone):
    expected = librosa.feature.spectral_centroid(
        S=compute_power_spectra(NOISE, 400, 512, np.hamming(400))[:-1], freq=np.arange(256) * 31.25
    )
    np.testing.assert_allclose(
        centre_of_gravity(NOISE, sr=16000, bands=[(0, 8000)]), expected.T, rtol=1e-4
    )
    y = (
        make_tone(1000) + 2 * make_tone(2000) + make_tone(2700)
    )  # powers 1 and 4 have their centroid at 1800 Hz
    np.testing.assert_allclose(voxlib.cog_ratio(y, sr=16000)[:, 0], 2700 / 1800, rtol=0.005)
    with pytest.raises(voxlib.InputError, match="no higher than 4000"):
        voxlib.cog_ratio(y, sr=8000, high_band=(3000, 5000))


@given(
    st.integers(0, 3000),
    st.sampled_from([8000, 11025, 16000, 22050, 48000]),
    st.sampled_from([0, 1]),
)
def test_frame_counts_agree_and_values_are_finite_at_any_length(n_samples, sr, gain):
    y = gain * NOISE[:n_samples]
    prosody, pitch = voxlib.prosodic_features(y, sr=sr), voxlib.yin(y, sr=sr)
    cepstra, ratio = voxlib.mfcc(y, sr=sr), voxlib.cog_ratio(y, sr=sr)
    assert prosody.shape == (len(pitch.times), 4)
    assert cepstra.shape == (len(ratio), 45) == (len(detect_speech(y, sr=sr)), 45)
    assert len(prosody) == sum(int(i * sr / 100) + int(0.04 * sr) <= n_samples for i in range(99))
    assert all(np.isfinite(x).all() for x in (prosody[:, 1:], cepstra, ratio, pitch.aperiodicity))


def test_deltas_of_five_frames():
    assert append_deltas(np.arange(5.0)[:, None])[:, 1].tolist() == pytest.approx(
        [0.5, 0.8, 1, 0.8, 0.5]
    )


def test_sequences_never_cross_a_gap_or_a_clip():
    clips = [np.array([[1.0], [2], [3], [np.nan], [4]]), np.zeros((0, 1)), np.array([[5.0], [6]])]
    sequences = voiced_sequences(clips, 2)
    assert sequences.to_array()[..., 0].tolist() == [[1, 2], [2, 3], [5, 6]]
    assert sequences.clips.tolist() == [0, 0, 2]


@pytest.mark.parametrize("features", [utterance_statistics, extract_speech_prosody])
def test_features_are_gain_invariant(synthetic, features):
    y, sr = voxlib.load_audio(synthetic["path"][0])
    quiet, loud = features(y / 4, sr=sr), features(y, sr=sr)
    np.testing.assert_allclose(quiet, loud, atol=0.01)


@pytest.mark.parametrize(
    "y", [NOISE[:700], NOISE[:9000], np.sin(np.arange(9000) / 9), np.zeros(900)]
)
def test_statistics_are_finite_for_short_unvoiced_tonal_and_silent_clips(y):
    assert np.isfinite(utterance_statistics(y, sr=16000)).sum() == 400


@pytest.mark.parametrize(
    "features", [voxlib.prosodic_features, voxlib.yin, voxlib.mfcc, voxlib.cog_ratio]
)
def test_working_memory_does_not_grow_with_duration(features):
    peaks = []
    features(NOISE, sr=16000)  # compiles
    for y in (np.tile(NOISE, 10), np.tile(NOISE, 100)):
        tracemalloc.start()
        result = features(y, sr=16000)
        peaks.append(
            tracemalloc.get_traced_memory()[1]
            - np.sum([part.nbytes for part in (result if features is voxlib.yin else [result])])
        )
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_encoder_matches_the_transformers_forward_pass():
    if not (directory := encoder_folder()):
        pytest.skip("the encoder has not been downloaded")
    import torch
    import transformers

    y = np.tile(NOISE, 5) * (0.05 / NOISE.std())  # 30 s, the only length that forward() accepts
    mel = transformers.WhisperFeatureExtractor.from_pretrained(directory)(
        y, sampling_rate=16000, return_tensors="pt"
    )
    with torch.inference_mode():
        encoder = transformers.WhisperModel.from_pretrained(directory).encoder
        states = encoder(mel.input_features, output_hidden_states=True).hidden_states[6][0]
    expected = torch.cat([states.mean(dim=0), states.std(dim=0, correction=0)])
    np.testing.assert_allclose(
        compute_layer_statistics(y, sr=16000, directory=directory)[5], expected, atol=2e-3
    )


def test_encoder_in_bfloat16_is_close_to_float32():
    if not (directory := encoder_folder()):
        pytest.skip("the encoder has not been downloaded")
    noise, tone = NOISE[:8000], np.sin(np.arange(8000) / 9)
    noise_layers, tone_layers = (
        compute_layer_statistics(y, sr=16000, directory=directory) for y in (noise, tone)
    )
    approximate = compute_layer_statistics(
        noise, sr=16000, directory=directory, precision="bfloat16"
    )
    assert approximate.dtype == np.float32
    assert (
        0
        < np.linalg.norm(approximate - noise_layers)
        < 0.03 * np.linalg.norm(tone_layers - noise_layers)
    )
    with pytest.raises(voxlib.InputError, match="precision"):
        compute_layer_statistics(noise, sr=16000, directory=directory, precision="int8")
