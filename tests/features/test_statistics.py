"""Each named statistic is compared with a direct NumPy computation."""

import numpy as np
import pytest
from scipy import fft

import voxlib
from voxlib.features.cepstra import append_deltas, log_mel
from voxlib.features.statistics import (
    RECORDING_COLUMNS,
    extract_recording_features,
    statistic_names,
    utterance_statistics,
)


def test_each_of_the_400_statistics_matches_its_name():
    t = np.arange(24000) / 16000
    phase = 2 * np.pi * (120 * t + 30 * t**2)
    y = sum(np.sin(k * phase) / k for k in range(1, 9)) * (0.1 + 0.1 * t) * (t < 1)
    y += np.random.default_rng(0).normal(0, 0.01, len(t))
    actual = dict(zip(statistic_names(), utterance_statistics(y, sr=16000), strict=True))
    assert len(actual) == 400

    pitch = voxlib.yin(y, sr=16000)
    voiced, frames = np.isfinite(pitch.f0), np.arange(len(pitch.f0))
    mel = log_mel(y, sr=16000, n_mels=32)[1 : len(frames) + 1].astype(float)
    level = 10 * np.log10((10 ** (mel / 10)).sum(axis=1))
    cepstra = fft.dct(mel, norm="ortho")
    contours = {
        "pitch_{}_st": np.interp(frames, frames[voiced], 12 * np.log2(pitch.f0[voiced] / 100)),
        "log_aperiodicity_{}": np.log(pitch.aperiodicity + 0.01),
        "level_{}_db": level - level.mean(),
        **{f"cepstrum_{k:02}_{{}}_db": cepstra[:, k] for k in range(1, 17)},
    }
    expected = {}
    for name, x in contours.items():
        delta = append_deltas(x[:, None], 1)[:, 1]
        for template, values in [(name, x), (name.format("delta_{}") + "_per_frame", delta)]:
            expected[template.format("mean")] = values[voiced].mean()
            expected[template.format("sd")] = values[voiced].std()
            for p in (5, 25, 50, 75, 95):
                expected[template.format(f"p{p:02}")] = np.percentile(
                    values[voiced], p, method="nearest"
                )
        expected[name.format("unvoiced_mean")] = x[~voiced].mean()
        expected[name.format("unvoiced_sd")] = x[~voiced].std()
        expected[name.format("roughness")] = abs(np.diff(x, 2))[voiced[1:-1]].sum() / voiced.sum()
        for k, shape in enumerate(["tilt", "arch", "wave"], 1):
            expected[name.format(shape)] = fft.dct(x[voiced])[k] / 2 / voiced.sum()
    for k, band in enumerate((mel - level[:, None])[voiced].T, 1):
        expected |= {f"mel_{k:02}_mean_db": band.mean(), f"mel_{k:02}_sd_db": band.std()}
    expected |= {
        "voiced_share": voiced.mean(),
        "speech_share": 1,
        "voicing_onsets_per_frame": 1 / len(frames),
        "pitch_rising_share": 1,
        "speech_span_log_frames": np.log(len(frames)),
        "voiced_run_mean_frames": voiced.sum(),
    }
    assert actual.pop("pitch_rising_share") > 0.9
    assert actual == pytest.approx({name: expected[name] for name in actual}, abs=2e-3)


def test_pitch_columns_are_nan_without_voiced_frames():
    row = extract_recording_features(np.random.default_rng(0).normal(0, 0.1, 8000), sr=16000)[0]
    nan_columns = {
        name for name, value in zip(RECORDING_COLUMNS, row, strict=True) if np.isnan(value)
    }
    assert nan_columns == {name for name in RECORDING_COLUMNS if name.startswith("pitch")}
