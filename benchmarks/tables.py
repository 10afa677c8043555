"""Sethu's tables 1 and 2 from audio, in new processes on two cores, with no features cached."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import report_comparison

VOXLIB_SCRIPT = """
import sys, voxlib
from voxlib.experiments.emotion import emotion_experiment
from voxlib.warping import unchanged
corpus = voxlib.load_corpus(sys.argv[1])
results = emotion_experiment(corpus, normalisers={"none": unchanged, "warp": voxlib.warp}, n_jobs=2)
groups = results.accuracy.groupby(["task", "normalisation"], sort=False)
print(groups["sequence_accuracy"].mean().tolist())
"""


def run_benchmark(corpus: pd.DataFrame) -> None:
    times, means = [], []
    with tempfile.TemporaryDirectory() as directory:
        corpus.to_csv(manifest := Path(directory) / "corpus.csv", index=False)
        for arguments in (["-c", VOXLIB_SCRIPT], ["-m", "benchmarks.plain_script"]):
            start_time = time.perf_counter()
            output = subprocess.check_output(
                [sys.executable, *arguments, manifest], env=os.environ | {"VOXLIB_CACHE": directory}
            )
            times.append(time.perf_counter() - start_time)
            means.append(json.loads(output))
    # The two voicing rules select different frames, so the accuracies agree only roughly.
    difference = np.abs(np.subtract(*means)).max()
    report_comparison(
        "Sethu's tables 1 and 2, two cores", "librosa + pomegranate", times, difference, 0.08
    )
