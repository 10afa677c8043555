import numpy as np
import pytest
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin

from voxlib.models.mixture import k_means_plus_plus


@pytest.mark.parametrize(("n_clusters", "n_features"), [(1, 2), (4, 4), (64, 3), (128, 45)])
@pytest.mark.parametrize("seed", [0, 7])
def test_labels_match_scikit_learn(n_clusters, n_features, seed):
    x = np.random.default_rng(seed).normal(size=(2000, n_features))
    centres, _ = kmeans_plusplus(x, n_clusters, random_state=seed)
    np.testing.assert_array_equal(
        k_means_plus_plus(x, n_clusters, seed), pairwise_distances_argmin(x, centres)
    )


def test_more_clusters_than_distinct_rows():
    x = np.tile([[0.3], [-1.7]], (20, 1))
    labels = k_means_plus_plus(x, 6, 0)
    assert set(labels[::2]) | set(labels[1::2]) == {0, 1} and labels[0] != labels[1]
