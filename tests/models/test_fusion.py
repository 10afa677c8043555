import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

from voxlib import InputError
from voxlib.models.fusion import LinearFusion
from voxlib.models.supervectors import Whitener, normalise_scores


@pytest.mark.parametrize("prior", [0.5, 0.1])
def test_fusion_recovers_the_true_llr_for_any_prior_and_class_sizes(prior):
    target = np.arange(120_000) < 20_000
    scores = np.random.default_rng(0).normal(target[:, None] * [2, 1], 1)
    fusion = LinearFusion.fit(scores, target, prior)
    np.testing.assert_allclose([*fusion.weights, fusion.offset], [2, 1, -2.5], atol=0.06)


def test_separable_trials_give_a_bounded_llr():
    scores = np.array([[1.0]] * 8 + [[-1.0]] * 8)
    assert LinearFusion.fit(scores, scores[:, 0] > 0).apply([[1]])[0] == pytest.approx(
        np.log(9), abs=0.01
    )


@pytest.mark.parametrize("shape", [(5, 12), (40, 6)])
def test_wccn_equals_the_regularised_inverse_square_root(shape):
    deviations, vectors = np.random.default_rng(0).normal(size=(2, *shape))
    scatter = deviations.T @ deviations
    expected = vectors @ fractional_matrix_power(
        np.eye(shape[1]) + scatter / np.diag(scatter).mean() / 2, -0.5
    )
    whitener = Whitener.fit(np.zeros(shape[1]), deviations).with_tolerance(2)
    np.testing.assert_allclose(
        whitener.apply(vectors), expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-8
    )


@pytest.mark.parametrize(("is_target", "shares"), [([1, 0], 1), ([1, 0, 0], [1, 2])])
def test_fusion_arguments_of_unequal_length_raise(is_target, shares):
    with pytest.raises(InputError, match="equal lengths"):
        LinearFusion.fit([[1], [0], [0]], is_target, shares=shares)


def test_a_cohort_of_one_row_is_not_broadcast_over_the_tests():
    with pytest.raises(InputError, match=r"\(1, 2\), not \(3, 2\)"):
        normalise_scores(np.ones((3, 2)), np.ones((1, 4)), np.ones((2, 4)))
