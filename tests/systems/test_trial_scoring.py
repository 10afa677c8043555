import numpy as np
import pandas as pd
import pytest

from voxlib.experiments.screening import drop_rows_without_speech
from voxlib.systems.cosine import score_cosine
from voxlib.systems.trial_scoring import Speech, score_trials

SAVED_COLUMNS = (
    "effort model_speaker test_speaker score half test_frames same_sex target model_sex test_sex"
).split()


def score_difference(enrolments, tests):
    return np.array(
        [[test.item() - enrolment.item() for enrolment in enrolments] for test in tests]
    )


@pytest.fixture
def speech():
    """Two speakers with one clip in each half. A clip is one frame with a distinct value."""
    rows = pd.DataFrame({"speaker": list("aabb"), "half": [0, 1, 0, 1], "effort": "normal"})
    rows["sex"] = rows["speaker"].map({"a": "female", "b": "male"})
    return Speech(rows, [np.array([[value]]) for value in (1.0, 2.0, 10.0, 20.0)])


def test_each_score_is_in_the_row_of_its_model_and_test(speech):
    trials = score_trials(score_difference, speech)
    assert list(trials) == SAVED_COLUMNS
    assert trials.query("half == 1").drop(columns=["effort", "half"]).to_numpy().tolist() == [
        ["a", "a", 1, 1, True, True, "female", "female"],
        ["b", "a", -8, 1, False, False, "male", "female"],
        ["a", "b", 19, 1, False, False, "female", "male"],
        ["b", "b", 10, 1, True, True, "male", "male"],
    ]


@pytest.mark.parametrize("query", ["half == 0", "half == 1", "half == 2"])
def test_table_without_trials_has_the_same_columns(speech, query):
    trials = score_trials(score_difference, speech.where(speech.rows.eval(query)), quality=len)
    assert trials.empty and list(trials) == [*SAVED_COLUMNS, "quality"]


def test_paired_cosines_are_the_diagonal_of_the_matrix():
    tests, models = np.random.default_rng(0).normal(size=(2, 5, 3))
    norms = np.outer(np.linalg.norm(tests, axis=1), np.linalg.norm(models, axis=1))
    np.testing.assert_allclose(matrix := score_cosine(tests, models), tests @ models.T / norms)
    np.testing.assert_allclose(score_cosine(tests, models, paired=True), np.diag(matrix))


@pytest.mark.parametrize(
    ("features", "kept", "reasons"),
    [(["", "x", ""], [8], ["first", "third"]), (["x", "y", "z"], [7, 8, 9], [])],
)
def test_dropping_rows_keeps_features_and_reasons_aligned(features, kept, reasons):
    rows = pd.DataFrame({"path": list("abc"), "reason": ["first", "second", "third"]}, [7, 8, 9])
    rows, remaining, left_out = drop_rows_without_speech(rows, features, reason=rows["reason"])
    assert rows.index.tolist() == kept and remaining == [item for item in features if item]
    assert left_out["reason"].tolist() == reasons
