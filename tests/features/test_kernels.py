"""Each kernel equals the NumPy expression in its docstring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import argrelmin

from voxlib.features import kernels
from voxlib.features.pitch import prefilter, voicing, yin

X = np.random.default_rng(0).normal(0.5, 1, 300).astype("f4")
STARTS = np.array([0, 7, 100])


def test_apply_polyphase_filter():
    taps = X[:24].reshape(3, 8)
    positions = [divmod(2 + i * 7, 3) for i in range(50)]
    expected = [X[start : start + 8] @ taps[phase] for start, phase in positions]
    assert_allclose(prefilter.apply_polyphase_filter(X, taps, 2, 7, 50), expected, atol=1e-5)


@pytest.mark.parametrize(("hop", "weights"), [(10, [1, 2, 2, 1]), (16, [1, 2, 3, 2, 1]), (40, [1])])
def test_compute_difference_function(hop, weights):
    weights = np.kron(weights, np.arange(40 // len(weights)) % 2 == 0)
    expected = [
        [weights @ (X[i : i + 40] - X[i + lag : i + lag + 40]) ** 2 for lag in range(16)]
        for i in (0, hop, 2 * hop)
    ]
    assert_allclose(yin.compute_difference_function(X, 3, 40, hop, 16), expected, rtol=1e-4)


@pytest.mark.parametrize("n_frames", [1, 4, 6])
def test_cmndf_is_equation_8(n_frames):
    difference = X.reshape(n_frames, -1) ** 2
    difference[:, 0] = 0
    cmndf, cumulative_sum = yin.compute_cumulative_mean_normalised_difference(difference)
    expected = [
        [1, *(d[lag] / d[1 : lag + 1].mean() for lag in range(1, len(d)))] for d in difference
    ]
    assert_allclose(cmndf, expected, rtol=1e-5)
    assert_allclose(cumulative_sum, difference.cumsum(axis=1), rtol=1e-5)


def test_cmndf_of_silence_is_one():
    cmndf, _ = yin.compute_cumulative_mean_normalised_difference(np.zeros((2, 8), "f4"))
    assert (cmndf == 1).all()


def test_select_troughs():
    difference, cmndf = X.reshape(3, 100), X[::-1].reshape(3, 100).copy()
    expected = [
        (frame, lag)
        for frame, lag in zip(*argrelmin(difference, axis=1), strict=True)
        if 13 <= lag <= 90 and cmndf[frame, lag] < 1
    ]
    assert [*zip(*yin.select_troughs(difference, cmndf, 13.3, 90), strict=True)] == expected


def test_interpolate_parabolas_finds_the_vertex():
    difference = ((np.arange(8) - 4.25) ** 2 + 3).astype("f4")[None]
    cumulative_sum, frames, lags = np.full((1, 8), 40, "f4"), np.array([0]), np.array([4])
    periods, aperiodicity = yin.interpolate_parabolas(difference, cumulative_sum, frames, lags)
    assert_allclose([periods, aperiodicity], [[4.25], [3 / (40 / 4)]])


def test_rank_troughs_prefers_short_periods_within_the_range():
    frames, periods = np.array([0, 0, 0, 0, 2]), np.array([15.0, 32, 64, 128, 16])
    aperiodicity = np.array([0, 0.11, 0.1, 0.01, 0.5])
    log_periods, _, costs = yin.rank_troughs(frames, periods, aperiodicity, 16.0, 3, 2)
    assert_allclose(log_periods, [[7, 5], [0, 0], [4, 0]])
    assert_allclose(costs, [[0.055, 0.125], [yin.EMPTY_COST] * 2, [0.5, yin.EMPTY_COST]])


def test_compute_levels():
    expected = [10 * np.log10(X[i : i + 25].var()) for i in (0, 10, 20)]
    assert_allclose(voicing.compute_levels(X, 3, 10, 25), expected, atol=1e-4)
    assert voicing.compute_levels(np.ones(25, "f4"), 1, 10, 25)[0] == pytest.approx(-200)


def test_compute_min_difference():
    def compute_difference(i, lag):
        a, b = X[i : i + 60 - lag], X[i + lag : i + 60]
        return np.sum((a - b) ** 2) / np.sum(a**2 + b**2)

    expected = [min(1, compute_difference(i, 7), compute_difference(i, 11)) for i in (0, 10, 20)]
    assert_allclose(voicing.compute_min_difference(X, 3, 10, 60, (7, 11)), expected, rtol=1e-5)


def test_extract_centred_frames():
    frames, weights = X[STARTS[:, None] + np.arange(20)], (np.arange(20) / 190).astype("f4")
    expected = frames - (frames @ weights)[:, None]
    assert_allclose(kernels.extract_centred_frames(X, STARTS, weights), expected, atol=1e-5)


def test_extract_windowed_frames():
    window = np.hamming(20).astype("f4")
    expected = [np.pad(X[start : start + 20] * window, (0, 12)) for start in STARTS]
    assert_allclose(kernels.extract_windowed_frames(X, STARTS, window, 32), expected)


def test_sum_band_powers():
    spectra = X.view("c8").reshape(30, 5)
    bands = np.array([[0, 1, 0, 2, 0], [3, 0, 0, 0, 1], [0, 0, 0, 0, 0]], "f4")
    expected = abs(spectra) ** 2 @ bands.T
    assert_allclose(kernels.sum_band_powers(spectra.view("f4"), bands), expected, rtol=1e-5)


def test_compute_power_and_zcr():
    frames = X[STARTS[:, None] + np.arange(45)]
    expected = [np.mean(frames**2, axis=1), np.count_nonzero(np.diff(frames < 0), axis=1) / 45]
    assert_allclose(kernels.compute_power_and_zcr(frames).T, expected, rtol=1e-5)


def test_fill_deltas():
    def compute_delta(x):
        x = np.pad(x, ((2, 2), (0, 0)), "edge")
        return (x[3:-1] - x[1:-3] + 2 * (x[4:] - x[:-4])) / 10

    features = X.reshape(50, 6).copy()
    static = features[:, :2].copy()
    kernels.fill_deltas(features, 2)
    expected = np.hstack([static, compute_delta(static), compute_delta(compute_delta(static))])
    assert_allclose(features, expected, atol=1e-6)
