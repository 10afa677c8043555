"""Notebooks run in new processes on every core, with a cold and then a warm cache."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from voxlib.corpora.loading import find_corpus
from voxlib.files import NOTEBOOKS

EXPERIMENT_SCRIPT = """
import sys
from voxlib.corpora.loading import choose_corpus
from voxlib.experiments.emotion import emotion_experiment
from voxlib.models.classifiers import hmm_classifier
emotion_experiment(choose_corpus("", "emodb"), classifier=hmm_classifier(int(sys.argv[1])))
"""
STATE_COUNT_OPTION = ["-p", "n_states"]
ENTRY_POINTS = {
    "`emotion_experiment` alone": ["-c", EXPERIMENT_SCRIPT],
    "`papermill`": [
        "-m",
        "papermill",
        str(NOTEBOOKS / "03_emotion_hmm.ipynb"),
        "o.ipynb",
        *STATE_COUNT_OPTION,
    ],
    "`voxlib run`": ["-m", "voxlib", "run", "03", *STATE_COUNT_OPTION],
    "`run.py run`": [str(NOTEBOOKS.parent / "run.py"), "run", "03", *STATE_COUNT_OPTION],
}


def run_benchmark(corpus: pd.DataFrame) -> None:
    print("\n| Notebook 03 through | Empty cache | Then with `n_states` 3 |\n|---|---|---|")
    for name, command in ENTRY_POINTS.items():
        with tempfile.TemporaryDirectory() as directory:
            cold_time, warm_time = (
                time_python([*command, state_count], directory)[0] for state_count in "43"
            )
        print(f"| {name} | {cold_time:.1f} s | {warm_time:.1f} s |", flush=True)

    print(f"\n| Run | {' | '.join(f'{n:02}' for n in range(1, 13))} | All |\n" + "|---" * 14 + "|")
    _time_all_notebooks("Synthetic voices", with_corpora=False)
    if all(find_corpus(name) is not None for name in ("emodb", "cremad")):
        _time_all_notebooks("EmoDB and CREMA-D", with_corpora=True)


def _time_all_notebooks(title: str, *, with_corpora: bool) -> None:
    command = ["-m", "voxlib", "run", "-p", "use_encoder", "false"]
    with tempfile.TemporaryDirectory() as directory:
        variables = {} if with_corpora else {"VOXLIB_DATA": directory}
        inodes = []
        for name in (title, "The same again"):
            total_time, output = time_python(command, directory, **variables)
            notebook_times = " | ".join(re.findall(r": (\d+) s, in", output))
            print(f"| {name} | {notebook_times} | {total_time:.0f} |", flush=True)
            entries = Path(directory).glob("cache/entries/*/*.entry")
            # A rewritten entry has a new inode. Reading an entry changes only its timestamp.
            inodes.append({path: path.stat().st_ino for path in entries})
    if not inodes[0] or inodes[0] != inodes[1]:
        raise SystemExit(f"{title}: the second run had cache misses.")


def time_python(arguments: list[str], directory: str, **variables: str) -> tuple[float, str]:
    """Run Python with `arguments` in `directory`. Return the elapsed seconds and its stdout."""
    environment = os.environ | {"VOXLIB_CACHE": f"{directory}/cache", **variables}
    start_time = time.perf_counter()
    result = subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise SystemExit(result.stderr)
    return time.perf_counter() - start_time, result.stdout
