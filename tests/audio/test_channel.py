import numpy as np
import pytest
from scipy import signal

import voxlib
from voxlib.audio.channel import apply_gsm_codec, random_microphone, transmit


@pytest.mark.parametrize("gain", [1, 3])
def test_gsm_is_lossy_but_preserves_waveform_above_full_scale(make_tone, gain):
    y, sr = apply_gsm_codec(gain * make_tone(200), sr=16000)
    assert 0.95 < np.corrcoef(y, make_tone(200, sr))[0, 1] < 0.99999


def test_unknown_codec_raises_with_suggestion(make_tone):
    with pytest.raises(voxlib.InputError, match="Did you mean 'gsm'"):
        transmit(make_tone(200), sr=16000, codec="gms")


def test_random_microphone_matches_documented_gain_and_snr():
    y = np.random.default_rng(0).normal(0, 0.05, 160000).astype("f4")
    responses = []
    for seed in range(8):
        output = random_microphone(y, sr=16000, seed=seed)
        response = np.abs(signal.csd(y, output)[1]) / signal.welch(y)[1]
        responses.append(20 * np.log10(response[1:-1]))
        noise_power = np.sum(signal.welch(output)[1] * (1 - signal.coherence(y, output)[1]))
        assert 10 * np.log10(signal.welch(output)[1].sum() / noise_power) == pytest.approx(
            20, abs=1
        )
    assert all(5 < np.ptp(response) < 12.5 for response in responses)
    assert np.abs(responses).max() < 16.5 and np.std(np.mean(responses, axis=1)) > 2
