import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from tools.campplus_reference import SOURCE_NAME, compute_kaldi_filter_banks, load_reference_network
from voxlib.features.filter_banks import log_filter_banks
from voxlib.features.speaker_network import network_file, speaker_vector
from voxlib.features.speaker_network.campplus import apply_norm_relu, sum_masked_taps


@pytest.fixture(scope="module")
def speech(small_corpus):
    return np.concatenate([voxlib.load_audio(path)[0] for path in small_corpus["path"][:5]])


def test_filter_banks_match_kaldi(speech):
    expected = compute_kaldi_filter_banks(speech)
    np.testing.assert_allclose(log_filter_banks(speech), expected, atol=0.01)


@pytest.mark.parametrize("seconds", [0.05, 0.31, 2.02, 6])
def test_embedding_matches_reference_implementation(campplus, speech, seconds):
    if not campplus.with_name(SOURCE_NAME).exists():
        pytest.skip(f"{SOURCE_NAME} is missing; see tools/campplus_for_tests.py")
    y = speech[2000:][: round(16000 * seconds)]
    banks = log_filter_banks((y - y.mean()) * (0.1 / y.std()))
    expected = load_reference_network(campplus)(banks)
    np.testing.assert_allclose(speaker_vector(y, sr=16000), expected, atol=1e-3)
    assert expected.min() < 0 < expected.max()


@given(st.integers(1, 9), st.integers(1, 2))
def test_kernels_match_numpy_expressions(frame_count, lag):
    rng = np.random.default_rng(frame_count)
    taps, masks = (rng.normal(size=shape).astype("f4") for shape in ((frame_count, 12), (3, 4)))
    scale, shift, segments = masks[0], masks[1], np.arange(frame_count) // 4
    np.testing.assert_allclose(
        apply_norm_relu(taps, scale, shift), np.maximum(taps[:, :4] * scale + shift, 0), atol=1e-5
    )
    previous, current, following = np.hsplit(np.pad(taps, ((lag, lag), (0, 0))), 3)
    expected = (previous[:frame_count] + current[lag:-lag] + following[2 * lag :]) * masks[segments]
    np.testing.assert_allclose(sum_masked_taps(taps, lag, masks, segments), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "does not exist"), (b"other", "not the CAM")]
)
def test_configured_weights_must_exist_and_match_checksum(tmp_path, monkeypatch, content, message):
    monkeypatch.setenv("VOXLIB_CAMPPLUS", str(path := tmp_path / "weights.pt"))
    if content:
        path.write_bytes(content)
    with pytest.raises(voxlib.InputError, match=message):
        network_file()
