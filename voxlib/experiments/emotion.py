"""Sethu et al.'s experiment: speaker-independent emotion classification of voiced sequences.

Explained in notebook 03.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voxlib.cache.calls import cached, run_cached
from voxlib.experiments.emotion_tasks import Tasks, prepare_tasks
from voxlib.experiments.extraction import Features
from voxlib.experiments.screening import screen
from voxlib.features.prosody import prosodic_features
from voxlib.features.sequences import voiced_sequences
from voxlib.metrics.classification import confusion_matrix
from voxlib.models.classifiers import Classifier, Scorer, hmm_classifier
from voxlib.provenance import record_corpus
from voxlib.splits import hold_out, make_speaker_folds
from voxlib.warping import NORMALISERS, Normaliser, normalise_speakers

TASKS: Tasks = {
    "two_class": ("neutral", "anger"),
    "five_class": ("neutral", "anger", "happiness", "sadness", "boredom"),
}
NO_SEQUENCE_LABEL = "(no sequence)"
_GROUP_COLUMNS = ["task", "normalisation", "speaker"]


@dataclass
class EmotionResults:
    """The predictions of `emotion_experiment`, and the metrics computed from them.

    Attributes
    ----------
    predictions : pandas.DataFrame
        One row per task, normalisation and utterance, with its true `emotion` and its `predicted`
        one. `sequences` counts its sequences, `sequences_right` the correct ones, and
        `votes_<emotion>` those classified as that emotion. An utterance without a sequence is
        predicted as "(no sequence)", which counts as an error.
    left_out : pandas.DataFrame
        The excluded recordings, each with its reason.
    skipped : dict of str to str
        The unmet requirement of each task that could not be run.

    Examples
    --------
    >>> predictions = pd.DataFrame({"emotion": ["anger", "neutral"], "sequences_right": [3, 1]})
    >>> predictions = predictions.assign(task="t", normalisation="warp", speaker="a", sequences=4)
    >>> EmotionResults(predictions, pd.DataFrame(), {}).recall()["recall"].tolist()
    [0.75, 0.25]
    """

    predictions: pd.DataFrame
    left_out: pd.DataFrame
    skipped: dict[str, str]

    @property
    def accuracy(self) -> pd.DataFrame:
        """Accuracy, unweighted average recall (UAR) and counts per task, normalisation and speaker.

        `commonest_class_rate` is the sequence accuracy of the task's majority-class baseline.
        """
        table = self.predictions.assign(is_correct=lambda t: t["emotion"] == t["predicted"])
        totals = table.groupby(["task", "emotion"])["sequences"].sum()
        majority_classes = dict(totals.groupby("task").idxmax().tolist())
        is_majority = table["emotion"] == table["task"].map(majority_classes)
        table["majority_sequences"] = table["sequences"] * is_majority
        groups = table.groupby(_GROUP_COLUMNS, sort=False)
        by_emotion = table.groupby([*_GROUP_COLUMNS, "emotion"], sort=False)
        sequence_counts = groups["sequences"].sum()
        columns = {
            "sequence_accuracy": groups["sequences_right"].sum() / sequence_counts,
            "utterance_accuracy": groups["is_correct"].mean(),
            "sequence_uar": self.recall().groupby(_GROUP_COLUMNS)["recall"].mean(),
            "utterance_uar": by_emotion["is_correct"].mean().groupby(_GROUP_COLUMNS).mean(),
            "commonest_class_rate": groups["majority_sequences"].sum() / sequence_counts,
            "sequences": sequence_counts,
            "utterances": groups.size(),
            "without_sequence": groups["sequences"].agg(lambda counts: (counts == 0).sum()),
        }
        return pd.DataFrame(columns).reindex(sequence_counts.index).reset_index()

    def recall(self) -> pd.DataFrame:
        """Compute the sequence-level recall per task, normalisation, speaker and emotion."""
        groups = self.predictions.groupby([*_GROUP_COLUMNS, "emotion"], sort=False)
        recalls = groups["sequences_right"].sum() / groups["sequences"].sum()
        return recalls.rename("recall").reset_index()

    def by_speaker(self, task: str, measure: str = "sequence_accuracy") -> pd.DataFrame:
        """Pivot the column `measure` of `accuracy`: speakers in rows, normalisations in columns."""
        rows = self.accuracy.query("task == @task")
        table = rows.pivot(index="speaker", columns="normalisation", values=measure)
        return table[rows["normalisation"].unique()]

    def speaker_table(self, task: str, *, by_emotion: bool = False) -> pd.DataFrame:
        """Build the paper's table: each speaker's sequence accuracy, and the mean over speakers.

        `by_emotion` adds each emotion's recall.
        """
        table = self.by_speaker(task)
        if by_emotion:
            recalls = self.recall().query("task == @task")
            tables = {
                name: rows.pivot(index="speaker", columns="emotion", values="recall").assign(
                    overall=table[name]
                )
                for name, rows in recalls.groupby("normalisation", sort=False)
            }
            table = pd.concat(tables, axis=1)
        return pd.concat([table, table.mean().to_frame("mean").T]).rename_axis("speaker")

    def confusion(self, task: str, normalisation: str) -> pd.DataFrame:
        """Compute the sequence-level confusion matrix over all speakers."""
        rows = self.predictions.query("task == @task and normalisation == @normalisation")
        votes = rows.set_index("emotion").filter(regex="^votes_").dropna(axis=1).stack()
        predicted = votes.index.get_level_values(1).str.removeprefix("votes_")
        return confusion_matrix(votes.index.get_level_values(0), predicted, votes)


def emotion_experiment(
    corpus: pd.DataFrame,
    *,
    features: Features = prosodic_features,
    normalisers: Mapping[str, Normaliser] = NORMALISERS,
    classifier: Classifier | None = None,
    tasks: Tasks = TASKS,
    sequence_length: int = 10,
    n_jobs: int = -1,
) -> EmotionResults:
    """Cross-validate a sequence classifier by speaker, for each task and normalisation.

    The folds are leave-one-speaker-out, or ten folds above 24 speakers.

    Parameters
    ----------
    corpus : pandas.DataFrame
        A table from `load_corpus`, with an `emotion` column.
    features : callable
        `features(y, sr=sr)` returns (n_frames, n_features), with NaN in the frames to ignore.
    normalisers : mapping of str to callable
        Each maps one speaker's (n_frames, n_features) to the same shape.
    classifier : callable, optional
        Takes each emotion's training sequences, and returns a function that maps sequences to
        scores of shape (n_sequences, n_emotions). The default is the paper's, `hmm_classifier()`.
    tasks : mapping of str to sequence of str
        The emotions of each task. A task that the corpus cannot support is skipped.
    sequence_length : int
        Consecutive voiced frames per sequence.
    n_jobs : int
        Parallel jobs; -1 uses all cores.

    Returns
    -------
    EmotionResults

    Examples
    --------
    >>> import voxlib
    >>> corpus = voxlib.load_corpus("synthetic").query("speaker <= 's02'")
    >>> results = emotion_experiment(
    ...     corpus, classifier=hmm_classifier(2, 1), tasks={"two": ["neutral", "anger"]}, n_jobs=1
    ... )
    >>> results.by_speaker("two").columns.tolist()
    ['none', 'zscore', 'warp']
    """
    record_corpus(corpus)
    usable, left_out = screen(corpus, n_jobs=n_jobs)
    prepared, skipped = prepare_tasks(usable, tasks, features, sequence_length, n_jobs)
    classifier = classifier or hmm_classifier()
    jobs = []
    for task, (rows, clips) in prepared.items():
        for name, normaliser in normalisers.items():
            normalised = normalise_speakers(clips, rows["speaker"], normaliser)
            labelled = rows.assign(task=task, normalisation=name)
            for fold in make_speaker_folds(rows["speaker"]):
                jobs.append((labelled, normalised, fold, tasks[task], classifier, sequence_length))
    tables = run_cached(_run_fold, jobs, n_jobs=n_jobs, label="Holding out speakers")
    return EmotionResults(pd.concat(tables, ignore_index=True), left_out, skipped)


def paper_tasks(emotions: Sequence[str] = ()) -> Tasks:
    """Return the paper's two tasks or, given `emotions`, the one task that classifies them.

    >>> list(paper_tasks(["anger", "neutral"])), list(paper_tasks(["fear", "calm", "anger"]))
    (['two_class'], ['3_class'])
    """
    if not emotions:
        return TASKS
    matching = {name: task for name, task in TASKS.items() if sorted(task) == sorted(emotions)}
    return matching or {f"{len(emotions)}_class": tuple(emotions)}


@cached
def train_classifier(
    clips: Sequence[np.ndarray],
    labels: Sequence[str],
    emotions: Sequence[str],
    classifier: Classifier,
    sequence_length: int,
) -> Scorer:
    """Train `classifier` on each emotion's sequences."""
    clips_by_emotion = [
        [clip for clip, label in zip(clips, labels, strict=True) if label == emotion]
        for emotion in emotions
    ]
    return classifier([voiced_sequences(group, sequence_length) for group in clips_by_emotion])


