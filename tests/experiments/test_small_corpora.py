"""Experiments on small or imbalanced corpora."""

import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.experiments.class_distributions import compute_class_distributions
from voxlib.experiments.emotion_tasks import prepare_tasks
from voxlib.experiments.screening import screen
from voxlib.experiments.utterances import HANDCRAFTED, cross_corpus
from voxlib.experiments.verification import verification_experiment
from voxlib.metrics.intervals import Interval
from voxlib.splits import assign_text_halves
from voxlib.systems.verifier import cog_system


@pytest.mark.parametrize(
    ("labels_by_speaker", "is_balanced"),
    [
        (["an"] * 4, True),
        (["aaaaaan"] * 4, True),
        (["aaann", "aannn"] * 2, True),
        (["an"] * 19 + ["a"], True),
        (["a", "n"] * 2, False),
        (["aaaaaan", "annnnnn"] * 3, False),
        (["aaan", "annn"] * 3, False),
        (["an"] * 8 + ["a", "n"], False),
        (["abc", "cde", "efg", "gab"], False),
    ],
)
def test_a_verdict_on_warping_requires_similar_class_distributions(labels_by_speaker, is_balanced):
    clips = [
        (str(k), emotion, 1.0) for k, labels in enumerate(labels_by_speaker) for emotion in labels
    ]
    distributions = compute_class_distributions(
        pd.DataFrame(clips, columns=["speaker", "emotion", "duration"])
    )
    verdict = distributions.judged(Interval(-0.3, -0.4, -0.2)).verdict()
    assert verdict == ("did not hold" if is_balanced else "does not apply")
    assert distributions.summary.startswith("Warping does not apply") != is_balanced


def test_published_corpora_have_no_class_distribution_outliers(get_real_corpus):
    for name in ("emodb", "cremad", "nemo"):
        assert not compute_class_distributions(get_real_corpus(name), by_clip=True).outliers


def test_speaker_groups_with_disjoint_texts_all_have_target_trials(synthetic):
    corpus = synthetic.dropna(subset="effort")
    corpus = corpus.assign(text=(corpus["speaker"] <= "s06").astype(str) + corpus["text"])
    results = verification_experiment(corpus, {"cog": cog_system(2)}, codec="none", n_jobs=1)
    targets = results.scores.query("target")
    assert targets.groupby("test_speaker").size().tolist() == [4] * 12


def make_half_table(texts_by_speaker):
    rows = [(f"s{k}", text, "normal") for k, texts in enumerate(texts_by_speaker) for text in texts]
    table = pd.DataFrame(rows, columns=["speaker", "text", "effort"])
    return table.assign(half=assign_text_halves(table))


@pytest.mark.parametrize(
    "texts_by_speaker", [["abm", "abm", "mnyz", "mnyz"], ["ab", "bc", "cd", "de"]]
)
def test_overlapping_text_lists_give_each_speaker_both_halves(texts_by_speaker):
    assert (make_half_table(texts_by_speaker).groupby("speaker")["half"].nunique() == 2).all()


@given(st.lists(st.text("abcdefg", min_size=1), min_size=1, max_size=6))
def test_no_text_is_in_both_halves(texts_by_speaker):
    assert (make_half_table(texts_by_speaker).groupby("text")["half"].nunique() == 1).all()


def test_a_single_speaker_corpus_is_used_only_for_testing(small_corpus):
    three_speakers, one_speaker = (
        small_corpus.query("speaker != 's01'"),
        small_corpus.query("speaker == 's01'"),
    )
    one_speaker.attrs = {"name": "mine"}
    table, skipped = cross_corpus(three_speakers, one_speaker, {"plain": HANDCRAFTED}, n_jobs=1)
    assert set(table["direction"]) == {"synthetic voices to mine"} and table["uar"].min() > 0.5
    assert skipped.startswith("Training on mine needs")


def test_sequence_length_error_reports_the_maximum_valid_length(small_corpus):
    usable = screen(small_corpus, n_jobs=1).usable

    def prepare_with_length(length):
        return prepare_tasks(
            usable, {"t": ["neutral", "anger"]}, voxlib.prosodic_features, length, 1
        )

    with pytest.raises(voxlib.InputError, match="sequence_length=10000") as error:
        prepare_with_length(10000)
    max_length = int(re.search(r"to at most (\d+)", str(error.value))[1])
    assert "t" in prepare_with_length(max_length)[0]
    with pytest.raises(voxlib.InputError, match="sequence_length"):
        prepare_with_length(max_length + 1)
