import numpy as np
import pandas as pd
import pytest

from voxlib import InputError, splits


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_speakers_without_a_sex_form_their_own_stratum(dtype):
    sexes = pd.Series(["m", "m", None, np.nan, None, "f", None], dtype=dtype)
    rows = pd.DataFrame({"speaker": list("abcdeff"), "sex": sexes})
    assert splits.alternating_folds(rows) == [["a", "c", "e", "f"], ["b", "d"]]


@pytest.mark.parametrize("columns", [{}, {"sex": None}])
def test_inner_folds_count_speakers_without_a_sex(columns):
    rows = pd.DataFrame({"speaker": list("abcdef"), **columns})
    assert splits.make_inner_folds(rows, 5) == [["a", "d"], ["b", "e"], ["c", "f"]]


def test_rows_without_a_text_or_an_effort_are_assigned_a_half():
    rows = pd.DataFrame({"speaker": "a", "text": None, "effort": None, "session": list("1122")})
    text_halves = splits.assign_text_halves(rows)
    assert text_halves.tolist() == [0, 1, 0, 1]
    assert splits.assign_session_halves(rows, text_halves).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "split",
    [
        splits.alternating_folds,
        splits.assign_text_halves,
        lambda rows: splits.assign_session_halves(rows, pd.Series([0, 1, 0])),
        lambda rows: splits.make_inner_folds(rows, 2),
        lambda rows: splits.make_speaker_folds(rows["speaker"]),
        lambda rows: splits.hold_out(rows, [np.ones(1)] * 3, ["a"]),
        lambda rows: splits.search_splits(rows["speaker"].to_numpy(), 2, 10),
    ],
)
def test_a_missing_speaker_id_raises(split):
    rows = pd.DataFrame({"speaker": ["a", "b", None], "text": "A", "session": "1"})
    with pytest.raises(InputError, match="first at index 2"):
        split(rows.assign(sex="f", effort="normal"))


def test_hold_out_needs_one_clip_for_each_row():
    with pytest.raises(InputError, match=r"len\(rows\) is 3, len\(clips\) is 2"):
        splits.hold_out(pd.DataFrame({"speaker": list("abc")}), [np.ones(1)] * 2, ["a"])
