"""Select an emotion task's rows, extract their features, and validate them for cross-validation."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from voxlib.errors import InputError
from voxlib.experiments.extraction import Features, extract
from voxlib.experiments.screening import common_rate, require_columns, require_speakers
from voxlib.features.sequences import sequence_starts
from voxlib.splits import make_speaker_folds

Tasks = Mapping[str, Sequence[str]]  # each task's name, and the emotions that it classifies


def prepare_tasks(
    usable: pd.DataFrame, tasks: Tasks, features: Features, sequence_length: int, n_jobs: int
) -> tuple[dict[str, tuple[pd.DataFrame, list[np.ndarray]]], dict[str, str]]:
    """Return the rows and features of each runnable task, and the reason for each skipped task."""
    all_emotions = [emotion for emotions in tasks.values() for emotion in emotions]
    rows = select_emotion_rows(usable, all_emotions)
    clips = _extract_frames(rows, features, common_rate(usable), n_jobs)
    prepared, skipped = {}, {}
    for task, emotions in tasks.items():
        if problem := _find_unmet_sequence_requirement(rows, clips, emotions, sequence_length):
            skipped[task] = f"The task {task} {problem}"
            continue
        in_task = rows["emotion"].isin(emotions).to_numpy()
        prepared[task] = rows[in_task].reset_index(drop=True), list(compress(clips, in_task))
    if not prepared:
        raise _make_task_error(" ".join(skipped.values()), usable)
    return prepared, skipped


def prepare_task(
    usable: pd.DataFrame,
    emotions: Sequence[str],
    features: Features,
    sequence_length: int,
    *,
    sr: int,
    n_jobs: int,
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return the rows of one task, and their features at the sample rate `sr`."""
    rows = select_emotion_rows(usable, emotions)
    clips = _extract_frames(rows, features, sr, n_jobs)
    if problem := _find_unmet_sequence_requirement(rows, clips, emotions, sequence_length):
        raise _make_task_error(f"The experiment {problem}", usable)
    return rows, clips


def list_emotions(corpus: pd.DataFrame) -> list[str]:
    """Return the sorted labels of the `emotion` column, which is required."""
    require_columns(corpus, ["emotion"], "Emotion recognition")
    return sorted(corpus["emotion"].dropna().unique())


def select_emotion_rows(usable: pd.DataFrame, emotions: Sequence[str]) -> pd.DataFrame:
    """Select the rows of `emotions` from a screened corpus, which must have labels and speakers."""
    require_columns(usable, ["emotion"], "Emotion recognition")
    require_speakers(usable)
    make_speaker_folds(usable["speaker"])  # raises for fewer than two speakers
    return usable[usable["emotion"].isin(emotions)].reset_index(drop=True)


def find_unmet_requirement(rows: pd.DataFrame, emotions: Sequence[str]) -> str | None:
    """Return why `emotions` cannot be cross-validated by speaker ("needs ..."), or None."""
    if len(set(emotions)) < max(2, len(emotions)):
        return f"needs at least two emotions, without duplicates, and has {', '.join(emotions)}."
    speakers_by_emotion = rows.groupby("emotion")["speaker"].agg(set).reindex(emotions)
    if missing := speakers_by_emotion.index[speakers_by_emotion.isna()].tolist():
        return f"needs voiced speech labelled {', '.join(missing)}, and the corpus has none."
    speaker_ids = rows["speaker"]
    for fold in make_speaker_folds(speaker_ids) if speaker_ids.nunique() > 1 else [speaker_ids]:
        for emotion, speakers in speakers_by_emotion.items():
            if speakers <= set(fold):
                return (
                    f"needs {emotion} from at least two speakers in different folds, and only "
                    f"{', '.join(sorted(speakers))} has it. Record more speakers, or choose other "
                    "`emotions`."
                )
    return None


def _extract_frames(
    rows: pd.DataFrame, features: Features, sr: int, n_jobs: int
) -> list[np.ndarray]:
    clips = extract(rows, features, sr=sr, n_jobs=n_jobs)
    for clip in clips:
        if clip.ndim != 2:
            raise InputError(
                f"`features` must return shape (n_frames, n_features), got {clip.shape}. "
                "Use x[:, None] for one feature."
            )
    return clips


def _find_unmet_sequence_requirement(
    rows: pd.DataFrame, clips: list[np.ndarray], emotions: Sequence[str], sequence_length: int
) -> str | None:
    """Apply `find_unmet_requirement` to the rows that contain a sequence, and name the cause."""

    def is_too_long(length: int) -> bool:
        has_sequence = [len(sequence_starts(clip, length)) > 0 for clip in clips]
        return find_unmet_requirement(rows.loc[has_sequence], emotions) is not None

    if not is_too_long(sequence_length):
        return None
    if problem := find_unmet_requirement(rows, emotions):
        return problem
    lengths = range(1, min(sequence_length, max(map(len, clips)) + 1))
    if max_length := bisect_left(lengths, True, key=is_too_long):
        return (
            f"finds too few runs of sequence_length={sequence_length} voiced frames. Lower "
            f"`sequence_length` to at most {max_length}; the paper's is 10."
        )
    return (
        f"needs voiced speech of {', '.join(emotions)} from two speakers each, and too few of "
        "their recordings have a voiced frame. Check them, and the pitch tracker's `threshold`."
    )


def _make_task_error(message: str, usable: pd.DataFrame) -> InputError:
    return InputError(
        f"{message} The corpus's emotions are {', '.join(list_emotions(usable))}; a notebook's "
        "`emotions` parameter selects among them."
    )
