"""Each kernel against the NumPy expression in its docstring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from voxlib.models import kernels


@pytest.fixture(params=["f4", "f8"])
def x(request):
    """Most of its softmax is negligible, and its number of columns is not a multiple of 8."""
    return np.random.default_rng(0).normal(0, 30, (13, 37)).astype(request.param)


def test_log_sum_exp_leaves_the_unnormalised_softmax(x):
    expected = np.exp(np.maximum(x - x.max(axis=0), kernels.MIN_EXPONENT))
    kernels.log_sum_exp(x)
    assert_allclose(x, expected, rtol=1e-6)


def test_log_sum_exp(x):
    assert_allclose(kernels.log_sum_exp(x * 100), special.logsumexp(x * 100, axis=0), rtol=1e-6)


def test_build_design_matrix(x):
    centre, inverse = x.mean(axis=0, dtype=float), 1 / x.std(axis=0)
    z = (x - centre) * inverse
    expected = np.column_stack([z**2, z, np.ones(len(x))])
    assert_allclose(kernels.build_design_matrix(x, centre, inverse), expected, rtol=1e-5)


def test_sparse_softmax_and_its_product(x):
    rows, log_totals = kernels.sparse_softmax(x)
    dense = sparse.csr_array(tuple(rows), x.shape).toarray()
    assert len(rows.data) < x.size / 2
    assert_allclose(dense, special.softmax(x, axis=0), atol=1e-5)
    assert_allclose(log_totals, special.logsumexp(x, axis=0), rtol=1e-5)
    total = np.ones((len(x), len(x)))
    kernels.add_sparse_product(total, rows, x.T.copy())
    assert_allclose(total, 1 + dense @ x.T, atol=1e-3)


@pytest.mark.parametrize("n", [1, 127, 128, 129, 1000])
def test_sample_indices(n):
    rng = np.random.default_rng(n)
    weights, uniform = rng.integers(4, size=n).astype(float), np.r_[0, rng.uniform(size=500), 1]
    expected = weights.cumsum().searchsorted(uniform * weights.sum())
    assert_array_equal(kernels.sample_indices(weights, uniform), expected)


def test_select_top_rows(x):
    rows, values = kernels.select_top_rows(x, 4)
    assert_array_equal(rows, np.argsort(-x, axis=0)[:4])
    assert_array_equal(values, np.take_along_axis(x, rows, axis=0) - x.max(axis=0))


def test_add_indexed_products():
    rng = np.random.default_rng(0)
    base, x, matrices = (rng.normal(size=s).astype("f4") for s in [(3, 9), (9, 5), (6, 5, 11)])
    indices = rng.integers(6, size=(3, 9))
    expected = base[:, :, None] + np.einsum("ij,kijs->kis", x, matrices[indices])
    assert_allclose(kernels.add_indexed_products(base, x, matrices, indices), expected, atol=1e-5)


def test_gather_frames_and_sum_by_frame(x):
    index = np.random.default_rng(0).integers(30, size=(4, 20))
    assert_array_equal(kernels.gather_frames(x, index), x.T[index])
    expected = [np.bincount(index.ravel(), weights.ravel(), 37) for weights in x[:, index]]
    assert_allclose(kernels.sum_by_frame(x[:, index], index, 37), expected, atol=1e-3)


def test_subtract_maximum(x):
    x = x[:, :36].reshape(13, 9, 4)
    relative, maxima = kernels.subtract_maximum(x, -20)
    assert_array_equal(maxima, x.max(axis=2))
    assert_array_equal(relative, np.maximum(np.moveaxis(x, 2, 0) - maxima, -20))
