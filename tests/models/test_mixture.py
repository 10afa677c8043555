import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.mixture import GaussianMixture as Reference

import voxlib
from voxlib import GaussianMixture
from voxlib.models import mixture
from voxlib.models.ubm import SpeakerScorer


def make_blobs(seed, n=600, n_features=3):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 4, (4, n_features))[rng.integers(4, size=n)] + rng.normal(
        size=(n, n_features)
    )


@pytest.mark.filterwarnings("ignore:Best performing")
def test_steps_and_scores_match_scikit_learn():
    x = make_blobs(0)
    model = GaussianMixture(4, n_iter=0).fit(x)
    initial = {
        "weights_init": model.weights,
        "means_init": model.means,
        "precisions_init": 1 / model.variances,
    }
    reference = Reference(4, covariance_type="diag", max_iter=5, tol=0, reg_covar=0, **initial).fit(
        x
    )
    for _ in range(5):
        model.step(x)
    np.testing.assert_allclose(model.means, reference.means_, atol=1e-8)
    np.testing.assert_allclose(model.variances, reference.covariances_, atol=1e-8)
    np.testing.assert_allclose(model.score_samples(x), reference.score_samples(x), atol=1e-8)


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 4))
def test_likelihood_never_decreases(seed, n_components, n_features):
    model = GaussianMixture(n_components, n_iter=8, seed=seed).fit(
        make_blobs(seed, 80, n_features).round()
    )
    assert np.diff(model.history).min() > -1e-9
    assert model.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_degenerate_and_offset_features(dtype):
    half_zero = np.concatenate([np.zeros(500), np.random.default_rng(0).normal(5, 1, 500)])
    model = GaussianMixture(4).fit(np.column_stack([half_zero, np.full(1000, 3)]).astype(dtype))
    assert (
        np.isfinite(model.means).all() and model.variances[:, 0].min() >= 0.999e-3 * half_zero.var()
    )
    offset = np.tile([9999.9, 10000.1], 500)[:, None].astype(dtype)
    assert GaussianMixture(1).fit(offset).variances[0, 0] == pytest.approx(0.01, rel=0.01)


def test_e_step_is_independent_of_chunk_size_and_bounds_memory(monkeypatch):
    x = make_blobs(0, 200_000)
    model = GaussianMixture(256, n_iter=0).fit(x)
    tracemalloc.start()
    first = np.hstack(model.e_step(x)[0])
    assert tracemalloc.get_traced_memory()[1] < 200_000 * 256 * 8 / 20
    tracemalloc.stop()
    monkeypatch.setattr(mixture, "CHUNK_ELEMENTS", 77_777)
    np.testing.assert_allclose(np.hstack(model.e_step(x)[0]), first, rtol=1e-9, atol=1e-9)


def test_map_adaptation_and_llr_in_closed_form():
    ubm = GaussianMixture(1).fit([[-1.0], [1.0]])
    speaker = ubm.adapt(np.full((16, 1), 2.0), relevance=16)
    assert (speaker.means[0, 0], ubm.means[0, 0]) == pytest.approx((1, 0))
    assert speaker.score_samples([[0.3]])[0] == pytest.approx(stats.norm.logpdf(0.3, 1))
    scorer = SpeakerScorer(ubm, [speaker])
    assert [scorer.score(np.full((9, 1), v))[0] for v in (1, -1)] == pytest.approx([0.5, -1.5])


@pytest.mark.parametrize(("top", "tolerance"), [(64, 1e-5), (10, 5e-3)])
def test_top_c_scoring_approximates_the_full_llr(top, tolerance):
    x = make_blobs(0, 5000, 12)
    ubm = GaussianMixture(32).fit(x)
    speakers = [ubm.adapt(x[:300] + shift) for shift in (0, 0.3, -0.5)]
    full = [np.mean(s.score_samples(x[-500:]) - ubm.score_samples(x[-500:])) for s in speakers]
    np.testing.assert_allclose(
        SpeakerScorer(ubm, speakers, top).score(x[-500:]), full, atol=tolerance
    )


def test_invalid_frames_raise():
    for x, message in (
        (np.ones((3, 2)), "fewer components"),
        ([[np.nan]] * 9, "NaN"),
        (np.ones(9), "frames, features"),
    ):
        with pytest.raises(voxlib.InputError, match=message):
            GaussianMixture(4).fit(x)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("weights", [5, 5], "sum to 10"),
        ("weights", [2, -1], "non-negative"),
        ("weights", [np.nan, 1], "weights must be"),
        ("weights", [1], r"weights must have shape \(2,\)"),
        ("means", [0, 1], r"means\[:, None\]"),
        ("means", [[0], [np.nan]], "means must be finite, not nan"),
        ("variances", [[1]], r"\(2, 1\) and \(1, 1\)"),
        ("variances", [[1], [0]], "above 0, not 0"),
        ("variances", [[1], [np.inf]], "above 0, not inf"),
    ],
)
def test_invalid_parameters_raise(name, value, message):
    valid = {"weights": [0.5, 0.5], "means": [[0], [1]], "variances": [[1], [1]]}
    with pytest.raises(voxlib.InputError, match=message):
        GaussianMixture.from_parameters(**valid | {name: value})


def test_top_c_scoring_accepts_any_speaker_model_with_the_variances_of_the_ubm():
    ubm = GaussianMixture.from_parameters([1], [[0]], [[1]])
    shifted = GaussianMixture.from_parameters([1], [[1]], [[1]])
    assert SpeakerScorer(ubm, [shifted]).score([[1.0]]) == pytest.approx([0.5])
    with pytest.raises(voxlib.InputError, match=r"speakers\[1\] has other variances"):
        SpeakerScorer(ubm, [shifted, GaussianMixture.from_parameters([1], [[1]], [[2]])])
    with pytest.raises(voxlib.InputError, match="number of speakers"):
        SpeakerScorer(ubm, [])
