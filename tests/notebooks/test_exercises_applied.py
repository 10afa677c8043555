"""The exercises of notebooks 09 to 11: solutions and known errors, on small synthetic inputs."""

import re

import numpy as np
import pandas as pd
import pytest

import voxlib
from voxlib.cli.notebooks import read_notebook
from voxlib.experiments.extraction import extract
from voxlib.features.speaker_network import cepstral_vector
from voxlib.features.speaker_network.embeddings import normalise_length
from voxlib.files import NOTEBOOKS
from voxlib.lesson.exercises import replication, speaker_networks, your_recordings
from voxlib.lesson.marking import IncorrectAnswerError
from voxlib.metrics.pooling import pool
from voxlib.systems.verifier import Comparison

CHECK_MODULES = {"09": your_recordings, "10": speaker_networks, "11": replication}
# (notebook, exercise, substring of the solution, its replacement, substring of the hint)
KNOWN_ERRORS = [
    ("09", 0, "odds / (1 + odds)", "odds", "That is the odds"),
    ("09", 0, " / 999", "", "prior odds"),
    ("09", 0, "np.exp(result.score)", "10**result.score", "natural logarithm"),
    ("09", 1, '"nearest"', '"live"', "That is live"),
    ("09", 1, ".mean()", "", "mean over time"),
    ("09", 2, 'trials[trials["target"]]', "trials", "only the target"),
    ("09", 2, "trials[trials", "trials[~trials", "non-target"),
    ("10", 0, " / np.linalg.norm(first) / np.linalg.norm(second)", "", "dot product"),
    ("10", 0, "y[len(y) // 2 :]", "y", "with the whole"),
    ("10", 1, " / np.linalg.norm(left, axis=1, keepdims=True)", "", "to length 1"),
    ("10", 1, ", axis=1, keepdims=True", "", "its own norm"),
    ("10", 1, "np.outer(vectors @ direction, direction)", "vectors @ direction", "ValueError"),
    ("10", 2, "same_sex & ", "", "same sex"),
    ("10", 2, "~np.eye(len(rows), dtype=bool)", "True", "with itself"),
    ("11", 0, "** -0.5", "** -1", "square root"),
    ("11", 0, "errors**2", "errors", "squared error"),
    ("11", 1, ".mean.estimate", ".spread", "Return a list"),
    (
        "11",
        1,
        "pool(np.delete(effects, k), np.delete(errors, k)).mean.estimate",
        "np.delete(effects, k).mean()",
        "unweighted mean",
    ),
    ("11", 2, "** 2", "", "four times"),
    ("11", 2, "0.01", "0.02", "each side"),
]


@pytest.fixture(scope="module")
def namespaces(small_corpus, root):
    model = voxlib.load_model(root / "tests/systems/format_1/emotion.npz")

    def build_namespace(seed):
        rng, rows = np.random.default_rng(seed), small_corpus[seed:].reset_index(drop=True)
        embeddings = normalise_length(
            np.array(extract(rows, cepstral_vector, sr=16000, n_jobs=1), float)
        )
        table = pd.DataFrame({"corpus": ["c"], "low": 0.01, "high": 0.06 + 0.02 * seed})
        trials = pd.DataFrame({"test_speaker": list("aabb") * 2, "target": [True, False] * 4})
        return {
            **{"np": np, "pool": pool, "seed": seed, "model": model, "network": cepstral_vector},
            **{"y": voxlib.load_audio(rows["path"][0])[0], "sr": 16000, "rows": rows},
            **{"vectors": embeddings, "cosines": embeddings @ embeddings.T},
            **{"errors": rng.uniform(0.01, 0.05, 3), "table": table, "chosen": {"c": rows}},
            "result": Comparison(5.0 - 7 * seed, True, 2.0),
            "trials": trials.assign(score=rng.normal(size=8)),
        }

    return [build_namespace(0), build_namespace(1)]


def submit_solution(namespace, notebook_id, exercise, old="", new=""):
    cells = read_notebook(next(NOTEBOOKS.glob(f"{notebook_id}_*"))).cells
    answer, check = (
        [cell.source for cell in cells if tag in cell.metadata.get("tags", [])][exercise]
        for tag in ("answer", "check")
    )
    (code,) = re.findall(r"```python\n(.*?)```", answer, re.DOTALL)
    assert old in code
    exec(f"{code.replace(old, new)}\n{check}", namespace | {"checks": CHECK_MODULES[notebook_id]})


@pytest.mark.parametrize("variant", [0, 1])
@pytest.mark.parametrize("exercise", range(3))
@pytest.mark.parametrize("notebook_id", CHECK_MODULES)
def test_solution_is_accepted(namespaces, notebook_id, exercise, variant, capsys):
    submit_solution(namespaces[variant], notebook_id, exercise)
    assert "Correct." in capsys.readouterr().out


@pytest.mark.parametrize(("notebook_id", "exercise", "old", "new", "hint"), KNOWN_ERRORS)
def test_known_error_raises_its_hint(namespaces, notebook_id, exercise, old, new, hint):
    with pytest.raises(IncorrectAnswerError, match=hint):
        submit_solution(namespaces[0], notebook_id, exercise, old, new)
