"""Time and working memory for ten times the audio duration."""

import os
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile

import voxlib
from benchmarks.timing import Task, time_tasks
from voxlib.experiments.extraction import extract
from voxlib.experiments.screening import screen
from voxlib.experiments.training import train_emotion_model


def run_benchmark(corpus: pd.DataFrame) -> None:
    clips = [voxlib.load_audio(path, 16000)[0] for path in corpus["path"]]
    recordings = [np.resize(np.concatenate(clips), 16000 * seconds) for seconds in (360, 3600)]
    functions = {
        name: getattr(voxlib, name) for name in ("yin", "prosodic_features", "mfcc", "cog_ratio")
    }
    functions["EmotionModel.over_time"] = train_emotion_model(corpus).over_time
    print("\n| Function | 6 min | 60 min | Growth | Working memory |\n|---|---|---|---|---|")
    for name, function in functions.items():
        tasks = [partial(function, y, sr=16000) for y in recordings]
        (short_time, long_time), _ = time_tasks(*tasks, repeats=3)
        memory = " and ".join(f"{_measure_working_megabytes(task):.0f} MB" for task in tasks)
        cells = f"{short_time:.3f} s | {long_time:.2f} s | {long_time / short_time:.1f} ×"
        print(f"| `{name}` | {cells} | {memory} |")
    base_time, tenfold_time = (_time_corpus_extraction(clips, copy_count) for copy_count in (1, 10))
    print(f"\nScreening and extracting {len(clips)} files: {base_time:.1f} s.", end=" ")
    print(f"Tenfold: {tenfold_time:.1f} s")


def _measure_working_megabytes(task: Task) -> float:
    """Return the peak of allocated memory, minus the memory that the result retains."""
    tracemalloc.start()
    result = task()
    retained, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return (peak - retained) / 1e6


def _time_corpus_extraction(clips: list[np.ndarray], copy_count: int) -> float:
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, VOXLIB_CACHE=directory):
        paths = [Path(directory) / f"{i}.wav" for i in range(copy_count * len(clips))]
        for i, path in enumerate(paths):
            soundfile.write(path, clips[i // copy_count][i % copy_count :], 16000)
        start_time = time.perf_counter()
        usable = screen(pd.DataFrame({"path": paths, "speaker": "a"}), n_jobs=1).usable
        extract(usable, voxlib.prosodic_features, sr=16000, n_jobs=1)
        return time.perf_counter() - start_time
