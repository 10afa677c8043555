"""The table of verification trials: its columns, its constructor, and its two classes.

A trial scores one test against one enrolled speaker model. Every table of trials has `score` and
`target`, which is true where both sides are the same speaker. The other `COLUMNS` describe the
two sides, and are present where the protocol knows them.
"""

import numpy as np
import pandas as pd

TESTED_EFFORTS = ("normal", "high")
SPEAKER_COLUMNS = ["model_speaker", "test_speaker"]
COLUMNS = (
    "effort",  # the test's vocal effort; enrolment is at normal effort
    *SPEAKER_COLUMNS,
    "path",  # the test's file, if the test is one clip
    "score",  # higher means more likely the same speaker
    "half",  # 0 or 1: the half of the texts or sessions that the test comes from
    "test_frames",  # the test's frame count
    "same_sex",
    "target",
    "model_sex",
    "test_sex",
)


def build_trials(
    tests: pd.DataFrame, models: pd.DataFrame, scores: np.ndarray | None = None
) -> pd.DataFrame:
    """Pair every test with every model. `scores` has the shape (n_tests, n_models).

    Columns of `tests` and `models` that are not in `COLUMNS` come last.

    >>> tests = pd.DataFrame({"test_speaker": ["ana"]})
    >>> build_trials(tests, pd.DataFrame({"model_speaker": ["ana", "ben"]}), np.array([[2, -1]]))
      model_speaker test_speaker  score  target
    0           ana          ana      2    True
    1           ben          ana     -1   False
    """
    trials = tests.merge(models, how="cross")
    trials["target"] = trials["model_speaker"] == trials["test_speaker"]
    if "test_sex" in trials:
        trials["same_sex"] = trials["model_sex"] == trials["test_sex"]
    if scores is not None:
        trials["score"] = np.ravel(scores)
    standard_columns = [name for name in COLUMNS if name in trials]
    return trials[[*standard_columns, *trials.columns.drop(standard_columns)]]


def split_scores(trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return (target scores, non-target scores)."""
    scores, is_target = trials["score"], trials["target"]
    return scores[is_target].to_numpy(), scores[~is_target].to_numpy()


def has_both_classes(trials: pd.DataFrame) -> bool:
    """Whether there are target and non-target trials, as error rates and calibration require."""
    return trials["target"].nunique() == 2
