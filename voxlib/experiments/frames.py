"""A corpus as one table of voiced frames, for plotting feature distributions. See notebook 02."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from voxlib.experiments.emotion import TASKS
from voxlib.experiments.emotion_tasks import list_emotions, prepare_task
from voxlib.experiments.screening import common_rate, screen
from voxlib.features.prosody import NAMES, prosodic_features
from voxlib.provenance import record_corpus
from voxlib.warping import Normaliser, normalise_speakers


def paper_emotions(corpus: pd.DataFrame) -> list[str]:
    """Return the paper's emotions that `corpus` has or, if fewer than two, all of its emotions."""
    present = list_emotions(corpus)
    common = [emotion for emotion in TASKS["five_class"] if emotion in present]
    return common if len(common) > 1 else present


def frame_table(corpus: pd.DataFrame, *, emotions: Sequence[str], n_jobs: int = -1) -> pd.DataFrame:
    """Tabulate each voiced frame's four prosodic features, with its speaker, emotion and sex."""
    record_corpus(corpus)
    usable = screen(corpus, n_jobs=n_jobs).usable
    sr = common_rate(usable)
    rows, clips = prepare_task(usable, emotions, prosodic_features, 1, sr=sr, n_jobs=n_jobs)
    labels = rows.reindex(columns=["speaker", "emotion", "sex"])
    table = labels.loc[rows.index.repeat([len(clip) for clip in clips])].reset_index(drop=True)
    table[list(NAMES)] = np.concatenate(clips).astype(float)
    return table.dropna(subset="pitch").reset_index(drop=True)


def normalised_table(frames: pd.DataFrame, normaliser: Normaliser) -> pd.DataFrame:
    """Return a copy of a `frame_table`, with `normaliser` applied to each speaker's features."""
    groups = frames[list(NAMES)].groupby(frames["speaker"])
    arrays = [speaker_frames.to_numpy() for _, speaker_frames in groups]
    normalised = normalise_speakers(arrays, groups.groups, normaliser)
    index = np.concatenate([speaker_frames.index for _, speaker_frames in groups])
    return frames.assign(**pd.DataFrame(np.concatenate(normalised), index, NAMES, dtype=float))
