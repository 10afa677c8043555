"""Cached computations: a rerun trains nothing, and any change of input causes a cache miss."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from voxlib import GaussianMixture, warp
from voxlib.cache.calls import remembered, run_cached
from voxlib.cache.keys import key_of
from voxlib.experiments.speech_sets import Channel, verification_rows
from voxlib.experiments.verification import verification_experiment
from voxlib.systems import robust
from voxlib.systems.trial_scoring import Speech
from voxlib.systems.ubm_scorer import fit_ubm
from voxlib.systems.verifier import System, cog_system, mfcc_system

FRAMES = np.random.default_rng(0).normal(5, 2, (400, 4)).astype("f4")


@pytest.fixture
def fit_calls(tmp_path, monkeypatch):
    """One entry for each mixture that has been trained, starting from an empty cache."""
    monkeypatch.setenv("VOXLIB_CACHE", str(tmp_path))
    calls, fit = [], GaussianMixture.fit
    monkeypatch.setattr(GaussianMixture, "fit", lambda self, x: calls.append(x) or fit(self, x))
    return calls


def test_a_cached_model_is_bit_identical(fit_calls):
    fit_ubm(FRAMES, 4, 0)
    cached = fit_ubm(FRAMES.copy(), 4, 0)
    assert len(fit_calls) == 1
    np.testing.assert_equal(vars(cached), vars(GaussianMixture(4, n_iter=10).fit(FRAMES)))


def test_any_changed_argument_is_a_cache_miss(fit_calls, monkeypatch):
    perturbed = FRAMES.copy()
    perturbed[200, 1] += 1e-3
    for arguments in (
        (FRAMES, 4, 0),
        (perturbed, 4, 0),
        (FRAMES.reshape(-1, 2), 4, 0),
        (FRAMES, 8, 0),
        (FRAMES, 4, 1),
    ):
        fit_ubm(*arguments)
    assert len(fit_calls) == 5


def test_components_are_halved_until_each_has_twenty_frames(fit_calls):
    assert [fit_ubm(FRAMES[:n], 64, 0).n_components for n in (400, 319, 5)] == [16, 8, 1]


def test_a_verifiers_key_covers_its_frames_labels_and_options(synthetic, fit_calls, monkeypatch):
    calls, split = [], robust.split_development
    monkeypatch.setattr(robust, "split_development", lambda *a: calls.append(a) or split(*a))
    system = robust.robust_system(sizes=[2], copies=0)
    corpus = synthetic.dropna(subset="effort").query("speaker <= 's06'")

    def extract_speech():
        rows, _ = verification_rows(corpus, n_jobs=1)
        return Channel(16000, "none", n_jobs=1).extract_speech(rows, system.features)

    first = extract_speech()
    system.train(first)
    system.train(pickle.loads(pickle.dumps(extract_speech())))  # as a worker receives it
    assert len(calls) == 1
    system.train(Speech(first.rows, [*first.clips[:-1], first.clips[-1] + 1]))
    system.train(Speech(first.rows.assign(sex="female"), first.clips))
    robust.robust_system(sizes=[2], copies=0, learn_effort=False).train(first)
    assert len(calls) == 4


def test_task_order_is_preserved_with_partial_cache_hits(fit_calls):
    def warp_columns(*columns):
        return run_cached(warp, [(FRAMES[:, k],) for k in columns], n_jobs=1, label="")

    warp_columns(1, 3)
    np.testing.assert_array_equal(np.transpose(warp_columns(0, 1, 2, 3)), warp(FRAMES))


def test_a_lookup_without_work_stores_nothing_and_a_hit_skips_the_work(fit_calls):
    key = key_of("a")
    assert remembered(key) is None
    assert remembered(key, lambda: 1) == remembered(key, lambda: 2) == remembered(key) == 1


def test_verification_runs_only_the_systems_and_audio_that_are_new(
    synthetic, fit_calls, monkeypatch
):
    scored, call = [], GaussianMixture.adapt
    monkeypatch.setattr(GaussianMixture, "adapt", lambda s, *a: scored.append(s) or call(s, *a))

    def run_experiment(systems, corpus=synthetic, codec="none", **options):
        scored.clear()
        corpus = corpus.dropna(subset="effort")
        results = verification_experiment(corpus, systems, codec=codec, n_jobs=1, **options)
        return results.trials, {ubm.n_components for ubm in scored}

    first, sizes = run_experiment({"a": mfcc_system(2)})
    assert sizes == {2}
    again, sizes = run_experiment({"b": cog_system(4), "a": mfcc_system(2)})
    assert sizes == {4}
    pd.testing.assert_frame_equal(again.query("system == 'a'").reset_index(drop=True), first)
    for change in ({"corpus": synthetic.assign(end=0.9)}, {"control": ["a"]}, {"codec": "gsm"}):
        assert run_experiment({"a": mfcc_system(2)}, **change)[1] == {2}
    user_system = System(mfcc_system(2).features, lambda speech: mfcc_system(2).train(speech))
    assert run_experiment({"a": user_system})[1] == run_experiment({"a": user_system})[1] == {2}


RERUN = """
import multiprocessing, sys, voxlib
from voxlib.experiments.emotion import emotion_experiment
from voxlib.experiments.live import live_experiment
from voxlib.models.classifiers import hmm_classifier

corpus = voxlib.load_corpus("synthetic").query("speaker <= 's03' and effort == effort")
setup = {"classifier": hmm_classifier(2, 1, n_iter=1), "n_jobs": int(sys.argv[1])}
print(emotion_experiment(corpus, **setup).accuracy.to_csv())
print(live_experiment(corpus, n_orders=1, **setup).mixed.accuracy.to_csv())
print("torch" in sys.modules, len(multiprocessing.active_children()), end="")
"""


def test_a_rerun_starts_no_worker_and_loads_no_pytorch():
    first, second = (
        subprocess.check_output([sys.executable, "-c", RERUN, n_jobs], text=True).splitlines()
        for n_jobs in "12"
    )
    assert (second[:-1], second[-1]) == (first[:-1], "False 0")
