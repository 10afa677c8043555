"""Compare an exercise's answer with a recomputed value, and give a hint for each known error."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from voxlib.lesson.display import say


class IncorrectAnswerError(AssertionError):
    """An incorrect answer. IPython displays the message without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def check_answer(
    answer: Any,
    compute_expected: Callable[[], Any],
    *,
    hint: str,
    known_errors: Mapping[str, Callable[[], Any]] | None = None,
    extract_value: Callable[[Any], Any] = lambda answer: answer,
    tolerance: float = 1e-3,
) -> None:
    """Display "Correct." if `extract_value(answer)` is close to `compute_expected()`, or raise.

    `known_errors` maps a hint to a function that computes that error's value; `hint` is the
    default. An `answer` of None is unattempted, which raises only when nbgrader runs the cell.
    """
    if answer is None:
        if os.environ.get("NBGRADER_EXECUTION"):  # set by `nbgrader autograde` and `validate`
            raise IncorrectAnswerError("Not answered.")
        return say("Not answered yet.")
    try:
        actual = extract_value(answer)
    except IncorrectAnswerError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise IncorrectAnswerError(f"Not yet. Your answer raised {cause}. {hint}") from None
    if is_close(actual, compute_expected(), tolerance):
        return say("Correct.")
    for error_hint, compute_incorrect in (known_errors or {}).items():
        if is_close(actual, compute_incorrect(), tolerance):
            raise IncorrectAnswerError(f"Not yet. {error_hint}")
    raise IncorrectAnswerError(f"Not yet. {hint}")


def is_close(actual: Any, expected: Any, tolerance: float) -> bool:
    """Compare arrays, or mappings of them, with `tolerance` relative to max(abs(`expected`)).

    >>> is_close([1, 2.001], [1, 2], 1e-3), is_close(1, [1, 1], 1e-3), is_close("a", 1, 1e-3)
    (True, False, False)
    """
    if isinstance(expected, Mapping):
        actual = actual.to_dict() if isinstance(actual, pd.Series) else actual
        same_keys = isinstance(actual, Mapping) and set(actual) == set(expected)
        return same_keys and all(is_close(actual[k], expected[k], tolerance) for k in expected)
    try:
        expected, actual = (np.squeeze(np.asarray(value, float)) for value in (expected, actual))
    except TypeError, ValueError:
        return False
    atol = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0) + 1e-12
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, atol, equal_nan=True)
