import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline

import voxlib
from voxlib import HMMClassifier, InputError, SpeakerWarper
from voxlib.experiments.emotion import classify_utterances, train_classifier
from voxlib.models.classifiers import hmm_classifier
from voxlib.warping import normalise_speakers, unchanged


@pytest.fixture
def table():
    """Artificial features, in which the offset of a speaker is ten times that of an emotion."""
    rng, rows = np.random.default_rng(0), []
    for speaker in range(4):
        for emotion in [0, 1, 2] * 2:
            clip = rng.normal(20 * speaker + 2 * emotion, 1, (rng.integers(40, 60), 2))
            clip[15, 0] = np.nan
            rows.append({"speaker": f"s{speaker}", "emotion": f"e{emotion}", "features": clip})
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def make_system():
    return make_pipeline(SpeakerWarper(), HMMClassifier(2, 1, n_iter=2))


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy"])
def test_a_grouped_search_finds_that_unseen_speakers_need_warping(table, scoring):
    grid = {"speakerwarper__normaliser": [unchanged, voxlib.warp]}
    search = GridSearchCV(make_system(), grid, scoring=scoring, cv=GroupKFold(2))
    search.fit(table, table["emotion"], groups=table["speaker"])
    without_warping, with_warping = search.cv_results_["mean_test_score"]
    assert without_warping < 0.6 and with_warping == 1


def test_predictions_match_those_of_the_emotion_experiment(table):
    labels = np.random.default_rng(0).permutation(table["emotion"])  # so that errors occur
    table, emotions = table.assign(emotion=labels), ["e0", "e1", "e2"]
    train, test = table.query("speaker != 's0'"), table.query("speaker == 's0'")
    train_clips, test_clips = (
        normalise_speakers(rows["features"], rows["speaker"], voxlib.warp) for rows in (train, test)
    )
    classifier = hmm_classifier(2, 1, n_iter=2)
    scorer = train_classifier(train_clips, train["emotion"], emotions, classifier, 10)
    expected = classify_utterances(scorer, test, test_clips, emotions, 10)["predicted"]
    predicted = cross_val_predict(
        make_system(), table, labels, groups=table["speaker"], cv=LeaveOneGroupOut()
    )
    assert predicted[table["speaker"] == "s0"].tolist() == expected.tolist()


def test_warping_depends_on_neither_the_training_data_nor_other_speakers(table):
    is_test = (table["speaker"] == "s0").to_numpy()
    alone = SpeakerWarper().transform(table.loc[is_test, ["speaker", "features"]])
    together = SpeakerWarper().fit(table[~is_test], table["emotion"][~is_test]).transform(table)
    for clip, index in zip(alone, np.flatnonzero(is_test), strict=True):
        assert_array_equal(clip, together[index])


def test_utterance_vectors_are_warped_for_any_classifier(table):
    table["features"] = [np.nanmean(clip, axis=0) for clip in table["features"]]
    pipeline = make_pipeline(SpeakerWarper(), LogisticRegression())
    scores = cross_val_score(
        pipeline, table, table["emotion"], groups=table["speaker"], cv=GroupKFold(4)
    )
    assert scores.min() > 0.8


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda X: X.drop(columns="speaker"), "columns 'speaker' and 'features'"),
        (lambda X: list(X["features"]), "columns 'speaker' and 'features'"),
        (lambda X: X.assign(speaker=None), "speaker id is missing"),
        (lambda X: X[:1], "1 utterance.* min_utterances is 2"),
        (lambda X: X.assign(features=[c[:, :1] for c in X["features"]]), "expecting 2 features"),
        (lambda X: X.assign(features=[c[:, 0] for c in X["features"]]), "one n_features"),
        (lambda X: X.assign(features=[c[:9] for c in X["features"]]), r"X\[0\] has no run"),
    ],
)
def test_invalid_input_raises_at_prediction(table, modify, message):
    system = make_system().fit(table, table["emotion"])
    with pytest.raises(InputError, match=message):
        system.predict(modify(table))


def test_invalid_training_data_raises(table):
    clips, labels = table["features"], table["emotion"]
    for X, y, message in (
        (table, labels, "start with a SpeakerWarper"),
        (clips, labels[1:], "equal lengths"),
        (clips, [None, *labels[1:]], r"y\[0\] is missing"),
        ([clip[:9] for clip in clips], labels, "HMM of class e0"),
    ):
        with pytest.raises(InputError, match=message):
            HMMClassifier().fit(X, y)
