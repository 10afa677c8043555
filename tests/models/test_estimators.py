"""scikit-learn's conventions: its estimator checks, and the tools that rely on them."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import check_estimator

import voxlib
from voxlib import GaussianHMM, GaussianMixture, HMMClassifier, InputError, SpeakerWarper
from voxlib.cache.values import decode_value, encode_value
from voxlib.features.sequences import voiced_sequences


class AcceptsMatrices:
    """The checks generate only 2-D input. The subclasses reshape it, and validate nothing."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags


def make_two_frame_sequences(x):
    """Each row twice. The second frame has no NaN, so an utterance always has a voiced frame."""
    x = np.asarray(x)
    return np.stack([x, np.nan_to_num(x)], axis=1) if x.ndim == 2 else x


def make_table(x):
    return pd.DataFrame({"speaker": "a", "features": list(np.asarray(x))})


class MatrixHMM(AcceptsMatrices, GaussianHMM):
    def fit(self, x, y=None):
        return super().fit(make_two_frame_sequences(x), y)

    def score_samples(self, x):
        return super().score_samples(make_two_frame_sequences(x))


class MatrixClassifier(AcceptsMatrices, HMMClassifier):
    def fit(self, X, y):
        return super().fit(make_two_frame_sequences(X), y)

    def predict(self, X):
        return super().predict(make_two_frame_sequences(X))

    def decision_function(self, X):
        return super().decision_function(make_two_frame_sequences(X))


class MatrixWarper(AcceptsMatrices, SpeakerWarper, auto_wrap_output_keys=None):
    def fit(self, X, y=None):
        return super().fit(make_table(X), y)

    def transform(self, X):
        return super().transform(make_table(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("GaussianMixture", GaussianMixture(2)),
        ("GaussianHMM", MatrixHMM(2, 1, n_iter=2)),
        ("GaussianHMM", MatrixHMM.left_to_right(2, 1, n_iter=2)),
        ("HMMClassifier", MatrixClassifier(1, 1, n_iter=2, sequence_length=1)),
        ("SpeakerWarper", MatrixWarper(min_utterances=1)),
    ],
)
def test_only_the_documented_estimator_checks_fail(name, estimator, root):
    page = (root / "docs/adapting.md").read_text("utf-8")
    table_rows = re.findall(r"^\| `check_.*", page, re.MULTILINE)
    documented = re.findall(r"check_\w+", "".join(row for row in table_rows if name in row))
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 35 and set(failed) == set(documented), failed


@pytest.fixture
def frames():
    """Three well-separated clusters, in random order."""
    rng = np.random.default_rng(0)
    return rng.normal(10 * rng.integers(3, size=(300, 1)), 1, (300, 2))


def test_a_grid_search_over_a_pipeline_finds_the_number_of_components(frames):
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(1))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 3, 30]}).fit(frames)
    assert search.best_estimator_[-1].means.shape == (3, 2)
    assert search.score(frames) == pytest.approx(search.score_samples(frames).mean())
    assert "GaussianMixture(n_components=3," in estimator_html_repr(search)


def test_a_grid_search_keeps_the_left_to_right_topology():
    x = np.random.default_rng(0).normal(np.repeat([0, 9, 18], 2)[:, None], 1, (60, 6, 1))
    search = GridSearchCV(GaussianHMM.left_to_right(1, 1), {"n_states": [1, 2, 3]}).fit(x)
    assert_array_equal(search.best_estimator_.transitions > 0, [[1, 1, 0], [0, 1, 1], [0, 0, 1]])


def test_cross_validation_splits_sequences_like_their_array(frames):
    sequences, hmm = voiced_sequences([frames], 4), GaussianHMM(2, 1, n_iter=2)
    scores = cross_val_score(hmm, sequences, error_score="raise")
    assert_array_equal(scores, cross_val_score(hmm, sequences.to_array()))


@pytest.mark.parametrize(
    "topology", ["ergodic", "left_to_right", ([False, True], [[False, True], [True, True]])]
)
def test_cloning_saving_and_caching_keep_the_topology(topology, frames, tmp_path):
    x = frames.reshape(-1, 5, 2)
    hmm = GaussianHMM(2, 1, n_iter=2, topology=topology).fit(x=x)
    voxlib.save_model(hmm, tmp_path / "hmm.npz")
    for restored in (voxlib.load_model(tmp_path / "hmm.npz"), decode_value(encode_value(hmm))):
        assert restored.get_params() == hmm.get_params()
        assert restored.score(x) == hmm.score(x)
        assert_allclose(clone(restored).fit(x).transitions, hmm.transitions)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GaussianMixture(0), "n_components"),
        (GaussianMixture(1, n_iter=-1), "n_iter"),
        (GaussianMixture(1, variance_floor=0), "variance_floor"),
        (MatrixHMM(0), "n_states"),
        (MatrixHMM(2, 1.5), "n_mixtures"),
        (MatrixHMM(topology="left_right"), "Did you mean 'left_to_right'"),
        (MatrixHMM(3, topology=([1, 0], np.eye(2))), "n_states=3"),
        (MatrixHMM(2, topology=([1, 0], [[1, 1], [0, 0]])), "from every state"),
    ],
)
def test_fit_validates_the_parameters(estimator, message, frames):
    with pytest.raises(InputError, match=message):
        estimator.fit(frames)


def test_an_unknown_parameter_and_an_unfitted_clone_raise(frames):
    mixture = GaussianMixture(2).fit(x=frames)
    with pytest.raises(InputError, match="Did you mean 'n_components'"):
        mixture.set_params(n_component=3)
    with pytest.raises(NotFittedError):
        clone(mixture).score(frames)


def test_fitting_and_loading_a_mixture_does_not_import_scikit_learn(tmp_path):
    code = (
        "import sys, voxlib; "
        "voxlib.save_model(voxlib.GaussianMixture(1).fit(voxlib.warp([[1], [2]])), 'gmm.npz'); "
        "voxlib.load_model('gmm.npz').score([[0]]); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
