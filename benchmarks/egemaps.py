"""`handcrafted` against openSMILE's eGeMAPS: extraction time, and UAR with the same classifier."""

from functools import cache

import numpy as np
import opensmile
import pandas as pd

import voxlib
from benchmarks.timing import time_tasks
from voxlib.experiments.utterances import (
    HANDCRAFTED,
    UtteranceSystem,
    uar_table,
    utterance_experiment,
)


@cache
def _get_extractor() -> opensmile.Smile:
    return opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)


def extract_egemaps(y: np.ndarray, *, sr: int) -> np.ndarray:
    return _get_extractor()(y, sr).ravel()


def run_benchmark(corpus: pd.DataFrame) -> None:
    clips = [voxlib.load_audio(path) for path in corpus["path"][::5]]
    (voxlib_time, peer_time), _ = time_tasks(
        lambda: [HANDCRAFTED.features(y, sr=sr) for y, sr in clips],
        lambda: [extract_egemaps(y, sr=sr) for y, sr in clips],
        repeats=2,
    )
    ratio = peer_time / voxlib_time
    print(f"\nhandcrafted {voxlib_time:.2f} s, eGeMAPS {peer_time:.2f} s: {ratio:.0f} ×")
    systems = {
        "handcrafted": HANDCRAFTED,
        "egemaps": UtteranceSystem(extract_egemaps, HANDCRAFTED.learn),
    }
    print(
        uar_table(utterance_experiment(corpus, systems).predictions).round(3).to_string(index=False)
    )
