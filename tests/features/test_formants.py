import numpy as np
import pytest
from scipy import signal

import voxlib
from voxlib.errors import InputError
from voxlib.features.formants import formants


def synthesise_vowel(resonances, pitch, sr):
    """A 1 s pulse train with a tilt of -6 dB per octave, through resonances 80 Hz wide."""
    poles = np.exp((-80 + 2j * np.array(resonances)) * np.pi / 8000)
    pulses = np.arange(8000) % (8000 // pitch) == 0
    y = signal.lfilter([1], np.poly([*poles, *poles.conj(), 0.97]).real, pulses - pulses.mean())
    return signal.resample_poly(y / np.abs(y).max(), sr, 8000)


@pytest.mark.parametrize("sr", [8000, 22050])
@pytest.mark.parametrize("pitch", [100, 160])
@pytest.mark.parametrize("resonances", [(730, 1150, 2450, 3400), (400, 2000, 2700, 3500)])
def test_known_resonances_are_found_at_any_pitch_and_rate(resonances, pitch, sr):
    actual = np.median(formants(synthesise_vowel(resonances, pitch, sr), sr=sr), axis=0)
    assert actual == pytest.approx(resonances[:3], abs=pitch / 3)


@pytest.mark.parametrize("length", [0, 550, 551, 771, 772, 5000])
def test_frame_count_matches_mfcc(length):
    y = np.random.default_rng(0).normal(size=length)
    assert formants(y, sr=22050).shape == (len(voxlib.mfcc(y, sr=22050)), 3)


def test_silence_has_no_formants():
    assert np.isnan(formants(np.zeros(800), sr=8000)).all()


def test_stereo_input_raises():
    with pytest.raises(InputError, match="one channel"):
        formants(np.zeros((800, 2)), sr=8000)
