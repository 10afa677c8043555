"""The hidden tests of an nbgrader assignment, which are removed from the students' copies."""

import ast
import os
import re
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
lazy from IPython import get_ipython

from voxlib.lesson.parameters import match_speaker
lazy from voxlib.lesson.marking import IncorrectAnswerError, is_close
lazy from voxlib.lesson.run import Lesson

MIN_SPEAKERS = 4  # with fewer, a lesson cannot hold speakers out

# The reprs of NumPy and pandas values contain these calls, so pasted output does too.
_CONSTRUCTOR = re.compile(r"(np\.)?(array|float|int)\d*|pd\.Series")


def prepare_for_marking(lesson: Lesson, seen_speaker: str = "") -> None:
    """Drop the speaker of the students' examples, so that the values they saw are not the answers.

    That is `seen_speaker`, or else the first. The feedback pages get no audio from the corpus.
    """
    if os.environ.get("NBGRADER_EXECUTION"):  # unset when a teacher runs the source notebook
        os.environ["VOXLIB_NO_AUDIO"] = "1"
    rows = lesson.recordings
    speakers = sorted(rows["speaker"].unique())
    excluded = match_speaker(seen_speaker, speakers) if seen_speaker else speakers[0]
    if len(speakers) > MIN_SPEAKERS:
        lesson.recordings = rows[rows["speaker"] != excluded].reset_index(drop=True)


def exercises_follow() -> None:
    """Snapshot the variables after this cell, so that an incorrect answer can be rolled back."""
    _get_checkpoint().cell_type = "lesson"


def check_follows(*computed: str) -> None:
    """Roll back the answer if this cell fails. Fail now if a name in `computed` is hard-coded."""
    checkpoint = _get_checkpoint()
    checkpoint.cell_type = "check"
    literals = find_hard_coded_values(*checkpoint.answer_cells)
    for name in computed:
        answer = checkpoint.shell.user_ns.get(name)
        # An empty list or dictionary may have been filled since, so compare the values too.
        if name in literals and (
            repr(answer) == repr(literals[name]) or is_close(answer, literals[name], 1e-6)
        ):
            raise IncorrectAnswerError(
                f"`{name}` is typed in. Compute it, so that it holds for any recordings."
            )


def find_hard_coded_values(*cells: str) -> dict[str, Any]:
    """Return the variables whose last assignment in `cells` is a literal, with their values.

    >>> find_hard_coded_values("a = [np.float64(0.5)]; b = a; d = 0", "for k in x: d += k")
    {'a': [0.5], 'b': [0.5]}
    """
    values: dict[str, Any] = {}
    for cell in cells:
        with suppress(SyntaxError):
            for statement in ast.parse(cell).body:
                value = _evaluate_assignment(statement, values)
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        values[node.id] = value
    return {name: value for name, value in values.items() if value is not None}


def _evaluate_assignment(statement: ast.stmt, values: dict[str, Any]) -> Any:
    """Return the literal that `statement` assigns, directly or through `values`, or None."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        if isinstance(statement.value, ast.Name):
            return values.get(statement.value.id)
        with suppress(ValueError, TypeError):
            return ast.literal_eval(_ConstructorRemover().visit(statement.value))
    return None


class _ConstructorRemover(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_constructor = len(node.args) == 1 and _CONSTRUCTOR.fullmatch(ast.unparse(node.func))
        return self.visit(node.args[0]) if is_constructor else node


class _Checkpoint:
    """A snapshot of the variables from before the current answer, and the cells run since."""

    def __init__(self) -> None:
        self.shell = get_ipython()
        self.cell_type = "answer"  # of the running cell: "lesson", "answer" or "check"
        self.answer_cells: list[str] = []
        self._snapshot: dict[str, Any] = {}
        self.shell.events.register("post_run_cell", self._handle_cell_end)

    def _handle_cell_end(self, result: Any) -> None:
        cell_type, self.cell_type = self.cell_type, "answer"
        variables = self.shell.user_ns
        if cell_type == "answer":
            self.answer_cells += variables["In"][-1:]
            return
        if cell_type == "check" and not (result and result.success):
            variables.update(self._snapshot)
        names = variables.keys() - self.shell.user_ns_hidden.keys()
        self._snapshot = {name: _copy_data(variables[name]) for name in names if name[0] != "_"}
        self.answer_cells = []


@cache
def _get_checkpoint() -> _Checkpoint:
    return _Checkpoint()


def _copy_data(value: Any) -> Any:
    """Copy the containers that an answer might modify in place. Models and figures are shared."""
    if type(value) is dict:
        return {key: _copy_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copy_data, value))
    return value.copy() if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | set) else value
