"""A small sample of MFCC frames, for the step-by-step examples in notebooks 05 and 08."""

from functools import partial

import numpy as np
import pandas as pd

from voxlib.errors import InputError
from voxlib.experiments.extraction import extract
from voxlib.experiments.screening import common_rate, require_columns
from voxlib.features.cepstra import mfcc
from voxlib.features.vad.energy import extract_speech_frames

MIN_SPEAKERS, MAX_SPEAKERS, MAX_CLIPS = 4, 16, 6
MIN_FRAMES, MAX_FRAMES = 20, 600


def few_voices(
    corpus: pd.DataFrame, n_cepstra: int, *, codec: str, n_jobs: int
) -> dict[str, list[np.ndarray]]:
    """Return two (n_frames, n_cepstra) arrays of normal-effort speech for up to 16 speakers.

    `corpus` must be screened. Each array covers at most 3 s, without cepstral mean subtraction.
    """
    require_columns(corpus, ["effort"], "Verification enrols at normal effort, so it")
    normal_effort = corpus[corpus["effort"].isin(["normal"])]
    speakers = sorted(set(normal_effort["speaker"]))[:MAX_SPEAKERS]
    rows = normal_effort[normal_effort["speaker"].isin(speakers)].groupby("speaker").head(MAX_CLIPS)
    features = partial(extract_speech_frames, features=mfcc, subtract_mean=False)
    clips = extract(rows, features, sr=common_rate(corpus), codec=codec, n_jobs=n_jobs)
    segments = {}
    for speaker, indices in rows.groupby("speaker").indices.items():
        frames = np.concatenate([clips[i] for i in indices])[:MAX_FRAMES, :n_cepstra]
        if len(frames) >= MIN_FRAMES:
            segments[speaker] = np.array_split(frames.astype(float), 2)
    if len(segments) < MIN_SPEAKERS:
        raise InputError(
            "Verification needs at least four speakers of one sex with normal-effort speech, and "
            f"{len(segments)} have enough. Add more people; fusion and calibration need eight."
        )
    return segments