def classify_utterances(
    scorer: Scorer,
    rows: pd.DataFrame,
    clips: Sequence[np.ndarray],
    emotions: Sequence[str],
    sequence_length: int,
) -> pd.DataFrame:
    """Return rows of `EmotionResults.predictions`. An utterance's score sums its sequences'."""
    sequences = voiced_sequences(clips, sequence_length)
    votes, total_scores = np.zeros((2, len(rows), len(emotions)))
    if len(sequences):
        scores = scorer(sequences)
        np.add.at(votes, (sequences.clips, scores.argmax(axis=1)), 1)
        np.add.at(total_scores, sequences.clips, scores)
    labels = np.array(emotions, object)
    return rows.filter(["task", "normalisation", "path", "start", "speaker", "emotion"]).assign(
        predicted=np.where(
            votes.any(axis=1), labels[total_scores.argmax(axis=1)], NO_SEQUENCE_LABEL
        ),
        sequences=votes.sum(axis=1).astype(int),
        sequences_right=votes[rows["emotion"].to_numpy()[:, None] == labels].astype(int),
        **{f"votes_{emotion}": votes[:, k] for k, emotion in enumerate(emotions)},
    )


def _run_fold(
    rows: pd.DataFrame,
    clips: list[np.ndarray],
    test_speakers: list[str],
    emotions: Sequence[str],
    classifier: Classifier,
    sequence_length: int,
) -> pd.DataFrame:
    (train_rows, train_clips), (test_rows, test_clips) = hold_out(rows, clips, test_speakers)
    scorer = train_classifier(
        train_clips, train_rows["emotion"], emotions, classifier, sequence_length
    )
    return classify_utterances(scorer, test_rows, test_clips, emotions, sequence_length)
