import threading

import numpy as np
import pandas as pd
import pytest

import voxlib
from voxlib import parallel
from voxlib.experiments import effort, verification
from voxlib.experiments.verification import verification_experiment
from voxlib.metrics.detection import d_prime
from voxlib.metrics.trials import metric_table, population
from voxlib.systems.robust import robust_system
from voxlib.systems.verifier import System, cog_system, mfcc_system

FOLD_0 = ["s01", "s02", "s05", "s06", "s09", "s10"]


@pytest.fixture(scope="module")
def corpus(synthetic):
    return synthetic.dropna(subset="effort")


def run_experiment(corpus, n_jobs=1):
    systems = {
        "mfcc": mfcc_system(16),
        "cog": cog_system(4, adapted=True),
        "robust": robust_system(sizes=[2], copies=1),
    }
    results = verification_experiment(
        corpus, systems, to_fuse=["mfcc", "cog"], control=["robust"], n_jobs=n_jobs
    )
    return results.fuse("fusion", ["mfcc", "cog"])


@pytest.fixture(scope="module")
def results(corpus, tmp_path_factory):
    """Uses a separate cache, so that the other runs must train their models again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOXLIB_CACHE", str(tmp_path_factory.mktemp("cache")))
        return run_experiment(corpus)


def test_every_test_is_scored_against_every_model_of_its_fold(results):
    scores = results.scores.query("system == 'fusion' and effort == 'high'")
    assert (len(scores), scores["target"].sum(), scores["same_sex"].sum()) == (
        2 * 2 * 6 * 6,
        24,
        72,
    )
    assert sorted(scores.query("fold == 0")["model_speaker"].unique()) == FOLD_0
    assert metric_table(population(results.scores), d_prime)["normal"].min() > 0.5


def test_scores_are_independent_of_n_jobs(corpus, results, no_cache):
    pd.testing.assert_frame_equal(
        run_experiment(corpus, 2).trials, results.trials, check_exact=True
    )


def test_large_features_use_threads_and_give_identical_scores(
    corpus, results, monkeypatch, no_cache
):
    monkeypatch.setattr(parallel, "MAX_COPIED_BYTES", 10**5)
    threads, score = set(), verification.score_trials
    monkeypatch.setattr(
        verification, "score_trials", lambda *a: threads.add(threading.get_ident()) or score(*a)
    )
    pd.testing.assert_frame_equal(
        run_experiment(corpus, 2).trials, results.trials, check_exact=True
    )
    assert len(threads - {threading.get_ident()}) >= 2


def test_test_speaker_audio_does_not_leak_into_training(corpus, results, write_audio):
    """Change one test speaker's audio: no other trial of their fold may change, in any system."""
    changed = corpus.copy()
    for i, path in corpus.query("speaker == 's01'")["path"].items():
        changed.loc[i, "path"] = str(
            write_audio(f"{i}.wav", voxlib.load_audio(path)[0][::-1] ** 3 * 20)
        )
    before, after = results.trials, run_experiment(changed).trials
    others = before.eval("fold == 0 and model_speaker != 's01' and test_speaker != 's01'")
    np.testing.assert_allclose(before["score"][others], after["score"][others], atol=1e-4)
    # In the other fold they are a development speaker, so every system's scores must change.
    change = (before["score"] - after["score"]).abs()[before["fold"] == 1]
    assert (change.groupby(before["system"]).max() > 1e-3).all()


def test_enrolment_and_test_share_no_text_or_clip(corpus):
    def compute_fingerprint(y, *, sr):
        return np.array([[np.abs(y).sum(dtype=float)]])

    def train(speech):
        texts = set(speech.rows.groupby("half")["text"].agg(frozenset))
        assert len(texts) == 2 and not frozenset.intersection(*texts)
        trained = set(speech.frames().ravel())

        def count_shared_clips(enrolments, tests):
            return np.array(
                [
                    [len(set(t.ravel()) & (set(e.ravel()) | trained)) for e in enrolments]
                    for t in tests
                ]
            )

        return count_shared_clips

    scores = verification_experiment(
        corpus, {"spy": System(compute_fingerprint, train)}, n_jobs=1
    ).scores
    assert len(scores) == 288 and not scores["score"].any()


