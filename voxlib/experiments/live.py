"""The emotion experiment with online (causal) feature warping. Explained in notebook 06."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from voxlib.cache.calls import run_cached
from voxlib.errors import require_count
from voxlib.experiments.emotion import TASKS, EmotionResults, classify_utterances, train_classifier
from voxlib.experiments.emotion_tasks import Tasks, prepare_tasks
from voxlib.experiments.extraction import Features
from voxlib.experiments.screening import screen
from voxlib.features.prosody import prosodic_features
from voxlib.features.sequences import voiced
from voxlib.metrics.intervals import Interval, speaker_interval
from voxlib.models.classifiers import Classifier, hmm_classifier
from voxlib.provenance import record_corpus
from voxlib.splits import hold_out, make_speaker_folds
from voxlib.systems.emotion_model import WARPINGS
from voxlib.systems.likeness import VoiceBank
from voxlib.systems.live_warping import LiveWarper, NearestWarper, Reference
from voxlib.warping import NORMALISERS, normalise_speakers

CAUSAL_FEATURES = partial(prosodic_features, causal=True)
ONLINE_WARPERS: dict[str, Callable[[Reference], LiveWarper | NearestWarper]] = {
    **WARPINGS,
    "live_unguarded": partial(LiveWarper, guard=False),
}


class ReorderedResults(EmotionResults):
    """Results in which the same utterances are presented in several orders, indexed by `order`."""

    @property
    def accuracy(self) -> pd.DataFrame:
        """Rates over all orders, and counts for a single order."""
        table = super().accuracy
        count_columns = ["sequences", "utterances", "without_sequence"]
        table[count_columns] //= self.predictions["order"].nunique()
        return table


@dataclass
class LiveResults:
    """The results of `live_experiment`, which describes the fields."""

    mixed: EmotionResults
    one_emotion: EmotionResults
    settings: pd.DataFrame


def live_experiment(
    corpus: pd.DataFrame,
    *,
    features: Features = CAUSAL_FEATURES,
    classifier: Classifier | None = None,
    tasks: Tasks = TASKS,
    sequence_length: int = 10,
    n_orders: int = 10,
    prior_frames: float = 0,
    seed: int = 0,
    n_jobs: int = -1,
) -> LiveResults:
    """Compare online warping with offline speaker normalisation and with no normalisation.

    Each held-out speaker's utterances are streamed through "live" (`LiveWarper`), "live_unguarded"
    (the same with `guard=False`) and "nearest" (`NearestWarper`). The baselines are "none",
    "zscore" and "warp". Training speakers are always normalised offline.

    Parameters
    ----------
    corpus, classifier, tasks, sequence_length, n_jobs
        As in `emotion_experiment`.
    features : callable
        `features(y, sr=sr)` returns (n_frames, n_features), and should be causal.
    n_orders : int
        Random permutations of each speaker's utterances.
    prior_frames : float
        The prior distribution's weight in frames, or 0 to tune it on the training speakers.
    seed : int
        Seed of the permutations and of `Reference.fit`.

    Returns
    -------
    LiveResults
        `mixed` is the `EmotionResults` of streams of all of a speaker's utterances. Its predictions
        also have `order`, the permutation's index, and `heard`, the seconds of the stream before
        the utterance. `one_emotion` is that of streams of a single emotion, without "zscore".
        `settings` has each fold's tuned parameters.

    Examples
    --------
    >>> import voxlib
    >>> corpus = voxlib.load_corpus("synthetic").query("speaker <= 's03'")
    >>> options = {"classifier": hmm_classifier(2, 1), "tasks": {"two": ["neutral", "anger"]}}
    >>> results = live_experiment(corpus, n_orders=1, n_jobs=1, **options)
    >>> sorted(results.mixed.by_speaker("two"))
    ['live', 'live_unguarded', 'nearest', 'none', 'warp', 'zscore']
    """
    require_count("n_orders", n_orders)
    record_corpus(corpus)
    usable, left_out = screen(corpus, n_jobs=n_jobs)
    prepared, skipped = prepare_tasks(usable, tasks, features, sequence_length, n_jobs)
    run_fold = partial(
        _run_fold, classifier or hmm_classifier(), sequence_length, n_orders, prior_frames, seed
    )
    jobs = [
        (rows.assign(task=task), clips, speakers, tasks[task])
        for task, (rows, clips) in prepared.items()
        for speakers in make_speaker_folds(rows["speaker"])
    ]
    folds = run_cached(run_fold, jobs, n_jobs=n_jobs, label="Holding out speakers")
    mixed, one_emotion, settings = (
        pd.concat(tables, ignore_index=True) for tables in zip(*folds, strict=True)
    )
    return LiveResults(
        ReorderedResults(mixed, left_out, skipped),
        EmotionResults(one_emotion, left_out, skipped),
        settings,
    )


def share_won_back(by_speaker: pd.DataFrame, name: str, seed: int = 0) -> Interval:
    """Compute the gain of column `name` over "none", as a proportion of the gain of "warp"."""
    gains = by_speaker[[name, "warp"]].sub(by_speaker["none"], axis=0).dropna()
    values = gains.to_numpy()
    return speaker_interval(
        gains.index, lambda indices: np.divide(*values[indices].mean(axis=0)), seed=seed
    )


def accuracy_by_time(mixed: EmotionResults, task: str) -> pd.DataFrame:
    """Compute sequence accuracy by the duration of the stream before the utterance, in seconds."""
    rows = mixed.predictions.query("task == @task")
    # The bins double in width, and end with the shortest stream.
    rows = rows[rows["heard"] <= rows.groupby("speaker")["heard"].max().min()]
    bin_indices = np.ceil(np.log2(np.maximum(rows["heard"], 2.5) / 2.5))
    seconds = rows["heard"].groupby(bin_indices).transform("mean").rename("seconds_heard")
    sums = rows.groupby([seconds, "normalisation"])[["sequences_right", "sequences"]].sum()
    return (sums["sequences_right"] / sums["sequences"]).unstack()


def _run_fold(
    classifier: Classifier,
    sequence_length: int,
    n_orders: int,
    prior_frames: float,
    seed: int,
    rows: pd.DataFrame,
    clips: list[np.ndarray],
    test_speakers: list[str],
    emotions: Sequence[str],
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return one fold's rows of `mixed`, `one_emotion` and `settings`."""
    (train_rows, train_clips), (test_rows, _) = hold_out(rows, clips, test_speakers)
    speakers, labels = train_rows["speaker"], train_rows["emotion"]
    reference = Reference.fit(train_clips, speakers, labels, prior_frames=prior_frames, seed=seed)
    scorers = {
        name: train_classifier(
            normalise_speakers(train_clips, speakers, normaliser),
            labels,
            emotions,
            classifier,
            sequence_length,
        )
        for name, normaliser in NORMALISERS.items()
    }

    gmm_bank, gmm_scores = VoiceBank(reference.voices), dict[int, np.ndarray]()

    def classify_stream(stream: pd.DataFrame, normalisations: Sequence[str]) -> list[pd.DataFrame]:
        stream_clips, tables = [clips[i] for i in stream.index], []
        scores = np.concatenate([gmm_scores[i] for i in stream.index])
        for name in normalisations:
            if name in ONLINE_WARPERS:
                warped = ONLINE_WARPERS[name](reference).push(np.concatenate(stream_clips), scores)
                normalised = np.split(warped, np.cumsum([len(clip) for clip in stream_clips])[:-1])
            else:
                normalised = normalise_speakers(stream_clips, stream["speaker"], NORMALISERS[name])
            scorer, labelled = scorers.get(name, scorers["warp"]), stream.assign(normalisation=name)
            tables.append(
                classify_utterances(scorer, labelled, normalised, emotions, sequence_length)
            )
        return tables

    mixed, one_emotion = [], []
    for _, speaker_rows in test_rows.groupby("speaker"):
        gmm_scores = {i: gmm_bank.scores(clips[i][voiced(clips[i])]) for i in speaker_rows.index}
        rng = np.random.default_rng(seed)
        offline_tables = classify_stream(speaker_rows, list(NORMALISERS))  # independent of order
        for order in range(n_orders):
            stream = speaker_rows.sample(frac=1, random_state=rng)
            elapsed_seconds = stream["duration"].cumsum() - stream["duration"]
            tables = [*offline_tables, *classify_stream(stream, list(ONLINE_WARPERS))]
            mixed += [table.assign(order=order, heard=elapsed_seconds) for table in tables]
        for _, stream in speaker_rows.groupby("emotion"):
            one_emotion += classify_stream(stream, ["none", "warp", *ONLINE_WARPERS])
    settings = pd.DataFrame([reference.prior_frames]).add_prefix("prior_frames_")
    settings = settings.assign(sharpness=reference.sharpness, task=rows["task"].iloc[0])
    return pd.concat(mixed), pd.concat(one_emotion), settings
