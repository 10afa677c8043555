import subprocess
import sys
import tracemalloc
from importlib.metadata import distribution

import librosa
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import voxlib
from tools.references import get_reference
from voxlib.audio.channel import apply_gsm_codec
from voxlib.features.cepstra import mel_filters
from voxlib.features.stretches import require_speech, speech_stretches
from voxlib.features.vad.detector import VoiceActivityDetector
from voxlib.features.vad.energy import detect_speech, frame_level
from voxlib.features.vad.silero import BLOCK_SIZE, CONTEXT_SIZE, Silero

SR = 16000


@pytest.fixture(scope="module")
def speech(small_corpus):
    return voxlib.load_audio(small_corpus["path"][0])[0]


def test_silero_probabilities_match_published_onnx_model(speech):
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx").read_bytes()
    y = speech[: len(speech) // BLOCK_SIZE * BLOCK_SIZE]
    expected = get_reference("onnx_models.run_silero", model, y)
    blocks, network = (
        sliding_window_view(np.pad(y, (CONTEXT_SIZE, 0)), CONTEXT_SIZE + BLOCK_SIZE),
        Silero(),
    )
    actual = np.concatenate([network.push(part) for part in np.split(blocks[::BLOCK_SIZE], [7])])
    assert actual == pytest.approx(expected, abs=1e-4) and np.ptp(actual) > 0.5


def test_non_speech_is_rejected(non_speech):
    with pytest.raises(voxlib.InputError, match="holds no speech"):
        require_speech(non_speech, sr=SR)


def test_speech_is_detected_between_louder_sounds(speech, non_speech):
    pause = np.zeros(SR // 2)
    y = np.concatenate([non_speech, speech, pause, non_speech])
    segments = speech_stretches(y, sr=SR) - len(non_speech) / SR
    assert segments.min() > -0.1 and segments.max() < len(speech) / SR + 0.8
    assert np.diff(segments).sum() > 0.5 * np.diff(speech_stretches(speech, sr=SR)).sum()


@settings(max_examples=12)
@given(st.floats(-5, 4), st.floats(-3, 3), st.integers(200, 9000), st.sampled_from([8000, 44100]))
def test_decisions_are_invariant_to_gain_offset_and_chunk_size(
    speech, exponent, offset, chunk_size, sr
):
    y = soxr.resample(speech.astype(float), SR, sr)
    expected = VoiceActivityDetector(sr=sr).push(y, last=True).is_speech
    transformed, detector = (y + offset) * 10**exponent, VoiceActivityDetector(sr=sr)
    parts = [detector.push(transformed[i : i + chunk_size]) for i in range(0, len(y), chunk_size)]
    parts.append(detector.push(y[:0], last=True))
    assert expected.any() and (np.concatenate([p.is_speech for p in parts]) == expected).all()


@pytest.mark.parametrize("sample_count", [0, 1, 400, 900])
def test_very_short_input_has_no_speech_segments(speech, sample_count):
    assert speech_stretches(speech[4000 : 4000 + sample_count], sr=SR).shape == (0, 2)


def test_memory_does_not_grow_with_the_recording(speech):
    peaks = []
    for seconds in (1, 20, 80):
        y = np.resize(speech, seconds * SR)
        tracemalloc.start()
        speech_stretches(y, sr=SR)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_detection_does_not_import_pytorch():
    code = (
        "import sys; from voxlib.features.stretches import speech_stretches; "
        "speech_stretches([0.0] * 9000, sr=8000); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "emotion"), [("cremad", "anger"), ("emodb", "sadness"), ("nemo", "fear")]
)
def test_recall_on_real_emotional_speech(get_real_corpus, name, emotion):
    recalls = []
    for path in (
        get_real_corpus(name).query("emotion == @emotion")["path"].sample(15, random_state=0)
    ):
        y, sr = voxlib.load_audio(path)
        level = frame_level(y, sr=sr)
        loud_times = np.flatnonzero(level > level.max() - 12) / 100
        recalls.append((np.searchsorted(speech_stretches(y, sr=sr).ravel(), loud_times) % 2).mean())
    assert min(recalls) > 0.3 and np.mean(recalls) > 0.9


@pytest.mark.parametrize("level", [0.3, 0.003])
@pytest.mark.parametrize("padding", [0, 1e-7])
def test_energy_detector_rejects_padded_noise(level, padding):
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.normal(0, padding, SR // 2), rng.normal(0, level, 5 * SR)])
    assert not detect_speech(y, sr=SR).any() and not detect_speech(y + 0.03, sr=SR).any()
    assert not detect_speech(apply_gsm_codec(y, sr=SR)[0], sr=8000).any()
    assert not detect_speech(np.tile(y[:SR], 4), sr=SR).any()


@pytest.mark.parametrize("padding_frames", [50, 30_000])
def test_zero_padding_does_not_change_energy_detector_decisions(speech, padding_frames):
    y = np.pad(speech, SR)
    y += np.random.default_rng(0).normal(0, speech.std() / 6, len(y))
    unpadded, padded = (
        detect_speech(y, sr=SR),
        detect_speech(np.pad(y, (160 * padding_frames, 0)), sr=SR),
    )
    assert not padded[: padding_frames + 95].any() and unpadded.sum() > 50
    assert (padded[padding_frames:] == unpadded).mean() > 0.99


def test_band_limited_mel_filters_match_librosa():
    options = {"n_mels": 36, "fmin": 330, "fmax": 3300}
    expected = librosa.filters.mel(sr=8000, n_fft=256, htk=True, norm=None, **options)
    assert mel_filters(8000, 256, **options) == pytest.approx(expected.T, abs=1e-5)
    with pytest.raises(voxlib.InputError, match="fmax <= 4000"):
        voxlib.mfcc(np.zeros(800), sr=8000, fmax=5000)
