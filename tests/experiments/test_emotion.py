import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import voxlib
from voxlib.experiments.emotion import NO_SEQUENCE_LABEL, emotion_experiment
from voxlib.experiments.live import live_experiment
from voxlib.experiments.utterances import (
    HANDCRAFTED,
    UtteranceSystem,
    uar_table,
    utterance_experiment,
)
from voxlib.models.classifiers import hmm_classifier, sklearn_classifier
from voxlib.models.selection import sklearn_learner
from voxlib.splits import make_speaker_folds

FAST_OPTIONS = {"classifier": hmm_classifier(2, 1, n_iter=3), "n_jobs": 1}
EXPERIMENTS = {
    "hmm": lambda corpus: emotion_experiment(corpus, **FAST_OPTIONS),
    "live": lambda corpus: live_experiment(corpus, n_orders=1, **FAST_OPTIONS).mixed,
    "handcrafted": lambda corpus: utterance_experiment(corpus, {"h": HANDCRAFTED}, n_jobs=1),
}


@pytest.mark.parametrize("run_experiment", EXPERIMENTS.values(), ids=EXPERIMENTS)
def test_predictions_are_independent_of_the_held_out_speakers_labels(small_corpus, run_experiment):
    shuffled, is_held_out = small_corpus.copy(), small_corpus["speaker"] == "s02"
    shuffled.loc[is_held_out, "emotion"] = np.roll(small_corpus["emotion"][is_held_out], 3)
    before, after = (
        run_experiment(c).predictions.query("speaker == 's02'") for c in (small_corpus, shuffled)
    )
    assert (before["emotion"] != after["emotion"]).any()
    columns = before.filter(regex="predicted|votes").columns
    pd.testing.assert_frame_equal(before[columns], after[columns])


def test_predictions_are_independent_of_n_jobs(small_corpus, no_cache):
    serial, parallel = (emotion_experiment(small_corpus, n_jobs=n).predictions for n in (1, 2))
    pd.testing.assert_frame_equal(serial, parallel, check_exact=True)


def test_accuracy_matches_predictions_and_counts_an_unvoiced_clip_as_an_error(
    small_corpus, write_audio
):
    unvoiced = pd.DataFrame(
        [{"path": str(write_audio("w.wav")), "speaker": "s01", "emotion": "anger"}]
    )
    results = emotion_experiment(pd.concat([small_corpus, unvoiced]), **FAST_OPTIONS)
    speaker_rows = results.predictions.query("speaker == 's01' and normalisation == 'warp'")
    row = results.accuracy.query("speaker == 's01' and normalisation == 'warp'").iloc[0]
    correct_count = sum(r[f"votes_{r['emotion']}"] for _, r in speaker_rows.iterrows())
    assert row["sequence_accuracy"] == correct_count / speaker_rows["sequences"].sum() > 0.9
    assert (row["utterance_accuracy"], row["without_sequence"]) == (8 / 9, 1)
    majority_class = results.predictions.groupby("emotion")["sequences"].sum().idxmax()
    assert (
        row["commonest_class_rate"]
        == speaker_rows["sequences"][speaker_rows["emotion"] == majority_class].sum()
        / row["sequences"]
    )
    assert speaker_rows["predicted"].iloc[-1] == NO_SEQUENCE_LABEL
    assert "happiness, sadness, boredom" in results.skipped["five_class"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("speaker == 's01'", "at least two speakers"),
        ("speaker == 's01' or emotion == 'neutral'", "anger from at least two speakers.*only s01"),
        ("emotion == 'neutral'", "needs.*(anger|two emotions)"),
    ],
)
@pytest.mark.parametrize("run_experiment", EXPERIMENTS.values(), ids=EXPERIMENTS)
def test_too_few_speakers_or_emotions_raise_input_error(
    small_corpus, run_experiment, query, message
):
    with pytest.raises(voxlib.InputError, match=message):
        run_experiment(small_corpus.query(query))


def test_folds_partition_the_speakers():
    assert len(make_speaker_folds(map(str, range(24)))) == 24
    folds = make_speaker_folds(map(str, range(91)))
    assert len(folds) == 10 and sorted(int(s) for fold in folds for s in fold) == list(range(91))


def test_emotion_experiment_accepts_a_scikit_learn_classifier(small_corpus):
    results = emotion_experiment(
        small_corpus,
        normalisers={"warp": voxlib.warp},
        classifier=sklearn_classifier(LogisticRegression()),
        n_jobs=1,
    )
    assert results.accuracy["sequence_accuracy"].mean() > 0.9


def test_two_corpora_may_reuse_a_speaker_id_but_not_a_recording(small_corpus):
    systems = {"s": UtteranceSystem(HANDCRAFTED.features, sklearn_learner(LogisticRegression()))}
    first, second = small_corpus.query("speaker <= 's02'"), small_corpus.query("speaker > 's02'")
    renamed = second.replace({"speaker": {"s03": "s01", "s04": "s02"}})
    predictions = [
        utterance_experiment(first, systems, test_corpus=c, n_jobs=1).predictions
        for c in (second, renamed)
    ]
    assert predictions[0]["predicted"].tolist() == predictions[1]["predicted"].tolist()
    assert uar_table(predictions[0])["uar"].max() > 0.9
    with pytest.raises(voxlib.InputError, match="share recordings"):
        utterance_experiment(first, systems, test_corpus=small_corpus, n_jobs=1)


def test_counts_are_independent_of_n_orders(small_corpus):
    count_columns = ["sequences", "utterances", "without_sequence"]
    results = live_experiment(small_corpus, n_orders=3, **FAST_OPTIONS)
    mixed, one_emotion = (
        part.accuracy.query("normalisation == 'live'").set_index("speaker")[count_columns]
        for part in (results.mixed, results.one_emotion)
    )
    pd.testing.assert_frame_equal(mixed, one_emotion)
    assert mixed["utterances"].sum() == len(small_corpus)
