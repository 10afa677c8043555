"""Recall and speed of the saved models' voice activity detector on real speech.

Run it as `python -m benchmarks.speech nemo librispeech`, with any corpora that are on disk.
"""

import sys
import time

import numpy as np
import pandas as pd

import voxlib
from voxlib.features.cepstra import FRAME_LENGTH, HOP
from voxlib.features.speech import frame_level
from voxlib.features.stretches import MIN_SPEECH_SECONDS, speech_stretches

LOUD_DB = 12  # in a speech-only clip, frames within this range of the peak count as speech
CLIPS_PER_EMOTION = 100


def evaluate_clip(path: str) -> dict[str, float]:
    """Return the recall of loud frames, and whether the clip or its loudest 0.5 s is missed."""
    y, sr = voxlib.load_audio(path)
    level, start_time = frame_level(y, sr=sr), time.process_time()
    segments = speech_stretches(y, sr=sr)
    speed = len(y) / sr / max(time.process_time() - start_time, 1e-6)
    loud_times = np.flatnonzero(level > level.max() - LOUD_DB) * HOP + FRAME_LENGTH / 2
    start_index = max(0, round((level.argmax() * HOP - 0.25) * sr))
    excerpt = y[start_index:][: sr // 2]
    return {
        "loud frames kept, %": 100 * (np.searchsorted(segments.ravel(), loud_times) % 2).mean(),
        "clips lost, %": 100 * (np.diff(segments).sum() < MIN_SPEECH_SECONDS),
        "half seconds lost, %": 100 * (not len(speech_stretches(excerpt, sr=sr))),
        "× real time": speed,
    }


if __name__ == "__main__":
    for name in sys.argv[1:]:
        corpus = voxlib.load_corpus(name)
        corpus["emotion"] = corpus.get("emotion", "read")
        rows = corpus.sample(frac=1, random_state=0).groupby("emotion").head(CLIPS_PER_EMOTION)
        by_emotion = pd.DataFrame(map(evaluate_clip, rows["path"]), rows.index).groupby(
            rows["emotion"]
        )
        table = by_emotion.mean().assign(clips=by_emotion.size())
        print(name, table.round(1).to_string(), sep="\n", flush=True)