def test_background_trains_ubm_and_must_not_overlap(corpus):
    primary, other = corpus.query("speaker <= 's08'"), corpus.query("speaker > 's08'")
    systems = {"with": mfcc_system(), "without": mfcc_system()}
    results = verification_experiment(
        primary, systems, background=other, without_background=["without"], n_jobs=1
    )
    sizes = results.settings.groupby("system")["value"].max()
    assert sizes["with"] < 1024 and sizes["without"] < 1024
    scores = results.scores.groupby("system")["score"].agg(list)
    baseline = verification_experiment(primary, {"without": mfcc_system()}, n_jobs=1).scores[
        "score"
    ]
    assert scores["with"] != scores["without"] == baseline.tolist()
    with pytest.raises(voxlib.InputError, match="shares recordings"):
        verification_experiment(primary, systems, background=corpus, n_jobs=1)


def test_speakers_with_unique_texts_all_get_trials(corpus):
    unique_texts = corpus.assign(text=corpus["speaker"] + corpus["text"]).query(
        "speaker != 's01' or effort == 'normal'"
    )
    results = verification_experiment(unique_texts, {"m": mfcc_system(8)}, n_jobs=1)
    assert results.scores["target"].sum() == 46 and "trial for s01:" in results.notes[0]


def test_sex_and_text_are_optional(corpus):
    scores = verification_experiment(
        corpus[["path", "speaker", "effort"]], {"m": mfcc_system(8)}, n_jobs=1
    ).scores
    assert scores["same_sex"].all() and scores["target"].sum() == 48


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("effort == 'high'", "normal-effort speech"),
        ("speaker == 's01'", "four speakers"),
        ("text == 'asie ou'", "two different texts"),
    ],
)
def test_insufficient_corpus_error_names_requirement(corpus, query, message):
    with pytest.raises(voxlib.InputError, match=message):
        verification_experiment(corpus.query(query), {"m": mfcc_system(8)}, n_jobs=1)


def test_stability_matches_closed_form():
    index = pd.MultiIndex.from_product(
        [["a", "b"], ["male"], ["normal", "high"]], names=["speaker", "sex", "effort"]
    )
    table = effort.stability(pd.DataFrame({"x": [0, 1, 6, 7]}, index))
    assert table.loc["x"].tolist() == [3, 1, 3]


def test_unlabelled_corpus_is_tested_at_normal_effort(corpus):
    normal = corpus.query("effort == 'normal'")[["path", "speaker", "sex", "text"]]
    results = verification_experiment(normal, {"m": mfcc_system(8)}, n_jobs=1)
    assert set(results.scores["effort"]) == {"normal"} and results.scores["target"].sum() == 24
    assert results.across_sessions is None and not results.notes


@pytest.mark.parametrize(("across", "shared"), [(True, False), (False, True)])
def test_across_sessions_separates_enrolment_and_test_sessions(corpus, across, shared):
    normal = corpus.query("effort == 'normal'").drop(columns="text")
    normal["session"] = normal.groupby("speaker").cumcount() // 2
    sessions = {voxlib.load_audio(row.path)[0].std(): row.session for row in normal.itertuples()}
    observed = []

    def record_sessions(enrolments, tests):
        observed.append(
            [{sessions[n] for n in np.vstack(side)[:, 0]} for side in (enrolments, tests)]
        )
        return np.zeros((len(tests), len(enrolments)))

    system = System(lambda y, sr: np.array([[y.std()]]), lambda speech: record_sessions)
    results = verification_experiment(
        normal, {"s": system}, codec="none", across_sessions=across, n_jobs=1
    )
    assert len(sessions) == len(normal) and results.across_sessions is across
    assert [bool(enrolled & tested) for enrolled, tested in observed] == [shared] * 4
    assert any("share sessions" in note for note in results.notes) == shared
