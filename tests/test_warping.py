import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import voxlib
from voxlib.warping import normalise_speakers

values = st.lists(
    st.one_of(st.integers(-5, 5).map(float), st.just(np.nan)), min_size=1, max_size=40
)


def test_ties_share_their_mean_rank():
    expected = [-0.6745] * 4 + [0.1573, 0.4888, 0.8871, 1.5341]
    np.testing.assert_allclose(voxlib.warp([0, 0, 0, 0, 100, 110, 120, 130]), expected, atol=1e-4)


@given(values, st.floats(0.01, 0.99))
def test_equation_3_by_counting(x, beta):
    x = np.column_stack([x, np.arange(len(x))])
    n = np.maximum(np.isfinite(x).sum(axis=0), 1)
    above, equal = (x > x[:, None]).sum(axis=1), (x == x[:, None]).sum(axis=1)
    rank = np.where(np.isnan(x), np.nan, above + (equal + 1) / 2)
    np.testing.assert_allclose(
        voxlib.warp(x, beta), stats.norm.ppf((n + beta - rank) / n), atol=1e-12
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("normalise", [voxlib.warp, voxlib.zscore])
def test_empty_and_all_nan_columns(normalise):
    assert normalise(np.zeros((0, 3))).shape == (0, 3)
    np.testing.assert_array_equal(normalise([[np.nan, 2]]), [[np.nan, 0]])


@given(values, st.randoms())
def test_shuffling_commutes_and_only_order_matters(x, random):
    x, order = np.array(x), random.sample(range(len(x)), len(x))
    np.testing.assert_array_equal(voxlib.warp(x[order]), voxlib.warp(x)[order])
    np.testing.assert_array_equal(voxlib.warp(np.exp(x)), voxlib.warp(x))


def test_zscore_matches_scipy_and_maps_a_constant_to_zero():
    x = np.array([[1, 7], [np.nan, 7], [4, 7], [9, 7]])
    np.testing.assert_allclose(voxlib.zscore(x)[:, 0], stats.zscore(x[:, 0], nan_policy="omit"))
    assert voxlib.zscore(x)[:, 1].tolist() == [0] * 4


def test_each_speakers_voiced_frames_are_normalised_together():
    clips = [
        np.array([[1.0, 1], [np.nan, 99]]),
        np.array([[50.0, 5], [70, 7]]),
        np.array([[3.0, 3]]),
    ]
    result = np.concatenate(normalise_speakers(clips, "aba", voxlib.zscore))
    np.testing.assert_array_equal(result[:, 1], [-1, np.nan, -1, 1, 1])


def test_invalid_beta_and_normaliser_raise():
    with pytest.raises(voxlib.InputError, match="beta"):
        voxlib.warp([1, 2], beta=1)
    with pytest.raises(voxlib.InputError, match="speaker a"):
        normalise_speakers([np.ones((3, 2))], "a", lambda x: x[:, :1])


@pytest.mark.parametrize("speakers", ["ab", "abab"])
def test_speakers_must_have_one_id_for_each_clip(speakers):
    with pytest.raises(voxlib.InputError, match=rf"is 3, len\(speakers\) is {len(speakers)}"):
        normalise_speakers([np.ones((3, 2))] * 3, iter(speakers), voxlib.warp)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_speaker_id_raises(missing):
    with pytest.raises(voxlib.InputError, match="missing in 1 of 3 rows, first at index 1"):
        normalise_speakers([np.ones((3, 2))] * 3, ["a", missing, "a"], voxlib.warp)
